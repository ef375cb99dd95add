"""GPT-2's likelihood in float32 on MovieLens 1M, with the model already loaded in every library.

minicons and lm-evaluation-harness run the prompt again for each title, which takes minutes. They
are timed on an even sample of the work, at their best batch size, and scaled up.
"""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import Job, Peer, Result, Task, build_tolerance_check, select_batch_size, time_call

_SAMPLE_STRIDE = 12  # of the titles, or of the users
_USER_COUNT = 20
Pairs = list[tuple[str, str]]  # a context and a title


def sample_users(archive: Path, user_count: int) -> tuple[Any, list[Any]]:
    """Return the catalogue in `archive`, and five likes for each of `user_count` random users."""
    import numpy as np

    from dayzero.data.ratings import Ratings
    from dayzero.readers.schemas.catalogues import read_catalogue
    from dayzero.readers.schemas.interactions import read_ratings

    catalogue, rng = read_catalogue(archive), np.random.default_rng(1)
    histories = Ratings.from_log(read_ratings(archive, catalogue).table, catalogue).list_histories()
    likes = [histories[row].likes for row in rng.permutation(len(histories))]
    return catalogue, [rng.choice(liked, 5, replace=False) for liked in likes if len(liked) >= 5][
        :user_count
    ]


def build_context(likes: list[str]) -> str:
    """Return the prompt for the titles `likes`."""
    return f"Movies like {', '.join(likes)},"


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    import numpy as np

    catalogue, users = sample_users(data_directory / "ml-1m.zip", 1000)
    rng, all_items = np.random.default_rng(2), np.arange(len(catalogue))
    return {
        "archive": str(data_directory / "ml-1m.zip"),
        "ids": catalogue.table["item_id"].tolist(),
        "titles": catalogue.titles,
        "histories": [items.tolist() for items in users],
        "contexts": [build_context([catalogue.titles[item] for item in items]) for items in users],
        "candidates": [rng.choice(np.setdiff1d(all_items, p), 5, False).tolist() for p in users],
    }


def _build_recommender(task: Task) -> Any:
    from dayzero import Recommender

    recommender = Recommender(task["archive"], scorer="likelihood", model="gpt2")
    recommender.recommend("Fargo")
    return recommender


def _get_likes(task: Task, user: int) -> list[str]:
    return [f"id:{task['ids'][item]}" for item in task["histories"][user]]


def _sample_items(task: Task) -> list[int]:
    return [
        item
        for item in range(0, len(task["ids"]), _SAMPLE_STRIDE)
        if item not in task["histories"][0]
    ]


def _run_dayzero_top_ten(task: Task) -> Result:
    """Return the median time over several users, and the first user's list."""
    recommender = _build_recommender(task)
    runs = [
        time_call(lambda n=n: recommender.recommend(_get_likes(task, n)))
        for n in range(_USER_COUNT)
    ]
    best = runs[0][1][["title", "score"]].to_dict("list")
    return statistics.median(seconds for seconds, _ in runs), best


def _run_dayzero_scores(task: Task) -> Result:
    recommender = _build_recommender(task)
    seconds, table = time_call(lambda: recommender.recommend(_get_likes(task, 0), len(task["ids"])))
    scores = table.set_index("item_id")["score"]
    return seconds, [scores[task["ids"][item]] for item in _sample_items(task)]


def _run_dayzero_protocol(task: Task) -> Result:
    import pandas as pd

    recommender, ids = _build_recommender(task), task["ids"]
    histories, candidates = (
        pd.DataFrame(
            [(str(n), ids[item]) for n, items in enumerate(task[name]) for item in items],
            columns=["user_id", "item_id"],
        )
        for name in ("histories", "candidates")
    )
    seconds, table = time_call(
        lambda: recommender.recommend(histories=histories, candidates=candidates)
    )
    scores = candidates.merge(table)["score"].to_numpy().reshape(-1, 5)
    return seconds, scores[::_SAMPLE_STRIDE].ravel().tolist()


