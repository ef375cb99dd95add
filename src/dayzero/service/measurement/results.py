"""An experiment's results, for the service and for the pipelines' report."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from dayzero.data.conditions import SECONDS_PER_DAY
from dayzero.evaluation.online.ab_testing import analyse_experiment
from dayzero.evaluation.online.preferences import analyse_interleaving
from dayzero.evaluation.online.results import ExperimentAnalysis, UserOutcomes
from dayzero.service.store.daily_totals import round_money
from dayzero.service.store.experiments import INTERLEAVED_VARIANT, ExperimentRun
from dayzero.service.store.tables import experiment_outcomes, experiment_users


class VariantTotals(NamedTuple):
    users: int
    requests: int
    clicks: int
    purchases: int
    revenue: float


class ExperimentResults(NamedTuple):
    experiment: ExperimentRun
    variants: dict[str, VariantTotals]
    analysis: ExperimentAnalysis

    def to_dict(self) -> dict[str, Any]:
        """Return the variants' totals and the fields of the analysis, as plain data."""
        variants = {name: totals._asdict() for name, totals in self.variants.items()}
        return {"variants": variants} | asdict(self.analysis)


def read_results(connection: sa.Connection, experiment: ExperimentRun) -> ExperimentResults:
    """Return the totals and the analysis of `experiment`, from the snapshot `connection`."""
    counts = _count_users(connection, experiment)
    outcomes = _read_outcomes(connection, experiment, {name: x[0] for name, x in counts.items()})
    variants = {
        name: VariantTotals(
            *counts[name],
            int(users.clicks.sum()),
            int(users.purchases.sum()),
            round_money(float(users.revenue.sum())),
        )
        for name, users in outcomes.items()
    }
    return ExperimentResults(experiment, variants, _analyse_outcomes(experiment, outcomes))


def _count_users(
    connection: sa.Connection, experiment: ExperimentRun
) -> dict[str, tuple[int, int]]:
    """Return each variant's users and requests, in one scan and with no sort."""
    columns, definition = experiment_users.c, experiment.definition
    is_interleaved, sums = definition.mode == "interleaving", []
    for name in definition.variants:
        is_in_variant = columns.variant == (INTERLEAVED_VARIANT if is_interleaved else name)
        sums += [x.filter(is_in_variant) for x in (sa.func.count(), sa.func.sum(columns.requests))]
    conditions = columns.experiment_id == experiment.experiment_id, columns.requests > 0
    row = [int(x or 0) for x in connection.execute(sa.select(*sums).where(*conditions)).one()]
    return dict(zip(definition.variants, zip(row[::2], row[1::2], strict=True), strict=True))


def _read_outcomes(
    connection: sa.Connection, experiment: ExperimentRun, user_counts: Mapping[str, int]
) -> dict[str, UserOutcomes]:
    """Only users who clicked or bought have rows. The others are the arrays' trailing zeros."""
    arrays = {name: np.zeros((count, 3)) for name, count in user_counts.items()}
    # Interleaved variants have the same users, in the same order.
    shared_indices: dict[str, int] = {}
    is_interleaved = experiment.definition.mode == "interleaving"
    indices = {name: shared_indices if is_interleaved else {} for name in arrays}
    columns = experiment_outcomes.c
    query = sa.select(*(columns[name] for name in ("user_id", "variant", *UserOutcomes._fields)))
    query = query.where(columns.experiment_id == experiment.experiment_id)
    for user_id, name, *amounts in connection.execute(query):
        arrays[name][indices[name].setdefault(user_id, len(indices[name]))] = amounts
    return {name: UserOutcomes(*array.T) for name, array in arrays.items()}


def _analyse_outcomes(
    experiment: ExperimentRun, outcomes: Mapping[str, UserOutcomes]
) -> ExperimentAnalysis:
    definition = experiment.definition
    seconds = (experiment.stopped_at or time.time()) - experiment.started_at
    elapsed_days = seconds / SECONDS_PER_DAY
    if definition.mode == "interleaving":
        return analyse_interleaving(outcomes, elapsed_days, definition.metric)
    served = {name: users for name, users in outcomes.items() if definition.weights[name]}
    if len(served) == 1:
        return ExperimentAnalysis(f"Nothing is compared, since every user gets {min(served)}.")
    return analyse_experiment(served, definition.weights, elapsed_days, definition.metric)
