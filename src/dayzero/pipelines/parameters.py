"""The schema of parameters.yml. All of it is validated before any node runs."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, computed_field, model_validator

from dayzero.encoders.settings import IndexSettings
from dayzero.errors import InputError, build_unknown_name_error
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.settings import MAX_LIST_LENGTH, SplitSettings
from dayzero.lm.weights import find_local_model
from dayzero.mining.corpus import MiningSettings
from dayzero.pipelines import PIPELINES
from dayzero.report.papers import PaperValues
from dayzero.runtime.options import Options
from dayzero.runtime.redaction import redact_paths
from dayzero.scorers import registry
from dayzero.storage.hashes import hash_file_if_exists
from dayzero.storage.source_code import has_source, hash_source


class NodeDependencies(NamedTuple):
    """The code and the models that a node's scorers load at run time."""

    modules: list[str]  # of the built-in scorers
    revisions: dict[str, str]  # of the models, files and external scorers that are on this machine


def _drop_disabled_runs(runs: Any) -> Any:
    """An environment disables a run by setting it to null."""
    return (
        {n: run for n, run in runs.items() if run is not None} if isinstance(runs, dict) else runs
    )


class ScoringParameters(Options):
    """The section `collaborative_baselines`."""

    runs: Annotated[dict[str, Experiment], BeforeValidator(_drop_disabled_runs)]
    inherit: bool = True  # With False, the configuration loader omits the base's runs.


class LanguageModelParameters(ScoringParameters):
    """The section `lm_scoring`.

    `shared` has the runs' default settings, such as the model. The runs that use the item index all
    take its settings from `index`.
    """

    shared: dict[str, Any] = Field(default_factory=dict)
    index: IndexSettings = IndexSettings()
    completions: int = Field(0, ge=0)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_index(self) -> bool:
        """Whether any run uses the item index."""
        return any(run.uses_index for run in self.runs.values())

    @model_validator(mode="after")
    def _check_shared(self) -> LanguageModelParameters:
        registry.load_scorer_class("likelihood").parse(self.shared, "shared")
        for run in (run for run in self.runs.values() if run.uses_index):
            if (
                misplaced := (run.settings | run.choose | run.sweep).keys()
                & IndexSettings.model_fields
            ):
                raise ValueError(f"{run.label} sets {misplaced.pop()}, which belongs under index.")
        return self


def merge_run_settings(
    runs: dict[str, Experiment], shared: dict[str, Any], index: IndexSettings
) -> list[Experiment]:
    """Return each of `runs` with the settings of `index` if it uses that, or else of `shared`."""

    def merge_settings(run: Experiment) -> dict[str, Any]:
        if run.uses_index:
            return run.settings | index.model_dump()
        fields = run.builtin_class.model_fields if run.builtin_class else {}
        return {name: value for name, value in shared.items() if name in fields} | run.settings

    return [run.apply_overrides(merge_settings(run)) for run in runs.values()]


class MiningParameters(MiningSettings):
    """The section `ngram_mining`."""

    prompts: int = Field(4, ge=1)
    # It changes no result, so it is left out of the values that decide whether a node reruns.
    workers: int | None = Field(None, ge=1, exclude=True)


class ReportingParameters(Options):
    """The section `reporting`."""

    title: str
    resamples: int = Field(2000, ge=100)
    examples: int = Field(3, ge=1)
    paper: PaperValues = PaperValues()


class DeploymentParameters(Options):
    """The section `deployment`."""

    scorer: str | None = "auto"  # None saves no recommender.
    settings: dict[str, Any] = Field(default_factory=dict)
    k: int = Field(default=10, ge=0, le=MAX_LIST_LENGTH)  # 0 makes no lists.

    def build_experiment(self, index: IndexSettings) -> Experiment | None:
        """Return the scorer to deploy, if any, with the settings `index` if it uses the index."""
        if self.scorer is None:
            return None
        fields = {"label": "deployment", "scorer": self.scorer, "settings": self.settings}
        run = Experiment.parse(fields, "deployment")
        return run.apply_overrides(index.model_dump()) if run.uses_index else run

    @model_validator(mode="after")
    def _check_settings(self) -> DeploymentParameters:
        run = self.build_experiment(IndexSettings())
        if (
            run
            and run.uses_index
            and (misplaced := self.settings.keys() & IndexSettings.model_fields)
        ):
            raise ValueError(f"{misplaced.pop()} belongs under lm_scoring.index.")
        return self


