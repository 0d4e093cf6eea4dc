"""Tokenises conversations, each prompt exactly as it is served, and splits up large batches."""

import re
from collections.abc import Iterator, Sequence

from locket_app.core.messages import Message
from locket_app.data.sft.sft_dataset import Conversation
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.device import get_batch_limits
from locket_app.training.packing import PackedBatch, TokenizedSequence, pack


def list_prompt_messages(conversation: Conversation) -> list[Message]:
    """Return the messages that the last turn answers. A later turn's system message is dropped."""
    messages: list[Message] = []
    if conversation[0].system:
        messages.append({"role": "system", "content": conversation[0].system})
    for turn in conversation:
        messages.append({"role": "user", "content": turn.question})
        messages.append({"role": "assistant", "content": turn.answer})
    return messages[:-1]


def tokenize_last_turn(
    base: BaseLM, conversation: Conversation, unscored: re.Pattern[str] | None = None
) -> TokenizedSequence:
    """Return the whole conversation's tokens, with the loss on its last answer alone."""
    turn = conversation[-1]
    prompt = base.encode_prompt(list_prompt_messages(conversation))
    (sequence,) = tokenize_answers(base, prompt, [turn.answer], [turn.given], unscored)
    if not turn.finished:
        return sequence
    return TokenizedSequence(
        [*sequence.tokens, base.end_of_turn_token], [*sequence.loss_mask, True]
    )


def tokenize_conversation(
    base: BaseLM, conversation: Conversation, unscored: re.Pattern[str] | None = None
) -> list[TokenizedSequence]:
    """Return one sequence for each turn, with the loss on that turn's answer alone.

    Each sequence repeats the earlier turns in its prompt. Packing merges those repeats.
    """
    lengths = range(1, len(conversation) + 1)
    return [tokenize_last_turn(base, conversation[:length], unscored) for length in lengths]


def tokenize_answers(
    base: BaseLM,
    prompt: list[int],
    answers: Sequence[str],
    context_lengths: Sequence[int],
    unscored: re.Pattern[str] | None = None,
) -> list[TokenizedSequence]:
    """Return one sequence for each answer: the prompt and then the answer, with no end of turn.

    `context_lengths` says how many characters at the start of each answer are only context. They
    are left out of the loss, like the prompt. So is each token that overlaps a match of `unscored`.
    """
    encodings = base.tokenizer(
        list(answers),
        add_special_tokens=False,
        split_special_tokens=True,  # a control token in the data is plain text
        return_offsets_mapping=True,
    )
    prompt_mask = [False] * len(prompt)
    sequences = []
    for answer, tokens, offsets, context_length in zip(
        answers, encodings["input_ids"], encodings["offset_mapping"], context_lengths, strict=True
    ):
        answer_mask = [token_end > context_length for _, token_end in offsets]
        for match in unscored.finditer(answer) if unscored else ():
            for index, (token_start, token_end) in enumerate(offsets):
                if token_start < match.end() and token_end > match.start():
                    answer_mask[index] = False
        sequences.append(TokenizedSequence(prompt + tokens, prompt_mask + answer_mask))
    return sequences


def split_into_micro_batches(
    base: BaseLM, sequences: Sequence[TokenizedSequence], max_tokens: int
) -> Iterator[list[int]]:
    """Split the sequences into micro-batches for one forward pass each, and yield their indices.

    `max_tokens` is how many fit in memory. A longer sequence gets a pass of its own.
    A sequence with no loss token is left out.
    """
    token_budget = get_batch_limits(base.device).micro_batch_tokens
    indices: list[int] = []
    packed_tokens = 0
    for index, sequence in enumerate(sequences):
        if not any(sequence.loss_mask):
            continue
        previous_tokens = sequences[indices[-1]].tokens if indices else []
        new_tokens = _count_new_tokens(sequence.tokens, previous_tokens)
        # A short branch may exceed the budget, since another pass would compute its prefix again.
        is_short_branch = new_tokens < len(sequence.tokens) / 3
        limit = 2 * token_budget + len(sequence.tokens) if is_short_branch else token_budget
        if indices and packed_tokens + new_tokens > min(limit, max_tokens):
            yield indices
            indices = []
            packed_tokens = 0
            new_tokens = len(sequence.tokens)
        indices.append(index)
        packed_tokens += new_tokens
    if indices:
        yield indices


def pack_micro_batches(
    base: BaseLM, sequences: Sequence[TokenizedSequence], max_tokens: int
) -> Iterator[PackedBatch]:
    """Split the sequences into micro-batches, and yield each as a prefix tree."""
    for indices in split_into_micro_batches(base, sequences, max_tokens):
        yield pack([sequences[index] for index in indices], base.device)


def _count_new_tokens(tokens: Sequence[int], previous_tokens: Sequence[int]) -> int:
    """Return how many of `tokens` come after the prefix that they share with `previous_tokens`."""
    shared_count = 0
    for token, previous_token in zip(tokens, previous_tokens, strict=False):
        if token != previous_token:
            break
        shared_count += 1
    return len(tokens) - shared_count
