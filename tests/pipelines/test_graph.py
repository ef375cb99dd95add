"""The exported and the live graph, and the pipelines' report in a browser."""

import json
import re
import shutil
import socket
import time
from importlib import metadata

import httpx2
import pytest
from browsers import open_browser_page
from file_servers import serve_directory
from playwright.sync_api import expect
from projects import REPOSITORY, Project, assert_success, get_error_message
from samples import FILMS

LOCAL_PARAMETERS = "conf/local/parameters.yml"


@pytest.fixture(scope="module")
def page():
    with open_browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def failed_project(finished_project, tmp_path_factory):
    """`finished_project` after a run on private files that failed, and a change of parameters."""
    directory = shutil.copytree(finished_project.directory, tmp_path_factory.mktemp("failed") / "p")
    (directory / "private.csv").write_text("item_id,title\n1,Confidential\n2,Confidential II\n")
    (directory / "invalid.csv").write_text("a,b\n1,2\n")
    project, files = Project(directory), "catalogue=private.csv,ratings=invalid.csv"
    get_error_message(project.run("--pipeline", "ingestion", "--params", files))
    project.failed_run = project.get_latest_path("catalogue.parquet").parent.name
    parameters = json.loads((directory / LOCAL_PARAMETERS).read_text())
    parameters |= {"reporting": {"title": "Unused title"}, "deployment": {"k": 987}}
    (directory / LOCAL_PARAMETERS).write_text(json.dumps(parameters))
    return project


@pytest.fixture(scope="module")
def site(failed_project):
    result = assert_success(failed_project.run_command("dayzero", "graph", "site"))
    assert f"Run {failed_project.failed_run} did not finish" in result.stderr
    return failed_project.directory / "site"


def read_api(site):
    """Return the text of all API responses of `site`."""
    return " ".join(file.read_text() for file in (site / "api").rglob("*") if file.is_file())


def read_graph(read):
    """Return each node's metadata and status by name. `read` gives a path's response as text."""
    status = json.loads(read("api/run-status"))
    return {
        node["name"]: json.loads(read(f"api/nodes/{node['id']}"))
        | {"status": (status["nodes"] | status["datasets"]).get(node["id"], {}).get("status")}
        for node in json.loads(read("api/main"))["nodes"]
        if node["type"] != "modularPipeline"
    }


def read_site_graph(site):
    return read_graph(lambda path: (site / path).read_text())


def open_metadata(page, name):
    page.locator(f".pipeline-node[data-node-fullname={name}]").dispatch_event("click")
    return page.locator(".pipeline-metadata")


def assert_legible(page, pipelines):
    boxes = page.locator(".pipeline-node--modularPipeline")
    expect(boxes).to_have_count(len(pipelines))
    assert set(boxes.all_text_contents()) == set(pipelines)
    for box in boxes.all():
        expect(box.locator("text")).to_be_in_viewport(ratio=1)
        box.click(trial=True)  # Nothing covers it.
    assert not page.locator(".feature-hints, .pipeline-minimap-container[style*=transform]").count()


def test_the_report_draws_its_charts_from_one_file(finished_project, page, tmp_path):
    page.goto(
        shutil.copy(
            finished_project.get_latest_path("report.html"), tmp_path / "alone.html"
        ).as_uri()
    )
    expect(page.locator("#chart-0 .bars .point").first).to_be_visible()
    charts = page.locator(".js-plotly-plot").all()
    assert len(charts) >= 3
    assert all(
        chart.locator(".point").count() and chart.locator(".errorbar").count() for chart in charts
    )
    text = page.locator("body").text_content()
    assert "Movies like <m>" in text
    assert f"Made by run {finished_project.get_latest_path('report.html').parent.name}" in text
    assert "<img src=x onerror=alert(1)>{{7*7}}" in text
    assert (page.locator("img").count(), page.refused, page.errors) == (0, [], [])


def test_kedros_own_static_build_has_the_statistics_and_the_run(project):
    result = project.run_command("kedro", "viz", "build", "--include-previews")
    assert (project.directory / "build/index.html").exists(), result.stdout + result.stderr
    nodes = [json.loads(file.read_text()) for file in project.directory.glob("build/api/nodes/*")]
    (stats,) = (
        node["stats"] for node in nodes if "catalogue.parquet" in (node.get("filepath") or "")
    )
    assert (stats["rows"], stats["file_size"]) == (
        len(FILMS),
        project.get_latest_path("catalogue.parquet").stat().st_size,
    )
    status = json.loads((project.directory / "build/api/run-status").read_text())
    assert len(status["nodes"]) == 2  # The last run had only the pipeline `deployment`.


def test_an_environment_that_never_ran_has_no_graph(shop):
    shop.write("conf/trial/parameters.yml", "")
    assert shop.get_error_message("graph", "site", "--env", "trial").endswith("run --env trial")
    assert not (shop.directory / "site").exists()


