import itertools
import json
import shutil

import models
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import compute_reference_likelihoods
from samples import build_catalogue, fit_model

from dayzero import InputError, Recommender
from dayzero.data.ratings import History
from dayzero.engine import ranking
from dayzero.engine.query import RankingQuery
from dayzero.lm import kernels, search
from dayzero.lm.model import LanguageModel
from dayzero.lm.prompts import fill_template
from dayzero.lm.trie import Trie
from dayzero.lm.weights import resolve_model

EDGE_CASE_TITLES = [
    "Up",
    "Alien",
    "Aliens",
    "Alien",
    "Alien, Again",
    "Dr. Strangelove or: How I Learned to Stop Worrying",
    "{item} and {history}",
    "<m> <s> <|endoftext|>",
    "The Matrix",
    "Heat",
]
WORDS = ["The", "Toy", "Story", "Alien", "King", "Blade"]
MANY_TITLES = [" ".join(words) for n in (1, 2, 3) for words in itertools.product(WORDS, repeat=n)]


def fit_likelihood(titles, model, **settings):
    return fit_model("likelihood", build_catalogue(titles), model=model, **settings)


def rank(model, *query, **options):
    return ranking.rank_block(model, build_catalogue(model.titles), RankingQuery(*query, **options))


@pytest.mark.real_model
@pytest.mark.parametrize("name", ["gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_pretrained_models_agree_with_one_pass_for_each_title(name):
    titles = EDGE_CASE_TITLES + MANY_TITLES[::4]
    scorer, history = fit_likelihood(titles, name), History.of([8, 9])
    expected = np.array(
        compute_reference_likelihoods(
            name, "Movies like The Matrix, Heat,", [f" {t}," for t in titles]
        )
    )
    assert scorer.score([history])[0] == pytest.approx(expected, abs=1e-3)
    expected[[8, 9]] = -np.inf
    assert rank(scorer, [history], 5).score == pytest.approx(np.sort(expected)[:-6:-1], abs=1e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "bloom"])
@pytest.mark.parametrize("step", [7, 500])  # Paths cross many runs, or many groups of one run.
def test_any_architecture_scores_each_title_as_it_would_alone(
    tiny, architecture, step, monkeypatch
):
    scorer = fit_likelihood(EDGE_CASE_TITLES, tiny(architecture))
    monkeypatch.setattr(scorer.continuations.model, "step_size", step)
    scores = scorer.score([History.of([8, 9]), History.of([9, 6]), History.of()])
    contexts = [
        "Movies like The Matrix, Heat,",
        "Movies like Heat, {item} and {history},",
        "Movies like",
    ]
    for context, row in zip(contexts, scores, strict=True):
        expected = compute_reference_likelihoods(
            tiny(architecture), context, [f" {title}," for title in EDGE_CASE_TITLES]
        )
        assert row == pytest.approx(expected, abs=1e-3)
    uses_tree_pass = scorer.continuations.model.pass_type.__name__ == "TreePass"
    assert uses_tree_pass == (architecture != "bloom")


@given(
    st.integers(1, 25),
    st.lists(
        st.lists(st.integers(0, len(MANY_TITLES) - 1), max_size=4, unique=True),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([30, 100_000]),
    st.sampled_from([1, 2]),
)
def test_the_search_finds_each_users_exact_top_k(tiny, k, user_likes, capacity, stride):
    scorer = fit_likelihood(MANY_TITLES, tiny("llama"))
    histories = [History.of(likes) for likes in user_likes]
    candidates = [
        np.arange(user % stride, len(MANY_TITLES), stride) for user in range(len(user_likes))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_SEARCH_STEP_SIZES", ((3, 3), (3, 3)))
        patch.setattr(search, "compute_search_batch_size", lambda *_: 3)
        patch.setattr(scorer.continuations.model, "cache_capacity", capacity)
        actual = rank(scorer, histories, k, candidates=candidates)
    for user, all_scores in enumerate(fit_likelihood(MANY_TITLES, tiny("llama")).score(histories)):
        items = np.setdiff1d(candidates[user], user_likes[user])
        top_items = items[np.argsort(-all_scores[items])[:k]]
        assert actual.item[actual.user == user].tolist() == top_items.tolist()
        assert actual.score[actual.user == user] == pytest.approx(all_scores[top_items], abs=1e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2"])
@pytest.mark.parametrize("threads", [False, True])
def test_upper_bounds_skip_vocabulary_chunks_and_change_no_list(
    tiny, monkeypatch, architecture, threads
):
    # The titles' tokens are on both sides.
    monkeypatch.setattr(kernels, "VOCABULARY_CHUNK_SIZE", 256)
    monkeypatch.setattr(search, "_SEARCH_STEP_SIZES", ((3, 3), (3, 3)))
    monkeypatch.setattr(search, "_PROMPTS_PER_THREAD", 2)
    model = LanguageModel(resolve_model(tiny(architecture)), "float32")
    model.on_gpu, excess, excesses = threads, model.pass_type.compute_excess, []
    trie = Trie.from_sequences(model.encode_continuations([f" {title}," for title in MANY_TITLES]))
    contexts, k = [[model.start_token, token] for token in range(20, 25)], np.arange(1, 6)
    monkeypatch.setattr(
        model.pass_type,
        "compute_excess",
        lambda *args: excesses.append(excess(*args)) or excesses[-1],
    )
    eligible = np.ones((len(contexts), len(MANY_TITLES)), bool)
    actual, undecided = search.search_top_k.__wrapped__(model, trie, contexts, eligible, k)
    assert not undecided.any()
    assert min(e.min() for e in excesses) > -1e-4 and max(e.max() for e in excesses) > 0.01
    model.on_gpu = model.network.device.type != "cpu"
    for context, row, n in zip(contexts, actual, k, strict=True):
        full_trie = trie.prepend_context(context)
        expected = search.sweep(model, full_trie).totals[full_trie.last]
        assert np.argsort(-row)[:n].tolist() == np.argsort(-expected)[:n].tolist()
        assert row[np.isfinite(row)] == pytest.approx(expected[np.isfinite(row)], abs=1e-3)


def test_the_search_leaves_most_titles_unscored(tiny):
    eligible = np.ones((1, len(MANY_TITLES)), dtype=bool)
    scores = fit_likelihood(MANY_TITLES, tiny()).shortlist([History.of([0])], eligible, 3)
    assert 3 <= np.isfinite(scores).sum() < len(MANY_TITLES) / 2


def test_users_with_equal_prompts_keep_separate_exclusions(tiny):
    scorer = fit_likelihood(MANY_TITLES, tiny())
    top_items = np.argsort(-scorer.score([History.of()])[0])
    lists = rank(scorer, [History.of(dislikes=top_items[:6]), History.of()], 3)
    assert lists.item.tolist() == [*top_items[6:9], *top_items[:3]]


def test_a_shared_prompt_is_searched_again_only_for_a_larger_k(tiny, monkeypatch):
    top_items = np.argsort(-fit_likelihood(MANY_TITLES, tiny()).score([History.of()])[0])
    scorer, searches, run = fit_likelihood(MANY_TITLES, tiny()), [], search.search_top_k
    monkeypatch.setattr(search, "search_top_k", lambda *args: searches.append(1) or run(*args))
    rank(scorer, [History.of(dislikes=top_items[:4]), History.of()], 3)
    for seen, expected in ((2, 1), (4, 1), (5, 2)):
        lists = rank(scorer, [History.of(dislikes=top_items[:seen])], 3)
        assert (lists.item.tolist(), len(searches)) == (
            top_items[seen : seen + 3].tolist(),
            expected,
        )


def test_the_notebooks_recipe_has_no_spaces_and_no_start_token(tiny):
    recipe = {"prompt": "{history},{item}", "separator": ",", "start_token": False}
    scores = fit_likelihood(EDGE_CASE_TITLES, tiny(), **recipe).score(
        [History.of([8, 9]), History.of()]
    )
    assert scores[0] == pytest.approx(
        compute_reference_likelihoods(tiny(), "The Matrix,Heat,", EDGE_CASE_TITLES, False), abs=1e-3
    )
    assert scores[1] == pytest.approx(
        compute_reference_likelihoods(tiny(), "", EDGE_CASE_TITLES), abs=1e-3
    )


def test_sentencepiece_prepends_no_space_to_a_title(tiny):
    model = fit_likelihood(EDGE_CASE_TITLES, tiny("llama")).continuations.model
    for continuation in ("Heat", " Heat"):
        tokens = model.encode(["Up,"])[0] + model.encode_continuations([continuation])[0]
        assert model.tokenizer.decode(tokens) == f"Up,{continuation}"


def test_history_may_follow_the_item(tiny):
    scores = fit_likelihood(EDGE_CASE_TITLES, tiny(), prompt="See {item}, like {history}").score(
        [History.of([9])]
    )
    expected = compute_reference_likelihoods(
        tiny(), "See", [f" {title}, like Heat" for title in EDGE_CASE_TITLES]
    )
    assert scores[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Movies like {history}, {item},", ("Movies like", " ", ",")),
        ("{history}, {item}", ("", "", "")),
        ("{history},{item}", ("", "", "")),
    ],
)
def test_an_empty_history_leaves_no_stray_comma(template, expected):
    assert fill_template(template, []) == expected


def test_a_long_history_drops_its_earliest_titles_with_a_warning(tiny, caplog):
    scorer, likes = fit_likelihood(MANY_TITLES, tiny()), list(range(50, 250))
    scores = scorer.score([History.of(likes)])[0]
    title_count = caplog.records[-1].args[-2]
    assert 0 < title_count < len(likes)
    assert f"last {title_count} of 200" in caplog.text
    context = f"Movies like {', '.join(MANY_TITLES[item] for item in likes[-title_count:])},"
    assert scores[::20] == pytest.approx(
        compute_reference_likelihoods(tiny(), context, [f" {t}," for t in MANY_TITLES[::20]]),
        abs=1e-3,
    )
    single_result = rank(scorer, [History.of(likes)], 1, candidates=[np.array([0])])
    assert single_result.score == pytest.approx(scores[0], abs=1e-3)


def test_a_title_that_cannot_fit_is_refused(tiny):
    with pytest.raises(InputError, match=f"do not fit in the {models.CONTEXT_LENGTH} tokens"):
        fit_likelihood(["Up", "zq" * 200], tiny()).score([History.of()])


@pytest.mark.real_model
def test_half_precision_keeps_similar_titles_apart():
    titles = [f"Friday the 13th Part {n}" for n in range(200)]
    full, half = (
        fit_likelihood(titles, "gpt2", precision=precision).score([History.of()])[0]
        for precision in ("float32", "bfloat16")
    )
    # Scores in bfloat16 would tie most of them. In float32 a pair still ties now and then.
    assert len(set(half)) >= len(titles) - 5
    # Much of the error is a shift that all the titles share, which changes no list.
    error = half - full
    assert abs(error.mean()) < 0.6
    assert error.std() < full.std() / 15  # Logits in bfloat16 would double it.
    assert np.abs(error - error.mean()).max() < full.std() / 3


def test_a_changed_model_directory_is_reloaded(tmp_path):
    scores = []
    for seed in (1, 2):
        shutil.rmtree(tmp_path / "gpt2", ignore_errors=True)
        directory = str(models.save_tiny_model(tmp_path, "gpt2", seed))
        scores.append(fit_likelihood(EDGE_CASE_TITLES, directory).score([History.of()]))
    assert not np.allclose(*scores)


def test_a_score_that_is_not_finite_is_an_error(tmp_path):
    from safetensors.torch import load_file, save_file

    path = models.save_tiny_model(tmp_path, "gpt2") / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    weights["transformer.wpe.weight"][12:] = float("nan")  # past what loading tries out
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(InputError, match="not finite"):
        fit_likelihood(EDGE_CASE_TITLES, str(path.parent)).score([History.of([5])])


def test_models_that_cannot_score_are_refused(tiny, tmp_path):
    items = pd.DataFrame({"item_id": [1], "title": ["Up"]})

    def recommend_with(model):
        return Recommender(items, scorer="likelihood", model=model).recommend()

    with pytest.raises(InputError, match="not a causal model"):
        recommend_with(tiny("bert"))
    with pytest.raises(InputError, match=r"has no config\.json"):
        recommend_with(tmp_path)
    with pytest.raises(InputError, match="not a folder and could not be fetched"):
        recommend_with(tmp_path / "no/such/folder")
    directory = models.save_tiny_model(tmp_path, "gpt2")
    (directory / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    custom_config = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"},
    }
    (directory / "config.json").write_text(json.dumps(custom_config))
    with pytest.raises(InputError, match="could not be loaded"):
        recommend_with(directory)
    assert not (tmp_path / "ran").exists()


def test_next_sentence_scores_equal_berts_logits(tiny):
    import torch
    from transformers import AutoModelForNextSentencePrediction, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny("bert"))
    network = AutoModelForNextSentencePrediction.from_pretrained(tiny("bert")).eval()
    scorer = fit_model("nextsentence", build_catalogue(EDGE_CASE_TITLES[:6]), model=tiny("bert"))
    with torch.no_grad():
        first = "If you liked Up, Alien you will also like"
        pairs = [tokenizer(first, title, return_tensors="pt") for title in EDGE_CASE_TITLES[:6]]
        expected = [float(network(**pair).logits[0, 0]) for pair in pairs]
    assert scorer.score([History.of([0, 1])])[0] == pytest.approx(expected, abs=1e-3)
