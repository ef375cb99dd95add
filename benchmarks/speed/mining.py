"""Mining three million comments from a dump like Pushshift's, with start-up, on all the cores.

The dump is made of the sample's real comments in records of about 600 bytes, a tenth about films,
packed with a window of 2 GiB. One word of each comment about films is replaced by a fresh one, so
that the number of distinct n-grams keeps growing as it would in real text.

The peers do less. They find titles by exact match, mask them and count n-grams, but undo no
markup and weigh no evidence. So their counts differ, and only the commonest lists are compared.
"""

import gzip
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from timing import Job, Peer, Result, Task, time_call

COMMENT_COUNT, SHARE_ABOUT_FILMS = 3_000_000, 0.1
SpanFinder = Callable[[str], list[tuple[int, int]]]
RECORD = (
    b'{"author":"user%d","author_flair_css_class":null,"author_flair_text":null,"body":%s,'
    b'"controversiality":0,"created_utc":%d,"distinguished":null,"downs":0,"edited":false,'
    b'"gilded":0,"id":"c%x","link_id":"t3_%x","name":"t1_c%x","parent_id":"t1_c%x",'
    b'"retrieved_on":1432703079,"score":%d,"score_hidden":false,"subreddit":"movies",'
    b'"subreddit_id":"t5_2qh3s","ups":1}\n'
)


def write_dump(path: Path, data_directory: Path, comment_count: int, film_share: float) -> None:
    """Write a synthetic dump.

    Args:
        path: The .zst file.
        data_directory: Holds the real comments, in reddit/.
        comment_count: The number of records.
        film_share: The share of them that is about films.
    """
    import numpy as np
    import orjson
    from compression import zstd

    names = ("movie_comments.jsonl.gz", "other_comments.jsonl.gz")
    texts = [gzip.decompress((data_directory / "reddit" / name).read_bytes()) for name in names]
    films, others = (
        [orjson.dumps(orjson.loads(line)["body"] or "") for line in text.splitlines()]
        for text in texts
    )
    rng = np.random.default_rng(0)
    with zstd.open(path, "wb", options={zstd.CompressionParameter.window_log: 31}) as dump:
        for _ in range(comment_count // 10_000):
            lines = []
            for n in rng.integers(2**30, size=10_000).tolist():
                if n % 1000 < film_share * 1000:
                    words = films[n // 1000 % len(films)].split(b" ")
                    if len(words) > 2:
                        words[1 + n % (len(words) - 2)] = b"w%x" % n
                    body = b" ".join(words)
                else:
                    body = others[n // 1000 % len(others)]
                lines.append(RECORD % (n % 10**6, body, n, n, n // 99, n, n // 7, n % 50))
            dump.write(b"".join(lines))


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    from dayzero.readers.schemas.catalogues import read_catalogue

    write_dump(scratch_directory / "RC.zst", data_directory, COMMENT_COUNT, SHARE_ABOUT_FILMS)
    archive = data_directory / "ml-1m.zip"
    titles = read_catalogue(archive).titles
    return {"dump": str(scratch_directory / "RC.zst"), "archive": str(archive), "titles": titles}


def _run_dayzero(task: Task) -> Result:
    from dayzero.mining.corpus import MiningSettings, mine_corpus
    from dayzero.readers.schemas.catalogues import read_catalogue

    catalogue = read_catalogue(task["archive"])
    seconds, mined = time_call(
        lambda: mine_corpus([Path(task["dump"])], catalogue, MiningSettings())
    )
    return seconds, dict(mined.patterns.to_numpy().tolist())


def _build_flashtext_finder(titles: list[str]) -> SpanFinder:
    from flashtext import KeywordProcessor

    keywords = KeywordProcessor(case_sensitive=True)
    keywords.add_keywords_from_list(titles)
    return lambda text: [match[1:] for match in keywords.extract_keywords(text, span_info=True)]


def _build_spacy_finder(titles: list[str]) -> SpanFinder:
    import spacy
    from spacy.matcher import PhraseMatcher

    tokenizer = spacy.blank("en").tokenizer
    matcher = PhraseMatcher(tokenizer.vocab)
    matcher.add("title", list(tokenizer.pipe(titles)))
    return lambda text: [
        (span.start_char, span.end_char)
        for span in spacy.util.filter_spans(matcher(tokenizer(text), as_spans=True))
    ]


_finder: list[SpanFinder] = []  # Forked workers inherit it.


def _count_ngrams(chunk: bytes) -> Counter:
    import orjson

    counts = Counter()
    for line in chunk.splitlines():
        text = orjson.loads(line)["body"]
        if spans := _finder[0](text):
            for start, stop in reversed(spans):
                text = f"{text[:start]}<m>{text[stop:]}"
            words = text.split()
            masks = [index for index, word in enumerate(words) if "<m>" in word]
            for n in range(3, 7):
                starts = {
                    start_index
                    for mask in masks
                    for start_index in range(max(mask - n + 1, 0), mask + 1)
                }
                grams = (
                    words[start_index : start_index + n]
                    for start_index in starts
                    if start_index + n <= len(words)
                )
                counts.update(" ".join(gram).strip('.,!?()"') for gram in grams)
    return counts


def _run_peer(build_finder: Callable[[list[str]], SpanFinder], task: Task) -> Result:
    from compression import zstd

    def read_chunks() -> Iterator[bytes]:
        window = {zstd.DecompressionParameter.window_log_max: 31}
        with zstd.open(task["dump"], options=window) as dump:
            while chunk := dump.read(16_000_000):
                yield chunk + dump.readline()

    def count_patterns() -> dict[str, int]:
        total = Counter()
        with get_context("fork").Pool(os.cpu_count()) as pool:
            for counts in pool.imap_unordered(_count_ngrams, read_chunks()):
                total.update(counts)
        return dict(total.most_common(1000))

    _finder.append(build_finder(task["titles"]))
    return time_call(count_patterns)


def _check_agreement(actual: dict[str, int], expected: dict[str, int]) -> tuple[bool, str]:
    ratios = [expected.get(p, 0) / actual[p] for p in ("<m> and <m>", "<m>, <m>, <m>")]
    return all(0.5 < r < 2 for r in ratios), "lists: {:.2f} and {:.2f} of dayzero's".format(*ratios)


JOBS = {
    "mining": Job(
        f"Mining {COMMENT_COUNT:,} comments",
        _prepare_task,
        _run_dayzero,
        [
            Peer("flashtext", partial(_run_peer, _build_flashtext_finder), 4),
            Peer("spaCy", partial(_run_peer, _build_spacy_finder), 4),
        ],
        _check_agreement,
    )
}
