"""The commands that make lists, and the one that saves a recommender for them."""

from pathlib import Path
from typing import Any

import click

from dayzero.cli import options, recommender_factory
from dayzero.scorers.registry import build_scorer

_list_options = options.combine_options(
    recommender_factory.recommender_options,
    click.option(
        "--store",
        "address",
        metavar="PATH_OR_URL",
        help="A service's store, with its model, stock and scenarios, in place of the files.",
    ),
    options.filters,
    options.rules,
    options.output,
)


def _print_lists(
    method_name: str, output_format: str, address: str | None, **arguments: Any
) -> None:
    from dayzero.engine.request import ANONYMOUS_USER_ID
    from dayzero.runtime.progress import track_progress

    with track_progress("Recommending"):
        inputs = {
            name: arguments.pop(name) for name in recommender_factory.RECOMMENDER_OPTION_NAMES
        }
        with recommender_factory.open_recommender(address, **inputs) as recommender:
            table = getattr(recommender, method_name)(**arguments)
    table = table.astype({"user_id": "str", "item_id": "str"})
    if output_format == "table" and (table["user_id"] == ANONYMOUS_USER_ID).all():
        table = table.drop(columns="user_id")
    options.print_table(table, output_format)


@click.command()
@click.argument("titles", metavar="[TITLE]...", nargs=-1)
@click.option("--dislike", "dislikes", metavar="TITLE", multiple=True, help="May be repeated.")
@click.option(
    "--as-text", is_flag=True, help="Let the model read a title that is not in the catalogue."
)
@click.option(
    "--from", "export", metavar="FILE", help="A Letterboxd, IMDb, Goodreads or StoryGraph export."
)
@click.option("--histories", metavar="FILE", help="For many users: user_id,item_id[,rating]")
@click.option(
    "--user", metavar="ID", multiple=True, help="For a user in the ratings, beside any titles."
)
@click.option("--all-users", is_flag=True, help="For every user in the ratings.")
@_list_options
@click.option(
    "--explain", is_flag=True, default=None, help="Name the liked titles behind each item."
)
def recommend(user: tuple[str, ...], **arguments: Any) -> None:
    """Recommend from titles that a user likes."""
    _print_lists("recommend", user=user or None, **arguments)


@click.command()
@click.argument("title", metavar="TITLE...", nargs=-1, required=True)
@_list_options
def similar(**arguments: Any) -> None:
    """List the items most like one title, or several such as a cart."""
    _print_lists("similar", **arguments)


@click.command()
@click.argument("text", metavar="TEXT...", nargs=-1, required=True)
@_list_options
def search(text: tuple[str, ...], **arguments: Any) -> None:
    """List the items that best match free text, such as "a gift for a gardener"."""
    _print_lists("search", text=" ".join(text), **arguments)


@click.command()
@_list_options
def starters(**arguments: Any) -> None:
    """List the items to ask a new user about."""
    _print_lists("starters", **arguments)


@click.command()
@click.argument("titles", metavar="[TITLE]...", nargs=-1)
@options.combine_options(
    options.catalogue, options.kind, options.model, options.prompt, options.settings
)
@click.option("--tokens", type=click.IntRange(1, 256), default=32, show_default=True)
@options.output
def complete(
    titles: tuple[str, ...],
    catalogue: str | None,
    load: str | None,
    columns: dict[str, list[str]],
    settings: dict[str, str],
    tokens: int,
    output_format: str,
    **overrides: str | None,
) -> None:
    """Let the model continue the titles, and look up what it names."""
    from dayzero.data.ratings import History
    from dayzero.scorers.likelihood import completion

    scorer_settings = build_scorer("likelihood", settings, **overrides).model_dump()
    items = recommender_factory.load_catalogue(catalogue, load, columns)
    history = History.of([items.resolve_item(title) for title in titles])
    table = completion.generate_completions(items, [history], scorer_settings, tokens).drop(
        columns="user_id"
    )
    match_count = (table["item_id"] != "").sum()
    click.echo(f"{match_count} of the {len(table)} entries are in the catalogue.", err=True)
    options.print_table(table, output_format)


@click.command()
@recommender_factory.recommender_options
@options.output_file
def fit(output: Path, **arguments: Any) -> None:
    """Fit a recommender and save it, for --load."""
    from dayzero.runtime.files import check_output

    recommender = recommender_factory.build_recommender(**arguments)
    check_output(output)
    if arguments["load"]:
        recommender.refit()
    recommender.save(output)
    click.echo(f"The recommender is saved at {output}", err=True)
