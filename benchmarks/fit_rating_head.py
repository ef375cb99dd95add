"""Fit the head that ships in encoders/, which replaces a costly rating prompt.

    python benchmarks/fit_rating_head.py DATA

The default model is asked for the IMDb rating of the best known titles of ml-latest-small, and a
ridge regression learns its answers from the states that the index computes anyway. Only titles and
years are read, and nobody's ratings.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from dayzero.encoders import language_model, title_coverage
from dayzero.encoders.settings import LARGE_MODEL, SMALL_MODEL
from dayzero.lm.model import load_language_model
from dayzero.lm.weights import resolve_model
from dayzero.readers.schemas.catalogues import read_catalogue

TITLE_COUNT = 2000
L2 = 0.3  # per title. Chosen on development users of MovieLens 1M.


def main(data_directory: Path) -> None:
    """Fit the head on the titles in `data_directory`, and overwrite the packaged one."""
    films = read_catalogue(data_directory / "ml-latest-small.zip")
    small_encoder = language_model.LanguageModelEncoder(
        resolve_model(SMALL_MODEL), "stored", "movies"
    )
    prompts = language_model.build_item_prompts(
        films.select_items(
            title_coverage.select_best_known_items(small_encoder, films, TITLE_COUNT)
        )
    )
    model = load_language_model(resolve_model(LARGE_MODEL), "stored")
    _, (_, states) = language_model.compute_likelihoods_and_states(model, prompts, "movies")
    answers, deviations = (
        language_model.compute_expected_ratings(model, prompts),
        states.std(axis=0),
    )
    ridge = Ridge(L2 * TITLE_COUNT)
    predictions = cross_val_predict(ridge, states / deviations, answers)
    correlation = np.corrcoef(predictions, answers)[0, 1]
    print(f"Correlation with the answers for unseen titles: {correlation:.2f}")
    weights = ridge.fit(states / deviations, answers).coef_ / deviations
    head = {"model": LARGE_MODEL, "signature": language_model.get_model_signature(model)}
    head["weights"] = [float(f"{weight:.4g}") for weight in weights]
    language_model.RATING_HEAD_PATH.write_text(json.dumps(head) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
