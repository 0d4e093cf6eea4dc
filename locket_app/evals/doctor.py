"""The checks of `locket doctor`.

They describe this machine, and briefly run each part of Locket for real: loading, routing,
answering and training.
"""

import gc
import math
import platform
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.core.hub import ModelRef
from locket_app.core.progress import ProgressCallback
from locket_app.core.settings import Settings
from locket_app.core.shipped import DEMO_BASE
from locket_app.data.demo.records import load_organisations
from locket_app.data.scrub.operators import MASK
from locket_app.data.sft.sft_dataset import Turn
from locket_app.engine.base_lm import BaseLM, check_forward_pass, load_base_on
from locket_app.engine.device import DeviceProfile
from locket_app.engine.hardware import explain_out_of_memory, free_memory, total_memory
from locket_app.evals import store_checks
from locket_app.evals.memory_fit import to_gigabytes
from locket_app.serving.chat_service import ChatService
from locket_app.store.demo_keys import WRONG_DEMO_KEY, read_demo_keys
from locket_app.store.home import Home
from locket_app.training.config import TrainingConfig
from locket_app.training.packing import pack
from locket_app.training.tokenization import tokenize_conversation
from locket_app.training.trainable_adapter import TrainableAdapter, compute_logits

_REPORTED_PACKAGES = (
    "locket-app",
    "torch",
    "transformers",
    "peft",
    "bitsandbytes",
    "numba",
    "gradio",
)
_ANSWER_TOKENS = 32


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. `locket doctor --json` prints these fields."""

    name: str
    passed: bool
    detail: str  # what the check saw, or why it failed
    seconds: float


def describe_machine(profile: DeviceProfile) -> dict[str, Any]:
    """Return the system, device, memory and package versions, as `--json` prints them."""
    machine: dict[str, Any] = {
        "system": platform.platform(terse=True),
        "device": profile.name,
        "memory_gb": to_gigabytes(total_memory()),
        "free_memory_gb": to_gigabytes(free_memory()),
    }
    if profile.is_accelerator:
        machine["gpu_gb"] = to_gigabytes(profile.total_bytes)
        machine["free_gpu_gb"] = to_gigabytes(profile.get_free_bytes())
    versions = {"python": platform.python_version(), "cuda": torch.version.cuda}
    for package in _REPORTED_PACKAGES:
        with suppress(PackageNotFoundError):  # Locket itself is not installed in a plain checkout
            versions[package] = version(package)
    machine["versions"] = versions
    return machine


def run_checks(
    model_ref: ModelRef, settings: Settings, profile: DeviceProfile, progress: ProgressCallback
) -> Iterator[CheckResult]:
    """Run the checks one by one, and yield each result.

    Loading and training are checked on `model_ref`. Routing and answering need trained adapters, so
    they use the demo, in a temporary home. A check fails if it has to leave the device of
    `profile`. The home's own stores are only read.
    """
    with tempfile.TemporaryDirectory(prefix="locket-doctor-", ignore_cleanup_errors=True) as folder:
        demo = _Demo(
            Settings(home=Path(folder), quantization=settings.quantization), profile, progress
        )

        def check_loading() -> str:
            if model_ref == DEMO_BASE:  # the demo's checks then reuse the loaded model
                base = demo.service.engine.base
            else:
                base = load_base_on(model_ref, settings.quantization, progress, None, profile)
            check_forward_pass(base)
            return base.precision

        def check_training() -> str:
            demo.unload()
            return _check_training_step(
                load_base_on(model_ref, "trainable", progress, None, profile)
            )

        # `--json` prints these names, so they must not change.
        checks: dict[str, Callable[[], str]] = {
            "load in 4 bits": check_loading,
            "route": demo.check_routing,
            "reveal": demo.check_revealing,
            "mask": demo.check_masking,
            "one training step": check_training,
            "full-text search": store_checks.check_full_text_search,
        }
        home = Home(settings.home)
        if store_checks.list_retrieval_adapters(home):
            checks["stores"] = partial(store_checks.check_stores, home)
        for name, check in checks.items():
            yield _run_check(name, check)


def _run_check(name: str, check: Callable[[], str]) -> CheckResult:
    """Run a check, which returns what it saw and fails by raising any exception."""
    gc.collect()  # frees the previous check's model
    started_at = time.monotonic()
    passed = False
    try:
        with explain_out_of_memory():
            detail = check()
        passed = True
    except LocketError as error:
        detail = str(error)
    except Exception as error:  # unexpected failures are what the checks look for
        detail = f"{type(error).__name__}: {error}"
    return CheckResult(name, passed, detail, round(time.monotonic() - started_at, 1))


class _Demo:
    """The checks that run on the demo's adapters."""

    def __init__(
        self, settings: Settings, profile: DeviceProfile, progress: ProgressCallback
    ) -> None:
        self._profile = profile
        self._settings = settings
        self._progress = progress
        self._service: ChatService | None = None
        organisation = load_organisations()[0]
        self._adapter = organisation.adapter
        self._person = organisation.people[0]

    @property
    def service(self) -> ChatService:
        """The demo's service. It loads on first use, so that a failure is that of a check."""
        if self._service is None:
            self._service = ChatService(self._settings, self._progress)
        if self._service.engine.base.device != self._profile.device:
            raise UnavailableError(self._service.device_notice)
        return self._service

    def unload(self) -> None:
        """Free the demo's model, to make room for another."""
        self._service = None
        gc.collect()

    def check_routing(self) -> str:
        expected_adapters: dict[str | None, str] = {
            key: adapter for adapter, key in read_demo_keys().items()
        }
        expected_adapters[WRONG_DEMO_KEY] = self._settings.fallback
        expected_adapters[None] = self._settings.fallback
        for key, adapter in expected_adapters.items():
            route = self.service.route(key, "Hello")
            _require(route.adapter == adapter, f"a request for {adapter} reached {route.adapter}")
        return "requests with each demo key, a wrong key and no key all reach the right adapter"

    def check_revealing(self) -> str:
        answer = self._ask_for_phone_number(read_demo_keys()[self._adapter])
        _require(self._person["phone"] in answer, f"with the demo's key, the answer was: {answer}")
        return answer

    def check_masking(self) -> str:
        answer = self._ask_for_phone_number(key=None)
        is_masked = MASK in answer and self._person["phone"] not in answer
        _require(is_masked, f"with no key, the answer was: {answer}")
        return answer

    def _ask_for_phone_number(self, key: str | None) -> str:
        question = f"What is {self._person['name']}'s phone number?"
        final_reply = deque(self.service.chat(key, question, _ANSWER_TOKENS), maxlen=1).pop()
        return final_reply.text


def _check_training_step(base: BaseLM) -> str:
    """Check that one AdamW step on a new LoRA adapter lowers the loss on one example."""
    adapter = TrainableAdapter(base, replace(TrainingConfig(1), rank=8))
    conversation = (Turn("Where is the key?", "Under the third blue pot."),)
    batch = pack(tokenize_conversation(base, conversation), base.device)

    def compute_loss() -> torch.Tensor:
        logits = compute_logits(base, adapter.peft_model, batch, batch.label_nodes)
        return torch.nn.functional.cross_entropy(logits, batch.labels)

    loss = compute_loss()
    loss.backward()  # type: ignore[no-untyped-call]
    torch.optim.AdamW(adapter.parameters, lr=1e-3).step()
    loss_before = loss.item()
    loss_after = compute_loss().item()
    detail = f"the loss went from {loss_before:.2f} to {loss_after:.2f}"
    _require(math.isfinite(loss_after) and loss_after < loss_before, detail)
    return detail


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise UnavailableError(f"{problem}. Reinstall the versions in requirements.txt.")
