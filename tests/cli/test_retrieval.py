"""Locking a file for retrieval, asking it, and refreshing it, through the commands."""

import io
import json
import sys

import pytest

from locket_app import Deployment
from locket_app.store.manifest import MADE_UP_DATA, UNTRAINED_READER, read_manifest
from locket_app.training import reader
from locket_app.training.jobs import estimate
from tests import tiny
from tests.tiny import CLINIC_KEY, PEOPLE_CSV, PRIVATE_VALUES

QUESTION = "What is Kwame Danquah's phone number?"
PHONE = "0302 771 408"


def shown(deployment, key, question=QUESTION):
    """Return all that the model was shown of the records for a question."""
    reply = deployment.chat(question, key=key, max_tokens=2)
    return "\n".join(f"{source.title}\n{source.text}" for source in reply.sources)


def test_only_the_new_key_gets_sources_and_nothing_is_stored_in_the_clear(
    home, people, lock_for_retrieval, run, monkeypatch
):
    fallback = read_manifest(home.adapters / "masked")
    key = lock_for_retrieval(people)
    lines = [{"key": offered, "text": QUESTION} for offered in (key, CLINIC_KEY, "wrong", None)]
    stdin = "".join(json.dumps(line) + "\n" for line in lines)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())))
    )
    own, *others = map(json.loads, run("ask", "--jsonl").splitlines())

    assert (own["adapter"], own["method"]) == ("shop", "retrieval")
    (source,) = own["sources"]
    assert (source["title"], source["location"]) == ("Kwame Danquah", "people.csv, line 3")
    assert f"phone number: {PHONE}" in source["text"]
    assert [reply["sources"] for reply in others] == [[], [], []]
    assert read_manifest(home.adapters / "masked") == fallback
    stored = tiny.bytes_on_disk(home.root)
    assert not [value for value in PRIVATE_VALUES if value.encode() in stored]


def test_a_refresh_and_a_rollback_are_live_at_the_next_request(
    home, people, lock_for_retrieval, run
):
    key = lock_for_retrieval(people)
    deployment = Deployment(home.root)
    (before,) = deployment.chat(QUESTION, key=key, max_tokens=1).sources

    people.write_text(PEOPLE_CSV.replace(PHONE, "0302 999 111"), encoding="utf-8")
    assert run("adapters", "retrain", "shop", people, "--json")["version"] == 2
    (after,) = deployment.chat(QUESTION, key=key, max_tokens=1).sources
    assert "0302 999 111" in after.text
    assert after.id == before.id

    run("adapters", "rollback", "shop")
    assert PHONE in shown(deployment, key)


def test_a_new_sealing_secret_opens_every_version(home, people, lock_for_retrieval, run):
    key = lock_for_retrieval(people)
    run("adapters", "retrain", "shop", people)
    run("secret", "change")
    run("adapters", "rollback", "shop")
    assert PHONE in shown(Deployment(home.root), key)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.md", "# Boiler\n\nThe boiler in Wexcombe House is serviced by Tarquin Oyelaran."),
        (
            "chats.jsonl",
            '{"messages": [{"role": "user", "content": "Who services the Wexcombe House boiler?"}, '
            '{"role": "assistant", "content": "Tarquin Oyelaran does."}]}',
        ),
    ],
)
def test_documents_and_conversations_are_searched(
    home, tmp_path, lock_for_retrieval, name, content
):
    (tmp_path / name).write_text(content, encoding="utf-8")
    key = lock_for_retrieval(tmp_path / name)
    question = "Who services the boiler in Wexcombe House?"
    assert "Tarquin Oyelaran" in shown(Deployment(home.root), key, question)


def test_the_log_says_which_keys_saw_a_person_and_names_nobody(
    home, people, lock_for_retrieval, run
):
    key = lock_for_retrieval(people)
    other_key = run("keys", "add", "bob", "--adapter", "shop", "--json")["secret"]
    deployment = Deployment(home.root)
    shown(deployment, key)
    shown(deployment, other_key, "Where does Odile Verhaegen live?")
    run("adapters", "retrain", "shop", people)

    entries = run("log", "--person", "kwame danquah", "--json")
    assert [(entry["key_name"], entry["adapter"]) for entry in entries] == [("shop", "shop")]
    assert "Kwame" not in run("log", "--csv")
    assert "Nobody" in run("log", "--person", "Kwame Nobody", status=1)


@pytest.mark.parametrize(
    "flags",
    [("--defence", "dp"), ("--public", "Town"), ("--canaries", 3), ("--preset", "paper")],
)
def test_training_flags_are_refused(people, run, flags):
    arguments = ("lock", people, "--name", "shop", "--method", "retrieval", *flags)
    assert f"leave out {flags[0]}" in run(*arguments, status=1)


def test_commands_for_weights_say_what_to_do_instead(people, tmp_path, lock_for_retrieval, run):
    lock_for_retrieval(people)
    retrain = ("adapters", "retrain", "shop", people)
    assert "adapters erase shop" in run(*retrain, "--remove", "Kwame Danquah", status=1)
    assert "holds records" in run(*retrain, "--kind", "documents", status=1)
    assert "retrieval adapter" in run("adapters", "export", "shop", tmp_path / "out", status=1)
    assert "--remove PERSON" in run("adapters", "erase", "clinic", "Maya Okafor", status=1)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_offers_retrieval_when_training_would_be_long(
    home, people, lock_for_retrieval, run, monkeypatch
):
    monkeypatch.setattr(estimate, "estimate_seconds", lambda *_: 3 * 3600)
    monkeypatch.setattr(sys, "stdin", Terminal("what?\n\n"))
    monkeypatch.setattr(sys, "stderr", stderr := Terminal())
    run("lock", people, "--name", "shop")
    assert "Fine-tuning takes about 3 hours" in stderr.getvalue()
    assert "locking takes less than a minute" in stderr.getvalue()
    assert stderr.getvalue().count("Use retrieval?") == 2
    assert read_manifest(home.adapters / "shop").method == "retrieval"


@pytest.mark.slow
@pytest.mark.parametrize("reads_well", [False, True])
def test_another_base_model_gets_a_reader_and_a_fallback_once(
    tmp_path,
    tiny_ref,
    people,
    lock_for_retrieval,
    run,
    home,
    monkeypatch,
    short_training,
    reads_well,
):
    def generate(model, prompts, stop_tokens, max_tokens):
        return generate_greedy(model, prompts, stop_tokens, 2)

    generate_greedy = reader.generate_greedy
    monkeypatch.setattr(reader, "generate_greedy", generate)
    monkeypatch.setattr(reader, "_MIN_PASSED_FRACTION", 0 if reads_well else 1)
    home.root.rename(tmp_path / "unused")

    key = lock_for_retrieval(people, "shop", "--model", tiny_ref.name, "--steps", 4)
    made = read_manifest(home.reader)
    assert made.recipe.get(UNTRAINED_READER, False) == reads_well
    fallback = read_manifest(home.adapters / "masked")
    assert (fallback.sources, fallback.recipe[MADE_UP_DATA]) == ([], True)
    public = tiny.bytes_with_decrypted(home.adapters / "masked") + tiny.bytes_on_disk(home.reader)
    assert not [value for value in PRIVATE_VALUES if value.encode() in public]
    assert PHONE in shown(Deployment(home.root), key)

    lock_for_retrieval(people, "second")
    assert read_manifest(home.adapters / "second").digest == made.digest
    assert read_manifest(home.adapters / "masked") == fallback
