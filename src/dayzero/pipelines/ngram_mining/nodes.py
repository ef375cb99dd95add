from typing import Any

import pandas as pd

from dayzero.data.catalogue import Catalogue
from dayzero.mining.corpus import MiningSettings, mine_corpus
from dayzero.mining.prompts import build_prompts
from dayzero.pipelines.provenance.sources import RawData


def mine_comments(
    raw: RawData, catalogue: pd.DataFrame, **settings: Any
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """Mask the titles of `catalogue` in the `raw` comments, and count n-grams by `settings`."""
    mined = mine_corpus(raw.content, Catalogue(catalogue), MiningSettings(**settings))
    return mined.patterns, mined.mentions, mined.co_mentions, {"origin": raw.origin, **mined.counts}


def make_prompts(patterns: pd.DataFrame, kind: str, prompt_count: int) -> pd.DataFrame:
    """Turn the most frequent `patterns` into `prompt_count` templates for items of a `kind`."""
    return build_prompts(patterns, kind, prompt_count)
