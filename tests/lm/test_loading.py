"""Loading a model runs no remote code, and completes an interrupted download."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import models
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, LlamaModel
from transformers.integrations import hub_kernels

from dayzero import InputError
from dayzero.lm import weights
from dayzero.lm.loading import load_pretrained
from dayzero.lm.weights import find_local_model, resolve_model


@pytest.fixture
def requested_kernels(monkeypatch):
    """The kernels that transformers asked the Hub for. None is really fetched."""
    names = []

    def record(name, **_):
        names.append(name)
        raise FileNotFoundError(name)

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", record)
    monkeypatch.setattr(hub_kernels, "_kernels_kernelize", lambda *_, **__: record("the usual"))
    return names


def load_with_config(directory, **entries):
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | entries))
    return load_pretrained(resolve_model(str(directory)), AutoModelForCausalLM, "float32")[1]


@pytest.mark.parametrize(
    "entries",
    [
        {},
        {"attn_implementation": "someone/attention"},
        {"attn_implementation": {"": "someone/attention"}},
        {"attn_implementation": "flash_attention_2"},
        {"experts_implementation": "sonicmoe"},
        {"transformers_weights": "adapter_model.bin"},
    ],
)
def test_no_entry_of_a_config_fetches_code_or_names_a_pickle(tmp_path, requested_kernels, entries):
    network = load_with_config(models.save_tiny_model(tmp_path, "llama"), **entries)
    assert (requested_kernels, network.config._attn_implementation) == ([], "sdpa")
    assert network.config._experts_implementation != "sonicmoe"


def test_a_quantised_model_is_refused(tmp_path, requested_kernels):
    with pytest.raises(InputError, match="quantised"):
        load_with_config(
            models.save_tiny_model(tmp_path, "llama"), quantization_config={"quant_method": "eetq"}
        )
    assert not requested_kernels


def test_an_architecture_cannot_fetch_a_hub_kernel(tmp_path, requested_kernels, monkeypatch):
    directory = models.save_tiny_model(tmp_path, "llama")
    monkeypatch.setattr(LlamaModel, "post_init", lambda _: hub_kernels.get_kernel("some/kernel"))
    with pytest.raises(InputError, match="needs the code some/kernel"):
        load_with_config(directory)
    assert not requested_kernels


def test_a_shard_that_is_a_pickle_or_a_damaged_list_of_shards_is_refused(tmp_path):
    directory = models.save_tiny_model(tmp_path, "gpt2")
    torch.save(load_file(directory / "model.safetensors"), directory / "shard.bin")
    for index in ('{"weight_map": {"all": "shard.bin"}}', '{"weight_m'):
        (directory / "model.safetensors.index.json").write_text(index)
        with pytest.raises(InputError, match=r"has no .*model\.safetensors"):
            resolve_model(str(directory))


@pytest.fixture
def snapshot(tmp_path, tiny, monkeypatch):
    """A complete model in Hugging Face's cache, with a fake client that downloads to it."""
    published, model = Path(tiny()), tmp_path / "models--some--model"
    directory = shutil.copytree(published, model / "snapshots/abc")
    sizes = {file.name: {"size": file.stat().st_size} for file in published.iterdir()}
    listing = {"files": sizes | {"README.md": {"size": 1}, "onnx/config.json": {"size": 1}}}
    for name, text in (("refs/main", "abc"), ("trees/abc.json", json.dumps(listing))):
        (model / name).parent.mkdir()
        (model / name).write_text(text)

    def download(name, allow_patterns, force_download=False, **_):
        for file in (file for pattern in allow_patterns for file in published.glob(pattern)):
            if force_download or not (directory / file.name).exists():
                shutil.copy(file, directory)
        return directory

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return directory


@pytest.mark.parametrize("name", ["tokenizer_config.json", "tokenizer.json", "model.safetensors"])
def test_an_interrupted_download_is_completed(snapshot, name):
    assert find_local_model("some/model")
    (snapshot / name).unlink()
    assert not find_local_model("some/model")
    assert (resolve_model("some/model").directory / name).exists()


def test_truncated_weights_are_fetched_again(snapshot):
    content = (snapshot / "model.safetensors").read_bytes()
    (snapshot / "model.safetensors").write_bytes(content[:1000])
    assert (resolve_model("some/model").directory / "model.safetensors").read_bytes() == content


def test_an_offline_model_loads_without_optional_files(snapshot, monkeypatch, caplog):
    def raise_connection_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", raise_connection_error)
    (snapshot / "generation_config.json").unlink()
    assert resolve_model("some/model").directory == snapshot
    assert "generation_config.json could not be fetched" in caplog.text
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(InputError, match="could not be fetched"):
        resolve_model("some/model")


def test_without_torch_no_model_is_fetched(monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="--set index=false"):
        resolve_model("gpt2")
