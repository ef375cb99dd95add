"""A replica predicts repeats from its store as the API does from the same events."""

import numpy as np
import pandas as pd
from grocers import GROCERIES, START_TIMESTAMP, WEEK_COUNT, WEEK_SECONDS, build_grocery_log
from samples import build_ratings

from dayzero.scorers.repeats.training import fit_repeat_ranker


def test_purchases_in_the_store_count_like_those_of_the_log(open_replica, files):
    log = build_grocery_log(20)
    GROCERIES.to_csv(files / "groceries.csv", index=False)
    log.to_csv(files / "orders.csv", index=False)
    replica = open_replica(str(files / "s.db"), "groceries.csv", "orders.csv")
    timestamps = [START_TIMESTAMP + (WEEK_COUNT + week) * WEEK_SECONDS for week in range(3)]
    for timestamp in timestamps:
        replica.add_purchase("u0", "s7", timestamp=timestamp)
    data = replica.snapshot.data
    purchases = pd.DataFrame({"user_id": "u0", "item_id": "s7", "timestamp": timestamps})
    histories = [
        replica.replica.state.histories.read_history("u0", data),
        build_ratings(pd.concat([log, purchases]), data.catalogue).get_history("u0"),
    ]
    ranker = fit_repeat_ranker(data.ratings, data.catalogue, has_clock=True)
    _, items, log_odds = (array.reshape(2, -1) for array in ranker.predict_log_odds(histories))
    assert data.catalogue.resolve_id("s7") in items[0]
    np.testing.assert_array_equal(*items)
    np.testing.assert_allclose(*log_odds, atol=1e-5)
