"""What a user did with an item, as bit flags. A weight says how much, and a flag says what.

Browsing is every typed event that neither buys nor rates an item, such as a view or a cart removal.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dayzero.data.arrays import Floats
from dayzero.data.event_types import EVENT_KINDS, KIND_BY_NAME
from dayzero.data.normalisation import normalise_name

Flags = NDArray[np.uint8]

PURCHASED = np.uint8(1)  # by a purchase, or by a row with no type and no rating
RATED = np.uint8(2)  # also by a dislike, a return, or a blank among ratings
LIKED = np.uint8(4)  # by a like that has not been undone
TYPED = np.uint8(8)  # Some event has a type.
BROWSING = np.uint8(16)  # The latest event is browsing.
REQUESTED = np.uint8(32)  # The item came with the request.
EXCLUDING = PURCHASED | RATED | LIKED | REQUESTED


def classify_events(ratings: Floats, weights: Floats | None, types: ArrayLike | None) -> Flags:
    """Return the flags of each event.

    Args:
        ratings: Each event's rating, or NaN.
        weights: Each event's weight, or None if no event has one.
        types: Each event's type, which may be empty or None. None if no event has one.
    """
    is_rated = ~np.isnan(ratings)
    flags = np.where(is_rated if weights is None else is_rated | (weights == 0), RATED, PURCHASED)
    if types is None or weights is None:
        return flags
    codes, names = pd.factorize(types)  # type: ignore[call-overload]
    for code, name in enumerate(names):
        if name:
            rows = codes == code
            flags[rows] = _classify_type(name, weights[rows]) | TYPED
    return np.where(is_rated, flags & ~BROWSING | RATED, flags)


def _classify_type(name: str, weights: Floats) -> Flags:
    """Return the flags of events of the type `name`, whose `weights` may be the caller's."""
    kind, is_reversal = KIND_BY_NAME.get(key := normalise_name(name), (None, False))
    if is_reversal:
        return np.full(len(weights), RATED if kind == "purchase" else BROWSING)
    if kind == "purchase" or key == "checkout":  # A library's loan, or a shop's last step.
        flags = np.full(len(weights), PURCHASED)
    elif kind in (None, "play"):  # The name does not say whether the item is used up.
        flags = np.where(weights >= EVENT_KINDS["like"][0], LIKED, BROWSING)
        flags[weights >= EVENT_KINDS["purchase"][0]] = PURCHASED
    else:
        flags = np.full(len(weights), LIKED if kind == "like" else BROWSING)
    return np.where(weights < 0, RATED, flags)
