"""Fit the weights of scorers/content/weights.py, and print them.

    python benchmarks/fit_weights.py DATA [--whole]

Only development users are read. The anchors' retrieval heads are fitted jointly, on every set's 400
most used items and on two whole shops. A set's weights are the combination of the anchors that
its index gets, a whole catalogue counts three times, and the fit maximises the mean of

    ln Σ_users Σ_{held-out likes j} √softmax(2 · score)_j / (the user's ideal DCG)

over a shortlist, which like nDCG cares most for the top. A penalty ties each anchor to its parent,
so an anchor that no set supports equals its parent.

`--whole` reads every whole catalogue, which takes hours on a CPU. It then also fits the preference
head, by a logistic loss on favourite films against dislikes, and writes the popularity head. That
is a ridge regression from the language model's states to the logarithm of each title's likes, both
standardised within each set.
"""

import json
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from pprint import pprint
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sets import KINDS, BenchmarkDataset, HoldoutQuery, K, read_datasets

from dayzero.data.arrays import Floats, Ints, standardise_columns
from dayzero.data.ratings import History
from dayzero.encoders import popularity_head
from dayzero.encoders.item_index import ItemIndex
from dayzero.encoders.language_model import RATING_HEAD_PATH
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.content.weights import (
    PREFERENCE_WEIGHTS,
    AnchorWeights,
    compute_anchor_shares,
)

# Each feature's minimum weight, and its weights in two untuned blends whose top items form
# the shortlist. A few sets cannot show that a field is of no use to any catalogue.
PERSONAL_FEATURES = {
    "title": (0.4, 2, 2),
    "genres": (0.5, 0.5, 1),
    "creator": (1.5, 1, 1),
    "description": (1, 1, 1),
    "sentence": (0.5, 1, 1),
    "language_model": (0.3, 1, 4),
    "era": (0, 0.3, 1),
    "walk": (0, 0.1, 0),
    "spelling": (0, 1, 0),
    "opening": (0, 0, 0),
}
PRIOR_FEATURES = {
    "likelihood": (0, 0.1, 1),
    "rating": (0, 0.1, 1),
    "unread": (-np.inf, 0, -1),
    "guessed_popularity": (0, 0, 0),
}
FEATURES = PERSONAL_FEATURES | PRIOR_FEATURES
MIN_WEIGHTS, *SHORTLIST_BLENDS = np.array(list(FEATURES.values())).T
# Subsets are nearly indifferent to these, and whole catalogues of books and games needed them.
MIN_KNOWN_WEIGHTS = {"language_model": 3.5, "title": 2, "creator": 3}
ANCHOR_PARENTS = {"text": None, "prose": "text", "known": "text", "rated": "known"}
WHOLE_SHOPS = ("online-retail", "amazon-office")  # They need no large model.
HEAD_SOURCES = ("goodbooks", "steam")  # the sets on which the shipped popularity head is fitted
SHORTLIST_SIZE, PAIR_COUNT, L2, HEAD_L2, BATCH_SIZE = 75, 8, 4e-3, 3, 50
WHOLE_MULTIPLICITY = 3  # Users have whole catalogues, but few are cheap to encode.
MIN_ANCHOR_SUPPORT = 0.5  # the sum of an anchor's shares, below which it takes its parent's weights
MIN_PENALTY_SHARE = 0.05  # An anchor's penalty is scaled by its share of the sets, or by this.

Loss = Callable[[Floats], tuple[float, Floats]]  # from weights to the value and its gradient


class Examples(NamedTuple):
    """The training examples of one set."""

    features: Floats  # [users, the shortlist and then the favourites and dislikes, features]
    items: Ints  # [users, the same]
    gains: Floats  # [users, shortlist]
    users_with_dislikes: Ints  # the users who have dislikes

    @property
    def shortlist(self) -> Floats:
        return self.features[:, : -2 * PAIR_COUNT]


