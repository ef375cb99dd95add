"""The commands that start a project for a team's own files, and run its pipelines."""

import os
from pathlib import Path
from typing import Any

import click

from dayzero.cli import options
from dayzero.errors import InputError


def configure_kedro() -> Path:
    """Configure Kedro for the project of the working directory, and return its path."""
    from dayzero.lineage.config import (
        PACKAGED_CONF,
        find_project_directory,
        get_conf_directory,
        is_project,
    )

    project = find_project_directory()
    logging_paths = (
        directory / "logging.yml" for directory in (get_conf_directory(project), PACKAGED_CONF)
    )
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(next(filter(Path.is_file, logging_paths))))
    from kedro.framework.project import configure_project, settings
    from kedro.framework.startup import bootstrap_project

    from dayzero.pipelines.provenance.config import ConfigLoader

    if is_project(project):
        bootstrap_project(project)
    else:
        configure_project("dayzero")
    if not issubclass(settings.CONFIG_LOADER_CLASS, ConfigLoader):
        raise InputError(
            f"The Kedro project {project} has not adopted dayzero. Its settings.py needs: "
            "from dayzero.settings import CONFIG_LOADER_CLASS, HOOKS, SESSION_CLASS"
        )
    return project


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(arguments: tuple[str, ...]) -> None:
    """Run the pipelines. It takes the options of `kedro run`, and needs no project."""
    project = configure_kedro()
    from dayzero.cli import kedro_run
    from dayzero.lineage.config import get_conf_directory

    parent = click.get_current_context().parent
    defaults = {"conf_source": str(get_conf_directory(project))}
    with kedro_run.run.make_context(
        "run", list(arguments), parent, default_map=defaults
    ) as context:
        kedro_run.run.invoke(context)


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--catalogue", "--catalog", metavar="FILE", help="Default: the one in DIR.")
@options.ratings
@click.option("--comments", metavar="PATH", help="Text that names titles: see `dayzero mine`.")
@options.combine_options(options.columns, options.kind, options.model)
def new(directory: Path, **arguments: Any) -> None:
    """Make DIR a Kedro project for your files. In a project, conf/NAME makes an environment."""
    from dayzero.pipelines.scaffold import create_project

    command = create_project(directory, **arguments)
    click.echo(f"{directory} is ready. Next: {command}", err=True)
