"""The times of all the purchases behind each merged entry, from which repeats are predicted."""

from typing import Self

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.storage.serialization import Serializable


class Occurrences(Serializable, type_id="occurrences"):
    """A ragged array: for each entry, the times of its positive events of the strongest type.

    So the views of a purchased item are left out. A time is NaN where the event has none.
    """

    starts: Ints  # [entries + 1] of offsets into `times`
    times: Floats  # in no order within an entry

    @classmethod
    def from_entries(cls, entries: Ints, times: Floats, entry_count: int) -> Self:
        """Group events by entry.

        Args:
            entries: Each event's entry.
            times: Each event's time.
            entry_count: The number of entries.
        """
        starts = np.append(0, np.bincount(entries, minlength=entry_count).cumsum())
        return cls(starts.astype(np.int32), times[np.argsort(entries, kind="stable")])

    @classmethod
    def from_single_times(cls, times: Floats) -> Self:
        """Return one occurrence for each entry, at its element of `times`."""
        return cls(np.arange(len(times) + 1, dtype=np.int32), times)

    @property
    def entries(self) -> Ints:
        """The entry of each of `times`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def __getitem__(self, selection: Bools | Ints | slice) -> Self:
        """Return the entries that `selection`, a mask, an array of indices or a slice, selects."""
        firsts = self.starts[:-1][selection]
        counts = self.starts[1:][selection] - firsts
        starts = np.zeros(len(counts) + 1, np.int32)
        counts.cumsum(out=starts[1:])
        indices = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(counts)
        return type(self)(starts, self.times[indices])

    def select_padded(self, indices: Ints) -> Self:
        """Return the entries at `indices`, where the index -1 gives an entry with no times."""
        return type(self)(np.append(self.starts, self.starts[-1]), self.times)[indices]
