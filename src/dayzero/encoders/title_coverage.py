"""How many of a catalogue's titles a large language model knows, and which it knows best.

The probe, a small model of the same family, estimates both at a twelfth of the FLOP per token.
Titles that it finds likely are frequent in the training text, so the large model knows them.
"""

from collections import Counter

import numpy as np

from dayzero.data.arrays import Ints
from dayzero.data.catalogue import Catalogue
from dayzero.encoders.cached import get_or_compute_encodings
from dayzero.encoders.language_model import LanguageModelEncoder, encode_context, encode_titles
from dayzero.lm.trie import Trie
from dayzero.runtime.progress import track_progress
from dayzero.storage import cache
from dayzero.storage.source_code import hash_encoder_code

_SAMPLE_SIZE = 200
# A title counts as half familiar at this log-likelihood. The ordinary phrases that name products
# and businesses seldom reach it.
_FAMILIAR_LOG_LIKELIHOOD, _LOG_LIKELIHOOD_SCALE = -14.0, 1.5


def estimate_familiarity(probe: LanguageModelEncoder, catalogue: Catalogue) -> float:
    """Return the share of the titles of `catalogue` that are familiar to `probe`, from a sample.

    Each title counts by a sigmoid of its log-likelihood, so rounding barely moves the result. A
    title that n items share, such as a chain's name, identifies none of them, and counts 1 / n.
    """
    from scipy.special import expit

    sample = catalogue.select_items(np.argsort(catalogue.keys)[:_SAMPLE_SIZE])
    likelihoods = get_or_compute_encodings(probe, probe.build_texts(sample)).priors["likelihood"]
    familiarities = expit((likelihoods - _FAMILIAR_LOG_LIKELIHOOD) / _LOG_LIKELIHOOD_SCALE)
    item_counts = Counter(catalogue.titles)
    return float(np.mean(familiarities / [item_counts[title] for title in sample.titles]))


def select_best_known_items(probe: LanguageModelEncoder, catalogue: Catalogue, count: int) -> Ints:
    """Return the sorted positions of the items that the large model should encode.

    Args:
        probe: The small model, whose likeliest titles are chosen.
        catalogue: Its `popularity` decides instead, if at least `count` values are positive.
        count: The number of items.
    """
    popularity = catalogue.popularity
    if popularity is not None and (popularity > 0).sum() >= count:
        return np.sort(np.lexsort((catalogue.keys, -np.nan_to_num(popularity)))[:count])
    prompts = probe.build_texts(catalogue)

    def search_titles() -> cache.Arrays:
        from dayzero.lm.model import load_language_model
        from dayzero.lm.search import search_top_k

        model = load_language_model(probe.weights, probe.precision)
        titles, eligible = encode_titles(model, prompts, ","), np.ones((1, len(prompts)), bool)
        with track_progress("Choosing the titles to read"):
            (totals,), (undecided,) = search_top_k(
                model,
                Trie.from_sequences(titles),
                [encode_context(model, probe.kind)],
                eligible,
                np.array([count]),
            )
        # If the cache filled up, some titles are undecided. The shortest of those are taken.
        return {"order": np.lexsort((list(map(len, titles)), ~undecided, -totals))[:count]}

    key = hash_encoder_code(__name__), probe.key, count, [title for _, title in prompts]
    return np.sort(cache.get_or_compute("index", key, search_titles)["order"])
