"""Retrieval from stored lists, where they provably equal what the model would give now.

Most models' scores depend on neither k nor the filters, so a stored list serves any query for which
k of its items are eligible. With `Model.scores_depend_on_eligible`, it serves only the mask that it
was computed for. Every other query, and a history that has changed, goes to the model.
"""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints, Keys
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.encoders.item_index import ItemIndex
from dayzero.retrieval.base import Candidates, Retriever
from dayzero.retrieval.exhaustive import ExhaustiveRetriever
from dayzero.scorers.base import Model


class PrecomputedRetriever(Model, type_id="precomputed"):
    """Stored lists of `model`. It is a `Model` too, so that it is saved and updated as one."""

    model: Model
    keys: Keys  # `hash_list_inputs` of each list
    items: Ints  # [users, length], best first
    scores: Floats  # -inf where a list ends early

    def retrieve(
        self, histories: Sequence[History], eligible: Bools, k: int, live: Retriever
    ) -> Candidates:
        """Return at least the `k` best `eligible` items for `histories`. Misses go to `live`."""
        parts, misses = list[Candidates](), list[int]()
        for row, history in enumerate(histories):
            if stored := self._find_list(history, eligible[row], k):
                parts.append(Candidates(np.full(len(stored[0]), row), *stored))
            else:
                misses.append(row)
        if misses:
            computed = live.retrieve([histories[row] for row in misses], eligible[misses], k)
            parts.append(computed._replace(rows=np.array(misses)[computed.rows]))
        if len(parts) == 1:
            return parts[0]
        rows, items, scores = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        return Candidates(rows[order], items[order], scores[order])

    def _find_list(self, history: History, eligible: Bools, k: int) -> tuple[Ints, Floats] | None:
        key = hash_list_inputs(history, eligible if self.scores_depend_on_eligible else None)
        # A stored list leaves out the history's barred items.
        if (row := self._rows_by_key.get(key)) is None or eligible[history.barred(False)].any():
            return None
        items, scores = self.items[row], self.scores[row]
        # It may end among equal scores, of which it then holds only some.
        is_usable = eligible[items] & (scores > scores[-1])
        if np.count_nonzero(is_usable) < k:
            return None
        return items[is_usable].astype(np.intp), scores[is_usable]

    @cached_property
    def _rows_by_key(self) -> dict[int, int]:
        return {key: row for row, key in enumerate(self.keys.tolist())}

    @property
    def knows_similarity(self) -> bool:  # type: ignore[override]
        return self.model.knows_similarity

    @property
    def scores_depend_on_eligible(self) -> bool:
        return self.model.scores_depend_on_eligible

    @property
    def knows_visits(self) -> bool:
        return self.model.knows_visits

    def score(self, histories: Sequence[History]) -> Floats:
        return self.model.score(histories)

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        """Return `retrieve(histories, eligible, k)` as a dense array, for a wrapping model."""
        candidates = self.retrieve(histories, eligible, k, ExhaustiveRetriever(self.model))
        scores = np.full(eligible.shape, -np.inf)
        scores[candidates.rows, candidates.items] = candidates.scores
        return scores

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        return self.model.convert_to_log_likelihoods(scores)

    def popularity(self) -> Floats:
        return self.model.popularity()

    def similarity(self, items: Ints) -> Floats:
        return self.model.similarity(items)

    def similar_to(self, histories: Sequence[History]) -> Floats:
        return self.model.similar_to(histories)

    def shortlist_similar(self, histories: Sequence[History], eligible: Bools) -> Floats:
        return self.model.shortlist_similar(histories, eligible)

    def with_repeats(self) -> Model:
        return self.model.with_repeats()

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model | None:
        """Update the model for `catalogue` and `index`. A new item may belong in any list."""
        return self.model.with_items(catalogue, index)


def hash_list_inputs(history: History, eligible: Bools | None) -> int:
    """Return a 64-bit key of `history`, and of the mask `eligible` if the scores depend on it."""
    digest = blake2b(history.user_id.encode(errors="replace"), digest_size=8)
    arrays = history.items, history.ratings, history.opinions, history.confidence, history.times
    for array in (*arrays, history.flags, None if eligible is None else np.packbits(eligible)):
        digest.update(b"" if array is None else array.tobytes())
    return int.from_bytes(digest.digest())
