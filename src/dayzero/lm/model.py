"""A causal language model with its tokenizer, ready to score."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Concatenate

import numpy as np
import torch
import transformers

from dayzero.errors import InputError
from dayzero.lm import devices
from dayzero.lm.kernels import accelerate
from dayzero.lm.loading import load_pretrained
from dayzero.lm.passes import Nodes, Pass, PathPass, TreePass
from dayzero.lm.trie import Trie
from dayzero.lm.weights import Weights

logger = logging.getLogger(__name__)

# No prompt benefits from more, and the attention mask grows quadratically.
_MAX_CONTEXT_TOKENS = 4096
_STEP_SIZES = (512, 16_384)  # nodes per forward pass, on a CPU and on a GPU
_CPU_CACHE_BYTES = 600_000_000  # for keys and values. A GPU uses a third of its free memory.
_loading_lock = threading.Lock()


def has_gpu() -> bool:
    """Return whether models run on a GPU."""
    return devices.find_gpu() is not None


class LanguageModel:
    """The causal model `weights`, loaded in `precision`: a torch dtype's name, or "stored"."""

    def __init__(self, weights: Weights, precision: str) -> None:
        self.name, self._weights, self._precision = weights.name, weights, precision
        devices.run_with_cpu_fallback(self.load)

    def load(self) -> None:
        """Load the network on the current device, and derive its limits."""
        self.tokenizer, self.network = load_pretrained(
            self._weights, transformers.AutoModelForCausalLM, self._precision
        )
        accelerate(self.network)
        config = self.network.config.get_text_config()
        start_tokens = (
            self.tokenizer.bos_token_id,
            self.tokenizer.eos_token_id,
            config.bos_token_id,
        )
        self.start_token: int = next((token for token in start_tokens if token is not None), -1)
        if self.start_token < 0:
            raise InputError(f"The model {self.name!r} is not a causal model: no start token.")
        # Within its window, a sliding-window model attends like any other.
        limit_names = ("max_position_embeddings", "sliding_window", "attention_chunk_size")
        self.context_limit: int = min(
            getattr(config, name, 0) or _MAX_CONTEXT_TOKENS for name in limit_names
        )
        self.context_limit = min(self.context_limit, _MAX_CONTEXT_TOKENS)
        self.layer_count: int = config.num_hidden_layers
        self.on_gpu: bool = self.network.device.type != "cpu"
        cache_bytes = (
            devices.get_free_memory(self.network.device) // 3 if self.on_gpu else _CPU_CACHE_BYTES
        )
        node_bytes = 2 * self.layer_count * config.hidden_size * self.network.dtype.itemsize
        if key_value_heads := getattr(config, "num_key_value_heads", None):
            node_bytes = node_bytes * key_value_heads // config.num_attention_heads
        # In nodes: the key-value cache of a search, and the maximum of one forward pass.
        self.cache_capacity: int = cache_bytes // node_bytes
        self.step_size: int = max(min(_STEP_SIZES[self.on_gpu], self.cache_capacity // 2), 32)
        self.pass_type = self._choose_pass()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of `texts`. No special token is added or recognised."""
        encoded = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)
        ids: list[list[int]] = encoded["input_ids"]
        return ids

    def encode_continuations(self, texts: Sequence[str]) -> list[list[int]]:
        """Like `encode`, for `texts` that follow other text.

        SentencePiece prepends a space to any text. A leading line break absorbs that space.
        """
        letter, line_break = self.encode(["a", "\n"])
        if " " not in self.tokenizer.decode(letter + letter):
            return self.encode(texts)
        return [ids[len(line_break) :] for ids in self.encode([f"\n{text}" for text in texts])]

    def _choose_pass(self) -> type[Pass]:
        """Return `TreePass` if it agrees with `PathPass` on a small trie, and else `PathPass`."""
        trie = Trie.from_sequences([[5, 6, 7], [8, 9]]).prepend_context([self.start_token, 4])
        nodes = Nodes(np.arange(len(trie)), trie.parent, trie.token, trie.depth)
        tokens = np.arange(self.network.config.get_text_config().vocab_size)[::29]
        tolerance = 2e-3 if self.network.dtype == torch.float32 else 0.5

        def compute_log_probs(pass_type: type[Pass], *runs: slice) -> torch.Tensor:
            runner, results = pass_type(self.network, len(trie)), []
            for run in runs:
                part, n = Nodes(*(column[run] for column in nodes)), len(nodes.slot[run])
                results.append(
                    runner.run(part, np.arange(n).repeat(len(tokens)), np.tile(tokens, n))
                )
            return torch.cat([values for values, _ in results])

        expected = compute_log_probs(PathPass, slice(None))

        def is_close(values: torch.Tensor) -> bool:
            return bool((values - expected[: len(values)]).abs().mean() < tolerance)

        if not expected.isfinite().any():
            raise InputError(f"The model {self.name!r} gives scores that are not finite.")
        if self.network.is_backend_compatible() and getattr(self.network.config, "is_causal", True):
            try:
                if is_close(compute_log_probs(TreePass, slice(3), slice(3, None))):
                    return TreePass
            except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
                if self.on_gpu and isinstance(error, torch.OutOfMemoryError | NotImplementedError):
                    raise  # The shared pass on the CPU is far quicker than the other on a GPU.
                logger.debug("The shared pass failed: %r", error)
        if not is_close(compute_log_probs(PathPass, slice(2))):
            raise InputError(f"The model {self.name!r} is not a causal model: it looks ahead.")
        logger.warning("%s cannot share a prompt between titles, so it is slow.", self.name)
        return PathPass


def retry_on_cpu[**P, R](
    function: Callable[Concatenate[LanguageModel, P], R],
) -> Callable[Concatenate[LanguageModel, P], R]:
    """Decorate `function` to restart on the CPU if the GPU fails, as when it is out of memory."""

    @wraps(function)
    def wrapper(model: LanguageModel, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if model.on_gpu and not has_gpu():  # It failed under another model.
            model.load()
        return devices.run_with_cpu_fallback(lambda: function(model, *args, **kwargs), model.load)

    return wrapper


def load_language_model(weights: Weights, precision: str = "float32") -> LanguageModel:
    """Return the model `weights` in `precision`. The last one is cached and shared by threads."""
    with _loading_lock:
        return load_cached_model(weights, precision)


@lru_cache(maxsize=1)
def load_cached_model(weights: Weights, precision: str) -> LanguageModel:
    """The cache behind `load_language_model`, keyed by `weights` and `precision`."""
    logger.info("Loading %s.", weights.name)
    return LanguageModel(weights, precision)
