"""What the owner erases, hides or deletes leaves the page's conversations."""

from collections import deque
from dataclasses import replace

import pytest

from locket_app.core import shipped
from locket_app.data.readers.files import load_files
from locket_app.serving.request import parse_request
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.people import erase_person
from locket_app.store.views import create_view
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.plan import add_removals, plan_retraining
from locket_app.web.ui.chat import conversation, data_state, views
from locket_app.web.ui.chat.history_watcher import HistoryWatcher
from locket_app.web.ui.chat.session import ChatSessions
from tests.tiny import CLINIC_KEY

QUESTION = "What is Kwame Danquah's phone number?"


@pytest.fixture
def key(people, lock_for_retrieval):
    return lock_for_retrieval(people)


@pytest.fixture
def sessions():
    return ChatSessions(num_panes=1)


@pytest.fixture
def pane(sessions):
    return sessions.get("visitor", "tab").panes[0]


@pytest.fixture
def watcher(home, sessions):
    return HistoryWatcher(home, [sessions])


@pytest.fixture
def ask(service, sessions):
    """A function that asks a question, and returns the transcript."""
    service.settings = service.settings.model_copy(update={"max_tokens": 2})
    session = sessions.get("visitor", "tab")

    def ask_question(key, question=QUESTION):
        deque(conversation.ask(service, session, [key], question))
        pane = session.panes[0]
        return views.render_transcript(pane.exchanges, None, pane.why_cleared)

    return ask_question


def test_sources_go_with_their_key(key, ask):
    assert "0302 771 408" in ask(key)
    assert "0302 771 408" not in ask("")


def test_the_next_question_has_no_history_from_before_an_erasure(home, key, ask, pane):
    ask(key)
    erase_person(AdapterStore(home), "shop", "Kwame Danquah")
    transcript = ask(key, "Hello")
    assert "Danquah" not in transcript
    assert data_state.ERASED in transcript
    ask(key, "Hello again")
    assert len(pane.exchanges) == 2


def test_an_erasure_reaches_a_conversation_that_is_not_shown_but_a_refresh_does_not(
    home, key, ask, pane, watcher, people, run
):
    ask(key)
    ask(CLINIC_KEY)
    run("adapters", "retrain", "shop", people)
    watcher.clear_outdated()
    assert pane.list_adapters() == {"shop", "clinic"}
    erase_person(AdapterStore(home), "shop", "Odile Verhaegen")
    watcher.clear_outdated()
    assert pane.list_adapters() == {"clinic"}
    assert pane.why_cleared is None
    assert data_state.ERASED in ask(key, "Hello")


def test_an_erasure_stops_an_answer_under_way(home, service, key, sessions, pane, watcher):
    session = sessions.get("visitor", "tab")
    answer = conversation.ask(service, session, [key], QUESTION)
    next(answer)
    erase_person(AdapterStore(home), "shop", "Kwame Danquah")
    watcher.clear_outdated()
    assert not session.is_answering
    deque(answer)
    assert not pane.exchanges


def test_a_views_chat_is_cleared_by_each_change_that_takes_something_away(
    home, key, ask, pane, watcher, run
):
    adapters = AdapterStore(home)
    create_view(adapters, "support", ["shop"], [])
    view_key = run("keys", "add", "desk", "--adapter", "support", "--json")["secret"]
    changes = {
        data_state.ERASED: lambda: erase_person(adapters, "shop", "Odile Verhaegen"),
        data_state.VIEW_CHANGED: lambda: create_view(
            adapters, "support", ["shop"], ["Phone"], replacing=True
        ),
        data_state.DELETED: lambda: adapters.delete("shop"),
    }
    for reason, change in changes.items():
        ask(view_key)
        watcher.clear_outdated()
        assert pane.exchanges
        change()
        watcher.clear_outdated()
        assert not pane.exchanges
        assert pane.why_cleared == reason
    assert "Unlocked" not in views.render_badge(pane)


@pytest.mark.slow
def test_chats_are_cleared_when_data_that_weights_have_learnt_is_taken_back(
    home, service, ask, pane, watcher, people, run, short_training
):
    ask("")
    run("lock", people, "--name", "shop", "--public", "Town", "--steps", 4)
    ask("")
    watcher.clear_outdated()
    assert len(pane.exchanges) == 2

    plan, _ = plan_retraining("shop", AdapterStore(home))
    files = load_files(people)
    job = Job(home, "shop")
    job.submit(add_removals(["Kwame Danquah"], plan, plan.read_dataset(files)), files)
    watcher.clear_outdated()
    assert not pane.exchanges
    assert pane.why_cleared == data_state.ERASED
    ask("")  # the substitute answers, and knows nobody
    watcher.clear_outdated()
    assert len(pane.exchanges) == 1
    job.cancel()

    service.memory_watcher.drop_withdrawn()
    ask("")
    run("adapters", "delete", "shop")
    transcript = ask("", "Hello")  # before the watcher has looked
    assert "Danquah" not in transcript
    assert data_state.DELETED in transcript


def test_the_demos_fallback_as_a_substitute_is_not_compared_with_the_homes(service):
    admission = service.admit(parse_request(None, "Hi"))
    substitute = replace(admission.adapter, folder=shipped.ADAPTERS_DIR / shipped.DEMO_FALLBACK)
    assert data_state.DataState.from_admission(admission)
    assert data_state.DataState.from_admission(replace(admission, adapter=substitute)) is None
