"""The stores, views and erasures of the first release with retrieval still work, and hold."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock, call

import pytest

from locket_app import Deployment
from locket_app.core import shipped
from locket_app.engine import cross_encoder
from locket_app.store.manifest import read_manifest
from locket_app.store.records.record_store import read_store
from tests import tiny
from tests.compatibility.release import STORED, copy_home, run
from tests.compatibility.test_json_fields import assert_has_pinned_fields, read_json, run_json

SAMPLE = STORED / "v1_retrieval"
SUPPORT_KEY = "lkt_UgBsHWJ8QF7gNCUBdDsywO17kZVy"


@pytest.fixture(autouse=True)
def stored_home(workspace, monkeypatch):
    search_model = tiny.make_search_model(workspace / "search-model")
    tiny.use_search_model(monkeypatch, search_model)
    copy_home("v1")
    home = copy_home("v1_retrieval")
    shutil.copytree(home / "adapters" / "clinic", home / "reader")


def read_live_store(name):
    folder = Path("home/adapters", name)
    return read_store(folder, read_manifest(folder))


def test_a_view_and_the_log_still_work(monkeypatch):
    (entry,) = run_json("log", "--person", "Bob Ray", "--json")
    assert (entry["event"], entry["key_name"]) == ("source", "helpdesk")

    run("adapters", "rollback", "shop")
    line = json.dumps({"key": SUPPORT_KEY, "text": "Tell me about Bob Ray.", "max_tokens": 1})
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(line.encode())))
    monkeypatch.setattr("sys.stdin", stdin)
    reply = run_json("ask", "--jsonl")
    assert_has_pinned_fields("ask --jsonl, retrieval", reply)
    (source,) = reply["sources"]
    assert source["id"] == entry["reason"]
    assert "0302 771 408" in source["text"]
    assert "salary: [MASK]" in source["text"]


def test_documents_are_searched_offline_without_the_extractive_model(monkeypatch, caplog):
    fetch = Mock(wraps=cross_encoder.fetch_model)
    monkeypatch.setattr(cross_encoder, "fetch_model", fetch)
    key = run_json("keys", "add", "ann", "--adapter", "notes", "--json")["secret"]
    deployment = Deployment("home")

    def ask(_):
        return deployment.chat("When is the lift serviced?", key=key, max_tokens=1)

    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(ask, range(4)))

    for reply in replies:
        assert [source.text for source in reply.sources] == ["The lift is serviced in May."]
    assert fetch.call_args_list.count(call(shipped.EXTRACTION_MODEL)) == 1
    (warning,) = [text for text in caplog.messages if shipped.EXTRACTION_MODEL.name in text]
    assert "from a machine that has run Locket" in warning


def test_documents_are_refreshed_offline_without_the_extractive_model():
    output = run_json("adapters", "retrain", "notes", SAMPLE / "notes.jsonl", "--json")

    assert any(shipped.EXTRACTION_MODEL.name in warning for warning in output["warnings"])


def test_erasures_still_hold():
    """They are digests of names and values, so this fails if either is folded in another way."""
    before = read_live_store("shop")
    run("jobs", "resume", "shop")
    assert read_live_store("shop").records == before.records
    assert [record.name for record in before.records] == ["Zoe ONeil", "Bob Ray", "Eva Dahl"]

    for row in ("Dr Zoë O'Neil,,Rome", "Zoë Berg,0471 220 913,Rome"):
        Path("later.csv").write_text(f"Name,Phone,City\n{row}\nAnn Lee,0555 1,Oslo", "utf-8")
        run("adapters", "retrain", "shop", "later.csv")
        assert [record.name for record in read_live_store("shop").records] == ["Ann Lee"]

    run("adapters", "retrain", "notes", SAMPLE / "notes.jsonl")
    (document,) = read_live_store("notes").documents
    assert document.text == "The lift is serviced in May."


def test_json_fields():
    outputs = {
        "adapters list, retrieval": ("adapters", "list"),
        "adapters view": ("adapters", "view", "desk", "--from", "shop", "--hide", "Email"),
        "adapters erase": ("adapters", "erase", "shop", "Bob Ray"),
        "data preview, retrieval": ("data", "preview", "people.csv"),
    }
    for name, arguments in outputs.items():
        assert_has_pinned_fields(name, run_json(*arguments, "--json"))
    assert_has_pinned_fields("locket.json, retrieval", read_json("home/adapters/shop/locket.json"))
