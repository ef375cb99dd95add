"""Base classes of the scorers that run a language model for each user."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from dayzero.data.catalogue import Catalogue
from dayzero.encoders.item_index import ItemIndex
from dayzero.lm.weights import Weights, resolve_model
from dayzero.runtime.progress import track_progress
from dayzero.scorers.base import Scorer, SearchingModel


class PromptedScorer(Scorer, type_id="prompted_scorer"):
    """A scorer that prompts the pretrained `model`, and uses no ratings."""

    use_of_ratings = "none"
    costly = True

    model: str

    def pretrained(self) -> list[str]:
        return [self.model]


class PromptedModel(SearchingModel, type_id="prompted_model"):
    """A model without fitted parameters. The language model is loaded at the first query."""

    titles: list[str]
    settings: PromptedScorer
    revision: str | None = None  # of the language model. Without one, any is used.

    @cached_property
    def weights(self) -> Weights:
        """The language model's files. An unknown name is reported before torch is imported."""
        return resolve_model(self.settings.model, self.revision)

    def pin_revision(self) -> Self:
        """Return a copy that accepts only the language model's present revision."""
        return replace(self, revision=self.weights.revision)

    @property
    def on_gpu(self) -> bool:
        """Whether the language model runs on a GPU. This imports torch."""
        with track_progress("Starting torch"):
            from dayzero.lm.model import has_gpu

        return has_gpu()

    def with_items(self, catalogue: Catalogue, index: ItemIndex | None) -> Self:
        return replace(self, n_items=len(catalogue), titles=catalogue.titles)
