"""The Python API."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.engine.request import ListOptions, RecommendationRequest, to_list, to_strings
from dayzero.engine.scenario_files import read_scenarios
from dayzero.engine.scenarios import Scenarios, apply_scenario
from dayzero.engine.search import get_item_index
from dayzero.errors import InputError
from dayzero.readers.columns import ColumnNames
from dayzero.readers.formats.sources import Source
from dayzero.readers.schemas.item_changes import read_item_changes
from dayzero.recommending import saved, updates
from dayzero.recommending.advice import list_advice
from dayzero.recommending.engine_inputs import (
    create_engine,
    get_user_id_type,
    read_all_histories,
    read_export_history,
    read_history_table,
)
from dayzero.recommending.inputs import InputData, TitlesOrIds
from dayzero.recommending.shared_state import LazyFit, SharedState, State
from dayzero.scorers import registry
from dayzero.scorers.base import Scorer
from dayzero.scorers.fitting import FittedScorer

logger = logging.getLogger(__name__)


class Recommender:
    """Recommends items of a catalogue, with or without ratings.

    It is thread-safe. Each request sees a change whole or not at all, and waits for no `refit`.

    Args:
        catalogue: A table of item_id, title and perhaps year, genres, creator, description, group
            and any attributes. A table is a file, an archive, a pandas or polars frame, or a list.
        ratings: A table of user_id, item_id and perhaps rating, event, count and timestamp.
        scorer: The name of a scorer, `MODULE:CLASS`, or a subclass of `Scorer`.
        settings: The scorer's settings.
        kind: What the items are, as a plural noun.
        model: The language model's name or directory.
        prompt: A template such as `Movies like {history}, {item},`.
        liked_from: The lowest rating that is a like. By default 4 of 5, 8 of 10 or 80 of 100.
        columns: Your names for columns that are not recognised, such as `{"item_id": "sku"}`.
        events: What types of event are worth, such as `{"purchase": 5, "scroll": 0}`.
        lazy: Defer fitting until the first request has been validated.
    """

    def __init__(
        self,
        catalogue: Source | Catalogue,
        ratings: Source | None = None,
        *,
        scorer: str | type[Scorer] = "auto",
        settings: Mapping[str, Any] | None = None,
        kind: str | None = None,
        model: str | os.PathLike[str] | None = None,
        prompt: str | None = None,
        liked_from: float | None = None,
        columns: ColumnNames | None = None,
        events: Mapping[str, float] | None = None,
        lazy: bool = False,
    ) -> None:
        # Only the likelihood scorer uses a prompt.
        name = "likelihood" if scorer == "auto" and prompt else scorer
        model = model and os.fspath(model)
        config = registry.build_scorer(name, settings, kind=kind, model=model, prompt=prompt)
        data = InputData.from_sources(catalogue, ratings, liked_from, columns, events)
        for message in list_advice(data, config):
            logger.warning("%s", message)
        self._state = SharedState(State(data, LazyFit(config)))
        if not lazy:
            _ = self._fitted

    def __copy__(self) -> Self:
        """Return a recommender that is changed independently. The immutable state is shared."""
        return self._from_state(self._state.current)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        recommender = cls.__new__(cls)
        recommender._state = SharedState(state)
        return recommender

    # A method that needs both the data and the model reads `_state.current` once instead.
    @property
    def _data(self) -> InputData:
        return self._state.current.data

    @property
    def _fitted(self) -> FittedScorer:
        return self._state.current.fitted

    @property
    def _scorer(self) -> Scorer:
        return self._state.current.lazy_fit.scorer

    def recommend(
        self,
        titles: TitlesOrIds = (),
        k: int | None = None,
        *,
        dislikes: TitlesOrIds = (),
        as_text: bool = False,
        user: TitlesOrIds | None = None,
        all_users: bool = False,
        histories: Source | None = None,
        export: Source | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each user's best unseen items: user_id, rank, item_id, title, year, score.

        Give at most one of `titles` or `user` (or both), `all_users`, `histories` and `export`.
        With none of them, or for an unknown user, the list is that of an empty history.

        Args:
            titles: The titles or ids that one user likes. Beside `user` they are a cart, and follow
                the stored history.
            k: The length of each list. By default it is the scenario's, or 10.
            dislikes: The titles or ids that the user dislikes.
            as_text: Let the model read a title that is not in the catalogue, and not refuse it.
            user: One or several ids of users in the ratings.
            all_users: Make a list for every user in the ratings.
            histories: A table like the ratings, which is never learned from.
            export: One user's Letterboxd, IMDb or Goodreads export.
            options: Those of `ListOptions`, such as `where`, `exclude`, `show` and `explain`.
        """
        liked: list[str | int] = to_list(titles)
        disliked: list[str | int] = to_list(dislikes)
        state = self._state.current
        source_count = sum(source is not None for source in (histories, export)) + all_users
        if source_count + bool(liked or disliked or user is not None) > 1:
            raise InputError(
                "Ask about one of these at a time: titles or users, an export, everyone, histories."
            )
        request = RecommendationRequest(
            k=k,
            user_ids=None if user is None else to_strings(user),
            likes=liked,
            dislikes=disliked,
            options=ListOptions(**options),
        )
        if as_text:
            data, fitted = updates.add_unknown_titles(state.data, state.fitted, liked + disliked)
            state = State.from_fitted(data, fitted)
        user_id_type = None
        if export is not None:
            request = replace(request, histories=[read_export_history(state.data, export)])
        elif histories is not None:
            table_histories, user_id_type = read_history_table(state.data, histories)
            request = replace(request, histories=table_histories)
        elif all_users:
            request = replace(request, histories=read_all_histories(state.data))
            user_id_type = get_user_id_type(state.data)
        elif request.user_ids is not None:
            user_id_type = get_user_id_type(state.data, request.user_ids)
        return self._execute_request(state, request, user_id_type)

    def similar(self, title: TitlesOrIds, k: int | None = None, **options: Any) -> pd.DataFrame:
        """Return the `k` items most similar to `title`, which may be several, such as a cart.

        The `options` are the fields of `ListOptions`.
        """
        likes: list[str | int] = to_list(title)
        request = RecommendationRequest(
            list_type="similar", k=k, likes=likes, options=ListOptions(**options)
        )
        return self._execute_request(self._state.current, request)

    def search(self, text: str, k: int | None = None, **options: Any) -> pd.DataFrame:
        """Return the `k` items that best match `text`, under the `options` of `ListOptions`."""
        request = RecommendationRequest(
            list_type="search", k=k, text=text, options=ListOptions(**options)
        )
        return self._execute_request(self._state.current, request)

    def starters(self, k: int | None = None, **options: Any) -> pd.DataFrame:
        """Return the `k` items whose ratings predict most about a new user.

        The `options` are the fields of `ListOptions`, except `fame` and `variety`.
        """
        request = RecommendationRequest(list_type="starters", k=k, options=ListOptions(**options))
        return self._execute_request(self._state.current, request)

    def item_vectors(self) -> pd.DataFrame:
        """Return a row of unit length for each item_id, computed from the item's text alone."""
        state = self._state.current
        vectors = get_item_index(state.fitted, "item_vectors()").vectors
        ids = pd.Index(state.data.catalogue.table["item_id"])
        id_type = state.data.input_config.id_types.get("item_id")
        return pd.DataFrame(vectors, ids.astype(id_type) if id_type else ids, copy=True)

    def add_items(self, items: Source) -> None:
        """Add the table `items`, or update the items with its ids. No refit is needed.

        A row changes only the cells that it gives, and an empty text clears one.
        """

        def apply_changes(state: State) -> State:
            changes = read_item_changes(
                items, state.data.catalogue, state.data.input_config.columns
            )
            data, fitted = updates.upsert_items(state.data, state.fitted, changes.rows)
            new_ids = data.catalogue.cells["item_id"][len(state.data.catalogue) :]
            data = data.replace_fields(
                removed_ids=data.removed_ids - set(changes.item_ids),
                added_times={**data.added_times, **dict.fromkeys(new_ids, time.time())},
            )
            return State.from_fitted(data, fitted)

        self._state.update_state(apply_changes)

    def remove_items(self, item_ids: TitlesOrIds) -> None:
        """Stop recommending `item_ids` until they are added again. Their events still count."""
        self._state.update_data(lambda data: updates.remove_items(data, to_strings(item_ids)))

    def add_events(self, events: Source) -> None:
        """Add `events`, a table like the ratings. They count in their users' histories at once.

        What they say about the items is learned at the next `refit`.
        """
        self._state.update_data(lambda data: updates.append_events(data, events))

    def refit(self) -> None:
        """Fit again, on all the items and events that there are now.

        Changes that other threads make meanwhile are kept, and the next refit learns from them.
        """
        self._state.refit_model()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the catalogue, the ratings and all that was learned to the file `path`."""
        state = self._state.current
        saved.write_recommender(Path(path), state.data, state.fitted)

    @classmethod
    def load(cls, path: str | os.PathLike[str], scorer: str | type[Scorer] | None = None) -> Self:
        """Open the file `path` that `save` wrote. It runs no code, and never causes an import.

        So a `scorer` from outside the package is named here, unless it is imported already.
        """
        data, fitted, _ = saved.read_recommender(Path(path), scorer)
        return cls._from_state(State.from_fitted(data, fitted))

    def _execute_request(
        self, state: State, request: RecommendationRequest, user_id_type: Any = None
    ) -> pd.DataFrame:
        source = request.options.scenarios
        request = self._prepare_request(request, {} if source is None else read_scenarios(source))
        response = create_engine(state.data, lambda: state.fitted).recommend(request)
        for note in response.notes:
            logger.warning("%s", note)
        return response.to_frame(user_id_type, state.data.input_config.id_types.get("item_id"))

    def _prepare_request(
        self, request: RecommendationRequest, scenarios: Scenarios
    ) -> RecommendationRequest:
        return apply_scenario(request, scenarios)
