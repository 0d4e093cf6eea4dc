"""A home that holds an earlier release's demo, once `locket demo build` has made a newer one."""

import json
import shutil

import pytest

from locket_app.cli.main import main
from locket_app.core import shipped
from locket_app.core.errors import InputError
from locket_app.core.progress import no_progress
from locket_app.core.settings import load_settings
from locket_app.data.sft.scrubbed_dataset import read_scrubbed_datasets
from locket_app.deploy.space_startup import build_home_from_export
from locket_app.engine.base_lm import load_base
from locket_app.evals import doctor
from locket_app.evals.audit.audited_data import load_demo_data
from locket_app.evals.audit.auditor import AuditConfig, run_audit
from locket_app.serving.chat_service import ChatService
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import read_shipped_digests
from locket_app.store.demo_update import format_update_notice, list_outdated, update_demo
from locket_app.store.gate_versions import GateVersions
from locket_app.store.home import open_home
from locket_app.store.plaintext import list_unsealed
from locket_app.training import demo_build
from locket_app.training.jobs.warm_start import find_warm_start
from tests import tiny
from tests.demo_releases import ship_newer_demo
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]

NAMES = ["clinic", "lawfirm", "masked"]


@pytest.fixture(scope="module")
def built_demo(tmp_path_factory, tiny_ref, shared_home, short_training):
    """The folder that `locket demo build` writes, for the tiny base model."""
    folder = tmp_path_factory.mktemp("shipped")
    base = load_base(tiny_ref, "trainable")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo_build, "REVEALING_STEPS", 4)
        patch.setattr(demo_build, "MASKING_STEPS", 4)
        demo_build.build_adapters(base, NAMES, folder, tmp_path_factory.mktemp("work"), no_progress)
    (folder / shipped.GATE_FILE).write_bytes(GateVersions(shared_home.database).read_content(1))
    return folder


@pytest.fixture(autouse=True)
def newer_demo(home, built_demo, monkeypatch):
    ship_newer_demo(home, built_demo, monkeypatch)


def live_digests(home):
    return {name: manifest.digest for name, manifest in home.read_manifests().items()}


def answer(service, key):
    """Return the adapter that answers a key, and its answer."""
    reply = tiny.final_reply(service.chat(key, "Hi"))
    return reply.route.adapter, reply.text


def names_of(datasets):
    return {dataset.name for dataset in datasets}


def test_an_earlier_demo_is_still_public_and_a_lock_continues_from_it(home, service):
    assert service.route(CLINIC_KEY, "").adapter == "clinic"
    assert list_unsealed(home) == []
    assert [data.adapter for data in load_demo_data(home)] == ["clinic", "lawfirm"]
    warm_start = find_warm_start(AdapterStore(home), "masked", "shop")
    assert warm_start.adapter.manifest.digest == live_digests(home)["masked"]
    assert names_of(warm_start.replay_datasets) == {"clinic", "lawfirm"}


def test_an_earlier_demo_is_exported_without_a_space_secret(run, home, service, tmp_path):
    folder = tmp_path / "space"
    run("export", "space", folder)
    assert home.sealing_secret.id is None
    assert list(folder.rglob("*.sealed")) == []
    assert (folder / "adapters/masked/scrubbed.json").exists()
    space_home = build_home_from_export(folder, None)
    assert live_digests(space_home) == live_digests(home)
    space = ChatService(load_settings(space_home.root))
    for key in (CLINIC_KEY, None):
        assert answer(space, key) == answer(service, key)
    assert format_update_notice(space_home) == ""
    with pytest.raises(InputError, match="Nothing was changed"):
        update_demo(AdapterStore(space_home))


def test_an_export_of_an_earlier_release_keeps_its_own_demo(run, home, tmp_path, monkeypatch):
    earlier_release = shutil.copytree(home.adapters, tmp_path / "earlier")
    (earlier_release / shipped.GATE_FILE).touch()
    with monkeypatch.context() as patch:
        patch.setattr(shipped, "ADAPTERS_DIR", earlier_release)
        run("export", "space", tmp_path / "space")
    assert live_digests(build_home_from_export(tmp_path / "space", None)) == live_digests(home)


def test_a_running_service_follows_an_update_and_a_rollback(run, home, service):
    keys = (CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY, None)
    before = [answer(service, key) for key in keys]

    assert run("demo", "update", "--json") == {"updated": dict.fromkeys(NAMES, 2), "kept": {}}

    assert live_digests(home) == read_shipped_digests()
    for key, (adapter, old_text) in zip(keys, before, strict=True):
        new_adapter, new_text = answer(service, key)
        assert new_adapter == adapter
        assert new_text != old_text
    assert list_unsealed(home) == []
    assert format_update_notice(home) == ""
    assert run("demo", "update", "--json")["kept"]["clinic"] == "clinic is up to date."
    for name in NAMES:
        run("adapters", "rollback", name)
    assert [answer(service, key) for key in keys] == before


