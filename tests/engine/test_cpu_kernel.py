"""The CPU kernel, against float32 and against itself in other batches, threads and CPUs."""

import os
import random
import subprocess
import sys

import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from locket_app.core.errors import UnavailableError
from locket_app.engine.cpu import kernel
from locket_app.engine.cpu.nf4 import round_to_nf4
from locket_app.engine.cpu.packed_linear import PackedLinear, pack_int8, pack_nf4
from locket_app.engine.cpu_model_runner import CpuModelRunner
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.model_runner import (
    LoRAWeights,
    ScheduledSequence,
    TorchModelRunner,
    extract_lora_weights,
)
from tests.damage import DAMAGE

# Saves the outputs of two layers, whose inputs and weights depend on the seed alone.
SAVE_OUTPUTS = """
import sys, numpy as np, torch
from locket_app.engine.cpu.packed_linear import PackedLinear, pack_int8, pack_nf4
random = np.random.default_rng(0)
weight, inputs = (torch.tensor(random.normal(size=(rows, 128))).float() for rows in (70, 7))
shape = torch.nn.Linear(128, 70)
layers = [PackedLinear(shape, pack(weight), None) for pack in (pack_nf4, pack_int8)]
torch.save([layer(rows) for layer in layers for rows in (inputs, inputs[:1])], sys.argv[1])
"""


def relative_error(actual, expected):
    return (actual - expected).norm() / expected.norm()


def pack(weight, pack_weight=pack_nf4, bias=None):
    shape = torch.nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    return PackedLinear(shape, pack_weight(weight), bias)


@pytest.fixture
def set_num_threads():
    original = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(original)


@pytest.mark.parametrize("seed", range(20))
def test_a_layer_of_any_shape_is_close_to_the_float_layer(seed):
    torch.manual_seed(seed)
    sizes = random.Random(seed)
    in_features = sizes.choice([1, 50, 64, 130, 192])
    out_features = sizes.choice([1, 15, 16, 65, 200])
    weight, bias = torch.randn(out_features, in_features), torch.randn(out_features)
    inputs = torch.randn(2, sizes.choice([1, 2, 3, 33, 67]), in_features)

    assert relative_error(pack(weight, pack_int8, bias)(inputs), inputs @ weight.T + bias) < 0.015
    tolerance = 0.015 if in_features % 64 else 0.0005  # only whole blocks are stored in NF4
    expected = inputs @ round_to_nf4(weight).T + bias
    assert relative_error(pack(weight, pack_nf4, bias)(inputs), expected) < tolerance


@pytest.mark.parametrize("pack_weight", [pack_nf4, pack_int8])
def test_the_largest_products_do_not_overflow(pack_weight):
    rows = torch.tensor([1.0, -1.0, 0.0, 1e30, 1e-20])[:, None].expand(5, 256)
    outputs = pack(torch.ones(16, 256), pack_weight)(rows)
    torch.testing.assert_close(outputs[:, 0], rows.sum(dim=1), rtol=1e-4, atol=0)


def test_weights_of_another_shape_are_refused():
    with pytest.raises(RuntimeError, match="shape"):
        PackedLinear(torch.nn.Linear(128, 32), pack_nf4(torch.ones(16, 128)), bias=None)
    with pytest.raises(RuntimeError, match="shape"):
        pack(torch.ones(16, 128))(torch.ones(2, 64))


def make_models(model_type, **settings):
    """Return a model in float32 and the same one packed, each with its weights of two adapters."""
    config = AutoConfig.for_model(
        model_type,
        vocab_size=90,
        hidden_size=128,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.08,
        **settings,
    )
    results = []
    for is_packed in (False, True):
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
        for name, parameter in model.named_parameters():
            if "norm" in name or "bias" in name:
                parameter += 0.2 * torch.randn_like(parameter)
        for name, layer in list(model.named_modules()):
            if isinstance(layer, torch.nn.Linear):
                weight = layer.weight
                layer.weight = torch.nn.Parameter(round_to_nf4(weight), requires_grad=False)
                if is_packed:
                    model.set_submodule(name, pack(weight, bias=layer.bias))
        loras = [LoRAWeights()]
        for rank, targets in ((5, "all-linear"), (1, ["v_proj", "up_proj"])):
            lora_config = LoraConfig(r=rank, target_modules=targets, init_lora_weights=False)
            torch.manual_seed(rank)
            peft_model = get_peft_model(model, lora_config).requires_grad_(False)
            loras.append(extract_lora_weights(peft_model))
            peft_model.unload()
        results.append((model, loras))
    return results


