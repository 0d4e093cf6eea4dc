"""Penalises repeated tokens: as OpenAI does if a caller asks, and by n-grams on the page.

A small model's greedy decoding often ends in a loop. A penalty on every earlier token would also
change phone numbers, email addresses and `[MASK]`. So the page's penalty counts only the output's
trigrams whose last token begins a word.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from locket_app.engine.decoding import LogitsProcessor
from locket_app.engine.generation import SamplingParams

PENALTY_PER_REPEAT = 2.0  # in logits
_WORD_START = re.compile("[Ġ▁][A-Za-z]")  # byte-level BPE and SentencePiece each mark a space


def make_logits_processor(params: SamplingParams, tokenizer: Any) -> LogitsProcessor | None:
    """Return a function that applies the penalties of `params`, if it has any."""
    if not (params.penalize_repeats or params.frequency_penalty or params.presence_penalty):
        return None

    def apply_penalties(logits: Tensor, output_tokens: Sequence[int]) -> None:
        if params.penalize_repeats:
            _penalize_repeats(logits, output_tokens, tokenizer)
        if params.frequency_penalty or params.presence_penalty:
            output = torch.tensor(output_tokens, dtype=torch.long, device=logits.device)
            tokens, counts = output.unique(return_counts=True)  # type: ignore[no-untyped-call]
            logits[tokens] -= params.frequency_penalty * counts + params.presence_penalty

    return apply_penalties


def _penalize_repeats(logits: Tensor, output_tokens: Sequence[int], tokenizer: Any) -> None:
    """Lower a word's logit in place, once for each time that it followed the last two tokens.

    logits: [vocab_size]
    """
    last_two = tuple(output_tokens[-2:])
    trigrams = zip(output_tokens, output_tokens[1:], output_tokens[2:], strict=False)
    repeats = [
        third
        for first, second, third in trigrams
        if (first, second) == last_two
        and _WORD_START.match(tokenizer.convert_ids_to_tokens(third) or "")
    ]
    if repeats:
        indices = torch.tensor(repeats, device=logits.device)
        logits.index_add_(0, indices, logits.new_full([len(repeats)], -PENALTY_PER_REPEAT))
