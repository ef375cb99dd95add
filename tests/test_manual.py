"""The manual's walk-throughs run as they are written, and its references leave nothing out."""

import dataclasses
import inspect
import json
import re
import shlex
import shutil

import forks
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from projects import REPOSITORY, Project, assert_success
from services import Service

import dayzero
from dayzero.cli.main import main
from dayzero.report.verdict import Verdict
from dayzero.scorers.registry import SCORERS, load_scorer_class

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_section(page, heading):
    (section,) = (
        part for part in (REPOSITORY / page).read_text().split("\n## ") if part.startswith(heading)
    )
    return section


@pytest.fixture
def run_section(tmp_path):
    """Runs a section's commands and writes its files, and returns each subcommand's output."""
    if not forks.AVAILABLE:
        pytest.skip("These tests fork their services")
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    project, services, outputs = Project(tmp_path), [], {}

    def run_command(arguments):
        match arguments:
            case ["cd", directory]:
                project.directory = project.directory / directory
            case ["dayzero", "serve", *options]:
                services.append(Service(project.directory, *options))
            case ["curl", *rest]:
                rest = [word.replace("http://127.0.0.1:8000", services[0].url) for word in rest]
                outputs["curl"] = assert_success(
                    project.run_command("curl", "--fail", *rest)
                ).stdout
            case _:
                outputs[arguments[1]] = assert_success(project.run_command(*arguments)).stdout

    def run_section(text):
        for language, code in BLOCK.findall(text):
            if language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    run_command(shlex.split(line, comments=True))
            elif file_comment := re.match(r"# (\S+)\n", code):
                (project.directory / file_comment[1]).write_text(code)
        return outputs

    yield run_section
    for service in services:
        service.stop()


def test_the_readme_takes_a_products_file_to_a_service(run_section):
    items = json.loads(run_section(read_section("README.md", "From a products file"))["curl"])[
        "items"
    ]
    assert all(item["item_id"].startswith("T") for item in items)  # coffee and tea


def test_the_shop(run_section):
    outputs = run_section(read_section("docs/walkthroughs.md", "A shop"))
    header, *rows = outputs["recommend"].splitlines()
    assert {"price", "because"} <= set(header.split())
    assert len(rows) == 10
    assert re.search(r"^Use .* now\.", outputs["evaluate"], re.MULTILINE)
    assert "T13" in [item["item_id"] for item in json.loads(outputs["curl"])["items"]]


def test_the_library(run_section):
    outputs = run_section(read_section("docs/walkthroughs.md", "A library"))
    assert len(outputs["starters"].splitlines()) == 1 + 4
    assert "Murder on the Orient Express" in outputs["search"]
    titles = re.findall(r"^ *\d+ +\d+ +(.+?) +\d{4}", outputs["recommend"], re.MULTILINE)
    assert len(set(titles) - {"Dune", "Neuromancer", "Emma"}) == 5
    assert {"Foundation", "Hyperion", "Solaris"} & set(titles)
    assert outputs["similar"].count("Harbour") == 3


def test_the_researcher(run_section, tmp_path):
    assert (
        "orders.csv" in run_section(read_section("docs/walkthroughs.md", "A researcher"))["lineage"]
    )
    researcher, colleague = (Project(tmp_path / name) for name in ("study", "colleague"))
    assert "Near price" in set(researcher.read_metrics()["run"])
    assert (
        researcher.get_latest_path("metrics.parquet").parent.name
        < colleague.get_latest_path("metrics.parquet").parent.name
    )
    assert_frame_equal(colleague.read_metrics(), researcher.read_metrics())


def test_the_analyst(run_section, tmp_path):
    lineage = run_section(read_section("docs/walkthroughs.md", "An analyst"))["lineage"]
    assert all(text in lineage for text in ("rank_brands", "brands.count=3", "orders.csv"))
    graph = json.loads((tmp_path / "sales/site/api/main").read_text())
    assert {"rank_brands", "top_brands"} <= {node["name"] for node in graph["nodes"]}
    orders, products = (pd.read_csv(tmp_path / f"examples/{n}.csv") for n in ("orders", "products"))
    expected = orders.query("event == 'purchase'").merge(products)["brand"].value_counts()
    (imported,) = (tmp_path / "manager").rglob("top_brands.csv")
    assert pd.read_csv(imported)["count"].tolist() == expected.head(3).tolist()


def iter_public_names(member):
    """Yield the name of `member` and of its parameters or fields, and the same for each method."""
    yield member.__name__
    if not inspect.isclass(member):
        yield from inspect.signature(member).parameters.keys() - {"self", "cls"}
        return
    if dataclasses.is_dataclass(member):
        yield from (field.name for field in dataclasses.fields(member))
    for name, attribute in vars(member).items():
        if name == "__init__" and not dataclasses.is_dataclass(member):
            yield from list(iter_public_names(attribute))[1:]
        elif not name.startswith(("_", "model_")):  # The latter are pydantic's.
            attribute = getattr(attribute, "__func__", attribute)
            yield from iter_public_names(attribute) if inspect.isfunction(attribute) else [name]


@pytest.mark.parametrize("name", [*dayzero.__all__, "Verdict"])
def test_the_api_reference_names_every_public_member(name):
    member = Verdict if name == "Verdict" else getattr(dayzero, name)
    code = re.findall(r"```.*?```|`.*?`", read_section("docs/api.md", f"`{name}`"), re.DOTALL)
    assert set(iter_public_names(member)) - set(re.findall(r"\w+", " ".join(code))) == set()


def test_every_command_option_scorer_and_setting_is_in_the_manual():
    def iter_command_names(command):
        yield command.name
        yield from (p.opts[-1] for p in command.params if p.opts[-1].startswith("--"))
        for subcommand in getattr(command, "commands", {}).values():
            yield from iter_command_names(subcommand)

    manual = set(re.findall(r"[\w-]+", " ".join(page.read_text() for page in PAGES)))
    settings = {setting for name in SCORERS for setting in load_scorer_class(name).model_fields}
    assert {*iter_command_names(main), *SCORERS, *settings} - manual == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    text = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
