"""Options that several commands share."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    import pandas as pd


F = TypeVar("F", bound=Callable[..., Any])


def combine_options(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that adds `options` to a command, in that order."""

    def add_options(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _parse_settings(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for key, equals, _ in pairs:
        if not equals:
            raise click.BadParameter(f"{key!r} is not KEY=VALUE.")
    return {key.strip(): value for key, _, value in pairs}


def _parse_columns(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for text in texts:
        ((column, name),) = _parse_settings(context, option, (text,)).items()
        names.setdefault(column, []).append(name)
    return names


def _parse_events(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    try:
        return {
            name: float(weight) for name, weight in _parse_settings(context, option, texts).items()
        }
    except ValueError:
        raise click.BadParameter("A weight is a number, as in purchase=5.") from None


def _split_numbers[N](
    option: click.Parameter, texts: tuple[str, ...], parse: Callable[[str], N]
) -> list[tuple[str, N]]:
    """Split each of `texts` at its last `=`, since a condition or an id may have one too."""
    pairs = []
    for text in texts:
        key, equals, number = text.rpartition("=")
        try:
            pairs.append((key.strip(), parse(number if equals else "")))
        except ValueError:
            raise click.BadParameter(f"{text!r} is not {option.metavar}.") from None
    return pairs


def _parse_pins(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[dict[str, Any]]:
    return [{"item_id": key, "rank": rank} for key, rank in _split_numbers(option, texts, int)]


def _parse_boosts(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[dict[str, Any]]:
    return [{"where": key, "factor": x} for key, x in _split_numbers(option, texts, float)]


def _parse_caps(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, int]:
    return dict(_split_numbers(option, texts, int))


def _parse_years(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[int | None, int | None] | None:
    if text is None:
        return None
    span = re.fullmatch(r"(\d{1,4})?(?: ?([-–]) ?(\d{1,4})?)?", text.strip())
    if not span or not (span[1] or span[3]):
        raise click.BadParameter(f"{text!r} is not like 1990-1999, 1990-, -1999 or 1995.")
    first, last = (int(year) if year else None for year in (span[1], span[3 if span[2] else 1]))
    if first and last and first > last:
        raise click.BadParameter(f"{text!r} ends before it starts.")
    return first, last


columns = click.option(
    "--column",
    "columns",
    metavar="OURS=YOURS",
    multiple=True,
    callback=_parse_columns,
    help="Name a column, as in item_id=sku, or give its position from 1. May be repeated.",
)
_catalogue = click.option(
    "--catalogue",
    "--catalog",
    metavar="FILE",
    help="item_id,title[,year,genres,creator], a list of titles, or a MovieLens archive. "
    "Default: the project's latest run, else the demo data.",
)
_load = click.option(
    "--load", metavar="FILE", help="A saved recommender, in place of --catalogue and --ratings."
)
catalogue = combine_options(_catalogue, _load, columns)
environment = click.option("--env", "environment", metavar="NAME", help="The Kedro environment.")
ratings = combine_options(
    click.option(
        "--ratings", metavar="FILE", help="user_id,item_id[,rating,event,count,timestamp]"
    ),
    click.option(
        "--event",
        "events",
        metavar="NAME=WEIGHT",
        multiple=True,
        callback=_parse_events,
        help="What a type of event is worth, as in purchase=5 or scroll=0. May be repeated.",
    ),
    click.option(
        "--liked-from",
        type=float,
        metavar="RATING",
        help="The lowest like. Default: 4 of 5, 8 of 10.",
    ),
)
kind = click.option("--kind", metavar="NOUN", help="What the items are: movies (default), books...")
model = click.option("--model", metavar="NAME_OR_FOLDER", help="The language model.")
prompt = click.option("--prompt", metavar="TEMPLATE", help="Like 'Movies like {history}, {item},'.")
settings = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="A setting of the scorer. May be repeated.",
)
filters = combine_options(
    click.option("--candidates", metavar="FILE", help="Rank only these: [user_id,]item_id"),
    click.option("--genre", multiple=True, help="Keep this genre. May be repeated."),
    click.option("--years", metavar="A-B", callback=_parse_years, help="Keep these years."),
    click.option(
        "--where",
        metavar="CONDITION",
        multiple=True,
        help="Keep the items with price<20, colour=red,blue or brand!=Acme. May be repeated.",
    ),
    click.option("--show", metavar="COLUMN", multiple=True, help="Add a column of the catalogue."),
    click.option(
        "--repeats", is_flag=True, default=None, help="Items from the history may come back."
    ),
    click.option(
        "--exclude", metavar="TITLE", multiple=True, help="An item to omit. May be repeated."
    ),
    click.option("--fame", type=click.FloatRange(-1, 1), help="From obscure to famous."),
    click.option("--variety", type=click.FloatRange(0, 1), help="Avoid near repeats."),
    click.option("-k", type=click.IntRange(1), help="List length. Default: 10."),
    click.option("--offset", type=click.IntRange(0), help="Skip this many items, for paging."),
)
rules = combine_options(
    click.option(
        "--scenario",
        metavar="NAME",
        help="for_you, similar, cart, buy_again, trending, new, or one of --scenarios or --store.",
    ),
    click.option("--scenarios", metavar="FILE", help="A YAML file of scenarios."),
    click.option(
        "--pin",
        metavar="ID=RANK",
        multiple=True,
        callback=_parse_pins,
        help="Put an item at a rank, if it passes the filters. May be repeated.",
    ),
    click.option(
        "--boost",
        metavar="CONDITION=FACTOR",
        multiple=True,
        callback=_parse_boosts,
        help="Make items that many times as likely, as in 'margin>0.4=2'. May be repeated.",
    ),
    click.option(
        "--max-per",
        metavar="COLUMN=COUNT",
        multiple=True,
        callback=_parse_caps,
        help="At most that many for each value, as in brand=2. May be repeated.",
    ),
)
output = click.option(
    "--format", "output_format", type=click.Choice(["table", "csv", "json"], False), default="table"
)
output_file = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)


def print_table(table: pd.DataFrame, output_format: str) -> None:
    """Write `table` to standard output in the format `output_format`."""
    from dayzero.runtime.output import FORMATTERS
    from dayzero.runtime.progress import track_progress

    with track_progress("Writing"):
        text = FORMATTERS[output_format](table)
    # Programs get UTF-8 whatever the locale. A terminal gets what it can show.
    encoding = sys.stdout.encoding if output_format == "table" else "utf-8"
    click.echo(text.encode(encoding or "utf-8", errors="replace"), nl=False)
