"""From frequent patterns to prompt templates."""

import re

import pandas as pd

from dayzero.mining.aliases import get_item_nouns
from dayzero.mining.ngrams import MASK

_WORDS = r"[^\W\d_]+(?: [^\W\d_]+)*"
_LIST = re.compile(rf"{MASK}(?:, {MASK})+")
_PAIR = re.compile(rf"{MASK}(?P<link>,? {_WORDS} ){MASK}")
_OPENING = re.compile(rf"(?P<words>{_WORDS}) {MASK}")


def build_prompts(patterns: pd.DataFrame, kind: str, limit: int) -> pd.DataFrame:
    """Return templates, each with its source pattern and that pattern's count.

    Three shapes make a prompt: a list, two titles with words between them, and an opening that
    starts with the kind of item. The most frequent of each shape comes before the second of any.

    Args:
        patterns: The columns `pattern` and `count`, most frequent first.
        kind: The plural noun for the items.
        limit: The maximum number of templates.
    """
    nouns = {noun.partition(" ")[0] for noun in get_item_nouns(kind)}
    rows = []
    for pattern, count in zip(patterns["pattern"], patterns["count"], strict=True):
        if _LIST.fullmatch(pattern):
            rows.append(("list", "{history}, {item},", pattern, count))
        elif pair := _PAIR.fullmatch(pattern):
            rows.append(("pair", f"{{history}}{pair['link']}{{item}},", pattern, count))
        elif (opening := _OPENING.fullmatch(pattern)) and pattern.split()[0].lower() in nouns:
            words = opening["words"][0].upper() + opening["words"][1:]
            rows.append(("opening", f"{words} {{history}}, {{item}},", pattern, count))
    table = pd.DataFrame(rows, columns=["shape", "template", "pattern", "count"])
    table = table.drop_duplicates("template")
    rank_in_shape = table.groupby("shape").cumcount().sort_values(kind="stable")
    table = table.loc[rank_in_shape.index[:limit].sort_values(), ["template", "pattern", "count"]]
    return table.astype({"template": "str", "pattern": "str", "count": int}).reset_index(drop=True)
