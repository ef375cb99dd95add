"""Greedy decoding."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from transformers import GenerationConfig

from dayzero.lm.model import LanguageModel, retry_on_cpu
from dayzero.runtime.progress import iterate_with_progress

_BATCH_SIZE = 32


@retry_on_cpu
@torch.inference_mode()
def generate(
    model: LanguageModel, contexts: Sequence[Sequence[int]], max_new_tokens: int
) -> list[str]:
    """Return the greedy continuation of each context.

    Args:
        model: The causal language model.
        contexts: The token ids of each prompt.
        max_new_tokens: The maximum length of a continuation.
    """
    by_length = defaultdict(list)  # Contexts of one length need no padding.
    for index, context in enumerate(contexts):
        by_length[len(context)].append(index)
    batches = [
        rows[start : start + _BATCH_SIZE]
        for rows in by_length.values()
        for start in range(0, len(rows), _BATCH_SIZE)
    ]
    # The model's generation config, such as a repetition penalty, would not be greedy.
    eos_token_ids = model.network.generation_config.eos_token_id
    model.network.generation_config = GenerationConfig(eos_token_id=eos_token_ids)
    texts = [""] * len(contexts)
    for rows in iterate_with_progress("Completing", "batches", batches):
        ids = torch.tensor([contexts[row] for row in rows], device=model.network.device)
        output_ids = model.network.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=max_new_tokens,
            do_sample=False,
            num_beams=1,
            pad_token_id=model.start_token,
        )
        for row, new_ids in zip(rows, output_ids[:, ids.shape[1] :], strict=True):
            texts[row] = model.tokenizer.decode(new_ids, skip_special_tokens=True)
    return texts
