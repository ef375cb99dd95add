"""The language model on a GPU: its scores against the CPU's, and its speed beside transformers.

    python benchmarks/speed/gpu.py DATA [--model DIRECTORY] [--index-model DIRECTORY]

It also gives the share of the search during which the GPU is busy, from torch's profiler.
"""

import argparse
import os
import statistics
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from likelihood import build_context, sample_users
from timing import select_batch_size, time_call
from transformers_baseline import TransformersBaseline

from dayzero import Recommender
from dayzero.encoders import language_model
from dayzero.lm import model
from dayzero.lm.weights import resolve_model

USER_COUNT = 256


def time_top_tens(options: argparse.Namespace) -> tuple[float, float]:
    """Return the seconds per user for the model in `options`, and the GPU's kernel seconds."""
    archive = options.data / "ml-1m.zip"
    catalogue, users = sample_users(archive, USER_COUNT)
    rows = [
        (n, catalogue.table["item_id"][item]) for n, liked in enumerate(users) for item in liked
    ]
    histories = pd.DataFrame(rows, columns=["user_id", "item_id"])
    recommender = Recommender(archive, scorer="likelihood", model=options.model)

    seconds = []
    for _ in range(6):
        recommender.recommend("Fargo")  # This evicts the cached prompt.
        seconds.append(time_call(lambda: recommender.recommend(histories=histories))[0])
    recommender.recommend("Fargo")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        recommender.recommend(histories=histories)
    busy = sum(event.self_device_time_total for event in profile.key_averages()) / 1e6
    return statistics.median(seconds[1:]) / USER_COUNT, busy / USER_COUNT


def main(options: argparse.Namespace) -> None:
    """Print the timings and the differences from the CPU, for the parsed `options`."""
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    catalogue, users = sample_users(options.data / "ml-1m.zip", 4)
    contexts = [build_context([catalogue.titles[item] for item in liked]) for liked in users]
    baseline = TransformersBaseline(options.model)
    titles = baseline.encode([f" {title}," for title in catalogue.titles])
    dayzero_seconds, busy = time_top_tens(options)
    print(f"Top 10 for {USER_COUNT} users: {dayzero_seconds * 1e3:.2f} ms each", end=", ")
    print(f"the GPU busy {busy / dayzero_seconds:.0%}")
    for reuse_cache in (False, True):

        def score_contexts(batch_size: int, reuse_cache: bool = reuse_cache) -> list[list[float]]:
            return [
                baseline.score_titles(context, titles, batch_size, reuse_cache)
                for context in contexts
            ]

        batch_size = select_batch_size(score_contexts, (128, 256, 512, 1024))
        seconds = time_call(lambda batch_size=batch_size: score_contexts(batch_size), 2)[0] / len(
            contexts
        )
        label = "the prompt's cache reused" if reuse_cache else "plain batches"
        slowdown = seconds / dayzero_seconds
        print(f"  transformers, {label}: {seconds * 1e3:.0f} ms each, {slowdown:.0f} times")

    def recommend_items(k: int) -> pd.DataFrame:
        likes = [f"id:{catalogue.table['item_id'][item]}" for item in users[0]]
        return Recommender(catalogue.table, scorer="likelihood", model=options.model).recommend(
            likes, k
        )

    def run_on_cpu(function):  # type: ignore[no-untyped-def]
        model.load_cached_model.cache_clear()
        with patch.dict(os.environ, DAYZERO_DEVICE="cpu"):
            output = function()
        model.load_cached_model.cache_clear()
        return output

    for k in (10, len(catalogue)):
        merged = recommend_items(k).merge(run_on_cpu(lambda k=k: recommend_items(k)), on="item_id")
        max_difference = (merged["score_x"] - merged["score_y"]).abs().max()
        print(f"k = {k}: {len(merged)} titles match the CPU's, scores within {max_difference:.0e}")

    weights, prompts = (
        resolve_model(options.index_model),
        language_model.build_item_prompts(catalogue),
    )

    def encode_prompts() -> list[np.ndarray]:
        priors, states = language_model.compute_likelihoods_and_states(
            model.load_language_model(weights, "float32"), prompts[:40], "movies"
        )
        return [priors, states[0]]

    expected, actual = run_on_cpu(encode_prompts), encode_prompts()
    differences = [np.abs(a - b).max() / b.std() for a, b in zip(actual, expected, strict=True)]
    print(
        "Index in float32: signals within {:.0e}, states within {:.0e} of a spread".format(
            *differences
        )
    )
    large_model = model.load_language_model(weights, "stored")
    seconds = time_call(
        lambda: language_model.compute_likelihoods_and_states(large_model, prompts, "movies"), 2
    )[0]
    print(f"Reading {len(prompts):,} titles for the index: {seconds:.2f} s")
    print(f"Peak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.0f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--index-model", default="HuggingFaceTB/SmolLM2-1.7B")
    main(parser.parse_args())
