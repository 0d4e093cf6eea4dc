"""Reading an adapter without PEFT gives PEFT's matrices, or leaves the adapter to PEFT."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch
from peft import LoraConfig

from locket_app.engine.model_runner import extract_lora_weights
from locket_app.engine.peft_models import load_peft_model, new_peft_model
from locket_app.engine.plain_lora import read_plain_lora
from locket_app.store.manifest import read_adapter
from tests.tiny import write_manifest


@pytest.fixture
def make_files(tiny_base, tmp_path):
    def make(**settings):
        defaults = {"r": 4, "target_modules": ["q_proj", "up_proj"], "init_lora_weights": False}
        new_peft_model(tiny_base, LoraConfig(**defaults | settings)).save_pretrained(tmp_path)
        write_manifest(tmp_path, "reveal", tiny_base.ref, {})
        return read_adapter(tmp_path)

    return make


@pytest.mark.parametrize(
    "settings",
    [
        {"task_type": "CAUSAL_LM", "target_modules": "all-linear", "lora_dropout": 0.1},
        {"layers_to_transform": [1], "lora_alpha": 3},
        {"target_modules": ["model.layers.0.mlp.down_proj", "self_attn.v_proj"]},
        {"use_rslora": True},
    ],
)
def test_a_plain_adapter_has_the_matrices_that_peft_loads(tiny_base, make_files, settings):
    files = make_files(**settings)
    expected = extract_lora_weights(load_peft_model(tiny_base, "adapter", files)).layers
    lora = read_plain_lora(tiny_base.serving_model, files).layers
    assert lora.keys() == expected.keys()
    for layer, weights in expected.items():
        torch.testing.assert_close(lora[layer], weights, atol=0, rtol=0, check_stride=True)


@pytest.mark.parametrize(
    "change",
    [
        {"alpha_pattern": {"q_proj": 1}},
        {"alora_invocation_tokens": []},
        {"a_setting_of_a_later_peft": 1},
        {"use_dora": True},
        {"init_lora_weights": "pissa"},
        {"peft_type": "ADALORA"},
        {"layer_replication": [[0, 2], [1, 2]]},
        {"layers_to_transform": 0},
        {"layers_to_transform": [0]},
        {"target_modules": ".*(q|up)_proj"},
        {"target_modules": ["q_proj"]},
        {"target_modules": ["q_proj", "up_proj", "k_proj"]},
        {"target_modules": ["q_proj", "up_proj", "lm_head"]},
        {"r": 8},
        {"r": 0},
        {"lora_alpha": "8"},
    ],
    ids=str,
)
def test_any_other_config_is_left_to_peft(tiny_base, make_files, change):
    files = make_files()
    changed = replace(files, config=files.config | change)
    assert read_plain_lora(tiny_base.serving_model, changed) is None


def test_any_other_weights_are_left_to_peft(tiny_base, make_files):
    files = make_files()
    weights = safetensors.torch.load(files.weights)
    contents = [b"x", safetensors.torch.save(weights | {"norm.weight": torch.ones(1)})]
    for name, matrix in weights.items():
        contents.append(safetensors.torch.save(weights | {name: matrix.T.contiguous()}))
    for content in contents:
        assert read_plain_lora(tiny_base.serving_model, replace(files, weights=content)) is None
