"""Each cache key changes with every input of its entry, and with nothing else."""

import importlib
import shutil
import sys

import models
import pytest
from samples import FILMS, build_ratings

from dayzero import Recommender
from dayzero.encoders import indexing
from dayzero.encoders.language_model import LanguageModelEncoder
from dayzero.encoders.sentences import SentenceEncoder
from dayzero.encoders.settings import IndexSettings
from dayzero.lm.sentence_config import SentenceConfig
from dayzero.lm.weights import resolve_model
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.scorers.fitting import fit_scorer
from dayzero.scorers.registry import SCORERS, build_scorer, load_scorer_class
from dayzero.storage import source_code
from dayzero.storage.serialization import compute_fingerprint

ITEMS = FILMS.assign(price=range(len(FILMS)), stock=3, creator="Ann", description="A film")
PRICE_SCORER = """
import numpy as np
from dayzero import Model, Scorer

FITS = []

class PriceModel(Model):
    prices: np.ndarray

    def score(self, histories):
        return np.tile(self.prices, (len(histories), 1))

    def with_items(self, catalogue, index):
        return PriceModel(catalogue.table["price"].to_numpy(float))

class Price(Scorer):
    worth_caching = True
    model: str = "none"

    def pretrained(self):
        return [self.model]

    def fit(self, training):
        FITS.append(self)
        return PriceModel(training.catalogue.table["price"].to_numpy(float))
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    clear_code_hashes()


def clear_code_hashes():
    source_code.hash_source.cache_clear()
    source_code.hash_encoder_code.cache_clear()
    source_code._locate_source.cache_clear()
    source_code._list_package_imports.cache_clear()


def assert_all_differ(keys):
    assert len(set(map(repr, keys))) == len(keys)


def test_an_encoders_key_holds_each_of_its_inputs(tiny):
    weights = resolve_model(tiny("bert"))
    shared_changes = [{}, {"weights": weights._replace(revision="0")}, {"precision": "float16"}]
    config_changes = {
        "pooling_modes": ["cls"],
        "pools_prompt": False,
        "max_document_tokens": 9,
        "max_query_tokens": 9,
        "document_prompt": "a",
        "query_prompt": "a",
        "lower_case": True,
        "output_layers": [{}],
        "max_dimensions": 9,
    }
    assert config_changes.keys() == SentenceConfig.model_fields.keys()
    configs = [{"config": SentenceConfig(**{k: v})} for k, v in config_changes.items()]
    for encoder, changes in (
        (SentenceEncoder(weights, "stored", SentenceConfig()), [{"is_query": True}, *configs]),
        (
            LanguageModelEncoder(weights, "stored", "movies"),
            [{"kind": "books"}, {"predicts_rating": True}],
        ),
    ):
        assert set().union(*shared_changes, *changes) == set(encoder._fields)
        assert_all_differ([encoder._replace(**change).key for change in shared_changes + changes])


def test_keys_follow_the_code_that_computes_an_entry(tiny, tmp_path, monkeypatch):
    package = shutil.copytree(
        source_code._PACKAGE, tmp_path / "dayzero", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(source_code, "_PACKAGE", package)
    weights, catalogue = resolve_model(tiny("bert")), read_catalogue(ITEMS)

    def compute_keys():
        clear_code_hashes()
        return {
            "sentences": SentenceEncoder(weights, "stored", SentenceConfig()).key,
            "states": LanguageModelEncoder(weights, "stored", "movies").key,
            "index": indexing._get_cache_path(catalogue, IndexSettings(model=tiny())),
        }

    def list_changed_keys(file_name, old, new):
        before, text = compute_keys(), (package / file_name).read_text("utf-8")
        assert old in text
        (package / file_name).write_text(text.replace(old, new, 1), "utf-8")
        return {name for name, key in compute_keys().items() if key != before[name]}

    statement = ("\nimport ", "\nEDITED = 1\nimport ")
    assert list_changed_keys("lm/sentences.py", ".mean(", ".amax(") == {"sentences", "index"}
    assert list_changed_keys("lm/passes.py", *statement) == {"states", "index"}
    assert list_changed_keys("lm/kernels.py", *statement) == {"sentences", "states", "index"}
    assert list_changed_keys("encoders/language_model.rating_head.json", "1", "2") == {
        "states",
        "index",
    }
    assert list_changed_keys("encoders/projection.py", *statement) == {"index"}
    assert not list_changed_keys("scorers/base.py", *statement)
    assert not list_changed_keys("encoders/language_model.py", "\nimport ", "\n# Note\n\nimport ")
    assert not list_changed_keys("encoders/language_model.py", '"""', '"""Reworded. ')

    before = compute_keys()
    monkeypatch.setitem(source_code.get_library_versions(), "transformers", "0")
    assert all(key != before[name] for name, key in compute_keys().items())


def test_a_directorys_revision_holds_the_files_of_its_modules(tiny, tmp_path):
    directory = shutil.copytree(tiny("bert"), tmp_path / "encoder")
    (directory / "modules.json").write_text("[]")
    (directory / "1_Module").mkdir()
    revisions = [resolve_model(str(directory)).revision]
    for file_name in ("config.json", "model.safetensors"):
        (directory / "1_Module" / file_name).write_text("{}")
        revisions.append(resolve_model(str(directory)).revision)
    assert_all_differ(revisions)


def test_the_index_key_holds_each_setting_and_descriptive_column(tiny):
    base = {"model": tiny(), "encoder": tiny("bert")}
    settings = {"model": tiny("llama"), "encoder": "none", "kind": "books"}
    settings |= {"precision": "float16", "max_titles": 5}
    assert settings.keys() == IndexSettings.model_fields.keys()
    columns = dict.fromkeys(("title", "genres", "creator", "description"), "Other")
    tables = [ITEMS.assign(**{k: v}) for k, v in (columns | {"year": 1900}).items()]
    tables += [ITEMS, ITEMS.assign(item_id=ITEMS["item_id"] + "x")]
    tables += [ITEMS.assign(owner_popularity=ITEMS["price"] ** power) for power in (2, 3)]
    inputs = [(table, base) for table in tables]
    inputs += [(ITEMS, base | {name: value}) for name, value in settings.items()]
    assert_all_differ(
        [indexing._get_cache_path(read_catalogue(t), IndexSettings(**s)) for t, s in inputs]
    )


def test_only_a_changed_input_encodes_or_fits_again(cache_directory, ratings, tiny):
    def list_written_kinds(items=ITEMS, events=ratings, **options):
        before = set(cache_directory.rglob("*.npz"))
        Recommender(items, events, model=tiny(), settings={"encoder": tiny("bert")}, **options)
        written = set(cache_directory.rglob("*.npz")) - before
        return {path.relative_to(cache_directory).parts[0] for path in written} - {"hashes"}

    assert list_written_kinds() == {"encodings", "index", "models"}
    assert list_written_kinds(ITEMS.assign(stock=0, price=1.5, colour="red")) == set()
    assert list_written_kinds(events=ratings[1:]) == {"models"}
    assert list_written_kinds(liked_from=5) == {"models"}
    assert list_written_kinds(ITEMS.assign(creator="Bo")) == {"encodings", "index", "models"}


def test_no_cached_built_in_scorer_reads_an_attribute(ratings):
    """Their keys hold none."""
    catalogues = read_catalogue(ITEMS), read_catalogue(ITEMS.drop(columns=["price", "stock"]))
    names = [name for name in SCORERS if load_scorer_class(name).worth_caching]
    assert "auto" in names
    for name in names:
        scorer = build_scorer(name, {"model": "none", "encoder": "none"} if name == "auto" else {})
        first, second = (fit_scorer(scorer, c, build_ratings(ratings, c)) for c in catalogues)
        assert compute_fingerprint(first) == compute_fingerprint(second), name


@pytest.fixture
def price_module(tmp_path, monkeypatch):
    (tmp_path / "price_scorer.py").write_text(PRICE_SCORER)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("price_scorer")
    del sys.modules["price_scorer"]


def test_an_outside_scorer_is_fitted_again_for_an_attribute(price_module, ratings):
    def recommend(items):
        recommender = Recommender(items, ratings, scorer=price_module.Price)
        return recommender.recommend(k=1)["item_id"][0], len(price_module.FITS)

    assert recommend(ITEMS) == recommend(ITEMS) == ("f23", 1)
    assert recommend(ITEMS.assign(price=100 - ITEMS["price"])) == ("f0", 2)


def test_an_outside_model_is_told_of_a_changed_attribute(price_module, ratings):
    recommender = Recommender(ITEMS, ratings, scorer=price_module.Price)
    recommender.add_items([{"item_id": "f3", "price": 500}])
    assert recommender.recommend(k=1)["item_id"][0] == "f3"


def test_an_outside_scorer_is_fitted_again_for_its_code_or_its_model(
    price_module, ratings, tiny, tmp_path
):
    directory = shutil.copytree(tiny(), tmp_path / "model")

    def count_fits(source=PRICE_SCORER):
        (tmp_path / "price_scorer.py").write_text(source)
        clear_code_hashes()
        Recommender(ITEMS, ratings, scorer=price_module.Price, model=directory)
        return len(price_module.FITS)

    assert count_fits() == count_fits(PRICE_SCORER + "# a comment\n") == 1
    assert count_fits(PRICE_SCORER + "EDITED = 1\n") == 2
    shutil.copytree(models.save_tiny_model(tmp_path, "gpt2", seed=1), directory, dirs_exist_ok=True)
    assert count_fits() == 3


def test_a_scorer_with_no_source_file_is_never_cached(ratings):
    exec(PRICE_SCORER, namespace := {"__name__": "notebook_cell"})
    for _ in range(2):
        Recommender(ITEMS, ratings, scorer=namespace["Price"])
    assert len(namespace["FITS"]) == 2
