"""How a sentence encoder is run, from the files that sentence-transformers saves with it.

The result is stored in the item index, so that later texts are encoded as its items were.
"""

import json
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import PositiveInt

from dayzero.errors import InputError
from dayzero.lm.weights import Weights, fetch_module
from dayzero.runtime.options import Options
from dayzero.storage.stable_ids import StableIds

PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"]

# Older files have a flag for each mode. The pooled vectors are concatenated in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The two default encoders. Knowing their pooling spares a request for one more file, which fails
# on a machine that has their weights and no network.
_MEAN_POOLED_REVISIONS = (
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
_TEXT_MODALITY = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
# The only supported value of each of these settings. Any other must be empty or be read below.
_TRANSFORMER_DEFAULTS = {
    "transformer_task": "feature-extraction",
    "modality_config": _TEXT_MODALITY,
    "module_output_name": "token_embeddings",
}
_VECTOR_DEFAULTS = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")


class OutputLayer(Options):
    """A dense layer whose weights are in the subdirectory `path`, or else an L2 normalisation."""

    path: str | None = None
    activation: Activation = "Identity"


class SentenceConfig(Options, StableIds, type_id="sentence_config"):
    """The prompts, token limits, pooling and output layers of a sentence encoder."""

    pooling_modes: tuple[PoolingMode, ...] = ("mean",)
    pools_prompt: bool = True
    # None is the limit of the tokenizer and of the position embeddings.
    max_document_tokens: PositiveInt | None = None
    max_query_tokens: PositiveInt | None = None
    document_prompt: str = ""
    query_prompt: str = ""
    lower_case: bool = False
    output_layers: tuple[OutputLayer, ...] = ()
    max_dimensions: PositiveInt | None = None


def read_sentence_config(weights: Weights) -> SentenceConfig:
    """Return the configuration of the encoder `weights`, or refuse one that is not supported."""
    try:
        if (weights.directory / "modules.json").exists():
            values = _read_modules(weights) | _read_model_settings(weights.directory)
        else:
            values = {"pooling_modes": [_choose_default_pooling(weights.directory)]}
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"The sentence encoder {weights.name!r} cannot be run: {cause}.") from None
    return SentenceConfig.parse(values, f"The sentence encoder {weights.name!r}")


def _choose_default_pooling(directory: Path) -> PoolingMode:
    config = _read_json(directory / "config.json")
    architecture = (config.get("architectures") or [""])[0]
    is_causal = architecture.endswith("ForCausalLM") and config.get("is_causal", True)
    return "lasttoken" if is_causal else "mean"


def _read_modules(weights: Weights) -> dict[str, Any]:
    modules = _read_json(weights.directory / "modules.json")
    names = [_get_class_name(module["type"], "sentence_transformers.") for module in modules]
    is_supported = set(names[2:]) <= {"Dense", "Normalize", "Dropout"}
    if names[:2] != ["Transformer", "Pooling"] or not is_supported or modules[0]["path"]:
        raise ValueError(
            f"its modules are {', '.join(names)}. Supported are a Transformer in the model's own "
            "folder, then Pooling, then any of Dense, Normalize and Dropout"
        )
    layers = [
        _read_dense(weights, module["path"]) if name == "Dense" else {}
        for name, module in zip(names[2:], modules[2:], strict=True)
        if name != "Dropout"
    ]
    pooling = _read_pooling(weights, modules[1]["path"])
    return _read_transformer(weights.directory) | pooling | {"output_layers": layers}


def _read_transformer(directory: Path) -> dict[str, Any]:
    # Early releases named the file after the architecture, as in sentence_roberta_config.json.
    paths = [directory / "sentence_bert_config.json", *directory.glob("sentence_*_config.json")]
    config: dict[str, Any] = next((_read_json(path) for path in paths if path.exists()), {})
    max_tokens = config.pop("max_seq_length", None)
    values = {
        "max_document_tokens": config.pop("document_length", None) or max_tokens,
        "max_query_tokens": config.pop("query_length", None) or max_tokens,
        "lower_case": config.pop("do_lower_case", False),
    }
    config.pop("unpad_inputs", None)  # It affects only the speed.
    _require_defaults("Transformer", config, _TRANSFORMER_DEFAULTS)
    return values


def _read_pooling(weights: Weights, path: str) -> dict[str, Any]:
    if weights.revision in _MEAN_POOLED_REVISIONS:
        return {"pooling_modes": ["mean"]}
    config = _read_json(fetch_module(weights, path, ["config.json"]) / "config.json")
    flagged_modes = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged_modes or "mean"
    return {
        "pooling_modes": [modes] if isinstance(modes, str) else modes,
        "pools_prompt": config.get("include_prompt", True),
    }


def _read_dense(weights: Weights, path: str) -> dict[str, Any]:
    directory = fetch_module(weights, path, ["config.json", "model.safetensors"])
    config = _read_json(directory / "config.json")
    activation = _get_class_name(config.pop("activation_function", "torch.nn.Tanh"), "torch.nn.")
    if activation not in get_args(Activation):
        raise ValueError(f"the activation function {activation} is not supported")
    for name in ("in_features", "out_features", "bias"):  # The weights imply these.
        config.pop(name, None)
    _require_defaults("Dense", config, _VECTOR_DEFAULTS)
    return {"path": path, "activation": activation}


def _read_model_settings(directory: Path) -> dict[str, Any]:
    path = directory / "config_sentence_transformers.json"
    config = _read_json(path) if path.exists() else {}
    if (model_type := config.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise ValueError(f"it is a {model_type}, and not a SentenceTransformer")
    prompts, default_name = config.get("prompts") or {}, config.get("default_prompt_name")

    def find_prompt(*names: str | None) -> str:
        return next(filter(None, map(prompts.get, names)), "")

    # The default prompt is the fallback for both, unless it is named for the other.
    document_names = ("document", "passage", "corpus")
    document_fallback = None if default_name == "query" else default_name
    query_fallback = None if default_name in document_names else default_name
    return {
        "document_prompt": find_prompt(*document_names, document_fallback),
        "query_prompt": find_prompt("query", query_fallback),
        "max_dimensions": config.get("truncate_dim"),
    }


def _require_defaults(module: str, config: dict[str, Any], defaults: dict[str, Any]) -> None:
    for name, value in config.items():
        if value and value != defaults.get(name):
            raise ValueError(f"{name}={value!r} of its {module} module is not supported")


def _get_class_name(import_path: str, package_prefix: str) -> str:
    """Return the last part of `import_path`, or all of it for a class of another package."""
    return import_path.rpartition(".")[2] if import_path.startswith(package_prefix) else import_path


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error})") from None
