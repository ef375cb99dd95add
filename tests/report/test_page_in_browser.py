"""The report page in Chromium, at phone and desktop widths."""

import re

import pandas as pd
import pytest
from browsers import open_browser_page
from playwright.sync_api import expect
from results import build_run, build_tables

from dayzero.evaluation.settings import SplitSettings
from dayzero.report.page import render_report

PROMPTS = [
    "Movies like {history}, {item},",
    "If you are someone who has enjoyed {history} then you should really also watch {item},",
]
LONG_LABEL = (
    "Index with a label of many words, and someone else's <b>history</b> in place of their own"
)
TOTALS = {"users": 12_000, "requests": 50_000, "clicks": 900, "purchases": 80, "revenue": 1234.5}
EXPERIMENT = {
    "name": "<b>home</b>",
    "run": 2,
    "started_on": "2027-01-01",
    "stopped_on": None,
    "scenario": "for_you",
    "mode": "ab",
    "scenarios": {"a": "trending", "b": "for_you"},
    "variants": {"a": TOTALS, "b": TOTALS},
    "winner": "b",
    "verdict": "b wins.",
    "intervals": {"b": {"revenue": {"estimate": 0.5, "low": 0.25, "high": 0.75}}},
}
# Returns a chart's plot size, and the labels that overlap others or overflow the chart.
MEASURE_CHART_SCRIPT = """chart => {
  const bounds = chart.getBoundingClientRect();
  const texts = [...chart.querySelectorAll("svg text")].filter(text => text.textContent)
    .map(text => [text.textContent, text.getBoundingClientRect()]);
  const overlaps = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  const illegible = texts.filter(([, a]) => a.left < bounds.left - 1 || a.right > bounds.right + 1
    || texts.some(([, b]) => a !== b && overlaps(a, b)));
  const plot = chart.querySelector(".nsewdrag").getBoundingClientRect();
  return [plot.width, plot.height, illegible.map(([text]) => text)];
}"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    metrics, comparisons = build_tables(
        build_run("Chance", "chance", 0.02, uses_ratings=False, baseline=True),
        build_run("Popularity", "popularity", 0.4, baseline=True),
        build_run(LONG_LABEL, "index", 0.25, uses_ratings=False, baseline=True),
        build_run("Likelihood", "likelihood", 0.3, uses_ratings=False, prompt=PROMPTS[1]),
        build_run("Sampled", "likelihood", 0.95, uses_ratings=False)[:1],  # only MAP@1
        build_run("Mine", "never.imported:Scorer", 0.45),
        build_run("Auto", "auto", 0.512345, index=False),
        *(
            build_run(
                label, "auto", user_count**0.1 / divisor, varied="training_users", value=user_count
            )
            for label, divisor in (("Auto", 4), ("Mine", 5))
            for user_count in (5, 25, 100, 1000, 1100)
        ),
        *(
            build_run(
                "Likelihood", "likelihood", x, uses_ratings=False, varied="prompt", value=prompt
            )
            for x, prompt in zip((0.31, 0.3), PROMPTS, strict=True)
        ),
    )
    mined = pd.DataFrame({"template": PROMPTS, "pattern": "<m> " + "and_" * 20, "count": 12_345})
    html = render_report(
        "dayzero on a_file_with_a_very_long_name_and_no_space_at_which_to_break_it.csv",
        ["A finding."],
        metrics,
        comparisons,
        example_lists=pd.DataFrame(
            {"user_id": ["1"], "run": LONG_LABEL, "title": "W" * 90, "hit": True}
        ),
        study_design={"origin": "ratings.csv", "protocol": SplitSettings().model_dump()}
        | {"live_experiments": [EXPERIMENT]},
        beside_the_paper=pd.DataFrame(
            {
                "what": [LONG_LABEL],
                "measure": "nDCG@10",
                "paper": 0.3,
                "ours": 0.3,
                "low": 0,
                "high": 1,
            }
        ),
        patterns=mined[["pattern", "count"]],
        prompts=mined,
        mining_counts={"origin": "comments", "comments": 9, "naming_a_title": 5},
    )
    (path := tmp_path_factory.mktemp("report") / "report.html").write_text(html, "utf-8")
    with open_browser_page() as page:
        page.goto(path.as_uri())
        yield page


@pytest.mark.parametrize("width", [390, 800, 1300])
def test_every_part_can_be_read_at_any_width(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    expect(page.locator(".js-plotly-plot .nsewdrag")).to_have_count(6)
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    page.locator("details").evaluate_all(
        "elements => elements.forEach(element => element.open = true)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for chart in page.locator(".js-plotly-plot").all():
        plot_width, plot_height, illegible = chart.evaluate(MEASURE_CHART_SCRIPT)
        assert (plot_width >= 290, plot_height >= 150, illegible) == (True, True, [])
    assert (page.refused, page.errors) == ([], [])


def test_it_opens_with_the_verdict_and_keeps_its_order(page):
    expect(page.locator("h1 + * p").first).to_contain_text("Use Auto now. Its lists are 28% better")
    order = ["Auto", "Mine", "Popularity", "Likelihood", "Index with", "Chance"]
    expect(page.locator("#leaderboard tbody th")).to_contain_text([*order, "Sampled"])
    for chart, names in (("#chart-0", order), ("#chart-1", [*order, "Sampled"])):
        labels = sorted(
            page.locator(f"{chart} .ytick").all(), key=lambda tick: tick.bounding_box()["y"]
        )
        texts = [text for label in labels if " · " in (text := label.text_content())]
        assert all(name in text for name, text in zip(names, texts, strict=True))
    expect(page.locator("#leaderboard")).to_contain_text("outside dayzero: never.imported:Scorer")
    expect(page.locator("body")).to_contain_text("add --scorer auto --set index=false to")


def test_the_contents_link_to_every_section(page):
    titles = page.locator("h2").all_text_contents()
    assert {"Learning curves", "By prompt", "How it was measured"} < set(titles)
    expect(page.locator("nav a")).to_have_text(titles)
    page.get_by_role("link", name="Learning curves").click()
    expect(page.get_by_role("heading", name="Learning curves")).to_be_in_viewport()
    page.locator(".to-contents").last.click()
    expect(page.locator("nav")).to_be_in_viewport(ratio=0.99)


def test_the_learning_curves_table_is_ordered_by_user_count(page):
    names = page.locator("table:has(thead :text('Training users')) tbody th").all_text_contents()
    assert names == [
        f"{run}: {count}" for run in ("Auto", "Mine") for count in (5, 25, 100, 1000, 1100)
    ]


def test_no_cell_is_blank_and_every_prompt_is_explained(page):
    assert all(text.strip() for text in page.locator("td").all_text_contents())
    expect(page.locator("#leaderboard tr", has_text="Sampled")).to_contain_text(
        re.compile(r"Not measured.*no whole lists.*MAP@1 is 0\.050", re.DOTALL)
    )
    sections = page.locator("body").text_content().split("↑ Contents")
    with_prompts = [text for text in sections if "{history}" in text]
    assert len(with_prompts) == 3
    assert all("{history} stands for the titles" in text for text in with_prompts)


def test_the_chosen_prompt_is_marked(page):
    expect(page.locator("td:has(mark)")).to_have_text(f"{PROMPTS[1]} Chosen")
    expect(page.locator("#chart-4 .ytick", has_text="(chosen)")).to_have_count(1)


@pytest.mark.parametrize(
    ("chart", "mark", "expected_text"),
    [
        ("#chart-0", ".trace:nth-child(2) .point", "AutonDCG@10 0.512 (0.461 to 0.564)"),
        ("#chart-2", ".point >> nth=2", "Auto, training users 100nDCG@10 0.396 (0.357 to 0.436)"),
    ],
)
def test_a_hover_gives_a_name_and_three_digits(page, chart, mark, expected_text):
    page.locator(f"{chart} {mark}").first.hover(force=True)
    expect(page.locator(f"{chart} .hovertext")).to_have_text(expected_text)


def test_a_stores_experiments_are_shown_with_their_verdicts(page):
    expect(page.locator("h3")).to_contain_text("<b>home</b>, run 2")
    expect(page.locator("h3 + p")).to_have_text("b wins.")
    row = page.locator("tr:has(mark:text('Winner'))")
    expect(row).to_contain_text("1,234.50 +0.5 per user (+0.25 to +0.75)")
