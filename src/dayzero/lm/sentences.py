"""Running a sentence encoder: a transformer, pooling over the tokens, and any output layers."""

from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from dayzero.data.arrays import Floats
from dayzero.errors import InputError
from dayzero.lm.devices import run_with_cpu_fallback
from dayzero.lm.kernels import accelerate
from dayzero.lm.loading import load_config, load_pretrained
from dayzero.lm.sentence_config import (
    OutputLayer,
    PoolingMode,
    SentenceConfig,
    read_sentence_config,
)
from dayzero.lm.weights import Weights, fetch_module

_BATCH_TOKENS = (1024, 32_768)  # on a CPU, where a batch should stay in the cache, and on a GPU
_T5_MODEL_TYPES = ("t5", "mt5", "umt5")  # Only the encoder half of these is run.
_NO_TOKEN_LIMIT = 2**31
_tokenizer_lock = Lock()  # A tokenizer that truncates is not safe between threads.


def embed_sentences(
    weights: Weights,
    precision: str,
    texts: Sequence[str],
    config: SentenceConfig | None = None,
    is_query: bool = False,
) -> Floats:
    """Return a unit vector for each text, as [texts, dimensions].

    Args:
        weights: The encoder.
        precision: The name of a torch dtype, or "stored".
        texts: Plain text, in which no token is special.
        config: How to run the encoder. The default is its own configuration.
        is_query: Whether the texts take the prompt and token limit of queries, or of documents.
    """
    resolved = config or read_sentence_config(weights)
    return run_with_cpu_fallback(
        lambda: _encode(weights, precision, texts, resolved, is_query), _load_model.cache_clear
    )


@lru_cache(maxsize=1)
def _load_model(weights: Weights, precision: str) -> tuple[Any, Any]:
    config = load_config(weights)
    is_t5 = config.model_type in _T5_MODEL_TYPES
    if config.is_encoder_decoder and not is_t5:
        raise InputError(
            f"The sentence encoder {weights.name!r} cannot be run: of encoder-decoder models only "
            f"T5 is supported, and it is a {config.model_type}."
        )
    auto_class = transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel
    tokenizer, network = load_pretrained(weights, auto_class, precision, unused_module="pooler")
    accelerate(network)
    return tokenizer, network


@torch.inference_mode()
def _encode(
    weights: Weights, precision: str, texts: Sequence[str], config: SentenceConfig, is_query: bool
) -> Floats:
    prompt = config.query_prompt if is_query else config.document_prompt
    max_tokens = config.max_query_tokens if is_query else config.max_document_tokens
    inputs = [prompt, *(prompt + text for text in texts)]
    if config.lower_case:  # Tokenizers lower each letter alone, so they give no final sigma.
        inputs = [text.replace("Σ", "σ").lower() for text in inputs]
    with _tokenizer_lock:
        tokenizer, network = _load_model(weights, precision)
        if any(token in prompt for token in tokenizer.all_special_tokens):
            raise InputError(
                f"The sentence encoder {weights.name!r} cannot be run: its prompt {prompt!r} holds "
                "a special token, which is not supported."
            )
        max_length = max_tokens or _get_token_limit(tokenizer, network)
        options = {"truncation": True, "max_length": max_length, "split_special_tokens": True}
        prompt_tokens, *tokens = tokenizer(inputs, **options)["input_ids"]
    first_pooled = 0
    if prompt and not config.pools_prompt:
        first_pooled = len(prompt_tokens) - (prompt_tokens[-1] in tokenizer.all_special_ids)

    def embed_states(states: torch.Tensor) -> torch.Tensor:
        pooled = [_pool(states, mode, first_pooled) for mode in config.pooling_modes]
        vectors = torch.cat(pooled, dim=1).cpu()
        for layer in config.output_layers:
            vectors = _apply_layer(weights, layer, vectors)
        return functional.normalize(vectors[:, : config.max_dimensions])

    width = embed_states(torch.zeros(1, first_pooled + 1, network.config.hidden_size)).shape[1]
    vectors = np.zeros((len(texts), width), np.float32)
    lengths = np.array(list(map(len, tokens)))
    batch_tokens = _BATCH_TOKENS[network.device.type != "cpu"]
    # The texts of a batch are equally long, so there is no padding to compute or to mask.
    for length in np.unique(lengths[lengths > first_pooled]):
        indices = np.flatnonzero(lengths == length)
        batch_count = min(-(-len(indices) * int(length) // batch_tokens), len(indices))
        for rows in np.array_split(indices, batch_count):
            ids = torch.tensor([tokens[row] for row in rows], device=network.device)
            vectors[rows] = embed_states(network(ids).last_hidden_state.float()).numpy()
    return vectors


def _get_token_limit(tokenizer: Any, network: Any) -> int:
    limits = tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", -1)
    return int(min(_NO_TOKEN_LIMIT, *(limit for limit in limits if limit > 0)))


def _pool(states: torch.Tensor, mode: PoolingMode, first_index: int) -> torch.Tensor:
    """Reduce [texts, tokens, width] to [texts, width], over the tokens from `first_index` on."""
    pooled = states[:, first_index:]
    match mode:
        case "cls":
            return pooled[:, 0]
        case "lasttoken":
            return pooled[:, -1]
        case "max":
            return pooled.amax(dim=1)
        case "mean":
            return pooled.mean(dim=1)
        case "mean_sqrt_len_tokens":
            return pooled.sum(dim=1).div(pooled.shape[1] ** 0.5)
        case "weightedmean":
            positions = torch.arange(first_index, states.shape[1]).to(states) + 1
            return positions @ pooled / positions.sum()


def _apply_layer(weights: Weights, layer: OutputLayer, vectors: torch.Tensor) -> torch.Tensor:
    if layer.path is None:
        return functional.normalize(vectors)
    try:
        outputs = functional.linear(vectors, *_load_dense(weights, layer.path))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The module {layer.path} of the model {weights.name!r} could not be loaded: {error}"
        ) from None
    activated: torch.Tensor = getattr(torch.nn, layer.activation)()(outputs)
    return activated


@lru_cache(maxsize=8)
def _load_dense(weights: Weights, path: str) -> tuple[torch.Tensor, torch.Tensor | None]:
    directory = fetch_module(weights.resolve_locally(), path, ["model.safetensors"])
    tensors = {name: t.float() for name, t in load_file(directory / "model.safetensors").items()}
    return tensors["linear.weight"], tensors.get("linear.bias")
