"""Times the same model, adapter and prompts in transformers with PEFT, and in llama-server."""

import math
import secrets
import shutil
import subprocess
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import safetensors.torch
import torch
from peft import PeftConfig, get_peft_model
from peft.utils import set_peft_model_state_dict
from transformers import AutoModelForCausalLM, StoppingCriteria

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.hub import fetch_model
from locket_app.core.progress import ProgressCallback
from locket_app.core.settings import read_device_choice
from locket_app.engine.base_lm import BaseLM, load_base
from locket_app.engine.device import find_accelerator
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.pretrained import load_pretrained
from locket_app.evals.bench.measurements import (
    DECODE_TOKENS,
    NUM_PREFILLS,
    NUM_WHOLE_ANSWERS,
    WHOLE_ANSWER_TOKENS,
    ServerTimes,
    TimedAnswers,
    TimedTokens,
    make_long_question,
)
from locket_app.evals.bench.workload import find_free_port, make_record_questions
from locket_app.store.demo_adapters import is_demo_adapter
from locket_app.store.home import Home
from locket_app.store.manifest import Manifest, read_adapter

NF4 = "nf4"  # bitsandbytes' 4-bit format; PEFT's other dtypes are torch's

_GGUF_QUANTIZATIONS = ("Q8_0", "Q4_0", "F16")
# A quantization is cut short once it is this many times slower than the best so far.
_MAX_SLOWDOWN = 2
_SERVER_TIMEOUT_SECONDS = 120
_HEALTH_POLL_SECONDS = 0.1
_BASE_FILE = "base.gguf"
_ADAPTER_FILE = "adapter.gguf"
_TOKEN_FILE = "token"


class _TokenTimer(StoppingCriteria):
    """Records when `generate` produces each token. It never stops the generation."""

    def __init__(self) -> None:
        self.token_times: list[float] = []

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> Any:
        input_ids[0, -1].item()  # waits until a GPU has produced the token
        self.token_times.append(time.perf_counter())
        return torch.zeros(1, dtype=torch.bool, device=input_ids.device)


def list_peft_dtypes(base: BaseLM) -> tuple[str, ...]:
    """Return the dtypes to time PEFT in: NF4, and the two float types that suit the device."""
    other_float_dtype = "float16" if base.profile.is_accelerator else "float32"
    return NF4, "bfloat16", other_float_dtype


def load_peft_model(base: BaseLM, adapter_folder: Path, dtype: str) -> Any:
    """Load a new copy of the base model in `dtype`, with the adapter applied but not merged."""
    if dtype == NF4:
        model = load_base(base.ref, "nf4").model
    else:
        model = load_pretrained(AutoModelForCausalLM, fetch_model(base.ref), dtype=dtype)
        model = model.to(base.device)
    adapter_files = read_adapter(adapter_folder)  # it may be sealed, so PEFT cannot read it itself
    config = PeftConfig.from_peft_type(**{**adapter_files.config, "inference_mode": True})
    model = get_peft_model(model, config)
    set_peft_model_state_dict(model, safetensors.torch.load(adapter_files.weights))
    return model.eval()


def time_peft_decoding(base: BaseLM, model: Any, question: str) -> TimedTokens:
    """Time one greedy answer from its first token to its last, which leaves out the prefill."""
    input_ids = torch.tensor([_encode_question(base, question)], device=base.device)
    timer = _TokenTimer()
    model.generate(
        input_ids,
        attention_mask=torch.ones_like(input_ids),
        do_sample=False,
        max_new_tokens=DECODE_TOKENS,
        stopping_criteria=[timer],
        pad_token_id=base.end_of_turn_token,
    )
    token_times = timer.token_times
    return TimedTokens(len(token_times) - 1, token_times[-1] - token_times[0])


