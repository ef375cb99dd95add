"""The series and coverage steps against plain loops, on seeded random lists."""

from collections import Counter

import numpy as np
import pytest
from samples import build_catalogue

from dayzero.data.title_stems import build_title_stem
from dayzero.postprocess.base import RankedItems
from dayzero.postprocess.coverage import count_items_of_top_like, cover_interests
from dayzero.postprocess.near_duplicates import separate_near_duplicates
from dayzero.postprocess.series import offer_next_volumes

NUMBERS = ["0.5", "1", "1", "1-3", "2", "2.5", "3", "3", "3-4", "4", "6", "6.5"]
BOOKS = [(f"Saga{name}", number) for name in "abcdefgh" for number in NUMBERS]
KINDS, COLOURS = ("Wool Scarf", "Teapot", "Desk Lamp"), ("Red", "Blue", "Green", "Black", "Pink")
PRODUCTS = [
    f"{style} {kind}, {colour}"
    for kind in KINDS
    for style in ("Alder", "Birch", "Cove", "Dune")
    for colour in COLOURS
]


def create_source(orders):
    def get_lists(k):
        rows = [
            (user, rank, item, -rank)
            for user, order in enumerate(orders)
            for rank, item in enumerate(order[:k], start=1)
        ]
        return RankedItems(*np.array(rows).reshape(-1, 4).T)

    return get_lists


def assert_lists_equal(step, expected_lists):
    for k in (1, 4, 10, 25, 1000):
        lists = step(k)
        for user, expected in enumerate(expected_lists):
            rows = lists.user == user
            assert lists.item[rows].tolist() == expected[:k]
            assert lists.rank[rows].tolist() == list(range(1, rows.sum() + 1))
            assert (np.diff(lists.score[rows]) <= 0).all()


def order_series_naively(order, read, editions):
    """`editions` is the order in which items with equal numbers are preferred."""
    spans = {item: [float(x) for x in BOOKS[item][1].split("-")] for item in editions}
    offered, demoted, plans = [], [], {}
    for item in order:
        if item not in spans:
            offered.append(item)
            continue
        members = [other for other in editions if BOOKS[other][0] == BOOKS[item][0]]
        covered = {
            spans[other][0]
            for other in members
            for known in set(read) & set(members)
            if spans[known][0] <= spans[other][0] <= spans[known][-1]
        }
        whole = [other for other in members if spans[other][0] % 1 == 0]
        if covered:
            due = [spans[x][0] for x in whole if spans[x][0] > min(covered)]
            due = next((number for number in due if number not in covered), None)
            limit = next((spans[x][0] for x in whole if spans[x][0] > max(covered)), np.inf)
        else:
            due = next((spans[x][0] for x in whole if x in order), None)
            limit = -1 if due else np.inf
        if BOOKS[item][0] not in plans:
            choices = [x for x in whole if spans[x][0] == due and x in order]
            plans[BOOKS[item][0]] = choices
            offered += [item] if spans[item] == [due] else choices[:1]
        if item not in offered:
            number = spans[item][0]
            is_demoted = number in covered or number > limit or number == due
            (demoted if is_demoted else offered).append(item)
    return offered + demoted


def test_the_next_volume_takes_its_series_best_rank():
    titles = [f"Book {item} ({name}, #{number})" for item, (name, number) in enumerate(BOOKS)]
    catalogue = build_catalogue([*titles, *(f"Single {n}" for n in range(12))])
    rng, table = np.random.default_rng(0), catalogue.series.table
    read = [rng.choice(len(catalogue), user % 14, replace=False) for user in range(28)]
    eligible = rng.random((len(read), len(catalogue))) < np.linspace(0, 1.5, len(read))[:, None]
    for row, items in zip(eligible, read, strict=True):
        row[items] = False
    orders = [rng.permutation(np.flatnonzero(row)).tolist() for row in eligible]
    expected = [
        order_series_naively(order, items, table.items.tolist())
        for order, items in zip(orders, read, strict=True)
    ]
    source = create_source(orders)
    assert_lists_equal(lambda k: offer_next_volumes(source, table, read, eligible, k), expected)


def test_the_first_page_keeps_to_the_limits_of_likes_and_variants():
    catalogue, rng = build_catalogue(PRODUCTS), np.random.default_rng(0)
    # A like is the first item of a kind, and the lists are nearly sorted by kind and style.
    likes = [np.array([0, 20, 40][:count], int) for count in (0, 1, 2, 3) * 6]
    carts = [rng.choice(15, user % 3, replace=False) for user in range(len(likes))]
    orders = [
        np.argsort(np.arange(60) + rng.normal(0, user, 60))[: 3 * user].tolist()
        for user in range(len(likes))
    ]
    expected = []
    for order, liked, cart in zip(orders, likes, carts, strict=True):
        page, styles, kinds = [], Counter(), Counter()
        for item in order[:50]:
            styles[item // 5] += 1
            if item // 5 in cart // 5 and styles[item // 5] > 2:
                continue
            if len(liked) == 2 and item >= 40:  # Its nearest like is a matter of spelling.
                cosines = catalogue.title_trigrams.compute_cosines(liked[None], np.array([[item]]))
                kind = cosines.argmax()
            else:
                kind = item // 20
            kinds[kind] += 1
            if len(page) < 10 and (len(liked) < 2 or kinds[kind] <= 7):
                page.append(item)
        expected.append(page + [item for item in order if item not in page])
    assert sum(map(list.__ne__, expected, orders, strict=True)) > 8
    source = create_source(orders)
    assert_lists_equal(lambda k: cover_interests(source, catalogue, likes, carts, k), expected)


def test_concentration_counts_the_items_of_the_largest_like():
    likes = [np.array(items, int) for items in ([0, 20, 40], [0, 20], [0], [])]
    items = np.array([[1, 7, 21, 45], [1, 25, -1, -1], [1, 21, 41, -1], [-1] * 4])
    assert count_items_of_top_like(build_catalogue(PRODUCTS), likes, items).tolist() == [2, 1, 3, 0]


def test_near_duplicates_are_on_different_pages():
    nouns = "teapot lantern cushion mirror blanket hammock kettle basket umbrella whistle doormat"
    titles = [f"{noun} {suffix}" for noun in nouns.split() for suffix in "ab"]
    catalogue, order = build_catalogue(titles), list(range(len(titles)))
    expected = [*range(0, 20, 2), *range(1, 20, 2), 20, 21]
    source, is_selected = create_source([order, order, []]), np.array([True, False, True])
    assert_lists_equal(
        lambda k: separate_near_duplicates(source, catalogue, is_selected, k), [expected, order, []]
    )


def test_trigram_cosines_are_near_those_of_scikit_learn():
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(PRODUCTS)
    expected, items = (vectors @ vectors.T).toarray(), np.arange(len(PRODUCTS))
    trigrams = build_catalogue(PRODUCTS).title_trigrams
    for cosines in (
        trigrams.compute_cosines(items[None], items[None])[0],
        trigrams.compute_pairwise_cosines(items),
    ):
        assert np.abs(cosines - expected).mean() < 0.01


@pytest.mark.parametrize(
    ("title", "stem"),
    [
        ("Strap top, Light Blue", "strap top"),
        ("ALARM CLOCK RED", "alarm clock"),
        ("Felt Cap - Sage / M", "felt cap"),
        ("Mütze (Grün)", "mutze"),
        ("Hand Cream", "hand cream"),
        ("Acme - Claw Hammer", "acme claw hammer"),
        ("Red", "Red"),
    ],
)
def test_a_stem_has_no_colour_or_size(title, stem):
    assert build_title_stem(title) == stem
