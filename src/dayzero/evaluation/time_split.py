"""The `by_time` split: train on the events before a cutoff, and test on the later ones."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from dayzero.data import values
from dayzero.data.arrays import Floats
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import Ratings
from dayzero.data.splitting import find_time_cutoff
from dayzero.errors import InputError
from dayzero.evaluation.settings import SplitSettings

_MIN_DATE_SECONDS = 1e8  # in 1973. Smaller times are sequence indices or day offsets.


def resolve_cutoffs(
    protocol: SplitSettings, log: pd.DataFrame, catalogue: Catalogue
) -> SplitSettings:
    """Return `protocol` with both cutoffs of a `by_time` split set. Other splits are unchanged.

    A missing cutoff follows from its share of the events in `log` that can be targets: each user's
    first event with each item of `catalogue`, or all events with `repeats`.
    """
    if protocol.split != "by_time" or (protocol.cutoff and protocol.development_cutoff):
        return protocol
    times = log["timestamp"].to_numpy()
    if np.isnan(times).mean() > 0.5 or not np.nanmin(times) < np.nanmax(times):
        raise InputError("The by_time split needs timestamps, and not all the same.")
    target_times = (
        times if protocol.repeats else Ratings.from_log(log, catalogue, protocol.liked_from).times
    )

    def compute_cutoff(end: float, share: float) -> str:
        earlier_times = target_times[target_times < end]
        if not (share and len(earlier_times)):
            return _format_timestamp(end)
        return _format_timestamp(find_time_cutoff(earlier_times, share))

    test = _parse_cutoff(protocol.cutoff or compute_cutoff(np.inf, protocol.test_share), times)
    first, last = np.nanmin(times), np.nanmax(times)
    if not first < test <= last:
        side = "after" if test > first else "before"
        raise InputError(
            f"No event comes {side} the cutoff {_format_timestamp(test)}. "
            f"They run from {_format_timestamp(first)} "
            f"to {_format_timestamp(last)}."
        )
    development = protocol.development_cutoff or compute_cutoff(test, protocol.development_share)
    development = _format_timestamp(min(_parse_cutoff(development, times), test))
    cutoffs = {"cutoff": _format_timestamp(test), "development_cutoff": development}
    return protocol.model_copy(update=cutoffs)


def split_periods(
    log: pd.DataFrame, catalogue: Catalogue, protocol: SplitSettings, group: str
) -> tuple[Ratings, Ratings]:
    """Return the training and the held-out ratings. Repeats are merged within each period only.

    Args:
        log: The event log.
        catalogue: Its items.
        protocol: Settings with both cutoffs resolved.
        group: `test` or `development`.
    """
    assert protocol.cutoff and protocol.development_cutoff
    times = log["timestamp"].to_numpy()
    development, test = (
        _parse_cutoff(cutoff, times) for cutoff in (protocol.development_cutoff, protocol.cutoff)
    )
    start, stop = (test, np.inf) if group == "test" else (development, test)
    return (
        Ratings.from_log(log, catalogue, protocol.liked_from, times < start),
        Ratings.from_log(log, catalogue, protocol.liked_from, (times >= start) & (times < stop)),
    )


def _parse_cutoff(text: str, times: Floats) -> float:
    """Return the date or number `text` on the scale of a log's `times`. A date is Unix seconds."""
    (timestamp,) = values.parse_time_column(pd.Series([text.strip()], dtype="str"))
    if np.isnan(timestamp):
        raise InputError(f"The cutoff {text[:60]!r} is not a date like 2024-03-14, nor a number.")
    if timestamp >= _MIN_DATE_SECONDS > np.nanmax(times):
        raise InputError(
            f"The times run from {np.nanmin(times):g} to {np.nanmax(times):g} and are no dates, so "
            "give the cutoff as such a number."
        )
    return float(timestamp)


def _format_timestamp(timestamp: float) -> str:
    """Return `timestamp` as a UTC date and time, or as a number if it is too small for a date."""
    if timestamp < _MIN_DATE_SECONDS:
        return f"{timestamp:.15g}"
    date = datetime.fromtimestamp(timestamp, UTC).replace(tzinfo=None)
    return date.isoformat(" ").removesuffix(" 00:00:00")
