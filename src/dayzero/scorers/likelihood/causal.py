"""The score of Sileo et al. (2022): how likely a language model finds a title after a prompt."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import History
from dayzero.lm.prompts import build_default_template, check_template
from dayzero.scorers.base import Training
from dayzero.scorers.likelihood.base import PromptedModel, PromptedScorer

if TYPE_CHECKING:
    from dayzero.lm.continuations import Continuations


class Likelihood(PromptedScorer, type_id="likelihood"):
    """Ranks titles by their log-likelihood under a causal language model."""

    model: str = "gpt2"
    prompt: Annotated[str, AfterValidator(check_template)] | None = None
    kind: str = "movies"
    separator: str = ", "
    start_token: bool = True
    precision: Literal["float32", "bfloat16", "float16"] = "float32"

    def fit(self, training: Training) -> LikelihoodModel:
        return LikelihoodModel(len(training.catalogue), training.catalogue.titles, self)


class LikelihoodModel(PromptedModel, type_id="likelihood_model"):
    """score(u, i) = log p(the title of i, and the template's end | the prompt with u's likes)"""

    settings: Likelihood

    def __getstate__(self) -> dict[str, Any]:
        """Omit the loaded language model, which each worker loads itself."""
        return {name: value for name, value in vars(self).items() if name != "continuations"}

    @cached_property
    def continuations(self) -> Continuations:
        """The titles' scorer, which loads the language model on first use."""
        settings, weights = self.settings, self.weights
        from dayzero.lm.continuations import Continuations
        from dayzero.lm.model import load_language_model

        return Continuations(
            load_language_model(weights, settings.precision),
            self.titles,
            settings.prompt or build_default_template(settings.kind),
            settings.separator,
            settings.start_token,
        )

    def convert_to_log_likelihoods(self, scores: Floats) -> Floats:
        return scores

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        return self.continuations.compute_scores(
            [history.likes for history in histories], eligible, k
        )
