"""The validation set of a refit: the latest likes of users whose earlier events are trusted.

Users who first appear in the untrusted events are never in it, so a batch cannot validate itself.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints, Keys
from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History, Ratings
from dayzero.data.splitting import Splitter
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.query import RankingQuery
from dayzero.evaluation.metrics import compute_ndcg
from dayzero.scorers.base import Model

K = 10
_MAX_USER_COUNT = 1000
_TARGET_USER_COUNT = 300  # Inactive users are added until there are this many.
_MIN_CONFIRMATION_Z_SCORE = 2.0  # of a sign test


@dataclass(frozen=True)
class Holdout:
    """Validation users, each with the history that a model is shown and the likes to predict."""

    entries: Bools  # the entries of the ratings that are held out
    histories: list[History]
    targets: list[Ints]
    is_active: Bools  # per user: whether the targets are new, and not trusted events

    @classmethod
    def from_ratings(
        cls, ratings: Ratings, item_keys: Keys, is_trusted: Bools, is_new: Bools
    ) -> Self:
        """Hold out the later half, at most `K`, of the likes of up to half of the trusted users.

        Args:
            ratings: All ratings.
            item_keys: The hash of each catalogue item's id.
            is_trusted: Per entry, whether it has a trusted event.
            is_new: Per entry, whether it arrived since the last fit. Users with such likes are
                preferred, and only those likes are held out.
        """
        splitter = Splitter(ratings, item_keys)
        is_known = splitter.count_entries(is_trusted & ratings.liked) > 0
        is_active = is_known & (splitter.count_entries(is_new & ratings.liked) > 0)
        order = np.append(
            splitter.shuffle_users(is_active), splitter.shuffle_users(is_known & ~is_active)
        )
        size = np.clip(is_active.sum(), _TARGET_USER_COUNT, _MAX_USER_COUNT)
        selected = np.sort(order[: min(size, len(order) // 2)])

        eligible = ratings.liked & np.where(is_active[ratings.users], is_new, is_trusted)
        eligible &= splitter.hold_out_users(selected)
        quotas = np.minimum((splitter.count_entries(eligible) + 1) // 2, K)
        # A user's entries are in order of arrival, which needs no timestamps.
        entries = splitter.hold_out_latest(eligible, quotas, np.arange(len(ratings)))

        histories, targets = [], []
        for user in selected:
            history = ratings.get_history(ratings.user_ids[user])
            is_held_out = entries[ratings.starts[user] : ratings.starts[user + 1]]
            histories.append(history.only(~is_held_out))
            targets.append(history.items[is_held_out])
        return cls(entries, histories, targets, is_active[selected])

    def score_model(
        self, model: Model, catalogue: Catalogue, available: Bools, anonymous: bool
    ) -> Floats:
        """Return each user's nDCG@K.

        Args:
            model: The model under test.
            catalogue: The catalogue that it was fitted on.
            available: Per item, whether it may be recommended.
            anonymous: Whether the histories are hidden from `model`.
        """
        histories = [History.of()] * len(self.histories) if anonymous else self.histories
        seen, targets = [history.items for history in self.histories], self.targets
        lists = rank_in_blocks(model, catalogue, RankingQuery(histories, K, available, seen=seen))
        gains = np.zeros((len(histories), K))
        gains[lists.user, lists.rank - 1] = [
            item in targets[row] for row, item in zip(lists.user, lists.item, strict=True)
        ]
        ideal_gains = np.array([np.arange(K) < len(items) for items in targets], float)
        return compute_ndcg(gains, ideal_gains)

    def measure_loss(self, baseline: Floats, candidate: Floats, min_z_score: float) -> float:
        """Return the largest significant relative loss of nDCG over the list types, or 0.

        Each user who gains cancels one user who loses, whatever the size of the gain, so a few
        very predictable users cannot hide a loss. A significant gain among the active users is a
        shift in preferences, and cancels the loss on older events.

        Args:
            baseline: The reference model's nDCG, as [list types, users].
            candidate: The same for the model under test.
            min_z_score: The z-score of the sign test from which a loss is significant.
        """
        losses = [0.0]
        for before, after in zip(baseline, candidate, strict=True):
            signs = np.sign(before - after)
            if (
                _compute_z_score(signs) >= min_z_score
                and _compute_z_score(-signs[self.is_active]) < _MIN_CONFIRMATION_Z_SCORE
            ):
                losses.append(signs.sum() * (before - after)[signs > 0].mean() / before.sum())
        return float(max(losses))


def _compute_z_score(signs: Floats) -> float:
    return float(signs.sum() / np.sqrt(max(int(np.count_nonzero(signs)), 1)))
