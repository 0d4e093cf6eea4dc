"""Importing an adapter with `locket adapters`, making it the fallback, and deleting it."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from locket_app.store.manifest import CONFIG_FILE, MANIFEST_FILE
from locket_app.store.private_files import WEIGHTS_FILE
from tests import tiny
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY, final_reply


@pytest.fixture
def peft_folder(tmp_path, tiny_ref):
    """An adapter from outside the home, whose own manifest claims the policy `mask`."""
    folder = tmp_path / "peft"
    tiny.make_adapter(folder, tiny_ref, "mask", seed=9)
    return folder


def adapter_names(run):
    return [adapter["name"] for adapter in run("adapters", "list", "--json")]


def test_an_import_is_revealing_whatever_its_folder_claims(run, home, service, peft_folder):
    assert (peft_folder / MANIFEST_FILE).exists()
    run("adapters", "import", peft_folder, "--name", "theirs")
    key = run("keys", "add", "them", "--adapter", "theirs", "--json")["secret"]
    assert service.route(key, "Hi").policy == "reveal"
    assert "revealing adapter" in run("adapters", "fallback", "theirs", status=1)
    assert home.fallback == "masked"


@pytest.mark.parametrize("staging", [".import-a1b2c3d4.locket-tmp", ".a1b2c3d4.import"])
def test_the_next_command_deletes_what_a_killed_import_left(run, home, staging):
    (home.root / staging / "theirs").mkdir(parents=True)
    run("adapters", "list")
    assert not (home.root / staging).exists()


def test_a_running_server_follows_a_new_fallback(run, home, service, peft_folder):
    home.settings_file.write_text(f"# mine\n{home.settings_file.read_text()}")
    before = final_reply(service.chat(None, "Hi"))
    run("adapters", "import", peft_folder, "--name", "safe", "--policy", "mask")
    run("adapters", "fallback", "safe")
    after = final_reply(service.chat(None, "Hi"))
    assert after.route.adapter == "safe"
    assert after.route.probability > 0.9
    assert after.text != before.text
    assert service.route(CLINIC_KEY, "Hi").adapter == "clinic"
    assert home.settings_file.read_text().startswith("# mine\n")
    assert "is the fallback" in run("adapters", "delete", "safe", status=1)


def use_pickle_format(folder):
    (folder / WEIGHTS_FILE).rename(folder / "adapter_model.bin")


def name_another_base_model(folder):
    config = json.loads((folder / CONFIG_FILE).read_text())
    (folder / CONFIG_FILE).write_text(json.dumps(config | {"base_model_name_or_path": "a/big"}))


def change_the_shapes(folder):
    weights = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
    safetensors.torch.save_file({name: torch.ones(4, 7) for name in weights}, folder / WEIGHTS_FILE)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (use_pickle_format, "only safetensors"),
        (name_another_base_model, "trained on a/big"),
        (change_the_shapes, "does not fit"),
        (lambda folder: (folder / WEIGHTS_FILE).write_bytes(b"junk"), "does not fit"),
        (lambda folder: (folder / CONFIG_FILE).write_text("[]"), "not a JSON object"),
        (lambda folder: (folder / CONFIG_FILE).write_text("{}"), "does not fit"),
    ],
)
def test_a_refused_import_changes_nothing(run, peft_folder, damage, cause):
    damage(peft_folder)
    assert cause in run("adapters", "import", peft_folder, "--name", "theirs", status=1)
    assert adapter_names(run) == ["clinic", "lawfirm", "masked"]


def save_lora(folder, ref, **settings):
    config = LoraConfig(**{"r": 4, "target_modules": ["q_proj"], **settings})
    get_peft_model(AutoModelForCausalLM.from_pretrained(ref.name), config).save_pretrained(folder)


@pytest.mark.parametrize("initialization", ["orthogonal", "eva"])
def test_a_lora_of_a_quantised_copy_is_imported(run, tmp_path, tiny_ref, initialization):
    save_lora(tmp_path / "peft", tiny_ref, init_lora_weights=initialization)
    config_file = tmp_path / "peft" / CONFIG_FILE
    config = json.loads(config_file.read_text())
    for suffix, status in [("-instruct-bnb-4bit", 1), ("-unsloth-bnb-4bit", 0)]:
        config["base_model_name_or_path"] = f"unsloth/{Path(tiny_ref.name).name}{suffix}"
        config_file.write_text(json.dumps(config))
        run("adapters", "import", config_file, "--name", "theirs", status=status)
    assert "theirs" in adapter_names(run)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"target_modules": ["q_proj", "lm_head"]}, "lm_head"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
    ],
)
def test_a_refusal_names_the_setting_at_fault(run, tmp_path, tiny_ref, settings, cause):
    save_lora(tmp_path / "peft", tiny_ref, **settings)
    assert cause in run("adapters", "import", tmp_path / "peft", "--name", "theirs", status=1)


def test_an_import_from_the_hub_asks_only_for_the_two_files(run, peft_folder, monkeypatch):
    downloads = []

    def mock_download(repository, allow_patterns, **_):
        downloads.append((repository, sorted(allow_patterns)))
        return str(peft_folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", mock_download)
    run("adapters", "import", "someone/lora", "--name", "theirs")
    assert downloads == [("someone/lora", [CONFIG_FILE, WEIGHTS_FILE])]
    assert "theirs" in adapter_names(run)


def test_a_deleted_adapters_keys_do_not_open_a_new_one_of_that_name(run, service, peft_folder):
    run("adapters", "delete", "clinic")
    assert adapter_names(run) == ["lawfirm", "masked"]
    run("adapters", "import", peft_folder, "--name", "clinic")
    routed_to = [service.route(key, "Hi").adapter for key in (CLINIC_KEY, PAPER_KEY, LAWFIRM_KEY)]
    assert routed_to == ["masked", "masked", "lawfirm"]
    assert "deleted" in run("log", "--event", "adapter")


@pytest.mark.parametrize("verb", ["delete", "rollback", "fallback"])
@pytest.mark.parametrize("name", ["..", "../adapters/clinic", CLINIC_KEY])
def test_a_path_or_a_key_is_refused_as_an_adapters_name(run, verb, name):
    error = run("adapters", verb, name, status=1)
    assert "No adapter has that name" in error
    assert CLINIC_KEY not in error
