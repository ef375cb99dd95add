import numpy as np
import pytest
from samples import FILMS, build_catalogue
from sklearn.feature_extraction.text import TfidfVectorizer

from dayzero.data.ratings import History
from dayzero.encoders import similarity_graph
from dayzero.encoders.base import Encodings
from dayzero.encoders.item_index import EncoderOutputs, ItemIndex
from dayzero.encoders.projection import normalise_rows
from dayzero.encoders.tfidf import tokenize_words
from dayzero.scorers.content.index import IndexModel


def build_index(catalogue, vectors):
    return ItemIndex.build(
        catalogue, EncoderOutputs(normalise_rows(vectors), np.arange(0), None), None, None
    )


@pytest.fixture(scope="module")
def index():
    return build_index(build_catalogue(), np.random.default_rng(0).normal(size=(len(FILMS), 8)))


def compute_similarities(index):
    similarities = (
        index.vectors @ index.vectors.T + (index.weighted_terms @ index.weighted_terms.T).toarray()
    )
    np.fill_diagonal(similarities, 0)
    return similarities


def test_the_walk_is_the_series_of_the_normalised_graph(index):
    similarities = compute_similarities(index)
    edges = (
        np.where(similarities >= np.sort(similarities)[:, [-20]], np.maximum(similarities, 0), 0)
        ** 3
    )
    edges += edges.T
    step = 0.8 * edges / np.sqrt(np.outer(edges.sum(0), edges.sum(0)))
    expected = sum(np.linalg.matrix_power(step, t) for t in range(6))
    assert index.neighbours.features["walk"].toarray() == pytest.approx(expected, abs=1e-4)


def test_spelling_is_the_squared_cosine_of_scikit_learn(index):
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    rows = vectorizer.fit_transform(
        " ".join(tokenize_words(title)) for title in build_catalogue().titles
    )
    expected = (rows @ rows.T).toarray() ** 2 * (compute_similarities(index) > 0)
    assert expected.max() > 0.3
    assert index.neighbours.features["spelling"].toarray() == pytest.approx(expected, abs=1e-4)


def test_the_scorer_sums_each_feature_over_the_likes(index):
    model, likes = IndexModel.from_index(build_catalogue(), index), [0, 3, 7]
    means = {
        n: values.toarray()[likes].mean(axis=0) for n, values in index.neighbours.features.items()
    }
    means["walk"] = np.log1p(means["walk"] / 3e-3)
    actual = model.sum_personal_features(
        [History.of(likes)], model.build_column_weights([{name: 1} for name in means])
    )
    assert actual[:, 0] == pytest.approx(np.array(list(means.values())), abs=1e-4)


def test_a_new_item_joins_its_neighbours_and_moves_no_other_pair():
    titles = [f"{kind} {n}" for kind in ("Copper kettle", "Wool sock") for n in range(30)]
    vectors = np.repeat(np.eye(2, 8), 30, axis=0) + np.random.default_rng(0).normal(0, 0.1, (60, 8))
    before = build_index(build_catalogue(titles), vectors)
    outputs = EncoderOutputs(normalise_rows(vectors[[0]]), np.arange(0), None)
    after = before.with_items(
        np.array([60]), build_catalogue([*titles, "Copper kettle XL"]), outputs
    )
    for name, pairs in after.neighbours.features.items():
        pairs = pairs.toarray()
        assert (pairs[:60, :60] == before.neighbours.features[name].toarray()).all()
        for values in (pairs[60], pairs[:, 60]):
            assert values[:30].sum() > 10 * values[30:60].sum()


def test_a_large_catalogue_is_searched_cluster_by_cluster(monkeypatch):
    monkeypatch.setattr(similarity_graph, "_MAX_EXACT_ITEMS", 100)
    monkeypatch.setattr(similarity_graph, "_ITEMS_PER_CLUSTER", 50)
    topics = np.arange(150) % 3
    vectors = np.eye(3, 8)[topics] + np.random.default_rng(0).normal(0, 0.05, (150, 8))
    index = build_index(build_catalogue([f"w{n}" for n in range(150)]), vectors)
    walk = index.neighbours.features["walk"].tocoo()
    assert (topics[walk.row] == topics[walk.col]).all()
    assert np.bincount(walk.row).min() > 10


def test_the_popularity_head_reads_standardised_states():
    rng, n = np.random.default_rng(0), len(FILMS)
    states, head = rng.normal(3, rng.uniform(1, 9, 16), (n, 16)), rng.normal(size=16)
    outputs = EncoderOutputs(None, np.arange(n), Encodings(states, {"likelihood": -rng.random(n)}))
    priors = ItemIndex.build(build_catalogue(), outputs, None, "a model", head).priors
    expected = (states - states.mean(axis=0)) / states.std(axis=0) @ head
    assert priors["guessed_popularity"] == pytest.approx(expected / expected.std(), abs=0.01)
    headless = ItemIndex.build(build_catalogue(), outputs, None, "a model").priors
    assert headless["guessed_popularity"] == pytest.approx(headless["likelihood"])