def build_examples(dataset: BenchmarkDataset, queries: Sequence[HoldoutQuery]) -> Examples:
    """Return the features and gains of a shortlist for each of `queries` on `dataset`."""
    model, rng, rows = (
        IndexModel.from_index(dataset.catalogue, dataset.index),
        np.random.default_rng(0),
        [],
    )
    unit_weights = model.build_column_weights([{name: 1} for name in PERSONAL_FEATURES])
    item_count = len(dataset.catalogue)
    priors = np.array(
        [
            dataset.index.priors.get(name, np.zeros(item_count, np.float32))
            for name in PRIOR_FEATURES
        ]
    )
    for start in range(0, len(queries), BATCH_SIZE):
        block = queries[start : start + BATCH_SIZE]
        personal = model.sum_personal_features(
            [query.history_input for query in block], unit_weights
        )
        for row, (history_input, targets) in enumerate(block):
            features, selected = np.vstack([personal[:, row], priors]), history_input.items
            for scores in np.array(SHORTLIST_BLENDS, np.float32) @ features:
                scores[selected] = -np.inf
                selected = np.append(
                    selected, np.argpartition(scores, -SHORTLIST_SIZE)[-SHORTLIST_SIZE:]
                )
            shortlist = selected[len(history_input.items) :]
            ideal = (1 / np.log2(2 + np.arange(min(len(targets.likes), K)))).sum()
            items = np.append(shortlist, sample_pairs(targets, rng))
            rows.append((features.T[items], items, np.isin(shortlist, targets.likes) / ideal))
    features, items, gains = map(np.array, zip(*rows, strict=True))
    features[..., list(FEATURES).index("language_model")] *= dataset.index.state_reliability
    return Examples(features, items, gains.astype(np.float32), np.flatnonzero(items[:, -1] >= 0))


def sample_pairs(targets: History, rng: np.random.Generator) -> Ints:
    """Sample top-rated likes and dislikes of `targets` with `rng`. With no dislike, all are -1."""
    dislikes = targets.items[targets.opinions < 0]
    like_ratings = targets.ratings[targets.opinions > 0]
    if not len(dislikes):
        return np.full(2 * PAIR_COUNT, -1)
    favourites = targets.likes[like_ratings == like_ratings.max()]
    return np.append(rng.choice(favourites, PAIR_COUNT), rng.choice(dislikes, PAIR_COUNT))


def compute_retrieval_loss(data: Examples, weights: Floats) -> tuple[float, Floats]:
    """Return the retrieval head's loss on `data` at `weights`, and its gradient."""
    shares = softmax(2 * (data.shortlist @ weights), axis=1)
    weighted_gains = np.sqrt(shares) * data.gains
    gradients = weighted_gains - shares * weighted_gains.sum(axis=1, keepdims=True)
    return -np.log(weighted_gains.sum()), -(gradients[:, None] @ data.shortlist).sum(
        axis=(0, 1)
    ) / weighted_gains.sum()


def compute_preference_loss(data: Examples, weights: Floats) -> tuple[float, Floats]:
    """Return the preference head's loss on `data` at `weights`, and its gradient."""
    better, worse = np.split(data.features[data.users_with_dislikes, -2 * PAIR_COUNT :], 2, axis=1)
    differences = (better - worse).reshape(-1, len(weights))
    return np.logaddexp(0, -differences @ weights).mean(), -expit(
        -differences @ weights
    ) @ differences / len(differences)


def minimise_loss(loss: Loss, scales: Floats, bounds: Floats) -> Floats:
    """Return the weights that minimise `loss`.

    Args:
        loss: The objective, including its penalty.
        scales: The search is over weights times these, which conditions it well.
        bounds: [weights, 2], the minimum and the maximum of each.
    """

    def compute_objective(scaled_weights: Floats) -> tuple[float, Floats]:
        value, gradient = loss(scaled_weights / scales)
        return value, gradient / scales

    start, scaled_bounds = np.zeros(len(scales)), bounds * scales[:, None]
    solution = minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", bounds=scaled_bounds, tol=1e-6
    )
    return solution.x / scales


