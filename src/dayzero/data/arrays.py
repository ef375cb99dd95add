"""Array type aliases, index arithmetic, and hashes that depend on content and not on order."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]


def hash_texts(texts: Iterable[str]) -> Keys:
    """Return a 64-bit hash of each of `texts`, which is the same in every process."""
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, dtype="<u8")


def mix_hashes(keys: Keys, salt: Keys | int) -> Keys:
    """Return pseudo-random numbers determined by `keys` and `salt` (the SplitMix64 finaliser)."""
    mixed = keys + np.atleast_1d(np.asarray(salt, dtype=np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def standardise_columns(values: Floats) -> Floats:
    """Return `values` with mean 0 and standard deviation 1 along axis 0."""
    centred = values - values.mean(axis=0)
    return np.asarray(centred / (centred.std(axis=0) + 1e-6))


def enumerate_within_groups(groups: Ints) -> Ints:
    """Return the index in each run of the sorted `groups`: [3, 3, 7, 7, 7] -> [0, 1, 0, 1, 2]."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def compute_upsert_rows(row_count: int, positions: Ints) -> Ints:
    """Return the rows to take from old rows followed by new ones: 3, [1, 3] -> [0, 3, 2, 4].

    Args:
        row_count: The number of old rows.
        positions: The position that each new row replaces, or is appended at.
    """
    rows = np.arange(max(row_count, int(positions.max(initial=-1)) + 1))
    rows[positions] = row_count + np.arange(len(positions))
    return rows


def find_positions(texts: Any, vocabulary: Any) -> Ints:
    """Return the index of each of `texts` in `vocabulary`, or -1."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts, vocabulary = (pa.array(column, pa.large_string()) for column in (texts, vocabulary))
    return np.asarray(pc.index_in(texts, value_set=vocabulary).fill_null(-1))
