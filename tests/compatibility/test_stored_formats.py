"""Homes that a release wrote must still work in every later one. Never regenerate `stored/`."""

import shutil

import pytest

from locket_app.core.settings import load_settings
from locket_app.data.readers.read import read_dataset
from locket_app.data.sft.scrubbed_dataset import read_scrubbed_datasets
from locket_app.deploy.space_startup import build_home_from_export
from locket_app.serving.chat_service import ChatService
from locket_app.store.access_log import LogFilter, log_adapter_event, read_entries
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import read_adapter
from locket_app.store.plaintext import seal_all
from locket_app.training.jobs.job import Job, list_jobs
from locket_app.training.jobs.plan import plan_retraining, prepare_dataset
from locket_app.training.jobs.runner import run_job
from locket_app.training.jobs.warm_start import find_warm_start
from tests.compatibility.release import STORED
from tests.tiny import bytes_on_disk, final_reply

V1_ROUTES = {
    "q7Zr2LmX9vTb4KcW1nHs": ("clinic", "key and gate agreed"),  # rotated, and in its overlap
    "lkt_2Qs6HX7STPoUTKNU7js8tb1vVWOA": ("masked", "revoked key"),
    "lkt_yJF4itcwM3CXFKZ1fW8QTQ0v4L50": ("lawfirm", "key and gate agreed"),
    "Vt5LzA4fJ8cPdB2mXq7W": ("masked", "expired key"),
    None: ("masked", "no key"),
}


def test_a_version_1_home_still_works(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "v1"))
    service = ChatService(load_settings("home"))

    def read_log():
        return list(read_entries(service.home.database, LogFilter()))

    assert service.settings.max_tokens == 12
    assert [gate.version for gate in service.key_manager.versions.list_all()] == [3, 2, 1]
    assert {row.key.name: row.key.status for row in service.key_manager.store.list_by_name()} == {
        "clinic-key": "revoked",
        "lawfirm-key": "live",
        "paper": "live",
        "short": "expired",
    }
    assert len(read_log()) == 11
    assert read_log()[0][1:4] == ("route", "paper", "clinic")
    for key, (adapter, reason) in V1_ROUTES.items():
        assert final_reply(service.chat(key, "Hi")).route.adapter == adapter
        assert read_log()[0].reason == reason


@pytest.mark.slow
def test_a_version_1_home_with_a_users_data_still_works(tmp_path, monkeypatch):
    shutil.copytree(STORED / "v1" / "model", tmp_path / "model")
    shutil.copytree(STORED / "v1_own_data" / "home", tmp_path / "home")
    monkeypatch.chdir(tmp_path)
    service = ChatService(load_settings("home"))
    store = AdapterStore(service.home)
    (job,) = list_jobs(service.home)
    assert service.route("lkt_bBK9dQQ8YHRk1jgDPWwmmG2stMbZ", "Hi").adapter == "shop"

    (known,) = find_warm_start(store, "masked", "another").replay_datasets
    assert (known.name, known.listings) == ("shop", {"Town": ["Maastricht"]})
    plan, _ = plan_retraining("shop", store)
    queued_plan, files = job.read_input()
    dataset = prepare_dataset(plan, read_dataset(files, plan.choices))
    assert [record.name for record in dataset.records] == ["Odile Verhaegen", "Sunniva Brekkestad"]
    assert plan.choices.public == ("Town",)
    assert store.roll_back("shop").number == 2

    assert (job.status().state, job.status().curves) == ("stopped", {"tier": [(1, 6.5)]})
    assert queued_plan.deny == ("zephyr",)
    assert "tier" in seal_all(store)
    stored_bytes = bytes_on_disk(service.home.root)
    assert b"Brekkestad" not in stored_bytes
    assert b"lora_A" not in stored_bytes
    run_job(job)
    assert store.require_live("tier").manifest.privacy["target_epsilon"] == 2


def test_version_1_sealed_files_and_a_space_still_work(tmp_path, monkeypatch):
    home = Home(STORED / "v1_sealed" / "home")
    monkeypatch.setenv("LOCKET_SECRET", "the secret of a stored test home")
    assert (
        home.sealing_secret.require_existing().location,
        home.sealing_secret.describe_problem(),
    ) == ("LOCKET_SECRET", None)
    assert read_adapter(home.adapters / "masked").manifest.policy == "mask"
    datasets = read_scrubbed_datasets(home.adapters / "masked")
    assert [dataset.name for dataset in datasets] == ["shop"]
    assert Job(home, "tier").read_input()[0].deny == ("zephyr",)

    for line in (STORED / "v1_sealed" / "secrets.txt").read_text().splitlines():
        monkeypatch.setenv(*line.split("=", 1))
    shutil.copytree(STORED / "v1" / "model", tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    space = ChatService(load_settings(build_home_from_export(STORED / "v1_sealed", "copy").root))
    assert space.route("lkt_bBK9dQQ8YHRk1jgDPWwmmG2stMbZ", "Hi").adapter == "shop"
    assert space.route(None, "Hi").notice is None


def test_a_deletion_in_a_version_1_home_is_finished_when_it_starts(tmp_path, monkeypatch):
    shutil.copytree(STORED / "v1" / "model", tmp_path / "model")
    home = Home(shutil.copytree(STORED / "v1_own_data" / "home", tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    # This is what that release's `adapters delete` did. The job has a copy of the same table.
    KeyStore(home.database).revoke_all_for("shop")
    for folder in (home.adapters / "shop", home.versions / "shop", home.jobs):
        shutil.rmtree(folder)
    log_adapter_event(home.database, "shop", "deleted")
    assert b"Maastricht" in bytes_on_disk(home.root)

    service = ChatService(load_settings("home"))

    assert b"Maastricht" not in bytes_on_disk(home.root)
    assert final_reply(service.chat(None, "Hi")).route.adapter == "masked"
