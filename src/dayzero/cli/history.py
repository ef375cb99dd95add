"""The commands that list, trace, compare and prune the pipelines' runs."""

import click

from dayzero.cli import options
from dayzero.cli.project import configure_kedro
from dayzero.errors import escape_control_characters

_MAX_METRIC_ROWS = 40


@click.command()
@options.combine_options(options.environment, options.output)
def runs(environment: str | None, output_format: str) -> None:
    """List the runs of the pipelines, newest first."""
    from dayzero.lineage.history import list_runs

    table = list_runs(environment)
    if table.empty:
        click.echo("There are no runs here yet. Start one with `dayzero run`.", err=True)
    if len(table) or output_format != "table":
        options.print_table(table, output_format)


@click.command()
@click.argument("dataset")
@click.option("--run", metavar="RUN", help="As that run had it. Default: the latest version.")
@options.combine_options(options.environment, options.output)
def lineage(dataset: str, run: str | None, environment: str | None, output_format: str) -> None:
    """Trace DATASET back to the raw files."""
    import json

    import pandas as pd

    from dayzero.lineage.history import format_trace, trace_dataset

    rows = trace_dataset(dataset, run, environment)
    if output_format == "csv":
        cells = [
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()} for r in rows
        ]
        options.print_table(pd.DataFrame(cells), output_format)
    else:
        click.echo(
            json.dumps(rows)
            if output_format == "json"
            else escape_control_characters("\n".join(format_trace(rows)))
        )


@click.command()
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@options.combine_options(options.environment, options.output)
def compare(first: str, second: str, environment: str | None, output_format: str) -> None:
    """Show which inputs and parameters of two runs differ, and which metrics moved.

    A RUN is a name from `dayzero runs`, enough of its start, or `latest`.
    """
    from dayzero.lineage.history import compare_runs
    from dayzero.lineage.store import find_run

    table = compare_runs(find_run(first, environment), find_run(second, environment))
    is_metric = table["kind"] == "metric"
    if table.empty or not is_metric.any():
        click.echo("No metric moved." if len(table) else "The two runs do not differ.", err=True)
    if output_format == "table" and is_metric.sum() > _MAX_METRIC_ROWS:
        is_minor = is_metric & ~table["name"].str.contains(r": (?:MAP@1$|nDCG)")
        click.echo(f"{is_minor.sum()} more metrics moved. --format csv lists them all.", err=True)
        table = table[~is_minor]
    if len(table) or output_format != "table":
        options.print_table(table, output_format)


@click.command()
@click.option("--keep", type=click.IntRange(1), required=True, help="Finished runs to keep.")
@click.option("--keep-run", "run_prefixes", metavar="RUN", multiple=True, help="May be repeated.")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@options.combine_options(options.environment, options.output)
def prune(
    keep: int,
    run_prefixes: tuple[str, ...],
    dry_run: bool,
    environment: str | None,
    output_format: str,
) -> None:
    """Remove one environment's old runs, and the versions that no kept run needs."""
    import pandas as pd

    from dayzero.lineage import pruning
    from dayzero.lineage.config import is_project
    from dayzero.lineage.store import RUN_DATASET, LineageStore, find_run

    store = LineageStore.open(environment)
    run_ids = [find_run(prefix, store.environment)[1].run for prefix in run_prefixes]
    removed = pd.DataFrame(
        pruning.prune_store(store, keep, run_ids, dry_run), columns=["dataset", "version"]
    )
    copies = removed[~removed["dataset"].isin([RUN_DATASET, *store.native_datasets])]
    if len(copies) and not dry_run and is_project(store.project):
        configure_kedro()
        from dayzero.pipelines.provenance.catalog_files import remove_kedro_versions

        versions = {str(name): list(rows["version"]) for name, rows in copies.groupby("dataset")}
        remove_kedro_versions(store, versions)
    if len(removed) or output_format != "table":
        options.print_table(removed, output_format)
    verb = "would be" if dry_run else "were"
    click.echo(
        f"{len(removed)} versions and records {verb} removed from {store.environment}.", err=True
    )
