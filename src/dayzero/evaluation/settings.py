"""How the ratings are split for an evaluation."""

from typing import Literal, Self

from pydantic import Field, model_validator

from dayzero.runtime.options import Options

MAX_LIST_LENGTH = 10_000


class SplitSettings(Options):
    """The evaluation protocol.

    Args:
        split: Which ratings are held out. `auto` chooses by the amount of ratings.
        seed: The seed of every random choice.
        test_share: The share of users, ratings or items that is held out for testing.
        development_share: The share that is held out for choosing settings.
        liked_from: The lowest value that is a like. By default it follows from the scale.
        gain: Whether a hit's gain is 1 for a like, or its rating.
        pool: Whether lists are drawn from all items, or from the held-out ones.
        k: The length of the lists.
        cutoff: The start of the test period: a date, or a number if timestamps are not dates.
        development_cutoff: The start of the development period.
        repeats: Whether an item in a user's history can be a target again.
        history_length: The number of likes in a new user's query.
        positive_from: The lowest rating of a positive. By default, any like.
        negative_up_to: The highest rating of a negative. By default, any dislike.
        min_positives: The number of positives that a held-out user must have.
        min_negatives: The number of negatives that a held-out user must have.
        negatives: The number of negatives among a user's sampled candidates.
    """

    split: Literal[
        "auto", "new_users", "folds", "random", "leave_one_out", "by_time", "new_items"
    ] = "new_users"
    seed: int = Field(0, ge=0, lt=2**32)
    test_share: float = Field(0.2, gt=0, lt=1)
    development_share: float = Field(0.1, ge=0, lt=1)
    liked_from: float | None = None
    gain: Literal["liked", "rating"] = "liked"
    pool: Literal["catalogue", "test_items"] = "catalogue"
    k: int = Field(10, ge=1, le=MAX_LIST_LENGTH)
    # Only for `by_time`.
    cutoff: str | None = None
    development_cutoff: str | None = None
    repeats: bool = False
    # Only for `new_users`.
    history_length: int = Field(5, ge=1)
    positive_from: float | None = None
    negative_up_to: float | None = None
    min_positives: int = Field(21, ge=2)
    min_negatives: int = Field(4, ge=0)
    negatives: int = Field(4, ge=0)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.test_share + self.development_share > 1:
            raise ValueError("test_share and development_share add up to more than 1.")
        if self.split != "by_time" and (self.cutoff or self.development_cutoff or self.repeats):
            raise ValueError("cutoff and repeats need the by_time split.")
        if self.negatives > self.min_negatives:
            raise ValueError("negatives is more than min_negatives.")
        if self.history_length >= self.min_positives:
            raise ValueError("min_positives must be more than history_length.")
        return self
