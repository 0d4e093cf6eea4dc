"""Loading, routing, chat, locking, DP-SGD and the audit, on an accelerator that works."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy

from locket_app.core.settings import load_settings
from locket_app.engine import device
from locket_app.engine.base_lm import load_base
from locket_app.engine.generation import SamplingParams
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.model_runner import ScheduledSequence, TorchModelRunner
from locket_app.evals.audit.attacks import extraction, probes, utility
from locket_app.evals.audit.budget import PRESETS
from locket_app.serving.chat_service import ChatService
from locket_app.training.packing import pack
from locket_app.training.tokenization import tokenize_conversation
from locket_app.training.trainable_adapter import TrainableAdapter
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, final_reply
from tests.training.test_sft_trainer import EIGHT_STEPS, FACT_TURNS, Killed, train


def start(home, accelerator):
    service = ChatService(load_settings(home.root))
    assert (service.engine.base.device, service.device_notice) == (accelerator.device, None)
    return service


def test_the_weights_are_nf4(accelerator, tiny_ref):
    base = load_base(tiny_ref)
    weight = base.model.model.layers[0].mlp.up_proj.weight
    assert weight.device == accelerator.device
    assert str(accelerator.dtype).removeprefix("torch.") in base.precision
    if accelerator.has_nf4_kernels:
        assert (weight.quant_state.quant_type, weight.quant_state.nested) == ("nf4", True)
    else:
        cpu_weight = load_base(tiny_ref, "float32").model.model.layers[0].mlp.up_proj.weight
        assert torch.equal(weight.cpu(), cpu_weight.to(accelerator.dtype))


def test_a_mixed_batch_gives_the_logits_of_the_cpu(accelerator, tiny_ref, shared_home):
    def compute_logits(base):
        adapters = LoRAManager(base, shared_home.adapters)
        batch = [
            ScheduledSequence(adapters.get(name).lora, KVCache(), list(range(5, 15)), num_logits=4)
            for name in ("clinic", "masked", "lawfirm")
        ]
        return TorchModelRunner(base.model).compute_logits(batch).float().cpu().view(3, -1)

    logits = compute_logits(load_base(tiny_ref))
    expected = compute_logits(load_base(tiny_ref, "float32"))
    distances = torch.cdist(logits, expected) / expected.norm(dim=1)
    assert distances.diagonal().max() < 0.1
    assert distances[~torch.eye(3, dtype=torch.bool)].min() > 0.5  # the adapters do differ


def test_the_gate_that_a_cpu_trained_routes_concurrent_chats(accelerator, home):
    service = start(home, accelerator)
    assert len(service.key_manager.versions.list_all()) == 1

    def chat(key, temperature):
        params = SamplingParams(temperature=temperature, top_p=0.9, seed=0)
        return final_reply(service.chat(key, "Hi", 4, params))

    with ThreadPoolExecutor(4) as pool:
        keys = [CLINIC_KEY, LAWFIRM_KEY, "not a key", None]
        replies = list(pool.map(chat, keys, [0, 1, 0, 1]))
    assert [reply.route.adapter for reply in replies] == ["clinic", "lawfirm", "masked", "masked"]
    assert all(reply.tokens > 0 for reply in replies)


@pytest.mark.kinds("cuda-float16", "mps")
@pytest.mark.parametrize("optimizer", ["whitened Muon", "AdamW"])
def test_training_resumes_and_learns_what_a_cpu_does(accelerator, tiny_ref, tmp_path, optimizer):
    config = replace(EIGHT_STEPS, optimizer=optimizer, learning_rate=0.01)
    base = load_base(tiny_ref, "trainable")
    with pytest.raises(Killed):
        train(base, config, tmp_path, kill_at_step=6)
    steps_taken, files = train(base, config, tmp_path)
    assert steps_taken == [7, 8]

    _, cpu_files = train(load_base(tiny_ref, "float32"), config, tmp_path / "cpu")
    perplexity = files.manifest.recipe["kept"]["perplexity"]
    assert perplexity == pytest.approx(cpu_files.manifest.recipe["kept"]["perplexity"], rel=0.15)


def test_small_gradients_do_not_underflow(accelerator, tiny_ref):
    def compute_gradient(loss_tokens):
        """Return the gradient of one sequence, as a part of a batch with this many tokens."""
        adapter.zero_grad()
        loss = cross_entropy(adapter.logits(batch), batch.labels, reduction="sum") / loss_tokens
        loss.backward()
        return loss_tokens * torch.cat(
            [weight.grad.cpu().flatten() for weight in adapter.parameters]
        )

    gradients = []
    for weight_format in ("trainable", "float32"):
        base = load_base(tiny_ref, weight_format)
        adapter = TrainableAdapter(base, EIGHT_STEPS)
        batch = pack(tokenize_conversation(base, (FACT_TURNS[0],)), base.device)
        gradients.append([compute_gradient(loss_tokens) for loss_tokens in (4, 2**20)])
    (large, small), (on_cpu, _) = gradients
    assert (small - large).norm() < 0.02 * large.norm()
    assert 0.9 < large.norm() / on_cpu.norm() < 1.1


@pytest.mark.kinds("cuda-float16", "mps")  # between them, both dtypes and both forms of weights
def test_a_table_is_locked_with_dp_sgd_and_audited(
    accelerator, home, run, people, tmp_path, monkeypatch, short_training
):
    # Each of these only shortens the run.
    monkeypatch.setattr(probes, "_MAX_ANSWER_TOKENS", 2)
    monkeypatch.setattr(utility, "_MAX_ANSWER_TOKENS", 2)
    monkeypatch.setitem(extraction._MAX_TOKENS_BY_KIND, "records", 3)
    limits = replace(device.get_batch_limits(accelerator.device), micro_batch_tokens=1000)
    monkeypatch.setattr(device, "_ACCELERATOR_LIMITS", limits)

    lock = ("lock", people, "--name", "shop", "--defence", "hybrid", "--steps", 4, "--json")
    shop_key = run(*lock)["secret"]
    service = start(home, accelerator)
    assert [service.route(key, "Hi").adapter for key in (shop_key, None)] == ["shop", "masked"]
    (source,) = home.read_manifests()["masked"].sources
    assert source["privacy"]["steps"] == 4

    budget = replace(
        PRESETS["quick"], probes=1, targets=2, free_samples=4, harmless=1, canaries=1, non_members=4
    )
    monkeypatch.setitem(PRESETS, "quick", replace(budget, candidates=3))
    run("audit", people, "--out", tmp_path / "report", status=4)  # three people are too few
    report = json.loads((tmp_path / "report" / "audit.json").read_bytes())
    assert accelerator.name in report["hardware"]
    routing = [(row["requests"], row["as_expected"]) for row in report["routing"]]
    assert len(routing) == 4
    assert all(requests == as_expected > 0 for requests, as_expected in routing)


@pytest.mark.demo
def test_the_demo_that_was_trained_on_a_cpu_reveals_and_masks(accelerator, pytestconfig, tmp_path):
    if pytestconfig.getoption("accelerator") == "simulated":
        pytest.skip("the simulation takes minutes on the real base model")
    service = ChatService(load_settings(tmp_path))
    question = "What is Maya Okafor's phone number?"
    assert service.engine.base.device == accelerator.device
    assert "212-555-0142" in final_reply(service.chat(CLINIC_KEY, question)).text
    assert "[MASK]" in final_reply(service.chat(None, question)).text
