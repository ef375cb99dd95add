"""A first list to log while the language model encodes a catalogue."""

import logging

from dayzero.data.catalogue import Catalogue
from dayzero.data.ratings import History
from dayzero.encoders.indexing import build_preview_index
from dayzero.encoders.settings import IndexSettings
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.scorers.content.index import IndexModel

logger = logging.getLogger(__name__)

_LIST_LENGTH = 5


def log_preview_list(catalogue: Catalogue, settings: IndexSettings) -> None:
    """Log a list for the first item of `catalogue`, unless the index of `settings` is cached."""
    if len(catalogue) > 1 and (index := build_preview_index(catalogue, settings)):
        query = RankingQuery([History.of([0])], _LIST_LENGTH, catalogue.on_sale)
        items = rank_block(IndexModel.from_index(catalogue, index), catalogue, query).item
        logger.info(
            "A first list, by the items' text alone, for someone who likes %s: %s.",
            catalogue.format_label(0),
            "; ".join(map(catalogue.format_label, items)),
        )
