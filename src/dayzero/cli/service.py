"""The commands that run the service, and that maintain its store."""

import math
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dayzero.cli import options, recommender_factory

if TYPE_CHECKING:
    from dayzero.service.store.store import Store
    from dayzero.service.training.startup import StartupConfig

DEFAULT_STORE = "dayzero.sqlite"

store_option = click.option(
    "--store",
    "address",
    metavar="PATH_OR_URL",
    envvar="DAYZERO_STORE",
    show_envvar=True,
    help=f"An SQLite file, or a postgresql:// URL. Default: {DEFAULT_STORE}.",
)
_force_import_option = click.option(
    "--force", is_flag=True, help="Import files that lack many rows, or a column, of the last ones."
)


@click.command()
@recommender_factory.recommender_options
@store_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Others need DAYZERO_API_KEY.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--refit/--no-refit", default=True, help="Refit as the data grows. Default: yes.")
@click.option(
    "--retention-days",
    type=click.IntRange(1, 36_500),
    help="How long the store keeps each list that was served. Default: as before, at first 90.",
)
@_force_import_option
def serve(
    address: str | None,
    host: str,
    port: int,
    refit: bool,
    retention_days: int | None,
    force: bool,
    **arguments: Any,
) -> None:
    """Answer over HTTP, and learn as items and events arrive.

    With neither --catalogue nor --load, it serves the recommender that the project's latest run
    saved, or else goes on from what the store holds.
    """
    from dayzero.errors import NotFoundError
    from dayzero.service.http import server
    from dayzero.service.store.store import Store

    listener, label = server.bind_socket(host, port), None
    has_options = any(x not in (None, {}) for name, x in arguments.items() if name != "scorer")
    if not has_options and (deployment := _find_deployment(arguments["scorer"])):
        arguments["load"], label = deployment.path, deployment.label
        address = address or deployment.store_address
    address, store = address or DEFAULT_STORE, None
    with suppress(NotFoundError):  # The files are checked before a store is created for them.
        store = Store(address)
    # No variable here may keep the first model alive after a refit.
    overrides: dict[str, Any] = {"force": force, "retention_days": retention_days}
    startup = [_build_startup_config(store, arguments, label)._replace(**overrides)]
    server.serve(listener, store or Store(address, create=True), startup.pop(), refit)


@click.command()
@store_option
@click.option("--catalogue", "--catalog", metavar="FILE", help="The whole catalogue.")
@options.columns
@options.ratings
@_force_import_option
def sync(
    address: str | None, catalogue: str | None, ratings: str | None, force: bool, **arguments: Any
) -> None:
    """Import the latest export into a store, while its service runs.

    --column, --event and --liked-from default to those of the last import.
    """
    from dayzero.service.measurement.ledger import process_pending_users
    from dayzero.service.store.importing import import_inputs, read_files
    from dayzero.service.store.store import Store

    if not (catalogue or ratings):
        raise click.UsageError("Give --catalogue, --ratings or both.")
    with closing(Store(address or get_default_store())) as store:
        previous = store.read_setup().get("reading", {})
        for name, value in arguments.items():
            if isinstance(value, dict):
                arguments[name] = previous.get(name, {}) | value
            elif value is None:
                arguments[name] = previous.get(name)
        import_inputs(store, read_files(store, catalogue, ratings, **arguments), force)
        process_pending_users(store, timeout=math.inf)  # No service may be running to do so.


@click.command()
@store_option
@options.output_file
def backup(address: str | None, output: Path) -> None:
    """Write a consistent copy of a store, while its service runs."""
    from dayzero.service.store.backup import write_backup
    from dayzero.service.store.store import Store

    with closing(Store(address or get_default_store())) as store:
        write_backup(store, output)
    click.echo(f"The backup is saved at {output}", err=True)


