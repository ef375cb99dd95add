"""Scaffolding a project, or an environment of one, around a team's files."""

import json
import logging
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from dayzero.data.feedback_policy import announce_like_threshold
from dayzero.data.ratings import Ratings
from dayzero.encoders.settings import IndexSettings
from dayzero.errors import InputError, NotFoundError
from dayzero.evaluation.default_experiments import build_default_experiments
from dayzero.evaluation.default_protocol import choose_protocol
from dayzero.lineage.config import (
    BASE_ENVIRONMENT,
    DATABASE_CREDENTIALS,
    DEFAULT_ENVIRONMENT,
    is_project,
)
from dayzero.pipelines.parameters import DeploymentParameters
from dayzero.pipelines.project_files import build_optional_files, build_package_files
from dayzero.readers.formats.databases import is_postgres_url, redact_credentials
from dayzero.readers.inputs import read_inputs
from dayzero.readers.schemas.catalogues import CATALOGUE_FILES
from dayzero.readers.schemas.comments import list_comment_files
from dayzero.readers.schemas.interactions import RATINGS_FILES, read_ratings
from dayzero.readers.unpacking import find_table_file
from dayzero.runtime.files import write_atomically

logger = logging.getLogger(__name__)

_GLOBALS_HEADER = "# The raw files, relative to the project, with false for none.\n"
_PARAMETERS_HEADER = """\
# What differs from dayzero's own parameters. `split: auto` suits the split to the ratings.
# Each entry under `runs` is a row of the report or, with `sweep`, a curve. `inherit: false` says
# that these are all the runs. To add one, write it beside them:
#     likelihood: {label: Likelihood, scorer: likelihood}
#     mine: {label: Mine, scorer: "my_module:MyScorer"}
"""


def create_project(
    directory: Path,
    catalogue: str | None,
    ratings: str | None,
    comments: str | None,
    columns: dict[str, list[str]],
    events: dict[str, float],
    **options: Any,
) -> str:
    """Validate the files, write the configuration, and return the command that runs it.

    Args:
        directory: The new project or, as conf/NAME in a project, the new environment.
        catalogue: A path or a URL. By default it is searched for in `directory`.
        ratings: A path or a URL. By default they are searched for with the catalogue.
        comments: The text to mine, if any.
        columns: The files' names for dayzero's columns.
        events: The weight of each event type.
        options: The values of `--kind`, `--model` and `--liked-from`.
    """
    resolved = directory.resolve()
    is_environment = resolved.parent.name == "conf" and is_project(resolved.parents[1])
    project, conf = (
        (resolved.parents[1], resolved)
        if is_environment
        else (resolved, resolved / "conf" / DEFAULT_ENVIRONMENT)
    )
    if catalogue is None:
        catalogue, ratings = (
            _find_table(resolved, CATALOGUE_FILES),
            ratings or _find_table(resolved, RATINGS_FILES),
        )
    sources: dict[str, Any] = {}
    has_curves = True
    if catalogue:
        sources, has_curves = _validate_sources(
            project, catalogue, ratings, columns, events, options["liked_from"]
        )
    elif ratings:
        raise InputError("Ratings need a catalogue. Name it with --catalogue.")
    else:
        logger.info("No catalogue was named or found in %s, so it uses the demo data.", directory)
    if comments:
        list_comment_files([comments])
        sources["comments"] = _make_relative(project, comments)

    # The base of a project that has adopted dayzero has a parameters.yml of its own.
    is_base = is_environment and conf.name == BASE_ENVIRONMENT
    files = {
        conf / "globals.yml": _GLOBALS_HEADER + _dump_yaml(sources),
        conf / ("parameters_dayzero.yml" if is_base else "parameters.yml"): _PARAMETERS_HEADER
        + _dump_yaml(_build_parameters(catalogue, has_curves, **options)),
    }
    credentials_path = conf / "credentials.yml"
    if url := _find_secret_url(catalogue, ratings):
        files[credentials_path] = _dump_yaml({DATABASE_CREDENTIALS: {"url": url}})
        files[conf / ".gitignore"] = f"{credentials_path.name}\n"  # The project's may not list it.
    if not is_environment:
        files |= build_package_files(project)
    if existing := [path for path in files if path.exists()]:
        hint = "conf/NAME for another environment" if is_project(project) else "another directory"
        raise InputError(f"{existing[-1]} exists, and nothing was written. Name {hint}.")
    if not is_environment:
        extras = build_optional_files(project)
        files |= {path: text for path, text in extras.items() if not path.exists()}
    for path, text in files.items():
        with write_atomically(path, private=path == credentials_path) as temporary_path:
            temporary_path.write_text(text, "utf-8")
    if is_environment:
        return "dayzero run" if is_base else f"dayzero run --env {shlex.quote(resolved.name)}"
    return f"cd {shlex.quote(str(directory))} && dayzero run"