def fit_anchors(data: Sequence[Examples], shares: Floats, variances: Floats) -> AnchorWeights:
    """Return the retrieval head of each anchor.

    Args:
        data: The examples of each set.
        shares: [sets, anchors], each anchor's share in each set's weights.
        variances: [sets, features], of each feature within a shortlist.
    """
    anchors, shape = list(ANCHOR_PARENTS), (len(ANCHOR_PARENTS), len(FEATURES))
    # The penalty is on standardised weights, so that it treats all the features equally.
    variance = variances.sum(axis=0) / np.maximum((variances > 1e-8).sum(axis=0), 1) + 1e-8
    penalties = np.maximum(shares.mean(axis=0), MIN_PENALTY_SHARE)[:, None] * variance
    subtract_parents = np.eye(len(anchors)) - [
        [anchor == parent for anchor in anchors] for parent in ANCHOR_PARENTS.values()
    ]

    def compute_loss(flat_weights: Floats) -> tuple[float, Floats]:
        weights = flat_weights.reshape(shape)
        set_weights, steps = (shares @ weights).astype(np.float32), subtract_parents @ weights
        values, gradients = zip(
            *map(compute_retrieval_loss, data, set_weights, strict=True), strict=True
        )
        value = np.mean(values, dtype=float) + L2 * (penalties * steps**2).sum() / 2
        gradient = shares.T @ gradients / len(data) + L2 * subtract_parents.T @ (penalties * steps)
        return value, gradient.ravel()

    bounds = np.stack([np.broadcast_to(MIN_WEIGHTS, shape), np.full(shape, np.inf)], axis=-1)
    for name, minimum in MIN_KNOWN_WEIGHTS.items():
        bounds[anchors.index("known"), list(FEATURES).index(name), 0] = minimum
    # Without knowledge there are no priors. weights.py has the weights of `unread`.
    bounds[: anchors.index("known"), len(PERSONAL_FEATURES) :] = 0
    bounds[:, list(FEATURES).index("unread")] = 0
    weights = minimise_loss(compute_loss, np.sqrt(penalties).ravel(), bounds.reshape(-1, 2))
    weights = weights.reshape(shape)
    # The penalty alone is too weak for the optimiser's tolerance.
    for row, parent in enumerate(ANCHOR_PARENTS.values()):
        if parent and shares[:, row].sum() < MIN_ANCHOR_SUPPORT:
            weights[row] = weights[anchors.index(parent)]
    return {
        anchor: {name: weight for name, weight in zip(FEATURES, row, strict=True) if weight}
        for anchor, row in zip(anchors, weights.round(2).tolist(), strict=True)
    }


def fit_preference(data: Sequence[Examples]) -> dict[str, float]:
    """Return the preference head, fitted on the film examples in `data`."""
    variance = np.mean([examples.shortlist.var(axis=1).mean(axis=0) for examples in data], axis=0)

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        values, gradients = zip(*(compute_preference_loss(e, weights) for e in data), strict=True)
        value = np.mean(values) + L2 * variance @ weights**2 / 2
        return value, np.mean(gradients, axis=0) + L2 * variance * weights

    bounds = [(-np.inf, np.inf) if name in PREFERENCE_WEIGHTS else (0, 0) for name in FEATURES]
    solution = minimise_loss(compute_loss, np.sqrt(variance) + 1e-4, np.array(bounds))
    weights = dict(zip(FEATURES, solution.round(2).tolist(), strict=True))
    # Films have neither field, so their weights follow the title's.
    weights |= {"creator": weights["title"], "description": weights["title"] / 2}
    return {name: weights[name] for name in PREFERENCE_WEIGHTS}


