"""The report's charts, from the metrics table.

Each shows one metric and keeps its labels out of the margins, so it can use a phone's whole width.
"""

import textwrap
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative

from dayzero.report.verdict import list_primary_metrics, parse_settings, sort_by_primary_metrics

_CATEGORY_COLOURS = {
    "Needs no ratings": "#c2571a",
    "Learns from ratings": "#2a6fb0",
    "Baseline": "#b4b9c2",
}
_ERROR_BAR_COLOUR = "#6b7280"  # visible on white, and on Kedro-Viz's dark theme
_LINE_HEIGHT_PIXELS = 18
_MAX_LINE_LENGTH = 44  # characters of a label that fit a phone's width
_MIN_LOG_AXIS_RATIO = 30  # of the largest value to the smallest
_MIN_TICK_SPACING = 0.12  # as a share of the axis
_HOVER_VALUE_FORMAT = "%{customdata[1]:.3f} (%{customdata[2]:.3f} to %{customdata[3]:.3f})"


def plot_accuracy(metrics: pd.DataFrame, metric: str | None = None) -> go.Figure:
    """Plot `metric`, by default the deciding one, for the runs in `metrics` that have no sweep."""
    rows = metrics[metrics["varied"] == ""]
    if rows.empty:
        return go.Figure(layout={"title": "No accuracy was measured", "template": "plotly_white"})
    return _plot_bars(rows.assign(name=rows["run"]), metric or list_primary_metrics(rows)[0])


def move_labels_to_margin(figure: go.Figure) -> go.Figure:
    """Align each label of `figure` with its bar, for Kedro-Viz, which draws them in the margin."""
    bars = [
        (y, hover_values[0])
        for trace in figure.data
        for y, hover_values in zip(trace.y, trace.customdata, strict=True)
    ]
    return figure.update_yaxes(
        tickvals=[y for y, _ in bars],
        ticktext=[name for _, name in bars],
        ticklabelposition="outside",
    )


def plot_sweep(metrics: pd.DataFrame, setting: str, metric: str) -> go.Figure:
    """Plot the runs that sweep a setting, with the runs that it cannot affect as references.

    Args:
        metrics: The table from `summarise_runs`.
        setting: The swept setting. Numeric values give curves, and others give bars.
        metric: The metric to show.
    """
    rows = metrics[metrics["varied"] == setting]
    fixed = metrics[(metrics["varied"] == "") & ~metrics["run"].isin(rows["run"])]
    fixed = fixed[~fixed["uses_ratings"] if setting == "training_users" else fixed["baseline"]]
    fixed = fixed[fixed["metric"].isin(rows["metric"])]
    x = pd.to_numeric(rows["value"], errors="coerce")
    if x.isna().any():
        variants = rows.assign(name=label_variants(metrics, setting))
        return _plot_bars(pd.concat([variants, fixed.assign(name=fixed["run"])]), metric)

    # The legend is ordered by each run's value at the largest x.
    last_points = rows[x == x.groupby(rows["run"]).transform("max")]
    runs = sort_by_primary_metrics(pd.concat([last_points, fixed]))["run"]
    axis_title, traces = setting.replace("_", " "), []
    for run, colour in zip(runs.unique(), cycle(qualitative.D3), strict=False):
        points, reference = (
            table[(table["run"] == run) & (table["metric"] == metric)] for table in (rows, fixed)
        )
        if len(points):
            points = points.loc[x[points.index].sort_values().index]
            points = points.assign(name=points["run"] + f", {axis_title} " + points["value"])
            line = {"x": x[points.index].tolist(), "mode": "lines+markers"}
            line |= {"error_y": _build_error_bars(points), "line": {"color": colour}}
        elif len(reference):
            points = reference.iloc[[0] * x.nunique()].assign(name=run)
            line = {"x": sorted(set(x)), "mode": "lines", "line": {"color": colour, "dash": "dot"}}
        else:
            continue
        y, label = points["estimate"].tolist(), "<br>".join(_wrap_label(run))
        traces.append(go.Scatter(y=y, name=label, **line, **_build_hover(points)))
    is_logarithmic = x.min() > 0 and x.max() / x.min() > _MIN_LOG_AXIS_RATIO
    return _build_figure(traces, 300 + 20 * len(traces)).update_layout(
        xaxis={
            "title": escape(axis_title, quote=False),
            "type": "log" if is_logarithmic else "linear",
            "tickvals": _select_log_ticks(sorted(set(x))) if is_logarithmic else None,
        },
        yaxis={"rangemode": "tozero"},
    )


