"""Runs every measurement and baseline of the benchmark, on a temporary copy of the home."""

from functools import partial
from typing import Any

from locket_app.core.hub import fetch_model
from locket_app.core.progress import ProgressCallback
from locket_app.core.settings import Settings
from locket_app.evals.bench import baselines, measurements
from locket_app.evals.bench.results import BenchResults, DecodeSpeeds
from locket_app.evals.bench.startup import measure_startup, time_imports
from locket_app.evals.bench.workload import BenchClient, copy_home_temporarily
from locket_app.serving.chat_service import ChatService
from locket_app.store.home import Home

_NUM_EXTRA_ADAPTERS = 50  # copies that are loaded to measure the memory that one adapter takes


def run_bench(
    home: Home, settings: Settings, progress: ProgressCallback, worker_module: str
) -> dict[str, Any]:
    """Run the benchmark, and return its results as `locket bench --json` prints them.

    `worker_module` names the module that starts the server in a child process.
    """
    fetch_model(home.base, progress)  # a download must not count as start-up time
    manifests = home.read_manifests()
    if any(manifest.retrieval for manifest in manifests.values()):
        progress("Retrieval adapters are timed as their reader, without a search", None)
    with copy_home_temporarily(home) as home_copy:
        settings = settings.model_copy(update={"home": home_copy.root, "server": "built-in"})

        # Start-up is measured first, while this process is still small and idle.
        progress("Timing the server's start, without its caches and then with them", None)
        first_start = measure_startup(settings, 0, worker_module)
        import_seconds = time_imports()
        later_start = measure_startup(settings, _NUM_EXTRA_ADAPTERS, worker_module)

        client = BenchClient(ChatService(settings, progress))
        engine = client.service.engine
        _warm_up(client)
        progress("Timing the first token", None)
        first_token = measurements.measure_first_token(client)
        last_turn_ratio = measurements.measure_last_turn_ratio(client)
        progress("Timing throughput with one client and with eight", None)
        throughput = measurements.measure_throughput(client)
        bandwidth_limit = engine.run(partial(measurements.measure_bandwidth_limit, engine.base))
        decode_speeds = _compare_decode_speeds(client, progress)
        locket_times = measurements.ServerTimes(
            measurements.time_whole_answers(client), measurements.time_prefill(client)
        )
        original = manifests[client.main_adapter]
        llama_times = baselines.time_llama_server(
            home_copy, client.main_adapter, original, progress
        )

    results = BenchResults(
        base_name=engine.base.ref.name,
        adapter_name=client.main_adapter,
        device_name=engine.base.profile.name,
        precision=engine.base.precision,
        decode_speeds=decode_speeds,
        bandwidth_limit=bandwidth_limit,
        locket_times=locket_times,
        llama_times=llama_times,
        first_token=first_token,
        last_turn_ratio=last_turn_ratio,
        throughput=throughput,
        first_start=first_start,
        later_start=later_start,
        import_seconds=import_seconds,
    )
    return results.to_json()


def _warm_up(client: BenchClient) -> None:
    """Load every adapter, and fill the gate's feature cache for its key."""
    for adapter in client.adapters:
        client.ask(adapter, "What is new?", max_tokens=4)


def _compare_decode_speeds(client: BenchClient, progress: ProgressCallback) -> DecodeSpeeds:
    """Time Locket and PEFT in turns, so that a slow spell of the machine hits both."""
    engine = client.service.engine
    base = engine.base
    speculative_runs = []
    plain_runs = []
    peft_speeds = {}
    for dtype in baselines.list_peft_dtypes(base):
        progress(f"Timing decoding in Locket, and in transformers with PEFT in {dtype}", None)
        # PEFT runs on the engine's thread too, because that thread has the cores to itself.
        model = engine.run(
            partial(baselines.load_peft_model, base, client.main_adapter_folder, dtype)
        )
        peft_runs = []
        for question in measurements.DECODE_QUESTIONS:
            speculative_runs.append(measurements.time_decoding(client, question, speculative=True))
            peft_runs.append(
                engine.run(partial(baselines.time_peft_decoding, base, model, question))
            )
            plain_runs.append(measurements.time_decoding(client, question, speculative=False))
        peft_speeds[dtype] = measurements.compute_tokens_per_second(peft_runs)
        del model  # before the next one is loaded

    peft_nf4_speed = peft_speeds.pop(baselines.NF4)
    return DecodeSpeeds(
        locket=measurements.compute_tokens_per_second(speculative_runs),
        locket_without_speculation=measurements.compute_tokens_per_second(plain_runs),
        peft_nf4=peft_nf4_speed,
        peft_by_float_dtype=peft_speeds,
    )
