"""`evaluate` measures repeat purchases wherever the log has them."""

import numpy as np
import pytest
from grocers import GROCERIES, build_grocery_log

from dayzero.data import schemas
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_next_baskets, score_runs
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings
from dayzero.report.evaluation import Evaluation
from dayzero.report.verdict import Verdict

LOG, METRIC = build_grocery_log(), "Next basket nDCG@10"
CATALOGUE = read_catalogue(GROCERIES)


def build_study(log, **protocol):
    table = read_ratings(log, CATALOGUE).table
    return Study.from_log(CATALOGUE, table, SplitSettings(**{"split": "random"} | protocol))


@pytest.fixture(scope="module")
def evaluation():
    study = build_study(LOG)
    runs = [Experiment(label="auto", scorer="auto", settings={"index": False})]
    return Evaluation.of(score_runs(runs, study), study, resamples=200)


def test_the_verdict_and_the_page_say_to_turn_repeats_on(evaluation, tmp_path):
    rows = evaluation.summary.query("metric == @METRIC").set_index("run")
    assert set(rows.index) == {"auto, with repeats", "auto, without repeats", "own most bought"}
    assert rows["low"]["auto, with repeats"] > rows["high"]["auto, without repeats"]
    assert evaluation.verdict.repeats is True
    assert evaluation.verdict.sentences[-1].startswith("Turn repeats on. For the next basket of 60")
    evaluation.write_report(tmp_path / "report.html")
    assert '<table class="cards" id="repeats">' in (tmp_path / "report.html").read_text("utf-8")


def test_the_tables_fit_the_pipelines_schemas(evaluation):
    assert len(schemas.scores.validate(evaluation.scores)) == len(evaluation.scores)
    assert len(schemas.metrics.validate(evaluation.metrics)) == len(evaluation.metrics)


def test_the_baseline_equals_a_loop_over_the_log(evaluation):
    is_past = LOG["timestamp"] < LOG["timestamp"].quantile(0.8, interpolation="higher")
    past, later = LOG[is_past], LOG[~is_past]
    lists = evaluation.scores.query("run == 'own most bought'").groupby("user_id")["item_id"]
    sales, discounts, values = past["item_id"].value_counts(), 1 / np.log2(2 + np.arange(10)), []
    for user_id, item_ids in lists:
        counts = past["item_id"][past["user_id"] == user_id].value_counts()
        keys = {item_id: (counts.get(item_id, 0), count) for item_id, count in sales.items()}
        assert [keys[item_id] for item_id in item_ids] == sorted(keys.values())[::-1][:10]
        rows = later[later["user_id"] == user_id]
        basket = rows["item_id"][rows["timestamp"] == rows["timestamp"].min()]
        values.append(discounts @ item_ids.isin(basket) / discounts[: len(basket)].sum())
    estimates = evaluation.summary.query("metric == @METRIC").set_index("run")["estimate"]
    assert estimates["own most bought"] == pytest.approx(np.mean(values))


def test_a_gain_that_could_be_chance_leaves_repeats_off(evaluation):
    verdict = Verdict.of(evaluation.metrics, evaluation.comparisons.assign(p_holm=0.5))
    assert verdict.repeats is False
    assert verdict.sentences[-1].startswith("Leave repeats off.")


@pytest.mark.parametrize(
    "log",
    [
        LOG.drop_duplicates(["user_id", "item_id"]),
        LOG.drop(columns="timestamp"),
        LOG.assign(event="view"),
    ],
    ids=["no repeats", "no times", "no purchases"],
)
def test_nothing_is_measured_without_timed_repeats(log):
    assert not score_next_baskets(Experiment(label="auto", scorer="auto"), build_study(log))


def test_a_viewed_item_that_is_bought_later_is_a_target():
    rows = [("s1", "view", 1), ("s2", "view", 1), ("s3", "purchase", 1)]
    rows += [("s1", "purchase", 9), ("s2", "view", 9), ("s3", "purchase", 9)]
    item_ids, events, timestamps = zip(*rows, strict=True)
    log = LOG.head(6).assign(user_id="ann", item_id=item_ids, event=events, timestamp=timestamps)
    study = build_study(log, split="by_time", cutoff="5", development_share=0)
    assert study.cases["item_id"].tolist() == ["s1"]
