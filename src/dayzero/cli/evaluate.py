"""The command that compares scorers on a team's own ratings."""

from pathlib import Path
from typing import Any

import click

from dayzero.cli import options, recommender_factory


@click.command()
@options.combine_options(options.catalogue, options.ratings, options.kind, options.model)
@click.option(
    "--scorer",
    metavar="NAME",
    multiple=True,
    help="Measure this one, or MODULE:CLASS. May be repeated. Default: the usual ones.",
)
@options.settings
@click.option(
    "--split",
    type=click.Choice(["new_users", "random", "leave_one_out", "by_time", "new_items"]),
    help="Default: new_users, if enough users have several likes.",
)
@click.option("--cutoff", metavar="DATE", help="Split by time: test on the events from DATE on.")
@click.option("--repeats", is_flag=True, default=None, help="Split by time, and test buying again.")
@click.option("--seed", type=int, help="For the split. Default: 0.")
@click.option("-k", type=click.IntRange(1), help="List length. Default: 10.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    default="dayzero-report.html",
    show_default=True,
)
@options.output
def evaluate(
    catalogue: str | None,
    ratings: str | None,
    load: str | None,
    output_format: str,
    **arguments: Any,
) -> None:
    """Compare the scorers on your ratings, and write a report."""
    from dayzero.runtime.progress import track_progress

    if load is None:
        items, table, parameters = recommender_factory.resolve_tables(catalogue, ratings)
    else:
        recommender_factory.reject_options_with("load", catalogue=catalogue, ratings=ratings)
        items, table, parameters = _load_saved_tables(Path(load), arguments)
    if table is None:
        raise click.UsageError("Nothing can be measured without --ratings.")
    with track_progress("Evaluating"):
        from dayzero.report import evaluation

        arguments = recommender_factory.apply_project_defaults(
            arguments, parameters, uses_index=True
        )
        results = evaluation.evaluate(items, table, **arguments)
    metrics = results.summary
    if output_format == "table":
        metrics = metrics[metrics["metric"].str.match("MAP@1$|.*nDCG")]
    options.print_table(metrics, output_format)
    click.echo(f"\n{results.verdict}\n", err=output_format != "table")
    click.echo(f"The report is at {arguments['report']}", err=True)


def _load_saved_tables(path: Path, arguments: dict[str, Any]) -> recommender_factory.InputTables:
    """Return the data saved at `path`, and put its scorer in `arguments` if they name none."""
    from dayzero.recommending import saved
    from dayzero.scorers.registry import get_scorer_name

    if arguments["scorer"]:
        data = saved.read_data(path)
    else:
        data, fitted, _ = saved.read_recommender(path)
        arguments["scorer"] = [get_scorer_name(type(fitted.scorer))]
        arguments["settings"] = fitted.scorer.model_dump() | arguments["settings"]
    liked_from = data.input_config.fitted_from or None
    return recommender_factory.InputTables(
        data.catalogue, data.log, {"ingestion": {"liked_from": liked_from}}
    )
