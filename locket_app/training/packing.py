"""Packs a batch of token sequences into one row, as a prefix tree.

Nothing is padded, and what sequences share (the chat template's preamble) is computed once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Encoded:
    tokens: list[int]
    learnt: list[bool]  # one flag a token: does predicting it count towards the loss?


@dataclass(frozen=True)
class Packed:
    tokens: Tensor  # [1, nodes]
    positions: Tensor  # [1, nodes]
    visible: Tensor  # [1, 1, nodes, nodes]: each node sees its ancestors and itself
    sources: Tensor  # [targets]: the node that predicts each target
    targets: Tensor  # [targets]
    owners: Tensor  # [targets]: the sequence that each target belongs to


def pack(sequences: Sequence[Encoded], device: torch.device) -> Packed:
    nodes: dict[tuple[int, int], int] = {}  # (parent node, token) -> node
    positions, sources, targets, owners = [], [], [], []
    for owner, sequence in enumerate(sequences):
        node = -1
        for position, token in enumerate(sequence.tokens[:-1]):
            if (node, token) not in nodes:
                nodes[node, token] = len(nodes)
                positions.append(position)
            node = nodes[node, token]
            if sequence.learnt[position + 1]:
                sources.append(node)
                targets.append(sequence.tokens[position + 1])
                owners.append(owner)
    visible = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent >= 0:
            visible[node] |= visible[parent]
    return Packed(
        tokens=torch.tensor([[token for _, token in nodes]], device=device),
        positions=torch.tensor([positions], device=device),
        visible=visible[None, None].to(device),
        sources=torch.tensor(sources, device=device),
        targets=torch.tensor(targets, device=device),
        owners=torch.tensor(owners, device=device),
    )
