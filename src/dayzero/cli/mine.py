"""The command that mines comments."""

from typing import Any

import click

from dayzero.cli import options, recommender_factory

_TABLE_ROW_COUNT = 25


@click.command()
@click.argument("comments", nargs=-1, required=True)
@options.combine_options(options.catalogue, options.kind)
@click.option("--subreddit", "subreddits", multiple=True, help="Read only this. May be repeated.")
@click.option(
    "--top", type=click.IntRange(1), help="Patterns to show. Default: 1000, 25 as a table."
)
@click.option("--workers", type=click.IntRange(1), help="Default: one for each core.")
@options.output
def mine(
    comments: tuple[str, ...],
    catalogue: str | None,
    load: str | None,
    columns: dict[str, list[str]],
    output_format: str,
    **arguments: Any,
) -> None:
    """Count the patterns in which COMMENTS name titles.

    COMMENTS are JSON Lines or CSV files, plain or packed as .zst, .gz, .xz or .bz2, or Parquet
    files, or SQLite databases, or directories of them.
    """
    from dayzero.mining import corpus
    from dayzero.readers.schemas.comments import list_comment_files

    arguments["top"] = arguments["top"] or (_TABLE_ROW_COUNT if output_format == "table" else None)
    overrides = {name: value for name, value in arguments.items() if value}
    settings = corpus.MiningSettings.parse(overrides, "Mining")
    files = list_comment_files(comments)
    result = corpus.mine_corpus(
        files, recommender_factory.load_catalogue(catalogue, load, columns), settings, columns
    )
    options.print_table(result.patterns, output_format)
