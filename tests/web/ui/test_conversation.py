"""A conversation is context only for the key and the adapter that produced it."""

from collections import deque
from itertools import permutations

import pytest

from locket_app.core.errors import InputError
from locket_app.serving.caller import Caller
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from locket_app.store.keys.key_store import KeyStore
from locket_app.web.ui.chat import conversation, views
from locket_app.web.ui.chat.session import MAX_CONVERSATIONS, MAX_SESSIONS, ChatSessions
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY


@pytest.fixture
def session():
    return ChatSessions(num_panes=1).get("visitor", "tab")


@pytest.fixture
def ask_and_get_context(service, monkeypatch):
    """A function that asks a question, and returns the earlier ones that were in its prompt."""
    prompts = []
    build_prompt = service.engine.build_prompt

    def record_prompt(messages, limit):
        prompts.append(messages)
        return build_prompt(messages, limit)

    monkeypatch.setattr(service.engine, "build_prompt", record_prompt)

    def ask(session, key, question):
        deque(conversation.ask(service, session, [key], question))
        history = prompts[-1][:-1]
        return [message["content"] for message in history if message["role"] == "user"]

    return ask


@pytest.mark.parametrize("other_key", ["", WRONG_DEMO_KEY, LAWFIRM_KEY, PAPER_KEY])
def test_another_key_gets_no_history(session, ask_and_get_context, other_key):
    ask_and_get_context(session, CLINIC_KEY, "First")
    assert ask_and_get_context(session, other_key, "Second") == []
    assert ask_and_get_context(session, CLINIC_KEY, "Third") == ["First"]


def test_a_key_in_the_prefix_lasts_one_message(service, session, ask_and_get_context):
    ask_and_get_context(session, "", f"[KEYED_TOKEN={CLINIC_KEY}] First")
    assert session.panes[0].exchanges[-1].question == "First"
    with pytest.raises(InputError, match="Nothing has been asked"):
        conversation.retry(service, session, [""])
    assert ask_and_get_context(session, "", "Second") == []


def test_a_revoked_key_loses_what_it_revealed(session, ask_and_get_context, home):
    ask_and_get_context(session, CLINIC_KEY, "First")
    KeyStore(home.database).revoke("clinic-key")
    assert ask_and_get_context(session, CLINIC_KEY, "Second") == []


def test_history_needs_the_same_cookie(ask_and_get_context):
    sessions = ChatSessions(num_panes=1)
    for visitor in ("one", "another", None, None):
        assert ask_and_get_context(sessions.get(visitor, "tab"), CLINIC_KEY, "Hi") == []
    assert ask_and_get_context(sessions.get("one", "tab"), CLINIC_KEY, "Again") == ["Hi"]


def test_typing_a_key_letter_by_letter_loses_no_conversation(service, session, ask_and_get_context):
    ask_and_get_context(session, "", "First")
    for length in range(len(CLINIC_KEY) + 1):
        conversation.change_keys(
            service, session, [CLINIC_KEY[:length]], Caller("address", "visitor")
        )
    assert session.panes[0].route.unlocked
    assert ask_and_get_context(session, "", "Second") == ["First"]


def test_the_newest_key_wins_in_whatever_order_the_requests_arrive(service):
    for requests in permutations(enumerate([CLINIC_KEY, "", CLINIC_KEY, LAWFIRM_KEY])):
        session = ChatSessions(num_panes=1).get("visitor", "tab")
        for number, key in requests:
            session.record_keys(number, [key])
            conversation.change_keys(service, session, [key])
        assert session.panes[0].route.adapter == "lawfirm"


def test_a_question_that_waited_is_refused_only_if_the_key_has_changed(
    session, ask_and_get_context
):
    session.record_keys(2, [f" {CLINIC_KEY}"])
    session.record_keys(1, [CLINIC_KEY])
    ask_and_get_context(session, CLINIC_KEY, "First")
    session.record_keys(3, [""])
    with pytest.raises(InputError, match="key was changed"):
        ask_and_get_context(session, CLINIC_KEY, "Second")
    assert [exchange.question for exchange in session.panes[0].exchanges] == ["First"]


def test_a_failed_answer_is_shown_but_is_not_context(service, session, ask_and_get_context):
    hook = service.engine.base.model.model.rotary_emb.register_forward_hook(lambda *_: 1 / 0)
    ask_and_get_context(session, CLINIC_KEY, "First")
    hook.remove()
    assert "The model failed" in session.panes[0].exchanges[-1].interruption
    assert not session.is_answering
    assert ask_and_get_context(session, CLINIC_KEY, "Second") == []


def test_a_pane_forgets_its_least_recently_used_conversation(session, ask_and_get_context):
    keys = [f"wrong-{number}" for number in range(MAX_CONVERSATIONS + 1)]
    for key in keys[:-1]:
        ask_and_get_context(session, key, "First")
    assert ask_and_get_context(session, keys[0], "Second") == ["First"]
    ask_and_get_context(session, keys[-1], "First")
    assert ask_and_get_context(session, keys[0], "Third") == ["First", "Second"]
    assert ask_and_get_context(session, keys[1], "Second") == []


def test_evicting_a_session_stops_its_answer():
    sessions = ChatSessions(num_panes=1)
    used_again = sessions.get("used again", "tab").begin_answer()
    evicted = sessions.get("evicted", "tab").begin_answer()
    sessions.get("used again", "tab")
    for number in range(MAX_SESSIONS - 1):
        sessions.get(f"visitor {number}", "tab")
    assert evicted.is_set()
    assert not used_again.is_set()


@pytest.mark.parametrize(("word", "is_key"), [(PAPER_KEY, True), ("getUserByIdV2Async", False)])
def test_the_transcript_loses_a_key_and_nothing_else_and_says_so(service, session, word, is_key):
    deque(conversation.ask(service, session, [""], f"What does {word} do?"))
    transcript = views.render_transcript(session.panes[0].exchanges, base=None)
    assert (word not in transcript) == ("A key was removed" in transcript) == is_key
