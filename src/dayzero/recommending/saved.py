"""A saved recommender: an archive of Parquet tables, and of the fitted model's arrays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.errors import InputError
from dayzero.recommending import saved_v1
from dayzero.recommending.inputs import InputConfig, InputData
from dayzero.retrieval import precomputed  # noqa: F401  A service's snapshot holds its model.
from dayzero.scorers import registry
from dayzero.scorers.base import Scorer
from dayzero.scorers.fitting import FittedScorer
from dayzero.storage.archive import Archive, ArchiveFormat
from dayzero.storage.serialization import TREE_VERSION, deserialize, serialize
from dayzero.storage.stable_ids import replace_ids_with_names, replace_names_with_ids

FORMAT = ArchiveFormat("dayzero recommender", "a saved recommender", current_version=TREE_VERSION)


class SavedRecommender(NamedTuple):
    """The contents of a saved recommender."""

    data: InputData
    fitted: FittedScorer
    notes: dict[str, Any]  # the writer's metadata


def write_recommender(
    path: Path, data: InputData, fitted: FittedScorer, private: bool = False, **notes: Any
) -> None:
    """Save a recommender atomically.

    Args:
        path: The archive to write.
        data: The inputs. Recent logs are merged into the saved log.
        fitted: The scorer and its model.
        private: Make the file readable only by its owner.
        notes: JSON metadata to store in the manifest.
    """
    arrays, data = serialize(fitted), data.merge_recent_logs()
    config = replace_names_with_ids(InputConfig, data.input_config.model_dump())
    metadata: dict[str, Any] = {
        "scorer": registry.get_scorer_name(type(fitted.scorer)),
        "reading": config,
    }
    metadata["added"] = dict(data.added_times)
    with FORMAT.open_for_writing(
        path, private, **metadata, removed=sorted(data.removed_ids), notes=notes
    ) as add_member:
        add_member("catalogue.parquet", data.catalogue.table.to_parquet(index=False))
        if data.log is not None:
            add_member("ratings.parquet", data.log.to_parquet(index=False))
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            add_member(f"{name}.npy", buffer.getvalue())


def read_recommender(path: Path, scorer: str | type[Scorer] | None = None) -> SavedRecommender:
    """Load the recommender at `path`. Only naming `scorer` permits an import from outside."""
    scorer_class = registry.load_scorer_class(scorer) if isinstance(scorer, str) else scorer
    with _open_archive(path) as archive:
        data, members = (
            _read_input_data(archive),
            (name for name in archive.names if name.endswith(".npy")),
        )
        arrays = {
            name[:-4]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in members
        }
        if archive.manifest["format_version"] == 1:
            fitted = saved_v1.convert_model(archive.manifest["choices"], data, arrays)
        else:
            _require_scorer_class(archive, trusted=scorer_class is not None)
            fitted = deserialize(arrays)
        if not isinstance(fitted, FittedScorer) or fitted.n_items != len(data.catalogue):
            raise ValueError("its model is not for its catalogue")
    if scorer_class and scorer_class.__name__ != type(fitted.scorer).__name__:
        saved_name = registry.get_scorer_name(type(fitted.scorer))
        raise InputError(
            f"{path} was fitted by {saved_name}, "
            f"and not by {registry.get_scorer_name(scorer_class)}."
        )
    return SavedRecommender(data, fitted, archive.manifest.get("notes", {}))


def read_data(path: Path) -> InputData:
    """Load only the catalogue and the event log from `path`."""
    with _open_archive(path) as archive:
        return _read_input_data(archive)


@contextmanager
def _open_archive(path: Path) -> Iterator[Archive]:
    with FORMAT.open_for_reading(path.expanduser()) as archive:
        try:
            yield archive
        except InputError:
            raise
        except KeyError as error:
            raise archive.build_corruption_error(f"{error} is missing") from None
        except (ValueError, TypeError) as error:
            raise archive.build_corruption_error(str(error)) from None


def _read_input_data(archive: Archive) -> InputData:
    members, manifest = (
        (name for name in archive.names if name.endswith(".parquet")),
        archive.manifest,
    )
    tables = {name: pd.read_parquet(io.BytesIO(archive.read(name))) for name in members}
    catalogue, log = Catalogue(tables["catalogue.parquet"]), tables.get("ratings.parquet")
    if manifest["format_version"] == 1:
        return saved_v1.convert_data(manifest["choices"], catalogue, log)
    config = InputConfig.parse(
        replace_ids_with_names(InputConfig, manifest["reading"]), str(archive.path)
    )
    removed_ids = frozenset(manifest["removed"])
    return InputData(catalogue, log, config, removed_ids, added_times=manifest.get("added", {}))


def _require_scorer_class(archive: Archive, trusted: bool) -> None:
    if registry.is_imported(name := archive.manifest["scorer"]):
        registry.load_scorer_class(name)
    elif not trusted:
        raise InputError(
            f"{archive.path} was fitted by {name}, and a saved file never causes an import. If you "
            f"trust that code, name it: --scorer {name}, or scorer={name!r} in Python."
        )
