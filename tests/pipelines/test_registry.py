"""A project's pipelines feed, replace and stand beside dayzero's."""

import runpy
import shutil

import nbformat
import pandas as pd
import pytest
from custom_projects import SETTINGS
from pandas.testing import assert_frame_equal
from projects import Project
from samples import FILMS

from dayzero.readers.inputs import read_inputs

JOIN = """
def join(orders, lines):
    return orders.merge(lines, on="order").drop(columns="order")
"""


def write_orders(shop, ratings):
    """Split `ratings` into two tables with other column names, and declare them."""
    table = ratings.rename(columns={"user_id": "who", "item_id": "sku"}).reset_index(names="order")
    table[["order", "who", "timestamp"]].to_csv(shop.directory / "orders.csv", index=False)
    table[["order", "sku", "rating"]].to_csv(shop.directory / "lines.csv", index=False)
    entries = {
        n: {"type": "pandas.CSVDataset", "filepath": f"{n}.csv"} for n in ("orders", "lines")
    }
    shop.write("conf/base/catalog.yml", entries)
    shop.write("conf/local/globals.yml", {"comments": False, "columns": {"user_id": "who"}})


def test_nodes_feed_the_catalogue_and_the_ratings_and_replace_a_node(
    shop, ratings, open_project, tmp_path
):
    write_orders(shop, ratings)
    nodes = """
        Node(join, ["orders", "lines"], "ratings", name="join"),
        Node(pd.read_csv, "params:items_file", "catalogue", name="read_items"),
    """
    shop.add_pipeline("orders", nodes, JOIN)
    shop.add_pipeline(
        "chart", 'Node(lambda m: {"data": []}, "metrics", "accuracy_chart", name="draw")'
    )
    shop.write("conf/base/parameters.yml", {"items_file": "films.csv"})
    ingestion = {"join", "read_items", "clean_catalogue", "clean_ratings"}
    assert shop.run_and_list_nodes("--pipeline", "orders") == ingestion
    items, log = read_inputs(shop.directory / "films.csv", shop.directory / "ratings.csv", {}, {})
    files = Project(shop.directory)
    assert_frame_equal(pd.read_parquet(files.get_latest_path("ratings.parquet")), log.table)
    assert len(pd.read_parquet(files.get_latest_path("catalogue.parquet"))) == len(items)

    nodes = shop.run_and_list_nodes()
    assert "draw" in nodes
    assert "draw_accuracy" not in nodes
    traced = {row["dataset"] for row in shop.run_json_command("lineage", "metrics")}
    assert traced >= {"orders", "lines"}
    assert len(shop.run_json_command("recommend", "--user", "u1", "--scorer", "popularity")) == 10

    shop.run_command("handoff", "export", bundle := tmp_path / "run.zip")
    (tmp_path / "empty").mkdir()
    colleague = open_project(tmp_path / "empty")
    colleague.run_command("handoff", "import", bundle)
    assert "measure" in colleague.run_and_list_nodes("--pipeline", "reporting")
    assert_frame_equal(Project(colleague.directory).read_metrics(), files.read_metrics())

    assert shop.run_and_list_nodes("--pipeline", "ingestion") == set()
    assert "left out: patterns" in shop.run_command("handoff", "export", bundle).stderr
    shop.replace("films.csv", "Alien", "Aliens")
    assert "films.csv has changed" in shop.get_error_message("run", "--pipeline", "reporting")


def test_a_name_that_dayzero_uses_is_refused_before_a_file_is_overwritten(shop):
    before = (shop.directory / "ratings.csv").read_bytes()
    entry = {"type": "pandas.CSVDataset", "filepath": "ratings.csv"}
    for name, hint in [("ratings", "to raw_ratings"), ("recommendations", "Rename your entry.")]:
        shop.write("conf/base/catalog.yml", {name: entry})
        assert hint in shop.get_error_message("run")
    assert (shop.directory / "ratings.csv").read_bytes() == before
    shop.add_pipeline("scoring", 'Node(len, "ratings", "metrics")')
    assert "make comparisons, example_lists too" in shop.get_error_message("run")


@pytest.fixture
def plain_project(shop):
    """A project as `kedro new` writes it, with its own resolver, hook and `reporting` pipeline."""
    shutil.rmtree(shop.directory / "conf")
    (shop.directory / "src/shop/cli.py").unlink()
    shop.write(
        "src/shop/settings.py",
        """
        from kedro.framework.hooks import hook_impl

        class Hooks:
            @hook_impl
            def after_node_run(self, node):
                print("hook", node.name)

        HOOKS = (Hooks(),)
        CONFIG_LOADER_ARGS = {
            "base_env": "base",
            "default_run_env": "local",
            "custom_resolvers": {"shop_file": lambda name: f"data/{name}.json"},
        }
        """,
    )
    shop.replace("src/shop/pipeline_registry.py", "@add_dayzero_pipelines\n", "")
    shop.add_pipeline(
        "reporting", 'Node(lambda model: model, "params:model", "options", name="copy")'
    )
    shop.write("conf/base/parameters.yml", {"model": {"depth": 1, "rate": 1}})
    shop.write("conf/local/parameters.yml", {"model": {"depth": 2}})
    entry = {"type": "json.JSONDataset", "filepath": "${shop_file:options}"}
    shop.write("conf/base/catalog.yml", {"options": entry})
    return shop


def test_an_existing_project_adopts_dayzero(plain_project):
    assert "has not adopted dayzero" in plain_project.get_error_message("run")
    imports = "from dayzero.settings import CONFIG_LOADER_CLASS, SESSION_CLASS\nclass Hooks"
    plain_project.replace("src/shop/settings.py", "class Hooks", imports)
    plain_project.replace(
        "src/shop/pipeline_registry.py", "def reg", "@add_dayzero_pipelines\ndef reg"
    )
    plain_project.run_command(
        "new", "conf/base", "--catalogue", "films.csv", "--ratings", "ratings.csv"
    )
    plain_project.write("conf/base/parameters_dayzero.yml", SETTINGS)
    output = plain_project.run_command("run", "--to-outputs", "options,cases").stdout
    assert {"hook copy", "hook ingestion.draw_cases"} <= set(output.splitlines())
    # Its environments still replace a whole parameter, which is Kedro's default.
    assert plain_project.run_json_command("lineage", "options")[0]["parameters"] == {
        "model": {"depth": 2}
    }
    assert plain_project.run_json_command("runs")[0]["pipelines"] == "ingestion reporting"


def test_the_test_and_the_notebook_of_a_new_project_run(shop, monkeypatch):
    shop.run_command("run", "--nodes", "clean_catalogue")
    tests = runpy.run_path(str(shop.directory / "tests/test_project.py"))
    tests["test_every_input_dataset_is_in_the_catalog"]()
    notebook = nbformat.read(shop.directory / "notebooks/results.ipynb", as_version=4)
    nbformat.validate(notebook)
    monkeypatch.chdir(shop.directory / "notebooks")
    exec(notebook.cells[0].source, variables := {})
    assert len(variables["catalog"].load("catalogue")) == len(FILMS)
