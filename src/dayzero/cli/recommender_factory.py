"""From a command's options to its data and its recommender."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dayzero.cli import options
from dayzero.scorers.registry import SCORERS

if TYPE_CHECKING:
    from dayzero.data.catalogue import Catalogue
    from dayzero.readers.formats.sources import Source
    from dayzero.recommender import Recommender

RECOMMENDER_OPTION_NAMES = (
    *("catalogue", "ratings", "load", "columns", "events", "liked_from"),
    *("scorer", "settings", "kind", "model", "prompt"),
)
recommender_options = options.combine_options(
    options.catalogue,
    options.ratings,
    options.kind,
    click.option(
        "--scorer", metavar="NAME", help=f"{', '.join(SCORERS)} or MODULE:CLASS. Default: auto."
    ),
    options.settings,
    options.model,
    options.prompt,
)


def build_recommender(
    catalogue: str | None, ratings: str | None, load: str | None, **arguments: Any
) -> Recommender:
    """Return a recommender that is fitted lazily, so that an invalid request fails at once.

    Args:
        catalogue: The path of the catalogue.
        ratings: The path of the ratings.
        load: The path of a saved recommender, in place of both.
        arguments: The other keyword arguments of `Recommender`.
    """
    from dayzero.recommender import Recommender

    if load is not None:
        scorer = arguments.pop("scorer")
        reject_options_with("load", catalogue=catalogue, ratings=ratings, **arguments)
        return Recommender.load(load, scorer)
    arguments["scorer"] = arguments["scorer"] or "auto"
    items, ratings_table, parameters = resolve_tables(catalogue, ratings)
    uses_index = arguments["scorer"].lower() in ("auto", "index") and not arguments["prompt"]
    return Recommender(
        items, ratings_table, **apply_project_defaults(arguments, parameters, uses_index), lazy=True
    )


@contextmanager
def open_recommender(address: str | None, **arguments: Any) -> Iterator[Recommender]:
    """Yield the recommender of the store at `address`, or else `build_recommender(**arguments)`."""
    if address is None:
        yield build_recommender(**arguments)
        return
    from dayzero.service.store.store import Store
    from dayzero.service.store_recommender import StoreRecommender

    scorer = arguments.pop("scorer")
    reject_options_with("store", **arguments)
    with closing(Store(address)) as store:
        yield StoreRecommender.from_store(store, scorer)


class InputTables(NamedTuple):
    """The tables of a command."""

    catalogue: Source | Catalogue
    ratings: Source | None
    parameters: dict[str, Any]  # of the project that supplied them, if one did


def resolve_tables(catalogue: str | None, ratings: str | None = None) -> InputTables:
    """Return the files `catalogue` and `ratings`, else the latest run's tables, else the demo's."""
    if catalogue is not None:
        return InputTables(catalogue, ratings, {})
    from dayzero.data.catalogue import Catalogue
    from dayzero.lineage.latest import load_latest_ingestion
    from dayzero.readers import demo

    items: Source | Catalogue
    if latest := load_latest_ingestion():
        store, catalogue_table, table, parameters = latest
        items = Catalogue(catalogue_table)
        origin = f"the latest run, in the {store.environment} environment"
    else:
        (items, table), parameters = demo.load_demo_tables(), {}
        origin = f"the demo: {demo.RATINGS_ORIGIN}"
    click.echo(f"Using the data of {origin}.", err=True)
    return InputTables(items, ratings or (table if len(table) else None), parameters)


def apply_project_defaults(
    arguments: dict[str, Any], parameters: dict[str, Any], uses_index: bool
) -> dict[str, Any]:
    """Return `arguments` with the kind, the like threshold and the index settings of a project.

    Args:
        arguments: The command's arguments, in which None stands for the default.
        parameters: The parameters of the project whose data is used.
        uses_index: Whether the scorer takes the index's model and settings.
    """
    index_settings = parameters.get("lm_scoring", {}).get("index", {})
    defaults = {
        "kind": index_settings.get("kind"),
        "model": index_settings.get("model") if uses_index else None,
    }
    defaults["liked_from"] = parameters.get("ingestion", {}).get("liked_from")
    if uses_index and "settings" in arguments:
        settings = {name: value for name, value in index_settings.items() if name not in defaults}
        arguments = arguments | {"settings": settings | arguments["settings"]}
    return {
        name: defaults.get(name) if value is None else value for name, value in arguments.items()
    }


def reject_options_with(option: str, **arguments: Any) -> None:
    """Raise a usage error if any of `arguments` is set, since `option` supplies them."""
    flags = {"settings": "set", "columns": "column", "events": "event", "liked_from": "liked-from"}
    for name in (name for name, value in arguments.items() if value not in (None, {})):
        raise click.UsageError(
            f"--{option} gives what --{flags.get(name, name)} would. Leave one out."
        )


def load_catalogue(
    catalogue: str | None, load: str | None, columns: dict[str, list[str]]
) -> Catalogue:
    """Return the catalogue of the file `catalogue`, under `columns`, or of the saved `load`."""
    from dayzero.readers.inputs import read_inputs

    if load is None:
        return read_inputs(resolve_tables(catalogue).catalogue, None, columns)[0]
    from dayzero.recommending import saved

    reject_options_with("load", catalogue=catalogue)
    return saved.read_data(Path(load)).catalogue
