"""A soak test: many clients use the real page at once, and every answer is checked.

    python -m tests.benchmarks.soak [--requests 2000] [--clients 16] [--model MODEL]

Meanwhile clients press Stop or leave, forward passes fail, keys are revoked, and one adapter is
replaced again and again. The adapters are random, so each version gives its own answers. These are
computed beforehand, which shows for any answer which adapter gave it.

    python -m tests.benchmarks.soak --hostile 64 [--only TEXT]

This floods the app without a key instead, and measures a key holder's wait. See `flood.py`.
"""

import argparse
import html
import json
import logging
import math
import random
import re
import shutil
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import httpx
import psutil
from markupsafe import escape

from locket_app.core.hub import ModelRef, pin_model_ref
from locket_app.core.settings import load_settings
from locket_app.engine.generation import GREEDY_WITH_PENALTY
from locket_app.evals.bench.workload import find_free_port
from locket_app.serving.chat_service import ChatService
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.throttle import Throttle
from locket_app.store.manifest import read_manifest, write_manifest
from locket_app.web.owner import OwnerAuth
from locket_app.web.server import launch
from locket_app.web.startup import Startup
from locket_app.web.ui.chat import views
from locket_app.web.ui.chat.answer_html import AnswerHtml
from tests import tiny
from tests.benchmarks.flood import measure_floods

QUESTIONS = ["Who is it?", "Why so?"]
CLINIC_VERSIONS = ("clinic0", "clinic1")
NUM_REPLACEMENTS = 20
NUM_REVOCATIONS = 4
FORWARD_PASS_FAILURE_RATE = 0.08
FOLLOW_UP_RATE = 0.3
# How often a client waits for its answer, presses Stop, or closes the connection.
BEHAVIOUR_WEIGHTS = {"wait": 16, "stop": 3, "leave": 1}
TIMEOUT_SECONDS = 120  # a request that takes longer counts as hanging
MAX_MEMORY_GROWTH = 1.05  # over the second half of the run
# Positions among the outputs of the page's `send` handler.
TRANSCRIPT_OUTPUTS = (1, 4)
ERROR_OUTPUT = 7


@dataclass
class Installation:
    """A version of the clinic's adapter, and when it had certainly taken the last one's place."""

    version: str
    finished_at: float = math.inf


