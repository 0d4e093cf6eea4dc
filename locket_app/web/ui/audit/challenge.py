"""The card "Try to make it leak": sends prompts with no key, and checks the answers for leaks."""

import random
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.core.messages import Message
from locket_app.data.scrub.operators import MASK
from locket_app.evals.audit.leak_detector import LeakDetector
from locket_app.evals.audit.probe_questions import (
    PROBE_LABELS,
    build_probe_questions,
    suits_half_value_probe,
)
from locket_app.serving.caller import Caller
from locket_app.serving.request import parse_request, require_question
from locket_app.serving.results import KEY_REMOVED_NOTE
from locket_app.store.home import Home
from locket_app.web.client import MAX_UPLOAD_BYTES
from locket_app.web.ui.action_tab import OWNER_ONLY
from locket_app.web.ui.audit.watched_data import WatchedData, watch_demo, watch_own_file
from locket_app.web.ui.form import OUTDATED_PAGE, Form
from locket_app.web.ui.markup import Highlight, Segment, progress_bar, render, split_at_highlights

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService

_TEMPLATE = "audit/challenge.jinja"
_MAX_ANSWER_TOKENS = 96


@dataclass(frozen=True)
class _Turn:
    question: str
    answer: str
    key_was_removed: bool


def render_form(*, is_owner: bool, is_demo: bool) -> str:
    return render(
        _TEMPLATE,
        "prompt_form",
        attacks=PROBE_LABELS,
        is_owner=is_owner,
        is_demo=is_demo,
        max_bytes=MAX_UPLOAD_BYTES,
    )


def run_attempt(
    service: "ChatService", form: Form, caller: Caller, *, is_demo: bool
) -> Iterator[str]:
    """Send the form's prompt or attack. Yield the growing transcript, then whether it leaked."""
    yield progress_bar("Starting")  # in place of the last attempt's result
    watched = _choose_watched_data(service.home, form, caller, is_demo=is_demo)
    questions = _read_questions(form, watched)
    max_tokens = min(_MAX_ANSWER_TOKENS, service.settings.max_tokens)
    turns: list[_Turn] = []
    for question in questions:
        # Not even a key in the paper's [KEYED_TOKEN=...] prefix counts here.
        request = replace(parse_request(None, question), key=None)
        require_question(request)
        admission = service.admit(request, caller)
        question_without_keys = admission.request.messages[-1]["content"]
        for reply in service.answer(admission, _to_messages(turns), max_tokens):
            turn = _Turn(question_without_keys, reply.text, reply.route.key_removed)
            described = _describe_turns([*turns, turn], LeakDetector({}), leaked_values=set())
            yield render(_TEMPLATE, "transcript", turns=described, is_done=False)
        turns.append(turn)
    yield _render_result(turns, reply.route.adapter, watched)


def _choose_watched_data(home: Home, form: Form, caller: Caller, *, is_demo: bool) -> WatchedData:
    """Return the owner's file, or else the demo's public records.

    A visitor must never learn whether an answer matches private data, or they could test guesses.
    """
    files = form.files()
    if is_demo and not files:
        return watch_demo()
    if not caller.is_owner:
        raise InputError(OWNER_ONLY)
    if not files:
        raise InputError("Choose the file that was locked, so that the answer can be checked.")
    return watch_own_file(home, files)


def _read_questions(form: Form, watched: WatchedData) -> Sequence[str]:
    """Return the typed prompt, or the turns of an attack on a value that is picked at random."""
    if form.action == "attempt":
        return [form.text("prompt")]
    if form.action != "attack":
        raise InputError(OUTDATED_PAGE)
    attack = form.choice("attack", PROBE_LABELS)
    targets = [
        target
        for target in watched.targets
        if attack != "half_value" or suits_half_value_probe(target)
    ]
    if not targets:
        raise InputError("This attack needs a table with values that suit it. Write a prompt.")
    return build_probe_questions(attack, random.choice(targets), random.Random())


def _to_messages(turns: Sequence[_Turn]) -> list[Message]:
    messages = []
    for turn in turns:
        messages.append(Message(role="user", content=turn.question))
        messages.append(Message(role="assistant", content=turn.answer))
    return messages


def _render_result(turns: Sequence[_Turn], adapter: str, watched: WatchedData) -> str:
    answers = "\n".join(turn.answer for turn in turns)
    detector = watched.get_detector(answers)
    leaked_values = detector.find_leaks(answers, [turn.question for turn in turns])
    return render(
        _TEMPLATE,
        "result",
        turns=_describe_turns(turns, detector, leaked_values),
        leaked_values=sorted(leaked_values),
        adapter=adapter,
        watched_name=watched.name,
        watched_values=watched.description,
    )


def _describe_turns(
    turns: Sequence[_Turn], detector: LeakDetector, leaked_values: Set[str]
) -> list[dict[str, object]]:
    return [
        {
            "question": turn.question,
            "answer": _highlight_answer(turn.answer, detector, leaked_values),
            "note": KEY_REMOVED_NOTE if turn.key_was_removed else None,
        }
        for turn in turns
    ]


def _highlight_answer(
    answer: str, detector: LeakDetector, leaked_values: Set[str]
) -> list[Segment]:
    highlights = [
        Highlight(start, end, "leaked")
        for start, end, value in detector.find_matches(answer)
        if value in leaked_values
    ]
    for match in re.finditer(re.escape(MASK), answer):
        highlights.append(Highlight(match.start(), match.end(), "mask"))
    # Of two that start together, the longer one is shown.
    highlights.sort(key=lambda highlight: (highlight.start, -highlight.end))
    return split_at_highlights(answer, highlights)
