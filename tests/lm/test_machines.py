"""Other processors and GPUs, simulated by patching torch."""

import models
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import PreTrainedModel

from dayzero import InputError
from dayzero.lm import devices, kernels, search
from dayzero.lm.model import LanguageModel, has_gpu
from dayzero.lm.passes import PathPass, TreePass
from dayzero.lm.trie import Trie
from dayzero.lm.weights import resolve_model

TRIE = Trie.from_sequences([[0, 20, 21, 22], [0, 20, 30], [0, 40, 41]])


def compute_totals(model):
    return search.sweep(model, TRIE).totals


@pytest.fixture(autouse=True)
def no_real_gpu(monkeypatch):
    for kind in (torch.cuda, torch.mps):
        monkeypatch.setattr(kind, "is_available", lambda: False)


@pytest.fixture
def simulate_gpu(monkeypatch):
    """A function that simulates a GPU, and calls `on_move` when a network is moved to it."""
    monkeypatch.setattr(devices, "_failed_device_types", set())

    def simulate(kind, on_move):
        monkeypatch.setattr(getattr(torch, kind), "is_available", lambda: True)
        monkeypatch.setattr(PreTrainedModel, "to", lambda network, device: on_move(network, device))

    return simulate


def raise_out_of_memory(network, device):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def raise_no_kernel(network, device):
    raise torch.AcceleratorError("CUDA error: no kernel image is available\nCompile with ...")


def corrupt_weights(network, device):
    network.lm_head.weight.data.neg_()


@pytest.mark.parametrize(
    ("kind", "on_move", "cause"),
    [
        ("cuda", raise_out_of_memory, "CUDA out of memory"),
        ("cuda", raise_no_kernel, "CUDA error: no kernel image is available"),
        ("mps", corrupt_weights, "its results differ from the CPU's"),
    ],
)
def test_a_gpu_that_fails_leaves_the_model_on_the_cpu(
    tiny, simulate_gpu, caplog, kind, on_move, cause
):
    expected = compute_totals(LanguageModel(resolve_model(tiny("llama")), "float32"))
    simulate_gpu(kind, on_move)
    assert compute_totals(LanguageModel(resolve_model(tiny("llama")), "float32")) == pytest.approx(
        expected
    )
    assert caplog.messages == [f"The GPU cannot be used ({cause}), so the model runs on the CPU."]
    assert not has_gpu()


def test_a_later_out_of_memory_error_retries_on_the_cpu(tiny, simulate_gpu, caplog):
    expected, moved = compute_totals(LanguageModel(resolve_model(tiny()), "float32")), []
    simulate_gpu("mps", lambda network, device: moved.append(device.type))
    model = LanguageModel(resolve_model(tiny()), "float32")
    assert (moved, caplog.messages) == (["mps"], [])
    model.network.base_model.register_forward_pre_hook(raise_out_of_memory)
    assert compute_totals(model) == pytest.approx(expected)
    assert (moved, len(caplog.messages)) == (["mps"], 1)


def test_dayzero_device_disables_the_gpu(simulate_gpu, monkeypatch):
    simulate_gpu("mps", raise_out_of_memory)
    monkeypatch.setenv("DAYZERO_DEVICE", "cpu")
    assert not has_gpu()
    monkeypatch.setenv("DAYZERO_DEVICE", "gpu")
    with pytest.raises(InputError, match="auto or cpu"):
        has_gpu()


@pytest.mark.parametrize(("generation", "native"), [(7, False), (8, True)])
def test_bfloat16_is_native_only_on_newer_gpus(monkeypatch, generation, native):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    properties = type("Card", (), {"major": generation})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    assert kernels.has_native_matmul(torch.bfloat16, torch.device("cuda")) == native
    assert kernels.has_native_matmul(torch.float16, torch.device("cuda"))


class MatmulRecorder(TorchDispatchMode):
    """Records the operator, dtype and fused activation of each product with a weight."""

    def __enter__(self):
        super().__enter__()
        self.seen = set()
        return self.seen

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.__name__.partition(".")[0]
        if name in ("linear", "mm", "addmm", "_linear_pointwise"):
            self.seen.add((name, args[1].dtype, args[3] if len(args) > 3 else "none"))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "phi", "bloom"])
def test_without_bfloat16_every_architecture_multiplies_in_float32(tiny, monkeypatch, architecture):
    exact = compute_totals(LanguageModel(resolve_model(tiny(architecture)), "float32"))
    monkeypatch.setattr(kernels, "has_native_matmul", lambda *_: False)
    model = LanguageModel(resolve_model(tiny(architecture)), "bfloat16")
    with MatmulRecorder() as products:
        assert compute_totals(model) == pytest.approx(exact, rel=0.02, abs=0.3)
    assert {dtype for _, dtype, _ in products} == {torch.float32}


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize("arm", [False, True])
def test_activations_are_fused_except_in_the_arm_compute_library(tiny, monkeypatch, arm):
    monkeypatch.setattr(torch.backends.mkldnn, "is_acl_available", lambda: arm)
    model = LanguageModel(resolve_model(tiny("llama")), "float32")
    with MatmulRecorder() as products:
        compute_totals(model)
    assert {post_op for _, _, post_op in products} == ({"none"} if arm else {"none", "swish"})


@pytest.mark.parametrize("changed", [lambda x, weight: x, lambda x, *_: torch.zeros(2, 16)])
def test_private_operators_that_have_changed_are_not_used(tiny, monkeypatch, changed):
    expected = compute_totals(LanguageModel(resolve_model(tiny("llama")), "float32"))
    monkeypatch.setattr(kernels, "_has_onednn", kernels._has_onednn.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed, raising=False)
    model = LanguageModel(resolve_model(tiny("llama")), "float32")
    assert compute_totals(model) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", [TreePass, PathPass])
def test_gemma_3n_gives_the_states_of_its_active_stream(tiny, kind):
    model = LanguageModel(resolve_model(tiny("gemma3n_text")), "float32")
    assert model.pass_type is TreePass
    model.pass_type = kind
    states = search.sweep(model, TRIE, TRIE.last[:1], layers=[1]).states
    with torch.no_grad():
        network = models.load_reference_model(tiny("gemma3n_text"))[1]
        streams = network(torch.tensor([[0, 20, 21, 22]]), output_hidden_states=True).hidden_states
    assert np.allclose(states, streams[1][0, :, -1], atol=1e-3)
