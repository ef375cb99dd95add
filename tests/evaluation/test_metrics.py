import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from scipy import stats
from studies import build_study

from dayzero.evaluation import metrics
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.evaluation.summary import (
    apply_holm_correction,
    compare_runs,
    compute_wilcoxon_p_value,
    summarise_runs,
)

TREC_MEASURES = {
    "nDCG": "ndcg_cut_5",
    "MAP": "map_cut_5",
    "Recall": "recall_5",
    "Precision": "P_5",
    "MRR": "recip_rank",
}
RUNS = [Experiment(label=name, scorer=name) for name in ("chance", "popularity", "bpr")]


@pytest.mark.parametrize(
    ("gains", "relevant_count", "expected"), [([1, 1], 5, 1), ([1, 0, 0], 3, 0.469), ([0, 0], 1, 0)]
)
def test_ndcg_matches_known_values(gains, relevant_count, expected):
    ideal = np.array([[rank < relevant_count for rank in range(len(gains))]])
    value = metrics.compute_accuracy(np.array([gains]), ideal, np.array([relevant_count]))["nDCG"]
    assert value == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("gain", ["liked", "rating"])
def test_accuracy_agrees_with_trec_eval(ratings, gain):
    study = build_study(ratings, split="random", test_share=0.4, k=5, gain=gain)
    split, lists = study.test_splits[0], score_runs(RUNS[1:2], study)
    held_out = ratings.merge(study.cases.query("group == 'test'"))
    held_out["gain"] = held_out["rating"] if gain == "rating" else (held_out["rating"] >= 4) * 1
    qrels = {
        user: rows.set_index("item_id")["gain"].to_dict()
        for user, rows in held_out.groupby("user_id")
    }
    run = {
        user: (-1.0 * rows.set_index("item_id")["rank"]).to_dict()
        for user, rows in lists.groupby("user_id")
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(TREC_MEASURES.values())).evaluate(run)
    actual = metrics.compute_list_metrics(lists, split)
    for name, measure in TREC_MEASURES.items():
        assert actual[f"{name}@5"] == pytest.approx(
            [expected[user][measure] for user in split.user_ids]
        )


def test_gini_coverage_and_novelty_by_their_definitions(ratings):
    counts = np.array([5.0, 0, 1, 9, 0, 3])
    index = np.abs(counts[:, None] - counts).sum() / (2 * (len(counts) - 1) * counts.sum())
    assert metrics.compute_gini(counts) == pytest.approx(1 - index)
    assert metrics.compute_coverage(counts) == pytest.approx(4 / 6)
    split = build_study(ratings, split="random").test_splits[0]
    lists = pd.DataFrame({"user_id": split.user_ids[0], "item_id": ["f1", "f2"], "rank": [1, 2]})
    shares = ratings["item_id"].value_counts()[["f1", "f2"]] / 60
    assert metrics.compute_list_metrics(lists, split)["Novelty@10"][0] == pytest.approx(
        -np.log2(shares).mean()
    )


def test_a_user_with_no_list_scores_zero_and_stays_in_the_mean(ratings):
    study = build_study(ratings, split="leave_one_out")
    split = study.test_splits[0]
    perfect = split.held_out[["user_id", "item_id"]].assign(rank=1)
    values = metrics.compute_list_metrics(perfect[:30], split)["nDCG@10"]
    assert (len(values), values.mean()) == (60, 0.5)


def test_intervals_and_tests_agree_with_scipy(ratings):
    study = build_study(ratings, split="random", test_share=0.4, k=3)
    scores = score_runs(RUNS, study)
    ndcg_by_run = {
        run: metrics.compute_list_metrics(lists, study.test_splits[0])["nDCG@3"]
        for run, lists in scores.groupby("run")
    }
    row = summarise_runs(scores, study).query("run == 'bpr' and metric == 'nDCG@3'").iloc[0]
    interval = stats.bootstrap(
        [ndcg_by_run["bpr"]], np.mean, method="percentile", rng=0
    ).confidence_interval
    assert row["estimate"] == pytest.approx(ndcg_by_run["bpr"].mean())
    assert (row["low"], row["high"]) == pytest.approx(interval, abs=0.01)
    pair = compare_runs(scores, study).query("run == 'chance' and other == 'bpr'").iloc[0]
    assert pair["p"] == pytest.approx(
        stats.wilcoxon(ndcg_by_run["chance"], ndcg_by_run["bpr"]).pvalue, rel=0.1
    )
    assert pair["difference"] < 0 < pair["p"] < pair["p_holm"] < 0.05


@pytest.mark.parametrize("user_count", [2, 5, 8, 14, 60])
@pytest.mark.parametrize("decimals", [0, 9])  # with ties and zeros, and without
def test_wilcoxons_test_agrees_with_scipy(user_count, decimals):
    differences = np.random.default_rng(user_count).normal(1, 2, user_count).round(decimals)
    expected = stats.wilcoxon(differences[differences != 0]).pvalue
    assert (
        compute_wilcoxon_p_value(differences)
        == compute_wilcoxon_p_value(-differences)
        == pytest.approx(expected)
    )


def test_wilcoxons_test_on_a_small_sample_does_not_enumerate_sign_assignments(monkeypatch):
    monkeypatch.delattr(stats, "wilcoxon")
    # With every rank tied, it is the sign test.
    signs = np.array([1.0] * 11 + [-1] * 2 + [0] * 2)
    assert compute_wilcoxon_p_value(signs) == pytest.approx(stats.binomtest(11, 13).pvalue)
    assert (
        compute_wilcoxon_p_value(np.zeros(15)) == compute_wilcoxon_p_value(np.array([1.0, -1])) == 1
    )


def test_holm_correction_matches_known_values():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.9]
    )
