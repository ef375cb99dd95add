"""The content-based scorers, against direct implementations of their formulas."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import FILMS, build_catalogue, fit_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from dayzero.data.ratings import History
from dayzero.encoders.sentences import build_item_texts
from dayzero.lm.sentences import embed_sentences
from dayzero.lm.weights import resolve_model
from dayzero.scorers.content.weights import FITTED_WEIGHTS


@pytest.fixture(scope="module")
def model(tiny):
    return fit_model("index", build_catalogue(), model=tiny(), encoder=tiny("bert"))


def split_columns(matrix, widths):
    return dict(zip(widths, np.hsplit(matrix, np.cumsum(list(widths.values()))[:-1]), strict=True))


@given(st.permutations(range(len(FILMS))), st.integers(0, 12), st.integers(0, 3))
def test_each_feature_matches_its_formula(model, order, like_count, dislike_count):
    likes, dislikes = order[:like_count], order[::-1][:dislike_count]
    index, mean = model.index, max(like_count / 5, 1) ** 0.25 / max(like_count, 1)
    expected = {}
    for name, view in split_columns(index.vectors, index.views).items():
        expected[name] = mean * cosine_similarity(view)[likes].sum(axis=0)
    for name, field in split_columns(index.terms.toarray(), index.fields).items():
        cosines = cosine_similarity(field)
        expected[name] = mean * (cosines - cosines.mean(axis=0))[likes].sum(axis=0)
    gaps = np.abs(model.years[likes, None] - model.years)
    expected["era"] = np.exp(-gaps / 8).sum(axis=0) / max(like_count, 1)
    expected["dislikes"] = cosine_similarity(index.vectors)[dislikes].sum(axis=0) / (
        dislike_count + 1
    )
    weighting = model.build_column_weights([{name: 1} for name in expected])
    actual = model.sum_personal_features([History.of(likes, dislikes)], weighting)[:, 0]
    assert actual == pytest.approx(np.array(list(expected.values())), abs=1e-4)


def test_every_shipped_weight_names_a_feature(model):
    priors = {"likelihood", "rating", "guessed_popularity"}
    features = {
        *("walk", "spelling", "opening"),
        *model.index.views,
        "title",
        "genres",
        "creator",
        "description",
        "era",
        *priors,
    }
    assert set().union(*FITTED_WEIGHTS.values()) == features


def test_tfidf_is_the_mean_cosine_of_scikit_learn():
    vectorizer = TfidfVectorizer(sublinear_tf=True, stop_words="english", token_pattern=r"\w+")
    expected = cosine_similarity(vectorizer.fit_transform(build_item_texts(build_catalogue())))[
        [0, 5]
    ].mean(0)
    (actual,) = fit_model("tfidf", build_catalogue()).score([History.of([0, 5])])
    assert actual == pytest.approx(expected, abs=1e-5)


def test_sentence_is_the_mean_centred_cosine(tiny):
    vectors = embed_sentences(
        resolve_model(tiny("bert")), "stored", build_item_texts(build_catalogue())
    )
    expected = cosine_similarity(vectors - vectors.mean(axis=0))[[0, 5]].mean(axis=0)
    (actual,) = fit_model("sentence", build_catalogue(), encoder=tiny("bert")).score(
        [History.of([0, 5])]
    )
    assert actual == pytest.approx(expected, abs=5e-3)


def test_a_large_catalogue_is_scored_by_the_leading_components(model, monkeypatch):
    monkeypatch.setattr("dayzero.scorers.content.index._MAX_VECTOR_CELLS", 1)
    monkeypatch.setattr("dayzero.scorers.content.index._MIN_COMPONENTS", 12)
    truncated, views = replace(model), model.index.views
    actual = truncated.sum_personal_features(
        [History.of([3])], truncated.build_column_weights([{name: 1} for name in views])
    )
    for scores, (name, view) in zip(
        actual[:, 0], split_columns(model.index.vectors, views).items(), strict=True
    ):
        leading = view[:, : views[name] * 12 // sum(views.values())]
        assert scores == pytest.approx(cosine_similarity(leading)[3], abs=1e-4)
