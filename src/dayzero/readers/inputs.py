"""Reading a catalogue and its event log in one call."""

from dayzero.data.catalogue import Catalogue
from dayzero.data.event_types import EventWeights
from dayzero.errors import NotFoundError
from dayzero.readers.columns import ColumnNames
from dayzero.readers.formats.sources import Source, open_table
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import RATINGS_SCHEMA, ParsedLog, read_ratings


def read_inputs(
    catalogue: Source | Catalogue,
    ratings: Source | None,
    column_names: ColumnNames | None = None,
    events: EventWeights | None = None,
    with_outcomes: bool = False,
) -> tuple[Catalogue, ParsedLog | None]:
    """Return the catalogue and the event log. One error lists the columns that either one lacks.

    Args:
        catalogue: The source of the items, or a catalogue that is already read.
        ratings: The source of the events, or None for no log.
        column_names: The user's column name or position for each role.
        events: The user's weight for each event type.
        with_outcomes: As in `read_ratings`.
    """
    try:
        items = (
            catalogue
            if isinstance(catalogue, Catalogue)
            else read_catalogue(catalogue, column_names)
        )
    except NotFoundError as error:
        raise NotFoundError(f"{error}{_describe_missing_columns(ratings, column_names)}") from None
    if ratings is None:
        return items, None
    return items, read_ratings(ratings, items, column_names, events, with_outcomes)


def _describe_missing_columns(ratings: Source | None, column_names: ColumnNames | None) -> str:
    schema = RATINGS_SCHEMA.apply_overrides(column_names)
    try:
        if ratings is not None:
            with open_table(ratings, schema) as table:
                schema.locate_roles(table)
    except NotFoundError as error:
        return f" {error}"
    return ""
