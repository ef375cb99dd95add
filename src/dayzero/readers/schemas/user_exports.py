"""Reading one user's history from a Letterboxd, IMDb, Goodreads or StoryGraph export."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from dayzero.data import values
from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.normalisation import normalise_name
from dayzero.data.ratings import MAX_HISTORY_LENGTH, History
from dayzero.data.scales import RatingScale, classify_ratings
from dayzero.data.title_matching import TitleMatcher
from dayzero.data.titles import MAX_TITLE_LENGTH, TITLE_TOO_LONG_MESSAGE, clean_title, unescape_html
from dayzero.errors import InputError, NotFoundError
from dayzero.readers.column_names import DEFAULT_ALIASES
from dayzero.readers.columns import ColumnNames, TableSchema
from dayzero.readers.formats.sources import Source, get_source_path
from dayzero.readers.schemas.feedback import may_be_feedback, reject_unassigned_feedback
from dayzero.readers.schemas.sheets import InputSheet, read_sheet
from dayzero.readers.unpacking import is_archive

logger = logging.getLogger(__name__)

_EXPORT_ROLES = ("letterboxd_uri", "title_type", "shelf")  # columns that only an export has
_EXPORT_SCHEMA = TableSchema(
    "export",
    ("title",),
    ("rating", "year", "other_titles", "creator", *_EXPORT_ROLES, "list_position"),
    aliases={
        "title": "title name titel titre titulo",
        "rating": f"yourrating myrating {DEFAULT_ALIASES['rating']}",
        "year": "originalpublicationyear year jahr annee ano",
    },
    file_names=("ratings",),
    list_role="title",
    is_strict=False,
)
# IMDb writes a title's type in the account's language.
_NON_FILM_TYPE = re.compile(r"seri|episod|folge|game|spiel|jeu|juego|gioco|jogo|podcast|сериал")
_UNREAD_SHELVES = ("toread", "wanttoread")


def read_export(
    source: Source,
    catalogue: Catalogue,
    max_rating: float,
    liked_from: float | None,
    column_names: ColumnNames | None = None,
) -> History:
    """Return the history of every catalogue item that the user has watched or read.

    Args:
        source: The export, or a list of titles.
        catalogue: The items to match the titles against.
        max_rating: The top of the scale to which the ratings are converted.
        liked_from: The lowest liked rating on the export's scale, or None for its default.
        column_names: The user's column name or position for each role.
    """
    schema, matcher = _EXPORT_SCHEMA.apply_overrides(column_names), TitleMatcher(catalogue)
    sheets = _read_sheets(source, schema)
    ratings_by_item, liked_items, matched_by_label = (
        dict[int, float](),
        list[int](),
        dict[str, bool](),
    )
    scale = RatingScale(0, 5, 4)
    for name, sheet in sheets.items():
        ratings, sheet_scale = _parse_ratings(sheet, schema)
        scale = sheet_scale if name == "ratings" else scale
        for row, label, matched_items in _match_rows(sheet, matcher):
            matched_by_label[label] = bool(matched_items)
            liked_items += matched_items * (name == "films")
            for item in matched_items:  # A diary repeats a film, and its last rating counts.
                ratings_by_item[item] = (
                    ratings_by_item.get(item, np.nan) if np.isnan(ratings[row]) else ratings[row]
                )
    unmatched_labels = [label for label, is_matched in matched_by_label.items() if not is_matched]
    if not ratings_by_item:
        raise InputError(
            f"None of the {len(matched_by_label)} titles in {sheet.table.source} is in the "
            "catalogue."
        )
    items, item_ratings = np.array(list(ratings_by_item)), np.array(list(ratings_by_item.values()))
    liked_from = scale.liked_from if liked_from is None else liked_from
    opinions = np.where(np.isin(items, liked_items), 1, classify_ratings(item_ratings, liked_from))
    like_rules = [f"a rating of {liked_from:g} or more"] * (not np.isnan(item_ratings).all())
    if not (like_rules := like_rules + ["a heart"] * bool(liked_items)):
        opinions[:] = 1

    for sheet in sheets.values():
        sheet.log_summary()
    logger.info("In the export, %s is a like.", " or ".join(like_rules) or "every title")
    logger.info(
        "%d of %d titles matched.",
        len(matched_by_label) - len(unmatched_labels),
        len(matched_by_label),
    )
    if unmatched_labels:
        logger.info("Not matched: %s.", "; ".join(unmatched_labels))
    return History(items, item_ratings * max_rating / scale.top, opinions)


def _read_sheets(source: Source, schema: TableSchema) -> dict[str, InputSheet]:
    """Return the sheets by name. Letterboxd has `watched`, `ratings` and `likes/films.csv`."""
    if (path := get_source_path(source)) is None or not is_archive(path):
        return {"ratings": read_sheet(source, schema, may_be_feedback)}
    sheets: dict[str, InputSheet] = {}
    for name in ("watched", "ratings", "films"):
        with suppress(NotFoundError):
            sheet = read_sheet(source, replace(schema, file_names=(name,)), may_be_feedback)
            # A zip of one file gives that file under any name.
            has_name = PurePath(sheet.table.source).stem.lower() == name
            sheets |= {name: sheet} if has_name else {}
    return sheets or {"ratings": read_sheet(source, schema, may_be_feedback)}


def _parse_ratings(sheet: InputSheet, schema: TableSchema) -> tuple[Floats, RatingScale]:
    """Return the ratings and their scale, and drop the rows that are not yet watched or read."""
    sheet.reject_rows(sheet["title"].str.len() > MAX_TITLE_LENGTH, "title", TITLE_TOO_LONG_MESSAGE)
    is_past_limit = np.arange(len(sheet.row_mask)) >= MAX_HISTORY_LENGTH
    sheet.reject_rows(
        is_past_limit, "title", f"is past the limit of {MAX_HISTORY_LENGTH:,} entries"
    )
    sheet.drop_invalid_rows(sheet["title"] == "", "title", "is empty")
    is_known_export = any(role in sheet for role in _EXPORT_ROLES)
    if "rating" not in sheet and not is_known_export and not sheet.table.is_list:
        reject_unassigned_feedback(sheet, schema)
        if not schema.is_disabled("rating"):
            raise InputError(
                f"{sheet.table.source} is not a Letterboxd, IMDb or Goodreads export, nor a list "
                "of titles. Name its rating with --column rating=NAME, or give --column rating= "
                "if every row is a like."
            )
    ratings = sheet.parse_numbers("rating", values.parse_ratings, "a number")
    ratings[ratings == 0] = np.nan if is_known_export else 0  # Goodreads writes 0 for no rating.
    default_scale = RatingScale(0, 10, 8) if "title_type" in sheet else RatingScale(0, 5, 4)
    scale = default_scale if is_known_export else RatingScale.from_ratings(ratings)
    sheet.warn_rows(scale.find_outliers(ratings), "rating", "is off the scale", "left blank")
    ratings[scale.find_outliers(ratings) | np.isin(ratings, scale.unrated)] = np.nan

    # IMDb numbers the rows of a watchlist. Letterboxd's differs from `watched` in its name alone.
    is_watchlist = "title_type" in sheet and "list_position" in sheet
    is_watchlist |= "watchlist" in normalise_name(PurePath(sheet.table.source).name)
    is_unseen = (is_watchlist & np.isnan(ratings)) | sheet["shelf"].map(normalise_name).isin(
        _UNREAD_SHELVES
    )
    if not (sheet.row_mask & ~is_unseen).any():
        raise InputError(
            f"{sheet.table.source} is a watchlist: none of it has been seen yet, so it shows no "
            "likes. Give the export of the ratings."
        )
    sheet.skip_rows(is_unseen, "title", "has not been seen or read yet")
    return ratings, scale


def _match_rows(sheet: InputSheet, matcher: TitleMatcher) -> Iterator[tuple[int, str, list[int]]]:
    """Yield each row's index, its label and the catalogue items that it matches."""
    years = sheet.parse_numbers("year", values.parse_years, "a year")
    titles, original_titles, types = (
        sheet[c].tolist() for c in ("title", "other_titles", "title_type")
    )
    authors = sheet["creator" if "shelf" in sheet else "shelf"].tolist()
    for row in np.flatnonzero(sheet.row_mask).tolist():
        title = unescape_html(titles[row])
        has_year = not np.isnan(years[row]) and years[row] != 0
        year = int(years[row]) if has_year else clean_title(title).year
        names = [title, original_titles[row] or title]
        is_film = not _NON_FILM_TYPE.search(normalise_name(types[row]))
        items = matcher.match_entry(names, year, authors[row].partition(",")[0]) if is_film else []
        yield row, f"{title} ({year})" if has_year else title, items
