"""The Markdown pages of a handoff bundle: an overview, and a card for each dataset."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from dayzero.data.schemas import COLUMN_DESCRIPTIONS
from dayzero.lineage.history import describe_lineage
from dayzero.lineage.records import Lineage, RunRecord, collect_raw_sources
from dayzero.lineage.store import LineageStore, quote_name
from dayzero.mining.ngrams import MIN_SHAREABLE_COUNT


def list_personal_datasets(store: LineageStore, run: RunRecord) -> list[str]:
    """Return the datasets of `run` with users' ids, ratings or histories, by `store`'s catalog."""
    has_ratings = "ratings" in run.datasets and run.datasets["ratings"].lineage.rows
    return sorted(
        name
        for name, usage in run.datasets.items()
        if (has_ratings or usage.lineage.file_name)
        and not usage.lineage.placeholder
        and (_get_metadata(store, run, name).get("personal") or "user_id" in usage.lineage.columns)
    )


def render_overview(store: LineageStore, run: RunRecord) -> str:
    """Return the README of a bundle of `run`, with the descriptions in `store`'s catalog."""
    paragraphs = [
        f"# Run {run.run}",
        f"Made by dayzero {_escape_markdown(run.dayzero)} in the environment "
        f"{_escape_markdown(run.environment)}. In any directory, `dayzero handoff import FILE` "
        "checks and stores it. `dayzero run --pipeline reporting` then makes its report again, "
        "with no model and no raw data.",
    ]
    if names := list_personal_datasets(store, run):
        paragraphs.append(f"**It holds people's ratings**, in {', '.join(names)}.")
    rows = [
        f"| [{_escape_markdown(name)}](cards/{quote(quote_name(name))}.md) | "
        f"{_render_description(store, run, name)} |"
        for name in run.datasets
    ]
    paragraphs.append("\n".join(["| Dataset | What it is |", "| --- | --- |", *rows]))
    paragraphs += _render_raw_sources(usage.lineage for usage in run.datasets.values())
    return "\n\n".join(paragraphs) + "\n"


def render_card(store: LineageStore, run: RunRecord, dataset: str) -> str:
    """Return the card of the version of `dataset` that `run` used, with its ancestry in `store`."""
    lineage = run.datasets[dataset].lineage
    parts = [f"# {_escape_markdown(dataset)}", _render_description(store, run, dataset)]
    if dataset in list_personal_datasets(store, run):
        parts.append("**It holds people's ids, ratings or histories.**")
    if lineage.redacted_from and dataset == "patterns":
        parts.append(
            f"Patterns seen fewer than {MIN_SHAREABLE_COUNT} times are withheld, as quotations."
        )
    elif lineage.redacted_from:
        parts.append("Paths are withheld from its settings, so it cannot find a local model.")
    if lineage.columns:
        rows = [
            f"| {_escape_markdown(name)} | {_escape_markdown(dtype)} | "
            f"{COLUMN_DESCRIPTIONS.get(name, '')} |"
            for name, dtype in lineage.columns.items()
        ]
        parts += ["## Columns", "\n".join(["| Name | Type | Meaning |", "| --- " * 3 + "|", *rows])]
    fields = describe_lineage(lineage).items()
    parts += ["## Origin", "\n".join(f"- {key}: {_escape_markdown(text)}" for key, text in fields)]
    if lineage.parameters:
        settings = json.dumps(lineage.parameters, indent=2, ensure_ascii=False)
        # JSON escapes keep it inert in a renderer that does not treat it as a code block.
        settings = re.sub("[<>&`]", lambda match: f"\\u{ord(match[0]):04x}", settings)
        parts += ["## Parameters", "\n".join(f"    {line}" for line in settings.split("\n"))]
    ancestry = store.trace_ancestry([(dataset, run.datasets[dataset].version)]).values()
    return "\n\n".join([*parts, *_render_raw_sources(ancestry)]) + "\n"


def _render_raw_sources(lineages: Iterable[Lineage]) -> list[str]:
    lines = [
        "- {}: {}. {}".format(*map(_escape_markdown, (name, source.origin, source.terms)))
        for name, source in collect_raw_sources(lineages).items()
    ]
    return ["## Raw data and its terms", "The raw files are not in the bundle.", "\n".join(lines)]


def _get_metadata(store: LineageStore, run: RunRecord, dataset: str) -> dict[str, Any]:
    if dataset in run.catalog:
        return run.catalog[dataset].metadata
    return dict(store.catalog_entries.get(dataset, {}).get("metadata") or {})


def _render_description(store: LineageStore, run: RunRecord, dataset: str) -> str:
    description = str(_get_metadata(store, run, dataset).get("description", ""))
    if reason := run.datasets[dataset].lineage.placeholder:
        description += f" Only its lineage is in the bundle, as {reason}."
    return _escape_markdown(description)


def _escape_markdown(text: str) -> str:
    """Use character references, since not every dialect lets a backslash escape a tag."""
    return re.sub(r"[\\`*\[\]<>|&]", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
