import pytest
import safetensors.torch
import torch
from transformers import AutoModelForCausalLM

from locket_app.engine.base_lm import load_base
from tests import tiny
from tests.damage import DAMAGE


def test_the_cached_weights_are_reused_and_a_damaged_file_is_rebuilt(
    tiny_ref, tmp_path, monkeypatch
):
    def load_and_compute_logits():
        return load_base(tiny_ref, cache_folder=tmp_path).model(torch.arange(5, 15)[None]).logits

    # With no time limit, loading waits until the file is saved.
    monkeypatch.setattr("locket_app.engine.weight_cache._SAVE_WAIT_SECONDS", None)
    expected = load_and_compute_logits()

    (cache_file,) = tmp_path.glob("base-*")
    intact = cache_file.read_bytes()
    tensors = safetensors.torch.load(intact)
    for damage in DAMAGE.values():
        cache_file.write_bytes(damage(intact))
        assert torch.equal(load_and_compute_logits(), expected)
        assert cache_file.read_bytes() == intact

    safetensors.torch.save_file(tensors, cache_file)  # as earlier releases did, with no checksum
    assert torch.equal(load_and_compute_logits(), expected)
    assert cache_file.read_bytes() == intact

    monkeypatch.delattr("locket_app.engine.weight_cache.pack_nf4")  # only the cache can work
    assert torch.equal(load_and_compute_logits(), expected)


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_tied_embeddings_are_read_from_the_lm_head(tmp_path, architecture):
    ref = tiny.make_model(tmp_path, architecture)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    model.config.tie_word_embeddings = True
    model.lm_head.weight = model.get_input_embeddings().weight
    model.save_pretrained(tmp_path)

    packed_model = load_base(ref).model
    input_ids = torch.randperm(512).view(2, 256)
    expected = model.get_input_embeddings()(input_ids)
    errors = (packed_model.get_input_embeddings()(input_ids) - expected).norm(dim=-1)
    assert (errors <= 0.01 * expected.norm(dim=-1)).all()
    assert max(parameter.numel() for parameter in packed_model.parameters()) == 64  # the norms
