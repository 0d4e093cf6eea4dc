import pytest
import safetensors.torch
import torch

from locket_app.core.errors import CancelledError
from locket_app.core.progress import no_progress
from locket_app.core.settings import load_settings
from locket_app.gate.feature_cache import FeatureCache
from locket_app.gate.features import FeatureExtractor
from locket_app.serving.chat_service import ChatService
from tests.damage import DAMAGE


def test_the_least_recently_used_feature_leaves_memory_first(service, tmp_path, monkeypatch):
    monkeypatch.setattr("locket_app.gate.feature_cache._MAX_FEATURES_IN_MEMORY", 2)
    cache = FeatureCache(service.engine, tmp_path)
    hits = [cache.get(token)[1] for token in (5, 6, 5, 7, 5, 6)]
    assert hits == [False, False, True, False, True, False]


def test_caching_the_vocabulary_resumes_and_survives_a_damaged_file(service, tmp_path, monkeypatch):
    monkeypatch.setattr("locket_app.gate.feature_cache.SHARD_SIZE", 128)
    cache = FeatureCache(service.engine, tmp_path)
    extracted_batches = []
    real_extract = FeatureExtractor.extract

    def record_and_extract(extractor, inputs):
        extracted_batches.append(inputs)
        return real_extract(extractor, inputs)

    def cancel_after_half(stage, fraction, metrics=None):
        if fraction > 0.5:
            raise CancelledError

    monkeypatch.setattr(FeatureExtractor, "extract", record_and_extract)
    with pytest.raises(CancelledError):
        cache.get_disk_cached(cache.shards, "", cancel_after_half)
    assert not cache.has_vocabulary()

    extracted_batches.clear()
    features = cache.get_disk_cached(cache.shards, "", no_progress)
    assert extracted_batches == cache.shards[2:]
    assert cache.has_vocabulary()
    assert sorted(token for shard in cache.shards for token in shard) == list(range(512))

    file, other_file, *_ = tmp_path.glob("features-*/*")
    intact = file.read_bytes()
    without_checksum = safetensors.torch.save(safetensors.torch.load(intact))
    damaged = [damage(intact) for damage in DAMAGE.values()]
    for content in [*damaged, other_file.read_bytes(), without_checksum]:
        file.write_bytes(content)
        extracted_batches.clear()
        assert cache.has_vocabulary()  # or the next gate would go live without a sweep
        assert torch.equal(cache.get_disk_cached(cache.shards, "", no_progress), features)
        assert len(extracted_batches) == 1
        assert file.read_bytes() == intact


def test_another_precision_has_a_cache_of_its_own(service, home):
    assert service.gate_trainer.feature_cache.has_vocabulary()
    ChatService(load_settings(home.root, quantization="nf4")).key_manager.train()
    assert len(list(home.cache.glob("features-*"))) == 2
