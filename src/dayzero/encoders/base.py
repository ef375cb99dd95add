"""The encoder protocol."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.lm.weights import Weights

Text = tuple[str, ...]  # an encoder's whole input for one item


class Encodings(NamedTuple):
    """One encoder's outputs for a sequence of items."""

    vectors: Floats  # [items, width]
    priors: dict[str, Floats]  # [items] each: estimates that are the same for every user


class Encoder(Protocol):
    """An item's encoding depends only on its text, so it is cached by that text."""

    @property
    def weights(self) -> Weights: ...

    @property
    def precision(self) -> str: ...

    @property
    def key(self) -> object:
        """Plain data that identifies everything but the text on which an encoding depends."""

    def build_texts(self, catalogue: Catalogue) -> Sequence[Text]:
        """Return the input of `encode` for each item of `catalogue`."""

    def estimate_tokens(self, text: Text) -> float:
        """Return the approximate token count of `text`, for the estimate of the run time."""

    def get_batch_size(self) -> int:
        """Return the number of texts per batch, which is the most that an interruption loses."""

    def encode(self, texts: Sequence[Text]) -> Encodings:
        """Return the vectors and priors of `texts`."""
