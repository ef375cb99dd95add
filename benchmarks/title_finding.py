"""Precision and recall of the title finder on labelled comments, beside a naive matcher's.

    python benchmarks/title_finding.py DATA [--half development] [--show]

The odd lines of each file are for development and the even lines for the reported figures.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from dayzero.data.titles import build_lookup_key, clean_title
from dayzero.mining.aliases import TitleAliases
from dayzero.mining.corpus import join_comments
from dayzero.mining.mentions import TitleFinder
from dayzero.mining.phrases import PhraseMatcher
from dayzero.readers.schemas.catalogues import read_catalogue


def normalise_title(text: str) -> str:
    """Return the lookup key of the title in `text`, without its year or its article."""
    return build_lookup_key(clean_title(text).text.lower().removeprefix("the "))


def find_titles(finder: TitleFinder, bodies: list[str], naive: bool) -> list[list[str]]:
    """Return the text of each match, by comment.

    Args:
        finder: The title finder.
        bodies: The comments.
        naive: Whether to take the longest alias in any letter case, with no evidence.
    """
    text = join_comments(pa.chunked_array([bodies]))
    start, stop = (
        PhraseMatcher(finder.aliases.words).find_matches(text)
        if naive
        else finder.find_mentions(text)
    )[:2]
    boundaries = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    matches, previous_stop = [[] for _ in bodies], 0
    for index in np.lexsort((-stop, start)):
        if start[index] >= previous_stop:
            previous_stop = stop[index]
            comment = np.searchsorted(boundaries, previous_stop) - 1
            matches[comment].append(text[start[index] : previous_stop].decode())
    return matches


def measure_accuracy(
    data_directory: Path, half: str, naive: bool, print_errors: bool = False
) -> dict[str, float]:
    """Return the precision and the recall.

    Args:
        data_directory: Holds ml-latest-small.zip and reddit/.
        half: `development` or `test`.
        naive: Whether to measure the naive matcher.
        print_errors: Whether to print each false positive and false negative.
    """
    catalogue = read_catalogue(data_directory / "ml-latest-small.zip")
    finder = TitleFinder(TitleAliases.from_catalogue(catalogue))
    lines = slice(half == "test", None, 2)
    labelled = (
        (data_directory / "reddit/labelled_spans.jsonl").read_text(encoding="utf-8").splitlines()
    )
    labelled = [json.loads(line) for line in labelled[lines]]
    with gzip.open(data_directory / "reddit/other_comments.jsonl.gz") as file:
        off_topic = [json.loads(line)["body"] or "" for line in file.readlines()[lines]]

    correct_count = match_count = recalled_count = label_count = 0
    matches = find_titles(finder, [comment["body"] for comment in labelled], naive)
    for comment, texts in zip(labelled, matches, strict=True):
        labels = [label for _, _, label in comment["spans"]]
        films = [
            x
            for x in labels
            if catalogue.find_exact_matches(x) or catalogue.find_exact_matches(f"The {x}")
        ]
        false_positives = [
            text for text in texts if normalise_title(text) not in map(normalise_title, labels)
        ]
        false_negatives = [
            film for film in films if normalise_title(film) not in map(normalise_title, texts)
        ]
        match_count = match_count + len(texts)
        correct_count = correct_count + len(texts) - len(false_positives)
        label_count = label_count + len(films)
        recalled_count = recalled_count + len(films) - len(false_negatives)
        if print_errors and (false_positives or false_negatives):
            print(f"false {false_positives} missed {false_negatives}", end=" ")
            print(f"labels {labels}: {comment['body'][:400]!r}")
    off_topic_matches = [text for texts in find_titles(finder, off_topic, naive) for text in texts]
    if print_errors:
        print(
            sorted(
                {(off_topic_matches.count(text), text) for text in set(off_topic_matches)},
                reverse=True,
            )[:150]
        )
    return {
        "matches": match_count,
        "precision": correct_count / match_count,
        "labels": label_count,
        "recall": recalled_count / label_count,
        "per 1,000 other comments": 1000 * len(off_topic_matches) / len(off_topic),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["development", "test"], default="test")
    parser.add_argument("--show", action="store_true", help="print the mistakes")
    options = parser.parse_args()
    for name, naive in (("dayzero", False), ("naive", True)):
        metrics = measure_accuracy(options.data, options.half, naive, options.show and not naive)
        print(name, {metric: round(value, 3) for metric, value in metrics.items()})