def label_variants(metrics: pd.DataFrame, setting: str) -> pd.Series[str]:
    """Return a label for each row of `metrics` that sweeps `setting`, marking the chosen values."""
    rows = metrics[metrics["varied"] == setting]
    labels = rows["run"] + ": " + rows["value"] if rows["run"].nunique() > 1 else rows["value"]
    chosen_values = find_chosen_values(metrics[metrics["run"].isin(rows["run"])], setting)
    return labels.mask(rows["value"].isin(chosen_values), labels + " (chosen)")


def find_chosen_values(metrics: pd.DataFrame, setting: str) -> set[str]:
    """Return the string values of `setting` in the runs of `metrics`, less sweeps and baselines."""
    texts = metrics.loc[(metrics["varied"] == "") & ~metrics["baseline"], "settings"].unique()
    values = (settings.get(setting) for text in texts for settings in parse_settings(text))
    return {value for value in values if isinstance(value, str)}


def _plot_bars(rows: pd.DataFrame, metric: str) -> go.Figure:
    """Plot each bar below its label. The y axis counts lines of text from the top."""
    order = pd.Index(sort_by_primary_metrics(rows)["name"].unique())
    rows = rows[rows["metric"] == metric]
    rows = rows.iloc[np.argsort(order.get_indexer(pd.Index(rows["name"])))]
    labels = [_wrap_label(f"{row.estimate:.3f} · {row.name}") for row in rows.itertuples()]
    ends = np.cumsum([len(lines) + 1.1 for lines in labels])
    ticks = [
        end - 0.6 - len(lines) + line_index
        for end, lines in zip(ends, labels, strict=True)
        for line_index in range(len(lines))
    ]
    categories = np.where(rows["baseline"], 2, rows["uses_ratings"]).astype(int)
    traces = [
        go.Bar(
            x=bars["estimate"].tolist(),
            y=(ends[categories == category] - 0.7).tolist(),
            width=0.7,
            error_x=_build_error_bars(bars) | {"color": _ERROR_BAR_COLOUR},
            orientation="h",
            marker_color=colour,
            name=name,
            **_build_hover(bars),
        )
        for category, (name, colour) in enumerate(_CATEGORY_COLOURS.items())
        if len(bars := rows[categories == category])
    ]
    return _build_figure(traces, 80 + _LINE_HEIGHT_PIXELS * ends[-1]).update_layout(
        barmode="overlay",
        xaxis={"rangemode": "tozero", "title": {"text": metric, "standoff": 4}},
        yaxis={
            "range": [ends[-1], -0.2],
            "tickvals": ticks,
            "ticktext": [line for lines in labels for line in lines],
            "ticklabelposition": "inside",
            "ticklabeloverflow": "allow",
            "showgrid": False,
            "zeroline": False,
        },
    )


def _build_figure(traces: list[Any], height: float) -> go.Figure:
    return go.Figure(traces).update_layout(
        template="plotly_white",
        height=round(height),
        margin={"l": 4, "r": 14, "t": 4, "b": 40},
        font={"size": 13},
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 12}},
        hovermode="closest",
        dragmode=False,  # A touch drag on a chart then scrolls the page.
    )


def _build_hover(rows: pd.DataFrame) -> dict[str, Any]:
    names = ["<br>".join(_wrap_label(name)) for name in rows["name"]]
    values = zip(names, rows["estimate"], rows["low"], rows["high"], strict=True)
    metric = rows["metric"].iloc[0]
    template = f"%{{customdata[0]}}<br>{metric} {_HOVER_VALUE_FORMAT}<extra></extra>"
    return {"customdata": list(map(list, values)), "hovertemplate": template}


def _build_error_bars(rows: pd.DataFrame) -> dict[str, Any]:
    above, below = rows["high"] - rows["estimate"], rows["estimate"] - rows["low"]
    return {"array": above.tolist(), "arrayminus": below.tolist(), "thickness": 1.5, "width": 3}


def _select_log_ticks(values: list[float]) -> list[float]:
    """Return the sorted `values` whose labels do not overlap, starting from the largest."""
    min_ratio, ticks = (values[-1] / values[0]) ** _MIN_TICK_SPACING, [values[-1]]
    for value in reversed(values):
        if ticks[-1] / value >= min_ratio:
            ticks.append(value)
    return ticks


def _wrap_label(label: str) -> list[str]:
    """Return the lines of `label`, escaped because Plotly interprets HTML tags."""
    return [escape(line, quote=False) for line in textwrap.wrap(label, _MAX_LINE_LENGTH)]
