"""`PackedModel`, against transformers' own modules around the same packed layers."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from locket_app.core.errors import UnavailableError
from locket_app.core.hub import ModelRef
from locket_app.engine import weight_cache
from locket_app.engine.base_lm import load_base
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.model_runner import LoRAWeights, ScheduledSequence
from locket_app.engine.packed_model import PackedModel
from locket_app.engine.scheduler import make_model_runner
from locket_app.gate.features import FeatureExtractor
from tests import tiny

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0}


def make_model(folder, architecture, **settings):
    """Save a tiny model in which no norm or bias has its initial value."""
    tiny.save_tokenizer(folder, architecture)
    sizes = {"vocab_size": 512, "hidden_size": 64, "intermediate_size": 128, "head_dim": 32}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(architecture, **sizes, **counts, **settings)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    model.bfloat16().save_pretrained(folder)
    return ModelRef(str(folder))


@torch.no_grad()
def compute_outputs(base):
    tokens = list(range(5, 45))
    runner = make_model_runner(base.serving_model)
    return {
        "runner": runner.compute_logits(
            [ScheduledSequence(LoRAWeights(), KVCache(), tokens, len(tokens))]
        ),
        "transformers": base.model(torch.tensor([tokens])).logits,
        "gate": FeatureExtractor(base).extract([b"digest", *tokens]),
        "stop_tokens": sorted(base.stop_tokens),
    }


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", {"tie_word_embeddings": True, "rope_parameters": LLAMA3_ROPE}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "rope_parameters": LINEAR_ROPE}),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
        ("gemma2", {"sliding_window": 6, "attn_logit_softcapping": 2.0}),
        ("gemma2", {"tie_word_embeddings": False, "query_pre_attn_scalar": 20}),
    ],
)
def test_it_computes_what_transformers_does(tmp_path, monkeypatch, architecture, settings):
    monkeypatch.setattr(weight_cache, "_SAVE_WAIT_SECONDS", None)
    ref = make_model(tmp_path / "model", architecture, **settings)
    first, cached = [load_base(ref, cache_folder=tmp_path / "cache") for _ in range(2)]
    monkeypatch.setattr(weight_cache, "is_kernel_architecture", lambda config: False)
    reference = load_base(ref)
    assert not isinstance(reference.serving_model, PackedModel)
    expected = compute_outputs(reference)

    tolerance = 1e-3 if architecture == "gemma2" else 0  # its soft cap multiplies in another order
    for base in (first, cached):
        assert isinstance(base.serving_model, PackedModel)
        torch.testing.assert_close(compute_outputs(base), expected, atol=tolerance, rtol=0)


def test_cached_weights_of_another_shape_never_reach_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(weight_cache, "_SAVE_WAIT_SECONDS", None)
    ref = make_model(tmp_path / "model", "llama")
    load_base(ref, cache_folder=tmp_path)
    AutoConfig.from_pretrained(ref.name, intermediate_size=256).save_pretrained(ref.name)
    with pytest.raises(UnavailableError, match="did not load"):
        load_base(ref, cache_folder=tmp_path)
