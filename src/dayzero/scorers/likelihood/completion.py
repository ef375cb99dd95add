"""Free generation (Sileo et al. 2022, section 3.5), matched to the catalogue afterwards."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.runtime.progress import track_progress
from dayzero.scorers.base import Training
from dayzero.scorers.likelihood.causal import Likelihood

_COLUMNS = ["user_id", "rank", "text", "outcome", "item_id", "title"]
# A title may itself hold commas, `and` or full stops, so it may span several pieces.
_SEPARATOR = re.compile(r"(,\s*(?:and |or )?| and | or |[.!?](?:\s+|$)|\n+)")
_MAX_TITLE_PIECES = 4
# A word in lower case, but not one that leads on to a capital, as in `Up in the Air`.
_SENTENCE_CONTINUATION = re.compile(
    r" (?!(?:(?:of|the|an?|in|on|at|to|for|from|with|vs\.?) )+[A-Z0-9])[a-z(]"
)


@track_progress("Completing")
def generate_completions(
    catalogue: Catalogue,
    histories: Sequence[History],
    settings: Mapping[str, Any],
    max_new_tokens: int = 32,
) -> pd.DataFrame:
    """Return a row for each generated title. Its outcome is `new`, `repeat` or `not in catalogue`.

    Args:
        catalogue: The items against which titles are matched.
        histories: One history for each user.
        settings: The settings of the likelihood scorer.
        max_new_tokens: The maximum length of each completion.
    """
    rows = []
    if histories:
        parsed = Likelihood.parse(settings, "The likelihood scorer")
        continuations = parsed.fit(Training(catalogue)).continuations
        from dayzero.lm.generation import generate

        prompts = continuations.encode_prompts(
            [history.likes for history in histories], reserved_tokens=max_new_tokens
        )
        texts = generate(
            continuations.model, [prompt.context for prompt in prompts], max_new_tokens
        )
        for history, text in zip(histories, texts, strict=True):
            seen_items = set(history.items.tolist())
            for rank, (name, items) in enumerate(parse_title_list(text, catalogue), start=1):
                outcome = "repeat" if seen_items.intersection(items) else "new"
                seen_items.update(items)
                # Of a film and its remake, the text does not say which is meant.
                ids = "|".join(catalogue.table["item_id"][items])
                title = catalogue.titles[items[0]] if items else ""
                rows.append(
                    (
                        history.user_id,
                        rank,
                        name,
                        outcome if items else "not in catalogue",
                        ids,
                        title,
                    )
                )
    return pd.DataFrame(rows, columns=_COLUMNS).astype(
        dict.fromkeys(_COLUMNS, "str") | {"rank": "int64"}
    )


def parse_title_list(text: str, catalogue: Catalogue) -> Iterator[tuple[str, list[int]]]:
    """Yield each entry of the list that starts `text`, with its matching items in `catalogue`."""
    # entry, break, entry, break, entry
    pieces = _SEPARATOR.split(re.sub(r"^\s*(and |or )?", "", text))
    start = 0
    while start < len(pieces):
        stops = range(min(start + 2 * _MAX_TITLE_PIECES - 1, len(pieces)), start, -2)
        names = [("".join(pieces[start:stop]).strip(' "'), stop) for stop in stops]
        name, stop = next(
            (pair for pair in names if catalogue.find_exact_matches(pair[0])), names[-1]
        )
        prefixes = (title for span, _ in names for title in _list_title_prefixes(span))
        if not catalogue.find_exact_matches(name) and (
            title := next(filter(catalogue.find_exact_matches, prefixes), "")
        ):
            yield (
                title,
                catalogue.find_exact_matches(title),
            )  # The list has ended, and a sentence goes on.
            return
        # The last piece was cut off by the limit on tokens, unless it is the only one.
        if name and (start < len(pieces) - 1 or not start):
            yield name, catalogue.find_exact_matches(name)
        if re.match(r"[.!?\n]", "".join(pieces[stop : stop + 1])):
            return
        start = stop + 1


def _list_title_prefixes(text: str) -> list[str]:
    """Return each prefix of `text` that could be a title followed by more words, longest first."""
    ends = [match.start() for match in _SENTENCE_CONTINUATION.finditer(text)]
    return [text[:end].strip('"') for end in reversed(ends)] if not text[:1].islower() else []
