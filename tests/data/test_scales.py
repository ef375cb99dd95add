import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_catalogue, get_merged_values

from dayzero import InputError, Recommender
from dayzero.data.scales import RatingScale
from dayzero.readers.schemas.interactions import read_ratings

STARS = [1, 2, 3, 3, 4, 4, 4, 5, 5]
TENS = [3, 5, 6, 7, 7, 8, 8, 9, 10]


def build_log(ratings):
    return [(f"u{n:05}", "f1", rating) for n, rating in enumerate(ratings)]


def compute_opinions(ratings):
    return list(
        get_merged_values(
            read_ratings(build_log(ratings), build_catalogue()).table, "opinions"
        ).values()
    )


@pytest.mark.parametrize("repeats", [1, 3, 400])
@pytest.mark.parametrize("outlier", [6, 11, 45, 99, 999, 1994, -1, -9, -999])
def test_one_outlier_changes_no_other_opinion(repeats, outlier, caplog):
    assert compute_opinions([*STARS * repeats, outlier]) == [*compute_opinions(STARS * repeats), 0]
    assert f"row {9 * repeats + 1}: rating '{outlier}'" in caplog.text


@pytest.mark.parametrize("code", [0, -1, -9, 99])
@pytest.mark.parametrize("scale", [STARS, TENS])
def test_a_frequent_code_for_no_rating_is_neither(scale, code):
    assert compute_opinions([*scale, *[code] * 4] * 20) == compute_opinions(
        [*scale, *[None] * 4] * 20
    )


def test_a_zero_that_is_as_rare_as_its_neighbours_is_a_dislike():
    assert compute_opinions([*range(11)] * 10)[:2] == [-1, -1]
    assert compute_opinions([0, 0, 0, 1] * 20)[:4] == [-1, -1, -1, 1]


def test_a_rare_top_of_the_scale_is_no_outlier():
    assert compute_opinions([2, 3, 3, 4] * 100 + [5])[-3:] == [0, 1, 1]
    assert compute_opinions([4, 5, 6, 7] * 100 + [8, 9, 10])[-4:] == [0, 1, 1, 1]


def test_a_long_tail_from_one_is_a_count():
    plays = np.random.default_rng(0).zipf(2.2, 3000).tolist()
    log = read_ratings(build_log(plays), build_catalogue()).table
    assert (log["count"].tolist(), log["rating"].count()) == (plays, 0)


def test_ones_and_twos_need_the_user_to_say_which_is_a_like():
    items, log = build_catalogue().table, build_log([1, 2] * 40)
    with pytest.raises(InputError, match="--liked-from 2 or --liked-from 4"):
        Recommender(items, log, scorer="popularity")
    assert Recommender(items, log, scorer="popularity", liked_from=2).recommend()["score"][0] == 40


@given(st.lists(st.floats(-1e6, 1e6) | st.sampled_from([*range(-2, 11), np.nan]), max_size=80))
def test_any_values_have_a_scale_that_holds_most_of_those_above_zero(ratings):
    ratings = np.array(ratings, float)
    scale = RatingScale.from_ratings(ratings)
    assert scale.bottom < scale.liked_from <= scale.top
    assert scale.find_outliers(ratings[ratings > 0]).sum() <= (ratings > 0).sum() / 2
