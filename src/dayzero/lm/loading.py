"""Loading a pretrained model from local files, with no code fetched or run on its behalf."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NoReturn

import torch
import transformers
from transformers.integrations import hub_kernels

from dayzero.errors import InputError
from dayzero.lm import devices
from dayzero.lm.weights import Weights

_LOCAL_ONLY_OPTIONS = {"local_files_only": True, "trust_remote_code": False}
# The relative error of a GPU's outputs against the CPU's. bfloat16 alone gives about 0.02.
_MAX_GPU_DEVIATION = 0.2
_loading_lock = Lock()  # Loading patches globals of torch and transformers while it runs.


def load_pretrained(
    weights: Weights, auto_class: Any, precision: str, unused_module: str | None = None
) -> tuple[Any, Any]:
    """Return the tokenizer and the network, on a GPU if one works.

    Args:
        weights: The model's files.
        auto_class: An `AutoModel` class.
        precision: The name of a torch dtype, or "stored".
        unused_module: A submodule whose output is not read, so that its weights may be missing.
    """

    def load_on_device() -> tuple[Any, Any]:
        with _loading_lock:
            tokenizer, network = _load_files(weights, auto_class, precision, unused_module)
        if device := devices.find_gpu():
            _move_to_gpu(network, device)
        return tokenizer, network

    return devices.run_with_cpu_fallback(load_on_device)


def load_config(weights: Weights) -> Any:
    """Return the transformers configuration of `weights`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    directory = weights.resolve_locally().directory
    with _report_load_errors(weights):
        return transformers.AutoConfig.from_pretrained(directory, **_LOCAL_ONLY_OPTIONS)


@contextmanager
def _report_load_errors(weights: Weights) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each file format has errors of its own.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The model {weights.name!r} could not be loaded: {cause}") from None


def _load_files(
    weights: Weights, auto_class: Any, precision: str, unused_module: str | None
) -> tuple[Any, Any]:
    directory, config = weights.resolve_locally().directory, load_config(weights)
    with _report_load_errors(weights):
        if any(getattr(c, "quantization_config", None) for c in (config, config.get_text_config())):
            raise ValueError("it is quantised, which takes code from elsewhere. Name the original.")
        config.transformers_weights = None  # It may name a pickle.
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **_LOCAL_ONLY_OPTIONS)
        with _block_hub_kernels():
            network, loading_info = auto_class.from_pretrained(
                directory,
                config=config,
                dtype="auto" if precision == "stored" else getattr(torch, precision),
                # config.json may name kernels on the Hub for these two. None is torch's own.
                attn_implementation=None,
                experts_implementation=None,
                use_kernels=False,
                use_safetensors=True,
                output_loading_info=True,
                **_LOCAL_ONLY_OPTIONS,
            )
    if missing := [k for k in loading_info["missing_keys"] if k.partition(".")[0] != unused_module]:
        raise InputError(
            f"The model {weights.name!r} was not trained as a {type(network).__name__}: "
            f"it has no weights for {min(missing)}."
        )
    return tokenizer, network.eval()


@contextmanager
def _block_hub_kernels() -> Iterator[None]:
    """Some architectures, such as RWKV, fetch a kernel whatever `from_pretrained` is told."""

    def reject_kernel(name: str, **_: Any) -> NoReturn:
        raise ValueError(f"it needs the code {name} from the Hub, and dayzero runs none.")

    namespace = vars(hub_kernels)
    original, namespace["get_kernel_hub"] = namespace.get("get_kernel_hub"), reject_kernel
    try:
        yield
    finally:
        namespace["get_kernel_hub"] = original


def _move_to_gpu(network: Any, device: torch.device) -> None:
    """Move `network` to `device`. Raise RuntimeError if its outputs differ from the CPU's."""

    @torch.inference_mode()
    def compute_outputs() -> torch.Tensor:
        values: torch.Tensor = network(torch.arange(4, 12, device=network.device)[None])[0]
        return values.float().cpu()

    expected = compute_outputs()
    network.to(device)
    deviation = (compute_outputs() - expected).norm() / expected.norm()
    if expected.isfinite().all() and not deviation <= _MAX_GPU_DEVIATION:
        raise RuntimeError("its results differ from the CPU's")
