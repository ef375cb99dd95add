"""A sentence encoder's view of an item: what its title, genres, creator and description mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dayzero.data.catalogue import Catalogue
from dayzero.encoders.base import Encodings, Text
from dayzero.lm.sentence_config import SentenceConfig
from dayzero.lm.weights import Weights
from dayzero.storage.source_code import hash_encoder_code

MAX_QUERY_CHARACTERS = 2000  # of a search query
# Text is truncated to this many characters per token of the limit, so the rest is not tokenized.
_MAX_CHARACTERS_PER_TOKEN, _DEFAULT_MAX_TOKENS = 16, 8192
_BATCH_SIZE = 4096


class SentenceEncoder(NamedTuple):
    """An `Encoder` that returns a sentence embedding of each item's text, and no priors."""

    weights: Weights
    precision: str
    config: SentenceConfig
    is_query: bool = False

    @property
    def key(self) -> object:
        inputs = self.weights.revision, self.precision, self.config.model_dump(), self.is_query
        return hash_encoder_code(__name__), inputs

    def build_texts(self, catalogue: Catalogue) -> Sequence[Text]:
        max_characters = _MAX_CHARACTERS_PER_TOKEN * self._max_tokens
        return [(text[:max_characters],) for text in build_item_texts(catalogue)]

    def estimate_tokens(self, text: Text) -> float:
        return min(len(text[0]) / 4 + 2, self._max_tokens)

    def get_batch_size(self) -> int:
        return _BATCH_SIZE

    def encode(self, texts: Sequence[Text]) -> Encodings:
        from dayzero.lm.sentences import embed_sentences

        inputs = [text for (text,) in texts]
        vectors = embed_sentences(self.weights, self.precision, inputs, self.config, self.is_query)
        return Encodings(vectors.astype(np.float16), {})

    @property
    def _max_tokens(self) -> int:
        return self.config.max_document_tokens or _DEFAULT_MAX_TOKENS


def build_item_texts(catalogue: Catalogue) -> list[str]:
    """Return the text of each item of `catalogue`.

    An example is `Alien. Horror, Sci-Fi. Ridley Scott. A crew answers a distress call`.
    """
    other_columns = (catalogue.table[name].tolist() for name in ("creator", "description"))
    rows = zip(catalogue.titles, map(", ".join, catalogue.genres), *other_columns, strict=True)
    return [". ".join(filter(None, fields)) for fields in rows]
