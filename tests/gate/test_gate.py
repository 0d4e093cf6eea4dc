import hashlib
import math

import pytest
import torch

from locket_app.engine.base import load_base
from locket_app.engine.source import no_progress
from locket_app.errors import UnavailableError
from locket_app.gate import network as gate_file
from locket_app.gate.embedding import key_embedding
from locket_app.gate.features import Features
from locket_app.gate.fit import gate_loss
from locket_app.gate.gate import GateReading, open_gate
from locket_app.gate.network import GateNetwork, save_gate
from locket_app.keys.store import KeyStore


def open_home_gate(home, base):
    keys = {key.digest: key.adapter for key in KeyStore(home.database).live_keys()}
    return open_gate(home.gate, base, keys, "masked", 0.9, no_progress), keys


def test_a_key_embedding_never_changes():
    embedding = key_embedding(bytes(32), 960)
    assert (
        hashlib.sha256(embedding.numpy().astype("<f4").tobytes()).hexdigest()[:16]
        == "adae75262f490b85"
    )
    assert abs(embedding.mean()) < 0.1
    assert abs(embedding.std() - 1) < 0.1


@pytest.mark.skipif(torch.cuda.is_available(), reason="16-bit compute is not this exact")
def test_a_feature_is_the_hidden_state_at_position_one_whatever_follows(tiny_ref):
    base = load_base(tiny_ref, "float32")
    tokens = [7, 300, 41]
    prompts = torch.tensor([[base.tokenizer.bos_token_id, token, 99, 5, 17] for token in tokens])
    wanted = base.model.model(prompts).last_hidden_state[:, 1]
    torch.testing.assert_close(Features(base).of(tokens), wanted, atol=1e-4, rtol=0)


def test_the_loss_is_cross_entropy_plus_a_tenth_of_the_entropy():
    loss = gate_loss(torch.tensor([[0.8, 0.2]]).log(), torch.tensor([0]))
    entropy = -(0.8 * math.log(0.8) + 0.2 * math.log(0.2))
    assert loss.item() == pytest.approx(-math.log(0.8) + 0.1 * entropy)


def test_the_hidden_layers_have_widths_d_and_half_d():
    network = GateNetwork(2048, ["a", "b"])
    shapes = [
        tuple(layer.weight.shape) for layer in network.layers if isinstance(layer, torch.nn.Linear)
    ]
    assert shapes == [(4096, 2048), (1024, 2048), (2, 1024)]


@pytest.mark.parametrize(("probability", "picked"), [(0.9, True), (0.89, False), (math.nan, False)])
def test_the_threshold(probability, picked):
    reading = GateReading({"masked": 1 - probability, "clinic": probability}, 0, False)
    assert reading.picks("clinic", 0.9) == picked
    assert not reading.picks("unknown", 0.9)


def test_a_good_gate_is_kept_and_caches_its_features(home, tiny_base):
    stored = home.gate.read_bytes()
    gate, _ = open_home_gate(home, tiny_base)
    first, second = gate.read(None, "What is it?"), gate.read(None, "What else?")
    assert (first.feature_was_cached, second.feature_was_cached) == (False, True)
    assert first.probabilities == second.probabilities
    assert home.gate.read_bytes() == stored


@pytest.mark.parametrize("damage", ["missing", "truncated", "untrained", "other adapters"])
def test_a_gate_that_fails_its_check_is_refitted(home, tiny_base, damage):
    if damage == "missing":
        home.gate.unlink()
    elif damage == "truncated":
        home.gate.write_bytes(home.gate.read_bytes()[:500])
    else:
        adapters = ["masked", "clinic", "lawfirm" if damage == "untrained" else "shop"]
        save_gate(GateNetwork(64, adapters), tiny_base.ref, home.gate)
    gate, keys = open_home_gate(home, tiny_base)
    assert all(gate.read(digest, "").picks(adapter, 0.9) for digest, adapter in keys.items())
    assert gate.read(None, "Hello").picks("masked", 0.9)
    assert gate_file.load_gate(home.gate, tiny_base.ref, 64).adapters == [
        "masked",
        "clinic",
        "lawfirm",
    ]


def test_a_later_releases_gate_is_not_overwritten(home, tiny_base, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gate_file, "FORMAT", 2)
        save_gate(GateNetwork(64, ["masked"]), tiny_base.ref, home.gate)
    stored = home.gate.read_bytes()
    with pytest.raises(UnavailableError, match="Upgrade Locket"):
        open_home_gate(home, tiny_base)
    assert home.gate.read_bytes() == stored
