import pytest
import torch

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import load_settings
from locket_app.gate.network import GateNetwork, deserialize_gate, serialize_gate
from locket_app.serving.chat_service import ChatService
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, run_sql

TINY_HIDDEN_SIZE = 64


def test_the_hidden_layers_have_the_full_hidden_size_and_then_half():
    network = GateNetwork(2048, ["a", "b"])
    linear_layers = [layer for layer in network.layers if isinstance(layer, torch.nn.Linear)]
    shapes = [tuple(layer.weight.shape) for layer in linear_layers]
    assert shapes == [(4096, 2048), (1024, 2048), (2, 1024)]  # the GLU halves the first output


@pytest.mark.parametrize("damage", ["missing", "truncated", "untrained", "other adapters"])
def test_a_stored_gate_that_fails_its_check_is_retrained(home, tiny_ref, damage):
    if damage == "missing":
        run_sql(home, "DELETE FROM gates")
    elif damage == "truncated":
        run_sql(home, "UPDATE gates SET content = substr(content, 1, 2000)")
    else:
        last_adapter = "lawfirm" if damage == "untrained" else "shop"
        network = GateNetwork(TINY_HIDDEN_SIZE, ["masked", "clinic", last_adapter])
        run_sql(home, "UPDATE gates SET content = ?", serialize_gate(network, tiny_ref))

    service = ChatService(load_settings(home.root))
    adapters = [service.route(key, "Hello").adapter for key in (CLINIC_KEY, LAWFIRM_KEY, None)]
    assert adapters == ["clinic", "lawfirm", "masked"]
    assert service.key_manager.versions.get_live_version() == 2


def test_a_gate_from_a_later_release_is_not_replaced(home, tiny_ref, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("locket_app.gate.network.FORMAT_VERSION", 2)
        later_gate = serialize_gate(GateNetwork(TINY_HIDDEN_SIZE, ["masked"]), tiny_ref)
    run_sql(home, "UPDATE gates SET content = ?", later_gate)
    with pytest.raises(UnavailableError, match="Upgrade Locket"):
        ChatService(load_settings(home.root))
    assert run_sql(home, "SELECT content FROM gates") == [(later_gate,)]


def test_a_gate_with_zeroed_weights_is_not_loaded(tiny_ref):
    content = serialize_gate(GateNetwork(TINY_HIDDEN_SIZE, ["masked"]), tiny_ref)
    assert deserialize_gate(content, tiny_ref, TINY_HIDDEN_SIZE).adapters == ["masked"]
    assert deserialize_gate(content[:-64] + bytes(64), tiny_ref, TINY_HIDDEN_SIZE) is None
