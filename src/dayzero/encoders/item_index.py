"""The item index: three views of each item and some priors, as a few arrays.

The views are its words, a sentence encoder's vector and a language model's state. The language
model may have encoded only some items. For the others, a ridge regression predicts its vector and
its priors from the sentence vector.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from dayzero.data.arrays import Floats, Ints, compute_upsert_rows
from dayzero.data.catalogue import Catalogue
from dayzero.encoders.base import Encodings
from dayzero.encoders.evidence import compute_prose_share
from dayzero.encoders.projection import Projection, normalise_rows
from dayzero.encoders.similarity_graph import SimilarityGraph
from dayzero.encoders.tfidf import (
    FieldVectorizer,
    extract_item_terms,
    normalise_sparse_rows,
)
from dayzero.lm.sentence_config import SentenceConfig
from dayzero.storage.cache import Arrays
from dayzero.storage.migrations.index_v1 import upgrade_index_arrays
from dayzero.storage.serialization import Serializable, deserialize

# These were chosen on development users of the sets in benchmarks/catalogues.py.
_MAX_COMPONENTS, _MAX_STATE_COMPONENTS = 256, 128  # in total, and of the language model
_ITEMS_PER_COMPONENT = 6  # With one per item, whitening would make all items equidistant.
_MIN_COMPONENTS = 5
_SENTENCE_WHITENING, _STATE_WHITENING = 0.4, 0.5
_FULL_WHITENING_ITEMS = 200  # A smaller sample estimates the noise worse, so it is whitened less.
_L2, _PREDICTED_NORM = 2.0, 0.7  # of the regression, and of a vector that it predicts
_FIELD_WEIGHTS = {"description": 0.6, "creator": 0.6, "genres": 0.3}  # The title's weight is 1.
_FULL_AGREEMENT = 0.15  # see `_measure_agreement`
_MAX_UNKNOWN_RELIABILITY = 0.5  # of the states of unknown titles. At 1, some sets lose 5%.
_SAMPLE_SIZE = 10_000  # items from which the components are estimated
_MAX_PRIOR = 4  # standard deviations


class EncoderOutputs(NamedTuple):
    """The pretrained models' outputs for a sequence of items."""

    sentences: Floats | None  # [items, width]
    state_items: Ints  # the indices of the items that the language model encoded
    states: Encodings | None  # for those items


