"""An accelerator that fails its check is left for the CPU, and the user is told why."""

import pytest
import torch

from locket_app.cli.main import main
from locket_app.core.errors import UnavailableError
from locket_app.core.settings import load_settings
from locket_app.engine.base_lm import load_base
from locket_app.gate import trainer
from locket_app.serving.chat_service import ChatService
from tests.tiny import CLINIC_KEY, final_reply


def has_no_kernels(operation, result):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")


def has_no_nf4_kernel(operation, result):
    if operation == "quantize_4bit":
        raise RuntimeError("bitsandbytes was not compiled for this card")


def fills_up_while_quantising(operation, result):
    if operation == "quantize_4bit":
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")


def overflows(operation, result):
    if operation == "gemm_4bit":
        result.fill_(torch.inf)


def fails_in_the_gate(operation, result):
    if operation.startswith("eye"):  # only the gate's attention mask is made this way
        raise RuntimeError("an illegal memory access was encountered")


FAULTS = {
    has_no_kernels: "no kernel image",
    has_no_nf4_kernel: "not compiled for this card",
    fills_up_while_quantising: "The GPU ran out of memory",
    overflows: "infinite, NaN or constant",
    fails_in_the_gate: "illegal memory access",
}


def assert_serves_on_the_cpu(service, cause):
    assert service.engine.base.device.type == "cpu"
    assert "runs on the CPU" in service.device_notice
    assert cause in service.device_notice
    assert "damaged" not in service.device_notice
    assert final_reply(service.chat(CLINIC_KEY, "Hi", 2)).route.adapter == "clinic"
    assert service.route(None, "Hi").adapter == "masked"


@pytest.mark.parametrize("fault", FAULTS)
def test_the_service_starts_on_the_cpu_and_frees_the_device(gpu, home, fault):
    allocated_before = gpu.allocated_bytes
    gpu.fault = fault
    service = ChatService(load_settings(home.root))
    assert_serves_on_the_cpu(service, FAULTS[fault])
    assert gpu.allocated_bytes <= allocated_before
    assert len(service.key_manager.versions.list_all()) == 1


def test_a_device_on_which_the_gate_cannot_route_is_left(gpu, home, monkeypatch):
    def gives_every_input_the_same_feature(operation, result):
        if operation == "rsqrt" and result.shape[1] != prompt_length:
            result.zero_()

    question = [{"role": "user", "content": "Hello"}]
    prompt_length = len(load_base(home.base).encode_prompt(question))
    monkeypatch.setattr(trainer, "_MAX_ROUNDS", 1)
    gpu.fault = gives_every_input_the_same_feature
    service = ChatService(load_settings(home.root))
    assert_serves_on_the_cpu(service, "The GPU failed its check")
    assert len(service.key_manager.versions.list_all()) == 1


def test_a_device_that_is_full_is_left(gpu, home):
    gpu.capacity_bytes = gpu.allocated_bytes + 20_000
    assert_serves_on_the_cpu(ChatService(load_settings(home.root)), "ran out of memory")


def test_the_terminal_says_why_and_the_device_flag_skips_the_gpu(gpu, home, capsys):
    gpu.fault = has_no_kernels
    route = ["route", "--home", str(home.root)]
    assert main(route) == 0
    assert "no kernel image" in capsys.readouterr().err
    assert main([*route, "--device", "cpu"]) == 0
    assert "GPU" not in capsys.readouterr().err


def test_a_job_trains_on_the_cpu_and_says_why(gpu, home, people, capsys, short_training):
    gpu.fault = overflows
    train = ["train", str(people), "--name", "shop", "--policy", "reveal", "--steps", "4"]
    assert main([*train, "--home", str(home.root)]) == 0
    assert "infinite, NaN or constant" in capsys.readouterr().err
    assert "shop" in home.read_manifests()


def test_a_fault_that_is_not_the_devices_is_raised(gpu, home):
    (home.adapters / "masked" / "adapter_model.safetensors").write_bytes(b"damaged")
    with pytest.raises(UnavailableError, match="masked") as raised:
        ChatService(load_settings(home.root))
    assert "GPU" not in str(raised.value)
