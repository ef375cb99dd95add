"""Which model encodes which items, and the resulting index."""

import numpy as np
import pandas as pd
import pytest
from models import compute_reference_likelihoods
from samples import FILMS, build_catalogue

from dayzero import Recommender
from dayzero.encoders import indexing, language_model, settings, title_coverage
from dayzero.encoders.evidence import compute_knowledge_share
from dayzero.encoders.indexing import get_or_build_index, update_index
from dayzero.encoders.settings import IndexSettings
from dayzero.engine.preview import log_preview_list
from dayzero.lm.sentences import embed_sentences
from dayzero.lm.weights import resolve_model
from dayzero.readers.schemas.catalogues import read_catalogue


@pytest.fixture
def encoded(monkeypatch, tmp_path, tiny):
    """The titles that each model encodes, with two tiny ones as the large model and the probe."""
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path))
    monkeypatch.setattr(settings, "LARGE_MODEL", tiny("llama"))
    monkeypatch.setattr(settings, "SMALL_MODEL", tiny("gpt2"))
    seen, original = {"llama": [], "gpt2": []}, language_model.compute_likelihoods_and_states

    def record_titles(model, prompts, kind):
        seen[model.network.config.model_type] += [title for _, title in prompts]
        return original(model, prompts, kind)

    monkeypatch.setattr(
        "dayzero.encoders.language_model.compute_likelihoods_and_states", record_titles
    )
    return seen


@pytest.fixture
def all_titles_known(monkeypatch):
    monkeypatch.setattr(title_coverage, "_FAMILIAR_LOG_LIKELIHOOD", -np.inf)


@pytest.fixture
def build_settings(tiny):
    return lambda **overrides: IndexSettings(model=tiny("llama"), encoder=tiny("bert"), **overrides)


def test_sentence_vectors_are_the_masked_means_of_a_padded_batch(tiny):
    import torch
    from transformers import AutoModel, AutoTokenizer

    texts = [*FILMS["title"], "Alien " * 500]
    inputs = AutoTokenizer.from_pretrained(tiny("bert"))(
        texts, padding=True, truncation=True, max_length=128, return_tensors="pt"
    )
    with torch.no_grad():
        states = AutoModel.from_pretrained(tiny("bert")).eval()(**inputs).last_hidden_state
    expected = torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1))
    actual = embed_sentences(resolve_model(tiny("bert")), "stored", texts)
    assert actual == pytest.approx(expected.numpy(), abs=1e-4)


def test_the_large_model_is_not_located_if_the_probe_knows_no_title(
    encoded, build_settings, monkeypatch, tiny
):
    monkeypatch.setattr(settings, "LARGE_MODEL", "nobody/nothing")
    monkeypatch.setattr(title_coverage, "_SAMPLE_SIZE", 5)
    monkeypatch.setattr(title_coverage, "_FAMILIAR_LOG_LIKELIHOOD", np.inf)
    monkeypatch.setattr(indexing, "_MAX_SMALL_CATALOGUE_ITEMS", 10)
    index = get_or_build_index(
        build_catalogue(), build_settings().model_copy(update={"model": "nobody/nothing"})
    )
    assert len(encoded["gpt2"]) == 5
    assert (list(index.views), list(index.priors)) == (["sentence"], ["typicality"])


def test_the_large_model_encodes_the_probes_likeliest_titles(
    encoded, all_titles_known, build_settings, tiny
):
    catalogue = build_catalogue(sorted(set(build_catalogue().titles)))
    index = get_or_build_index(catalogue, build_settings(max_titles=6, kind="books"))
    likelihoods = compute_reference_likelihoods(
        tiny(), "Popular books like", [f" {t}," for t in catalogue.titles]
    )
    best = np.sort(np.argsort(likelihoods)[-6:])
    assert sorted(encoded["llama"]) == [catalogue.titles[item] for item in best]
    assert np.flatnonzero(index.priors["unread"] == 0).tolist() == best.tolist()
    assert np.linalg.norm(index.vectors, axis=1) == pytest.approx(1, abs=1e-5)
    get_or_build_index(catalogue, build_settings(max_titles="all", kind="books"))
    assert sorted(encoded["llama"]) == catalogue.titles


