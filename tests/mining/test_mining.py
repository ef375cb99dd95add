import bz2
import gzip
import json
import lzma
import runpy
import sqlite3
import zipfile
from collections import Counter
from compression import zstd
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_catalogue

from dayzero import InputError
from dayzero.mining.aliases import TitleAliases
from dayzero.mining.corpus import MiningSettings, join_comments, mine_corpus
from dayzero.mining.mentions import TitleFinder
from dayzero.mining.ngrams import count_ngrams
from dayzero.mining.prompts import build_prompts
from dayzero.readers.schemas import comments

BODIES = [
    "Movies like Alien, Heat, The Matrix are my thing 🎬",
    "[deleted]",
    "I rewatched *Toy Story* and Toy Story 2 today.\nIt was great, and up to her.",
    "[removed]",
    "Movies like [Psycho (1960)](http://example.com/a_(b)) &amp;amp; <m> stuff",
]
RECORDS = [{"body": b, "subreddit": s, "score": 1} for s in ("movies", "news") * 20 for b in BODIES]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()


def mine_file(path, **settings):
    return mine_corpus([path], build_catalogue(), MiningSettings(**{"workers": 1} | settings))


@pytest.fixture(scope="module")
def finder():
    return TitleFinder(TitleAliases.from_catalogue(build_catalogue()))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("comments") / "plain.jsonl"
    path.write_bytes(LINES)
    return mine_file(path)


@pytest.mark.parametrize(
    ("body", "titles"),
    [
        ("It was hot, so I turned up the heat for her. Up we went.", []),
        ("Her dog ate it and Alien Ant Farm played on.", []),
        ("Movies like It, Up and Her", ["It", "Up", "Her"]),
        ("Heat and Alien are the best.", ["Heat", "Alien"]),
        ("I saw Toy Story 2 and loved it", ["Toy Story 2"]),
        ("Nothing beats **Heat** for me", ["Heat"]),
        ("so Up (2009) made me cry", ["Up (2009)"]),
        ("my favourite film is the princess bride", ["the princess bride"]),
        ("Go and see Singin&#39; in the Rain—now", ["Singin' in the Rain"]),
        ("Go and see Singin’ in the Rain🎬", ["Singin' in the Rain"]),
        ("I liked Les Miserables, and Les Misérables", ["Les Miserables", "Les Misérables"]),
        ("I liked Les Mise\u0301rables", ["Les Mise\u0301rables"]),
        ("He broke his toy. Story over.", []),
        ("See http://example.com/Blade_Runner for more", []),
    ],
)
def test_titles_are_distinguished_from_ordinary_words(finder, body, titles):
    text = join_comments(pa.chunked_array([["Blade", body, "Runner"]]))
    mentions = finder.find_mentions(text)
    assert [
        text[a:b].decode() for a, b in zip(mentions.start, mentions.stop, strict=True)
    ] == titles


def test_patterns_mentions_and_counts(expected):
    counts = dict(expected.patterns.values.tolist())
    assert counts["Movies like <m>"] == 80
    assert counts["<m>, <m>, <m>"] == counts["<m> and <m>"] == counts["<m> & stuff"] == 40
    assert expected.counts == {
        "comments": 200,
        "other_subreddits": 0,
        "placeholders": 80,
        "naming_a_title": 120,
        "mentions": 240,
    }
    assert set(expected.mentions["item_id"]) == {"f0", "f8", "f2", "f14", "f15", "f9"}
    items_by_comment = expected.co_mentions.groupby("comment")["item_id"].agg(set)
    assert (len(items_by_comment), items_by_comment[195], items_by_comment[197]) == (
        80,
        {"f0", "f8", "f2"},
        {"f14", "f15"},
    )


@given(
    st.lists(st.sampled_from(["T", "T,", "(T)", "a", "b.", "c,", "\n", "long" * 99]), max_size=40)
)
def test_ngrams_match_a_naive_loop(words):
    text, expected_counts = " ".join(words), Counter()
    for line in text.split("\n"):
        line = line.split()
        for n in range(3, 7):
            ngrams = (" ".join(line[index : index + n]) for index in range(len(line) - n + 1))
            expected_counts.update(ngram.strip("(),.") for ngram in ngrams if "T" in ngram)
    start = np.array([index for index, letter in enumerate(text) if letter == "T"], dtype=int)
    counted = count_ngrams(text.encode(), start, start + 1, 3, 6).to_pylist()
    assert {row["pattern"].replace("\x01", "T"): row["count"] for row in counted} == expected_counts


