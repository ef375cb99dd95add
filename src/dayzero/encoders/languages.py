"""Whether a catalogue is in English, which decides between the two default sentence encoders."""

import math
import re
from collections.abc import Sequence

# Those that are written in Latin letters and that `wordfreq` lists.
_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv nb nl pl pt ro sh sk sl sv tr vi".split()  # noqa: SIM905
_WORD, _OTHER_SCRIPT = re.compile(r"[^\W\d_]{2,}"), re.compile(r"[^\W\d_\0-\u024f\u1e00-\u1eff]")
# These are set by hand. Titles in English catalogues are foreign about one time in twenty.
_MAX_FOREIGN_FRACTION = 0.25
_MIN_LIKELIHOOD_RATIO = 30  # by which a text must be likelier in another language
_UNLISTED_FREQUENCY = 3e-7  # the frequency of a word that is not listed. The lists end at 1e-6.


def is_english(texts: Sequence[str]) -> bool:
    """Return whether few `texts` are in another script, or likelier in any one other language."""
    from wordfreq import get_frequency_dict

    tokenized = [_WORD.findall(text[:300].casefold()) for text in texts]
    has_other_script = [
        2 * sum(bool(_OTHER_SCRIPT.match(w)) for w in words) > len(words) for words in tokenized
    ]

    def compute_log_likelihoods(language: str) -> list[float]:
        frequencies = get_frequency_dict(language, "small")
        return [
            sum(math.log(frequencies.get(word, _UNLISTED_FREQUENCY)) for word in words)
            for words in tokenized
        ]

    english_scores = compute_log_likelihoods("en")

    def count_foreign(language: str) -> int:
        rows = zip(has_other_script, compute_log_likelihoods(language), english_scores, strict=True)
        return sum(
            is_other_script or score - english_score > math.log(_MIN_LIKELIHOOD_RATIO)
            for is_other_script, score, english_score in rows
        )

    return all(
        count_foreign(language) <= _MAX_FOREIGN_FRACTION * len(texts) for language in _LANGUAGES
    )
