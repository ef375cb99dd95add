"""A team's own nodes and datasets are recorded, skipped, compared, pruned and handed over."""

import shutil
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest

from dayzero.pipelines.provenance.datasets import TableDataset

COUNTING = ("--pipeline", "counting")
CODE = """
from shop.limits import get_limit

def count(events, minimum):
    counts = events["item_id"].value_counts().reset_index()
    return counts[counts["count"] >= minimum]

def select(counts, length):
    return counts.head(get_limit(length))
"""
NODES = """
    Node(count, ["events", "params:counting.minimum"], "counts", name="count"),
    Node(partial(select, length=5), "counts", "top", name="select"),
"""
EVENTS = {"type": "pandas.CSVDataset", "filepath": "ratings.csv"}
CATALOG = {
    "events": EVENTS,
    "counts": {"type": "pandas.CSVDataset", "filepath": "data/counts.csv"},
    "top": {"type": "pandas.ParquetDataset", "filepath": "data/top.parquet", "versioned": True},
}


@pytest.fixture
def counting(shop):
    shop.add_pipeline("counting", NODES, CODE)
    shop.write("src/shop/limits.py", "def get_limit(length):\n    return length\n")
    shop.write("conf/base/catalog.yml", CATALOG)
    shop.write("conf/base/parameters.yml", {"counting": {"minimum": 1, "unread": 1}})
    return shop


def test_a_node_reruns_only_if_what_it_depends_on_changed(counting):
    def run(*arguments):
        return counting.run_and_list_nodes(*COUNTING, *arguments)

    assert "First run: kedro run --pipeline counting" in counting.get_error_message(
        "run", "--nodes", "select"
    )
    assert run() == {"count", "select"}
    assert run("--params", "counting.unread=2") == set()
    assert run("--params", "counting.minimum=2") == {"count"}  # whose output is the same
    select = ("run", "--nodes", "select", "--params", "counting.minimum=3")
    assert "the value of counting.minimum has changed" in counting.get_error_message(*select)
    counting.replace("src/shop/limits.py", "return length", "return length - 1")
    assert run() == {"count", "select"}
    (counting.directory / "data/counts.csv").write_text("item_id,count\nedited,1\n")
    assert counting.run_and_list_nodes("--nodes", "select") == {"select"}
    assert run() == {"count", "select"}
    counting.write(
        "conf/base/catalog.yml", CATALOG | {"events": EVENTS | {"load_args": {"nrows": 99}}}
    )
    assert run() == {"count", "select"}
    with (counting.directory / "ratings.csv").open("a") as file:
        file.write("new,f1,5,1\n")
    assert "events has changed" in counting.get_error_message("run", "--nodes", "select")


def test_lineage_comparison_and_pruning(counting, ratings):
    counting.run_and_list_nodes(*COUNTING)
    minimum = int(ratings["item_id"].value_counts().max())
    counting.run_and_list_nodes(*COUNTING, "--params", f"counting.minimum={minimum}")
    second, first = (run["run"] for run in counting.run_json_command("runs"))
    top, counts, events = counting.run_json_command("lineage", "top", "--run", first)
    assert (top["node"], top["rows"], list(top["inputs"])) == ("select", 5, ["counts"])
    assert (counts["parameters"], events["origin"]) == ({"counting.minimum": 1}, "ratings.csv")
    rows = counting.run_json_command("compare", first, second)
    assert {(row["kind"], row["name"]) for row in rows} == {
        ("parameter", "counting.minimum"),
        ("dataset", "counts"),
        ("dataset", "top"),
    }
    # The earlier run is whole, although its unversioned file was overwritten.
    counting.run_command("handoff", "export", "first.zip", "--run", first)
    with zipfile.ZipFile(counting.directory / "first.zip") as bundle:
        exported = pd.read_csv(bundle.open("datasets/counts/counts.csv"))
    assert dict(exported.to_numpy()) == ratings["item_id"].value_counts().to_dict()
    removed = counting.run_json_command("prune", "--keep", 1)
    assert {(row["dataset"], row["version"]) for row in removed} == {
        (name, first) for name in ("run", "counts", "top")
    }
    assert not list(counting.directory.rglob(f"{first}*"))
    assert (counting.directory / f"data/top.parquet/{second}/top.parquet").is_file()


