"""Repeat purchases on groceries-journey, split at the time after which a fifth of the rows came.

    python benchmarks/repeats.py DATA [MODEL]

The first table is what `dayzero evaluate` measures: each returning customer's next basket. The
second predicts the rest of a next basket of five items or more, from three of its items.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sets import HoldoutQuery, K
from study_metrics import format_mean_with_interval
from tasks import Holdout, format_ratio, score_lists

from dayzero.data.arrays import Floats
from dayzero.data.ratings import History
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.query import RankingQuery
from dayzero.evaluation.repeats import MostBought, build_next_basket_study
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.base import Model
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import build_scorer

CART_SIZE, MIN_BASKET_SIZE = 3, 5


def print_table(title: str, results: dict[str, Floats]) -> None:
    """Print each of `results` under `title`, with its ratio to the first."""
    baseline = next(iter(results.values()))
    print(f"\n{title}: {len(baseline):,} customers\n")
    print("| List | nDCG@10 | Ratio |\n| --- | --- | --- |")
    for label, ndcg in results.items():
        print(f"| {label} | {format_mean_with_interval(ndcg)} | {format_ratio(ndcg, baseline)} |")


def main(data_directory: Path, language_model: str | None = None) -> None:
    """Print both tables for the set in `data_directory`, with `language_model` in the index."""
    directory = data_directory / "catalogues/groceries-journey"
    catalogue = read_catalogue(directory / "items.csv.gz")
    log = read_ratings(directory / "ratings.csv.gz", catalogue).table
    study = build_next_basket_study(Study.from_log(catalogue, log, SplitSettings(split="random")))
    training, queries, _ = Holdout.from_split(study.test_splits[0])
    scorer = build_scorer("auto", {}, kind="products", model=language_model)
    auto = fit_scorer(scorer, catalogue, training, use_cache=True).model
    most_bought, auto_with_repeats = MostBought.from_ratings(training), auto.with_repeats()

    def compute_ndcg(
        model: Model,
        queries: Sequence[HoldoutQuery],
        histories: Sequence[History] = (),
        repeats: bool = True,
    ) -> Floats:
        """The model gets `histories`, if there are any, in place of those of `queries`."""
        inputs = [query.history_input for query in queries]
        query = RankingQuery(histories or inputs, K, seen=[h.barred(repeats) for h in inputs])
        return score_lists(rank_in_blocks(model, catalogue, query).item.reshape(-1, K), queries)[
            "nDCG"
        ]

    results = {
        "Own most bought": compute_ndcg(most_bought, queries),
        "auto without repeats": compute_ndcg(auto, queries, repeats=False),
        "auto with repeats": compute_ndcg(auto_with_repeats, queries),
    }
    print_table("The next basket", results)

    rng, cart_queries, histories, carts = np.random.default_rng(0), [], [], []
    for history, basket in queries:
        if len(basket.items) >= MIN_BASKET_SIZE:
            cart, rest = map(History.of, np.split(rng.permutation(basket.items), [CART_SIZE]))
            cart_queries.append(HoldoutQuery(history.followed_by(cart), rest))
            histories.append(history)
            carts.append(cart)
    results = {
        "Own most bought": compute_ndcg(most_bought, cart_queries),
        "The cart alone": compute_ndcg(auto, cart_queries, carts),
        "The history alone": compute_ndcg(auto_with_repeats, cart_queries, histories),
        "Both": compute_ndcg(auto_with_repeats, cart_queries),
    }
    print_table("The rest of a basket", results)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
