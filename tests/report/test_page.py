"""The report's text, with no browser."""

import re

import pandas as pd
import pytest
from markupsafe import Markup
from results import build_run, build_tables

from dayzero.evaluation.settings import SplitSettings
from dayzero.report import page


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({}, "at least 21 likes and 4 dislikes."),
        ({"min_positives": 6, "min_negatives": 0, "negatives": 0}, "at least 6 likes."),
        (
            {"positive_from": 4, "negative_up_to": 2.5},
            "at least 21 likes (ratings of 4 or more) and 4 dislikes (ratings of 2.5 or less).",
        ),
        ({"split": "leave_one_out"}, "at least 2 likes."),
        ({"split": "by_time", "cutoff": "2026-07-01"}, "a hidden like from 2026-07-01 on."),
        ({"split": "random", "gain": "rating"}, "a hidden rating."),
    ],
)
def test_it_says_which_users_were_tested(settings, expected_text, monkeypatch):
    monkeypatch.setattr(page, "get_plotlyjs", str)
    html = page.render_report(
        "A title",
        (),
        *build_tables(build_run("Auto", "auto", 0.5), build_run("Chance", "chance", 0.1)),
        example_lists=pd.DataFrame(columns=["user_id", "run", "title", "hit"]),
        study_design={"origin": "ratings.csv", "protocol": SplitSettings(**settings).model_dump()},
    )
    assert f"only people with {expected_text}" in Markup(html.partition("<nav")[0]).striptags()


def test_sections_with_one_title_get_different_anchors():
    html = page.add_contents("<h2>A &amp; B</h2><p>&lt;h2&gt;</p><h2>A &amp; B</h2>")
    anchors = re.findall('<h2 id="(.*?)">A &amp; B<', html)
    assert re.findall('<li><a href="#(.*?)">A &amp; B<', html) == anchors
    assert len(set(anchors)) == 2
