"""Recent best-sellers: the same list for everyone, from likes that decay with age."""

import numpy as np
from pydantic import Field

from dayzero.data.arrays import Floats, Ints
from dayzero.data.baskets import assign_basket_numbers, count_later_baskets, has_shared_clock
from dayzero.data.influence import compute_recent_votes
from dayzero.data.ratings import Ratings
from dayzero.scorers.base import Scorer, Training
from dayzero.scorers.collaborative.popularity import PopularityModel


class Trending(Scorer, type_id="trending"):
    """Scores an item by its likes, with exponential time decay."""

    # Age is the share of all events that came later, so one default suits days and decades.
    half_life: float = Field(default=0.05, gt=0, le=1)

    def fit(self, training: Training) -> PopularityModel:
        return PopularityModel(self.compute_decayed_counts(training.known), training.known)

    def compute_decayed_counts(self, ratings: Ratings) -> Floats:
        """Return each item's Σ weight · 2^(−age / half_life) over its likes in `ratings`.

        A like with no time has the maximum age. Where times are only positions in each user's
        sequence, every later basket halves a like's weight.
        """
        times = ratings.times if ratings.latest_times is None else ratings.latest_times
        half_lives: Floats | Ints
        if has_shared_clock(ratings):
            times = np.nan_to_num(times, nan=-np.inf)
            later_count = len(times) - np.searchsorted(np.sort(times), times, side="right")
            half_lives = later_count / len(times) / self.half_life
        else:
            half_lives = count_later_baskets(
                assign_basket_numbers(ratings.users, times), ratings.users
            )
        votes = compute_recent_votes(ratings, np.exp2(-half_lives, dtype=float))
        return np.bincount(ratings.items, votes, ratings.n_items).astype(float)
