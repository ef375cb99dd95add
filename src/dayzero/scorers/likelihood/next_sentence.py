"""BERT's next-sentence prediction, the baseline of Sileo et al. (2022)."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from dayzero.data.arrays import Bools, Floats
from dayzero.data.ratings import History
from dayzero.lm.prompts import check_template, fill_template
from dayzero.scorers.base import Training
from dayzero.scorers.likelihood.base import PromptedModel, PromptedScorer


class NextSentence(PromptedScorer, type_id="next_sentence"):
    """Ranks titles by the is-next logit after the prompt."""

    model: str = "bert-base-uncased"
    prompt: Annotated[str, AfterValidator(check_template)] = (
        "If you liked {history} you will also like {item}"
    )

    def fit(self, training: Training) -> NextSentenceModel:
        return NextSentenceModel(len(training.catalogue), training.catalogue.titles, self)


class NextSentenceModel(PromptedModel, type_id="next_sentence_model"):
    """score(u, i) = the is-next logit of (the prompt with u's likes, the title of i)"""

    settings: NextSentence

    def shortlist(self, histories: Sequence[History], eligible: Bools, k: int) -> Floats:
        weights, titles = self.weights, self.titles
        from dayzero.lm.next_sentence import compute_next_sentence_logits

        prompts = [
            fill_template(self.settings.prompt, [titles[i] for i in h.likes]) for h in histories
        ]
        pairs = [
            (prompts[user].context, titles[item] + prompts[user].tail)
            for user, item in np.argwhere(eligible)
        ]
        scores = np.full(eligible.shape, -np.inf)
        scores[eligible] = compute_next_sentence_logits(weights, pairs)
        return scores
