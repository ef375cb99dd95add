import inspect
import json

import pytest
from results import build_run, build_tables

import dayzero
from dayzero.data import schemas
from dayzero.report import glossary
from dayzero.report.verdict import Verdict, parse_settings
from dayzero.scorers.registry import SCORERS, load_scorer_class

CHANCE = build_run("Chance", "chance", 0.02, uses_ratings=False, baseline=True)
POPULAR = build_run("Popular", "popularity", 0.4, baseline=True)
AUTO, INDEX = build_run("Auto", "auto", 0.5), build_run("Index", "index", 0.3, uses_ratings=False)


def build_verdict(*runs, tied=()):
    return Verdict.of(*build_tables(*runs, tied=tied))


def test_it_names_both_scorers_their_differences_and_the_significance():
    verdict = build_verdict(
        CHANCE, POPULAR, INDEX, build_run("EASE", "ease", 0.49), AUTO, tied=[{"Auto", "EASE"}]
    )
    assert (verdict.best, verdict.without_ratings, verdict.best_sellers) == (
        "Auto",
        "Index",
        "Popular",
    )
    assert str(verdict).splitlines() == [
        "Use Auto now. Its lists are 25% better than best-sellers (Popular): nDCG@10 is 0.500 "
        "against 0.400. On 200 test cases, that is unlikely to be chance (p < 0.001).",
        "Its lead over EASE could be chance.",
        "With no ratings, use Index. Its lists are 25% worse than best-sellers (Popular), which "
        "need ratings: nDCG@10 is 0.300 against 0.400. On 200 test cases, that is unlikely to be "
        "chance (p < 0.001).",
    ]


def test_an_insignificant_difference_is_reported_as_possible_chance():
    verdict = build_verdict(POPULAR, AUTO, tied=[{"Auto", "Popular"}])
    assert verdict.sentences[0].endswith("that could be chance (p = 0.4).")
    assert verdict.sentences[-1] == "No scorer that works without ratings was measured."


def test_best_sellers_are_the_strongest_list_of_popular_items_and_may_win():
    verdict = build_verdict(
        POPULAR, build_run("By people", "Popularity", 0.625, count="people"), AUTO
    )
    assert verdict.best == verdict.best_sellers == "By people"
    assert verdict.sentences[0].startswith(
        "Use best-sellers (By people) now. No personal scorer beats them. "
        "The nearest, Auto, is 20% worse: nDCG@10 is 0.500 against 0.625."
    )


def test_ablations_random_lists_and_sweep_points_are_never_recommended():
    ablation = build_run("No history", "index", 0.9, uses_ratings=False, baseline=True)
    point = build_run("EASE", "ease", 0.95, varied="training_users", value=5)
    verdict = build_verdict(
        ablation, point, build_run("Dice", "chance", 0.8, uses_ratings=False), POPULAR, AUTO, INDEX
    )
    assert (verdict.best, verdict.without_ratings) == ("Auto", "Index")
    assert "Index does best, but it is not clearly better than a random list" in str(verdict)
    assert build_verdict(ablation, point).best is build_verdict(point).best is None


def test_zero_estimates_and_missing_baselines_make_sentences_too():
    zero_baseline = build_run("Popular", "popularity", 0.0, baseline=True)
    assert "Its lists are better than" in str(build_verdict(zero_baseline, AUTO))
    assert "is no better:" in str(build_verdict(zero_baseline, build_run("Auto", "auto", 0.0)))
    assert "Best-sellers were not measured" in str(build_verdict(AUTO))
    empty = Verdict.of(schemas.build_empty_table(schemas.metrics), build_tables(AUTO)[1])
    assert str(empty).startswith("No scorer could be measured")


def test_with_no_whole_lists_the_sampled_metric_decides():
    metrics, comparisons = build_tables(POPULAR, AUTO, INDEX)
    verdict = Verdict.of(metrics[metrics["metric"] == "MAP@1"], comparisons)
    assert (verdict.metric, verdict.best) == ("MAP@1", "Index")


def test_folds_may_have_chosen_different_settings():
    chosen = [{"scorer": "likelihood", "prompt": text} for text in ("} {item}", "{item}")]
    assert parse_settings(" ".join(map(json.dumps, chosen))) == chosen


@pytest.mark.parametrize("name", SCORERS)
def test_every_scorer_is_explained_also_without_a_line_in_the_table(name, monkeypatch):
    assert glossary.describe_scorer(name) == glossary._SCORER_DESCRIPTIONS[name]
    monkeypatch.setattr(glossary, "_SCORER_DESCRIPTIONS", {})
    scorer_class, fallback = load_scorer_class(name), glossary.describe_scorer(name)
    assert len(fallback) > 20
    assert (scorer_class.__doc__ or inspect.getmodule(scorer_class).__doc__).startswith(fallback)


def test_an_evaluation_has_its_verdict_and_explains_each_metric(files):
    results = dayzero.evaluate("films.csv", "ratings.csv", scorer="ease", k=3, report="page.html")
    best = results.summary.query("metric == 'nDCG@3'").sort_values("estimate")["run"].iloc[-1]
    assert (results.verdict.metric, results.verdict.best) == ("nDCG@3", best)
    assert all(map(glossary.describe_metric, results.metrics["metric"]))
    concentration = results.summary.query("metric == 'Concentration@3'")["estimate"]
    assert concentration.between(1 / 3, 1).sum() == results.summary["run"].nunique()
    leaderboard = (files / "page.html").read_text().partition('id="leaderboard"')[2]
    assert "Concentration@3" in leaderboard.partition("</thead>")[0]


def test_a_text_baseline_can_be_chosen_but_not_its_ablation():
    text_baseline = build_run("Words", "tfidf", 0.31, uses_ratings=False, baseline=True)
    ablation = build_run("Words, no history", "tfidf", 0.1, uses_ratings=False, baseline=True)
    verdict = build_verdict(
        text_baseline,
        ablation,
        INDEX,
        AUTO,
        tied=[{"Words", "Index"}, {"Auto", "Words, no history"}],
    )
    assert "use Words. Its lead over Index could be chance." in str(verdict)
    assert "no history" not in str(verdict)
