"""The report as one self-contained HTML page."""

import json
import re
import shlex
from collections.abc import Sequence
from itertools import count
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from dayzero import __version__
from dayzero.report import charts, glossary
from dayzero.report.verdict import (
    SIGNIFICANCE_LEVEL,
    Leaderboard,
    Verdict,
    list_primary_metrics,
    parse_settings,
    sort_by_primary_metrics,
)


def render_report(
    title: str,
    findings: Sequence[str],
    metrics: pd.DataFrame,
    comparisons: pd.DataFrame,
    **datasets: Any,
) -> str:
    """Return the report's HTML.

    Args:
        title: The page's heading.
        findings: Sentences to show above the comparison with a paper.
        metrics: The table from `summarise_runs`.
        comparisons: The table from `compare_runs`.
        datasets: Further template variables. `example_lists` and `study_design` are required.
    """
    environment = Environment(
        loader=PackageLoader("dayzero.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["add_contents"] = add_contents
    leaderboard, chart_indices = Leaderboard(metrics, comparisons), count()

    def embed_chart(figure: Figure) -> Markup:
        config = {"displayModeBar": False, "responsive": True}
        options = {"full_html": False, "include_plotlyjs": False}
        div_id = f"chart-{next(chart_indices)}"
        return Markup(figure.to_html(config=config, div_id=div_id, **options))

    main_rows = leaderboard.rows
    accuracy_charts = {
        metric: embed_chart(charts.plot_accuracy(metrics, metric))
        for metric in list_primary_metrics(main_rows)
    }
    sweeps = [
        {
            "setting": setting,
            "charts": {
                metric: embed_chart(charts.plot_sweep(metrics, str(setting), metric))
                for metric in list_primary_metrics(rows)
            },
            "table": _pivot_sweep(rows.assign(name=charts.label_variants(metrics, str(setting)))),
        }
        for setting, rows in metrics[metrics["varied"] != ""].groupby("varied", sort=False)
    ]
    return environment.get_template("page.html.jinja").render(
        title=title,
        findings=findings,
        version=__version__,
        plotly=Markup(get_plotlyjs() if len(metrics) else ""),
        case_count=int(metrics["cases"].iloc[0]) if len(metrics) else 0,
        verdict=Verdict.of(metrics, comparisons),
        leaderboard=leaderboard,
        accuracy_charts=accuracy_charts,
        all_metrics=_pivot_metrics(main_rows.assign(name=main_rows["run"])),
        sweeps=sweeps,
        pairs=_sort_pairs(comparisons, leaderboard),
        chosen_prompts=charts.find_chosen_values(metrics, "prompt"),
        significance_level=SIGNIFICANCE_LEVEL,
        glossary=glossary,
        format_options=_format_options,
        **datasets,
    )


def add_contents(sections: str) -> Markup:
    """Return the HTML `sections`, preceded by a table of contents that links to each `<h2>`."""
    titles: dict[str, str] = {}  # as HTML, by anchor

    def add_anchor(heading: re.Match[str]) -> str:
        anchor = "-".join(["section", *re.findall(r"\w+", Markup(heading[1]).striptags().lower())])
        anchor += f"-{len(titles)}" * (anchor in titles)
        titles[anchor] = heading[1]
        backlink = '<a class="to-contents" href="#contents">↑ Contents</a>'
        return f'<header><h2 id="{anchor}">{heading[1]}</h2>{backlink}</header>'

    # Users' text is escaped, so only the template can write this tag.
    body = re.sub(r"<h2>(.*?)</h2>", add_anchor, str(sections), flags=re.DOTALL)
    links = "".join(f'<li><a href="#{anchor}">{title}</a></li>' for anchor, title in titles.items())
    return Markup(
        f'<nav id="contents" aria-label="Contents"><b>Contents</b><ol>{links}</ol></nav>{body}'
    )


def _pivot_sweep(rows: pd.DataFrame) -> dict[str, Any]:
    """Return `_pivot_metrics(rows)`. A numeric sweep is ordered by run, and then by value."""
    table, values = _pivot_metrics(rows), pd.to_numeric(rows["value"], errors="coerce")
    if values.notna().all():
        last_points = rows[values == values.groupby(rows["run"]).transform("max")]
        runs = pd.Index(sort_by_primary_metrics(last_points)["run"].unique())
        points = rows.assign(run=runs.get_indexer(pd.Index(rows["run"])), value=values)
        names = points.sort_values(["run", "value"])["name"]
        table["rows"] = {name: table["rows"][name] for name in names}
    return table


def _pivot_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the metric names, the deciding one first, and the cells by name, the best first."""
    cells = {
        name: {cell.metric: cell for cell in group.itertuples()}
        for name, group in rows.groupby("name")
    }
    return {
        "metrics": list(dict.fromkeys([*list_primary_metrics(rows), *rows["metric"]])),
        "rows": {name: cells[name] for name in sort_by_primary_metrics(rows)["name"]},
    }


def _sort_pairs(comparisons: pd.DataFrame, leaderboard: Leaderboard) -> pd.DataFrame:
    """Return the pairs in the leaderboard's order, each with its better run first."""
    is_better, run, other = comparisons["difference"] >= 0, comparisons["run"], comparisons["other"]
    pairs = comparisons.assign(
        run=run.where(is_better, other),
        other=other.where(is_better, run),
        difference=comparisons["difference"].abs(),
    )
    ranks = {name: rank for rank, name in enumerate([leaderboard.metric, *leaderboard.runs.index])}
    return pairs.sort_values(["metric", "run", "other"], key=lambda names: names.map(ranks))


def _format_options(settings: str) -> list[str]:
    """Return the command-line options for each choice of a run's `settings`."""
    lines = []
    for choice in parse_settings(settings):
        arguments = ["--scorer", choice.pop("scorer")]
        for key, value in choice.items():
            text = value if isinstance(value, str) else json.dumps(value)
            arguments += ["--set", f"{key}={text}"]
        lines.append(shlex.join(arguments))
    return lines
