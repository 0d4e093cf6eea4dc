"""`locket deploy space`, with the Hub's real client against a mock server."""

import threading

import pytest
from huggingface_hub import constants

from locket_app.cli.main import main
from locket_app.deploy.space_startup import build_home_from_export
from locket_app.store.keys.key_store import KeyStore
from tests.deploy.mock_hub import SPACE_NAME, TOKEN, MockHub
from tests.tiny import PAPER_KEY, write_manifest


def set_base_model(home, model):
    """Give the base model another name, in the settings and in every manifest."""
    home.update_settings(model=model)
    for name, manifest in home.read_manifests().items():
        write_manifest(home.adapters / name, manifest.policy, home.base, {})


@pytest.fixture
def hub(home, monkeypatch):
    set_base_model(home, "someone/base")
    with MockHub() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def keys_after_restart(hub, tmp_path_factory, monkeypatch):
    """A function that starts the Space from what the Hub holds, and returns its keys' names."""

    def restart():
        folder = tmp_path_factory.mktemp("space")
        for name, content in hub.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        monkeypatch.setenv("LOCKET_SPACE_KEYS", hub.secrets["LOCKET_SPACE_KEYS"])
        return {
            key.name for key in KeyStore(build_home_from_export(folder, None).database).list_all()
        }

    return restart


def test_a_dry_run_contacts_nobody_and_lists_what_a_real_one_sends(run, hub, home):
    dry_run_output = run("deploy", "space", SPACE_NAME, "--dry-run")
    assert hub.requested_routes == []
    assert run("deploy", "space", SPACE_NAME).strip() == f"{hub.url}/spaces/{SPACE_NAME}"
    assert hub.visibility == "private"
    assert {line.split()[1] for line in dry_run_output.splitlines()[1:]} == {
        *hub.files,
        *hub.secrets,
    }
    assert set(hub.secrets) == {"LOCKET_SECRET", "LOCKET_SPACE_KEYS"}
    assert hub.secrets["LOCKET_SECRET"] != home.sealing_secret.get_or_create().seal.secret
    assert hub.requested_routes[-1] == "/super-squash/main"
    sent = b"".join(hub.files.values()) + dry_run_output.encode()
    for secret in (PAPER_KEY, *hub.secrets.values()):
        assert secret.encode() not in sent
    weight_files = {name for name in hub.files if "adapter_model" in name}
    for public in ("column_matcher", "intent_classifier"):
        weight_files.remove(f"adapters/{public}/adapter_model.safetensors")
    assert [name.rpartition(".")[2] for name in weight_files] == ["sealed"] * 3


def test_a_revocation_reaches_the_space_whatever_else_fails(
    run, hub, home, keys_after_restart, capsys, monkeypatch
):
    run("deploy", "space", SPACE_NAME)
    assert keys_after_restart() == {"clinic-key", "lawfirm-key", "paper"}
    main(["keys", "revoke", "paper", "--home", str(home.root)])
    assert f"`locket deploy space {SPACE_NAME} --keys-only`" in capsys.readouterr().err
    hub.failing_route = "/preupload/main"
    assert "did not finish" in run("deploy", "space", SPACE_NAME, status=1)
    assert keys_after_restart() == {"clinic-key", "lawfirm-key"}
    run("keys", "revoke", "clinic-key")
    monkeypatch.setenv("LOCKET_SECRET", "not this home's secret")
    run("deploy", "space", SPACE_NAME, "--keys-only")
    assert keys_after_restart() == {"lawfirm-key"}


def test_a_new_key_or_fallback_prints_a_reminder_to_deploy(run, hub, home, capsys, tiny_ref):
    run("deploy", "space", SPACE_NAME)
    set_base_model(home, tiny_ref.name)  # a new key needs a base model that loads
    for change, flag in (
        (["keys", "add", "new", "--adapter", "clinic"], " --keys-only"),
        (["adapters", "fallback", home.fallback], ""),
    ):
        assert main([*change, "--home", str(home.root)]) == 0
        assert f"`locket deploy space {SPACE_NAME}{flag}`" in capsys.readouterr().err