class WeightFitter:
    """Fits the weights and the popularity head on `datasets`, optionally with one set left out."""

    def __init__(self, datasets: Sequence[BenchmarkDataset]) -> None:
        self.moments = {}  # XᵀX / n and Xᵀy / n, of the largest variant of each known set
        for dataset in sorted(datasets, key=lambda dataset: dataset.is_complete):
            if "likelihood" in dataset.index.priors and dataset.name == dataset.source:
                _, state_items, states = dataset.readings
                x = states.vectors.astype(np.float32)
                x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-3)
                like_counts = (dataset.get_training_ratings().likes > 0).sum(axis=0)
                y = standardise_columns(np.log1p(like_counts[state_items]))
                self.moments[dataset.source] = x.T @ x / len(x), x.T @ y / len(x)
        self.fit_head = cache(self._fit_head)
        self.examples = []
        for dataset in datasets:
            for queries in filter(None, (dataset.build_queries(False), dataset.favourite_queries)):
                examples = build_examples(dataset, queries)
                if dataset.source in HEAD_SOURCES:
                    estimates = self.build_index(dataset).priors["guessed_popularity"]
                    examples.features[..., -1] = estimates[examples.items]
                self.examples.append((dataset, examples))
        self.variances = np.array([e.shortlist.var(axis=1).mean(axis=0) for _, e in self.examples])

    def _fit_head(self, sources: Collection[str]) -> Floats:
        grams, sums = zip(*(self.moments[source] for source in sources), strict=True)
        ridge = sum(grams) + HEAD_L2 * np.eye(len(sums[0]))
        return np.linalg.solve(ridge, sum(sums)).astype(np.float32)

    def build_index(self, dataset: BenchmarkDataset) -> ItemIndex:
        """Return the index of `dataset`, with a popularity head that did not see it."""
        if dataset.source not in HEAD_SOURCES:
            return dataset.index
        readings = dataset.readings._replace(sentences=dataset.index.sentences)
        head = self.fit_head(frozenset(self.moments) - {dataset.source})
        rebuilt = ItemIndex.build(dataset.catalogue, readings, None, None, head)
        return replace(dataset.index, priors=rebuilt.priors)

    def fit_weights(self, excluded: str = "") -> AnchorWeights:
        """Return each anchor's retrieval head, fitted without the set `excluded`."""
        rows = [
            row
            for row, (dataset, _) in enumerate(self.examples)
            for _ in range(WHOLE_MULTIPLICITY if dataset.is_complete else 1)
            if dataset.source != excluded
        ]
        datasets, data = zip(*(self.examples[row] for row in rows), strict=True)
        shares = [compute_anchor_shares(dataset.index) for dataset in datasets]
        matrix = np.array([[row[anchor] for anchor in ANCHOR_PARENTS] for row in shares])
        return fit_anchors(data, matrix, self.variances[rows])


def read_fitting_datasets(data_directory: Path, whole: bool) -> list[BenchmarkDataset]:
    """Return the subsets and `WHOLE_SHOPS` in `data_directory`, or if `whole` every variant."""
    return [
        dataset
        for dataset in read_datasets(data_directory, list(KINDS))
        if whole or not dataset.is_complete or dataset.name in WHOLE_SHOPS
    ]


def main(data_directory: Path, whole: bool) -> None:
    """Print the weights for the sets in `data_directory`. If `whole`, also fit both other heads."""
    fitter = WeightFitter(read_fitting_datasets(data_directory, whole))
    pprint(fitter.fit_weights(), sort_dicts=False)
    if whole:
        films = [examples for dataset, examples in fitter.examples if dataset.name == "ml-1m"]
        pprint(fit_preference(films), sort_dicts=False)
        head = json.loads(RATING_HEAD_PATH.read_bytes())  # It names the same model.
        head["weights"] = [float(f"{weight:.4g}") for weight in fitter.fit_head(HEAD_SOURCES)]
        popularity_head.HEAD_PATH.write_text(json.dumps(head) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--whole" in sys.argv)
