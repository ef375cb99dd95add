"""BERT's next-sentence prediction."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForNextSentencePrediction

from dayzero.data.arrays import Floats
from dayzero.lm.devices import run_with_cpu_fallback
from dayzero.lm.kernels import accelerate
from dayzero.lm.loading import load_pretrained
from dayzero.lm.weights import Weights
from dayzero.runtime.progress import iterate_with_progress

_BATCH_SIZE = 32


@lru_cache(maxsize=1)
def _load_model(weights: Weights) -> tuple[Any, Any]:
    tokenizer, network = load_pretrained(weights, AutoModelForNextSentencePrediction, "float32")
    tokenizer.truncation_side = "left"  # Truncation drops the earliest titles.
    accelerate(network)
    return tokenizer, network


def compute_next_sentence_logits(weights: Weights, pairs: Sequence[tuple[str, str]]) -> Floats:
    """Return the is-next logit of each of `pairs` under the model `weights`.

    Attention is bidirectional, so pairs with the same first text share no computation.
    """
    return run_with_cpu_fallback(lambda: _compute_logits(weights, pairs), _load_model.cache_clear)


@torch.inference_mode()
def _compute_logits(weights: Weights, pairs: Sequence[tuple[str, str]]) -> Floats:
    tokenizer, network = _load_model(weights)
    logits = np.empty(len(pairs))
    by_length = np.argsort([len(first) + len(second) for first, second in pairs], kind="stable")
    for start in iterate_with_progress(
        "Scoring pairs", "batches", range(0, len(pairs), _BATCH_SIZE)
    ):
        rows = by_length[start : start + _BATCH_SIZE]
        inputs = tokenizer(
            [pairs[row] for row in rows.tolist()],
            padding=True,
            truncation="longest_first",
            max_length=network.config.max_position_embeddings,
            split_special_tokens=True,
            return_tensors="pt",
        )
        logits[rows] = network(**inputs.to(network.device)).logits[:, 0].cpu().numpy()
    return logits
