import csv
import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from markupsafe import escape
from models import load_reference_model

from dayzero import Recommender

DATA = ("--catalogue", "films.csv", "--ratings", "ratings.csv")


def test_csv_json_and_the_api_give_one_table(dayzero):
    arguments = (
        "recommend",
        "Up",
        "her",
        *DATA,
        "--scorer",
        "rm2",
        "--set",
        "neighbours=9",
        "-k",
        3,
    )
    recommender = Recommender("films.csv", "ratings.csv", scorer="rm2", settings={"neighbours": 9})
    expected = recommender.recommend(["Up", "Her"], k=3).to_dict("records")
    assert json.loads(dayzero(*arguments, "--format", "json").stdout) == expected
    text = dayzero(*arguments, "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert rows == [{name: str(cell) for name, cell in row.items()} for row in expected]
    assert expected[0]["title"] in dayzero(*arguments).stdout.splitlines()[1]


def test_candidates_are_matched_to_histories_by_user_id_as_text(dayzero, files, tiny):
    (files / "h.csv").write_text("user_id,item_id\n007,f1\n7,f2\n")
    (files / "c.csv").write_text("user_id,item_id\n007,f3\n007,f4\n7,f3\n")
    result = dayzero(
        *("recommend", *DATA[:2], "--histories", "h.csv", "--candidates", "c.csv"),
        *("--prompt", "{history}, {item}", "--model", tiny(), "--format", "json"),
    )
    pairs = sorted((row["user_id"], row["item_id"]) for row in json.loads(result.stdout))
    assert pairs == [("007", "f3"), ("007", "f4"), ("7", "f3")]


def test_with_no_catalogue_it_uses_the_demo(dayzero):
    result = dayzero("recommend", "The Matrix", "Inception", "--scorer", "ease")
    assert "The Dark Knight" in result.stdout
    assert "demo" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--catalogue", "none.csv"), "none.csv: there is no such file"),
        (("--catalogue", "ratings.csv"), "ratings.csv, line 1: there is no title column"),
        ((*DATA[:2], "--candidates", ".", "--scorer", "chance"), "holds no file named candidates"),
        ((*DATA, "--scorer", "rm3"), "Unknown scorer 'rm3'. Did you mean 'rm2'?"),
        ((*DATA, "--scorer", "rm2", "--set", "strenth=1"), "Did you mean 'strength'?"),
        ((*DATA, "--scorer", "rm2", "--set", "jm"), "'jm' is not KEY=VALUE"),
        ((*DATA, "--model", "./never/reached", "Alein"), "Nearest: Alien (1979)"),
        ((*DATA, "--years", "then"), "'then' is not like 1990-1999"),
        ((*DATA[:2], "--scorer", "bpr"), "learns from ratings"),
        ((*DATA[:2], "--model", "./no/model"), "'./no/model' is not a folder"),
        ((*DATA[:2], "--prompt", "Like {history}"), "needs {item} once"),
        ((*DATA[:2], "--prompt", "{histroy} {item}"), "{histroy} is not a placeholder"),
    ],
)
def test_bad_input_gets_one_message(dayzero, arguments, message):
    result = dayzero("recommend", *arguments)
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert message in result.stderr.splitlines()[-1]


def test_an_unknown_exclude_gets_a_note_and_changes_nothing(dayzero):
    arguments = ("recommend", "Up", *DATA, "--scorer", "ease")
    result = dayzero(*arguments, "--exclude", "Solaris")
    assert (result.exit_code, result.stdout) == (0, dayzero(*arguments).stdout)
    assert "exclude: 'Solaris' is not in the catalogue" in result.stderr


def test_titles_stay_text(dayzero, files):
    (files / "odd.csv").write_text("item_id,title\n-1,=1+1\n2,\x1b[31m[bold]red\n")
    arguments = ("recommend", "--catalogue", "odd.csv", "--scorer", "chance", "--format")
    assert ",-1,'=1+1," in dayzero(*arguments, "csv").stdout
    assert "\\x1b[31m[bold]red" in dayzero(*arguments, "table").stdout
    rows = json.loads(dayzero(*arguments, "json").stdout)
    assert {(row["title"], row["year"]) for row in rows} == {
        ("=1+1", None),
        ("\x1b[31m[bold]red", None),
    }


def test_mine_counts_patterns(dayzero, files):
    (files / "c.jsonl").write_text('{"body": "Movies like Blade Runner"}\n' * 2)
    result = dayzero("mine", "c.jsonl", *DATA[:2], "--format", "csv")
    assert result.stdout == "pattern,count\nMovies like <m>,2\n"


@pytest.mark.real_model
def test_complete_lists_what_the_model_writes(dayzero):
    tokenizer, model = load_reference_model("gpt2")
    ids = tokenizer("<|endoftext|>Movies like The Matrix, Inception,", return_tensors="pt")
    generated_text = tokenizer.decode(
        model.generate(**ids, max_new_tokens=32)[0][ids.input_ids.shape[1] :]
    )
    rows = json.loads(
        dayzero("complete", "The Matrix", "Inception", *DATA[:2], "--format", "json").stdout
    )
    assert rows and all(row["text"] in generated_text for row in rows)


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], {"pandas", "numpy", "pydantic", "kedro", "torch"}),
        (
            ["recommend", "Up", *DATA, "--scorer", "rm2"],
            {"kedro", "torch", "sklearn", "multiprocessing.resource_tracker"},
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(files, arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", "-m", "dayzero", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & forbidden_modules


@pytest.mark.parametrize("split", [(), ("--split", "by_time"), ("--split", "leave_one_out")])
def test_evaluate_ranks_the_scorers_and_writes_the_report(dayzero, files, tiny, split):
    result = dayzero("evaluate", *DATA, "--model", tiny(), "-k", 3, "--format", "csv", *split)
    table = pd.read_csv(io.StringIO(result.stdout)).query("metric == 'nDCG@3'").set_index("run")
    assert {"auto", "index", "chance", "popularity", "index, no history"} <= set(table.index)
    assert table["estimate"]["auto"] > table["estimate"]["chance"]
    page = (files / "dayzero-report.html").read_text()
    *_, verdict, location = result.stderr.split("\n\n")
    assert location == "The report is at dayzero-report.html\n"
    assert f"nDCG@3 is {table['estimate'].drop('index, no history').max():.3f}" in verdict
    assert [line for line in verdict.splitlines() if f"<p>{escape(line)}</p>" not in page] == []
    assert ("Learning curves" in page) == (not split)
