"""Decoding a block of flat JSON Lines in one call equals decoding it line by line."""

from unittest.mock import patch

from hypothesis import example, given
from hypothesis import strategies as st

from dayzero.readers.batches import convert_records
from dayzero.readers.formats import json_records
from dayzero.readers.formats.nested_fields import RecordFlattener
from dayzero.readers.formats.text import TextBlock
from dayzero.readers.schemas.interactions import RATINGS_SCHEMA

FLAT_LINES = ['{"user": 7, "item": "a"}', '{"item": 1.50, "user": true}', '{"user": NaN} ', "{}"]
OTHER_LINES = ['{"user": "a', '{b"}', '{"user": 1}, 5', '{"user": 1},', '{"item": {"id": 2}}', ""]


def parse_lines(lines):
    block = TextBlock("".join(f"{line}\n" for line in lines).encode(), 3)
    chunk = json_records._parse_lines(block, RecordFlattener(RATINGS_SCHEMA))
    batch = convert_records(chunk, {0: "user", 1: "item", 2: "item.id"})
    return batch.cells, batch.line_numbers, batch.row_errors


@given(st.lists(st.sampled_from(FLAT_LINES + OTHER_LINES), min_size=1, max_size=4))
@example(FLAT_LINES)
@example(OTHER_LINES[:3])
def test_block_decoding_equals_line_decoding(lines):
    with patch.object(json_records, "_decode_flat_lines", return_value=None):
        expected = parse_lines(lines)
    assert parse_lines(lines) == expected


def test_flat_lines_are_decoded_in_one_call():
    assert json_records._decode_flat_lines('{"a": 1.50}\n{}\n') == [{"a": "1.50"}, {}]
