"""The experiments that run when the user configures none."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from dayzero.errors import build_unknown_name_error
from dayzero.evaluation.experiment import Experiment
from dayzero.scorers import registry

# The scorers to compare with `auto`, with settings that suit a few thousand ratings.
_DEFAULT_SCORERS: dict[str, dict[str, Any]] = {
    "ease": {},
    "rm2": {"similarity": "cosine", "neighbours": 50},
    "puresvd": {"factors": 15},
    **({"bpr": {}} if find_spec("lightfm") else {}),  # LightFM has no build for Windows.
}
_BASELINE_SCORERS = ("popularity", "trending", "chance", "tfidf")
_LEARNING_CURVE_SCORERS = ("auto", "ease", "popularity")
_TRAINING_USER_COUNTS = [5, 25, 100, 1000, "all"]


def build_default_experiments(
    scorers: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    curves: bool = False,
    **shared_settings: Any,
) -> list[Experiment]:
    """Return an experiment for each scorer, followed by the baselines.

    Args:
        scorers: The scorers' names. By default, `auto` and the usual alternatives.
        settings: Each goes to every one of `scorers` that has it, or else to `auto`.
        curves: Whether to add learning curves over the number of training users.
        shared_settings: Each goes to every experiment whose scorer has it, baselines included.
    """
    settings = dict(settings or {})
    shared_settings = {key: value for key, value in shared_settings.items() if value is not None}
    names = list(dict.fromkeys(registry.find_builtin_name(name) or name for name in scorers)) or [
        "auto"
    ]
    valid_keys = [key for name in names for key in registry.load_scorer_class(name).model_fields]
    for key in settings.keys() - valid_keys:
        raise build_unknown_name_error("setting", key, dict.fromkeys(valid_keys))

    def build_experiment(
        name: str, overrides: Mapping[str, Any], baseline: bool = False
    ) -> Experiment:
        values, fields = (
            {**shared_settings, **overrides},
            registry.load_scorer_class(name).model_fields,
        )
        scorer = registry.build_scorer(name, {key: values[key] for key in values if key in fields})
        explicit_settings = scorer.model_dump(mode="json", exclude_unset=True)
        return Experiment(label=name, scorer=name, settings=explicit_settings, baseline=baseline)

    runs = [build_experiment(name, settings) for name in names]
    if not scorers:
        if index := runs[0].build_scorer().index_settings():
            runs.append(build_experiment("index", index.model_dump(exclude_defaults=True)))
        runs += [build_experiment(name, defaults) for name, defaults in _DEFAULT_SCORERS.items()]
    runs += [build_experiment(name, {}, True) for name in _BASELINE_SCORERS if name not in names]
    # Only if a sentence encoder runs anyway, so that a baseline never causes a download.
    indexes = filter(None, (run.build_scorer().index_settings() for run in runs))
    if (index := next(indexes, None)) and index.list_encoders() and "sentence" not in names:
        runs.append(build_experiment("sentence", index.model_dump(exclude_defaults=True), True))
    ablated = next((run for run in runs if run.scorer == "index"), runs[0])
    if ablated.scorer not in _BASELINE_SCORERS:
        ablation = {"label": f"{ablated.label}, no history", "history_length": 0, "baseline": True}
        runs.append(ablated.model_copy(update=ablation))
    if curves:
        sweep = {"sweep": {"training_users": _TRAINING_USER_COUNTS}}
        runs += [
            run.model_copy(update=sweep) for run in runs if run.label in _LEARNING_CURVE_SCORERS
        ]
    return runs
