"""A language model's view of an item. It reads one short prompt, which titles share in a trie:

    Popular 1979 movies like Alien,

The likelihood of the title and the comma tells how well known the item is. The state at the comma
stands for the item, because from it the model goes on to name similar ones.

Films and series also get the IMDb rating that the model expects. Computing that from a prompt
takes three times as long as all the rest. For the default model, a linear head on the state at the
comma predicts the answer instead. benchmarks/fit_rating_head.py fits it to the model's own answers.
"""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.encoders.base import Encodings, Text
from dayzero.lm.trie import Trie
from dayzero.lm.weights import Weights
from dayzero.storage.source_code import hash_encoder_code

if TYPE_CHECKING:
    from dayzero.lm.model import LanguageModel

RATING_HEAD_PATH = Path(__file__).with_suffix(".rating_head.json")
# Fractions of the layer count, chosen on development users of MovieLens 1M, goodbooks and Steam.
STATE_DEPTH, RATING_DEPTH = 0.92, 0.67

# A title that a model knows is nearly always shorter.
_MAX_TITLE_CHARACTERS, _MAX_TITLE_TOKENS = 200, 16
_TRAILING_PARENTHESES = re.compile(r"(?<=\S)\s*\([^()]*\)$")  # such as a book's series
_DIGITS = "123456789"
_BATCH_SIZES = (128, 1024)  # on a CPU and on a GPU


class ItemPrompt(NamedTuple):
    """The parts of an item that appear in its prompt."""

    year: str  # or ""
    title: str


class LanguageModelEncoder(NamedTuple):
    """An `Encoder` that returns the hidden state and the log-likelihood of each title."""

    weights: Weights
    precision: str
    kind: str
    predicts_rating: bool = False  # whether to compute the prior `rating`

    @property
    def key(self) -> object:
        inputs = self.weights.revision, self.precision, self.kind, self.predicts_rating
        return hash_encoder_code(__name__), inputs

    def build_texts(self, catalogue: Catalogue) -> list[ItemPrompt]:
        return build_item_prompts(catalogue)

    def estimate_tokens(self, text: Text) -> float:
        return min(len(text[1]) / 4, _MAX_TITLE_TOKENS) + 1

    def get_batch_size(self) -> int:
        from dayzero.lm.model import has_gpu

        return _BATCH_SIZES[has_gpu()]

    def encode(self, texts: Sequence[Text]) -> Encodings:
        from dayzero.lm.model import load_language_model

        model, prompts = (
            load_language_model(self.weights, self.precision),
            [ItemPrompt(*text) for text in texts],
        )
        likelihoods, (states, rating_states) = compute_likelihoods_and_states(
            model, prompts, self.kind
        )
        priors = {"likelihood": likelihoods}
        if self.predicts_rating:
            head = _load_rating_head()
            matches_head = np.allclose(get_model_signature(model), head["signature"], atol=1e-3)
            priors["rating"] = (
                rating_states @ head["weights"]
                if matches_head
                else compute_expected_ratings(model, prompts)
            )
        # A state's few outlier dimensions are standardised later, so clipping is harmless.
        return Encodings(np.clip(states, -60_000, 60_000).astype(np.float16), priors)


def build_item_prompts(catalogue: Catalogue) -> list[ItemPrompt]:
    """Return the year and the normalised title of each item of `catalogue`."""
    titles = (
        _TRAILING_PARENTHESES.sub("", " ".join(title.split())[:_MAX_TITLE_CHARACTERS])
        for title in catalogue.titles
    )
    return [
        # Upper case doubles the token count. A single word, such as ABBA, is intentional.
        ItemPrompt(
            str(year) if year and year > 0 else "",
            title.title() if title.isupper() and " " in title else title,
        )
        for year, title in zip(catalogue.years, titles, strict=True)
    ]


def encode_context(model: LanguageModel, kind: str, year: str = "") -> list[int]:
    """Return the tokens before a title, such as those of "Popular 1979 movies like".

    Args:
        model: The causal language model.
        kind: The plural noun for the items.
        year: The item's year, or "".
    """
    text = " ".join(filter(None, ("Popular", year, kind, "like")))
    return [model.start_token, *model.encode([text])[0]][: model.context_limit // 2]


def encode_titles(
    model: LanguageModel, prompts: Sequence[ItemPrompt], suffix: str
) -> list[list[int]]:
    """Return the tokens of each title, truncated to `_MAX_TITLE_TOKENS`.

    Args:
        model: The causal language model.
        prompts: The items.
        suffix: The text whose tokens are appended after truncation.
    """
    *titles, suffix_tokens = model.encode_continuations(
        [*(f" {title}" for _, title in prompts), suffix]
    )
    return [title[:_MAX_TITLE_TOKENS] + suffix_tokens for title in titles]


def compute_likelihoods_and_states(
    model: LanguageModel, prompts: Sequence[ItemPrompt], kind: str
) -> tuple[Floats, list[Floats]]:
    """Return each title's log-likelihood, and its states at `STATE_DEPTH` and `RATING_DEPTH`.

    Args:
        model: The causal language model.
        prompts: The items.
        kind: The plural noun for the items.
    """
    from dayzero.lm.search import sweep

    contexts = {year: encode_context(model, kind, year) for year in {year for year, _ in prompts}}
    titles = encode_titles(model, prompts, ",")
    trie = Trie.from_sequences(
        [contexts[year] + tokens for (year, _), tokens in zip(prompts, titles, strict=True)]
    )
    # Only the titles are scored, which skips the output layer at other nodes.
    scored = trie.restrict_scoring(trie.last, np.array(list(map(len, titles))))
    layers = [round(depth * model.layer_count) for depth in (STATE_DEPTH, RATING_DEPTH)]
    totals, states = sweep(model, scored, trie.last, layers)
    return totals[trie.last], np.hsplit(states, len(layers))


def compute_expected_ratings(model: LanguageModel, prompts: Sequence[ItemPrompt]) -> Floats:
    """Return the expected IMDb rating under `model` for each of `prompts`.

    It is the expectation of the digit after `Movies of 1979`, `Title: Alien` and `IMDb: `.
    """
    from dayzero.lm.search import sweep

    headings = model.encode(
        [f"Movies{f' of {year}' if year else ''}\n\nTitle:" for year, _ in prompts]
    )
    answers = model.encode_continuations([f"\nIMDb: {digit}" for digit in _DIGITS])
    trie = Trie.from_sequences(
        [
            [model.start_token, *heading, *title, *answer]
            for heading, title in zip(headings, encode_titles(model, prompts, ""), strict=True)
            for answer in answers
        ]
    )
    scored = trie.restrict_scoring(trie.last, np.tile(list(map(len, answers)), len(prompts)))
    totals = sweep(model, scored).totals[trie.last].reshape(len(prompts), -1)
    probabilities = np.exp(totals - totals.max(axis=1, keepdims=True))
    return np.asarray(probabilities @ np.array(list(_DIGITS), float) / probabilities.sum(axis=1))


def get_model_signature(model: LanguageModel) -> list[float]:
    """Return 8 embedding weights, which identify `model` under any name and in any precision."""
    values: list[float] = model.network.get_input_embeddings().weight[-1, :8].tolist()
    return values


@cache
def _load_rating_head() -> dict[str, Any]:
    head: dict[str, Any] = json.loads(RATING_HEAD_PATH.read_bytes())
    return head
