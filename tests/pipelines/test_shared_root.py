"""One data root for a team, on a real S3 server: `scripts/s3_server.py` starts one."""

import json
import os
import shutil
import uuid

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from projects import assert_success, get_error_message

from dayzero.lineage.directory import DataDirectory


@pytest.fixture
def bucket():
    if not os.environ.get("DAYZERO_TEST_S3"):
        pytest.skip("DAYZERO_TEST_S3 does not give an S3 server: see scripts/s3_server.py")
    import s3fs

    credentials, name = json.loads(os.environ["DAYZERO_TEST_S3"]), uuid.uuid4().hex
    s3fs.S3FileSystem(**credentials).mkdir(name)
    return f"s3://{name}", credentials


def configure_root(project, address, credentials):
    local = project.directory / "conf/local"
    settings = (
        json.loads(globals_path.read_text())
        if (globals_path := local / "globals.yml").exists()
        else {}
    )
    globals_path.write_text(json.dumps(settings | {"root": f"{address}/${{environment:}}"}))
    (local / "credentials.yml").write_text(json.dumps({"data_root": credentials}))


def test_two_projects_share_one_root(project, clone, bucket):
    expected = project.read_metrics()
    shutil.rmtree(project.directory / "data")
    for member in (project, clone):
        configure_root(member, *bucket)
    shutil.copy(project.directory / "conf/local/parameters.yml", clone.directory / "conf/local")
    shutil.copy(project.directory / "conf/local/globals.yml", clone.directory / "conf/local")
    assert len(project.run_and_list_nodes()) == 15
    assert clone.run_and_list_nodes("--pipeline", "lm_scoring") == set()
    result = assert_success(clone.run("--pipeline", "reporting", "--params", "rerun=true"))
    report = result.stdout.split()[-1]
    assert report.startswith(f"{bucket[0]}/local/08_reporting/report.html/")
    metrics = report.replace("report.html", "metrics.parquet")
    assert_frame_equal(pd.read_parquet(metrics, storage_options=bucket[1]), expected)
    assert len(clone.run_json_command("recommend", "Up", "--scorer", "ease")) == 10
    script = (
        "import dayzero; from dayzero.lineage.latest import find_deployed_recommender;"
        "print(len(dayzero.Recommender.load(find_deployed_recommender().path).recommend('Up')))"
    )
    assert assert_success(clone.run_command("python", "-c", script)).stdout == "10\n"

    assert {row["dataset"] for row in project.run_json_command("prune", "--keep", 1)} >= {
        "run",
        "metrics",
    }
    assert len(clone.run_json_command("runs")) == 1
    assert_success(clone.run_command("dayzero", "handoff", "export", "run.zip"))
    shutil.unpack_archive(clone.directory / "run.zip", clone.directory / "bundle")
    for content in (f.read_bytes() for f in (clone.directory / "bundle").rglob("*.*")):
        assert bucket[0].encode() not in content
        assert bucket[1]["secret"].encode() not in content
    assert not any((member.directory / "data").exists() for member in (project, clone))


def test_a_file_is_created_exclusively(bucket):
    directory = DataDirectory(*bucket)
    assert [
        directory.create_exclusively("a"),
        directory.create_exclusively("a"),
        directory.create_exclusively("b"),
    ] == [True, False, True]


def test_invalid_credentials_get_one_message(clone, bucket):
    configure_root(clone, bucket[0], bucket[1] | {"secret": "mistyped"})
    for arguments in (("kedro", "run"), ("dayzero", "runs")):
        message = get_error_message(clone.run_command(*arguments))
        assert "credentials.yml" in message
        assert "mistyped" not in message
