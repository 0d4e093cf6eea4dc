"""Fixtures that give Locket an accelerator.

These tests run only with `--accelerator`, in a process of their own, because registering the
simulated device changes torch for good. A plain `pytest` runs them through `test_subprocess.py`.
"""

import gc
import os

import pytest
import torch

from locket_app.engine import device

# The dtype, and whether bitsandbytes' kernels are used. A Turing card has no bfloat16.
SIMULATED_KINDS = {
    "cuda-bfloat16": (torch.bfloat16, True),
    "cuda-float16": (torch.float16, True),
    "mps": (torch.bfloat16, False),
}


def pytest_configure(config):
    config.addinivalue_line("markers", "kinds(*names): the simulated kinds that a test runs on")


def pytest_ignore_collect(collection_path, config):
    is_launcher = collection_path.name == "test_subprocess.py"
    has_accelerator = config.getoption("accelerator") is not None
    return True if is_launcher == has_accelerator else None


def pytest_generate_tests(metafunc):
    """Run a test that takes `accelerator` on each simulated kind, or once on the real device."""
    if "accelerator" in metafunc.fixturenames:
        is_real = metafunc.config.getoption("accelerator") == "real"
        marker = metafunc.definition.get_closest_marker("kinds")
        kinds = marker.args if marker else list(SIMULATED_KINDS)
        metafunc.parametrize("accelerator", ["real"] if is_real else kinds, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def simulated_device(pytestconfig):
    """The simulated device, or None. It must be registered before the first backward pass."""
    if pytestconfig.getoption("accelerator") != "simulated":
        return None
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # or bitsandbytes would compile its CPU kernels
    from tests.accelerator.simulated_device import SimulatedDevice

    return SimulatedDevice()


@pytest.fixture(scope="session")
def frozen_heap(simulated_device, shared_home):
    """Hide the libraries' objects from the garbage collector, which these tests run often."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def plug_in(simulated_device, shared_home, frozen_heap, monkeypatch):
    """A function that makes a simulated device of some kind the machine's accelerator.

    It depends on `shared_home`, so that the home's gate is trained on the CPU first.
    """

    def plug_in_kind(kind):
        if simulated_device is None:
            pytest.skip("this test needs the simulated device")
        dtype, has_nf4_kernels = SIMULATED_KINDS[kind]
        gc.collect()  # frees the models of earlier tests
        simulated_device.reset()
        simulated_device.is_mps = kind == "mps"

        def find_accelerator(choice):
            if choice == "cpu":
                return None
            return simulated_device.make_profile(dtype, has_nf4_kernels=has_nf4_kernels)

        monkeypatch.setattr(device, "find_accelerator", find_accelerator)

    monkeypatch.setenv("LOCKET_DEVICE", "auto")
    return plug_in_kind


@pytest.fixture
def accelerator(request, plug_in):
    """The profile of an accelerator that works."""
    if request.param != "real":
        plug_in(request.param)
    profile = device.find_accelerator("auto")
    assert profile is not None, "torch finds no accelerator"
    return profile


@pytest.fixture
def gpu(plug_in, simulated_device):
    """A simulated CUDA device, whose memory and faults the test can set."""
    plug_in("cuda-bfloat16")
    return simulated_device
