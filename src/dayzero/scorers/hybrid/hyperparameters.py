"""The hyperparameters of `auto`, by stage. A constant of one feature is in its formula instead."""

# Feature models. Tuned on validation data of the sets in benchmarks/handover.py and next_item.py.
EASE_DROPOUT, EASE_MAX_ITEM_COUNT = 0.88, 6000
TREND_HALF_LIVES = {"trending": 0.02, "seasonal": 0.1}  # as shares of the log's events
NEW_ITEM_NEIGHBOUR_COUNT, NEW_ITEM_SHARPNESS = 20, 10  # weights are exp(sharpness · similarity)
FAST_DECAY, SLOW_DECAY = 0.6, 0.88  # for each basket back in time

# Item priors. Tuned on development users of MovieLens 1M.
INDEX_PRIOR_L2, POPULARITY_L2, QUALITY_L2, FACTOR_REGRESSION_L2 = 5.0, 2.0, 20.0, 3.0
ITEM_PSEUDOCOUNT, USER_PSEUDOCOUNT = 8.0, 5.0  # the weight of a prior mean, in ratings
FACTOR_COUNT, FACTOR_L2 = 8, 15.0
FACTOR_FULL_WEIGHT_RATER_COUNT, FACTOR_PSEUDOCOUNT = 50, 20

# Linear heads. Not tuned.
HEAD_QUERY_COUNT = 1000  # enough for about twenty weights
CATALOGUE_LOSS_SHARE = 0.3  # The rest of the retrieval loss is over the shortlist.
PRIOR_PSEUDOCOUNT = 3000  # the number of likes at which the prior is half the index's weights
WEIGHT_STD, MIXTURE_STD = 0.15, 0.5  # of the prior of each weight, and of each mixture share

# Rerankers. Tuned like the feature models.
CANDIDATE_COUNT = 96  # More did no better.
HIDDEN_SIZE = 32
BATCH_SIZE, EPOCH_COUNT, MAX_STEP_COUNT = 32, 6, 1500
LEARNING_RATE, WEIGHT_DECAY, BETAS = 0.01, 0.3, (0.9, 0.99)
HELD_OUT_USER_SHARE = 0.15  # These users select the factor by which the correction is scaled.
RERANKER_MIN_USER_COUNT = 50  # Fewer cannot both train a network and validate it.

# Visits. Tuned on development customers of benchmarks/visits.py.
PAST_WEIGHTS = {"past_ease": 0.15, "past_words": 0.05}  # until a log's visits support others
# A visit has more of a theme than a few random likes, so text counts more and popularity less.
VISIT_TEXT_OFFSET, VISIT_POPULARITY_FACTOR = 0.2, 0.4
DAY_ZERO_VISIT_SHARE = 0.7  # of the weight of a history's likes

# The boost of new items. Not tuned.
BOOST_QUERY_COUNT, BOOST_LIST_LENGTH, MAX_BOOST = 400, 10, 4