class Parameters(Options):
    """One section for each pipeline, and the options of a whole run."""

    ingestion: SplitSettings
    ngram_mining: MiningParameters
    lm_scoring: LanguageModelParameters
    collaborative_baselines: ScoringParameters
    reporting: ReportingParameters
    deployment: DeploymentParameters = DeploymentParameters()
    # The catalog reads these from --params.
    catalogue: str | None = None
    ratings: str | Literal[False] | None = None
    comments: str | Literal[False] | None = None
    # These affect how a run executes, and not its outputs.
    cluster: str | None = None
    rerun: bool = False

    def get_setting(self, dotted_name: str) -> Any:
        """Return the validated value of `dotted_name`, such as `lm_scoring.index`."""
        value: Any = self
        for key in dotted_name.split("."):
            fields = value if isinstance(value, dict) else _get_fields(value)
            if key not in fields:
                raise build_unknown_name_error("setting", dotted_name, fields)
            value = fields[key]
        return value

    def list_experiments(self, settings: Iterable[str] | None = None) -> list[Experiment]:
        """Return the scorers that the dotted `settings` run or load. By default, return all."""
        experiments = self._experiments_by_setting
        names = experiments if settings is None else settings
        return [run for name in names for run in experiments.get(name, ())]

    def list_external_scorers(self) -> set[str]:
        """Return the names of the configured scorers that are not built in."""
        return {run.scorer for run in self.list_experiments() if not run.builtin_class}

    def find_dependencies(self, settings: Iterable[str]) -> NodeDependencies:
        """Return the modules and the revisions of the scorers that the dotted `settings` name."""
        modules, revisions = set[str](), {}
        for run in self.list_experiments(settings):
            with suppress(InputError):  # Stored scores stay usable if their scorer is absent.
                module = registry.resolve_scorer_address(run.scorer).partition(":")[0]
                if run.builtin_class:
                    modules.add(module)
                elif has_source(module):
                    revisions[run.scorer] = hash_source(module)[:40]
            for scorer in run.build_scorer_variants():
                for model in scorer.pretrained():
                    if weights := find_local_model(model):
                        revisions[model] = weights.revision
                if (file := scorer.item_weights_file()) and (
                    file_hash := hash_file_if_exists(file)
                ):
                    revisions[file] = file_hash
        redacted: dict[str, str] = {}
        for name, revision in revisions.items():  # Two directories may have the same name.
            redacted[redact_paths(name)] = (
                f"{redacted.get(redact_paths(name), '')} {revision}".strip()
            )
        return NodeDependencies(sorted(modules), redacted)

    @cached_property
    def _experiments_by_setting(self) -> dict[str, list[Experiment]]:
        scoring = self.lm_scoring
        index = Experiment(label="index", scorer="index", settings=scoring.index.model_dump())
        completions = Experiment(label="completions", scorer="likelihood", settings=scoring.shared)
        deployed = self.deployment.build_experiment(scoring.index)
        return {
            "lm_scoring.needs_index": [index] if scoring.needs_index else [],
            "lm_scoring.completions": [completions] if scoring.completions else [],
            "lm_scoring.runs": merge_run_settings(scoring.runs, scoring.shared, scoring.index),
            "collaborative_baselines.runs": list(self.collaborative_baselines.runs.values()),
            "deployment.scorer": [deployed] if deployed else [],
        }

    @model_validator(mode="after")
    def _check_labels(self) -> Parameters:
        runs = [*self.lm_scoring.runs.values(), *self.collaborative_baselines.runs.values()]
        curves = [(run.label, *run.sweep) for run in runs]
        if duplicates := {curve[0] for curve in curves if curves.count(curve) > 1}:
            raise ValueError(f"Two runs are labelled {min(duplicates)!r}.")
        return self


def select_builtin_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return dayzero's entries of `values`. A section called `ratings`, say, is a team's."""
    return {
        name: value
        for name, value in values.items()
        if name in PIPELINES or (name in Parameters.model_fields and not isinstance(value, dict))
    }


def dump_section(name: str, values: dict[str, Any]) -> dict[str, Any]:
    """Return the `values` of the section `name`, validated and with the defaults filled in."""
    section: Any = Parameters.model_fields[name].annotation
    return dict(section.parse(values, name).model_dump(mode="json"))


def _get_fields(settings: object) -> dict[str, Any]:
    if not isinstance(settings, BaseModel):
        return {}
    names = [*type(settings).model_fields, *type(settings).model_computed_fields]
    return {name: getattr(settings, name) for name in names}
