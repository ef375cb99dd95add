"""A scorer with its settings, and the conditions under which it is measured."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from dayzero.encoders.settings import IndexSettings
from dayzero.runtime.options import Options
from dayzero.scorers import registry
from dayzero.scorers.base import Scorer

# The fields of an experiment that a sweep may vary, in addition to the scorer's settings.
_SWEEPABLE_FIELDS = ("history_length", "training_users")
# A value of `choose` or `sweep` that expands to the mined prompts.
_MINED_PLACEHOLDER = "mined"


def uses_index(scorer: str) -> bool:
    """Return whether `scorer` names a built-in scorer that takes the item index's settings."""
    builtin_name = registry.find_builtin_name(scorer)
    return builtin_name is not None and issubclass(
        registry.load_scorer_class(builtin_name), IndexSettings
    )


class Experiment(Options):
    """One row of the report or, with `sweep`, one curve.

    Args:
        label: Its name in the results.
        scorer: The scorer's name or import address.
        settings: The scorer's fixed settings.
        choose: Values by setting. The best combination on the development cases is used.
        sweep: The values of one setting, each of which is measured.
        history_length: The number of likes in each query, or None for the protocol's.
        training_users: The number of users to train on, or None for all.
        whole_lists: Whether to rank the whole pool, and not only the sampled candidates.
        train_on_prompts: Whether the test users' histories are added to the training ratings.
        borrowed_history: Whether each user is queried with another user's history.
        baseline: Whether the report shows it as a baseline.
    """

    label: str
    scorer: str
    settings: dict[str, Any] = Field(default_factory=dict)
    choose: dict[str, list[Any]] = Field(default_factory=dict)
    sweep: dict[str, list[Any]] = Field(default_factory=dict, max_length=1)
    history_length: int | None = Field(default=None, ge=0)
    training_users: int | None = Field(default=None, ge=0)
    whole_lists: bool = True
    train_on_prompts: bool = False
    borrowed_history: bool = False
    baseline: bool = False

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        self.build_scorer_variants()
        return self

    @property
    def builtin_class(self) -> type[Scorer] | None:
        """The scorer's class, or None for an external one, which is not imported until it runs."""
        return (
            registry.load_scorer_class(self.scorer)
            if registry.find_builtin_name(self.scorer)
            else None
        )

    @property
    def uses_index(self) -> bool:
        """Whether the scorer takes the item index's settings."""
        return uses_index(self.scorer)

    def build_scorer(self) -> Scorer:
        """Return the scorer with `settings`, importing it if it is external."""
        return registry.load_scorer_class(self.scorer).parse(self.settings, self.scorer)

    def build_scorer_variants(self) -> list[Scorer]:
        """Return a built-in scorer once for each value in `choose` and `sweep`."""
        if not (scorer_class := self.builtin_class):
            return []
        overrides = [
            {key: value}
            for key, values in (self.choose | self.sweep).items()
            for value in values
            if key not in _SWEEPABLE_FIELDS and value != _MINED_PLACEHOLDER
        ]
        return [
            scorer_class.parse(self.settings | override, self.scorer)
            for override in overrides or [{}]
        ]

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with `overrides`, which name scorer settings or sweepable fields."""
        fields = {key: value for key, value in overrides.items() if key in _SWEEPABLE_FIELDS}
        settings = {key: value for key, value in overrides.items() if key not in fields}
        return self.model_copy(update={**fields, "settings": self.settings | settings})

    def expand_mined_prompts(self, prompts: list[str]) -> Self:
        """Return a copy in which the value `mined` is replaced by `prompts`."""

        def expand_grid(grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
            expanded = {
                key: [
                    replacement
                    for value in values
                    for replacement in (prompts if value == _MINED_PLACEHOLDER else [value])
                ]
                for key, values in grid.items()
            }
            return {key: list(dict.fromkeys(values)) for key, values in expanded.items() if values}

        grids = {"choose": expand_grid(self.choose), "sweep": expand_grid(self.sweep)}
        return self.model_copy(update=grids)
