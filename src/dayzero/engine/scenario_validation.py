"""Checking a scenario against a catalogue and a model."""

import numpy as np

from dayzero.data.catalogue import Catalogue
from dayzero.engine.rule_resolution import resolve_rules
from dayzero.engine.scenarios import Scenario
from dayzero.errors import InputError
from dayzero.retrieval.conditions import ConditionMatcher
from dayzero.retrieval.filters import resolve_item_ids
from dayzero.scorers.base import Model


def validate_scenario(
    name: str,
    scenario: Scenario,
    catalogue: Catalogue,
    model: Model | None = None,
    check_ids: bool = True,
) -> None:
    """Raise an `InputError` that names the scenario and its first field that cannot be applied.

    Args:
        name: The scenario's name.
        scenario: The scenario.
        catalogue: Must have the columns that it names, with suitable types.
        model: Must support its `fame` and `variety`. None skips that check.
        check_ids: Its pins and candidates must be in `catalogue`. A list ignores an unknown one.
    """
    matcher, field = ConditionMatcher(catalogue), "where"
    try:
        matcher.match_variants(scenario.where)
        for field in ("boost", "max_per"):
            rules = Scenario.model_construct(**{field: getattr(scenario, field)})
            resolve_rules(rules, catalogue, matcher)
        field = "show"
        for column in scenario.show:
            catalogue.resolve_column_name(column)
        if check_ids:
            field = "pin"
            resolve_item_ids(catalogue, [pin.item_id for pin in scenario.pin])
            field = "candidates"
            resolve_item_ids(catalogue, scenario.candidates or ())
        if model and scenario.fame and len(catalogue):
            field = "fame"
            model.popularity()
        if model and scenario.variety and len(catalogue):
            field = "variety"
            model.similarity(np.arange(1))
    except InputError as error:
        raise InputError(f"The scenario {name!r}: {field}: {error}") from None
