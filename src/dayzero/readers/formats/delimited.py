"""Delimited text such as CSV, and plain lists with one value per line."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import islice
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dayzero.data.normalisation import normalise_name
from dayzero.errors import InputError
from dayzero.readers.batches import HEADER_SEARCH_ROWS, RowBatch, SourceTable
from dayzero.readers.columns import TableSchema
from dayzero.readers.formats.text import TextBlock, read_blocks
from dayzero.readers.unpacking import SourceFile

_SEPARATORS = ("::", ",", ";", "\t", "|")
_MAX_THREADS = 4  # One thread reads the file, and cannot feed more.
_UNIT_SEPARATOR = "\x1f"  # replaces `::`, since parsers take a single character
# Within a title, a comma has a space after it.
_CELL_BOUNDARY = re.compile(r"[,;|](?! )|\t|::|^\d+ ?[,;|] ")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# A row under any separator: it ends at the first line break outside a quoted cell.
_ROW = re.compile(r'(?:(?<![^\n,;\t|]) *+"(?:[^"]|"")*+"(?=[\n,;\t|])|[^\n])*+\n')
# A line of YAML, INI, SQL, source code, Markdown or a log
_SOURCE_CODE_LINE = re.compile(
    r"^(?:- )?[a-z_][\w.-]*:(?: |$)|^[\w.-]+ ?= ?\S|[;{}]$|^\(.*\),$|^<.*</|^(?:--|#+|//|\|) "
    r"|^\[?\d{4}-\d\d-\d\d[ T]\d\d:"
)
_TOTALS = re.compile(r"\W*(?:grand total|total|sum|summe|gesamt)", re.IGNORECASE)
_TAIL_ROWS = 50  # with which an unterminated last row is compared


def open_delimited(file: SourceFile, schema: TableSchema, sample: str) -> SourceTable:
    """Detect the separator and the header of a text file, skipping any lines above the header.

    Args:
        file: The file.
        schema: The roles whose aliases identify the header.
        sample: The first lines of the file.
    """
    rows_by_line, line_number = {}, 1
    for row in islice(_ROW.finditer(sample), HEADER_SEARCH_ROWS):
        if row[0].strip():
            rows_by_line[line_number] = row[0][:-1]
        line_number += row[0].count("\n")
    if not rows_by_line:
        raise InputError(f"{file.source} is empty.")
    separator, line_number, header, has_header = _detect_layout(rows_by_line, schema)
    if schema.list_role and (len(header) == 1 or not (has_header and schema.match_roles(header))):
        rows = [row.strip() for row in rows_by_line.values()]
        if (
            sum(bool(_SOURCE_CODE_LINE.search(row)) for row in rows) > len(rows) / 2
            and len(header) == 1
        ):
            raise InputError(
                f"{file.source} is neither a table nor a list with one {schema.list_role} on each "
                f"line: it starts with {rows[0][:40]!r}. Save the table as CSV."
            )
        is_first_row = line_number == min(rows_by_line) or normalise_name(header[0]) == "title"
        has_list_header = has_header and schema.has_required_roles(header) and is_first_row
        is_list = has_list_header or (not schema.is_positional and _is_title_list(file, rows))
        if is_list and not any("\n" in row for row in rows):
            return _open_list(
                file,
                header[0] if has_list_header else schema.list_role,
                line_number if has_list_header else 0,
            )
        if len(header) == 1:
            # A list with line breaks in its quoted cells has no separator.
            separator = _UNIT_SEPARATOR
    dialect = Dialect(separator, len(header), file.source)
    first_line = line_number + (rows_by_line[line_number].count("\n") + 1) * has_header
    return SourceTable(
        file.source,
        header,
        lambda indices: dialect.read_batches(file, indices, first_line),
        "line",
        line_number,
        has_header,
    )


def _detect_layout(lines: dict[int, str], schema: TableSchema) -> tuple[str, int, list[str], bool]:
    """Return the separator, the first row's line number and cells, and whether it is a header."""
    splits = {
        separator: {n: _split_line(line, separator) for n, line in lines.items()}
        for separator in (*_SEPARATORS, *([] if schema.list_role else [" "]))
    }

    def score_separator(separator: str) -> tuple[object, ...]:
        line_number, has_header = schema.find_first_row(splits[separator])
        row, widths = splits[separator][line_number], Counter(map(len, splits[separator].values()))
        header_score = schema.score_header(row) if has_header else (False, 0)
        return header_score, len(row) > 1, separator != " ", widths[len(row)], len(row)

    separator = max(splits, key=score_separator)
    line_number, has_header = schema.find_first_row(splits[separator])
    return separator, line_number, splits[separator][line_number], has_header


