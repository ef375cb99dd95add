"""The impure steps around `Scorer.fit`: building the index, reading files and caching."""

from contextlib import suppress

from dayzero.data.arrays import Ints
from dayzero.data.catalogue import Catalogue
from dayzero.data.influence import bound_influence
from dayzero.data.ratings import Ratings
from dayzero.encoders.indexing import get_or_build_index, update_index
from dayzero.encoders.item_index import ItemIndex
from dayzero.errors import InputError
from dayzero.lm.weights import find_local_model, resolve_model
from dayzero.readers.schemas.interactions import read_item_weights
from dayzero.runtime.progress import track_progress
from dayzero.scorers import model_users
from dayzero.scorers.base import Model, Scorer, Training
from dayzero.scorers.likelihood.base import PromptedModel
from dayzero.scorers.new_items import NewItemsLast
from dayzero.scorers.registry import get_scorer_name
from dayzero.storage import cache
from dayzero.storage.hashes import hash_file_if_exists
from dayzero.storage.serialization import Serializable, compute_fingerprint, deserialize, serialize
from dayzero.storage.source_code import get_library_versions, has_source, hash_source


class FittedScorer(Serializable, type_id="fitted"):
    """A scorer, its model, and the index and the catalogue size that the model covers."""

    scorer: Scorer
    model: Model
    index: ItemIndex | None
    n_items: int

    def with_items(self, catalogue: Catalogue, changed: Ints) -> FittedScorer:
        """Return a copy for `catalogue`.

        Only the `changed` positions are encoded, with no refit.
        """
        index, settings = self.index, self.scorer.index_settings()
        if index and settings:
            index = update_index(index, catalogue, changed, settings)
        model = self.model.with_items(catalogue, index)
        if model is None and len(catalogue) > self.n_items:
            model = NewItemsLast(self.model, self.n_items, len(catalogue))
        return FittedScorer(self.scorer, model or self.model, index, len(catalogue))


def fit_scorer(
    scorer: Scorer,
    catalogue: Catalogue,
    ratings: Ratings | None = None,
    index: ItemIndex | None = None,
    use_cache: bool = False,
    limit_influence: bool = True,
) -> FittedScorer:
    """Gather what `scorer` needs, and fit it.

    Args:
        scorer: The settings.
        catalogue: The items.
        ratings: The training ratings. They are withheld from a scorer that declares no use of them.
        index: The item index of `catalogue`, if it is built already.
        use_cache: Whether to read and write the model cache, for a scorer that is worth caching.
        limit_influence: Whether to bound the weight of each user in `ratings`.
    """
    name = get_scorer_name(type(scorer))
    if scorer.needs_ratings(catalogue) and not ratings:
        raise InputError(f"The {name} scorer learns from ratings, and it was given none.")
    settings, weights_file = scorer.index_settings(), scorer.item_weights_file()
    if ratings and limit_influence and scorer.use_of_ratings != "none":
        ratings = bound_influence(ratings, catalogue.keys)
    with track_progress(f"Fitting {name}"):
        training = Training(
            catalogue,
            None if scorer.use_of_ratings == "none" else ratings,
            (index or get_or_build_index(catalogue, settings)) if settings else None,
            read_item_weights(weights_file, catalogue) if weights_file else None,
        )
        is_cacheable = use_cache and scorer.worth_caching and training.ratings
        model = _fit_through_cache(scorer, training) if is_cacheable else scorer.fit(training)
    if not isinstance(model, Model):
        raise InputError(f"The fit of the {name} scorer must return a dayzero.Model.")
    if isinstance(model, PromptedModel):
        model = model.pin_revision()
    return FittedScorer(scorer, model, training.index, len(catalogue))


def describe_scorer_dependencies(scorer: Scorer) -> tuple[object, ...]:
    """Return what the scores of `scorer` depend on, apart from the data.

    That is its settings, its code, its pretrained models' revisions and its item weights.
    """
    # An index may have no use for some of its models, so none is downloaded here.
    models = map(
        find_local_model if scorer.index_settings() else resolve_model, scorer.pretrained()
    )
    revisions = [weights and weights.revision for weights in models]
    weights_file = scorer.item_weights_file()
    code_hash = hash_source(__name__, type(scorer).__module__)
    return (
        scorer.model_dump(),
        code_hash,
        revisions,
        weights_file and hash_file_if_exists(weights_file),
    )


def reads_attributes(scorer: Scorer) -> bool:
    """Return whether `scorer` may read a price or any other attribute. No built-in one does."""
    return not type(scorer).__module__.startswith("dayzero.")


def _fit_through_cache(scorer: Scorer, training: Training) -> Model:
    cls, catalogue = type(scorer), training.catalogue
    if not has_source(cls.__module__):  # as in a notebook, where an edit would go unnoticed
        return scorer.fit(training)
    shared = {"ratings": training.ratings, "index": training.index}
    # The index holds the revisions of the models that built it.
    index_models = (
        settings.list_pretrained_models() if (settings := scorer.index_settings()) else []
    )
    models = [find_local_model(name) for name in scorer.pretrained() if name not in index_models]
    key = (
        compute_fingerprint([scorer, shared, training.item_weights]),
        catalogue.table_hash if reads_attributes(scorer) else catalogue.content_hash,
        [weights and weights.revision for weights in models],
        hash_source(cls.__module__),
        get_library_versions(),
    )
    path = cache.get_entry_path("models", key)
    if arrays := cache.read_entry(path):
        with suppress(ValueError):
            cached_model: Model = deserialize(arrays, shared)
            return cached_model
    model = scorer.fit(training)
    assert training.ratings is not None
    users = model_users.describe_users(training.ratings, catalogue)
    cache.write_entry(path, serialize(model, shared) | users)
    return model