def test_a_second_deployment_drops_what_is_gone_and_keeps_the_hardware(run, hub):
    run("deploy", "space", SPACE_NAME, "--hardware", "zero-a10g", "--public")
    assert "deployment/adapters/lawfirm/locket.json" in hub.files
    run("adapters", "delete", "lawfirm")
    assert "is public" in run("deploy", "space", SPACE_NAME, status=1)
    run("deploy", "space", SPACE_NAME, "--public")
    assert not [name for name in hub.files if name.startswith("deployment/adapters/lawfirm")]
    assert hub.hardware == "zero-a10g"
    assert hub.visibility == "public"
    run("deploy", "space", SPACE_NAME, "--public", "--hardware", "t4-small")
    assert hub.hardware == "t4-small"


@pytest.mark.parametrize(
    ("is_reported", "refusal", "note"),
    [
        (True, "anyone can use its page and its API", "still protected"),
        (False, "did not say whether", "visibility was not changed"),
    ],
)
def test_a_protected_space_is_not_taken_for_private_and_keeps_its_files_hidden(
    run, hub, home, capsys, is_reported, refusal, note
):
    hub.visibility = "protected"
    hub.reports_visibility = is_reported
    assert refusal in run("deploy", "space", SPACE_NAME, status=1)
    assert hub.requested_routes == [""]

    assert main(["deploy", "space", SPACE_NAME, "--public", "--home", str(home.root)]) == 0
    assert note in capsys.readouterr().err
    assert hub.visibility == "protected"
    run("deploy", "space", SPACE_NAME, "--keys-only")  # nothing may block a revocation


@pytest.mark.parametrize("status", [402, 403])
def test_a_free_account_is_told_the_flag_that_works(run, hub, home, capsys, status):
    assert main(["deploy", "space", SPACE_NAME, "--dry-run", "--home", str(home.root)]) == 0
    assert "--hardware zero-a10g" in capsys.readouterr().err
    hub.refusals_by_hardware = {"cpu-basic": status, "zero-a10g": status}
    assert "--hardware zero-a10g" in run("deploy", "space", SPACE_NAME, status=1)
    on_zero_gpu = ("deploy", "space", SPACE_NAME, "--hardware", "zero-a10g")
    assert "two ZeroGPU Spaces" in run(*on_zero_gpu, status=1)

    del hub.refusals_by_hardware["zero-a10g"]
    run(*on_zero_gpu)
    assert (hub.hardware, hub.visibility) == ("zero-a10g", "private")


def test_refusals_name_the_fix_and_no_secret(run, hub, home, monkeypatch, tiny_ref):
    assert "OWNER/NAME" in run("deploy", "space", "locket", status=1)
    assert "zero-a10g" in run("deploy", "space", SPACE_NAME, "--hardware", "fast", status=1)
    assert "Leave out --keys-only" in run("deploy", "space", SPACE_NAME, "--keys-only", status=1)
    hub.visibility = "private"
    hub.files = {"main.py": b""}
    assert "other files" in run("deploy", "space", SPACE_NAME, status=1)
    assert "would not read" in run("deploy", "space", SPACE_NAME, "--keys-only", status=1)
    hub.files = {}
    hub.failing_route = "/secrets"
    assert "LOCKET_SPACE_KEYS" not in run("deploy", "space", SPACE_NAME, status=1)
    monkeypatch.setenv("HF_TOKEN", "hf_another")
    assert "hf auth login" in run("deploy", "space", SPACE_NAME, status=1)
    home.update_settings(model=tiny_ref.name)
    assert "folder on this machine" in run("deploy", "space", SPACE_NAME, status=1)
    assert hub.files == {}