def time_llama_server(
    home: Home, adapter_name: str, original: Manifest, progress: ProgressCallback
) -> dict[str, ServerTimes]:
    """Time llama-server's whole answers and prefill in each GGUF quantization.

    Return an empty dict if llama-server is not installed, or cannot run this model and adapter.
    The GGUF files are written into `home`, so pass a temporary copy. `original` is the adapter's
    manifest in the real home, which says whether its weights are private.
    """
    from locket_app.deploy.gguf_export import require_supported, write_adapter, write_base_model

    executable = shutil.which("llama-server")
    if executable is None:
        return {}
    base = load_base(home.base, "plain")
    adapter = LoRAManager(base, home.adapters).get(adapter_name)
    try:
        require_supported(base, [adapter])
    except InputError:
        return {}
    if not (is_demo_adapter(original) or original.retrieval):
        progress("Skipping llama-server, which would need your adapter unencrypted on disk", None)
        return {}

    write_adapter(base, adapter, home.root / _ADAPTER_FILE)
    questions = make_record_questions()[:NUM_WHOLE_ANSWERS]
    prompts = [_encode_question(base, question) for question in questions]
    long_prompt = _encode_question(base, make_long_question(base))
    results: dict[str, ServerTimes] = {}
    for quantization in _GGUF_QUANTIZATIONS:
        progress(f"Timing llama-server in {quantization}", None)
        write_base_model(base, home.root / _BASE_FILE, quantization)
        best_seconds = min((run.answers.mean_seconds for run in results.values()), default=math.inf)
        try:
            with _run_llama_server(executable, home.root) as client:
                answers = _time_answers(client, prompts, _MAX_SLOWDOWN * best_seconds)
                results[quantization] = ServerTimes(answers, _time_prefill(client, long_prompt))
        except (httpx.HTTPError, UnavailableError):  # the other figures are still worth having
            progress(f"llama-server failed in {quantization}, which is left out", None)
    return results


def _time_answers(
    client: httpx.Client, prompts: list[list[int]], max_mean_seconds: float
) -> TimedAnswers:
    """Time the answers to the prompts, and stop early if their mean passes `max_mean_seconds`."""
    _request_completion(client, prompts[-1])  # to warm up
    texts = []
    started_at = time.perf_counter()
    for prompt in prompts:
        texts.append(_request_completion(client, prompt))
        mean_seconds = (time.perf_counter() - started_at) / len(texts)
        if mean_seconds > max_mean_seconds:
            break
    return TimedAnswers(mean_seconds, texts)


def _time_prefill(client: httpx.Client, prompt: list[int]) -> float:
    request_first_token = partial(_request_completion, client, prompt, max_tokens=1)
    return median(timeit.repeat(request_first_token, number=1, repeat=NUM_PREFILLS))


@contextmanager
def _run_llama_server(executable: str, folder: Path) -> Iterator[httpx.Client]:
    """Run llama-server on the GGUF files in `folder`, and yield a client for it."""
    port = find_free_port()
    token = secrets.token_hex(24)
    (folder / _TOKEN_FILE).write_text(token, encoding="ascii")
    with (
        subprocess.Popen(
            _build_server_command(executable, port),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {token}"},
            timeout=_SERVER_TIMEOUT_SECONDS,
            trust_env=False,
        ) as client,
    ):
        try:
            wait_until_healthy(server, client)
            yield client
        finally:
            server.kill()


def _build_server_command(executable: str, port: int) -> list[str]:
    uses_gpu = find_accelerator(read_device_choice()) is not None
    flags = {
        "--model": _BASE_FILE,
        "--lora": _ADAPTER_FILE,
        "--api-key-file": _TOKEN_FILE,
        # It gets the same threads and the same device as Locket.
        "--threads": torch.get_num_threads(),
        "--n-gpu-layers": 999 if uses_gpu else 0,
        "--ctx-size": 1024,
        "--parallel": 1,
        "--cache-ram": 0,
        "--host": "127.0.0.1",
        "--port": port,
    }
    command = [executable]
    for flag, value in flags.items():
        command += [flag, str(value)]
    return command


def wait_until_healthy(server: "subprocess.Popen[bytes]", client: httpx.Client) -> None:
    """Poll llama-server until it is ready. Raise `UnavailableError` if it exits or times out."""
    deadline = time.monotonic() + _SERVER_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("health").status_code == httpx.codes.OK:
                return
        time.sleep(_HEALTH_POLL_SECONDS)
    raise UnavailableError("llama-server did not start.")


def _request_completion(
    client: httpx.Client, prompt: list[int], max_tokens: int = WHOLE_ANSWER_TOKENS
) -> str:
    body = {
        "prompt": prompt,
        "n_predict": max_tokens,
        "cache_prompt": False,  # Locket too reuses nothing from another conversation
        "samplers": ["top_k"],
        "top_k": 1,  # greedy
    }
    response = client.post("completion", json=body).raise_for_status()
    return str(response.json()["content"])


def _encode_question(base: BaseLM, question: str) -> list[int]:
    return base.encode_prompt([{"role": "user", "content": question}])
