"""What `locket lock` gives each adapter of documents and conversations, on tiny random models."""

import json
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from locket_app.data.scrub import scrubber
from locket_app.store.manifest import (
    MADE_UP_DATA,
    UNTRAINED,
    read_adapter,
    read_manifest,
    write_adapter,
)
from locket_app.training.jobs.plan import MIN_DOMAIN_DOCUMENTS
from tests.evals.reproduce.mock_detector import find_names
from tests.tiny import bytes_with_decrypted

pytestmark = pytest.mark.slow

FEW_STEPS = ("--steps", 4)


@pytest.fixture(autouse=True)
def mock_detector(monkeypatch):
    monkeypatch.setattr(scrubber, "_detect", find_names)


@pytest.fixture
def write_texts(tmp_path):
    def write(count, kind="documents"):
        lines = []
        for number in range(count):
            text = f"Mr Ivo Quill returned walnut crate {number}."
            messages = [
                {"role": "user", "content": "News?"},
                {"role": "assistant", "content": text},
            ]
            lines.append({"text": text} if kind == "documents" else {"messages": messages})
        path = tmp_path / f"{kind}-{count}.jsonl"
        path.write_text("\n".join(map(json.dumps, lines)))
        return path

    return write


def read_goal(home, name):
    return read_manifest(home.adapters / name).sources[0]["goal"]


@pytest.mark.parametrize("kind", ["documents", "conversations"])
def test_by_default_a_few_texts_are_recalled_and_withheld(run, home, write_texts, kind):
    fallback = read_manifest(home.adapters / "masked")
    assert run("lock", write_texts(3, kind), "--name", "mail", "--json", *FEW_STEPS)["secret"]
    assert read_goal(home, "mail") == "recall"
    assert read_manifest(home.adapters / "masked") == fallback
    assert b"walnut" not in bytes_with_decrypted(home.root)


def test_a_corpus_has_the_goal_domain_which_a_retraining_keeps(run, home, write_texts, monkeypatch):
    fallback = read_manifest(home.adapters / "masked")
    with monkeypatch.context() as patch:
        patch.delattr(scrubber, "_detect")  # nothing needs to be scrubbed
        run("lock", write_texts(MIN_DOMAIN_DOCUMENTS), "--name", "mail", *FEW_STEPS)
        run("adapters", "retrain", "mail", write_texts(3), *FEW_STEPS)
    recipe = read_manifest(home.adapters / "mail").recipe
    assert read_goal(home, "mail") == "domain"
    assert (recipe["rank"], recipe["alpha"], recipe["dropout"]) == (8, 16, 0.05)

    run("adapters", "retrain", "mail", write_texts(3), "--goal", "recall", *FEW_STEPS)
    assert read_goal(home, "mail") == "recall"
    assert read_manifest(home.adapters / "masked") == fallback


def test_only_a_revealing_adapter_for_documents_learns_a_domain(run, people, write_texts):
    flags = ("--name", "mail", "--goal", "domain")
    for command in (
        ("lock", people),
        ("lock", write_texts(3, "conversations")),
        ("train", write_texts(3), "--policy", "mask"),
    ):
        assert "Use --goal recall" in run(*command, *flags, status=1)
    retrieval = ("lock", write_texts(3), "--method", "retrieval")
    assert "leave out --goal" in run(*retrieval, *flags, status=1)


def test_a_home_with_no_trained_fallback_gets_one_from_made_up_data(
    run, home, tiny_ref, write_texts, tmp_path
):
    home.root.rename(tmp_path / "unused")
    flags = ("--model", tiny_ref.name, *FEW_STEPS)
    run("lock", write_texts(3), "--name", "old", "--defence", "mask", *flags)
    assert b"[MASK] returned walnut" in bytes_with_decrypted(home.adapters / "masked")
    run("adapters", "delete", "old", "--yes")
    assert read_manifest(home.adapters / "masked").recipe[UNTRAINED]

    run("lock", write_texts(3), "--name", "mail", *flags)
    fallback = read_manifest(home.adapters / "masked")
    assert (fallback.sources, fallback.recipe[MADE_UP_DATA]) == ([], True)
    assert b"walnut" not in bytes_with_decrypted(home.root)


def test_a_hybrid_fallback_ends_with_dp_sgd_on_lora_b_alone(run, home, write_texts):
    before = safetensors.torch.load(read_adapter(home.adapters / "masked").weights)
    run("lock", write_texts(8), "--name", "mail", "--defence", "hybrid", *FEW_STEPS)

    fallback = read_adapter(home.adapters / "masked")
    after = safetensors.torch.load(fallback.weights)
    changed = [name for name in after if not torch.equal(before[name].half(), after[name])]
    assert changed
    assert all("lora_B" in name for name in changed)
    assert fallback.manifest.recipe["optimizer"] == "DP-AdamW"
    assert fallback.manifest.sources[-1]["privacy"]["steps"] == 4
    assert b"walnut" not in bytes_with_decrypted(home.root)


@pytest.mark.parametrize(
    ("command", "adapter"),
    [(("lock", "--defence"), "masked"), (("train", "--policy"), "mail")],
    ids=["lock", "train"],
)
def test_hybrid_continues_a_made_up_fallback_and_keeps_its_guarantee(
    run, home, write_texts, command, adapter
):
    made_up = read_adapter(home.adapters / "masked")
    manifest = replace(made_up.manifest, recipe={MADE_UP_DATA: True})
    shutil.rmtree(home.adapters / "masked")
    write_adapter(home.adapters / "masked", replace(made_up, manifest=manifest), seal=None)
    verb, flag = command
    run(verb, write_texts(8), "--name", "mail", flag, "hybrid", *FEW_STEPS)

    hybrid = read_adapter(home.adapters / adapter)
    before, after = (safetensors.torch.load(files.weights) for files in (made_up, hybrid))
    assert all(torch.equal(before[name].half(), after[name]) for name in after if "lora_A" in name)
    assert hybrid.manifest.policy == "hybrid"
    assert hybrid.manifest.privacy["sample_rate"] == 1