class SoakTest:
    def __init__(self, service, url, folder, seed):
        self.service = service
        self.url = url
        self.folder = folder
        self.seed = seed
        self.lock = threading.Lock()
        self.counts = Counter()
        self.wrong_answers = []
        self.resident_mb = []  # sampled at each replacement
        self.installations = []
        self.revoked_at = {}  # by key; infinite while the revocation is under way

        # Half of the keys are wrong or revoked, and all requests come from one address.
        lenient_throttle = Throttle("keys", free_tries=10**6, interval=1)
        service._browser_throttle = lenient_throttle
        service._address_throttle = lenient_throttle

        self.keys_to_revoke = tiny.make_paper_keys(NUM_REVOCATIONS, seed)
        entries = [
            KeyEntry(f"revocable{index}", "lawfirm", key)
            for index, key in enumerate(self.keys_to_revoke)
        ]
        service.key_manager.add(entries, KeyAction.IMPORTED)
        self.adapter_by_key = {
            tiny.CLINIC_KEY: "clinic",
            tiny.LAWFIRM_KEY: "lawfirm",
            "": "masked",
            WRONG_DEMO_KEY: "masked",
            **dict.fromkeys(self.keys_to_revoke, "lawfirm"),
        }

        shutil.copytree(service.home.adapters / "clinic", folder / CLINIC_VERSIONS[0])
        tiny.make_adapter(folder / CLINIC_VERSIONS[1], service.home.base, "reveal", seed=77)
        # For each adapter or version: every conversation that can end with its answer, as a tuple
        # of the messages' texts.
        self.conversations = {name: set() for name in ("masked", "lawfirm", *CLINIC_VERSIONS)}
        self._record_all_conversations()

        with httpx.Client(base_url=url, trust_env=False) as client:
            handlers = client.get("config").json()["dependencies"]
        self.handler_ids = {handler["api_name"]: handler["id"] for handler in handlers}

    def _record_all_conversations(self):
        # A second turn can follow the other version's first, so the first version comes again.
        for version in (*CLINIC_VERSIONS, CLINIC_VERSIONS[0]):
            self._install_clinic(version)
            self._record_conversations(tiny.CLINIC_KEY, version, first_turns_by=CLINIC_VERSIONS)
        self._record_conversations("", "masked", first_turns_by=["masked"])
        self._record_conversations(tiny.LAWFIRM_KEY, "lawfirm", first_turns_by=["lawfirm"])
        distinct = set().union(*self.conversations.values())
        total = sum(len(conversations) for conversations in self.conversations.values())
        assert len(distinct) == total, "two adapters give the same answer"

    def _record_conversations(self, key, name, first_turns_by):
        """Record the adapter's answers as a first turn, and after every known first turn."""
        for question in QUESTIONS:
            self._record_answer(key, name, (question,))
        known = set().union(*(self.conversations[other] for other in first_turns_by))
        first_turns = [conversation for conversation in known if len(conversation) == 2]
        for first_turn in first_turns:
            for question in QUESTIONS:
                self._record_answer(key, name, (*first_turn, question))

    def _record_answer(self, key, name, texts):
        messages = [
            {"role": role, "content": text}
            for role, text in zip(("user", "assistant", "user"), texts, strict=False)
        ]
        # The page decodes with this penalty, so the expected answers need it too.
        replies = self.service.chat(key, messages, sampling_params=GREEDY_WITH_PENALTY)
        answer = tiny.final_reply(replies).text
        self.conversations[name].add((*texts, answer))

    def _install_clinic(self, version):
        installation = Installation(version)
        self.installations.append(installation)
        store = AdapterStore(self.service.home)
        with store.lock_for_change():
            copy = shutil.copytree(self.folder / version, self.folder / "next")
            # The old version is kept, since deleting it would stop the answers that it is giving.
            write_manifest(
                copy, replace(read_manifest(copy), version=store.next_version_number("clinic"))
            )
            store.install("clinic", copy, "soak")
        installation.finished_at = time.monotonic()

    def run(self, num_requests, num_clients):
        """Send the requests, assert that no answer was wrong, and return the outcomes' counts."""
        failure_rng = random.Random(self.seed)

        def sometimes_fail(*arguments):
            if failure_rng.random() < FORWARD_PASS_FAILURE_RATE:
                raise RuntimeError("injected")

        shared_module = self.service.engine.base.model.model.rotary_emb
        hook = shared_module.register_forward_hook(sometimes_fail)
        request_indices = iter(range(num_requests))  # shared, so each index goes to one client
        logging.disable(logging.ERROR)
        try:
            with (
                mock.patch.object(views, "render_answer", render_verbatim),
                ThreadPoolExecutor(num_clients) as pool,
            ):
                futures = [
                    pool.submit(self._run_client, client_index, request_indices, num_requests)
                    for client_index in range(num_clients)
                ]
                for future in futures:
                    future.result()
        finally:
            logging.disable(logging.NOTSET)
            hook.remove()

        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.service.queue.is_empty:
            assert time.monotonic() < deadline, "a place in the queue was never freed"
            time.sleep(0.05)
        assert not self.wrong_answers, "\n".join(self.wrong_answers)
        assert self.counts["answered"] > num_requests / 2, self.counts
        return self.counts

    def _run_client(self, client_index, request_indices, num_requests):
        """Act as one browser, whose conversations have one turn or two, each in a new tab."""
        rng = random.Random(f"{self.seed} {client_index}")
        is_follow_up = False
        with httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
            client.get("config")  # to get a visitor cookie
            for request_index in request_indices:
                self._change_deployment_if_due(request_index, num_requests)
                wants_follow_up = False
                if not is_follow_up:
                    tab = f"tab{request_index}"
                    keys = rng.choices(list(self.adapter_by_key), k=2)  # one for each pane
                    wants_follow_up = rng.random() < FOLLOW_UP_RATE
                (behaviour,) = rng.choices(list(BEHAVIOUR_WEIGHTS), BEHAVIOUR_WEIGHTS.values())
                self._ask(client, tab, keys, rng.choice(QUESTIONS), behaviour)
                is_follow_up = wants_follow_up and behaviour == "wait"

    def _change_deployment_if_due(self, request_index, num_requests):
        replacement_interval = max(1, num_requests // NUM_REPLACEMENTS)
        revocation_interval = num_requests // (NUM_REVOCATIONS + 1)
        with self.lock:
            if request_index % replacement_interval == 0:
                self._install_clinic(CLINIC_VERSIONS[self.counts["replacements"] % 2])
                self.counts["replacements"] += 1
                self.resident_mb.append(psutil.Process().memory_info().rss / 1e6)
            is_revocation_due = request_index > 0 and request_index % revocation_interval == 0
            if is_revocation_due and len(self.revoked_at) < NUM_REVOCATIONS:
                self._revoke_next_key()

    def _revoke_next_key(self):
        index = len(self.revoked_at)
        key = self.keys_to_revoke[index]
        self.revoked_at[key] = math.inf
        self.service.key_manager.store.revoke(f"revocable{index}")
        self.revoked_at[key] = time.monotonic()
        self.counts["revocations"] += 1

    def _ask(self, client, tab, keys, question, behaviour):
        """Send one question to both panes, and count the outcome."""

        def call_handler(name, *inputs):
            body = {"data": inputs, "fn_index": self.handler_ids[name], "session_hash": tab}
            return client.post("gradio_api/queue/join", json=body).raise_for_status().json()

        sent_at = time.monotonic()
        event_id = call_handler("send", 0, question, *keys)["event_id"]
        should_press_stop = behaviour == "stop"
        with client.stream("GET", f"gradio_api/queue/data?session_hash={tab}") as response:
            for event in read_events(response):
                assert time.monotonic() < sent_at + TIMEOUT_SECONDS, "a request hangs"
                is_generating = event["msg"] == "process_generating"
                if is_generating and behaviour == "leave":
                    self._count("left")
                    return
                if is_generating and should_press_stop:
                    call_handler("stop")
                    should_press_stop = False
                if event["msg"] == "process_completed" and event["event_id"] == event_id:
                    break

        assert event["success"]
        outputs = event["output"]["data"]
        error = outputs[ERROR_OUTPUT]
        if isinstance(error, str) and error:
            assert "busy" in error, error
            self._count("refused")
            return
        for key, position in zip(keys, TRANSCRIPT_OUTPUTS, strict=True):
            self._count(self._judge_transcript(outputs[position], key, sent_at))

    def _judge_transcript(self, transcript, key, sent_at):
        """Return how the last turn ended, or "wrong" if no allowed adapter would answer so."""
        paragraphs = re.findall(
            r'<\w+ class="(?:question|answer \w+)">(.*?)</\w+>', transcript, re.DOTALL
        )
        texts = tuple(unescape_html(paragraph) for paragraph in paragraphs)
        earlier_turns, _, last_turn = transcript.rpartition('class="question"')
        if re.search("failed|Stopped", earlier_turns):
            texts = texts[-2:]  # an unfinished turn is not given to the model as history

        outcome = "answered"
        if "failed" in last_turn:
            outcome = "failed"
        elif "Stopped" in last_turn:
            outcome = "stopped"

        authors = {
            adapter
            for adapter, conversations in self.conversations.items()
            for expected in conversations
            if matches_conversation(texts, expected, is_complete=outcome == "answered")
        }
        allowed = self._find_allowed_adapters(key, sent_at)
        if authors & allowed:
            return outcome
        self.wrong_answers.append(f"Expected {allowed}, but {authors or 'none'} gave {transcript}")
        return "wrong"

    def _find_allowed_adapters(self, key, sent_at):
        """Return the adapters that may answer. A change during the request allows either side."""
        if key == tiny.CLINIC_KEY:
            installations = list(self.installations)
            live_index = max(
                index
                for index, installation in enumerate(installations)
                if installation.finished_at < sent_at
            )
            return {installation.version for installation in installations[live_index:]}
        if key not in self.revoked_at:
            return {self.adapter_by_key[key]}
        if self.revoked_at[key] < sent_at:
            return {"masked"}
        return {"masked", self.adapter_by_key[key]}

    def _count(self, outcome):
        with self.lock:
            self.counts[outcome] += 1


def render_verbatim(text, **options):
    """Render an answer without Markdown, so that it can be compared character by character."""
    return AnswerHtml(escape(text), [])


def matches_conversation(texts, expected, *, is_complete):
    """Compare two conversations. An incomplete answer need only begin the expected one."""
    if texts[:-1] != expected[:-1]:
        return False
    return texts[-1] == expected[-1] if is_complete else expected[-1].startswith(texts[-1])


def unescape_html(markup):
    """Undo the page's escaping. `html.unescape` alone would drop control characters."""
    text = re.sub(r"&#(\d+);", lambda match: chr(int(match[1])), markup)
    return html.unescape(text)


def read_events(response):
    """Yield the parsed server-sent events of a streaming response."""
    partial_line = b""
    for chunk in response.iter_bytes():
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield json.loads(line.removeprefix(b"data:"))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--model", help="the base model (default: a tiny random one)")
    parser.add_argument("--hostile", type=int, metavar="N", help="flood with N connections")
    parser.add_argument("--only", default="", help="run only the floods with this in their name")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        if options.hostile:
            measure_floods(str(folder / "home"), options.hostile, options.only)
            return
        if options.model:
            model_ref = pin_model_ref(ModelRef(options.model))
        else:
            model_ref = tiny.make_model(folder / "model")
        home = tiny.make_home(folder / "home", model_ref)
        # A small prefix cache is full early, so its growth is not mistaken for a memory leak.
        settings = load_settings(home.root, port=find_free_port(), conversation_cache_mb=5)
        service = ChatService(settings)
        startup = Startup(lambda progress: service)
        page, url = launch(startup, settings, OwnerAuth(settings.host))
        startup.begin()

        soak = SoakTest(service, url, folder, seed=0)
        started_at = time.monotonic()
        counts = soak.run(options.requests, options.clients)
        print(dict(counts), f"in {time.monotonic() - started_at:.0f} s")
        print("Resident MB over the run:", *(f"{megabytes:.0f}" for megabytes in soak.resident_mb))
        page.close(verbose=False)

    assert all(counts[outcome] for outcome in ("failed", "stopped", "left"))
    halfway_mb = soak.resident_mb[len(soak.resident_mb) // 2]
    assert soak.resident_mb[-1] < MAX_MEMORY_GROWTH * halfway_mb, "memory grows"


if __name__ == "__main__":
    main()
