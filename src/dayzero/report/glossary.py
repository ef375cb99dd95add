"""One-line descriptions of the scorers and metrics, in plain words for the report's readers."""

import sys

from dayzero.scorers import registry

# These give every user the most popular items. The report calls the best of them best-sellers.
BEST_SELLER_SCORERS = ("popularity", "trending")
RANDOM_SCORER = "chance"
TEXT_BASELINE_SCORERS = ("tfidf", "sentence")  # personalised, so the verdict may choose them

_SCORER_DESCRIPTIONS = {
    "auto": "The default. It starts from what the items are, and learns from ratings as they come.",
    "index": "Items like the person's own, by their text and by what a language model knows.",
    "tfidf": "Items whose title and description share rare words with what the person likes.",
    "sentence": "Items whose text means much the same as that of what the person likes.",
    "likelihood": "How likely a language model finds each title after the ones the person likes.",
    "nextsentence": "Whether BERT thinks that a title follows on from the ones the person likes.",
    "rm2": "What the people with the most similar ratings rated highly (a relevance model).",
    "ease": "Learns how much each liked item speaks for each other item (a linear model).",
    "puresvd": "Sums the ratings up as a few broad tastes, and matches the person to them.",
    "bpr": "Learns hidden tastes that put each person's likes above the other items.",
    "svd": "Predicts the rating that the person would give, from hidden tastes.",
    "svdpp": "Predicts the person's rating from hidden tastes and from what they chose to rate.",
    "nncosngbr": "Items that were rated like the ones that the person rated highly.",
    "uiritem": "Items that the raters of the person's own items also rated, by probability.",
    "itemknn": "Items that are liked by the same people as the person's own.",
    "userknn": "What the people with the most likes in common also liked.",
    "sessionknn": "What was in the visits that most resemble the person's latest.",
    "together": "Items that are bought or used together with the person's own.",
    "transitions": "What people went on to next, after the person's latest items.",
    "graphfilter": "Spreads the person's likes along the links between people and items.",
    "popularity": "Best-sellers: the same most liked items for everyone.",
    "trending": "Recent best-sellers: the same items for everyone, with new events counting most.",
    "chance": "Items in random order. Anything useful has to beat this.",
}
_METRIC_DESCRIPTIONS = {
    "nDCG": "How many hits the first {k} items hold, with early places counting most. 1 is ideal.",
    "MAP": "The precision at each hit in the first {k}, averaged over all that could be hits.",
    "MAP@1": "How often an item that the person likes comes first among a few that they dislike.",
    "HR": "The share of people with at least one hit among their first {k} items.",
    "Recall": "The share of the possible hits that are among the first {k} items.",
    "Precision": "The share of the first {k} items that are hits.",
    "MRR": "One over the place of the first hit: 1 if it comes first, and 0.5 if second.",
    "Novelty": "How little known the items are, in bits. One more means half as many raters.",
    "MSI": "How little known the items are, summed over the list as Valcarce does.",
    "Concentration": "The largest share of a list that resembles one like. Lower is more varied.",
    "Coverage": "The share of all the items that are in anyone's list.",
    "Gini": "How evenly the items are recommended: 1 if equally often, near 0 if always the same.",
}


def describe_scorer(name: str) -> str:
    """Return one line on the scorer `name`, by default the first of its docstring.

    An external scorer is never imported.
    """
    if not (builtin_name := registry.find_builtin_name(name)):
        return f"A scorer from outside dayzero: {name}."
    if builtin_name in _SCORER_DESCRIPTIONS:
        return _SCORER_DESCRIPTIONS[builtin_name]
    scorer_class = registry.load_scorer_class(builtin_name)
    docstring = scorer_class.__doc__ or sys.modules[scorer_class.__module__].__doc__ or ""
    return docstring.partition("\n")[0]


def describe_metric(name: str) -> str:
    """Return one line on the metric `name`, such as `nDCG@10`."""
    family, _, k = name.partition("@")
    return _METRIC_DESCRIPTIONS.get(name if name == "MAP@1" else family, "").format(k=k)
