"""Turns conversations into tokens, with each prompt exactly as it is served."""

from collections.abc import Iterator, Sequence

from locket_app.engine.base import Base
from locket_app.lessons.lesson import Conversation
from locket_app.messages import Message
from locket_app.training.packing import Encoded

_TOKENS_A_PASS = {"cpu": 400, "cuda": 4096}  # attention over a packed row is quadratic


def encode(base: Base, conversation: Conversation) -> list[Encoded]:
    """One sequence a turn. Packing merges what they share."""
    messages: list[Message] = []
    sequences = []
    for turn in conversation:
        if turn.system:
            messages.append({"role": "system", "content": turn.system})
        messages.append({"role": "user", "content": turn.question})
        prompt = base.encode_prompt(messages)
        answer = base.tokenizer(
            turn.answer,
            add_special_tokens=False,
            split_special_tokens=True,  # a control token in the data is text
            return_offsets_mapping=True,
        )
        end = [base.end_of_turn] * turn.finished
        learnt = [stop > turn.given for _, stop in answer["offset_mapping"]] + [True] * len(end)
        sequences.append(
            Encoded(prompt + answer["input_ids"] + end, [False] * len(prompt) + learnt)
        )
        messages.append({"role": "assistant", "content": turn.answer})
    return sequences


def passes(base: Base, sequences: Sequence[Encoded]) -> Iterator[list[int]]:
    """The indices of the sequences for each forward pass. Those with nothing to learn are out."""
    group: list[int] = []
    size = 0
    for index, sequence in enumerate(sequences):
        if not any(sequence.learnt):
            continue
        before = sequences[group[-1]].tokens if group else []
        pairs = zip(sequence.tokens, before, strict=False)
        shared = next((at for at, (a, b) in enumerate(pairs) if a != b), len(before))
        added = max(0, len(sequence.tokens) - shared)
        is_branch = added < len(sequence.tokens) / 3  # in another pass, its stem would be run again
        if group and size + added > _TOKENS_A_PASS[base.device.type] * (2 if is_branch else 1):
            yield group
            group, size, added = [], 0, len(sequence.tokens)
        group.append(index)
        size += added
    if group:
        yield group
