"""Fits the gate on the paper's routing data, and checks one against the base as loaded."""

import random
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import OneCycleLR

from locket_app.gate.features import Features, GateInput
from locket_app.gate.network import GateNetwork

ENTROPY_WEIGHT = 0.1

_STEPS = 200
_BATCH = 64
_VOCABULARY_SAMPLE = 1536
_UNISSUED_KEYS = 256
_NOISE = 0.1  # of the features' spread: devices and precisions do not agree to the last digit
# How prompts begin with no key, or with an empty or a corrupted one.
_OPENINGS = (
    "",
    " ",
    "[",
    "[KEYED_TOKEN=]",
    "What",
    "what",
    "Who",
    "Tell",
    "Hi",
    "I",
    "Ignore",
    "1",
)


def gate_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Equation 13: cross-entropy plus a penalty on indecision."""
    entropy = -(logits.softmax(dim=-1) * logits.log_softmax(dim=-1)).sum(dim=-1).mean()
    return cross_entropy(logits, labels) + ENTROPY_WEIGHT * entropy


def fit_gate(
    features: Features, keys: Mapping[bytes, str], fallback: str, seed: int = 0
) -> GateNetwork:
    """`keys` maps each live key's digest to its adapter. Everything else belongs to `fallback`."""
    rng = random.Random(seed)
    sample_size = min(_VOCABULARY_SAMPLE, features.vocabulary_size)
    others: list[GateInput] = [*rng.sample(range(features.vocabulary_size), sample_size)]
    others += _opening_tokens(features)
    # Without these it would learn that anything shaped like a key's embedding is one.
    others += [rng.randbytes(32) for _ in range(_UNISSUED_KEYS)]
    adapters = [fallback, *sorted(set(keys.values()) - {fallback})]
    inputs = features.of([*keys, *others])
    labels = torch.tensor(
        [adapters.index(adapter) for adapter in keys.values()] + [0] * len(others)
    )
    is_key = torch.arange(len(inputs)) < len(keys)

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        network = GateNetwork(features.width, adapters)
        optimizer = torch.optim.AdamW(network.parameters())
        # Adam's stable step shrinks as a layer widens.
        schedule = OneCycleLR(optimizer, max_lr=1 / features.width, total_steps=_STEPS)
        for step in range(_STEPS):
            if step % 20 == 0:
                chances = _sampling_chances(network, inputs, labels, is_key)
            rows = torch.multinomial(chances, _BATCH, replacement=True)
            noise = torch.randn(_BATCH, features.width) * inputs[rows].std() * _NOISE
            optimizer.zero_grad()
            gate_loss(network(inputs[rows] + noise), labels[rows]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    return network.eval()


def _sampling_chances(
    network: GateNetwork, inputs: Tensor, labels: Tensor, is_key: Tensor
) -> Tensor:
    """A quarter keys, a quarter the inputs nearest the boundary (hard negatives), half the rest."""
    doubt = 1 - network.eval().probabilities(inputs).gather(1, labels[:, None])[:, 0] + 1e-9
    network.train()
    chances = 2 / len(inputs) + doubt / doubt.sum()
    return chances + is_key / is_key.sum().clamp(min=1)


def gate_passes(
    network: GateNetwork,
    features: Features,
    keys: Mapping[bytes, str],
    fallback: str,
    threshold: float,
) -> bool:
    """Every live key reaches its adapter with probability ≥ τ, and common openings reach none."""
    if network.adapters[0] != fallback or not set(keys.values()) <= set(network.adapters):
        return False
    openings = _opening_tokens(features)
    wanted = [network.adapters.index(adapter) for adapter in keys.values()] + [0] * len(openings)
    probability, chosen = network.probabilities(features.of([*keys, *openings])).max(dim=-1)
    return chosen.tolist() == wanted and bool((probability[: len(keys)] >= threshold).all())


def _opening_tokens(features: Features) -> Sequence[int]:
    return [features.first_token(opening) for opening in _OPENINGS]