def test_a_title_that_several_items_share_is_less_familiar(all_titles_known, tiny):
    probe = language_model.LanguageModelEncoder(resolve_model(tiny()), "stored", "shops")
    table = pd.DataFrame({"item_id": range(5), "title": ["Alien"] * 4 + ["Heat"]})
    assert title_coverage.estimate_familiarity(probe, read_catalogue(table)) == pytest.approx(0.4)


def test_the_owners_popularity_overrides_the_probe(encoded, all_titles_known, build_settings):
    catalogue = read_catalogue(FILMS.assign(sold=range(1, 25)), {"popularity": "sold"})
    get_or_build_index(catalogue, build_settings(max_titles=2))
    assert sorted(encoded["llama"]) == ["1984", "Notting Hill"]


@pytest.mark.parametrize(("kind", "rated"), [("Movies", True), ("bands", False)])
def test_only_films_and_series_have_a_rating_prior(
    encoded, all_titles_known, build_settings, kind, rated
):
    assert (
        "rating" in get_or_build_index(build_catalogue(), build_settings(kind=kind)).priors
    ) == rated


def test_a_new_duplicate_gets_equal_rows_and_changes_no_other_item(
    encoded, all_titles_known, build_settings
):
    before = get_or_build_index(catalogue := build_catalogue(), build_settings())
    updated_catalogue, changed = catalogue.upsert_items(
        read_catalogue(FILMS[:1].assign(item_id="twin"))
    )
    after, n = update_index(before, updated_catalogue, changed, build_settings()), len(catalogue)
    for get_rows in (
        lambda i: i.vectors,
        lambda i: i.weighted_terms.toarray(),
        lambda i: i.priors["rating"],
    ):
        assert (get_rows(after)[:n] == get_rows(before)).all()
        assert get_rows(after)[n] == pytest.approx(get_rows(before)[0], abs=1e-4)


def test_with_no_model_at_all_the_words_are_enough(monkeypatch):
    monkeypatch.setattr(indexing, resolve_model.__name__, None)
    recommender = Recommender(FILMS, model="none", settings={"encoder": "none"})
    assert recommender.recommend("Toy Story")["title"][0] == "Toy Story 2"
    assert recommender.search("lion")["title"][0] == "The Lion King"


def test_a_preview_is_logged_only_before_the_language_model_runs(encoded, build_settings, caplog):
    caplog.set_level("INFO")
    catalogue = build_catalogue(["Toy Story", "Alien", "Heat", "Toy Story 2"])
    log_preview_list(catalogue, build_settings())
    assert "likes Toy Story: Toy Story 2; " in caplog.text
    assert encoded == {"llama": [], "gpt2": []}
    get_or_build_index(catalogue, build_settings())
    caplog.clear()
    log_preview_list(catalogue, build_settings())
    assert not caplog.text


def test_a_model_directory_causes_no_download(tiny):
    assert IndexSettings(model=tiny()).list_pretrained_models() == [tiny()]
    assert settings.LARGE_MODEL not in IndexSettings(model="none").list_pretrained_models()


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("kind", "titles", "expected"),
    [
        ("movies", "Alien; The Matrix; Toy Story; Zorblat Rising", 1),
        ("artists", "Radiohead; The Beatles; Miles Davis; Vorn Haggle", 1),
        ("products", "Spotty enamel milk jug; Set of 3 cake tins; A4 ring binder, blue", 0),
    ],
)
def test_a_real_probe_distinguishes_famous_titles_from_products(kind, titles, expected):
    probe = language_model.LanguageModelEncoder(resolve_model(settings.SMALL_MODEL), "stored", kind)
    table = pd.DataFrame({"title": titles.split("; ")}).reset_index(names="item_id")
    familiarity = title_coverage.estimate_familiarity(probe, read_catalogue(table))
    assert compute_knowledge_share(familiarity) == expected
