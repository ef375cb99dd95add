from collections import defaultdict
from math import log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import FILMS, build_catalogue, build_table, get_merged_values

from dayzero import InputError, Recommender
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.scorers.registry import SCORERS, load_scorer_class

WEIGHTS = {"view": 1, "cart": 3, "remove_from_cart": -3, "purchase": 5, "return": -5}


def build_log(rows, columns="user item event timestamp quantity", **read_options):
    return read_ratings(build_table(rows, columns), build_catalogue(), **read_options).table


def compute_opinion(*events, **read_options):
    log = build_log([("a", "f1", event, time) for time, event in enumerate(events)], **read_options)
    return get_merged_values(log, "opinions")["a", "f1"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from(["f1", "f2"]),
            st.sampled_from(list(WEIGHTS)),
            st.integers(0, 3),
            st.integers(1, 3),
        ),
        min_size=1,
    )
)
def test_merging_matches_a_plain_loop(rows):
    pairs, opinions, confidence = defaultdict(list), {}, {}
    for user, item, event, time, n in rows:
        pairs[user, item].append((WEIGHTS[event], time, n))
    for pair, events in pairs.items():
        strength = max(abs(w) for w, _, _ in events)
        strongest = [(w, time, n) for w, time, n in events if abs(w) == strength]
        net = sum(n * w / strength for w, _, n in strongest)
        opinions[pair] = np.sign(net or max(strongest, key=lambda e: (e[1], -e[0]))[0])
        count = sum(w * n for w, _, n in events) / strength * opinions[pair]
        confidence[pair] = strength * log2(1 + max(count, abs(net) or 1))
    log = build_log(rows)
    assert len(log) == len(rows)
    assert get_merged_values(log, "opinions") == opinions
    assert get_merged_values(log, "confidence") == pytest.approx(confidence)


@pytest.mark.parametrize(
    ("events", "opinion"),
    [
        (("purchase", "view"), 1),
        (("view", "Add to Cart", "remove_from_cart", "PURCHASE"), 1),
        (("purchase", "refund", "view", "view"), -1),
        (("purchase", "return", "purchase"), 1),
        (("like", "dislike"), -1),
        (("Kauf", "Retoure"), -1),
        (("loan", "return"), 1),
        (("checkout", "renew", "return"), 1),
    ],
)
def test_repeated_events_merge_into_one_opinion(events, opinion):
    assert compute_opinion(*events) == opinion


def test_a_return_still_undoes_a_purchase_that_is_given_more_weight():
    assert compute_opinion("purchase", "return", events={"purchase": 20}) == -1
    assert compute_opinion("purchase", "return", events={"return": 0}) == 1


def test_unknown_types_are_all_named_and_can_be_given_weights():
    with pytest.raises(InputError, match=r"row 2: event 'sniff' is not.*'poke'.*--event sniff=1"):
        compute_opinion("view", "sniff", "poke")
    assert compute_opinion("view", "sniff", "poke", events={"Sniff": -2, "poke": 0}) == -1
    with pytest.raises(InputError, match="not a number"):
        compute_opinion("view", events={"view": float("nan")})
    with pytest.raises(InputError, match="--event has no event column"):
        build_log([("a", "f1")], events={"view": 1})


def test_a_rating_overrules_events_and_a_rating_event_has_its_value():
    rows = [("a", "f1", "purchase", 30), ("a", "f1", "rate", 1), ("a", "f2", "view", 0.5)]
    log = build_log([*rows, ("a", "f3", "rate", 5)], "USER_ID ITEM_ID EVENT_TYPE EVENT_VALUE")
    assert list(get_merged_values(log, "opinions").values()) == [-1, 1, 1]


def test_a_stored_log_reads_as_itself():
    log = build_log([("a", "f1", "sniff", 1, 2), ("a", "f2", "view", 2, -1)], events={"sniff": 7})
    assert_frame_equal(read_ratings(log, build_catalogue()).table, log)


def test_returns_are_taken_off_the_count(caplog):
    rows = [("a", "f1", 5), ("a", "f1", -1), ("a", "f2", 2), ("a", "f2", -2), ("b", "f1", -1)]
    assert list(get_merged_values(build_log(rows, "user item quantity"), "opinions").values()) == [
        1,
        -1,
        -1,
    ]
    assert "row 5: user_id 'b' has only returns" in caplog.text


def test_two_purchases_outweigh_three_views():
    rows = [(user, "f1", event) for user in "ab" for event in ("purchase", "view")]
    log = build_table(rows + [(user, "f2", "view") for user in "cde"], "user item event")

    def get_top_item(**options):
        return Recommender(FILMS, log, scorer="popularity", **options).recommend()["item_id"][0]

    assert [
        get_top_item(),
        get_top_item(settings={"count": "people"}),
        get_top_item(events={"view": 5, "purchase": 1}),
    ] == [
        "f1",
        "f2",
        "f2",
    ]


@pytest.mark.parametrize(
    "name", sorted(SCORERS.keys() - {"chance", "likelihood", "nextsentence", "uiritem"})
)
def test_counts_reach_every_scorer_that_can_use_them(name, ratings, tiny):
    model = {"model": tiny()} if "model" in load_scorer_class(name).model_fields else {}
    plays = ratings[["user_id", "item_id"]]
    even, uneven = (
        Recommender(FILMS, plays.assign(plays=n), scorer=name, **model).recommend(all_users=True)
        for n in (1, np.where(ratings["rating"] > 3, 20, 1))
    )
    assert (even["item_id"] != uneven["item_id"]).mean() > 0.2


def test_the_highest_play_counts_dominate_the_list(ratings):
    recommender = Recommender(FILMS, ratings, scorer="auto", settings={"index": False})

    def count_first_cluster_items(plays):
        history = pd.DataFrame({"user": "a", "item": ["f0", "f1", "f20", "f21"], "plays": plays})
        return (
            recommender.recommend(histories=history, k=6)["item_id"]
            .isin(FILMS["item_id"][:12])
            .sum()
        )

    assert (
        count_first_cluster_items([50, 50, 1, 1])
        >= 5
        > 1
        >= count_first_cluster_items([1, 1, 50, 50])
    )


def test_liked_from_applies_or_is_refused():
    plays = build_table([("a", "f1", 2), ("b", "f1", 2), ("c", "f2", 300)], "user item weight")
    table = Recommender(FILMS, plays, scorer="popularity", liked_from=100).recommend()
    assert table.query("score > 0")["item_id"].tolist() == ["f2"]
    with pytest.raises(InputError, match="--liked-from has no column to apply to"):
        Recommender(FILMS, plays[["user", "item"]], scorer="popularity", liked_from=100)
