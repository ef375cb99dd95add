"""The parameters that a lineage records, across releases that added to conf/base."""

from typing import Any

# Releases 0.2 and 0.3 both wrote "0.2.0". What 0.3 recorded has these entries already.
_EARLIER_VERSIONS = ("0.1.0", "0.2.0")
_ADDED_DEFAULTS = {
    "lm_scoring": {
        "runs": {
            "sentence": {"label": "Sentence encoder", "scorer": "sentence", "baseline": True},
            "likelihood": {"whole_lists": False},
            "prompts": {"whole_lists": False},
        }
    },
    "collaborative_baselines": {
        "runs": {
            "trending": {"label": "Recent best-sellers", "scorer": "trending", "baseline": True},
            "tfidf": {"label": "TF-IDF", "scorer": "tfidf", "baseline": True},
        }
    },
}


def drop_added_defaults(
    section: str, current: dict[str, Any], recorded: dict[str, Any], version: str
) -> dict[str, Any]:
    """Return `current` without the entries that only an upgrade added, so that they are no edit.

    Args:
        section: The name of a section of the parameters.
        current: The section's values now.
        recorded: Its values in a lineage.
        version: The `__version__` that wrote the lineage.
    """
    added = _ADDED_DEFAULTS.get(section, {}) if version in _EARLIER_VERSIONS else {}
    return dict(_drop_entries(current, recorded, added))


def _drop_entries(current: Any, recorded: Any, added: Any) -> Any:
    if not all(isinstance(value, dict) for value in (current, recorded, added)):
        return current
    return {
        key: _drop_entries(value, recorded.get(key), added.get(key))
        for key, value in current.items()
        if key in recorded or key not in added or value != added[key]
    }