def test_memory_factories_namespaces_transcoding_and_partitions(shop):
    code = """
    def split(events):
        return {str(rating): part for rating, part in events.groupby("rating")}

    def build(namespace):
        nodes = [
            Node(lambda events, n: events.head(n), ["events", "params:n"], "head", name="cut"),
            Node(lambda head: head, "head", "rows@pandas", name="store"),
            Node(lambda text: text.upper(), "rows@text", "upper_txt", name="shout"),
        ]
        return Pipeline(nodes, namespace=namespace, inputs="events")
    """
    shop.add_pipeline(
        "parts", 'build("a"), build("b"), Node(split, "events", "parts", name="split")', code
    )
    rows = "data/{space}/rows.csv"
    shop.write(
        "conf/base/catalog.yml",
        {
            "events": EVENTS,
            "{space}.rows@pandas": {"type": "pandas.CSVDataset", "filepath": rows},
            "{space}.rows@text": {"type": "text.TextDataset", "filepath": rows},
            "{name}_txt": {"type": "text.TextDataset", "filepath": "data/{name}.txt"},
            "parts": {
                "type": "partitions.PartitionedDataset",
                "path": "data/parts",
                "dataset": "pandas.CSVDataset",
            },
        },
    )
    shop.write("conf/base/parameters.yml", {"a": {"n": 2}, "b": {"n": 3}})
    arguments = ("--pipeline", "parts")
    assert len(shop.run_and_list_nodes(*arguments)) == 7
    assert shop.run_and_list_nodes(*arguments) == set()
    (shop.directory / "data/a/rows.csv").unlink()
    (shop.directory / "data/parts/5").unlink()
    assert shop.run_and_list_nodes(*arguments, "--params", "b.n=4") == {
        *("a.cut", "a.store", "split"),
        *("b.cut", "b.store", "b.shout"),
    }
    assert len((shop.directory / "data/b.upper.txt").read_text().splitlines()) == 1 + 4
    traced = [row["dataset"] for row in shop.run_json_command("lineage", "b.upper_txt")]
    assert traced == ["b.upper_txt", "b.rows", "b.head", "events"]
    assert "must include a.cut" in shop.get_error_message("run", "--nodes", "a.store")


def test_what_has_no_fingerprint_is_never_skipped_and_no_secret_is_recorded(shop):
    with closing(sqlite3.connect(database := shop.directory / "orders.db")) as connection:
        connection.executescript("CREATE TABLE orders (total); INSERT INTO orders VALUES (1)")
    code = """
    def notify(totals):
        with open("notified.txt", "a") as file:
            file.write("x")

    def upload(totals, options):
        return totals.assign(url="ftp://ann:hard-coded@example.org/").head(0)
    """
    nodes = """
        Node(lambda orders: orders, "orders", "copy", name="read"),
        Node(lambda copy: copy, "copy", "totals", name="total"),
        Node(lambda totals: totals * 2, "totals", "doubles", name="double"),
        Node(notify, "totals", None, name="notify"),
        Node(len, "totals", "length", name="return"),
        Node(lambda totals: totals, "totals", "tagged", name="tagged", tags="always_run"),
        Node(upload, ["totals", "params:upload"], "receipt", name="upload"),
    """
    shop.add_pipeline("orders", nodes, code)
    shop.write("query.sql", "SELECT * FROM orders")
    query = {"type": "pandas.SQLQueryDataset", "filepath": "query.sql", "credentials": "orders"}
    files = {
        name: {"type": "pandas.CSVDataset", "filepath": f"data/{name}.csv"}
        for name in ("totals", "doubles", "tagged", "receipt")
    }
    shop.write("conf/base/catalog.yml", {"orders": query, **files})
    credentials = {"orders": {"con": f"sqlite:///{database}"}, "api": {"token": "from-a-file"}}
    shop.write("conf/local/credentials.yml", credentials)
    options = {"password": "in-a-parameter", "header": "Bearer from-a-file"}
    shop.write("conf/base/parameters.yml", {"upload": options})
    arguments = ("--pipeline", "orders", "--params", "upload.api_key=on-the-command-line")
    first_nodes = shop.run_and_list_nodes(*arguments)
    assert shop.run_and_list_nodes(*arguments) == first_nodes - {"double"}
    assert (shop.directory / "notified.txt").read_text() == "xx"
    record = shop.read_latest_record()
    reasons = {node["name"]: node["unskippable_reason"] for node in record["nodes"]}
    assert (
        reasons["read"]
        == "orders has no fingerprint, as a pandas.SQLQueryDataset has no file to hash"
    )
    assert "side effects" in reasons["notify"]
    assert record["catalog"]["orders"]["untracked_reason"]
    assert "never skipped: orders has no" in shop.run_command("lineage", "doubles").stdout

    assert "only the lineage of copy" in shop.run_command("handoff", "export", "run.zip").stderr
    shutil.unpack_archive(shop.directory / "run.zip", shop.directory / "data/bundle")
    stored = b"".join(p.read_bytes() for p in shop.directory.glob("data/**/*") if p.is_file())
    for secret in ("hard-coded", "from-a-file", "in-a-parameter", "on-the-command-line", database):
        assert str(secret).encode() not in stored


