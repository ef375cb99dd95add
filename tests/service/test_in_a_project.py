"""The loop: the service's store feeds the pipelines, and what they deploy is served."""

import subprocess
import zipfile

import pandas as pd
import sqlalchemy as sa
from projects import Project, assert_success

DEPLOY_EASE = ("--to-outputs", "recommender", "--params", "deployment.scorer=ease")
ANNS_EVENTS = [
    {"user_id": "ann", "item_id": "f0", "event": "purchase"},
    {"user_id": "ann", "item_id": "f1"},
    {"user_id": "ann", "item_id": "f2", "rating": 1},
]


def test_a_project_learns_from_the_store_and_serves_what_it_deployed(
    start, address, files, ratings, tiny
):
    password = sa.make_url(address).password if "://" in address else "none to find"
    store = ("--store", address, "--no-refit")
    service = start("--catalogue", "films.csv", "--ratings", "ratings.csv", "--scorer=ease", *store)
    service.request_ok("POST", "/events", ANNS_EVENTS[:1])

    project = Project(files)
    (files / ".gitignore").write_text("/data/\n")  # A team's own is left as it is.
    new = ("new", ".", "--catalogue", "films.csv", "--ratings", address, "--model", tiny())
    log_text = assert_success(project.run_command("dayzero", *new)).stderr
    log_text += assert_success(project.run(*DEPLOY_EASE)).stderr
    service.request_ok("POST", "/events", ANNS_EVENTS[1:])
    assert "fit_recommender" in project.run_and_list_nodes(*DEPLOY_EASE)
    assert "fit_recommender" not in project.run_and_list_nodes(*DEPLOY_EASE)
    log = pd.read_parquet(project.get_latest_path("ratings.parquet"))
    assert len(log) == len(ratings) + len(ANNS_EVENTS)
    service.stop()

    service, version = start(*store), project.get_latest_path("recommender.zip").parent.name
    label = f"version {version} of the local environment's recommender"
    assert f"The model is ease, {label}." in service.log
    info = service.request_ok("GET", "/info")
    assert (info["model"], info["events_at_fit"]) == (label, len(log))  # None is stored twice.
    deployed = project.run_json_command(
        "recommend", "--load", project.get_latest_path("recommender.zip"), "--user=ann"
    )
    assert service.get_item_ids(user_id="ann") == [row["item_id"] for row in deployed]

    assert_success(project.run_command("dayzero", "handoff", "export", "run.zip"))
    with zipfile.ZipFile(files / "run.zip") as bundle:
        bundle.extractall(files / "unpacked")
    secret = [
        path for path, content in project.read_files().items() if password.encode() in content
    ]
    assert password not in log_text + service.log
    assert secret == [files / "conf/local/credentials.yml"] * ("://" in address)
    subprocess.run(["git", "init", "-q"], check=True)
    for path in secret:
        assert path.stat().st_mode & 0o077 == 0
        subprocess.run(["git", "check-ignore", "-q", path], check=True)