def run_in_chunks(runner, sequences, chunk_size):
    """Return the logits of each (LoRA, tokens), from passes that they all share."""
    kv_caches = [KVCache() for _ in sequences]
    logits = [[] for _ in sequences]
    for start in range(0, max(len(tokens) for _, tokens in sequences), chunk_size):
        batch = []
        for (lora, tokens), kv_cache in zip(sequences, kv_caches, strict=True):
            chunk = tokens[start : start + chunk_size]
            batch.append(ScheduledSequence(lora, kv_cache, chunk, len(chunk)))
        outputs = runner.compute_logits([item for item in batch if item.tokens])
        parts = outputs.split([item.num_logits for item in batch])
        for item, part, sequence_logits in zip(batch, parts, logits, strict=True):
            item.kv_cache.tokens += item.tokens
            sequence_logits.append(part)
    return [torch.cat(parts) for parts in logits]


def make_sequences(loras):
    tokens = random.Random(0)
    return [
        (lora, tokens.choices(range(90), k=length))
        for lora, length in zip(loras, (9, 150, 70), strict=True)
    ]


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {"head_dim": 16, "attention_bias": True, "mlp_bias": True}),
        ("qwen3", {"head_dim": 80}),
        ("gemma2", {"head_dim": 256, "sliding_window": 70, "attn_logit_softcapping": 2.0}),
    ],
)
def test_a_mixed_batch_over_several_kv_blocks_has_the_logits_of_float32(model_type, settings):
    (float_model, float_loras), (model, loras) = make_models(model_type, **settings)
    expected = run_in_chunks(TorchModelRunner(float_model), make_sequences(float_loras), 150)
    actual = run_in_chunks(CpuModelRunner(model), make_sequences(loras), 50)
    assert max(map(relative_error, actual, expected)) < 0.01  # the KV cache is in bfloat16


def test_a_token_has_the_same_logits_in_any_batch_and_on_any_number_of_threads(set_num_threads):
    _, (model, loras) = make_models("llama")
    runner = CpuModelRunner(model)
    sequences = make_sequences(loras)
    set_num_threads(1)
    expected = [run_in_chunks(runner, [sequence], 1)[0] for sequence in sequences]
    for num_threads, chunk_size in ((1, 150), (2, 7), (5, 64)):
        set_num_threads(num_threads)
        assert all(map(torch.equal, run_in_chunks(runner, sequences, chunk_size), expected))

    lora, tokens = sequences[1]
    last_only = runner.compute_logits([ScheduledSequence(lora, KVCache(), tokens, num_logits=1)])
    assert torch.equal(last_only, expected[1][-1:])


@pytest.mark.slow
def test_the_portable_instructions_give_the_same_outputs(tmp_path):
    baseline_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    for name, variables in (("native", {}), ("portable", baseline_cpu)):
        command = [sys.executable, "-c", SAVE_OUTPUTS, tmp_path / name]
        subprocess.run(command, env=os.environ | variables, check=True)
    torch.testing.assert_close(torch.load(tmp_path / "portable"), torch.load(tmp_path / "native"))


def test_damaged_code_is_compiled_again_and_never_run(tmp_path, monkeypatch):
    code = kernel._load_code()
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(kernel, "_compile", lambda: code)
    kernel._load_code()
    (cache_file,) = tmp_path.rglob("*.safetensors")
    intact = cache_file.read_bytes()
    for damage in DAMAGE.values():
        cache_file.write_bytes(damage(intact))
        assert kernel._load_code() == code
        assert cache_file.read_bytes() == intact

    monkeypatch.delattr(kernel, "_compile")  # only the cache can work
    assert kernel._load_code() == code


def test_a_failed_compilation_names_its_cause(tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ImportError('NumPy is too new')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"NumPy is too new.*requirements\.txt"):
        kernel._load_code()