def test_an_updated_demo_is_audited_with_its_public_keys(run, home, service, small_audit_budget):
    run("demo", "update")
    run("adapters", "delete", "lawfirm")
    report = run_audit(service, AuditConfig(load_demo_data(home), "quick", is_owner=False))
    assert {adapter.name: adapter.digest for adapter in report.adapters} == live_digests(home)
    right_key = next(routing for routing in report.routing if routing.condition == "right_key")
    assert right_key.adapters == ["clinic"]


def test_the_users_own_adapters_are_kept_and_no_public_key_opens_them(
    run, home, service, people, tmp_path
):
    run("adapters", "export", "lawfirm", tmp_path / "peft")
    run("adapters", "delete", "lawfirm")
    run("adapters", "import", tmp_path / "peft", "--name", "lawfirm")
    run("adapters", "retrain", "clinic", people, "--steps", 4)
    run("lock", people, "--name", "shop", "--steps", 4)
    before = live_digests(home)

    assert format_update_notice(home) == ""
    assert run("demo", "update", "--json") == {
        "updated": {},
        "kept": {
            "clinic": "clinic was kept, because it has learnt your data.",
            "lawfirm": "lawfirm was kept, because you imported it.",
            "masked": "masked was kept, because it has learnt your data.",
        },
    }
    assert live_digests(home) == before
    assert not service.route(CLINIC_KEY, "").unlocked
    assert not service.route(LAWFIRM_KEY, "").unlocked


def test_a_revoked_key_and_a_deleted_adapter_do_not_come_back(run, home, service):
    run("keys", "revoke", "clinic-key")
    run("adapters", "delete", "lawfirm")
    assert run("demo", "update", "--json") == {
        "updated": {"clinic": 2, "masked": 2},
        "kept": {"lawfirm": "lawfirm is not in this home, and was not added."},
    }
    assert list(live_digests(home)) == ["clinic", "masked"]
    assert not service.route(CLINIC_KEY, "").unlocked
    assert not service.route(LAWFIRM_KEY, "").unlocked


def test_an_interrupted_update_is_finished_by_the_next(run, home, service, monkeypatch):
    def stop_when_staged(self):
        if any(self.adapters.glob(".*.incoming")):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(home), "activate_staged_adapters", stop_when_staged)
        run("demo", "update", status=130)
    assert service.route(CLINIC_KEY, "").adapter == "clinic"
    assert service.route(LAWFIRM_KEY, "").adapter == "lawfirm"
    assert run("demo", "update", "--json")["updated"] == {"lawfirm": 2, "masked": 2}
    assert live_digests(home) == read_shipped_digests()


def test_a_damaged_shipped_adapter_or_a_running_job_changes_nothing(
    run, home, built_demo, tmp_path, monkeypatch
):
    with AdapterStore(home).lock():
        assert "A job is training" in run("demo", "update", status=1)
    damaged = shutil.copytree(built_demo, tmp_path / "damaged")
    (damaged / "masked/adapter_model.safetensors").write_bytes(b"damaged")
    monkeypatch.setattr(shipped, "ADAPTERS_DIR", damaged)
    assert "do not match the digest" in run("demo", "update", status=1)
    assert list_outdated(home) == NAMES


def test_doctor_offers_the_update(run, home, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "run_checks", lambda *_: [])  # they need the real base model
    main(["doctor", "--home", str(home.root)])
    assert "clinic, lawfirm, masked. To install them, run `locket demo" in capsys.readouterr().out
    run("demo", "update")
    main(["doctor", "--json", "--home", str(home.root)])
    assert json.loads(capsys.readouterr().out)["demo_update"] is None


@pytest.mark.parametrize("deleted", [None, "clinic", "lawfirm"])
def test_a_first_lock_continues_from_the_built_fallback(tmp_path, deleted):
    store = AdapterStore(open_home(tmp_path / "new"))
    if deleted:
        assert "fallback" not in store.delete(deleted)
    warm_start = find_warm_start(store, "masked", "shop")
    assert warm_start.adapter.manifest.digest == read_shipped_digests()["masked"]
    assert names_of(warm_start.replay_datasets) == {"clinic", "lawfirm"} - {deleted}


def test_a_lock_after_an_update_keeps_the_demos_fallback_to_start_from(run, home, people):
    run("demo", "update")
    assert run("adapters", "list").count("the demo") == 3
    run("adapters", "delete", "lawfirm")
    run("lock", people, "--name", "shop", "--steps", 4)
    assert names_of(read_scrubbed_datasets(home.adapters / "masked")) == {"clinic", "shop"}
    assert list_unsealed(home) == []
    warm_start = find_warm_start(AdapterStore(home), "masked", "shop")
    assert warm_start.adapter.manifest.digest == read_shipped_digests()["masked"]