def compress_with_long_window(data):
    """Return two frames that each declare a 2 GiB window, as `zstd --long=31` does on a pipe."""
    frames = b""
    for part in (data[:999], data[999:]):
        compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
        frames += compressor.compress(part) + compressor.flush()
    return frames


def write_database(path):
    with closing(sqlite3.connect(path)) as connection:
        pd.DataFrame(RECORDS).to_sql("May2015", connection)


def write_zipped_database(path):
    write_database(path.with_suffix(".sqlite"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path.with_suffix(".sqlite"), "database.sqlite")
        archive.writestr("hashes.txt", "none")


WRITERS = {
    "RC.zst": lambda path: path.write_bytes(compress_with_long_window(LINES)),
    "RC.xz": lambda path: path.write_bytes(lzma.compress(LINES)),
    "RC.bz2": lambda path: path.write_bytes(bz2.compress(LINES)),
    "c.jsonl.gz": lambda path: path.write_bytes(gzip.compress(LINES)),
    "windows.jsonl": lambda path: path.write_bytes(
        b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n")
    ),
    "c.csv": lambda path: pd.DataFrame(RECORDS).to_csv(path, sep=";"),
    "c.parquet": lambda path: pd.DataFrame(RECORDS).to_parquet(path),
    "database.sqlite": write_database,
    "utf16.jsonl": lambda path: path.write_bytes(LINES.decode().encode("utf-16")),
    "kaggle.zip": write_zipped_database,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_counts(expected, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert mine_file(tmp_path / name).patterns.equals(expected.patterns)
    half = mine_file(tmp_path / name, subreddits=["r/Movies"])
    assert (half.patterns["count"] * 2).equals(expected.patterns["count"])


@pytest.mark.parametrize(("size", "workers"), [(61, 1), (997, 2), (4000, 5)])
def test_results_do_not_depend_on_batch_size_or_worker_count(
    expected, tmp_path, monkeypatch, size, workers
):
    monkeypatch.setattr(comments, "BATCH_BYTES", size)  # 61 bytes end inside the emoji
    (tmp_path / "c.jsonl").write_bytes(LINES)
    result = mine_file(tmp_path / "c.jsonl", workers=workers)
    assert all(
        actual.equals(reference) for actual, reference in zip(result[:3], expected, strict=False)
    )


@pytest.mark.parametrize("name", ["RC.zst", "RC.xz", "RC.bz2", "c.jsonl.gz"])
@pytest.mark.parametrize("share", [0.5, 0.9999])
def test_a_truncated_dump_is_an_error(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"{name} cannot be read: it is cut short or damaged"):
        mine_file(path)


def test_invalid_json_is_reported_by_line_and_a_lone_surrogate_is_accepted(tmp_path):
    (path := tmp_path / "c.jsonl").write_bytes(LINES + b'{"body": "Blade Runner \\ud83d"}\n')
    assert mine_file(path).counts["mentions"] == 241
    path.write_bytes(LINES + b'{"body": "cut\n')
    with pytest.raises(InputError, match="line 201 is not one whole JSON object"):
        mine_file(path)


def test_text_without_titles_gives_empty_tables(tmp_path):
    (path := tmp_path / "c.jsonl").write_text('{"body": "[deleted]"}\n')
    result = mine_file(path)
    assert result.patterns.empty and result.co_mentions.empty
    assert build_prompts(result.patterns, "movies", 4).empty


def test_frequent_patterns_become_prompts():
    patterns = ["<m> is a", "<m> and <m>", "<m> or <m>", "<m>, <m>, <m>", "<m>, <m>, <m>, <m>"]
    patterns += ["movies {like} <m>", "movies like <m>", "Movies like <m>"]
    table = pd.DataFrame({"pattern": patterns, "count": range(8, 0, -1)})
    assert build_prompts(table, "movies", 3)["template"].tolist() == [
        "{history} and {item},",
        "{history}, {item},",
        "Movies like {history}, {item},",
    ]


def test_real_comments_are_matched_precisely(real_data):
    measure = runpy.run_path(Path(__file__).parents[2] / "benchmarks/title_finding.py")[
        "measure_accuracy"
    ]
    metrics = measure(real_data, "development", naive=False)
    assert metrics["precision"] >= 0.92
    assert metrics["recall"] >= 0.90
