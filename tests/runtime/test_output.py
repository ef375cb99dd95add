import json

import pandas as pd

from dayzero.runtime.output import format_aligned_table, format_json


def test_json_has_null_for_what_is_not_a_finite_number():
    table = pd.DataFrame({"title": ["Amélie", None, "Up"], "score": [float("-inf"), None, 1.5]})
    text = format_json(table.assign(added=pd.Timestamp("2020-01-02", tz="UTC")))
    assert text.startswith('[{"title":"Amélie","score":null,"added":"2020-01-02T00:00:00+00:00"}')
    assert [row["score"] for row in json.loads(text)] == [None, None, 1.5]


def test_columns_line_up_after_wide_letters_and_accents():
    table = pd.DataFrame({"title": ["東京物語", "Ame\u0301lie"], "n": [1, 2]})
    assert format_aligned_table(table).splitlines() == [
        "title     n",
        "東京物語  1",
        "Ame\u0301lie    2",
    ]