def test_an_import_restores_files_but_no_pickle_unless_it_is_trusted(
    counting, open_project, tmp_path
):
    pickled = {"type": "pickle.PickleDataset", "filepath": "data/counts.pkl"}
    counting.write("conf/base/catalog.yml", CATALOG | {"counts": pickled})
    colleague = open_project(shutil.copytree(counting.directory, tmp_path / "colleague"))
    (colleague.directory / "ratings.csv").unlink()
    counting.run_and_list_nodes(*COUNTING, "--params", "counting.minimum=2")
    counting.run_command("handoff", "export", bundle := tmp_path / "run.zip")

    assert "--trust" in colleague.run_command("handoff", "import", bundle).stderr
    (expected,), (actual,) = (
        p.directory.glob("data/top.parquet/*/*") for p in (counting, colleague)
    )
    assert actual.read_bytes() == expected.read_bytes()
    assert "counts has not been made" in colleague.get_error_message("run", "--nodes", "select")
    colleague.write("data/counts.pkl", "the colleague's own")
    assert "not overwritten" in colleague.run_command("handoff", "import", bundle, "--trust").stderr
    (colleague.directory / "data/counts.pkl").unlink()
    colleague.run_command("handoff", "import", bundle, "--trust")
    assert colleague.run_and_list_nodes("--nodes", "select") == {"select"}

    shutil.rmtree(counting.directory / "data/local/snapshots/counts")
    assert "of counts is gone" in counting.get_error_message("handoff", "export", bundle)


def test_a_result_that_is_saved_by_hand_is_handed_over_or_refused(shop):
    shop.run_and_list_nodes("--to-outputs", "metrics,recommender")
    path = str(shop.directory / "data/local/08_reporting/metrics.parquet")
    deploy, export = ("--pipeline", "deployment"), ("handoff", "export", "run.zip")
    TableDataset(path).save(TableDataset(path).load())
    shop.run_and_list_nodes(*deploy)
    shop.run_command(*export)
    assert "datasets/metrics.parquet" in zipfile.ZipFile(shop.directory / "run.zip").namelist()
    TableDataset(path).save(TableDataset(path).load().head(1))
    shop.run_and_list_nodes(*deploy)
    assert "metrics was saved outside a run" in shop.get_error_message(*export)


def test_a_failed_node_is_recorded(counting):
    counting.replace("src/shop/limits.py", "return length", "return 1 / 0")
    assert isinstance(counting.invoke("run", *COUNTING).exception, ZeroDivisionError)
    record = counting.read_latest_record()
    statuses = {node["name"]: node["status"] for node in record["nodes"]}
    assert (record["status"], statuses["count"], statuses["select"]) == ("failed", "ran", "failed")
    assert statuses["reporting.measure"] == "unselected"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("ingestoin.seed=1", "Did you mean 'ingestion'?"),
        ("countng.minimum=1", "Did you mean 'counting'?"),
    ],
)
def test_a_misspelt_parameter_is_refused(counting, override, message):
    assert message in counting.get_error_message("run", *COUNTING, "--params", override)