@click.command()
@click.argument("backup_path", metavar="BACKUP", type=click.Path(path_type=Path))
@store_option
@click.option(
    "--erasures-from",
    "erasure_sources",
    metavar="STORE",
    multiple=True,
    help="Also leave out the users who were deleted in this newer store or backup.",
)
@click.option("--force", is_flag=True, help="Replace a store that is not empty.")
def restore(
    backup_path: Path, address: str | None, erasure_sources: tuple[str, ...], force: bool
) -> None:
    """Replace a store's contents by a backup. Users who were deleted since stay deleted."""
    from dayzero.service.store.backup import restore_backup
    from dayzero.service.store.store import Store
    from dayzero.service.training.snapshot_cache import SnapshotCache

    address = address or get_default_store()
    counts = restore_backup(backup_path, address, erasure_sources, force)
    with closing(Store(address)) as store:
        SnapshotCache(store).clear()
    click.echo(
        f"Restored {counts.items:,} items and {counts.events:,} events. "
        f"Deleted users who were left out: {counts.erased_users:,}.",
        err=True,
    )


class _Deployment(NamedTuple):
    path: Path
    label: str
    store_address: str


def _find_deployment(scorer: str | None = None) -> _Deployment | None:
    """Return the recommender that the project's latest run saved, unless `scorer` overrules it."""
    from dayzero.lineage.config import find_project_directory
    from dayzero.lineage.latest import find_deployed_recommender
    from dayzero.scorers.registry import find_builtin_name

    if (scorer and find_builtin_name(scorer)) or not (latest := find_deployed_recommender()):
        return None
    label = f"version {latest.version} of the {latest.environment} environment's recommender"
    store_path = find_project_directory() / f"data/service-{latest.environment}.sqlite"
    return _Deployment(latest.path, label, str(store_path))


def get_default_store() -> str:
    """Return the store of the project's deployment if there is one, and else `DEFAULT_STORE`."""
    deployment = _find_deployment()
    has_store = deployment and Path(deployment.store_address).exists()
    return deployment.store_address if deployment and has_store else DEFAULT_STORE


def _build_startup_config(
    store: Store | None, arguments: dict[str, Any], label: str | None
) -> StartupConfig:
    from dayzero.scorers.registry import build_scorer
    from dayzero.service.store.importing import ImportInputs, read_files
    from dayzero.service.training.startup import StartupConfig

    catalogue, ratings, load = (arguments[name] for name in ("catalogue", "ratings", "load"))
    reading = {name: arguments[name] for name in ("liked_from", "columns", "events")}
    scorer_options = {name: arguments[name] for name in ("settings", "kind", "model", "prompt")}
    modified_at = _read_modification_times(catalogue=catalogue or load, ratings=ratings or load)
    if catalogue and not load:
        scorer = build_scorer(arguments["scorer"] or "auto", **scorer_options)
        inputs = read_files(store, catalogue, ratings, **reading)
        return StartupConfig(inputs, scorer, modified_at=modified_at)
    if load or ratings or not (store and "types" in store.read_setup()):
        recommender = recommender_factory.build_recommender(**arguments)
        data = recommender._data
        inputs = ImportInputs(data.catalogue, data.log, data.input_config, data.removed_ids)
        config = StartupConfig(inputs, recommender._scorer, modified_at=modified_at)
        if not load:
            return config
        label = label or f"loaded from {Path(load).name}"
        return config._replace(saved=(data, recommender._fitted), label=label)
    if any(value not in (None, {}) for value in reading.values()):
        raise click.UsageError("--column, --event and --liked-from go with --catalogue.")
    if not (arguments["scorer"] or any(scorer_options.values())):
        return StartupConfig()
    return StartupConfig(scorer=build_scorer(arguments["scorer"] or "auto", **scorer_options))


def _read_modification_times(**paths: str | Path | None) -> dict[str, int]:
    times: dict[str, int] = {}
    for name, path in paths.items():
        with suppress(OSError, ValueError):  # It is a URL, or the reader reports it.
            times |= {name: Path(path).expanduser().stat().st_mtime_ns} if path else {}
    return times
