"""Lists from a service's store, with no server: its model, stock, events and scenarios."""

from dataclasses import replace
from typing import Self

from dayzero.engine.request import RecommendationRequest
from dayzero.engine.scenarios import Scenarios
from dayzero.errors import InputError
from dayzero.recommender import Recommender
from dayzero.recommending.shared_state import State
from dayzero.service.store.impressions import count_ignored
from dayzero.service.store.items import read_added_times
from dayzero.service.store.scenarios import read_scenarios
from dayzero.service.store.store import Store
from dayzero.service.stored_scenarios import StoredScenarios
from dayzero.service.training.startup import read_served_snapshot


class StoreRecommender(Recommender):
    """A recommender of the present contents of a store, which it never writes."""

    _store: Store
    _scenarios: Scenarios

    @classmethod
    def from_store(cls, store: Store, scorer: str | None = None) -> Self:
        """Read `store`, which must stay open. `scorer` permits the import of an external one."""
        snapshot, _ = read_served_snapshot(store, scorer).reload_log(store)
        if not len(snapshot.data.catalogue):
            raise InputError(f"The store {store.display_name} has no items yet.")
        with store.read(snapshot=True) as connection:
            data = snapshot.data.replace_fields(added_times=read_added_times(connection))
            scenarios = StoredScenarios(read_scenarios(connection))
        recommender = cls._from_state(State.from_fitted(data, snapshot.fitted))
        recommender._store, recommender._scenarios = store, scenarios
        return recommender

    def _prepare_request(
        self, request: RecommendationRequest, scenarios: Scenarios
    ) -> RecommendationRequest:
        """A file of `scenarios` replaces the stored ones, so that it can be tried first."""
        request = super()._prepare_request(request, scenarios or self._scenarios)
        if not request.rotate:
            return request
        user_ids = request.user_ids or [history.user_id for history in request.histories or ()]
        with self._store.read() as connection:
            counts = count_ignored(connection, user_ids, request.rotate.compute_start_time())
        return replace(request, ignored_counts=counts)
