import pandas as pd
from pandas.testing import assert_frame_equal
from projects import Project, assert_success
from samples import FILMS

from dayzero import Recommender
from dayzero.lineage.latest import find_deployed_recommender


def test_it_saves_what_the_library_would_fit(finished_project, tiny, monkeypatch):
    monkeypatch.chdir(finished_project.directory)
    path, version, environment = find_deployed_recommender()
    assert (path, environment) == (finished_project.get_latest_path("recommender.zip"), "local")
    assert version == finished_project.run_json_command("runs")[0]["run"]
    expected = Recommender("films.csv", "ratings.csv", model=tiny()).recommend(all_users=True)
    assert_frame_equal(Recommender.load(path).recommend(all_users=True), expected)
    assert_frame_equal(
        pd.read_parquet(finished_project.get_latest_path("recommendations.parquet")), expected
    )
    sources = {
        row["dataset"] for row in finished_project.run_json_command("lineage", "recommendations")
    }
    assert sources >= {"recommender", "item_index", "raw_ratings"}


def test_it_takes_the_stored_index_with_its_settings(project, tmp_path):
    project.run_and_list_nodes("--nodes", "build_index", "--params", "lm_scoring.index.kind=books")
    project.variables = {"DAYZERO_CACHE": str(tmp_path / "empty")}
    assert "fit_recommender" in project.run_and_list_nodes("--pipeline", "deployment")
    assert {directory.name for directory in (tmp_path / "empty").iterdir()} <= {"hashes", "models"}
    saved = project.run_json_command("lineage", "recommender")[0]["parameters"]
    assert saved["lm_scoring.index"]["kind"] == "books"


def test_with_no_scorer_or_no_index_nothing_is_deployed(project, monkeypatch):
    monkeypatch.chdir(project.directory)
    project.run_and_list_nodes("--pipeline", "deployment", "--params", "deployment.scorer=null")
    assert find_deployed_recommender() is None
    assert pd.read_parquet(project.get_latest_path("recommendations.parquet")).empty
    result = project.run("--to-outputs", "recommender", "--params", "lm_scoring.inherit=false")
    assert "auto needs the item index" in assert_success(result).stderr
    assert find_deployed_recommender() is None


def test_custom_events_and_columns_are_saved_with_the_recommender(tmp_path, ratings, tiny):
    FILMS.rename(columns={"item_id": "Code"}).to_csv(tmp_path / "items.csv", index=False)
    event_types = ratings["rating"].map(lambda stars: "sampled" if stars > 3 else "frowned")
    log = pd.DataFrame(
        {"user_id": ratings["user_id"], "Code": ratings["item_id"], "event": event_types}
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    reader_options = {"columns": {"item_id": "Code"}, "events": {"sampled": 2, "frowned": -1}}
    project, files = Project(tmp_path), ("--catalogue", "items.csv", "--ratings", "log.csv")
    overrides = ("--column", "item_id=Code", "--event", "sampled=2", "--event", "frowned=-1")
    assert_success(
        project.run_command("dayzero", "new", ".", *files, *overrides, "--model", tiny())
    )
    project.run_and_list_nodes("--to-outputs", "recommender", "--params", "deployment.scorer=ease")
    expected = Recommender(
        tmp_path / "items.csv", tmp_path / "log.csv", scorer="ease", **reader_options
    )
    deployed = Recommender.load(project.get_latest_path("recommender.zip"))
    assert_frame_equal(deployed.recommend(histories=log), expected.recommend(histories=log))
    rows = project.run_json_command("recommend", "--user", "u1", "--scorer", "ease")
    assert [row["item_id"] for row in rows] == list(expected.recommend(user="u1")["item_id"])
