"""`ConfigReader` against Kedro's loader, which runs use."""

import shutil

import pytest
from kedro.config import OmegaConfigLoader
from projects import REPOSITORY

from dayzero import InputError
from dayzero.lineage.config import ConfigReader, list_environments
from dayzero.pipelines.provenance.config import ConfigLoader

CUSTOM_FILES = {
    "globals.yml": "root: s3://bucket/${environment:}\ncolumns: {item_id: sku}\ncatalogue: a.csv",
    "parameters.yml": "ingestion: {seed: 4}\nreporting: {title: 'On ${globals:catalogue}'}",
    "parameters/runs.json": '{"lm_scoring": {"inherit": false, "runs": {"a": {"label": "A"}}}}',
    "team/parameters_k.yaml": "deployment: {k: '${runtime_params:absent,7}'}",
    ".hidden/parameters.yml": "ingestion: {k: 99}",
    "parameters.txt": "ingestion: {k: 98}",
    "catalog_extra.yml": "_unused: {a: 1}\nreport: {type: other, filepath: '${globals:root}/r'}",
    "credentials.yml": "data_root: {key: '${oc.env:TEST_KEY}'}\ndatabase: {url: none}",
}


@pytest.fixture
def project_directory(tmp_path):
    """A project as release 0.3 wrote it, with no base configuration."""
    shutil.copy(REPOSITORY / "pyproject.toml", tmp_path)
    (tmp_path / "conf/local").mkdir(parents=True)
    return tmp_path


@pytest.mark.parametrize("environment", list_environments(REPOSITORY / "conf"))
def test_packaged_environments_equal_kedros(environment):
    actual = ConfigReader(REPOSITORY, environment)
    expected = ConfigLoader(REPOSITORY / "conf", environment)
    for key in ("globals", "parameters", "catalog"):
        assert actual[key] == expected[key]


@pytest.mark.parametrize("overrides", [{}, {"catalogue": "b.csv", "ingestion": {"seed": 5}}])
def test_patterns_resolvers_and_overrides_equal_kedros(project_directory, monkeypatch, overrides):
    monkeypatch.setenv("TEST_KEY", "value")
    for name, text in CUSTOM_FILES.items():
        (path := project_directory / "conf/local" / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
    actual = ConfigReader(project_directory, "local", overrides)
    expected = ConfigLoader(project_directory / "conf", "local", runtime_params=overrides)
    for key in ("globals", "parameters", "catalog", "credentials"):
        assert actual[key] == expected[key]
    assert actual["catalog"]["report"]["filepath"] == "s3://bucket/local/r"
    assert actual["parameters"]["lm_scoring"]["runs"] == {"a": {"label": "A"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("root: [", r"(?s)globals\.yml is not valid YAML.*line"),
        ("- root", r"globals\.yml must be a mapping"),
        ("root: ${globals:absent}", "'absent' is not set"),
    ],
)
def test_an_invalid_file_raises_input_error(project_directory, text, message):
    (project_directory / "conf/local/globals.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        ConfigReader(project_directory)


@pytest.mark.parametrize("local_text", [None, "model: {depth: 2}"])
def test_a_teams_parameters_are_merged_as_kedro_merges_them(project_directory, local_text):
    (conf := project_directory / "conf").joinpath("base").mkdir()
    (conf / "base/parameters.yml").write_text("model: {depth: 1, rate: 1}\ningestion: {k: 5}")
    if local_text:
        (conf / "local/parameters.yml").write_text(local_text)
    options = {"base_env": "base", "default_run_env": "local"}
    options["runtime_params"] = {"model": {"width": 3}}
    expected = OmegaConfigLoader(conf, **options)["parameters"]
    actual = ConfigLoader(conf, **options)["parameters"]
    assert actual["model"] == expected["model"]
    assert (actual["ingestion"]["k"], actual["ingestion"]["seed"]) == (5, 0)
