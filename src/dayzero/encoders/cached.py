"""The cache of encodings, keyed by text, so that each encoder encodes an item once."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from dayzero.data.arrays import Keys, hash_texts
from dayzero.encoders.base import Encoder, Encodings, Text
from dayzero.runtime.files import compute_sha256
from dayzero.runtime.progress import track_progress
from dayzero.runtime.workers import map_in_parallel
from dayzero.storage import cache
from dayzero.storage.cache import Arrays

logger = logging.getLogger(__name__)

_MIN_LOGGED_SECONDS = 10


def get_or_compute_encodings(encoder: Encoder, texts: Sequence[Text]) -> Encodings:
    """Return the encodings of `texts`. `encoder` runs only on those that are not cached."""
    namespace, keys = f"encodings/{compute_sha256(encoder.key)[:32]}", _hash_texts(texts).tolist()
    missing_keys, parts = set(keys), []
    for path in cache.list_entries(namespace):
        entry = cache.read_entry(path, array_name="keys")
        if (
            entry
            and not missing_keys.isdisjoint(entry["keys"].tolist())
            and (part := cache.read_entry(path))
        ):
            parts.append(part)
            missing_keys.difference_update(part["keys"].tolist())
    # Sorting puts texts with a common prefix into the same batch.
    if missing := sorted(
        {text for text, key in zip(texts, keys, strict=True) if key in missing_keys}
    ):
        _log_time_estimate(encoder, missing)
        from dayzero.lm.model import has_gpu

        # A resumed build has the same batches, and therefore the same rounding.
        batch_size = encoder.get_batch_size()
        batches = [
            missing[start : start + batch_size] for start in range(0, len(missing), batch_size)
        ]
        with track_progress("Indexing", "items", len(missing)) as bar:
            for part in map_in_parallel(
                partial(_encode_batch, encoder), batches, 1 if has_gpu() else None
            ):
                cache.write_entry(cache.get_entry_path(namespace, part["keys"].tobytes()), part)
                parts.append(part)
                bar.update(len(part["keys"]))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    row_by_key = {key: row for row, key in enumerate(columns.pop("keys").tolist())}
    rows = np.array([row_by_key[key] for key in keys])
    vectors = columns.pop("vectors")[rows]
    return Encodings(vectors, {name: values[rows] for name, values in columns.items()})


def _log_time_estimate(encoder: Encoder, texts: Sequence[Text]) -> None:
    from dayzero.lm.cost import estimate_seconds

    seconds = estimate_seconds(
        encoder.weights, encoder.precision, sum(map(encoder.estimate_tokens, texts))
    )
    if seconds >= _MIN_LOGGED_SECONDS:
        logger.info(
            "%s reads %s items, which should take about %s. This is done once, and resumes if "
            "stopped.",
            encoder.weights.name,
            f"{len(texts):,}",
            f"{round(seconds, -1):.0f} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes",
        )


def _hash_texts(texts: Sequence[Text]) -> Keys:
    return hash_texts(repr(tuple(text)) for text in texts)


def _encode_batch(encoder: Encoder, texts: Sequence[Text]) -> Arrays:
    vectors, priors = encoder.encode(texts)
    return {"keys": _hash_texts(texts), "vectors": vectors, **priors}
