"""Queries over past runs: their list, a dataset's ancestry, and the differences between two."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dayzero.errors import InputError
from dayzero.lineage.records import Lineage, RunRecord, collect_raw_sources
from dayzero.lineage.store import LineageStore, find_run

_RUN_COLUMNS = "run environment status pipelines made reused seconds overrides"
_KIND_ORDER = ("input", "parameter", "revision", "code", "dataset", "metric")
# For these kinds, a value that only one of two runs has is a difference too.
_ONE_SIDED_KINDS = ("parameter", "revision", "metric")


def list_runs(environment: str | None) -> pd.DataFrame:
    """Return the runs of `environment` or of all, newest first, with their dataset counts."""
    rows = [
        (
            run.run,
            run.environment,
            run.status,
            f"import of {run.handoff.run}" if run.handoff else " ".join(run.pipelines),
            sum(usage.action == "made" for usage in run.datasets.values()),
            sum(usage.action == "reused" for usage in run.datasets.values()),
            run.seconds,
            ",".join(map("=".join, _flatten_parameters(run.overrides).items())),
        )
        for store in LineageStore.open_all(environment)
        for run in store.iter_runs()
    ]
    return pd.DataFrame(sorted(rows, reverse=True), columns=_RUN_COLUMNS.split())


def trace_dataset(
    dataset: str, run_prefix: str | None, environment: str | None
) -> list[dict[str, Any]]:
    """Return the lineage of a dataset version, then those of its ancestors, then the raw sources.

    Args:
        dataset: Its name in the catalog.
        run_prefix: Selects the version that this run used. By default, the latest is traced.
        environment: The only environment to search. By default, all are searched.
    """
    if run_prefix:
        store, run = find_run(run_prefix, environment)
        store.get_versions(dataset)  # raises for an unknown name
        candidates = [(run.datasets[dataset].version, store)] if dataset in run.datasets else []
    else:
        candidates = [
            (latest[0], store)
            for store in LineageStore.open_all(environment)
            if (latest := store.find_latest(dataset))
        ]
    if not candidates:
        raise InputError(f"{dataset} has not been made {'in that run' if run_prefix else 'yet'}.")
    version, store = max(candidates, key=lambda pair: pair[0])
    store.get_versions(dataset).read_lineage(version)  # raises if it is corrupt
    ancestry = store.trace_ancestry([(dataset, version)])
    rows = [
        {"dataset": name, "version": ancestor_version, **lineage.model_dump(exclude={"raw"})}
        for (name, ancestor_version), lineage in ancestry.items()
    ]
    sources = collect_raw_sources(ancestry.values())
    return rows + [{"dataset": name, **source.model_dump()} for name, source in sources.items()]


def format_trace(rows: list[dict[str, Any]]) -> Iterator[str]:
    """Yield lines of text for the `rows` of `trace_dataset`."""
    for row in rows:
        if "origin" in row:
            yield f"{row['dataset']}: {row['origin']}"
            for file in row["files"]:
                yield f"    {file['name']}, {file['size']:,} bytes, sha256 {file['sha256']}"
            continue
        yield f"{row['dataset']}, version {row['version']}"
        for label, text in describe_lineage(Lineage.model_validate(row)).items():
            yield f"    {label}: {text}"
        for section, values in row["parameters"].items():
            is_section = isinstance(values, dict) and section != "parameters"
            label = f"{section} parameters" if is_section else section
            yield f"    {label}: {json.dumps(values, ensure_ascii=False)}"


def describe_lineage(lineage: Lineage) -> dict[str, str]:
    """Return the non-empty fields of `lineage` as text, by label."""
    timing = "" if lineage.seconds is None else f" in run {lineage.run}, in {lineage.seconds:g} s"
    inputs = (f"{name} {lineage.loaded.get(name, '')}".strip() for name in lineage.inputs)
    fields = {
        "rows": "" if lineage.rows is None else f"{lineage.rows:,}",
        "sha256": "" if lineage.placeholder else lineage.sha256,
        "made by": f"{lineage.node or 'a save outside any run'}{timing}"
        + " (imported)" * lineage.imported,
        "never skipped": lineage.unskippable_reason or "",
        "not stored": lineage.placeholder or "",
        "from": ", ".join(inputs),
        "overrides": ", ".join(map("=".join, _flatten_parameters(lineage.overrides).items())),
        "revisions": ", ".join(map(" at ".join, lineage.revisions.items())),
        "code": f"dayzero {lineage.dayzero} {lineage.code[:12]}".strip(),
    }
    return {label: text for label, text in fields.items() if text}


def compare_runs(
    first: tuple[LineageStore, RunRecord], second: tuple[LineageStore, RunRecord]
) -> pd.DataFrame:
    """Return a row for each input, parameter, hash and metric that differs in `first`, `second`."""
    first_values, second_values = _collect_run_values(*first), _collect_run_values(*second)
    # A run of one pipeline is not compared on the other pipelines' sections.
    shared_groups = {key[0] for key in first_values} & {key[0] for key in second_values}
    rows = []
    for key in first_values | second_values:
        (group, kind, name), old, new = key, first_values.get(key), second_values.get(key)
        is_comparable = None not in (old, new) or (
            group in shared_groups and kind in _ONE_SIDED_KINDS
        )
        if old != new and is_comparable:
            change = new - old if isinstance(old, float) and isinstance(new, float) else None
            rows.append((kind, name, _format_value(old), _format_value(new), change))
    rows.sort(key=lambda row: _KIND_ORDER.index(row[0]))
    table = pd.DataFrame(rows, columns=["kind", "name", "first", "second", "change"])
    return table.astype({"change": float})


def _flatten_parameters(parameters: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Return nested `parameters` under the dotted names that --params takes."""
    flattened: dict[str, str] = {}
    for name, value in parameters.items():
        if isinstance(value, dict) and value:
            flattened |= _flatten_parameters(value, f"{prefix}{name}.")
        else:
            flattened[f"{prefix}{name}"] = value if isinstance(value, str) else json.dumps(value)
    return flattened