def test_a_report_with_user_ids_is_not_published(clone):
    bundle = REPOSITORY / "tests/fixtures/data-v1.zip"
    shutil.unpack_archive(bundle, clone.directory)
    assert_success(clone.run("--nodes", "write_report"))
    assert (
        "The report is left out"
        in assert_success(clone.run_command("dayzero", "graph", "site")).stderr
    )
    assert not (clone.directory / "site/report.html").exists()


def test_the_export_has_no_path_and_no_user_id(site, tiny, ratings, finished_project):
    text = read_api(site)
    for secret in (site.parents[2], finished_project.directory, REPOSITORY, tiny(), "Wilhelmina"):
        assert str(secret) not in text
    assert not set(re.findall(r"\w+", text)) & set(ratings["user_id"])


def test_the_export_has_nothing_from_after_its_run(site, failed_project, open_project):
    text, graph = read_api(site), read_site_graph(site)
    for later in ("Confidential", "private.csv", "Unused title", failed_project.failed_run):
        assert later not in text
    assert "987" not in json.dumps([node.get("parameters") for node in graph.values()])
    assert "dayzero on the demo data" in json.dumps(graph["write_report"]["parameters"])
    assert graph["catalogue"]["stats"]["rows"] == graph["item_index"]["stats"]["rows"] == len(FILMS)
    assert graph["measure"]["parameters"]["reporting.resamples"] == 2000  # the default
    # The last run that finished had only the pipeline `deployment`.
    tasks = {name for name, node in graph.items() if "code" in node and node["status"]}
    assert tasks == {"fit_recommender", "recommend_to_everyone"}
    arguments = ("graph", "other", "--run", failed_project.failed_run)
    assert "did not finish" in open_project(failed_project.directory).get_error_message(*arguments)


def test_the_export_does_not_alter_kedro_vizs_scripts(site):
    original = metadata.distribution("kedro-viz").locate_file("kedro_viz/html/assets")
    (script,) = (site / "assets").glob("index-*.js")
    assert script.read_bytes() == (original / script.name).read_bytes()


def test_an_imported_run_with_no_recorded_nodes_is_drawn_from_its_lineages(shop):
    shop.run_command("handoff", "import", REPOSITORY / "tests/fixtures/handoff-v1.zip")
    assert not shop.read_latest_record()["nodes"]
    shop.run_command("graph", "site")
    graph = read_site_graph(shop.directory / "site")
    assert graph["clean_catalogue"]["outputs"] == ["catalogue"]
    assert graph["clean_catalogue"]["code"].startswith("# No record has the source")
    assert "title" in graph["catalogue"]["preview"]["columns"]
    assert graph["draw_cases"]["parameters"]["ingestion"]["split"]


def test_a_partial_run_is_exported_without_stale_results(shop):
    shop.run_and_list_nodes()
    shop.run_and_list_nodes("--nodes", "draw_cases", "--params", "ingestion.seed=7")
    assert "The report is left out" in shop.run_command("graph", "site").stderr
    graph = read_site_graph(shop.directory / "site")
    assert not (shop.directory / "site/report.html").exists()
    assert graph["draw_cases"]["parameters"]["ingestion"]["seed"] == 7
    names = ("patterns", "metrics", "report")
    assert [bool(graph[name]["stats"]) for name in names] == [True, False, False]
    assert (graph["draw_cases"]["status"], graph["measure"]["status"]) == ("success", None)


