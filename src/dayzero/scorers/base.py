"""The scorer interface. A `Scorer` holds settings, and its `fit` returns a `Model`.

Both steps are pure: they read no file or cache, and start no process. `fitting` gathers what a fit
needs, and exclusions, ties and the top k are left to `engine`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import IndexSettings
from dayzero.errors import InputError
from dayzero.runtime.options import Options
from dayzero.storage.serialization import Serializable
from dayzero.storage.stable_ids import StableIds


@dataclass(frozen=True)
class Training:
    """All that a scorer may learn from. It is given only the parts that it declares.

    Args:
        catalogue: The items.
        ratings: The ratings, unless there are none or `use_of_ratings` is "none".
        index: The item index, if the scorer has `index_settings`.
        item_weights: A weight for each item, if the scorer has an `item_weights_file`.
    """

    catalogue: Catalogue
    ratings: Ratings | None = None
    index: ItemIndex | None = None
    item_weights: Floats | None = None

    @property
    def known(self) -> Ratings:
        """The ratings, for a scorer that needs them."""
        assert self.ratings is not None
        return self.ratings


class Model(Serializable, type_id="model"):
    """What a scorer learned. It scores histories, not user indices, and so new users too."""

    # Whether `similarity` finds similar items better than scoring a history of those items does.
    knows_similarity: ClassVar[bool] = False
    # Whether threads gain from scoring blocks of users at once, and may safely do so.
    ranks_on_threads: ClassVar[bool] = False

    @property
    def scores_depend_on_eligible(self) -> bool:
        """Whether `shortlist` may score an item differently under another `eligible` mask.

        If so, a filtered list is no subsequence of the unfiltered one. `shortlist` still equals
        `score` where every item outside the history is eligible, and never depends on `k`.
        """
        return False

    @property
    def knows_visits(self) -> bool:
        """Whether a history that ends in a cart ranks better than `similar_to` the cart alone."""
        return False

    def score(self, histories: Sequence[History]) -> Floats:
        """Return finite [users, items] scores for `histories`. Higher is better."""
        raise NotImplementedError

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        """Return `score(histories)`, where all but each user's `k` best `eligible` may be -inf."""
        return self.score(histories)

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats | None:
        """Return `scores` as log-likelihoods up to a constant, or None if they only rank items."""
        return None

    def popularity(self) -> Floats:
        """Return each item's popularity, on any scale."""
        raise InputError("This scorer cannot tell how famous an item is. Use auto or index.")

    def similarity(self, items: Ints) -> Floats:
        """Return the similarity, at most 1, of each of `items` (rows) to every item."""
        raise InputError("This scorer cannot tell which items are alike. Use auto or index.")

    def similar_to(self, histories: Sequence[History]) -> Floats:
        """Return each item's similarity to the likes of `histories`, as [users, items]."""
        rows = [self.similarity(history.likes).sum(axis=0) for history in histories]
        return np.array(rows, float)

    def shortlist_similar(self, histories: Sequence[History], eligible: Bools) -> Floats:
        """Return `similar_to(histories)`, which need be right only for the `eligible` items."""
        return self.similar_to(histories)

    def with_repeats(self) -> Model:
        """Return the model for lists in which purchased items may come back."""
        return self

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Model | None:
        """Return the model for `catalogue`, which has changed or appended items, with no refit.

        `index` covers that catalogue, if the scorer uses one. A model that cannot score new
        items returns None, and they are then ranked last.
        """
        return None


class SearchingModel(Model, type_id="searching_model"):
    """A model that finds a few best items with much less work than it scores them all."""

    n_items: int

    def score(self, histories: Sequence[History]) -> Floats:
        eligible = np.ones((len(histories), self.n_items), dtype=bool)
        return self.shortlist(histories, eligible, self.n_items)

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        raise NotImplementedError


class Scorer(Options, StableIds, type_id="scorer"):
    """A scoring algorithm, with its settings as fields."""

    use_of_ratings: ClassVar[Literal["needs", "optional", "none"]] = "needs"
    # Whether its model runs a language model for each user.
    costly: ClassVar[bool] = False
    # Whether a fit takes so much longer than reading it back that it is kept in the cache.
    worth_caching: ClassVar[bool] = False

    @abstractmethod
    def fit(self, training: Training) -> Model:
        """Return the model that is learned from `training`."""

    def needs_ratings(self, catalogue: Catalogue) -> bool:
        """Return whether `fit` fails without ratings, which may depend on `catalogue`."""
        return self.use_of_ratings == "needs"

    def index_settings(self) -> IndexSettings | None:
        """Return the settings of the item index, if `fit` needs one."""
        return None

    def pretrained(self) -> list[str]:
        """Return the names or directories of the pretrained models that the scores depend on."""
        settings = self.index_settings()
        return settings.list_pretrained_models() if settings else []

    def item_weights_file(self) -> str | None:
        """Return the path of a table of item_id and weight, if `fit` needs one."""
        return None