def _find_secret_url(*sources: str | None) -> str | None:
    """Return the database URL if it has a user, a password or options, which git must not track."""
    urls = {
        url for url in sources if url and is_postgres_url(url) and url != redact_credentials(url)
    }
    if len(urls) > 1:
        raise InputError("A project keeps one database's password. Give the same URL, or a file.")
    return next(iter(urls), None)


def _find_table(directory: Path, names: tuple[str, ...]) -> str | None:
    with suppress(NotFoundError):
        return str(find_table_file(directory, names).path) if directory.is_dir() else None
    return None


def _validate_sources(
    project: Path,
    catalogue: str,
    ratings: str | None,
    columns: dict[str, list[str]],
    events: dict[str, float],
    liked_from: float | None,
) -> tuple[dict[str, Any], bool]:
    """Return the entries of globals.yml, and whether the split supports learning curves."""
    items, log = read_inputs(catalogue, ratings, columns, events)
    with suppress(NotFoundError):  # An archive may hold both.
        log = log or read_ratings(catalogue, items, columns, events)
    has_curves = False
    if log:
        announce_like_threshold(log.table, liked_from)
        has_curves = (
            choose_protocol(Ratings.from_log(log.table, items, liked_from)).split == "new_users"
        )
    rating_count = len(log.table) if log else 0
    logger.info("There are %s items and %s ratings.", f"{len(items):,}", f"{rating_count:,}")
    return {
        "catalogue": _make_relative(project, catalogue),
        "ratings": bool(rating_count) and _make_relative(project, ratings or catalogue),
        "columns": columns,
        "events": events,
        "comments": False,
    }, has_curves


def _build_parameters(
    catalogue: str | None,
    has_curves: bool,
    kind: str | None,
    model: str | None,
    liked_from: float | None,
) -> dict[str, Any]:
    if model and Path(model).expanduser().is_dir():
        model = str(Path(model).expanduser().resolve())
    model_settings = {
        name: value for name, value in {"kind": kind, "model": model}.items() if value
    }
    ingestion = {"split": "auto" if catalogue else None, "liked_from": liked_from}
    origin = catalogue and Path(redact_credentials(catalogue)).resolve().name
    sections: dict[str, dict[str, Any]] = {
        "ingestion": {name: value for name, value in ingestion.items() if value is not None},
        "ngram_mining": {"kind": kind} if kind else {},
        "lm_scoring": {"shared": model_settings, "index": model_settings} if model_settings else {},
        "collaborative_baselines": {},
        "reporting": {"title": f"dayzero on {origin}"} if origin else {},
        "deployment": DeploymentParameters().model_dump(exclude={"settings"}),
    }
    sections["lm_scoring"]["completions"] = 0
    for name in ("lm_scoring", "collaborative_baselines"):
        sections[name] |= {"inherit": False, "runs": {}}
    for run in build_default_experiments(curves=has_curves, kind=kind, model=model):
        # The runs that use the index take its settings from lm_scoring.index.
        run_settings = {
            k: v for k, v in run.settings.items() if k not in IndexSettings.model_fields
        }
        entry = (
            run.model_copy(update={"settings": run_settings}) if run.uses_index else run
        ).model_dump(exclude_defaults=True)
        section = "lm_scoring" if run.build_scorer().pretrained() else "collaborative_baselines"
        name = re.sub(r"\W+", "_", run.label) + "_curve" * bool(run.sweep)
        sections[section]["runs"][name] = entry
    return {name: section for name, section in sections.items() if section}


def _make_relative(project: Path, source: str) -> str:
    if is_postgres_url(source):
        return redact_credentials(source)
    path = Path(source).expanduser().resolve()
    return (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()


def _dump_yaml(values: dict[str, Any]) -> str:
    plain = json.loads(json.dumps(values))  # An object that occurs twice would become an anchor.
    if "${" in (text := yaml.safe_dump(plain, allow_unicode=True, sort_keys=False)):
        raise InputError("A name holds `${`, which Kedro would read as a reference. Rename it.")
    return str(text) if values else ""
