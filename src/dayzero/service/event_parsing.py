"""From the events of a request to rows of the store, by the rules that files are read with."""

import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from dayzero.data import event_types, values
from dayzero.data.normalisation import normalise_name
from dayzero.data.scales import MIN_COUNT_TO_INFER_SCALE, RatingScale
from dayzero.errors import InputError
from dayzero.recommending.inputs import InputData
from dayzero.service.histories import HistoryIndex
from dayzero.service.store.event_log import EventRow

_MAX_CLOCK_SKEW = 24 * 3600  # seconds by which a timestamp may lie in the future
# With fewer distinct ratings, as after a run of one-star reviews, the scale is not known.
_MIN_DISTINCT_RATINGS, _MIN_TOP_RATING = 3, 5


class EventFields(Protocol):
    user_id: str
    item_id: str
    event: str | None
    rating: float | None
    count: float | None
    timestamp: str | None
    event_id: str | None
    request_id: str | None
    value: float | None


def infer_rating_range(data: InputData) -> tuple[float, float]:
    """Return the lowest and the highest rating that fit the scale of the log in `data`."""
    ratings = pd.Series(dtype=float) if data.log is None else data.log["rating"].dropna()
    if len(ratings) < MIN_COUNT_TO_INFER_SCALE or ratings.nunique() < _MIN_DISTINCT_RATINGS:
        return -np.inf, np.inf
    scale = RatingScale.from_ratings(ratings.to_numpy())
    return scale.bottom, max(scale.top, _MIN_TOP_RATING)


def parse_events(
    events: Sequence[EventFields],
    data: InputData,
    histories: HistoryIndex,
    rating_range: tuple[float, float],
) -> list[EventRow]:
    """Return the rows to store, without events of weight 0 and events that name no user.

    Args:
        events: The request's events. One that is invalid raises `InputError` for all.
        data: The catalogue and the weights of event types.
        histories: The known users and event types.
        rating_range: The result of `infer_rating_range`.
    """
    keys = {
        name: normalise_name(name) or name for name in {event.event for event in events} if name
    }
    weights = event_types.resolve_weights(
        {*histories.event_types, *keys.values()}, data.input_config.events
    )
    now, rows, catalogue = time.time(), [], data.catalogue
    timestamps, item_ids = _parse_timestamps(events), catalogue.get_python_values("item_id")
    lowest, highest = rating_range
    for number, event in enumerate(events, start=1):
        weight = weights.get(keys[event.event]) if event.event else None
        timestamp = timestamps[event.timestamp] if event.timestamp else now
        cause = None
        if (item := catalogue.resolve_id(event.item_id)) is None:
            cause = f"item_id {event.item_id!r} is not in the catalogue"
        elif event.event and weight is None:
            cause = f"event {event.event!r} is not a known type. Give it a weight with --event"
        elif event.rating is not None and not lowest <= event.rating <= highest:
            cause = f"rating {event.rating:g} is off the scale, which goes to {highest:g}"
        elif not np.isfinite(timestamp):
            cause = f"timestamp {event.timestamp!r} is not a date or a number"
        elif timestamp > now + _MAX_CLOCK_SKEW:
            cause = f"timestamp {event.timestamp!r} is in the future"
        elif event.count == 0:
            cause = "count is 0"
        if cause or item is None:
            raise InputError(f"Row {number}: {cause}.")
        if (weight != 0 or event.rating is not None) and not values.is_missing_id(event.user_id):
            user_id = histories.resolve_user_id(event.user_id)
            fields = event.rating, timestamp, event.count, event.event or None, weight
            outcome = event.request_id or None, event.value
            rows.append(EventRow(user_id, item_ids[item], *fields, *outcome, event.event_id))
    return rows


def _parse_timestamps(events: Sequence[EventFields]) -> dict[str, float]:
    if not (texts := list({event.timestamp for event in events if event.timestamp})):
        return {}
    try:
        seconds = values.parse_timestamps(pd.Series(texts, dtype="str"))
    except values.AmbiguousValueError as error:
        number = 1 + [event.timestamp for event in events].index(error.cell_text)
        raise InputError(f"Row {number}: timestamp {error.cell_text!r} {error}.") from None
    return dict(zip(texts, seconds.tolist(), strict=True))