def _load_minicons() -> Callable[[Pairs, int], list[float]]:
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer("gpt2", "cpu")

    def score(pairs: Pairs, batch_size: int) -> list[float]:
        ordered = sorted(set(pairs), key=lambda pair: len("".join(pair)))  # for little padding
        scores = {}
        for batch in (
            ordered[offset : offset + batch_size] for offset in range(0, len(ordered), batch_size)
        ):
            values = scorer.conditional_score(
                [context for context, _ in batch],
                [f"{title}," for _, title in batch],
                bos_token=True,
                reduction=lambda log_probs: log_probs.sum(0).item(),
            )
            scores |= zip(batch, values, strict=True)
        return [scores[pair] for pair in pairs]

    return score


def _load_harness() -> Callable[[Pairs, int], list[float]]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM("gpt2", device="cpu", dtype="float32")

    def score(pairs: Pairs, batch_size: int) -> list[float]:
        model.batch_size_per_gpu = batch_size
        texts = [(f"<|endoftext|>{context}", f" {title},") for context, title in pairs]
        requests = [Instance("loglikelihood", {}, text, n) for n, text in enumerate(texts)]
        return [value for value, _ in model.loglikelihood(requests, disable_tqdm=True)]

    return score


def _time_at_best_batch_size(
    score: Callable[[Pairs, int], list[float]], pairs: Pairs, total_count: int
) -> Result:
    batch_size = select_batch_size(lambda batch_size: score(pairs[:64], batch_size), (8, 16, 32))
    seconds, scores = time_call(lambda: score(pairs, batch_size))
    return seconds * total_count / len(pairs), scores


def _run_minicons_scores(task: Task) -> Result:
    pairs = [(task["contexts"][0], task["titles"][item]) for item in _sample_items(task)]
    return _time_at_best_batch_size(_load_minicons(), pairs, len(task["ids"]))


def _run_minicons_top_ten(task: Task) -> Result:
    """Return the best scores of dayzero's top 10 and the sample, which must be that top 10's."""
    seconds, scores = _run_minicons_scores(task)
    top_titles = task["dayzero_output"]["title"]
    sampled = zip(_sample_items(task), scores, strict=True)
    other_scores = [score for item, score in sampled if task["titles"][item] not in top_titles]
    top_scores = _load_minicons()([(task["contexts"][0], title) for title in top_titles], 16)
    return seconds, {"score": sorted(top_scores + other_scores, reverse=True)[:10]}


def _run_transformers_scores(task: Task) -> Result:
    from transformers_baseline import TransformersBaseline

    baseline = TransformersBaseline("gpt2")

    def score(titles: list[str], batch_size: int) -> list[float]:
        encoded = baseline.encode([f" {title}," for title in titles])
        return baseline.score_titles(task["contexts"][0], encoded, batch_size, reuse_cache=True)

    batch_size = select_batch_size(
        lambda batch_size: score(task["titles"][::8], batch_size), (32, 64, 128)
    )
    seconds, scores = time_call(lambda: score(task["titles"], batch_size))
    return seconds, [scores[item] for item in _sample_items(task)]


def _build_protocol_runner(
    load_peer: Callable[[], Callable[[Pairs, int], list[float]]],
) -> Callable[[Task], Result]:
    def run(task: Task) -> Result:
        users = list(zip(task["contexts"], task["candidates"], strict=True))
        pairs = [
            (text, task["titles"][item])
            for text, items in users[::_SAMPLE_STRIDE]
            for item in items
        ]
        return _time_at_best_batch_size(load_peer(), pairs, 5 * len(users))

    return run


JOBS = {
    "top10": Job(
        "Likelihood: one user's top 10",
        _prepare_task,
        _run_dayzero_top_ten,
        [Peer("minicons", _run_minicons_top_ten, target_speedup=600)],
        lambda actual, expected: build_tolerance_check(1e-3)(actual["score"], expected["score"]),
    ),
    "scores": Job(
        "Likelihood: every title for one user",
        _prepare_task,
        _run_dayzero_scores,
        [
            Peer("minicons", _run_minicons_scores, target_speedup=15),
            Peer("transformers, cache reused", _run_transformers_scores, target_speedup=2),
        ],
        build_tolerance_check(1e-3),
    ),
    "protocol": Job(
        "Likelihood: 5 candidates for 1,000 users",
        _prepare_task,
        _run_dayzero_protocol,
        [
            Peer("minicons", _build_protocol_runner(_load_minicons), target_speedup=5),
            Peer("lm-evaluation-harness", _build_protocol_runner(_load_harness), target_speedup=5),
        ],
        build_tolerance_check(1e-3),
    ),
}
