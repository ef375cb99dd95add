"""The index's two models, each already loaded.

The language model reads 192 films that are neighbours in the index's order. Plain transformers runs
them in padded batches of similar length, computes logits only where they are read, and uses
bfloat16 only where the processor has it. The sentence encoder reads all the films with their
genres, in float32 in both libraries. Each peer has the batch size that suits it best.
"""

from pathlib import Path

from timing import Job, Peer, Result, Task, build_tolerance_check, select_batch_size, time_call

MODEL = "HuggingFaceTB/SmolLM2-1.7B"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TITLE_COUNT = 192


def _prepare_task(data_directory: Path, scratch_directory: Path) -> Task:
    from dayzero.encoders.language_model import build_item_prompts
    from dayzero.readers.schemas.catalogues import read_catalogue

    prompts = sorted(build_item_prompts(read_catalogue(data_directory / "ml-1m.zip")))
    return {"prompts": prompts[len(prompts) // 2 :][:_TITLE_COUNT]}


def _run_dayzero(task: Task) -> Result:
    from dayzero.encoders.language_model import ItemPrompt, compute_likelihoods_and_states
    from dayzero.lm import model
    from dayzero.lm.weights import resolve_model

    loaded, prompts = (
        model.load_language_model(resolve_model(MODEL), "stored"),
        [ItemPrompt(*p) for p in task["prompts"]],
    )
    compute_likelihoods_and_states(loaded, prompts[:4], "movies")
    seconds, (likelihoods, states) = time_call(
        lambda: compute_likelihoods_and_states(loaded, prompts, "movies")
    )
    return seconds, [likelihoods.tolist(), states[0].tolist()]


def _run_transformers(task: Task) -> Result:
    import torch
    from transformers_baseline import TransformersBaseline

    capabilities = torch.cpu.get_capabilities()
    has_bfloat16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    baseline = TransformersBaseline(MODEL, torch.bfloat16 if has_bfloat16 else torch.float32)
    network, start = baseline.network, baseline.tokenizer.bos_token_id
    layer, (comma,) = round(0.92 * network.config.num_hidden_layers), baseline.encode([","])

    @torch.inference_mode()
    def encode_prompts(prompts: list[list[str]], batch_size: int) -> list:
        openings = baseline.encode([f"Popular {year} movies like" for year, _ in prompts])
        titles = [
            token_ids[:16] + comma
            for token_ids in baseline.encode([f" {title}" for _, title in prompts])
        ]
        order = sorted(range(len(prompts)), key=lambda row: len(titles[row]))
        likelihoods = torch.empty(len(prompts))
        states = torch.empty(len(prompts), network.config.hidden_size)
        for rows in (
            order[offset : offset + batch_size] for offset in range(0, len(order), batch_size)
        ):
            texts = [[start, *openings[row], *titles[row]] for row in rows]
            output = network.model(
                baseline.pad_rows(texts), use_cache=False, output_hidden_states=True
            )
            ends = (range(len(rows)), [len(text) - 1 for text in texts])
            states[rows] = output.hidden_states[layer][ends].float()
            spans = [
                output.last_hidden_state[n, len(openings[row]) :][: len(titles[row])]
                for n, row in enumerate(rows)
            ]
            log_probs = network.lm_head(torch.cat(spans)).float().log_softmax(-1)
            tokens = [token for row in rows for token in titles[row]]
            token_log_probs = log_probs[range(len(tokens)), tokens].split(
                [len(span) for span in spans]
            )
            likelihoods[rows] = torch.stack([part.sum() for part in token_log_probs])
        return [likelihoods.tolist(), states.tolist()]

    batch_size = select_batch_size(
        lambda batch_size: encode_prompts(task["prompts"][:32], batch_size), (16, 32)
    )
    return time_call(lambda: encode_prompts(task["prompts"], batch_size))


def _check_agreement(actual: list, expected: list) -> tuple[bool, str]:
    """bfloat16 rounds differently in batches of another shape."""
    import numpy as np

    pairs = [(actual[0], expected[0]), *zip(actual[1], expected[1], strict=True)]
    min_correlation = min(np.corrcoef(a, b)[0, 1] for a, b in pairs)
    return min_correlation > 0.95, f"correlations from {min_correlation:.3f}"


def _prepare_texts(data_directory: Path, scratch_directory: Path) -> Task:
    from dayzero.encoders.sentences import build_item_texts
    from dayzero.readers.schemas.catalogues import read_catalogue

    return {"texts": build_item_texts(read_catalogue(data_directory / "ml-1m.zip"))}


def _run_dayzero_sentences(task: Task) -> Result:
    from dayzero.lm.sentences import embed_sentences
    from dayzero.lm.weights import resolve_model

    weights, texts = resolve_model(ENCODER), task["texts"]
    embed_sentences(weights, "stored", texts[:4])
    seconds, vectors = time_call(lambda: embed_sentences(weights, "stored", texts), repeats=2)
    return seconds, vectors[::10].ravel().tolist()


def _run_sentence_transformers(task: Task) -> Result:
    from sentence_transformers import SentenceTransformer

    model, texts = SentenceTransformer(ENCODER, device="cpu"), task["texts"]
    size = select_batch_size(
        lambda size: model.encode(texts[:1024], batch_size=size), (32, 64, 128)
    )
    seconds, vectors = time_call(lambda: model.encode(texts, batch_size=size), repeats=2)
    return seconds, vectors[::10].ravel().tolist()


JOBS = {
    "index": Job(
        f"The index: {_TITLE_COUNT} titles",
        _prepare_task,
        _run_dayzero,
        [Peer("transformers", _run_transformers, 4)],
        _check_agreement,
    ),
    "sentences": Job(
        "The sentence encoder: 3,883 films",
        _prepare_texts,
        _run_dayzero_sentences,
        [Peer("sentence-transformers", _run_sentence_transformers, 2)],
        build_tolerance_check(1e-4),
    ),
}
