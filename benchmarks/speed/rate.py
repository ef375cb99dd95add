"""How near the model's passes come to this machine's rate on one large matrix product.

    python benchmarks/speed/rate.py DATA

Only the multiplications of linear layers count as useful, and all the time counts.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from likelihood import sample_users
from timing import time_call

from dayzero.data.ratings import History
from dayzero.encoders import language_model
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.lm import kernels, model
from dayzero.lm.weights import resolve_model
from dayzero.scorers.base import Training
from dayzero.scorers.likelihood.causal import Likelihood


def measure_peak_flops(dtype: torch.dtype) -> float:
    """Return the best FLOPS of one large matrix product in `dtype`."""
    layer = kernels._Linear(torch.randn(4096, 4096), None, dtype, dtype)
    x = torch.randn(1024, 4096, dtype=dtype)
    return 2 * 1024 * 4096**2 / time_call(lambda: layer(x), 10)[0]


def print_utilisation(
    name: str, function: Callable[[], object], loaded: model.LanguageModel
) -> None:
    """Print the FLOPS that a call reaches, as a share of the peak.

    Args:
        name: The line's label.
        function: The call to time.
        loaded: The model whose linear layers are counted.
    """
    operations = []
    hooks = [
        layer.register_forward_hook(
            lambda _, inputs, result: operations.append(2 * result.numel() * inputs[0].shape[-1])
        )
        for layer in loaded.network.modules()
        if isinstance(layer, kernels._Linear)
    ]
    seconds = time_call(function)[0]
    rate, peak = sum(operations) / seconds, measure_peak_flops(loaded.network.dtype)
    for hook in hooks:
        hook.remove()
    utilisation = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOPS, {rate / peak:.0%}"
    print(f"{name}: {seconds:.1f} s, {utilisation}")


def main(data_directory: Path) -> None:
    """Print the utilisation of four workloads on MovieLens 1M from `data_directory`."""
    catalogue, users = sample_users(data_directory / "ml-1m.zip", 48)
    histories = list(map(History.of, users))
    scorer = Likelihood().fit(Training(catalogue))
    rank_block(scorer, catalogue, RankingQuery(histories[:1], 10))
    small_model = scorer.continuations.model
    print_utilisation(
        "Ten users' top 10s, one at a time",
        lambda: [rank_block(scorer, catalogue, RankingQuery([h], 10)) for h in histories[1:11]],
        small_model,
    )
    print_utilisation(
        "48 users' top 10s, in one batch",
        lambda: rank_block(scorer, catalogue, RankingQuery(histories, 10)),
        small_model,
    )
    print_utilisation("Every title", lambda: scorer.score(histories[:1]), small_model)
    large_model = model.load_language_model(resolve_model("HuggingFaceTB/SmolLM2-1.7B"), "stored")
    prompts = sorted(language_model.build_item_prompts(catalogue))[2000:2128]
    language_model.compute_likelihoods_and_states(large_model, prompts[:4], "movies")
    print_utilisation(
        "128 titles of the index",
        lambda: language_model.compute_likelihoods_and_states(large_model, prompts, "movies"),
        large_model,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