class IndexTransform(
    Serializable,
    type_id="index_transform",
    field_ids={
        "language_model_revision": "reader_revision",
        "language_model": "reader",
        "vectorizer": "words",
    },
):
    """Maps an item's encoder outputs to its index rows, so that a new item is encoded alone."""

    encoder: str | None  # the names of the models
    language_model: str | None
    vectorizer: FieldVectorizer
    sentences: Projection | None
    states: Projection | None
    scales: dict[str, list[float]]  # the mean and the standard deviation of each prior
    popularity_axis: Floats | None  # from a centred state to `guessed_popularity`
    regression: Floats | None = None  # from a centred sentence vector to a state row
    # Later texts are encoded by the same models in the same way. Without a revision, any is used.
    encoder_revision: str | None = None
    language_model_revision: str | None = None
    encoder_config: SentenceConfig | None = None

    @classmethod
    def fit(
        cls,
        model_names: tuple[str | None, str | None],
        vectorizer: FieldVectorizer,
        outputs: EncoderOutputs,
        sample: Ints,
        popularity_head: Floats | None,
    ) -> Self:
        """Fit the projections, the scales of the priors and the regression.

        Args:
            model_names: The sentence encoder and the language model. Either may be None.
            vectorizer: The fitted TF-IDF vocabularies.
            outputs: The models' outputs for the catalogue.
            sample: The items on which the sentence projection is fitted.
            popularity_head: The linear head on standardised states, if the language model has one.
        """
        sentence_vectors, state_items, states = outputs
        sentence_projection, state_projection, axis = None, None, None
        priors = {}
        if states:
            component_count = int(
                np.clip(
                    len(state_items) // _ITEMS_PER_COMPONENT, _MIN_COMPONENTS, _MAX_STATE_COMPONENTS
                )
            )
            state_sample = states.vectors[:: -(-len(state_items) // _SAMPLE_SIZE)]
            state_projection = Projection.fit(
                state_sample,
                component_count,
                _STATE_WHITENING * min(len(state_sample) / _FULL_WHITENING_ITEMS, 1),
                True,
            )
            if popularity_head is not None:
                axis = popularity_head / (state_sample.std(axis=0, dtype=np.float32) + 1e-3)
            priors = _derive_priors(states, state_projection, axis)
        if sentence_vectors is not None:
            component_count = _MAX_COMPONENTS - (
                state_projection.axes.shape[1] if state_projection else 0
            )
            sentence_projection = Projection.fit(
                sentence_vectors[sample],
                component_count,
                _SENTENCE_WHITENING * min(len(sample) / _FULL_WHITENING_ITEMS, 1),
                False,
            )
            priors["typicality"] = sentence_vectors[sample] @ sentence_projection.mean
        scales = {
            name: [float(values.mean()), float(values.std())] for name, values in priors.items()
        }
        transform = cls(
            *model_names, vectorizer, sentence_projection, state_projection, scales, axis
        )
        if sentence_vectors is None or not (states and sentence_projection):
            return transform
        x = sentence_vectors[state_items] - sentence_projection.mean
        regression = np.linalg.solve(
            x.T @ x + _L2 * np.eye(x.shape[1]), x.T @ transform._build_state_rows(states)
        )
        return replace(transform, regression=regression.astype(np.float32))

    def compute_rows(
        self, item_count: int, outputs: EncoderOutputs
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return the vectors and priors of `item_count` items from their encoder `outputs`."""
        (sentence_vectors, state_items, states), blocks = outputs, []
        priors: dict[str, Floats] = {"typicality": np.zeros(item_count, np.float32)}
        if self.sentences and sentence_vectors is not None:
            blocks.append(self.sentences.transform(sentence_vectors))
            priors["typicality"] = self._standardise_prior(
                "typicality", sentence_vectors @ self.sentences.mean
            )
        if self.states:
            width, names = self.states.axes.shape[1], self._state_prior_names
            state_rows = np.zeros((item_count, width + len(names)), np.float32)
            if self.sentences and sentence_vectors is not None and self.regression is not None:
                state_rows = (sentence_vectors - self.sentences.mean) @ self.regression
                state_rows[:, :width] = _PREDICTED_NORM * normalise_rows(state_rows[:, :width])
            if states:
                state_rows[state_items] = self._build_state_rows(states)
            blocks.append(state_rows[:, :width])
            priors |= dict(zip(names, state_rows[:, width:].T.copy(), strict=True))
            is_predicted = np.isin(np.arange(item_count), state_items, invert=True)
            priors["unread"] = is_predicted.astype(np.float32)
        return normalise_rows(np.hstack(blocks or [np.zeros((item_count, 1))])), priors

    @property
    def widths(self) -> dict[str, int]:
        """The component count of each view."""
        views = {"sentence": self.sentences, "language_model": self.states}
        widths = {name: view.axes.shape[1] for name, view in views.items() if view}
        return widths or {"sentence": 1}

    @property
    def _state_prior_names(self) -> list[str]:
        return [name for name in self.scales if name != "typicality"]

    def _build_state_rows(self, states: Encodings) -> Floats:
        """Return [items, components + priors] for the items that have `states`."""
        assert self.states
        priors = _derive_priors(states, self.states, self.popularity_axis)
        prior_columns = (
            self._standardise_prior(name, priors[name]) for name in self._state_prior_names
        )
        return np.column_stack([self.states.transform(states.vectors), *prior_columns])

    def _standardise_prior(self, name: str, values: Floats) -> Floats:
        mean, std = self.scales[name]
        scores = np.clip((values - mean) / (std + 1e-4), -_MAX_PRIOR, _MAX_PRIOR)
        return np.asarray(scores, np.float32)


def _derive_priors(
    states: Encodings, projection: Projection, axis: Floats | None
) -> dict[str, Floats]:
    if not (priors := dict(states.priors)):
        return priors
    # The long lower tail of log-likelihoods would leave the famous titles close together.
    priors["likelihood"] = popularity = -np.log1p(-priors["likelihood"])
    if axis is not None:  # Without a head, the likelihood is the estimate.
        popularity = (states.vectors - projection.mean) @ axis
    return priors | {"guessed_popularity": popularity}


class ItemIndex(
    Serializable,
    type_id="item_index",
    field_ids={"state_reliability": "trust", "prose_share": "is_prose"},
):
    """Each item's dense vector, TF-IDF row and priors."""

    vectors: Floats  # [items, components], of unit length, with the `views` concatenated
    views: dict[str, int]  # the width of each
    terms: csr_array  # [items, terms], with the `fields` concatenated, each of unit length
    fields: dict[str, int]
    priors: dict[str, Floats]  # standardised, except that `unread` is 0 or 1
    sentences: Floats | None  # the sentence encoder's unprojected vectors
    transform: IndexTransform | None  # None for an index without projections
    state_reliability: float = 1  # from 0 to 1: the weight of the language model's view
    neighbours: SimilarityGraph | None = None
    prose_share: float = 0  # from 0 to 1: how far the titles are English phrases
    # If set, these replace the weights that follow from `prose_share` and `familiarity`.
    head_weights: dict[str, tuple[float, float]] | None = None
    similarity_weights: dict[str, float] | None = None
    familiarity: float = 0  # the share of the titles that the small language model finds likely

    @classmethod
    def build(
        cls,
        catalogue: Catalogue,
        outputs: EncoderOutputs,
        encoder: str | None,
        language_model: str | None,
        popularity_head: Floats | None = None,
    ) -> Self:
        """Fit the transform and apply it to every item.

        Args:
            catalogue: The items.
            outputs: The models' outputs for them.
            encoder: The name of the sentence encoder, or None.
            language_model: The name of the language model, or None.
            popularity_head: The linear head on standardised states, if the language model has one.
        """
        fields, sample = extract_item_terms(catalogue), np.argsort(catalogue.keys)[:_SAMPLE_SIZE]
        vectorizer = FieldVectorizer.fit(fields)
        transform = IndexTransform.fit(
            (encoder, language_model), vectorizer, outputs, sample, popularity_head
        )
        vectors, priors = transform.compute_rows(len(catalogue), outputs)
        terms = vectorizer.transform(fields)
        index = cls(
            vectors,
            transform.widths,
            terms,
            vectorizer.widths,
            priors,
            outputs.sentences,
            transform,
        )
        if transform.states and "likelihood" not in priors:  # The model does not know the titles.
            states = vectors[:, -transform.widths["language_model"] :]
            agreement = _measure_agreement(states, index.weighted_terms)
            index = replace(index, state_reliability=_MAX_UNKNOWN_RELIABILITY * agreement)
        titles = catalogue.titles
        return replace(
            index,
            neighbours=SimilarityGraph.fit(titles, index.weighted_vectors, index.weighted_terms),
            prose_share=compute_prose_share([titles[item] for item in sample]),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ItemIndex | None:
        """Return the index that was stored as `arrays`, or None if there are none."""
        return deserialize(upgrade_index_arrays(arrays)) if arrays else None

    @cached_property
    def weighted_terms(self) -> csr_array:
        """[items, terms]: the weighted fields of `terms`, with rows of unit length."""
        weights = np.repeat(
            [_FIELD_WEIGHTS.get(name, 1) for name in self.fields], list(self.fields.values())
        )
        return normalise_sparse_rows(csr_array(self.terms * weights))

    @property
    def weighted_vectors(self) -> Floats:
        """`vectors` with the language model's view scaled by its reliability, at unit length."""
        weights = [
            self.state_reliability**0.5 if view == "language_model" else 1 for view in self.views
        ]
        scale = np.repeat(np.array(weights, np.float32), list(self.views.values()))
        return self.vectors if self.state_reliability == 1 else normalise_rows(self.vectors * scale)

    def truncate_components(self, max_width: int) -> Self:
        """Return the index with each view's leading components, `max_width` in total."""
        if max_width >= (full_width := self.vectors.shape[1]):
            return self
        views = {
            name: max(view_width * max_width // full_width, 1)
            for name, view_width in self.views.items()
        }
        parts = np.hsplit(self.vectors, np.cumsum(list(self.views.values()))[:-1])
        leading = [
            normalise_rows(part[:, :n]) for part, n in zip(parts, views.values(), strict=True)
        ]
        return replace(self, vectors=normalise_rows(np.hstack(leading)), views=views)

    @cached_property
    def postings(self) -> csr_array:
        """[terms, items]: the inverted index."""
        return self.terms.T.tocsr()

    @cached_property
    def float32_sentences(self) -> Floats:
        """`sentences` in float32, in which matrix products are fast."""
        return np.asarray(self.sentences, np.float32)

    @property
    def can_encode_text(self) -> bool:
        """Whether new items and search queries can be encoded, which takes the projections."""
        return self.transform is not None

    def get_transform(self) -> IndexTransform:
        """Return the transform of an index that `can_encode_text`."""
        assert self.transform
        return self.transform

    def with_items(self, positions: Ints, catalogue: Catalogue, outputs: EncoderOutputs) -> Self:
        """Return a copy with new or replaced rows. The rows of other items do not change.

        Args:
            positions: The positions of the new or changed items.
            catalogue: The catalogue after the change.
            outputs: The models' outputs for those items.
        """
        items = catalogue.select_items(positions)
        transform = self.get_transform()
        rows, terms = compute_upsert_rows(len(self.vectors), positions), extract_item_terms(items)
        vectors, priors = transform.compute_rows(len(items), outputs)
        sentences = self.sentences
        if sentences is not None and outputs.sentences is not None:
            sentences = np.concatenate([sentences, outputs.sentences])[rows]
        updated = replace(
            self,
            vectors=np.concatenate([self.vectors, vectors])[rows],
            terms=vstack([self.terms, transform.vectorizer.transform(terms)], format="csr")[rows],
            priors={name: np.append(old, priors[name])[rows] for name, old in self.priors.items()},
            sentences=sentences,
        )
        if not self.neighbours:
            return updated
        arguments = positions, catalogue.titles, updated.weighted_vectors, updated.weighted_terms
        return replace(updated, neighbours=self.neighbours.with_items(*arguments))


def _measure_agreement(vectors: Floats, tags: csr_array) -> float:
    """Return from 0 to 1 how far the nearest item by `vectors` exceeds the mean `tags` cosine."""
    if len(vectors) < 10:
        return 1.0
    cosines, term_cosines = vectors @ vectors.T, (tags @ tags.T).toarray()
    np.fill_diagonal(cosines, -np.inf)
    np.fill_diagonal(term_cosines, np.nan)
    mean, maximum = np.nanmean(term_cosines), np.nanmax(term_cosines, axis=1).mean()
    if maximum - mean < 0.03:
        return 1.0  # The tags tell no items apart, so they are no evidence.
    nearest = term_cosines[np.arange(len(vectors)), cosines.argmax(axis=1)].mean()
    return float(np.clip((nearest - mean) / (maximum - mean) / _FULL_AGREEMENT - 1, 0, 1))