def _split_line(line: str, separator: str) -> list[str]:
    if separator == "::" or separator not in line:
        return [quoted[1] if (quoted := _QUOTED.fullmatch(c)) else c for c in line.split(separator)]
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _is_title_list(file: SourceFile, lines: list[str]) -> bool:
    """Return whether headerless `lines` are titles rather than rows of cells."""
    suffix = PurePath(file.name).suffix
    unquoted = [line.strip() for line in lines if not _QUOTED.fullmatch(line.strip())]
    if suffix in (".csv", ".tsv"):
        delimited_count = sum(
            any(delimiter in line for delimiter in _SEPARATORS) for line in unquoted
        )
    else:
        delimited_count = sum(bool(_CELL_BOUNDARY.search(line)) for line in unquoted)
    return suffix in ("", ".csv", ".tsv", ".txt", ".list") and delimited_count <= len(lines) / 2


def _open_list(file: SourceFile, name: str, header_line: int) -> SourceTable:
    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        for data, first_line, _ in _skip_to_line(read_blocks(file), header_line + 1):
            lines = (line.strip() for line in data.decode().split("\n"))
            cells = (q[1].replace('""', '"') if (q := _QUOTED.fullmatch(c)) else c for c in lines)
            yield RowBatch.from_values(enumerate(zip(cells), start=first_line), indices)

    return SourceTable(file.source, [name], read_batches, "line", header_line or None, is_list=True)


def _skip_to_line(text_blocks: Iterator[TextBlock], first_line: int) -> Iterator[TextBlock]:
    for block in text_blocks:
        if block.first_line >= first_line:
            yield block
        elif remainder := block.data.split(b"\n", first_line - block.first_line)[-1]:
            yield TextBlock(remainder, first_line, block.is_unterminated)


def _is_truncated_time(cell: str, previous_cells: list[str]) -> bool:
    """Return whether `cell` is a strict prefix of the layout of times in all `previous_cells`."""
    layout, *layouts = (re.sub(r"\d", "0", text) for text in (cell, *previous_cells))
    if not cell or len(layouts) < 3 or len(set(layouts)) > 1 or layout == layouts[0]:
        return False
    is_time = re.match(r"0{10}|0000-00-00|00[./]00[./]0000", layouts[0])
    return bool(is_time) and layouts[0].startswith(layout)


