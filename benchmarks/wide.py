"""`auto` on 200,000 items, given their encodings: the fit, a query, and a long history explained.

    python benchmarks/wide.py [EVENTS]

Everything is generated. Items fall into 2,000 topics, which their words and their sentence vectors
show. Each user keeps to three topics, and popularity falls off as a power. Events have times.
"""

import resource
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from wordfreq import top_n_list

from dayzero.data.catalogue import Catalogue
from dayzero.data.events import Events
from dayzero.data.ratings import History, Ratings
from dayzero.encoders.item_index import EncoderOutputs, ItemIndex
from dayzero.encoders.projection import normalise_rows
from dayzero.engine.explanations import find_influential_likes
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.scorers.base import Training
from dayzero.scorers.hybrid.auto import Auto

ITEM_COUNT = 200_000
TOPIC_COUNT = 2000
EVENTS_PER_USER = 25
LONG_HISTORY_LENGTH = 90_000
QUERY_COUNT = 100
rng = np.random.default_rng(0)


def generate_items() -> tuple[Catalogue, ItemIndex]:
    """Return the catalogue and its index. Item i has the topic i % TOPIC_COUNT."""
    topics, words = np.arange(ITEM_COUNT) % TOPIC_COUNT, np.array(top_n_list("en", 31_000)[1000:])
    titles = words[np.column_stack([topics, rng.integers(len(words), size=(ITEM_COUNT, 4))])]
    table = {
        "item_id": [f"{n:06}" for n in range(ITEM_COUNT)],
        "title": list(map(" ".join, titles)),
    }
    catalogue = read_catalogue(pd.DataFrame(table))
    vectors = rng.standard_normal((TOPIC_COUNT, 384), np.float32)[topics]
    vectors += rng.standard_normal(vectors.shape, np.float32)
    readings = EncoderOutputs(normalise_rows(vectors).astype(np.float16), np.arange(0), None)
    return catalogue, ItemIndex.build(catalogue, readings, None, None)


def generate_ratings(event_count: int) -> Ratings:
    """Return ratings from `event_count` generated events."""
    user_count = event_count // EVENTS_PER_USER
    lengths = rng.lognormal(0, 1, user_count)
    users = np.repeat(
        np.arange(user_count, dtype=np.int32),
        1 + rng.multinomial(event_count - user_count, lengths / lengths.sum()),
    )
    topics = (TOPIC_COUNT * rng.random((user_count, 3)) ** 2).astype(np.int32)[
        users, rng.integers(3, size=event_count)
    ]
    item_indices = topics + TOPIC_COUNT * (
        ITEM_COUNT // TOPIC_COUNT * rng.random(event_count) ** 2
    ).astype(np.int32)
    log = Events(
        users,
        item_indices,
        np.full(event_count, np.nan),
        rng.uniform(1.6e9, 1.7e9, event_count),
        None,
        None,
    )
    return Ratings.from_events(list(map(str, range(user_count))), log, ITEM_COUNT, "row", False, 0)


def main(event_count: int) -> None:
    """Fit on `event_count` generated events, and print the timings."""
    (catalogue, index), ratings = generate_items(), generate_ratings(event_count)
    started = time.process_time()
    model = Auto().fit(Training(catalogue, ratings, index))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = time.process_time() - started
    print(f"Fit on {event_count:,} events: {seconds:.0f} s of CPU, {peak:.1f} GB")

    stored = [ratings.get_history(user_id) for user_id in ratings.user_ids[:QUERY_COUNT]]
    rare = np.argsort(ratings.user_counts, kind="stable")[: 5 * QUERY_COUNT : 5]
    histories_by_label = {
        "a stored history": stored,
        "five likes": [History.of(history.items[:5]) for history in stored],
        "one of the rarest items": [History.of([item]) for item in rare],
    }
    for label, histories in histories_by_label.items():
        seconds, on_topic = [], []
        for history in histories:
            started = time.process_time()
            recommended = rank_block(model, catalogue, RankingQuery([history], 10)).item
            seconds.append(time.process_time() - started)
            on_topic.append(np.isin(recommended % TOPIC_COUNT, history.items % TOPIC_COUNT).mean())
        median_ms, p95_ms = 1000 * np.quantile(seconds, [0.5, 0.95])
        print(f"A query by {label}: {median_ms:.1f} ms, 95% in {p95_ms:.1f} ms.", end=" ")
        print(f"{np.mean(on_topic):.0%} of the list is on its topics.")

    long_history = History.of(rng.permutation(ITEM_COUNT)[:LONG_HISTORY_LENGTH])
    for history in (
        long_history,
        replace(long_history, times=np.arange(LONG_HISTORY_LENGTH, dtype=float)),
    ):
        started = time.process_time()
        find_influential_likes(
            model,
            ITEM_COUNT,
            history,
            rank_block(model, catalogue, RankingQuery([history], 10)).item,
        )
        seconds = time.process_time() - started
        print(f"A list for {LONG_HISTORY_LENGTH:,} likes, explained: {seconds:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
