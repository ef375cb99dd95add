"""The index's weights, as a function of the evidence about a catalogue."""

import json
from dataclasses import replace

import numpy as np
import pytest
from samples import FILMS, build_catalogue

from dayzero.data.ratings import History
from dayzero.encoders.base import Encodings
from dayzero.encoders.evidence import compute_knowledge_share, compute_prose_share
from dayzero.encoders.item_index import EncoderOutputs, ItemIndex
from dayzero.scorers.content.index import IndexModel
from dayzero.scorers.content.weights import get_head_weights, get_similarity_weights
from dayzero.storage.serialization import deserialize, serialize


@pytest.fixture(scope="module")
def index():
    rng, count = np.random.default_rng(0), len(FILMS)
    priors = {"likelihood": -20 * rng.random(count), "rating": rng.random(count)}
    states = Encodings(rng.normal(size=(count, 16)), priors)
    outputs = EncoderOutputs(rng.normal(size=(count, 8)), np.arange(count), states)
    return ItemIndex.build(build_catalogue(), outputs, None, "a model")


def test_the_weights_have_no_step_between_no_knowledge_and_full_knowledge(index):
    weights = [get_head_weights(replace(index, familiarity=f)) for f in np.geomspace(1e-3, 1, 500)]
    names = set().union(*weights)
    table = np.array([[pairs.get(name, (0, 0)) for name in names] for pairs in weights])
    assert np.abs(np.diff(table, axis=0)).max() < 0.02 * np.ptp(table, axis=0).max()
    assert weights[0] == get_head_weights(replace(index, familiarity=0))
    assert not {"likelihood", "rating", "guessed_popularity", "focus"} & weights[0].keys()
    assert weights[-1]["language_model"][0] > 3 * weights[0]["language_model"][0]


def test_a_long_tail_of_unknown_titles_keeps_the_language_model_in_full():
    assert compute_knowledge_share(0.08) == 1
    assert compute_knowledge_share(0.015) == 0


def test_phrases_are_prose_and_product_names_are_not():
    papers = ["The evolution of cooperation in small social networks", "A new theory of the firm"]
    products = ["Ash-handled planting trowel, 30 cm", "Red retrospot cake tin, large"]
    assert compute_prose_share(papers) == 1
    assert compute_prose_share(products) == compute_prose_share(["The Thing", "Out of Africa"]) == 0
    assert 0 < compute_prose_share(papers + products) < 1


@pytest.mark.parametrize(
    ("priors", "is_prose", "title_weights", "state_weights", "state_similarity"),
    [
        (["likelihood", "rating"], False, [1.19, 5.88], [1.39, 1.87], 6.25),
        (["likelihood"], False, [3.69, 3.69], [1.96, 1.96], 2),
        ([], True, [0.4, 0.4], [0.25, 0.25], 0.75),
        ([], False, [1.52, 1.52], [0.25, 0.25], 0.75),
    ],
)
def test_an_index_without_a_familiarity_keeps_the_weights_of_its_profile(
    index, priors, is_prose, title_weights, state_weights, state_similarity
):
    priors = {name: index.priors[name] for name in ["typicality", *priors]}
    arrays = serialize([replace(index, priors=priors, prose_share=is_prose, state_reliability=0.5)])
    tree = json.loads(arrays["tree"].tobytes())
    del tree["root"][0]["fields"]["familiarity"]
    (loaded,) = deserialize(arrays | {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)})
    weights = get_head_weights(loaded)
    assert (weights["title"], weights["language_model"]) == (title_weights, state_weights)
    assert get_similarity_weights(loaded)["language_model"] == state_similarity
    assert np.isfinite(
        IndexModel.from_index(build_catalogue(), loaded).score([History.of([0])])
    ).all()
