"""Building and caching the item index, and choosing which model encodes which items."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from dayzero.data.arrays import Floats, Ints
from dayzero.data.catalogue import Catalogue
from dayzero.encoders import popularity_head, title_coverage
from dayzero.encoders.base import Encodings
from dayzero.encoders.cached import get_or_compute_encodings
from dayzero.encoders.evidence import compute_knowledge_share
from dayzero.encoders.item_index import EncoderOutputs, IndexTransform, ItemIndex
from dayzero.encoders.language_model import LanguageModelEncoder
from dayzero.encoders.languages import is_english
from dayzero.encoders.sentences import SentenceEncoder, build_item_texts
from dayzero.encoders.settings import NONE, IndexSettings
from dayzero.lm.sentence_config import read_sentence_config
from dayzero.lm.weights import find_local_model, resolve_model
from dayzero.storage import cache
from dayzero.storage.serialization import deserialize, serialize
from dayzero.storage.source_code import get_library_versions, hash_source

logger = logging.getLogger(__name__)

_RATED_KINDS = ("movies", "films", "series", "shows", "tv shows", "tv series", "anime")
_LANGUAGE_SAMPLE_SIZE = 300
# Even for unknown titles, the probe model's states improve the lists by a few percent. That
# justifies their cost only up to this item count.
_MAX_SMALL_CATALOGUE_ITEMS = 1000
_NO_ITEMS: Ints = np.arange(0)


def get_or_build_index(catalogue: Catalogue, settings: IndexSettings) -> ItemIndex:
    """Return the index of `catalogue` under `settings`, from the cache if it is there."""
    if (arrays := cache.read_entry(_get_cache_path(catalogue, settings))) is None:
        arrays = serialize(_build_index(catalogue, settings))
        cache.write_entry(
            _get_cache_path(catalogue, settings), arrays
        )  # Models may have been fetched meanwhile.
    index: ItemIndex = deserialize(arrays)
    return index


def build_preview_index(catalogue: Catalogue, settings: IndexSettings) -> ItemIndex | None:
    """Return the index of `catalogue` under `settings`, but without the language model.

    Its encodings are reused by the full index. Return None if the full index is cached, or has no
    language model.
    """
    if settings.model == NONE or _get_cache_path(catalogue, settings).exists():
        return None
    overrides = {"model": NONE, "encoder": _choose_encoder(catalogue, settings) or NONE}
    return _build_index(catalogue, settings.model_copy(update=overrides))


def update_index(
    index: ItemIndex, catalogue: Catalogue, changed: Ints, settings: IndexSettings
) -> ItemIndex:
    """Return a copy of `index` in which only the `changed` items are encoded again.

    Args:
        index: An index that can encode text.
        catalogue: The catalogue after the change.
        changed: The positions of the items that are new or have new text.
        settings: The settings with which `index` was built.
    """
    if not len(changed):
        return index
    transform, items = index.get_transform(), catalogue.select_items(changed)
    state_items, states = _NO_ITEMS, None
    if transform.language_model:
        language_model = _create_language_model_encoder(
            transform.language_model, settings, transform.language_model_revision
        )
        state_items = _select_items_to_encode(items, settings)
        states = _encode_states(
            items.select_items(state_items), language_model, "likelihood" in index.priors
        )
    outputs = EncoderOutputs(
        _encode_sentences(items, _get_pinned_encoder(transform, settings)), state_items, states
    )
    return index.with_items(changed, catalogue, outputs)


def encode_query(index: ItemIndex, text: str, settings: IndexSettings) -> EncoderOutputs:
    """Return the sentence encoder's output for a search query. It is not cached.

    Args:
        index: An index that can encode text.
        text: The query.
        settings: The settings with which `index` was built.
    """
    if not (encoder := _get_pinned_encoder(index.get_transform(), settings)):
        return EncoderOutputs(None, _NO_ITEMS, None)
    return EncoderOutputs(
        encoder._replace(is_query=True).encode([(text,)]).vectors, _NO_ITEMS, None
    )


def _get_pinned_encoder(
    transform: IndexTransform, settings: IndexSettings
) -> SentenceEncoder | None:
    """Return the sentence encoder as it encoded the index's items."""
    if not (transform.encoder and transform.encoder_config):
        return None
    weights = resolve_model(transform.encoder, transform.encoder_revision)
    return SentenceEncoder(weights, settings.precision, transform.encoder_config)


