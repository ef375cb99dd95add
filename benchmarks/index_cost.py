"""What day zero costs from an empty cache, in arithmetic and in time.

    python benchmarks/index_cost.py DATA [films | large | run | products | queries]...

`films`, `large` and `run` count the FLOP of every matrix product in the pretrained models, which is
the same on any machine. `products` and `queries` are timed. To time them as on an older processor,
set ONEDNN_MAX_CPU_ISA=AVX2, ATEN_CPU_CAPABILITY=avx2 and MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from math import prod
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from dayzero import Recommender
from dayzero.cli.main import main as command
from dayzero.encoders.indexing import get_or_build_index
from dayzero.encoders.sentences import build_item_texts
from dayzero.encoders.settings import ENGLISH_ENCODER, NONE, IndexSettings
from dayzero.lm.sentences import embed_sentences
from dayzero.lm.weights import resolve_model
from dayzero.readers.schemas.catalogues import read_catalogue

PRODUCT_COUNT, LARGE_ITEM_COUNT = 3000, 100_000
# The operators that torch's counter does not know, from the shapes of their operands.
FLOP_FORMULAS = {
    torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * prod(x) * weight[0],
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: (
        sdpa_flop_count(q, k, v)
    ),
}


def count_teraflop(function: Callable[[], object]) -> float:
    """Return the TFLOP of the torch operators that `function` runs."""
    with FlopCounterMode(display=False, custom_mapping=FLOP_FORMULAS) as counter:
        function()
    return counter.get_total_flops() / 1e12


def measure_films(data_directory: Path, scratch_directory: Path) -> str:
    """Count the FLOP of indexing MovieLens 1M from `data_directory`."""
    catalogue = read_catalogue(data_directory / "ml-1m.zip")
    total = count_teraflop(partial(get_or_build_index, catalogue, IndexSettings()))
    return f"MovieLens 1M: {total:.1f} TFLOP, or {1000 * total / len(catalogue):.1f} GFLOP a title"


def measure_large(data_directory: Path, scratch_directory: Path) -> str:
    """No set is this large, so each item is a real product in one of several sizes."""
    real_titles = read_catalogue(data_directory / "catalogues/online-retail/items.csv.gz").titles
    titles = [
        f"{real_titles[n % len(real_titles)]} SIZE {n // len(real_titles) + 1}"
        for n in range(LARGE_ITEM_COUNT)
    ]
    catalogue = read_catalogue(pd.DataFrame({"item_id": range(LARGE_ITEM_COUNT), "title": titles}))
    sentence_teraflop, other_teraflop = (
        count_teraflop(
            partial(get_or_build_index, catalogue, IndexSettings(kind="products", **model))
        )
        for model in ({"model": NONE}, {})
    )
    return (
        f"{LARGE_ITEM_COUNT:,} products: {sentence_teraflop:.1f} TFLOP for the sentences, "
        f"{other_teraflop:.1f} for the rest"
    )


def measure_run(data_directory: Path, scratch_directory: Path) -> str:
    """Count the FLOP of the demo's pipelines, run in `scratch_directory`."""
    with chdir(scratch_directory):
        total = count_teraflop(partial(command, ["run"], standalone_mode=False))
    return f"All the pipelines on the demo data: {total:.1f} TFLOP"


def measure_products(data_directory: Path, scratch_directory: Path) -> str:
    """Time a first list for products from `data_directory`, copied to `scratch_directory`."""
    table = pd.read_csv(data_directory / "catalogues/online-retail/items.csv.gz")[:PRODUCT_COUNT]
    table.to_csv(file := scratch_directory / "products.csv", index=False)
    arguments = [
        "recommend",
        f"id:{table['item_id'][0]}",
        "--catalogue",
        file,
        "--kind",
        "products",
    ]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dayzero", *arguments], check=True, capture_output=True)
    command_seconds, texts = time.perf_counter() - started, build_item_texts(read_catalogue(file))
    read = partial(embed_sentences, resolve_model(ENGLISH_ENCODER), "stored", texts)
    encoder_seconds = min(repeat(read, number=1, repeat=2))  # The first also loads it.
    return (
        f"A first list for {PRODUCT_COUNT:,} products: {command_seconds:.1f} s, "
        f"or {command_seconds / encoder_seconds:.1f} times the "
        f"{encoder_seconds:.1f} s in which MiniLM, already loaded, reads them"
    )


def measure_queries(data_directory: Path, scratch_directory: Path) -> str:
    """Time a list and a search on online-retail from `data_directory`."""
    recommender = Recommender(
        data_directory / "catalogues/online-retail/items.csv.gz", kind="products"
    )
    titles = [f"id:{item}" for item in recommender.item_vectors().index[::700][:5]]
    calls = (
        partial(recommender.recommend, titles),
        partial(recommender.search, "a gift for a gardener"),
    )
    list_ms, search_ms = (1000 * np.median(repeat(call, number=1, repeat=300)) for call in calls)
    return f"Medians on online-retail: {list_ms:.2f} ms for a list, {search_ms:.1f} ms for a search"


JOBS = {
    "films": measure_films,
    "large": measure_large,
    "run": measure_run,
    "products": measure_products,
    "queries": measure_queries,
}

if __name__ == "__main__":
    os.environ["DAYZERO_WORKERS"] = "1"  # Only this process is counted.
    for name in sys.argv[2:] or JOBS:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["DAYZERO_CACHE"] = str(Path(directory, "cache"))
            print(JOBS[name](Path(sys.argv[1]).resolve(), Path(directory)), flush=True)
