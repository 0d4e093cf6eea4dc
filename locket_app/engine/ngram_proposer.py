"""Proposes draft tokens for speculative decoding, by n-gram prompt lookup.

An answer often repeats part of the question, so what followed the same tokens earlier is a good
draft. The model verifies it in the pass that makes the next token, so a wrong one changes nothing.
"""

from collections.abc import Sequence

_MIN_NGRAM_SIZE = 2  # what followed one token alone is right too rarely to pay for its time
_MAX_NGRAM_SIZE = 4


def propose_draft_tokens(context: Sequence[int], max_draft_tokens: int) -> list[int]:
    """Return the tokens that followed an earlier occurrence of the context's last tokens.

    The longest match wins, and among equally long ones the latest.
    """
    if max_draft_tokens < 1:
        return []
    last = len(context) - 1
    best_size = 0
    draft_start = 0
    for position in range(last):
        if context[position] != context[last]:
            continue
        size = 1
        max_size = min(_MAX_NGRAM_SIZE, position + 1)
        while size < max_size and context[position - size] == context[last - size]:
            size += 1
        if size >= best_size:
            best_size = size
            draft_start = position + 1
    if best_size < _MIN_NGRAM_SIZE:
        return []
    # A short match is weak evidence, so it gets a short draft.
    num_drafts = min(max_draft_tokens, 2 * best_size - 1)
    return list(context[draft_start : draft_start + num_drafts])
