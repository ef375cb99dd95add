import json

import numpy as np
import pandas as pd
import pytest
from models import compute_reference_likelihoods, load_reference_model
from samples import build_catalogue

from dayzero.encoders import language_model
from dayzero.encoders.cached import get_or_compute_encodings
from dayzero.lm import cost, kernels
from dayzero.lm.model import LanguageModel, load_language_model
from dayzero.lm.weights import resolve_model
from dayzero.readers.schemas.catalogues import read_catalogue

ITEMS = pd.DataFrame(
    {
        "item_id": [1, 2, 3, 4],
        "title": ["Alien", "Aliens", "Zork (Zork, #1)", "RED MUG"],
        "year": [1979, 1979, None, None],
    }
)
PROMPTS = [("1979", "Alien"), ("1979", "Aliens"), ("", "Zork"), ("", "Red Mug")]


def build_rating_encoder(name):
    return language_model.LanguageModelEncoder(
        resolve_model(name), "float32", "movies", predicts_rating=True
    )


def compute_reference_state(name, text, depth):
    import torch

    tokenizer, network = load_reference_model(name)
    ids = [tokenizer.bos_token_id, *tokenizer.encode(text)]
    with torch.no_grad():
        layers = network(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return layers[round(depth * (len(layers) - 1))][0, -1].numpy()


@pytest.mark.parametrize(
    "name", ["tiny", pytest.param("HuggingFaceTB/SmolLM2-135M", marks=pytest.mark.real_model)]
)
def test_encodings_match_the_reference_forward_pass(tiny, name):
    name = tiny() if name == "tiny" else name
    assert build_rating_encoder(name).build_texts(read_catalogue(ITEMS)) == PROMPTS
    states, priors = build_rating_encoder(name).encode(PROMPTS)
    for n, (year, title) in enumerate(PROMPTS):
        context = f"Popular {year} movies like".replace("  ", " ")
        (likelihood,) = compute_reference_likelihoods(name, context, [f" {title},"])
        assert priors["likelihood"][n] == pytest.approx(likelihood, abs=1e-3)
        rating_prompt = f"Movies{year and f' of {year}'}\n\nTitle: {title}"
        digits = np.exp(
            compute_reference_likelihoods(
                name, rating_prompt, [f"\nIMDb: {digit}" for digit in range(1, 10)]
            )
        )
        rating = digits @ np.arange(1, 10) / digits.sum()
        assert priors["rating"][n] == pytest.approx(rating, abs=1e-3)
        expected = compute_reference_state(name, f"{context} {title},", 0.92)
        assert states[n] == pytest.approx(expected, rel=1e-2, abs=1e-2)


def test_the_rating_head_is_used_if_the_signature_matches(tiny, monkeypatch):
    shipped = json.loads(language_model.RATING_HEAD_PATH.read_bytes())
    assert (len(shipped["weights"]), len(shipped["signature"])) == (2048, 8)
    weights = np.linspace(-1, 1, 32)
    head = {
        "signature": language_model.get_model_signature(load_language_model(resolve_model(tiny()))),
        "weights": weights,
    }
    monkeypatch.setattr(language_model, "_load_rating_head", lambda: head)
    expected = compute_reference_state(tiny(), "Popular 1979 movies like Alien,", 0.67) @ weights
    assert build_rating_encoder(tiny()).encode(PROMPTS).priors["rating"][0] == pytest.approx(
        expected, abs=1e-2
    )


def test_a_processor_without_bfloat16_gives_the_same_likelihoods(tiny, monkeypatch):
    prompts, weights = (
        language_model.build_item_prompts(build_catalogue()),
        resolve_model(tiny("llama")),
    )
    exact, _ = language_model.compute_likelihoods_and_states(
        load_language_model(weights), prompts, "movies"
    )
    monkeypatch.setattr(kernels, "has_native_matmul", lambda *_: False)
    upcast, _ = language_model.compute_likelihoods_and_states(
        LanguageModel(weights, "bfloat16"), prompts, "movies"
    )
    assert upcast == pytest.approx(exact, rel=0.02, abs=0.3)


def test_a_long_encoding_logs_a_time_estimate(tiny, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path))
    caplog.set_level("INFO")
    get_or_compute_encodings(build_rating_encoder(tiny()), PROMPTS[:1])
    assert "should take" not in caplog.text
    monkeypatch.setattr(cost, "_FLOAT32_CORE_FLOPS", 10)
    monkeypatch.setattr(cost, "_GPU_FLOPS", 10)
    get_or_compute_encodings(build_rating_encoder(tiny()), PROMPTS)
    assert "reads 3 items, which should take about" in caplog.text


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("allowed", [False, True])
def test_bfloat16_needs_both_the_processor_and_onednn(monkeypatch, flag, allowed):
    import torch

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": flag})
    monkeypatch.setattr(kernels, "_has_onednn", lambda: True)
    monkeypatch.setattr(
        torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: allowed, raising=False
    )
    assert kernels.has_native_matmul(torch.bfloat16, torch.device("cpu")) == (flag and allowed)


def test_only_new_prompts_are_encoded_and_an_interruption_loses_one_batch(
    tiny, monkeypatch, tmp_path
):
    monkeypatch.setenv("DAYZERO_CACHE", str(tmp_path))
    monkeypatch.setattr(language_model, "_BATCH_SIZES", (5, 5))
    prompts = language_model.build_item_prompts(build_catalogue())
    counts = []
    original = language_model.compute_likelihoods_and_states

    def count_and_encode(model, batch, kind):
        counts.append(len(batch))
        if counts == [5, 5, 5]:
            raise KeyboardInterrupt
        return original(model, batch, kind)

    def count_newly_encoded(prompts, model="gpt2", precision="stored", kind="movies"):
        before = sum(counts)
        encodings = get_or_compute_encodings(
            language_model.LanguageModelEncoder(resolve_model(tiny(model)), precision, kind),
            prompts,
        )
        return sum(counts) - before, encodings

    monkeypatch.setattr(
        "dayzero.encoders.language_model.compute_likelihoods_and_states", count_and_encode
    )
    with pytest.raises(KeyboardInterrupt):
        count_newly_encoded(prompts[:20])
    assert count_newly_encoded(prompts[:20])[0] == 10
    count, encodings = count_newly_encoded(prompts)
    assert count == 4
    assert encodings.priors["likelihood"] == pytest.approx(
        original(load_language_model(resolve_model(tiny())), prompts, "movies")[0], abs=1e-3
    )
    for change in ({"model": "llama"}, {"precision": "bfloat16"}, {"kind": "books"}):
        assert count_newly_encoded(prompts, **change)[0] == len(prompts)
