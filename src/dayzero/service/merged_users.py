"""A replica's copy of the store's merges, so that a list needs no read of the store."""

import json
from collections.abc import Mapping
from functools import lru_cache

import sqlalchemy as sa

from dayzero.service.store.experiments import ExperimentRun
from dayzero.service.store.store import Store
from dayzero.service.store.tables import user_merges
from dayzero.service.store.transaction import StoreOffsets


class MergedUsers:
    """The aliases in `store`, and the variants that merged users keep.

    One thread at a time may call `catch_up`.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._last_merge, self._last_erasure = store, 0, 0
        self._aliases: dict[str, tuple[float, str]] = {}  # the time and user of the latest merge
        self._variants: dict[str, Mapping[int, str]] = {}  # by user_id and experiment_id

    def catch_up(self, offsets: StoreOffsets, known_merge: int) -> set[str]:
        """Apply the merges up to `offsets`, and return the users of those above `known_merge`."""
        has_erasure = offsets.last_erasure > self._last_erasure
        if offsets.last_merge <= self._last_merge and not has_erasure:
            return set()
        # An erasure deletes rows, so all are read again.
        query = sa.select(user_merges).order_by(user_merges.c.number)
        query = query.where(user_merges.c.number > (0 if has_erasure else self._last_merge))
        aliases, variants = ({}, {}) if has_erasure else (self._aliases, self._variants)
        with self._store.read() as connection:
            rows = connection.execute(query).all()
        for _, source_id, user_id, merged_at, variants_json in rows:
            variants[user_id] = _parse_variants(variants_json)
            if source_id and merged_at >= aliases.get(source_id, (0, ""))[0]:
                aliases[source_id] = merged_at, user_id
        self._aliases, self._variants = aliases, variants
        self._last_merge = max(self._last_merge, offsets.last_merge)
        self._last_erasure = max(self._last_erasure, offsets.last_erasure)
        return {row.user_id for row in rows if row.number > known_merge}

    def resolve_alias(self, user_id: str) -> str:
        """Return the user whom `user_id` was merged into, or else `user_id`."""
        return merge[1] if (merge := self._aliases.get(user_id)) else user_id

    def get_variant(self, experiment: ExperimentRun, user_id: str) -> str:
        """Return the variant of `user_id` in `experiment`."""
        variant = self._variants.get(user_id, {}).get(experiment.experiment_id)
        return variant or experiment.assign_variant(user_id)


@lru_cache(maxsize=1024)  # Most users then share one of a few dicts.
def _parse_variants(text: str) -> Mapping[int, str]:
    return {int(experiment_id): variant for experiment_id, variant in json.loads(text).items()}
