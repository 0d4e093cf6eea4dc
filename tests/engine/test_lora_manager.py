import json
import weakref

import pytest
import safetensors.torch
import torch
from peft import PeftModel

from locket_app.core.errors import UnavailableError
from locket_app.core.hub import ModelRef
from locket_app.engine.base_lm import load_base
from locket_app.engine.lora_manager import LoRAManager
from locket_app.store.manifest import CONFIG_FILE, MANIFEST_FILE
from locket_app.store.private_files import WEIGHTS_FILE
from tests.tiny import make_adapter, write_manifest


def compute_logits(model):
    with torch.no_grad():
        return model(torch.arange(10, 20, device=model.device)[None]).logits


def test_a_loaded_adapter_equals_plain_peft_and_leaves_the_base_model_unchanged(home, tiny_ref):
    base = load_base(tiny_ref, "float32")
    base_logits = compute_logits(base.model)
    lora_manager = LoRAManager(base, home.adapters)
    for name in ("clinic", "masked"):
        separate_model = load_base(tiny_ref, "float32").model
        reference = PeftModel.from_pretrained(separate_model, home.adapters / name)
        expected = compute_logits(reference)
        torch.testing.assert_close(compute_logits(lora_manager.get(name).model), expected)
        assert not torch.allclose(expected, base_logits)
    assert torch.equal(compute_logits(base.model), base_logits)


def test_a_loaded_adapter_copies_no_base_weights(home, tiny_base):
    peft_model = LoRAManager(tiny_base, home.adapters).get("clinic").model
    frozen_addresses = {
        weight.data_ptr() for name, weight in peft_model.named_parameters() if "lora_" not in name
    }
    assert frozen_addresses == {weight.data_ptr() for weight in tiny_base.model.parameters()}
    assert not any(weight.requires_grad for weight in peft_model.parameters())


def test_adapters_are_added_and_replaced_while_running(home, tiny_base):
    lora_manager = LoRAManager(tiny_base, home.adapters)
    old_adapter = lora_manager.get("clinic")
    old_logits = compute_logits(old_adapter.model)
    assert lora_manager.get("clinic") is old_adapter
    make_adapter(home.adapters / "clinic", tiny_base.ref, "reveal", seed=9)
    make_adapter(home.adapters / "shop", tiny_base.ref, "reveal", seed=9)
    new_logits = compute_logits(lora_manager.get("clinic").model)
    assert torch.equal(new_logits, compute_logits(lora_manager.get("shop").model))
    assert not torch.equal(new_logits, old_logits)
    assert torch.equal(compute_logits(old_adapter.model), old_logits)


def test_the_least_recently_used_adapter_is_freed(home, tiny_base):
    lora_manager = LoRAManager(tiny_base, home.adapters, max_loaded=2)
    models = {name: weakref.ref(lora_manager.get(name).model) for name in ("masked", "clinic")}
    lora_manager.get("masked")
    lora_manager.get("lawfirm")
    lora_manager.free_unused_weights()
    assert models["clinic"]() is None
    assert lora_manager.get("masked").model is models["masked"]()
    assert lora_manager.get("clinic").name == "clinic"


def test_line_endings_do_not_change_the_digest(home, tiny_base):
    path = home.adapters / "clinic" / CONFIG_FILE
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert LoRAManager(tiny_base, home.adapters).get("clinic").manifest.policy == "reveal"


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, edit):
    weights = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
    edit(weights)
    (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / WEIGHTS_FILE).write_bytes(b"x"), "do not match the digest"),
        (lambda folder: (folder / WEIGHTS_FILE).unlink(), "missing"),
        (lambda folder: edit_json(folder / CONFIG_FILE, lora_alpha=1), "do not match the digest"),
        (lambda folder: edit_json(folder / MANIFEST_FILE, format=2), "Upgrade Locket"),
        (lambda folder: edit_json(folder / MANIFEST_FILE, policy="open"), "unreadable"),
        (
            lambda folder: write_manifest(folder, "reveal", ModelRef("other"), {}),
            "trained on other",
        ),
    ],
)
def test_a_damaged_adapter_is_refused(home, tiny_base, damage, cause):
    damage(home.adapters / "clinic")
    with pytest.raises(UnavailableError, match=cause):
        LoRAManager(tiny_base, home.adapters).get("clinic")


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: edit_weights(folder, dict.popitem),
        lambda folder: edit_weights(
            folder,
            lambda weights: weights.update({"base_model.model.model.norm.weight": torch.zeros(64)}),
        ),
        lambda folder: edit_json(folder / CONFIG_FILE, init_lora_weights="pissa"),
        lambda folder: edit_json(folder / CONFIG_FILE, r=8),
    ],
)
def test_only_a_complete_plain_lora_loads(home, tiny_base, change):
    base_logits = compute_logits(tiny_base.model)
    change(home.adapters / "clinic")
    write_manifest(home.adapters / "clinic", "reveal", tiny_base.ref, {})
    with pytest.raises(UnavailableError, match="does not fit"):
        LoRAManager(tiny_base, home.adapters).get("clinic")
    assert torch.equal(compute_logits(tiny_base.model), base_logits)
