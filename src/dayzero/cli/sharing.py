"""The commands that pass a run to a colleague."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dayzero.cli import options
from dayzero.cli.project import configure_kedro
from dayzero.errors import InputError, escape_control_characters

if TYPE_CHECKING:
    from dayzero.lineage.records import RunRecord

_PERSONAL_DATA_WARNING = "It holds people's ratings. Share it only with those who may see them."


def _list_custom_datasets(run: RunRecord) -> list[str]:
    lineages = {name: usage.lineage for name, usage in run.datasets.items()}
    return [n for n, lineage in lineages.items() if lineage.file_name and not lineage.placeholder]


@click.group()
def handoff() -> None:
    """Export a run with its datasets, or import one."""


@handoff.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--run", metavar="RUN", help="Default: the latest that finished.")
@options.environment
def export(file: Path, run: str | None, environment: str | None) -> None:
    """Write a run, its datasets and their cards to FILE, a zip."""
    from dayzero.lineage import handoff
    from dayzero.lineage.store import find_run

    if file.exists() and not handoff.is_bundle(file):
        raise InputError(f"{file} exists, and is not a bundle. Choose another name.")
    bundle = handoff.export_run(*find_run(run, environment), file)
    click.echo(f"Run {bundle.run.run} is in {file}.", err=True)
    if names := _list_custom_datasets(bundle.run):
        click.echo(f"Of the project's own datasets, it holds: {', '.join(names)}.", err=True)
    for name, usage in bundle.run.datasets.items():
        if reason := usage.lineage.placeholder:
            click.echo(f"It holds only the lineage of {name}, as {reason}.", err=True)
    if bundle.has_ratings:
        click.echo(_PERSONAL_DATA_WARNING, err=True)


@handoff.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--env", "environment", metavar="NAME", help="Default: the run's own, or else local.")
@click.option("--trust", is_flag=True, help="Also put pickles and the like where nodes load them.")
def import_(file: Path, environment: str | None, trust: bool) -> None:
    """Check the bundle FILE, and add its datasets to this project's."""
    from dayzero.lineage.config import DEFAULT_ENVIRONMENT, is_project
    from dayzero.lineage.handoff import import_run

    store, bundle = import_run(file, environment)
    names = [
        name for name in _list_custom_datasets(bundle.run) if name not in store.native_datasets
    ]
    restored = set[str]()
    if names and is_project(store.project):
        configure_kedro()
        from dayzero.pipelines.provenance.catalog_files import restore_imported_files

        restored = restore_imported_files(store, names, trust)
    for name in (name for name in names if name not in restored):
        versions = store.get_versions(name)
        address = versions.get_address(versions.list_complete()[0])
        path = os.path.relpath(address) if versions.directory.is_local else address
        click.echo(escape_control_characters(f"{name} is at {path}"), err=True)
    option = "" if store.environment == DEFAULT_ENVIRONMENT else f" --env {store.environment}"
    # A run of one pipeline holds too little for a report.
    command = "run --pipeline reporting" if "report" in bundle.run.datasets else "runs"
    click.echo(f"Run {bundle.run.run} is imported. Try: dayzero {command}{option}", err=True)
    if bundle.has_ratings:
        click.echo(_PERSONAL_DATA_WARNING, err=True)


@click.command()
@click.argument("output_directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--run", "run_id", metavar="RUN", help="Default: the latest that finished.")
@options.environment
def graph(output_directory: Path, run_id: str | None, environment: str | None) -> None:
    """Write one finished run's graph, with its previews and report, to DIR as a static site."""
    from dayzero.runtime.progress import track_progress

    with track_progress("Drawing the graph"), warnings.catch_warnings(action="ignore"):
        configure_kedro()
        from dayzero.lineage.store import LineageStore, find_run
        from dayzero.pipelines.provenance.graph.export import export_graph

        store, run = (
            find_run(run_id, environment) if run_id else (LineageStore.open(environment), None)
        )
        run_id = export_graph(store, output_directory, run)
    command = f"python -m http.server --bind 127.0.0.1 --directory {output_directory}"
    click.echo(f"Run {run_id} is in {output_directory}. To see it: {command}", err=True)
    if (output_directory / "report.html").exists():
        click.echo(
            "It holds no user id. Its report shows what a few unnamed people like.", err=True
        )
