"""The files of MovieLens 100K, 1M and 10M, which have no header. Later ones are plain CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from dayzero.readers.batches import RowBatch, SourceTable
from dayzero.readers.formats.delimited import Dialect
from dayzero.readers.unpacking import SourceFile

_HEADERS = {
    r"movies\.dat": ["item_id", "title", "genres"],
    r"ratings\.dat|u\.data|.*\.(base|test|train)": ["user_id", "item_id", "rating", "timestamp"],
}
# The flags that end each line of u.item, after the one for an unknown genre.
_GENRES_100K = [
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller"),
    *("War", "Western"),
]
_FIRST_FLAG_INDEX = 6


def open_movielens(file: SourceFile, sample: str) -> SourceTable | None:
    """Open `file` if its name and its first lines, `sample`, match MovieLens, else return None."""
    first_line = sample.lstrip().partition("\n")[0]
    if file.name == "u.item":
        return _open_100k_items(file)
    for pattern, header in _HEADERS.items():
        if re.fullmatch(pattern, file.name) and re.match(r"\S*\d\S*?(::|\t)", first_line):
            dialect = Dialect("::" if "::" in first_line else "\t", len(header), file.source, False)
            return SourceTable(
                file.source, header, partial(dialect.read_batches, file, first_line=1), "line"
            )
    return None


def _open_100k_items(file: SourceFile) -> SourceTable:
    dialect = Dialect("|", _FIRST_FLAG_INDEX + len(_GENRES_100K), file.source, quoting=False)

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        for rows in dialect.read_batches(file, range(dialect.width), 1):
            flags = [
                pc.equal(rows.cells[index], "1")
                for index in range(_FIRST_FLAG_INDEX, dialect.width)
            ]
            names = [pc.if_else(f, f"{g}|", "") for f, g in zip(flags, _GENRES_100K, strict=True)]
            cells = rows.cells | {2: pc.binary_join_element_wise(*names, "")}
            yield replace(rows, cells={index: cells[index] for index in indices})

    return SourceTable(file.source, _HEADERS[r"movies\.dat"], read_batches, "line")
