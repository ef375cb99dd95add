"""The other collaborative scorers against dense algebra, plain loops and their own libraries."""

import numpy as np
import pytest
from samples import build_catalogue, build_ratings, build_table, fit_model

CATALOGUE = build_catalogue()


def compute_scores(name, table, **settings):
    ratings = build_ratings(table, CATALOGUE)
    scorer = fit_model(name, CATALOGUE, ratings, **settings)
    return scorer.score(ratings.list_histories()), ratings.matrix.toarray()


@pytest.mark.parametrize("user_count", [8, 60], ids=["fewer users than items", "more"])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(ratings, user_count):
    scores, x = compute_scores(
        "ease", ratings[ratings["user_id"].str[1:].astype(int) < user_count], l2=30
    )
    for item in range(x.shape[1]):
        other_columns = np.delete(x, item, axis=1)
        weights = np.linalg.solve(
            other_columns.T @ other_columns + 30 * np.eye(other_columns.shape[1]),
            other_columns.T @ x[:, item],
        )
        assert scores[:, item] == pytest.approx(other_columns @ weights, abs=1e-3)


def test_ease_models_the_most_rated_items_if_both_dimensions_exceed_the_limit(ratings):
    scores, x = compute_scores("ease", ratings, largest_matrix=5)
    modelled, counts = scores.any(axis=0), (x > 0).sum(axis=0)
    assert modelled.sum() == 5
    assert counts[modelled].min() >= counts[~modelled].max()


def test_puresvd_is_the_truncated_decomposition(ratings):
    scores, x = compute_scores("puresvd", ratings, factors=3)
    u, s, vt = np.linalg.svd(x)
    assert scores == pytest.approx(u[:, :3] * s[:3] @ vt[:3], abs=1e-6)


def test_too_many_factors_are_clamped_and_reported(ratings, caplog):
    compute_scores("puresvd", ratings, factors=50)
    assert "allow 12 factors, not 50" in caplog.text


@pytest.mark.parametrize(("name", "algorithm"), [("svd", "SVD"), ("svdpp", "SVDpp")])
def test_svd_scores_are_surprises_predictions(ratings, name, algorithm):
    import surprise

    scores, x = compute_scores(name, ratings, factors=4, epochs=5)
    rows = build_table([(u, i, x[u, i]) for u, i in np.argwhere(x)])
    training = surprise.Dataset.load_from_df(rows, surprise.Reader()).build_full_trainset()
    model = getattr(surprise, algorithm)(n_factors=4, n_epochs=5, random_state=0).fit(training)
    assert scores[9] == pytest.approx([model.predict(9, i, clip=False).est for i in range(24)])


def test_uir_item_follows_its_formula(ratings):
    scores, x = compute_scores("UIR-Item", ratings, strength=0.3)
    rated = x > 0
    count = rated.sum(axis=0)
    for i in range(24):
        conditionals = {
            j: (rated[:, i] & rated[:, j]).sum() / count[i] for j in np.flatnonzero(x[4])
        }
        expected = sum(np.log(1 + 0.7 * p / (0.3 * count[j])) for j, p in conditionals.items())
        assert scores[4, i] == pytest.approx(expected + np.log(count[i] / count.sum()))


def test_nncosngbr_follows_its_formula(ratings):
    scores, x = compute_scores("nncosngbr", ratings, neighbours=3, shrinkage=10, bias_l2=5)
    coordinates, mean = np.argwhere(x), x[x > 0].mean()
    design = np.hstack([np.eye(60)[coordinates[:, 0]], np.eye(24)[coordinates[:, 1]]])
    biases = np.linalg.solve(design.T @ design + 5 * np.eye(84), design.T @ (x[x > 0] - mean))
    b = mean + biases[4] + biases[60:]
    for i in np.flatnonzero(x[4] == 0):
        d = {}
        for j in np.flatnonzero(x[4]):
            n = (x[:, i] * x[:, j] > 0).sum()
            d[j] = x[:, i] @ x[:, j] / np.linalg.norm(x[:, [i, j]], axis=0).prod() * n / (n + 10)
        nearest = sorted(d, key=d.get)[-3:]
        assert scores[4, i] == pytest.approx(
            b[i] + sum(d[j] * (x[4, j] - b[j]) for j in nearest), abs=1e-3
        )


def test_a_one_star_rating_is_not_a_like(monkeypatch):
    from lightfm import LightFM

    table = build_table([("a", "f0", 1), ("a", "f1", 5), ("b", "f0", 1), ("b", "f2", 4)])
    assert compute_scores("popularity", table)[0][0].sum() == 2
    positives, fit = [], LightFM.fit_partial

    def record_positives(model, interactions, **options):
        positives.append(interactions.col)
        return fit(model, interactions, **options)

    monkeypatch.setattr(LightFM, "fit_partial", record_positives)
    compute_scores("bpr", table, epochs=1)
    assert [CATALOGUE.titles[item] for item in positives[0]] == ["Aliens", "The Matrix"]