def _pin_models(index: ItemIndex) -> ItemIndex:
    """Return `index` with the revisions of its models, and its encoder's configuration."""
    transform = index.get_transform()
    if transform.encoder:
        weights = resolve_model(transform.encoder)
        config = read_sentence_config(weights)
        transform = replace(transform, encoder_revision=weights.revision, encoder_config=config)
    if transform.language_model:
        transform = replace(
            transform, language_model_revision=resolve_model(transform.language_model).revision
        )
    return replace(index, transform=transform)


def _get_cache_path(catalogue: Catalogue, settings: IndexSettings) -> Path:
    """Return the cache path. No model is downloaded for its revision, since it may be unused."""
    revisions = [
        weights and weights.revision
        for weights in map(find_local_model, settings.list_pretrained_models())
    ]
    code = hash_source(__name__), get_library_versions()
    return cache.get_entry_path(
        "index", (code, settings.model_dump(), revisions, catalogue.content_hash)
    )


def _build_index(catalogue: Catalogue, settings: IndexSettings) -> ItemIndex:
    encoder = _choose_encoder(catalogue, settings)
    language_model, familiarity, outputs = encode_catalogue(catalogue, encoder, settings)
    head = None
    if language_model and outputs.states and outputs.states.priors:
        width = outputs.states.vectors.shape[1]
        head = popularity_head.find_head_weights(
            _create_language_model_encoder(language_model, settings), width
        )
    index = ItemIndex.build(catalogue, outputs, encoder, language_model, head)
    return _pin_models(replace(index, familiarity=familiarity))


def encode_catalogue(
    catalogue: Catalogue, encoder: str | None, settings: IndexSettings
) -> tuple[str | None, float, EncoderOutputs]:
    """Return the language model that was run or None, the titles' familiarity and the outputs.

    Args:
        catalogue: The items to encode.
        encoder: The name of the sentence encoder, or None.
        settings: The language model and its limits.
    """
    language_model, state_items, states, sentence_encoder = None, _NO_ITEMS, None, None
    if encoder:  # An unsupported one is refused before the language model runs.
        weights = resolve_model(encoder)
        config = read_sentence_config(weights)
        sentence_encoder = SentenceEncoder(weights, settings.precision, config)
    familiarity = 0.0
    if settings.model != NONE:
        familiarity = title_coverage.estimate_familiarity(
            _create_language_model_encoder(settings.get_probe_model(), settings), catalogue
        )
        if not (knows_titles := compute_knowledge_share(familiarity) > 0):
            logger.info(
                "The language model knows few of these titles as %s, so lists go by their text.",
                settings.kind,
            )
        if knows_titles or len(catalogue) <= _MAX_SMALL_CATALOGUE_ITEMS:
            language_model = settings.model if knows_titles else settings.get_probe_model()
            state_items = _select_items_to_encode(catalogue, settings)
            states = _encode_states(
                catalogue.select_items(state_items),
                _create_language_model_encoder(language_model, settings),
                knows_titles,
            )
    return (
        language_model,
        familiarity,
        EncoderOutputs(_encode_sentences(catalogue, sentence_encoder), state_items, states),
    )


def _choose_encoder(catalogue: Catalogue, settings: IndexSettings) -> str | None:
    choices = settings.list_encoders()
    if len(choices) > 1:
        sample = catalogue.select_items(np.argsort(catalogue.keys)[:_LANGUAGE_SAMPLE_SIZE])
        return choices[not is_english(build_item_texts(sample))]
    return next(iter(choices), None)


def _select_items_to_encode(items: Catalogue, settings: IndexSettings) -> Ints:
    count = len(items) if settings.max_titles == "all" else settings.max_titles
    if len(items) <= count:
        return np.arange(len(items))
    return title_coverage.select_best_known_items(
        _create_language_model_encoder(settings.get_probe_model(), settings), items, count
    )


def _encode_sentences(items: Catalogue, encoder: SentenceEncoder | None) -> Floats | None:
    return (
        get_or_compute_encodings(encoder, encoder.build_texts(items)).vectors if encoder else None
    )


def _encode_states(
    items: Catalogue, encoder: LanguageModelEncoder, knows_titles: bool
) -> Encodings:
    """Return the language model's encodings. Its priors for unknown titles are noise: omit them."""
    encoder = encoder._replace(predicts_rating=knows_titles and encoder.kind in _RATED_KINDS)
    states = get_or_compute_encodings(encoder, encoder.build_texts(items))
    return states if knows_titles else states._replace(priors={})


def _create_language_model_encoder(
    name: str, settings: IndexSettings, revision: str | None = None
) -> LanguageModelEncoder:
    return LanguageModelEncoder(
        resolve_model(name, revision), settings.precision, settings.kind.lower()
    )
