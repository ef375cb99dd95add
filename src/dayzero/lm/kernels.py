"""Faster replacements for a network's layers, with the same results."""

from collections.abc import Iterator
from functools import cache, partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation, SiLUActivation
from transformers.pytorch_utils import Conv1D

VOCABULARY_CHUNK_SIZE = 4096  # One chunk of logits stays in the CPU cache while it is summed.
_GATHER_BATCH_SIZES = (256, 32_768)  # (state, token) pairs, on a CPU and on a GPU
# Other architectures may read a layer's weight directly, or pass it an unbatched input.
_REPLACEABLE_ARCHITECTURES = ("bert", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")
_NO_POST_OP: tuple[str, list[float], str] = ("none", [], "")


@cache
def _has_onednn() -> bool:
    """Return whether torch's private oneDNN operators exist and behave as in torch 2.16."""
    x, weight = torch.linspace(-1, 1, 64).view(2, 32), torch.linspace(-1, 2, 512).view(16, 32)
    try:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
        actual = torch.ops.mkldnn._linear_pointwise(x, packed, None, "swish", [], "")
        torch.ops.mkldnn._is_mkldnn_bf16_supported()
        return torch.allclose(actual, nn.functional.silu(x @ weight.T), atol=1e-3)
    except AttributeError, RuntimeError, TypeError:
        return False


def _can_use_onednn(device: torch.device, is_packed: bool) -> bool:
    # With the Arm Compute Library, torch itself gives these operators only packed weights.
    accepts_unpacked = not torch.backends.mkldnn.is_acl_available()
    return device.type == "cpu" and (is_packed or accepts_unpacked) and _has_onednn()


class _Linear(nn.Module):
    """A linear layer that on a CPU goes through oneDNN, and computes in `compute`.

    torch sends float32 products to MKL, which on AMD processors reaches half of oneDNN's speed,
    and less on the short batches of a search.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        storage_dtype: torch.dtype,
        compute_dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.weight = weight.detach().to(storage_dtype).contiguous()  # [out, in]
        self.bias = None if bias is None else bias.detach().to(compute_dtype, copy=True)
        self.post_op = _NO_POST_OP  # the fused activation
        self.stored, self.compute = storage_dtype, compute_dtype
        self.uses_onednn = _can_use_onednn(weight.device, is_packed=storage_dtype == compute_dtype)
        if self.uses_onednn and storage_dtype == compute_dtype:
            # These are the operators that torch.compile itself lowers a frozen linear layer to.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 64)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight if self.stored == self.compute else self.weight.to(self.compute)
        operands = (x.to(self.compute), weight, self.bias)
        if self.uses_onednn:
            y: Tensor = torch.ops.mkldnn._linear_pointwise(*operands, *self.post_op)
            return y.to(self.stored)
        return nn.functional.linear(*operands).to(self.stored)


class _ChunkedHead(nn.Module):
    """The projection onto the vocabulary in float32, one chunk at a time."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        # The chunks' are packed and cannot be indexed.
        self.weight, self.bias = layer.weight, layer.bias
        self.chunks = nn.ModuleList(
            _Linear(*p, torch.float32, torch.float32) for p in _split_weights(layer)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([chunk(x) for chunk in self.chunks], dim=-1)


def _split_weights(head: nn.Linear) -> Iterator[tuple[Tensor, Tensor | None]]:
    for start in range(0, head.out_features, VOCABULARY_CHUNK_SIZE):
        chunk = slice(start, start + VOCABULARY_CHUNK_SIZE)
        yield head.weight[chunk], None if head.bias is None else head.bias[chunk]


def iterate_logit_chunks(head: _ChunkedHead | nn.Linear, states: Tensor) -> Iterator[Tensor]:
    """Yield the float32 logits of the output layer `head` for `states`, by vocabulary chunk."""
    if isinstance(head, _ChunkedHead):
        states = states.float()
        return (chunk(states) for chunk in head.chunks)
    if has_native_matmul(head.weight.dtype, head.weight.device):
        return (nn.functional.linear(states, *chunk).float() for chunk in _split_weights(head))
    return _iterate_upcast_chunks(head, states)


def gather_logits(
    head: _ChunkedHead | nn.Linear, states: Tensor, rows: Tensor, tokens: Tensor
) -> Tensor:
    """Return the float32 logit of each pair of a row and a token.

    Args:
        head: The output layer.
        states: [nodes, width], the final hidden states.
        rows: [pairs], indices into `states`.
        tokens: [pairs], token ids.
    """
    size, states = _GATHER_BATCH_SIZES[states.device.type != "cpu"], states.float()
    pairs = zip(rows.split(size), tokens.split(size), strict=True)
    logits = torch.cat([(states[row] * head.weight[token]).sum(dim=1) for row, token in pairs])
    return logits if head.bias is None else logits + head.bias[tokens]


def _iterate_upcast_chunks(layer: nn.Linear, x: Tensor) -> Iterator[Tensor]:
    """Yield the outputs of `layer` in float32, upcasting one chunk of its weight at a time."""
    x = x.float()
    for weight, bias in _split_weights(layer):
        operands = (x, weight.float(), None if bias is None else bias.float())
        if x.numel() and _can_use_onednn(x.device, is_packed=False):
            yield torch.ops.mkldnn._linear_pointwise(*operands, *_NO_POST_OP)
        else:
            yield nn.functional.linear(*operands)


def _forward_upcast(layer: nn.Linear, x: Tensor) -> Tensor:
    return torch.cat(list(_iterate_upcast_chunks(layer, x)), dim=-1).to(x.dtype)


def has_native_matmul(dtype: torch.dtype, device: torch.device) -> bool:
    """Return whether `device` multiplies matrices of `dtype` without emulation."""
    if device.type == "cuda" and dtype == torch.bfloat16:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))  # from Ampere on
    if dtype == torch.float32 or device.type != "cpu":
        return True
    capabilities = torch.cpu.get_capabilities()
    # Neither answer is enough. The flags ignore ONEDNN_MAX_CPU_ISA, and oneDNN also accepts
    # bfloat16 where it only emulates it.
    return bool(
        dtype == torch.bfloat16
        and (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
        and _has_onednn()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _fuse_activation(block: nn.Module) -> None:
    """Fuse the activation of the MLP `block` into its oneDNN matrix product."""
    if torch.backends.mkldnn.is_acl_available():
        return  # oneDNN would leave such a product to its own slow reference code.
    for layer_name, activation_name in (("c_fc", "act"), ("gate_proj", "act_fn")):
        layer, activation = getattr(block, layer_name, None), getattr(block, activation_name, None)
        if isinstance(layer, _Linear) and layer.uses_onednn:
            if isinstance(activation, nn.GELU):
                layer.post_op = ("gelu", [], activation.approximate)
            elif isinstance(activation, nn.SiLU | SiLUActivation):
                layer.post_op = ("swish", [], "")
            else:
                continue
            setattr(block, activation_name, nn.Identity())


def accelerate(network: PreTrainedModel) -> None:
    """Replace the layers of `network` in place. Logits are float32 at any precision."""
    head, dtype = network.get_output_embeddings(), network.dtype
    is_replaceable = network.config.model_type in _REPLACEABLE_ARCHITECTURES
    compute_dtype = dtype if has_native_matmul(dtype, network.device) else torch.float32
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, NewGELUActivation):
                setattr(parent, name, nn.GELU(approximate="tanh"))
            elif is_replaceable and layer is head and isinstance(layer, nn.Linear):
                setattr(parent, name, _ChunkedHead(layer))
            elif is_replaceable and isinstance(layer, nn.Linear | Conv1D):
                # If the processor lacks the dtype, upcasting one layer at a time still halves the
                # model's memory.
                weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
                setattr(parent, name, _Linear(weight, layer.bias, dtype, compute_dtype))
            elif compute_dtype != dtype and type(layer) is nn.Linear:
                layer.forward = partial(_forward_upcast, layer)  # type: ignore[method-assign]
        _fuse_activation(parent)
    if is_replaceable:
        # Copying the other parameters releases the memory-mapped weights file.
        for parameter in network.parameters():
            parameter.data = parameter.data.clone()
