"""`kedro run`, with bad input reported as one message."""

import gc
import logging
from typing import Any

import click
from kedro import runner as runners
from kedro.config import MissingConfigException
from kedro.framework.cli.project import run as kedro_run
from kedro.io import DatasetError
from kedro.utils import load_obj
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dayzero.cli.messages import configure_logging, report_errors
from dayzero.errors import InputError, build_unknown_name_error


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with report_errors(OmegaConfBaseException, YAMLError):
            try:
                return super().parse_args(ctx, args)
            except KeyError, AttributeError, TypeError:  # Kedro does not validate that file.
                raise InputError("The --config file needs a `run:` section of options.") from None


def _run_pipelines(pipeline: str | None, **options: Any) -> Any:
    gc.set_threshold(200_000)  # as in `main`
    configure_logging()
    # Kedro would add its own lines about a failed node, and about resuming from it.
    for logger_name in ("kedro.pipeline.node", "kedro.runner"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    options["pipelines"] = [*options["pipelines"], *([pipeline] if pipeline else [])]
    with report_errors(DatasetError, MissingConfigException, OmegaConfBaseException, YAMLError):
        _check_runner(options["runner"] or "SequentialRunner", options["runner_params"])
        assert kedro_run.callback
        return kedro_run.callback(pipeline=None, **options)


def _check_runner(name: str, settings: dict[str, Any]) -> None:
    try:
        runner_type = load_obj(name, runners.__name__)
    except AttributeError, ImportError, ValueError:
        runner_type = None
    if not (isinstance(runner_type, type) and issubclass(runner_type, runners.AbstractRunner)):
        raise build_unknown_name_error("runner", name, ["SequentialRunner", "ThreadRunner"])
    try:
        runner_type(**settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot start with these --runner-params: {error}.") from None


run = _RunCommand("run", callback=_run_pipelines, params=kedro_run.params, help=kedro_run.help)
cli = click.Group("dayzero", [run])