def test_a_teams_rows_are_exported_only_where_the_catalog_allows(shop, ratings):
    code = """
    def count(events, prices, length):
        return events["item_id"].value_counts().reset_index().head(length)

    def pivot(events):
        return events.pivot(index="item_id", columns="user_id", values="rating")

    def duplicate(held, text):
        return held, held
    """
    nodes = """
        Node(count, ["events", "prices", "params:length"], "counts@pandas", name="count"),
        Node(pivot, "events", "matrix"),
        Node(lambda events: events, "events", "held", tags="copying"),
        Node(duplicate, ["held", "counts@text"], ["buyers", "native"], tags="copying"),
    """
    csv, shared = {"type": "pandas.CSVDataset"}, {"metadata": {"personal": False}}
    table = "dayzero.pipelines.provenance.datasets.TableDataset"
    catalog = {
        "events": csv | {"filepath": "ratings.csv"},
        "prices": csv | shared | {"filepath": "prices.csv"},
        "counts@pandas": csv | shared | {"filepath": "data/counts.csv"},
        "counts@text": {"type": "text.TextDataset", "filepath": "data/counts.csv"},
        "matrix": csv | {"filepath": "data/matrix.csv"},
        "buyers": csv | {"filepath": "data/buyers.csv"},
        "native": {"type": table, "filepath": "data/native.parquet", "versioned": True},
    }
    shop.add_pipeline("counting", nodes, code)
    shop.write("conf/base/catalog.yml", catalog)
    shop.write("conf/base/parameters.yml", {"length": 3})
    shop.write("prices.csv", "price\n12\n")
    shop.run_and_list_nodes("--pipeline", "counting")
    first_run = shop.read_latest_record()["run"]
    shop.run_command("graph", "first")
    assert read_site_graph(shop.directory / "first")["prices"]["preview"]["data"] == [[12]]

    shop.replace("src/shop/pipelines/counting/__init__.py", "head(length)", "tail(length)")
    shop.write("conf/base/parameters.yml", {"length": 2})
    shop.write("prices.csv", "price\n99\n")
    shop.run_and_list_nodes("--pipeline", "counting")
    shop.run_command("graph", "site", "--run", first_run)
    graph = read_site_graph(site := shop.directory / "site")
    assert not set(re.findall(r"\w+", read_api(site))) & set(ratings["user_id"])
    expected_rows = ratings["item_id"].value_counts().head(3).tolist()
    assert [row[1] for row in graph["counts"]["preview"]["data"]] == expected_rows
    assert graph["count"]["parameters"] == {"length": 3}
    assert "head(length)" in graph["count"]["code"]
    assert json.loads(graph["prices"]["preview"]) == {"origin": "prices.csv"}
    for name in ("events", "matrix", "buyers", "native"):
        assert json.loads(graph[name]["preview"])["rows"].startswith("Private")
    assert "held in memory" in graph["held"]["preview"]
    assert (graph["pivot"]["status"], graph["buyers"]["stats"]["rows"]) == ("success", len(ratings))

    # A node that a run did not select keeps the code that computed its outputs.
    shop.replace("src/shop/pipelines/counting/__init__.py", "tail(length)", "sample(length)")
    shop.run_and_list_nodes("--tags", "copying")
    shop.run_command("graph", "last")
    node = read_site_graph(shop.directory / "last")["count"]
    assert ("tail(length)" in node["code"], node["status"]) == (True, None)


def test_the_export_shows_previews_and_the_run(site, page, finished_project):
    with serve_directory(site.parent) as url:
        for width in (390, 1500):
            page.set_viewport_size({"width": width, "height": 900})
            page.goto(f"{url}site/")
            assert_legible(page, finished_project.pipelines)
        expect(open_metadata(page, "title_mentions")).to_contain_text("Blade Runner")
        row_count = open_metadata(page, "catalogue").locator("[data-test$=value-rows]")
        expect(row_count).to_have_text(str(len(FILMS)))
        expect(open_metadata(page, "accuracy_chart").locator(".errorbar").first).to_be_attached()
        link = open_metadata(page, "report").get_by_role("link", name="Open the whole report")
        report = page.request.get(link.evaluate("link => link.href")).text()
        assert report == finished_project.get_latest_path("report.html").read_text()
        page.locator("a[href$=workflow].run-status-nav-wrapper").click()
        page.wait_for_url(re.compile("/site/workflow"))
        assert page.reload().ok
        expect(page.locator("body")).to_contain_text("completed successfully")
        expect(page.locator(".pipeline-node--task")).to_have_count(15)
        expect(open_metadata(page, "draw_cases")).to_contain_text("hidden from the scorers")
    assert page.refused == []


@pytest.fixture
def live_url(failed_project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    # `kedro viz run` spawns this function, after it has asked PyPI for the latest version.
    script = f"from kedro_viz.server import run_server; run_server(port={port})"
    process = failed_project.start("python", "-c", script)
    try:
        while True:
            assert process.poll() is None, process.communicate()
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/"
    finally:
        process.kill()
        process.communicate()


def test_the_live_graph_shows_the_failure_and_marks_the_report(live_url, page, failed_project):
    # Kedro-Viz's own files hold the last run of any environment.
    shutil.rmtree(failed_project.directory / ".viz")
    with httpx2.Client(base_url=live_url, timeout=60, trust_env=False) as client:
        graph = read_graph(lambda path: client.get(path).text)
        assert "out of date: a later run changed catalogue" in client.get("report.html").text
    statuses = [graph[name]["status"] for name in ("clean_catalogue", "clean_ratings", "measure")]
    assert statuses == ["success", "failed", None]
    assert graph["catalogue"]["stats"]["rows"] == 2
    assert graph["measure"]["parameters"]["reporting.resamples"] == 2000  # the default

    page.set_viewport_size({"width": 1500, "height": 900})
    page.goto(live_url)
    assert_legible(page, failed_project.pipelines)
    expect(page.locator("#run-caption")).to_contain_text("in local: failed")
    preview = open_metadata(page, "report").locator(".html-renderer")
    expect(preview).to_contain_text("This report is out of date")
    expect(preview).to_be_in_viewport(ratio=0.99)
    assert page.refused == []
