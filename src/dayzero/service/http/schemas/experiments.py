"""The bodies of the experiments' endpoints."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from dayzero.evaluation.online.results import Interval, Metric
from dayzero.service.http.schemas.fields import NO_NUL, NUMBER_TEXT, RequestBody
from dayzero.service.http.schemas.measurement import Revenue
from dayzero.service.store.experiments import ExperimentDefinition, ExperimentMode, ExperimentRun

MAX_VARIANTS, MAX_NAME_LENGTH = 10, 256

Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH, pattern=NO_NUL)]
_Weight = Annotated[float, Field(ge=0, le=1e9), NUMBER_TEXT]
_Weights = Annotated[
    Annotated[dict[Name, _Weight], Tag("dict")] | Annotated[list[_Weight], Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "dict"),
]
_EXAMPLE: Any = {"scenario": "for_you", "variants": {"control": "trending", "treatment": "for_you"}}


class ExperimentBody(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    scenario: Name = Field("for_you", description="The scenario whose requests take part.")
    variants: dict[Name, Name] = Field(
        min_length=2,
        max_length=MAX_VARIANTS,
        description="The scenario that each variant serves. The first variant is the control.",
    )
    weights: _Weights | None = Field(
        None,
        description="Each variant's share of the users, by name or in order. Default: equal.",
        examples=[{"control": 9, "treatment": 1}],
    )
    mode: ExperimentMode = Field(
        "ab", description="`ab` shows a user one variant, and `interleaving` two in one list."
    )
    metric: Metric | None = Field(
        None, description="What decides. Default: the first of revenue, purchases and clicks."
    )

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        names, weights = list(self.variants), self.weights
        if self.mode == "interleaving" and (len(names) != 2 or weights is not None):
            raise ValueError("mode 'interleaving' takes two variants and no weights")
        if weights is None:
            return self
        if len(weights) != len(names) or (isinstance(weights, dict) and weights.keys() - names):
            raise ValueError(f"weights needs one number for each of {', '.join(map(repr, names))}")
        if not any(self.to_definition().weights.values()):
            raise ValueError("weights are all 0, so no variant would get a user")
        return self

    def to_definition(self) -> ExperimentDefinition:
        weights = self.weights or [1.0] * len(self.variants)
        ordered = map(weights.__getitem__, self.variants) if isinstance(weights, dict) else weights
        by_name = dict(zip(self.variants, ordered, strict=True))
        return ExperimentDefinition(self.scenario, self.variants, by_name, self.mode, self.metric)


class ExperimentSummary(BaseModel):
    name: str = Field(description="The experiment's name.", examples=["home-page"])
    run: int = Field(description="Counts the starts under this name.", examples=[1])
    status: Literal["running", "stopped"] = Field(description="A stopped run keeps its results.")
    started_at: datetime = Field(description="In UTC.")
    stopped_at: datetime | None = Field(description="In UTC.")
    scenario: str = Field(description="The scenario whose requests take part.")
    mode: ExperimentMode = Field(description="`ab` or `interleaving`.")
    scenarios: dict[str, str] = Field(
        description="The scenario of each variant, the control first.",
        examples=[_EXAMPLE["variants"]],
    )
    weights: dict[str, float] = Field(description="Each variant's share of the users.")

    @classmethod
    def from_run(cls, experiment: ExperimentRun, **fields: Any) -> Self:
        """Return the description of `experiment`, with the `fields` of a subclass."""
        definition = experiment.definition
        status = "running" if experiment.stopped_at is None else "stopped"
        values = vars(experiment) | vars(definition) | {"scenarios": definition.variants}
        return cls.model_validate(values | {"status": status} | fields)


class ExperimentsResponse(BaseModel):
    experiments: list[ExperimentSummary] = Field(description="Every run, latest first.")


class VariantResults(BaseModel):
    """With interleaving, both variants have every user, and count only their own items."""

    users: int = Field(description="The users who were served a list.", examples=[1040])
    requests: int = Field(description="The lists that they were served.", examples=[5200])
    clicks: int = Field(description="Their clicks on those lists.", examples=[310])
    purchases: int = Field(description="All their purchases since their first list.", examples=[42])
    revenue: Revenue


class ExperimentResponse(ExperimentSummary):
    variants: dict[str, VariantResults] = Field(description="The totals, the control first.")
    winner: str | None = Field(description="The best variant, once the evidence suffices.")
    verdict: str = Field(description="The conclusion in words.")
    metric: Metric | None = Field(description="The metric that decides.")
    intervals: dict[str, dict[Metric, Interval]] = Field(
        description="By treatment and metric, the difference from the control for each user. With "
        "interleaving it is the treatment's share of the credit, less the control's."
    )
    sample_ratio_mismatch: bool = Field(description="The split contradicts the weights.")
    users_needed: int | None = Field(description="About how many more users a decision needs.")
