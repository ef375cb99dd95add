"""A synthetic log of weekly baskets, in which staples are bought again and other items are not."""

import numpy as np
import pandas as pd

WEEK_SECONDS, START_TIMESTAMP, WEEK_COUNT = 7 * 86_400, 1_700_000_000, 10
STAPLES, DURABLES = [f"s{n}" for n in range(20)], [f"d{n}" for n in range(60)]
GROCERIES = pd.DataFrame({"item_id": STAPLES + DURABLES}).assign(
    title=lambda t: "Item " + t.item_id
)


def build_grocery_log(user_count=60):
    """Each week a user buys each of three staples with probability 0.7, and one durable."""
    rng, rows = np.random.default_rng(0), []
    for user in range(user_count):
        staples, durables = rng.permutation(STAPLES)[:3], rng.permutation(DURABLES)
        for week in range(WEEK_COUNT):
            basket = [*staples[rng.random(3) < 0.7], durables[week]]
            timestamp = START_TIMESTAMP + week * WEEK_SECONDS + user
            rows += [(f"u{user}", str(item_id), timestamp) for item_id in basket]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
