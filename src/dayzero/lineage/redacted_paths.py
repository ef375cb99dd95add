"""Records hold a path only as `…/NAME`. This maps such paths back to the full ones."""

from typing import Any

from dayzero.lineage.store import LineageStore
from dayzero.runtime.redaction import redact_paths


def is_redacted_path(value: object) -> bool:
    """Return whether `value` is a path or a URL that was reduced to its last component."""
    return isinstance(value, str) and value.startswith("…/")


def collect_full_paths(values: Any, key: str = "") -> dict[str, str]:
    """Map the redacted form of each local path in `values`, stored under `key`, to that path."""
    if isinstance(values, dict):
        return {
            redacted: path
            for name, value in values.items()
            for redacted, path in collect_full_paths(value, name).items()
        }
    is_path = is_redacted_path(redacted := redact_paths(values, key)) and "://" not in values
    return {redacted: values} if is_path else {}


def restore_paths(parameters: dict[str, Any], store: LineageStore) -> dict[str, Any]:
    """Return recorded `parameters` with each path that `store`'s configuration or runs have."""

    def restore_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restore_value(child) for key, child in value.items()}
        if not is_redacted_path(value):
            return value
        recorded = (run.full_paths[value] for run in store.iter_runs() if value in run.full_paths)
        return collect_full_paths(store.config["parameters"]).get(value) or next(recorded, value)

    return dict(restore_value(parameters))
