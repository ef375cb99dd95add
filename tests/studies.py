"""Studies on the sample catalogue."""

from samples import build_catalogue

from dayzero.evaluation.settings import SplitSettings
from dayzero.evaluation.split import Study
from dayzero.readers.schemas.interactions import read_ratings

# Small enough for the sample ratings.
NEW_USER_SETTINGS = {"min_positives": 4, "history_length": 2, "min_negatives": 2, "negatives": 2}


def build_study(ratings, **settings):
    """Split the table `ratings` with the split `settings`."""
    catalogue, protocol = build_catalogue(), SplitSettings(**NEW_USER_SETTINGS | settings)
    log = read_ratings(ratings, catalogue).table
    return Study.from_log(catalogue, log, protocol)
