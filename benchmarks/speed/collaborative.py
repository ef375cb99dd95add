"""Fitting on MovieLens 1M, and then a top 10 for all its users, from data that is loaded already.

implicit has neither EASE nor PureSVD. RecTools ranks with it, by the transpose of Steck's weights,
which is undone here so that the lists can be compared. The other peers are the nearest models that
their libraries have, so their lists differ from dayzero's, and only their length is checked.
"""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from timing import Job, Peer, Result, Task, time_call

L2, FACTOR_COUNT, NEIGHBOUR_COUNT = 5000, 50, 400


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    from dayzero.readers.schemas.catalogues import read_catalogue
    from dayzero.readers.schemas.interactions import read_ratings

    archive, ratings = data_directory / "ml-1m.zip", scratch_directory / "ratings.csv"
    read_ratings(archive, read_catalogue(archive)).table.to_csv(ratings, index=False)
    return {"archive": str(archive), "ratings": str(ratings)}


def _serialise_lists(table: Any, same_model: bool = True) -> dict[str, Any]:
    pairs = table["user_id"].astype(str) + " " + table["item_id"].astype(str)
    return {"pairs": pairs.tolist(), "same_model": same_model}


def _check_agreement(actual: dict[str, Any], expected: dict[str, Any]) -> tuple[bool, str]:
    if not expected["same_model"]:
        return len(actual["pairs"]) == len(expected["pairs"]), "another model, as many rows"
    share = len(set(actual["pairs"]) & set(expected["pairs"])) / len(actual["pairs"])
    return share > 0.995, f"{share:.2%} of rows"


def _build_dayzero_runner(scorer: str, **settings: Any) -> Callable[[Task], Result]:
    def run(task: Task) -> Result:
        from dayzero import Recommender

        def run_once() -> Result:
            files = (task["archive"], task["ratings"])
            # An empty cache, so that no fit is reused.
            os.environ["DAYZERO_CACHE"] = mkdtemp(dir=Path(task["ratings"]).parent)
            unfitted = Recommender(*files, scorer=scorer, settings=settings, lazy=True)
            return time_call(lambda: unfitted.recommend(all_users=True))

        seconds, table = min((run_once() for _ in range(3)), key=lambda result: result[0])
        return seconds, _serialise_lists(table)

    return run


def _build_rectools_runner(model: str, **settings: Any) -> Callable[[Task], Result]:
    def run(task: Task) -> Result:
        import pandas as pd
        from rectools import models
        from rectools.dataset import Dataset

        names = {"rating": "weight", "timestamp": "datetime"}
        dataset = Dataset.construct(pd.read_csv(task["ratings"]).rename(columns=names))
        model_class, users = getattr(models, model), dataset.user_id_map.external_ids

        def fit_and_rank() -> Any:
            fitted = model_class(**settings).fit(dataset)
            if model == "EASEModel":
                fitted.weight = fitted.weight.T.copy()
            return fitted.recommend(users, dataset, 10, filter_viewed=True)

        seconds, table = time_call(fit_and_rank, 3)
        return seconds, _serialise_lists(table)

    return run


def _build_implicit_runner(create_model: Callable[[], Any]) -> Callable[[Task], Result]:
    def run(task: Task) -> Result:
        import numpy as np
        import pandas as pd
        from scipy.sparse import csr_matrix

        log = pd.read_csv(task["ratings"])
        (users, user_ids), (items, item_ids) = (
            pd.factorize(log[c]) for c in ("user_id", "item_id")
        )
        seen = csr_matrix((np.ones(len(log)), (users, items)))
        likes = csr_matrix((1.0 * (log["rating"] >= 4), (users, items)))
        likes.eliminate_zeros()

        def fit_and_rank() -> Any:
            (model := create_model()).fit(likes, show_progress=False)
            return model.recommend(np.arange(len(user_ids)), seen, 10)[0]

        seconds, lists = time_call(fit_and_rank, 3)
        table = pd.DataFrame({"user_id": user_ids.repeat(10), "item_id": item_ids[lists.ravel()]})
        return seconds, _serialise_lists(table, same_model=False)

    return run


