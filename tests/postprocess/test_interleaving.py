from collections import Counter
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from dayzero.postprocess.interleaving import draft_items

KEYS = st.lists(st.integers(0, 15), unique=True, max_size=12)


@given(st.tuples(KEYS, KEYS), st.integers(), st.integers(1, 12))
def test_each_pick_is_its_teams_best_unused_key_and_the_credit_is_balanced(lists, seed, k):
    picks, used, credit = list(draft_items(lists, seed)), [], [0, 0]
    for team, position, earns_credit in picks:
        assert lists[team][position] == next(key for key in lists[team] if key not in used)
        used.append(lists[team][position])
        credit[team] += earns_credit
        assert abs(credit[0] - credit[1]) <= 1
    assert sorted(used) == sorted({*lists[0], *lists[1]})
    assert list(islice(draft_items([keys[:k] for keys in lists], seed), k)) == picks[:k]


def test_equal_lists_stay_as_they_are_and_earn_no_credit():
    picks = draft_items(["abc", "abc"], 0)
    assert [(pick.position, pick.earns_credit) for pick in picks] == [(i, False) for i in range(3)]


def test_each_rank_goes_to_either_team_equally_often():
    counts = Counter(
        rank
        for seed in range(2000)
        for rank, pick in enumerate(draft_items(["abcdef", "bagchi"], f"user-{seed}"))
        if pick.team and pick.earns_credit
    )
    assert all(900 < counts[rank] < 1100 for rank in range(6))
