"""Day zero on every set: nDCG@10 with no interactions, beside the baselines, with 95% intervals.

    python benchmarks/catalogues.py DATA [--development] [--whole]

`sets.py` selects the test users, and `fit_weights.py` the catalogues. For `dayzero` and `No model`,
which has no language model, the weights are refitted with that set left out, and the popularity
head has not seen it. `Shipped` has the weights that ship, which saw the set's development users.
`Gain` is over the better of TF-IDF and MiniLM. Popularity learns from everyone who is not tested,
and `With sales` is the index given those counts.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from fit_weights import WeightFitter, read_fitting_datasets
from scipy import stats
from sets import BenchmarkDataset
from study_metrics import format_mean_with_interval

from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.settings import ENGLISH_ENCODER
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.content.weights import AnchorWeights, get_head_weights
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer


def build_row(
    dataset: BenchmarkDataset, index: ItemIndex, weights: AnchorWeights, test: bool
) -> dict[str, object]:
    """Return a row of the table.

    Args:
        dataset: The set to measure.
        index: Its index, with a popularity head that did not see it.
        weights: The anchors, fitted without it.
        test: Whether to measure the test users instead of the development users.
    """
    queries = dataset.build_queries(test)
    training = dataset.get_training_ratings()
    model, text_model = (
        # The preference head has seen the films, so the retrieval head takes its role.
        IndexModel.from_index(dataset.catalogue, i, get_head_weights(i, weights, weights["rated"]))
        for i in (index, dataset.text_index)
    )
    names = {"Chance": "chance", "Popularity": "popularity", "TF-IDF": "tfidf"}
    scorers = {label: build_scorer(name) for label, name in names.items()}
    scorers["MiniLM"] = build_scorer("sentence", {"encoder": ENGLISH_ENCODER})
    models = {
        label: fit_scorer(scorer, dataset.catalogue, training).model
        for label, scorer in scorers.items()
    }
    models["No model"] = text_model
    models |= {"dayzero": model, "Shipped": IndexModel.from_index(dataset.catalogue, dataset.index)}
    models["With sales"] = replace(model, owner_popularity=(training.likes > 0).sum(axis=0) * 1.0)
    ndcg = {label: dataset.compute_ndcg(candidate, queries) for label, candidate in models.items()}
    ndcg["No history"] = dataset.compute_ndcg(model, queries, withhold_history=True)
    best_baseline = max(ndcg["TF-IDF"], ndcg["MiniLM"], key=np.mean)
    gains = (ndcg["dayzero"] - best_baseline) / best_baseline.mean()
    return {
        "Set": dataset.name,
        "Items": len(dataset.catalogue),
        "Users": len(queries),
        "Familiarity": round(index.familiarity, 3),
        **{label: format_mean_with_interval(values) for label, values in ndcg.items()},
        "Gain": f"{gains.mean():+.0%} ± {1.96 * stats.sem(gains):.0%}",
    }


def main(data_directory: Path, test: bool, whole: bool) -> None:
    """Print a row for each set.

    Args:
        data_directory: The directory of the sets.
        test: Whether to measure the test users instead of the development users.
        whole: Whether to read every whole catalogue.
    """
    datasets = read_fitting_datasets(data_directory, whole)
    fitter = WeightFitter(datasets)
    fit_weights = cache(fitter.fit_weights)
    rows = [
        build_row(dataset, fitter.build_index(dataset), fit_weights(dataset.source), test)
        for dataset in sorted(datasets, key=lambda dataset: dataset.is_complete)
    ]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--development" not in sys.argv, "--whole" in sys.argv)
