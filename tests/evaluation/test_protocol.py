import json
import shutil

import models
import pytest
from pandas.testing import assert_frame_equal
from samples import build_table
from studies import build_study

from dayzero import InputError
from dayzero.evaluation import runs
from dayzero.evaluation.cases import make_cases
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.runs import score_runs
from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.evaluation.summary import summarise_runs
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_folds, read_ratings
from dayzero.storage import checkpoints

SPLITS = ["new_users", "random", "leave_one_out", "by_time", "new_items"]


def collect_pairs(ratings):
    return {
        (ratings.user_ids[user], item)
        for user, item in zip(ratings.users, ratings.items, strict=True)
    }


def collect_held_out_pairs(split):
    return set(zip(split.held_out["user_id"], split.held_out["item"], strict=True))


@pytest.mark.parametrize("split", SPLITS)
def test_shuffled_rows_with_shared_seconds_give_the_same_cases(ratings, split):
    ratings = ratings.assign(timestamp=ratings["timestamp"] // 100)
    cases = build_study(ratings, split=split).cases
    assert_frame_equal(
        build_study(ratings.sample(frac=1, random_state=0), split=split).cases, cases
    )
    assert build_study(ratings, split=split, seed=1).cases.equals(cases) == (split == "by_time")


@pytest.mark.parametrize("split", SPLITS)
def test_no_held_out_rating_is_trained_on(ratings, split):
    test = build_study(ratings, split=split).test_splits[0]
    development = test.development
    assert collect_held_out_pairs(test) and collect_held_out_pairs(development)
    assert not collect_pairs(test.select_training_ratings()) & collect_held_out_pairs(test)
    assert not collect_pairs(development.select_training_ratings()) & (
        collect_held_out_pairs(test) | collect_held_out_pairs(development)
    )
    assert len(test.select_training_ratings()) + len(collect_held_out_pairs(test)) == len(ratings)


def test_a_split_by_time_learns_only_from_the_past(ratings):
    timed = ratings.merge(build_study(ratings, split="by_time").cases, how="left")
    spans = timed.fillna({"group": "training"}).groupby("group")["timestamp"].agg(["min", "max"])
    assert spans["max"]["training"] < spans["min"]["development"]
    assert spans["max"]["development"] < spans["min"]["test"]
    with pytest.raises(InputError, match="needs timestamps"):
        build_study(ratings.assign(timestamp=0), split="by_time")


DAY_SECONDS = 86_400
START_TIMESTAMP = 1709251200  # 2024-03-01


@pytest.fixture
def repeat_purchases():
    purchases = [("f0", 0), ("f1", 1), ("f2", 2), ("f3", 10), ("f0", 20)]
    rows = [
        (user, item, START_TIMESTAMP + day * DAY_SECONDS + user)
        for user in range(30)
        for item, day in purchases
    ]
    return build_table(rows, "user_id item_id timestamp")


@pytest.mark.parametrize(
    "cutoff", [None, "2024-03-08", "20240308", START_TIMESTAMP + 7 * DAY_SECONDS]
)
def test_a_later_purchase_does_not_change_the_training_ratings(repeat_purchases, cutoff):
    study = build_study(repeat_purchases, split="by_time", cutoff=cutoff, test_share=0.25)
    training, split = study.test_splits[0].select_training_ratings(), study.test_splits[0]
    assert training.user_counts[study.catalogue.resolve_item("Alien")] == 30
    assert training.confidence is None
    assert set(split.held_out["item_id"]) == {"f3"}
    assert study.protocol.cutoff == ("2024-03-08" if cutoff else "2024-03-11")


def test_buying_again_is_tested_on_request(repeat_purchases):
    study = build_study(repeat_purchases, split="by_time", cutoff="2024-03-15", repeats=True, k=4)
    lists = score_runs([Experiment(label="popularity", scorer="popularity")], study)
    assert set(study.test_splits[0].held_out["item_id"]) == {"f0"}
    assert (lists["item_id"] == "f0").sum() == 30
    with pytest.raises(InputError, match="every event repeats an earlier one"):
        build_study(repeat_purchases, split="by_time", cutoff="2024-03-15")


def test_a_cutoff_that_cannot_be_used_is_refused(repeat_purchases, ratings):
    for table, cutoff, message in (
        (
            repeat_purchases,
            "2031-01-01",
            "after the cutoff 2031-01-01. They run from 2024-03-01 to",
        ),
        (repeat_purchases, "soon", "'soon' is not a date"),
        (ratings, "2024-03-01", "are no dates"),
    ):
        with pytest.raises(InputError, match=message):
            build_study(table, split="by_time", cutoff=cutoff)


def test_leave_one_out_holds_out_the_last_like(ratings):
    cases = ratings.merge(
        build_study(ratings, split="leave_one_out").cases.query("group == 'test'")
    )
    last = ratings.query("rating >= 4").groupby("user_id")["timestamp"].max()
    assert cases.set_index("user_id")["timestamp"].to_dict() == last.to_dict()


def test_new_users_get_likes_one_positive_and_negatives_from_their_dislikes(ratings):
    study = build_study(ratings)
    split, cases = study.test_splits[0], ratings.merge(study.cases)
    assert cases.query("role in ['history', 'positive']")["rating"].min() >= 4
    assert cases.query("role == 'negative'")["rating"].max() <= 2
    assert {
        (len(history.items), len(candidates))
        for history, candidates in zip(split.build_histories(), split.candidates, strict=True)
    } == {(2, 3)}
    assert not set(split.user_ids) & set(split.select_training_ratings().user_ids)
    assert set(split.select_training_ratings(5).user_ids) < set(
        split.select_training_ratings(9).user_ids
    )
    assert len(split.select_training_ratings(5, include_prompts=True)) == len(
        split.select_training_ratings(5)
    ) + 2 * len(split.user_ids)


def test_a_larger_test_group_includes_no_development_user(ratings):
    development_user_ids = build_study(ratings).test_splits[0].development.user_ids
    assert not set(build_study(ratings, test_share=0.8).test_splits[0].user_ids) & set(
        development_user_ids
    )


def test_runs_rank_the_same_candidates_in_either_order(ratings):
    experiments = [Experiment(label=name, scorer=name) for name in ("bpr", "popularity")]
    tables = [
        score_runs(order, build_study(ratings)).set_index("run")
        for order in (experiments, experiments[::-1])
    ]
    assert_frame_equal(tables[0].loc["bpr"], tables[1].loc["bpr"])
    sampled = tables[0].query("task == 'candidates'").groupby(["user_id", "item_id"]).size()
    assert (sampled == 2).all()


def test_settings_are_chosen_without_the_test_ratings(ratings):
    run = Experiment(label="SVD", scorer="puresvd", choose={"factors": [20, 2, 1]})
    study = build_study(ratings, split="random", development_share=0.3, k=3)
    is_test = ratings.merge(study.cases.query("group == 'test'"), how="left")["group"].notna()
    flipped = ratings.assign(rating=ratings["rating"].mask(is_test, 6 - ratings["rating"]))
    for table in (study.log, read_ratings(flipped, study.catalogue).table):
        scores = score_runs([run], Study(study.catalogue, table, study.cases, study.protocol))
        assert json.loads(scores["settings"][0])["factors"] == 2


def test_finished_lists_are_reused_until_a_dependency_changes(ratings, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_SECONDS", 0)
    computed, compute = [], runs._run_trial
    monkeypatch.setattr(runs, "_run_trial", lambda *args: computed.append(1) or compute(*args))
    model_directory = models.save_tiny_model(tmp_path, "gpt2")

    def is_recomputed(seed=0, **settings):
        run = Experiment(
            label="LM", scorer="likelihood", settings={"model": str(model_directory), **settings}
        )
        computed.clear()
        score_runs([run], build_study(ratings, seed=seed))
        return bool(computed)

    assert [is_recomputed(), is_recomputed()] == [True, False]
    assert is_recomputed(prompt="{history}, {item}")
    assert is_recomputed(precision="bfloat16")
    assert is_recomputed(seed=1)
    (model_directory / "model.safetensors").touch()
    assert not is_recomputed()
    shutil.rmtree(model_directory)
    models.save_tiny_model(tmp_path, "gpt2", seed=1)
    assert is_recomputed()


def build_real_study(archive, **settings):
    catalogue, protocol = read_catalogue(archive), SplitSettings(**settings)
    table = read_ratings(archive, catalogue).table
    folds = read_folds(archive) if protocol.split == "folds" else None
    return Study(catalogue, table, make_cases(table, catalogue, protocol, folds), protocol)


@pytest.mark.parametrize(
    ("settings", "user_count"), [({}, 4099), ({"positive_from": 5, "min_negatives": 5}, 2716)]
)
def test_the_papers_users_are_eligible(real_data, settings, user_count):
    study = build_real_study(
        real_data / "ml-1m.zip", test_share=0.5, development_share=0.5, **settings
    )
    assert study.cases["user_id"].nunique() == user_count


def test_valcarces_table_is_reproduced(real_data):
    study = build_real_study(
        real_data / "ml-100k.zip", split="folds", gain="rating", pool="test_items"
    )
    rm2 = Experiment(label="RM2-AD-L", scorer="rm2", settings={"user_prior": "linear"})
    table = summarise_runs(
        score_runs([rm2, Experiment(label="PureSVD", scorer="puresvd")], study), study, 100
    )
    estimates = table.set_index(["run", "metric"])["estimate"]
    for run, published in {
        "RM2-AD-L": (0.34232, 0.02644, 6.78484),
        "PureSVD": (0.35946, 0.13645, 11.88408),
    }.items():
        actual = [estimates[run, metric] for metric in ("nDCG@10", "Gini@10", "MSI@10")]
        assert actual == pytest.approx(published, rel=0.002)


def test_new_items_are_held_out_whole_and_form_the_test_items_pool(ratings):
    test = build_study(ratings, split="new_items", test_share=0.25, pool="test_items").test_splits[
        0
    ]
    new_items = sorted(set(test.held_out["item"]))
    assert len(new_items) == 6
    assert (
        (test.select_training_ratings().user_counts == 0).nonzero()[0].tolist()
        == new_items
        == test.pool.nonzero()[0].tolist()
    )
    assert not set(test.development.held_out["item"]) & set(new_items)
    assert not test.development.select_training_ratings().user_counts[new_items].any()


@pytest.mark.parametrize("split", SPLITS)
def test_only_a_split_that_holds_out_the_future_keeps_timestamps(ratings, split):
    histories = build_study(ratings, split=split).test_splits[0].build_histories()
    assert any(history.timed for history in histories) == (split in ("leave_one_out", "by_time"))
