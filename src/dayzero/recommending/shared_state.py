"""A recommender's data and model, shared between threads.

Both are immutable and are replaced together by one assignment, so a reader takes no lock.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

from dayzero.recommending import updates
from dayzero.recommending.inputs import InputData
from dayzero.scorers.base import Scorer
from dayzero.scorers.fitting import FittedScorer, fit_scorer


class LazyFit:
    """The model of `scorer`, which is fitted once, on first use, unless `fitted` is given."""

    def __init__(self, scorer: Scorer, fitted: FittedScorer | None = None) -> None:
        self.scorer, self._fitted, self._lock = scorer, fitted, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.scorer, self._fitted)

    def get_or_fit(self, data: InputData) -> FittedScorer:
        """Return the model, which is fitted on `data` if there is none yet."""
        if self._fitted is None:
            with self._lock:
                if self._fitted is None:
                    ratings = data.merge_recent_logs().ratings
                    self._fitted = fit_scorer(self.scorer, data.catalogue, ratings, use_cache=True)
        return self._fitted


@dataclass(frozen=True, eq=False)
class State:
    """States that share a `lazy_fit` have the same catalogue, so its model suits them all."""

    data: InputData
    lazy_fit: LazyFit

    @classmethod
    def from_fitted(cls, data: InputData, fitted: FittedScorer) -> State:
        """Return the state of `data` and of a model `fitted` for its catalogue."""
        return cls(data, LazyFit(fitted.scorer, fitted))

    @property
    def fitted(self) -> FittedScorer:
        return self.lazy_fit.get_or_fit(self.data)


class SharedState:
    """Holds the `current` state. Updates run one at a time, and so do refits."""

    def __init__(self, state: State) -> None:
        self.current, self._update_lock, self._refit_lock = state, Lock(), Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.current,)

    def update_state(self, update: Callable[[State], State]) -> None:
        """Replace the state with `update(state)`. If that raises, the state is unchanged."""
        with self._update_lock:
            self.current = update(self.current)

    def update_data(self, update: Callable[[InputData], InputData]) -> None:
        """Replace the data with `update(data)`, which must keep the catalogue."""
        self.update_state(lambda state: replace(state, data=update(state.data)))

    def refit_model(self) -> None:
        """Fit on the present data while updates go on, and then apply those to the new model."""
        with self._refit_lock:
            initial = self.current
            training_data = initial.data.merge_recent_logs()
            scorer, catalogue = initial.lazy_fit.scorer, training_data.catalogue
            fitted = fit_scorer(scorer, catalogue, training_data.ratings, use_cache=True)

            def install_model(latest: State) -> State:
                if latest is initial:
                    return State.from_fitted(training_data, fitted)
                data = latest.data.merge_recent_logs()
                _ = data.ratings  # The log is merged here, and not in a reader's request.
                if data.catalogue is catalogue:
                    return State.from_fitted(data, fitted)
                _, updated = updates.upsert_items(training_data, fitted, data.catalogue)
                return State.from_fitted(data, updated)

            self.update_state(install_model)
