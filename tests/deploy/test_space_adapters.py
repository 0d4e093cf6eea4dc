"""Retrieval adapters and views on a Space."""

import json
from dataclasses import asdict
from unittest.mock import Mock

import pytest

from locket_app.core import shipped
from locket_app.core.hub import ModelRef
from locket_app.core.settings import load_settings
from locket_app.deploy import space_startup
from locket_app.deploy.space_export import encode_home_keys
from locket_app.deploy.space_startup import build_home_from_export
from locket_app.engine import cross_encoder
from locket_app.serving.chat_service import ChatService
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import UNTRAINED_READER, read_manifest
from locket_app.store.records.record_store import read_store
from tests import tiny
from tests.serving.mock_zero_gpu import start_on_zero_gpu
from tests.tiny import PRIVATE_VALUES, final_reply

QUESTION = "What are Kwame Danquah's phone number and email?"
PHONE = "0302 771 408"
EMAIL = "kd77@mail.example"


@pytest.fixture
def keys(run, home, people, lock_for_retrieval):
    """The keys of a retrieval adapter, and of a view that hides its e-mail addresses."""
    tiny.write_manifest(home.reader, "reveal", home.base, {UNTRAINED_READER: True, "steps": 1})
    shop_key = lock_for_retrieval(people)
    run("adapters", "view", "support", "--from", "shop", "--hide", "Email")
    return shop_key, run("keys", "add", "ann", "--adapter", "support", "--json")["secret"]


def shown(service, key):
    return "".join(source.text for source in final_reply(service.chat(key, QUESTION, 2)).sources)


def test_a_store_and_a_view_travel_sealed_and_answer_on_zero_gpu(run, keys, export, monkeypatch):
    run("adapters", "erase", "shop", "Odile Verhaegen")
    folder = export()
    exported = tiny.bytes_on_disk(folder / "deployment")
    for text in (*PRIVATE_VALUES, "contactName", "Phone", "Email", "people.csv"):
        assert text.encode() not in exported

    space = build_home_from_export(folder, None)
    manifest = read_manifest(space.adapters / "shop")
    assert manifest.recipe == {UNTRAINED_READER: True}
    assert read_store(space.adapters / "shop", manifest).erasures == []
    service, spaces = start_on_zero_gpu(space, monkeypatch)
    shop_key, view_key = keys
    assert EMAIL in shown(service, shop_key)
    assert PHONE in shown(service, view_key)
    assert EMAIL not in shown(service, view_key)
    assert shown(service, None) == ""
    assert not [call for call in spaces.calls if b"Sunniva" in call.payload]

    (folder / "deployment/adapters/support/view.json.sealed").write_bytes(b"damaged")
    space = build_home_from_export(folder, str(space.root))
    service = ChatService(load_settings(space.root))
    assert (shown(service, view_key), PHONE in shown(service, shop_key)) == ("", True)


def test_keys_alone_open_no_store_or_view_that_has_changed(
    run, home, people, keys, export, tmp_path, monkeypatch
):
    def send_keys_only():
        """Return the keys of retrieval adapters that the Space then has."""
        monkeypatch.setenv("LOCKET_SPACE_KEYS", encode_home_keys(home))
        space = build_home_from_export(folder, str(tmp_path / "disk"))
        return {key.name for key in KeyStore(space.database).list_all()} & {"shop", "ann"}

    report = tmp_path / "disk" / "audits" / "support"
    for change, remaining in [
        (["view", "support", "--from", "shop", "--replace", "--hide", "Phone"], {"shop"}),
        (["retrain", "shop", people], set()),
        (["erase", "shop", "Kwame Danquah"], set()),
    ]:
        folder = export()
        assert send_keys_only() == {"shop", "ann"}
        assert not report.exists()
        report.mkdir(parents=True)
        monkeypatch.delenv("LOCKET_SECRET")
        run("adapters", *change)
        assert send_keys_only() == remaining
        assert report.exists()

    (home.adapters / "shop" / "records.json.sealed").unlink()
    assert send_keys_only() == set()  # nothing may block a revocation
    assert "missing or damaged" in run("export", "space", folder, status=1)


def test_a_space_downloads_only_the_search_models_that_it_needs(
    people, lock_for_retrieval, export, monkeypatch, tmp_path
):
    downloaded = []
    monkeypatch.setattr(space_startup, "fetch_model", downloaded.append)
    monkeypatch.setattr(shipped, "RERANKING_MODEL", ModelRef(str(tmp_path)))
    folder = export()
    index_file = folder / "deployment/space.json"
    index = json.loads(index_file.read_bytes())
    assert index.pop("search_models") == []
    index_file.write_text(json.dumps(index))  # as an earlier release wrote it
    build_home_from_export(folder, None)
    assert downloaded == []

    monkeypatch.delenv("LOCKET_SECRET")
    lock_for_retrieval(people)
    build_home_from_export(export(), None)
    assert downloaded == [shipped.EMBEDDING_MODEL]

    monkeypatch.delenv("LOCKET_SECRET")
    (tmp_path / "notes.txt").write_text("The ferry was three hours late because of fog.")
    lock_for_retrieval(tmp_path / "notes.txt", "notes")
    build_home_from_export(export(), None)
    assert set(downloaded[1:]) == {
        shipped.EMBEDDING_MODEL,
        shipped.RERANKING_MODEL,
        shipped.EXTRACTION_MODEL,
    }


def test_an_export_that_lists_no_extractive_model_loads_it_at_the_first_question(
    lock_for_retrieval, export, monkeypatch, tmp_path
):
    (tmp_path / "notes.txt").write_text("The ferry was three hours late because of fog.")
    key = lock_for_retrieval(tmp_path / "notes.txt", "notes")
    folder = export()
    index_file = folder / "deployment/space.json"
    index = json.loads(index_file.read_bytes())
    index["search_models"].remove(asdict(shipped.EXTRACTION_MODEL))
    index_file.write_text(json.dumps(index))  # as an earlier release wrote it

    service = ChatService(load_settings(build_home_from_export(folder, None).root))
    fetch = Mock(wraps=cross_encoder.fetch_model)
    monkeypatch.setattr(cross_encoder, "fetch_model", fetch)
    (source,) = final_reply(service.chat(key, "Why was the ferry late?", 1)).sources

    assert "fog" in source.text
    fetch.assert_any_call(shipped.EXTRACTION_MODEL)