def _create_ials() -> Any:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    return AlternatingLeastSquares(factors=64, use_gpu=False, random_state=0)


def _create_item_knn() -> Any:
    from implicit.nearest_neighbours import CosineRecommender

    return CosineRecommender(K=200)


def _build_lenskit_runner(
    create_scorers: Callable[[], list[Any]], same_model: bool
) -> Callable[[Task], Result]:
    """Time the fastest scorer of `create_scorers()`, in one process or in one for each core."""

    def run(task: Task) -> Result:
        import pandas as pd
        from lenskit import batch, topn_pipeline
        from lenskit.data import from_interactions_df

        dataset = from_interactions_df(pd.read_csv(task["ratings"]).drop(columns="timestamp"))

        def fit_and_rank(scorer: Any, processes: int, user_stride: int = 1) -> Any:
            pipeline = topn_pipeline(scorer, n=10)
            pipeline.train(dataset)
            users = dataset.users.ids()[::user_stride].tolist()
            return batch.recommend(pipeline, users, 10, n_jobs=processes)

        best = min(
            range(len(create_scorers())),
            key=lambda n: time_call(lambda: fit_and_rank(create_scorers()[n], 1, 40))[0],
        )
        runs = [
            time_call(lambda n=n: fit_and_rank(create_scorers()[best], n))
            for n in {1, os.cpu_count()}
        ]
        seconds, lists = min(runs, key=lambda result: result[0])
        return seconds, _serialise_lists(lists.to_df(), same_model)

    return run


def _create_user_knn() -> list[Any]:
    from lenskit.knn import UserKNNScorer

    return [
        UserKNNScorer(max_nbrs=NEIGHBOUR_COUNT, feedback=kind) for kind in ("explicit", "implicit")
    ]


def _create_ease() -> list[Any]:
    from lenskit.knn.ease import EASEScorer

    return [EASEScorer(regularization=L2)]


def _create_svd() -> list[Any]:
    from lenskit.sklearn.svd import BiasedSVDScorer

    return [BiasedSVDScorer(embedding_size=FACTOR_COUNT)]


JOBS = {
    "rm2": Job(
        "RM2: top 10 for all users",
        _prepare_task,
        _build_dayzero_runner("rm2", neighbours=NEIGHBOUR_COUNT),
        [Peer("LensKit's user k-NN", _build_lenskit_runner(_create_user_knn, False), 5)],
        _check_agreement,
    ),
    "ease": Job(
        "EASE: fit, then top 10 for all users",
        _prepare_task,
        _build_dayzero_runner("ease", l2=L2),
        [
            Peer(
                "RecTools",
                _build_rectools_runner("EASEModel", regularization=L2),
                2,
                ".venv-rectools",
            ),
            # It counts every rating as 1.
            Peer("LensKit", _build_lenskit_runner(_create_ease, False), 2),
        ],
        _check_agreement,
    ),
    "graphfilter": Job(
        "The graph filter with 64 factors: fit, then top 10 for all users",
        _prepare_task,
        _build_dayzero_runner("graphfilter", factors=64),
        [Peer("implicit's iALS", _build_implicit_runner(_create_ials), 2, ".venv-rectools")],
        _check_agreement,
    ),
    "itemknn": Job(
        "200 item neighbours: fit, then top 10 for all users",
        _prepare_task,
        _build_dayzero_runner("itemknn", neighbours=200),
        [Peer("implicit's cosine", _build_implicit_runner(_create_item_knn), 2, ".venv-rectools")],
        _check_agreement,
    ),
    "puresvd": Job(
        "PureSVD: fit, then top 10 for all users",
        _prepare_task,
        _build_dayzero_runner("puresvd", factors=FACTOR_COUNT),
        [
            Peer(
                "RecTools",
                _build_rectools_runner("PureSVDModel", factors=FACTOR_COUNT),
                2,
                ".venv-rectools",
            ),
            Peer("LensKit", _build_lenskit_runner(_create_svd, False), 2),
        ],
        _check_agreement,
    ),
}
