"""From a team's files to a report with no YAML written, also when installed somewhere else."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
import pytest
from projects import REPOSITORY, Project, assert_success, get_error_message
from samples import FILMS

from dayzero.evaluation.default_experiments import build_default_experiments


def test_a_new_project_on_files_with_custom_column_names(tmp_path, ratings, tiny):
    FILMS.rename(columns={"item_id": "Code"}).to_excel(tmp_path / "shop.xlsx", index=False)
    plays = ratings[["user_id", "item_id", "rating"]].set_axis(["Who", "Code", "Plays"], axis=1)
    plays.to_csv(tmp_path / "log.csv", sep=";", index=False)
    arguments = ("dayzero", "new", "study", "--catalogue", "shop.xlsx", "--ratings", "log.csv")
    arguments += ("--kind", "games", "--model", tiny(), "--column", "item_id=code")
    assert "--column user_id=NAME" in get_error_message(Project(tmp_path).run_command(*arguments))
    assert not (tmp_path / "study").exists()
    arguments += ("--column", "user_id=who", "--liked-from", 3)
    assert_success(Project(tmp_path).run_command(*arguments))
    assert "nothing was written" in get_error_message(Project(tmp_path).run_command(*arguments))

    project = Project(tmp_path / "study")
    assert len(project.run_and_list_nodes()) == 15
    accuracy = project.read_metrics().query("metric == 'nDCG@10' and varied == ''").set_index("run")
    assert accuracy["estimate"]["auto"] > accuracy["estimate"]["chance"]
    assert set(accuracy.index) == {run.label for run in build_default_experiments(model=tiny())}
    assert pd.read_parquet(project.get_latest_path("completions.parquet")).empty
    result = assert_success(project.run_command("dayzero", "recommend", "Alien"))
    assert "a count of 3 or more is a like" in result.stderr
    assert "Indexing" not in result.stderr
    assert_success(project.run_command("dayzero", "graph", "site"))


def test_a_catalogue_alone_gets_a_report_of_what_cannot_be_measured(clone, tiny):
    (clone.directory / "titles.txt").write_text("\n".join(FILMS["title"]))
    clone.variables = {}
    arguments = ("new", "conf/mine", "--catalogue", "titles.txt", "--model", tiny())
    assert (
        "dayzero run --env mine" in assert_success(clone.run_command("dayzero", *arguments)).stderr
    )
    assert len(clone.run_and_list_nodes("--env", "mine")) == 15
    page = clone.get_latest_path("report.html", "mine").read_text()
    assert "There are no ratings" in page
    assert "No comments were given" in page
    assert len(pd.read_parquet(clone.get_latest_path("example_lists.parquet", "mine"))) == 3 * 6
    assert len(clone.run_json_command("recommend", "alien")) == 10
    exported = assert_success(clone.run_command("dayzero", "handoff", "export", "run.zip"))
    assert "people's ratings" not in exported.stderr


def check_service(project, command, *options):
    """Check that the package has the page's files and the store's migrations too."""
    as_json = {"Content-Type": "application/json"}
    with project.start(command, "serve", "--port", 0, *options) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if "Listening on" in line)
            event = json.dumps([{"user_id": "ann", "item_id": "f0"}]).encode()
            urlopen(Request(f"{url}/events", event, as_json)).close()
            for path, data in (("/", None), ("/static/page.js", None), ("/recommend", b"{}")):
                with urlopen(Request(url + path, data, as_json)) as response:
                    assert response.status == 200
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_it_works_in_an_empty_directory(tmp_path, route, tiny, ratings):
    source = tmp_path / "source"
    list_files = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(list_files, cwd=REPOSITORY, text=True).splitlines():
        if (REPOSITORY / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, source / name)
    # The libraries come from this environment. Its editable dayzero is not.
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    python, pip = tmp_path / "venv/bin/python", [sys.executable, "-m", "pip"]
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
        (target,) = tmp_path.glob("*.whl")
    else:
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
            subprocess.run(["git", *arguments], cwd=source, check=True)
        target = f"git+{source.as_uri()}"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", target], check=True)
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)

    home, work, files = (tmp_path / name for name in ("home", "work", "files"))
    for directory in (home, work, files):
        directory.mkdir()
    FILMS.to_csv(files / "films.csv", index=False)
    ratings.to_csv(files / "ratings.csv", index=False)
    cleared_variables = dict.fromkeys(("DAYZERO_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), "")
    offline = {"HF_HUB_CACHE": str(tmp_path / "none"), "HF_HUB_OFFLINE": "1"}
    empty, command = (
        Project(work, HOME=str(home), **cleared_variables, **offline),
        python.with_name("dayzero"),
    )
    module_path = empty.run_command(python, "-c", "import dayzero; print(dayzero.__file__)").stdout
    assert Path(module_path.strip()).is_relative_to(site)

    recommend_command = (command, "recommend", "Alien", "--catalogue", files, "--format", "json")
    assert "--model FOLDER" in get_error_message(empty.run_command(*recommend_command))
    assert (
        len(
            json.loads(
                assert_success(empty.run_command(*recommend_command, "--model", tiny())).stdout
            )
        )
        == 10
    )
    assert not list(work.iterdir())
    if route == "wheel":
        models = f"lm_scoring.shared.model={tiny()},lm_scoring.index.model={tiny()}"
        overrides = f"catalogue={files},comments=false,ingestion.split=auto,{models}"
        assert_success(empty.run_command(command, "run", "--params", overrides))
        assert [path.name for path in work.iterdir()] == ["data"]
        check_service(empty, command, "--catalogue", files / "films.csv", "--model", tiny())
    else:
        assert_success(
            empty.run_command(command, "new", ".", "--catalogue", files, "--model", tiny())
        )
        assert_success(empty.run_command(python, "-m", "kedro", "run"))
        written = {path.name for path in work.iterdir()}
        assert written == {
            *(".gitignore", ".telemetry", ".viz", "README.md", "pyproject.toml"),
            *("conf", "data", "notebooks", "src", "tests"),
        }
    assert len(empty.read_metrics()) > 100
    assert all(p.is_relative_to(home / ".cache/dayzero") for p in Project(home).read_files())
