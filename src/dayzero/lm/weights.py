"""Finding a model's files, by name or directory, without loading it."""

import json
import logging
import os
import re
from contextlib import suppress
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from dayzero.errors import InputError
from dayzero.runtime.files import compute_sha256
from dayzero.storage.hashes import hash_file

logger = logging.getLogger(__name__)

# Settings, vocabularies and safetensors: no pickles and no code.
_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_MODULE_FILE_PATTERNS = ["*/config.json", "*/model.safetensors"]  # of a sentence encoder
_TOKENIZER_FILE_SETS = (
    ["tokenizer.json"],
    ["vocab.json", "merges.txt"],
    ["vocab.txt"],
    ["tokenizer.model"],
)


class Weights(NamedTuple):
    """The location and revision of a model's files."""

    name: str
    directory: Path
    revision: str

    def resolve_locally(self) -> Weights:
        """Return the same revision on this machine, which may be a cluster's worker."""
        if self.directory.name == self.revision and self.directory.is_dir():
            return self
        return resolve_model(
            str(self.directory) if self.directory.is_dir() else self.name, self.revision
        )


def resolve_model(name: str, revision: str | None = None) -> Weights:
    """Return a local model, or a Hugging Face model, which is downloaded if it is not cached.

    Args:
        name: The directory, or the model's name on Hugging Face.
        revision: The only revision to accept. By default any is.
    """
    if not find_spec("torch"):
        raise InputError(
            f"The model {name!r} needs torch, which is not installed and has no build for Intel "
            "Macs. Go without a model by --set index=false, or choose a collaborative scorer."
        )
    if weights := find_local_model(name, revision):
        if revision and weights.revision != revision:
            raise InputError(
                f"The model {name!r} has changed, or differs on this machine: its revision is "
                f"{weights.revision[:12]}, and the recommender was fitted with {revision[:12]}. "
                "Restore that model's files, or fit the recommender again."
            )
        return weights
    directory = Path(name).expanduser()
    directory = directory if directory.is_dir() else _download_snapshot(name, revision)
    if missing := _find_missing_file(directory):
        raise InputError(f"The model {name!r} has no {missing}.")
    return Weights(name, directory, directory.name)


def find_local_model(name: str, revision: str | None = None) -> Weights | None:
    """Return the model if it is complete on this machine. A directory's revision is a hash.

    Args:
        name: The directory, or the model's name on Hugging Face.
        revision: Which commit of a Hugging Face model. The default is that of its main branch.
    """
    if (directory := Path(name).expanduser().absolute()).is_dir():
        files = sorted({file for pattern in _FILE_PATTERNS for file in directory.glob(pattern)})
        if (directory / "modules.json").exists():
            files += sorted(
                file for pattern in _MODULE_FILE_PATTERNS for file in directory.glob(pattern)
            )
        hashes = [(f.relative_to(directory).as_posix(), hash_file(f)) for f in files if f.is_file()]
        return (
            None
            if _find_missing_file(directory)
            else Weights(name, directory, compute_sha256(hashes)[:40])
        )
    if (
        (cached := _find_cached_snapshot(name, revision))
        and not _find_missing_file(cached)
        and not _list_incomplete_files(cached)
    ):
        return Weights(name, cached, cached.name)
    return None


def fetch_module(weights: Weights, path: str, file_names: list[str]) -> Path:
    """Return the directory of a sentence encoder's module, with its files downloaded if need be.

    Args:
        weights: The encoder.
        path: The module's subdirectory, as modules.json names it.
        file_names: The files that it must hold.
    """
    if not re.fullmatch(r"\w[\w.-]*", path):
        raise InputError(f"The model {weights.name!r} names {path!r}, which is no subfolder of it.")
    for relative_path in (f"{path}/{name}" for name in file_names):
        if (weights.directory / relative_path).is_file():
            continue
        if weights.directory.name != weights.revision:  # It is not a Hub snapshot.
            raise InputError(f"The model {weights.name!r} has no {relative_path}.")
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download(weights.name, relative_path, revision=weights.revision)
        except Exception as error:  # The client lets its HTTP library's own errors through.
            raise InputError(
                f"The file {relative_path} of the model {weights.name!r} could not be fetched "
                f"from Hugging Face ({type(error).__name__})."
            ) from None
    return weights.directory / path


def _find_cached_snapshot(name: str, revision: str | None = None) -> Path | None:
    """Read the cache's documented layout, since the client would import its whole HTTP stack."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    with suppress(OSError, ValueError):
        snapshots = repository / "snapshots"
        # A revision may come from a saved file, so only its last part is used as a name.
        return snapshots / Path(revision or (repository / "refs/main").read_text().strip()).name
    return None


def _list_incomplete_files(snapshot: Path) -> list[str]:
    """Return the missing or truncated files of `snapshot`, by the client's stored listing."""

    def is_complete(file: Path, size: int) -> bool:
        return file.exists() and (file.suffix != ".safetensors" or file.stat().st_size == size)

    with suppress(OSError, ValueError, KeyError):
        listing = json.loads((snapshot.parents[1] / f"trees/{snapshot.name}.json").read_bytes())
        return [
            name
            for name, entry in listing["files"].items()
            if "/" not in name and any(fnmatch(name, pattern) for pattern in _FILE_PATTERNS)
            if not is_complete(snapshot / name, entry["size"])
        ]
    return []


def _download_snapshot(name: str, revision: str | None) -> Path:
    cached = _find_cached_snapshot(name, revision)
    incomplete = _list_incomplete_files(cached) if cached else []
    truncated = [file for file in incomplete if cached and (cached / file).exists()]
    from huggingface_hub import snapshot_download

    try:
        logger.info("Fetching the model %s from Hugging Face.", name)
        if truncated:
            snapshot_download(
                name, revision=revision, allow_patterns=truncated, force_download=True
            )
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=_FILE_PATTERNS, ignore_patterns=["*/*"]
            )
        )
    except Exception as error:  # The client lets its HTTP library's own errors through.
        if cached and not truncated and not _find_missing_file(cached):
            # Other libraries fill the cache too, with only the files that they need.
            logger.warning(
                "%s could not be fetched, so the model loads without it.", ", ".join(incomplete)
            )
            return cached
        if revision:
            raise InputError(
                f"The recommender was fitted with revision {revision[:12]} of the model {name!r}, "
                "which is not on this machine and could not be fetched from Hugging Face "
                f"({type(error).__name__}). Restore that model, or fit the recommender again."
            ) from None
        raise InputError(
            f"The model {name!r} is not a folder and could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, or give a folder that "
            "holds the model's config.json, tokenizer and .safetensors files, with --model FOLDER "
            "or as the model in parameters.yml."
        ) from None


def _find_missing_file(directory: Path) -> str | None:
    """Return the name of the first required file that `directory` lacks, or None."""
    shards = {"model.safetensors"}
    if (index := directory / "model.safetensors.index.json").exists():
        try:
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
        except ValueError, KeyError, TypeError, AttributeError:
            return f"readable {index.name}"
    if not all(str(shard).endswith(".safetensors") for shard in shards):
        return "model.safetensors"  # A shard of any other kind is a pickle.
    for name in ("config.json", *sorted(shards)):
        if not (directory / name).exists():
            return name
    is_complete = (
        all((directory / name).exists() for name in names) for names in _TOKENIZER_FILE_SETS
    )
    return None if any(is_complete) else "tokenizer.json"
