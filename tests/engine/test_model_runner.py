import json
from pathlib import Path

import pytest
import torch
from peft import PeftModel

from locket_app.engine.base_lm import load_base
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.model_runner import ScheduledSequence
from locket_app.engine.scheduler import make_model_runner
from tests import tiny

# The adapter's name and the tokens of each sequence in the batch.
SEQUENCES = [("a", range(10, 80)), ("b", range(30, 35)), ("a", range(50, 62)), ("a", range(7, 12))]


def compute_logits_in_three_passes(base, lora_manager):
    """Return each sequence's logits at every position, from a prefill and two shorter passes."""
    kv_caches = [KVCache() for _ in SEQUENCES]
    logits_by_sequence = [[] for _ in SEQUENCES]
    for chunk in (slice(0, -4), slice(-4, -1), slice(-1, None)):
        batch = []
        for (adapter_name, tokens), kv_cache in zip(SEQUENCES, kv_caches, strict=True):
            new_tokens = list(tokens[chunk])
            lora = lora_manager.get(adapter_name).lora
            batch.append(ScheduledSequence(lora, kv_cache, new_tokens, len(new_tokens)))
        logits = make_model_runner(base.serving_model).compute_logits(batch)
        split_logits = logits.split([sequence.num_logits for sequence in batch])
        for index, sequence in enumerate(batch):
            sequence.kv_cache.tokens += sequence.tokens
            logits_by_sequence[index].append(split_logits[index])
    return [torch.cat(chunks).float() for chunks in logits_by_sequence]


@pytest.mark.parametrize(
    ("architecture", "weight_format", "tolerance"),
    [
        *((architecture, "float32", 1e-5) for architecture in tiny.TEMPLATES),
        *((architecture, "auto", 0.02) for architecture in tiny.TEMPLATES),
        ("llama", "nf4", 0.08),
    ],
)
def test_a_mixed_batch_has_the_logits_of_plain_peft(
    tmp_path, architecture, weight_format, tolerance
):
    ref = tiny.make_model(tmp_path / "model", architecture)
    if architecture == "gemma2":  # use a sliding window that these sequences outgrow
        config_file = Path(ref.name, "config.json")
        config = json.loads(config_file.read_text())
        config_file.write_text(json.dumps(config | {"sliding_window": 6}))
    tiny.make_adapter(tmp_path / "a", ref, "reveal", seed=0)
    tiny.make_adapter(tmp_path / "b", ref, "reveal", seed=1)
    base = load_base(ref, weight_format)

    all_logits = compute_logits_in_three_passes(base, LoRAManager(base, tmp_path))
    for (adapter_name, tokens), logits in zip(SEQUENCES, all_logits, strict=True):
        float32_model = load_base(ref, "float32").model
        reference = PeftModel.from_pretrained(float32_model, tmp_path / adapter_name)
        with torch.no_grad():
            expected = reference(torch.tensor([tokens], device=base.device)).logits[0].float()
        relative_error = (logits - expected).norm() / expected.norm()
        assert relative_error < tolerance
