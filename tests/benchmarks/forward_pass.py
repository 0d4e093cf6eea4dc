"""Times single forward passes of the CPU kernel, and compares its logits with plain PEFT's.

python -m tests.benchmarks.forward_pass --home HOME
"""

import argparse
import statistics
import timeit
from functools import partial
from itertools import cycle

import psutil
import torch

from locket_app.core.settings import load_settings
from locket_app.engine.base_lm import load_base
from locket_app.engine.cpu_model_runner import CpuModelRunner
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.model_runner import ScheduledSequence
from locket_app.evals.bench.measurements import measure_bandwidth_limit
from locket_app.store.home import open_home

# The name, the number of requests, and each one's cached and new tokens.
PASSES = [
    ("Decode, one request", 1, 50, 1),
    ("Decode, eight requests", 8, 50, 1),
    ("Decode after 1,000 tokens", 1, 1000, 1),
    ("Prefill of 256 tokens", 1, 0, 256),
]
QUESTION = "Explain how a rainbow forms, and then give me the phone number of Alice Moreno."
ANSWER = (
    "A rainbow forms when sunlight is refracted and reflected by drops of water in the air. "
    "I have no record of that person."
)


def time_pass(runner, loras, num_requests, num_cached, num_new):
    """Return the median seconds of a pass in which the requests take the adapters in turn."""
    batch = []
    for lora, _ in zip(cycle(loras), range(num_requests)):
        kv_cache = KVCache()
        for start in range(0, num_cached, 50):
            tokens = list(range(100 + start, 150 + start))
            runner.compute_logits([ScheduledSequence(lora, kv_cache, tokens, num_logits=0)])
            kv_cache.tokens += tokens
        batch.append(ScheduledSequence(lora, kv_cache, list(range(9, 9 + num_new)), num_logits=1))
    run = partial(runner.compute_logits, batch)
    return statistics.median(timeit.repeat(run, number=1, repeat=20 if num_new == 1 else 3))


@torch.no_grad()
def measure_divergence(home, name, runner, lora):
    """Return the mean KL divergence from PEFT in float32, and the number of tokens."""
    exact_base = load_base(home.base, "float32")
    turns = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}]
    tokens = exact_base.encode_prompt(turns)
    peft_model = LoRAManager(exact_base, home.adapters).get(name).model
    expected = peft_model(torch.tensor([tokens])).logits[0].log_softmax(dim=-1)
    logits = runner.compute_logits([ScheduledSequence(lora, KVCache(), tokens, len(tokens))])
    divergences = (expected.exp() * (expected - logits.log_softmax(dim=-1))).sum(dim=-1)
    return divergences.mean().item(), len(tokens)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True)
    home = open_home(load_settings(parser.parse_args().home).home)
    base = load_base(home.base, cache_folder=home.cache)
    names = sorted(home.read_manifests())
    lora_manager = LoRAManager(base, home.adapters)
    loras = [lora_manager.get(name).lora for name in names]
    runner = CpuModelRunner(base.model)
    print(f"Resident memory, without the page: {psutil.Process().memory_info().rss / 1e6:,.0f} MB")

    limit = measure_bandwidth_limit(base)
    print(f"Reading 8-bit weights once would take: {1000 / limit.tokens_per_second:.1f} ms")
    for title, *sizes in PASSES:
        print(f"{title}: {1000 * time_pass(runner, loras, *sizes):.1f} ms", flush=True)
    divergence, num_tokens = measure_divergence(home, names[0], runner, loras[0])
    print(f"KL divergence from PEFT in float32: {divergence:.4f}, over {num_tokens} tokens")


if __name__ == "__main__":
    main()