def _format_value(value: object) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def _collect_run_values(store: LineageStore, run: RunRecord) -> dict[tuple[str, str, str], Any]:
    """Return the comparable values of `run`, by (group, kind, name)."""
    values: dict[tuple[str, str, str], Any] = {}
    for dataset, usage in run.datasets.items():
        lineage = usage.lineage
        for name, source in lineage.raw.items():
            values["", "input", name] = f"{source.origin} {(lineage.inputs[name] or '')[:12]}"
        for name, revision in lineage.revisions.items():
            values["models", "revision", name] = revision[:12]
        values["", "code", lineage.node] = lineage.code[:12]
        values["", "dataset", dataset] = lineage.fingerprint[:12]
    # A dotted name is a part of a section, or one of a team's parameters.
    dotted = {k: v for u in run.datasets.values() for k, v in u.lineage.parameters.items()}
    for node in run.nodes:
        if node.status == "ran" and not node.outputs:  # No lineage has its parameters.
            names = (name.removeprefix("params:").partition(".")[0] for name in node.inputs)
            dotted = {n: run.parameters[n] for n in names if n in run.parameters} | dotted
    for key, parameters in (dotted | run.collect_parameters()).items():
        for name, value in _flatten_parameters({key: parameters}).items():
            values[key.partition(".")[0], "parameter", name] = value
    if "metrics" in run.datasets and not run.datasets["metrics"].lineage.file_name:
        metrics = store.read_parquet("metrics", run.datasets["metrics"].version)
        for row in metrics.to_dict("records"):
            sweep_point = f" ({row['varied']} {row['value']})" if row["varied"] else ""
            name = f"{row['run']}{sweep_point}: {row['metric']}"
            values["metrics", "metric", name] = round(row["estimate"], 12)
    return values
