"""What each stored table must hold. The catalog checks these on every save and load."""

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema

_TEXT = Column(str)
_ID = Column(str, Check.str_length(min_value=1))
_COUNT = Column(int, Check.ge(0))
_NUMBER = Column(float)
_OPTIONAL_NUMBER = Column(float, nullable=True)
_FLAG = Column(bool)


def _build_schema(unique: list[str] | None = None, **columns: Column) -> DataFrameSchema:
    return DataFrameSchema(columns, unique=unique, strict=True)


def build_empty_table(schema: DataFrameSchema) -> pd.DataFrame:
    """Return a table with no rows and the required columns of `schema`."""
    dtypes = {name: column.dtype for name, column in schema.columns.items() if column.required}
    return pd.DataFrame({name: pd.Series(dtype=str(dtype)) for name, dtype in dtypes.items()})


catalogue = _build_schema(
    ["item_id"],
    item_id=_ID,
    title=_ID,
    year=Column("Int64", nullable=True),
    genres=_TEXT,
    creator=_TEXT,
    description=_TEXT,
    other_titles=_TEXT,
    group=Column(str, required=False),
    owner_popularity=Column(float, nullable=True, required=False),
    other_ids=Column(str, required=False),
)
catalogue.strict = False  # Any other column is an attribute.
ratings = _build_schema(
    None,
    user_id=_ID,
    item_id=_ID,
    rating=_OPTIONAL_NUMBER,
    timestamp=_OPTIONAL_NUMBER,
    count=Column(float, required=False),
    event=Column(str, required=False),
    event_weight=Column(float, required=False),
)
cases = _build_schema(
    ["fold", "user_id", "item_id"],
    fold=_COUNT,
    group=Column(str, Check.isin(["test", "development"])),
    user_id=_ID,
    item_id=_ID,
    role=Column(str, Check.isin(["history", "positive", "negative", "held_out"])),
    position=Column(int, Check.ge(-1)),
)
patterns = _build_schema(["pattern"], pattern=_ID, count=_COUNT)
prompts = _build_schema(["template"], template=_ID, pattern=_ID, count=_COUNT)
title_mentions = _build_schema(["item_id"], item_id=_ID, title=_ID, comments=_COUNT)
co_mentions = _build_schema(["comment", "item_id"], comment=_COUNT, item_id=_ID)

_VARIANT = {"run": _ID, "baseline": _FLAG, "uses_ratings": _FLAG, "varied": _TEXT, "value": _TEXT}
scores = _build_schema(
    None,
    **_VARIANT,
    settings=_ID,
    fold=_COUNT,
    task=Column(str, Check.isin(["candidates", "lists", "next_basket"])),
    user_id=_ID,
    rank=Column(int, Check.ge(1)),
    item_id=_ID,
    score=_NUMBER,
)
metrics = _build_schema(
    ["run", "varied", "value", "metric"],
    **_VARIANT,
    settings=_ID,
    metric=_ID,
    estimate=_NUMBER,
    low=_NUMBER,
    high=_NUMBER,
    cases=_COUNT,
)
recommendations = _build_schema(
    None,
    user_id=_ID,
    rank=Column(int, Check.ge(1)),
    item_id=_ID,
    title=_ID,
    year=Column("Int64", nullable=True),
    score=_NUMBER,
)

# For the cards of a handoff.
COLUMN_DESCRIPTIONS = {
    "item_id": "The item's id in the catalogue, as text",
    "user_id": "The user's id in the ratings, as text",
    "title": "The title in natural word order",
    "year": "The item's year",
    "genres": "Joined by a bar",
    "creator": "The author, director or artist",
    "description": "As the catalogue gives it",
    "other_titles": "Original and alternative titles, one a line",
    "owner_popularity": "The owner's own figure, such as last year's sales",
    "owner_series": "The item's series. Blank throughout if series are turned off",
    "owner_volume": "The item's number in its series",
    "other_ids": "The ids of the item's variants, one a line",
    "variants": "The cells of each of the product's variants, as a JSON object",
    "for_sale": "Whether the item may be recommended. Where blank, its status columns decide",
    "event": "The type of event, as the source writes it",
    "event_weight": "That type's weight. A view is 1, and a negative one is a dislike",
    "rating": "On the source's own scale. Blank for a click or a play",
    "timestamp": "Seconds since 1970 for a date, and else as in the source",
    "count": "How many times",
    "fold": "The split's fold, from 1",
    "group": "Of a case: test or development. Of an item: what its variants and copies share",
    "role": "history, positive, negative or held_out",
    "position": "The index in the user's history, or -1",
    "pattern": "A run of words, with each title masked",
    "template": "A prompt for the language model",
    "comments": "How many comments",
    "comment": "The comment's number in the corpus",
    "run": "The label of a scorer with its settings",
    "other": "The label that it is compared with",
    "baseline": "Whether it is there to read the others against",
    "uses_ratings": "Whether the scorer may learn from ratings",
    "varied": "What a curve varies, or blank",
    "value": "Its value at this point of the curve",
    "settings": "The scorer's name and settings, as JSON",
    "task": "candidates for a sampled few, or lists for the whole catalogue",
    "rank": "From 1, best first",
    "score": "Higher is better, on the scorer's own scale",
    "metric": "Its name, with the length of the list",
    "estimate": "The mean over users, and then over folds",
    "low": "The lower end of the 95% interval",
    "high": "The upper end of the 95% interval",
    "cases": "How many test cases",
    "difference": "The mean of run less other",
    "p": "From Wilcoxon's signed-rank test",
    "p_holm": "With Holm's correction",
    "hit": "Whether it is among the user's held-out likes",
    "text": "What the model wrote",
    "outcome": "new, repeat or not in catalogue",
    "what": "The run or pattern that the paper reports",
    "measure": "What it reports of that",
    "paper": "The published value",
    "ours": "The value measured here",
    "priors": "Each item's standardised likelihood, fame and rating, as the model has them",
    "vectors": "Each item's direction in the model's space",
    "trust": "From 0 to 1, whether the model knows the catalogue",
}
