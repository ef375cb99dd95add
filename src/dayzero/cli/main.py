"""The entry point."""

import atexit
import gc
import sys

import click

from dayzero import __version__
from dayzero.cli.evaluate import evaluate
from dayzero.cli.history import compare, lineage, prune, runs
from dayzero.cli.messages import configure_logging, report_errors
from dayzero.cli.mine import mine
from dayzero.cli.project import new, run
from dayzero.cli.recommend import complete, fit, recommend, search, similar, starters
from dayzero.cli.scenarios import scenarios
from dayzero.cli.service import backup, restore, serve, sync
from dayzero.cli.sharing import graph, handoff


@click.group(
    "dayzero",
    commands=[
        *(recommend, similar, search, starters, complete, evaluate, mine, fit),
        *(serve, sync, backup, restore, scenarios),
        *(new, run, runs, lineage, compare, prune, handoff, graph),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context) -> None:
    """A recommender that works before anyone has rated anything."""
    # Importing pandas makes many objects and no garbage. Collection costs a tenth of a command.
    gc.set_threshold(200_000)
    atexit.register(_skip_final_collection)
    configure_logging()
    context.with_resource(report_errors())


def _skip_final_collection() -> None:
    """Except under Triton, which torch may import: it reports uncollected objects as leaks."""
    (gc.unfreeze if "triton" in sys.modules else gc.freeze)()
