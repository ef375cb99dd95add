"""The snapshot that a service starts from: the cached one if it still holds, or else a new fit."""

from collections.abc import Mapping
from typing import NamedTuple

from dayzero.errors import InputError
from dayzero.recommending.inputs import InputData
from dayzero.runtime.files import compute_sha256
from dayzero.scorers import registry
from dayzero.scorers.base import Scorer
from dayzero.scorers.fitting import FittedScorer
from dayzero.service.store.importing import ImportInputs, hash_table, import_inputs
from dayzero.service.store.store import Store
from dayzero.service.training.fitting import fit_snapshot, record_validation, wrap_saved_model
from dayzero.service.training.snapshot import Snapshot
from dayzero.service.training.snapshot_cache import SnapshotCache
from dayzero.storage import cache
from dayzero.storage.serialization import compute_fingerprint


class StartupConfig(NamedTuple):
    """What the command named. The store has the rest.

    Args:
        inputs: The files to import.
        scorer: The scorer. By default it is the one that the store was last served with.
        saved: The data and the model of a saved recommender.
        label: Identifies the model in the log and in GET /info.
        modified_at: The modification time of the `catalogue` and of the `ratings`, where known.
        force: Import files that look truncated, or like another catalogue.
        retention_days: How long the store keeps a list, or None to leave that as it is.
    """

    inputs: ImportInputs | None = None
    scorer: Scorer | None = None
    saved: tuple[InputData, FittedScorer] | None = None
    label: str = "fitted at the start"
    modified_at: Mapping[str, int] = {}
    force: bool = False
    retention_days: int | None = None


def prepare_snapshot(store: Store, config: StartupConfig) -> tuple[Snapshot, SnapshotCache]:
    """Import the files of `config` into `store`, and return the snapshot to serve."""
    if config.inputs:
        _import_changed_files(store, config.inputs, config)
    if config.retention_days:
        with store.write() as transaction:
            transaction.update_setup(retention_days=config.retention_days)
    scorer = config.scorer or _build_stored_scorer(store)
    scorer_name = registry.get_scorer_name(type(scorer))
    if config.scorer:
        origin = compute_sha256(
            (compute_fingerprint(config.saved[1] if config.saved else scorer), config.label)
        )
        with store.write() as transaction:
            settings = scorer.model_dump(mode="json")
            transaction.update_setup(scorer=scorer_name, settings=settings, origin=origin)
    for path in cache.get_directory().glob(f"service/{store.name}-*.zip"):
        path.unlink(missing_ok=True)  # Release 0.3 left these, and an erasure would miss them.
    snapshot_cache = SnapshotCache(store, store.read_setup()["origin"])
    if snapshot := snapshot_cache.read(store, scorer_name):
        return snapshot, snapshot_cache
    snapshot_cache.clear()
    if config.saved:
        snapshot = wrap_saved_model(store, *config.saved, config.label)
    else:
        snapshot = fit_snapshot(store, scorer, config.label)
    snapshot = snapshot.precompute_lists()
    record_validation(store, snapshot.training)
    snapshot_cache.publish(snapshot)
    return snapshot, snapshot_cache


def read_served_snapshot(store: Store, scorer_name: str | None = None) -> Snapshot:
    """Return the snapshot that the service of `store` cached, or a new fit. Nothing is written.

    `scorer_name` permits the import of the store's scorer, if that is an external one.
    """
    named_class = scorer_name and registry.load_scorer_class(scorer_name)
    scorer = _build_stored_scorer(store)
    stored_name = registry.get_scorer_name(type(scorer))
    if named_class and named_class is not type(scorer):
        raise InputError(f"The store is served with {stored_name}, and not with {scorer_name}.")
    snapshot = SnapshotCache(store, store.read_setup()["origin"]).read(store, stored_name)
    return snapshot or fit_snapshot(store, scorer, "fitted from the store")


def _import_changed_files(store: Store, inputs: ImportInputs, config: StartupConfig) -> None:
    """A file that is untouched since an earlier start is older than any `dayzero sync` since."""
    assert inputs.catalogue is not None
    tables = {"catalogue": inputs.catalogue.table, "ratings": inputs.log}
    options = inputs.reading.model_dump(), sorted(inputs.removed_ids)
    setup, digests, versions = store.read_setup(), {}, {}
    for name, table in tables.items():
        if table is not None:
            table_hash, modified_at = hash_table(table), config.modified_at.get(name)
            digests[name] = compute_sha256((table_hash, options, modified_at))
            # An untouched file gives another table under other options, or beside other items.
            versions[name] = modified_at or table_hash
    old_digests, old_versions = (setup.get(key, {}) for key in ("startup_files", "file_versions"))
    changed = {name for name in digests if config.force or digests[name] != old_digests.get(name)}
    if not changed:
        return
    synced = set(setup.get("synced", ()))
    if not config.force:
        changed -= {name for name in synced & changed if versions[name] == old_versions.get(name)}
    inputs = inputs._replace(
        catalogue=inputs.catalogue if "catalogue" in changed else None,
        log=inputs.log if "ratings" in changed else None,
    )
    import_inputs(
        store,
        inputs,
        config.force,
        startup_files=old_digests | digests,
        file_versions=old_versions | versions,
        synced=sorted(synced - changed),
    )


def _build_stored_scorer(store: Store) -> Scorer:
    setup = store.read_setup()
    if (name := setup.get("scorer")) is None:
        raise InputError(f"The store {store.display_name} has no scorer yet. Give --scorer.")
    if not registry.is_imported(name):
        raise InputError(f"The store was served with {name}. To import that, give --scorer {name}.")
    return registry.build_scorer(name, setup["settings"])
