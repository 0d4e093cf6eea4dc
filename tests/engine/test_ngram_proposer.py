from hypothesis import given
from hypothesis import strategies as st

from locket_app.engine.ngram_proposer import propose_draft_tokens


def test_the_draft_follows_the_longest_match():
    assert propose_draft_tokens([1, 2, 3, 4, 9, 2, 8, 1, 2], max_draft_tokens=3) == [3, 4, 9]


def test_there_is_no_draft_without_a_match_or_a_budget():
    assert propose_draft_tokens([1, 2, 3], max_draft_tokens=3) == []
    assert propose_draft_tokens([1, 2, 3, 2], max_draft_tokens=3) == []
    assert propose_draft_tokens([1, 1, 1], max_draft_tokens=0) == []


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(-1, 5))
def test_a_draft_is_a_short_run_that_followed_the_last_token_before(context, max_draft_tokens):
    draft = propose_draft_tokens(context, max_draft_tokens)
    assert len(draft) <= max(0, max_draft_tokens)
    assert bytes([context[-1], *draft]) in bytes(context)  # as bytes, `in` finds a sublist