@dataclass(frozen=True)
class Dialect:
    """A parser for rows of `width` cells. Quotes count only if they enclose a whole cell.

    Attributes:
        separator: One character, or `::`.
        width: The number of cells in a row.
        source: The file's name in messages.
        quoting: False treats every quote as text.
    """

    separator: str
    width: int
    source: str
    quoting: bool = True

    def read_batches(
        self, file: SourceFile, indices: Sequence[int], first_line: int
    ) -> Iterator[RowBatch]:
        """Yield a batch for each block of text.

        Args:
            file: The file.
            indices: The columns to read.
            first_line: The line number of the first data row.
        """
        partial_row = TextBlock(b"", 0)  # Its quoted cell continues in the next block.
        previous = b""
        for block, rows in self._parse_blocks(
            _skip_to_line(read_blocks(file), first_line), indices
        ):
            if block.is_unterminated:
                self._check_last_row(previous + block.data, block.first_line)
            previous = block.data
            if partial_row.data:
                block = TextBlock(partial_row.data + block.data, partial_row.first_line)
            elif rows:
                yield rows
                continue
            rows, partial_row = self._parse_with_csv(block, indices, is_last=False)
            yield rows
        if partial_row.data:
            yield self._parse_with_csv(partial_row, indices, is_last=True)[0]

    def _check_last_row(self, tail: bytes, line: int) -> None:
        """Raise if the last row of `tail`, which has no line break, is truncated.

        A complete file may lack that line break too, so the row must differ from the preceding
        ones: it has fewer cells, or only a prefix of a fixed-width last cell such as a time.
        """
        reader = csv.reader(
            StringIO(tail.decode(errors="replace"), newline="\n"),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_MINIMAL if self._is_quoted(TextBlock(tail, line)) else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        try:
            *rows, last = deque(reader, _TAIL_ROWS)
        except csv.Error:
            return  # Reading the rows reports it, with its line.
        if not last or _TOTALS.match(last[0]) or any(len(row) != self.width for row in rows):
            return
        # A single cell with spaces in it is a footer, such as `3 rows selected`.
        if len(last) < self.width and (len(last) > 1 or " " not in last[0]):
            cause = f"has {len(last)} of {self.width} cells"
        elif len(last) == self.width > 1 and _is_truncated_time(
            last[-1], [row[-1] for row in rows]
        ):
            cause = f"ends in the incomplete time {last[-1]!r}"
        else:
            return
        raise InputError(
            f"{self.source}, line {line} {cause} and no line break, so the file is cut off. Export "
            "it again or, if that row is complete, end it with a line break."
        )

    def _parse_blocks(
        self, text_blocks: Iterator[TextBlock], indices: Sequence[int]
    ) -> Iterator[tuple[TextBlock, RowBatch | None]]:
        """Yield each block with its rows, or None if Arrow cannot parse it. Uses a thread pool."""

        def parse_block(block: TextBlock) -> tuple[TextBlock, RowBatch | None]:
            if self.separator == "::":
                block = block._replace(data=block.data.replace(b"::", _UNIT_SEPARATOR.encode()))
            return block, self._parse_with_arrow(block, indices)

        yield from map(parse_block, islice(text_blocks, 2))  # A small file is not worth a thread.
        with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREADS)) as pool:
            pending: deque[Future[tuple[TextBlock, RowBatch | None]]] = deque()
            for block in text_blocks:
                pending.append(pool.submit(parse_block, block))
                if len(pending) > 2 * _MAX_THREADS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    @cached_property
    def _delimiter(self) -> str:
        return _UNIT_SEPARATOR if self.separator == "::" else self.separator

    def _is_quoted(self, block: TextBlock) -> bool:
        return self.quoting and self.separator != "::" and b'"' in block.data

    def _parse_with_arrow(self, block: TextBlock, indices: Sequence[int]) -> RowBatch | None:
        """Parse `block` if each line is one complete row, else return None.

        Arrow is ten times as fast as `csv`, but reports no line numbers and silently drops
        unbalanced quotes.
        """
        delimiter, is_quoted = f"\\x{ord(self._delimiter):02x}", self._is_quoted(block)
        cell_pattern = rf'"(?:[^"\n]|"")*"|[^"{delimiter}\n]*'
        content = pa.scalar(block.data, pa.large_binary())
        block_pattern = rf"^(?:(?:{cell_pattern})[{delimiter}\n])*$"
        if is_quoted and not pc.match_substring_regex(content, block_pattern).as_py():
            return None
        names = [str(index) for index in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block.data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(block.data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=is_quoted and '"',
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[index] for index in indices],
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells = {index: table[names[index]].chunk(0) for index in indices}
        is_blank = pa.scalar(True)
        for column in cells.values():
            is_blank = pc.and_(is_blank, pc.equal(pc.ascii_trim_whitespace(column), ""))
            if not is_blank.true_count:
                return RowBatch(cells, range(block.first_line, block.first_line + len(table)))
        return None

    def _parse_with_csv(
        self, block: TextBlock, indices: Sequence[int], is_last: bool
    ) -> tuple[RowBatch, TextBlock]:
        """Return the rows of `block`, and the lines of a last row that is not complete yet."""
        lines = [f"{line}\n" for line in block.data.decode().split("\n")[:-1]]
        rows, row_errors, consumed_count = [], [], 0
        for index, row, stop in self._split_lines(lines, block, is_last):
            consumed_count = stop
            if len(row) <= self.width or not "".join(row[self.width :]).strip():
                rows.append((block.first_line + index, row + [""] * (self.width - len(row))))
            else:
                cause = f"has {len(row)} cells where {self.width} are expected"
                hint = f"Put quotes around a cell that holds {self.separator!r}"
                row_errors.append((block.first_line + index, f"{cause}. {hint}"))
        partial_row = TextBlock(
            "".join(lines[consumed_count:]).encode(), block.first_line + consumed_count
        )
        return RowBatch.from_values(rows, indices, row_errors), partial_row

    def _split_lines(
        self, lines: list[str], block: TextBlock, is_last: bool
    ) -> Iterator[tuple[int, list[str], int]]:
        """Yield `(start, cells, stop)` for each row, which spans `lines[start:stop]`."""
        index, quoting = 0, csv.QUOTE_MINIMAL if self._is_quoted(block) else csv.QUOTE_NONE
        while (start := index) < len(lines):
            reader = self._create_reader(
                map(lines.__getitem__, range(index, len(lines))), quoting=quoting
            )
            try:
                for row in reader:
                    stop = start + reader.line_num
                    if stop - index > 1 and self._are_separate_rows(lines[index:stop]):
                        break
                    if stop - index == 1 and len(row) > self.width and '\\"' in lines[index]:
                        break
                    yield index, row, stop
                    index = stop
                else:
                    return
            except csv.Error as error:
                if "end of data" in str(error) and not is_last:
                    return
                is_stray_quote = "expected after" in str(error) or '\\"' in lines[index]
                # Tab-separated text often has no quoting.
                if not is_stray_quote and self.separator != "\t":
                    raise InputError(
                        f"{self.source}, line {block.first_line + index}: a quoted cell "
                        f"does not end as it should ({error})."
                    ) from None
            yield index, self._split_irregular_row(lines[index]), index + 1
            index += 1

    def _create_reader(self, lines: Iterator[str], **options: Any) -> Any:
        return csv.reader(
            lines,
            delimiter=self._delimiter,
            skipinitialspace=True,
            strict=True,
            **options,
        )

    def _are_separate_rows(self, lines: list[str]) -> bool:
        """Return whether the `lines` of one quoted cell are rows between two unbalanced quotes."""
        rows = [self._split_irregular_row(line) for line in lines]
        has_ids = all(re.fullmatch(r"\S*\d\S*", row[0]) for row in rows)
        return all(len(row) == self.width for row in rows) and (has_ids or self.separator == "\t")

    def _split_irregular_row(self, line: str) -> list[str]:
        """Split `line` with backslash-escaped quotes, or else with unbalanced quotes as text."""
        if '\\"' in line:
            with suppress(csv.Error):
                row: list[str] = next(
                    self._create_reader(iter([line]), escapechar="\\", doublequote=False)
                )
                if len(row) == self.width:
                    return row
        delimiter = re.escape(self._delimiter)
        cells = re.findall(
            rf'(?: *"((?:[^"]|"")*)" *|([^{delimiter}]*)){delimiter}', line[:-1] + self._delimiter
        )
        return [quoted.replace('""', '"') or bare for quoted, bare in cells]
