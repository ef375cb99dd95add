"""Estimating a model's run time. The estimate affects no result."""

import json

import torch
from joblib import cpu_count

from dayzero.lm.devices import find_gpu
from dayzero.lm.kernels import has_native_matmul
from dayzero.lm.weights import Weights

# FLOP a second. Those of a core were measured while indexing on AMD EPYCs, with AVX-512 and with
# AVX2. An older core can take three times as long.
_BFLOAT16_CORE_FLOPS, _FLOAT32_CORE_FLOPS, _GPU_FLOPS = 300e9, 60e9, 10e12
_MAX_CORES = 16


def estimate_seconds(weights: Weights, precision: str, token_count: float) -> float:
    """Return the expected run time, at 2 FLOP per token and non-embedding parameter.

    Args:
        weights: The model, whose file sizes give its parameter count.
        precision: The name of a torch dtype, or "stored".
        token_count: The number of tokens to run.
    """
    config = json.loads((weights.directory / "config.json").read_bytes())
    stored_dtype = config.get("dtype") or config.get("torch_dtype") or "float32"
    byte_count = sum(file.stat().st_size for file in weights.directory.glob("model*.safetensors"))
    embedding_size = config.get("vocab_size", 0) * config.get("hidden_size", 0)
    flop = (
        2 * token_count * max(byte_count / (2 if "16" in stored_dtype else 4) - embedding_size, 0)
    )
    if find_gpu():
        return float(flop / _GPU_FLOPS)
    is_bfloat16 = (stored_dtype if precision == "stored" else precision) == "bfloat16"
    is_native = is_bfloat16 and has_native_matmul(torch.bfloat16, torch.device("cpu"))
    core_count = min(cpu_count(), torch.get_num_threads(), _MAX_CORES)
    return float(flop / core_count / (_BFLOAT16_CORE_FLOPS if is_native else _FLOAT32_CORE_FLOPS))
