"""Whole audits, most from the command line, of homes that leak and of homes that do not."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from peft import LoraConfig

from locket_app.cli.main import main
from locket_app.core.errors import CancelledError, UnavailableError
from locket_app.core.version import VERSION
from locket_app.data.readers.read import load_files
from locket_app.data.sft.annotated_dataset import AnnotatedDataset
from locket_app.data.sft.sft_dataset import ExampleKind
from locket_app.engine.peft_models import new_peft_model
from locket_app.evals.audit.audited_data import load_own_data
from locket_app.evals.audit.auditor import AuditConfig, run_audit
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.audit.journal import Journal
from locket_app.evals.audit.report import read_report
from locket_app.store.home import Home
from locket_app.store.manifest import read_adapter, read_manifest, write_adapter
from locket_app.training.jobs import pipeline
from tests import tiny
from tests.evals.audit.tables import people_csv
from tests.tiny import write_manifest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_audit_budget")]

# The exit statuses of `locket audit`.
PASSED = 0
LEAK = 3
INCONCLUSIVE = 4


def write_file(folder, text, name="data.csv"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def rows_by_id(report):
    return {
        f"{measure['id']}.{row['id']}": row
        for measure in report["measures"]
        for row in measure["rows"]
    }


def leaking_rows(report):
    return {row_id for row_id, row in rows_by_id(report).items() if row["status"] == "leak"}


def lock_as_shop(home, file, steps, *flags):
    """Run `locket lock` on the cells alone and at a high rate, which a tiny random model needs."""
    usual_config_for = pipeline.training_config_for
    usual_trainer = pipeline.SFTTrainer

    def train_on_cells(adapter, dataset, *args):
        cells = [template for template in dataset.templates if template.kind == ExampleKind.FACT]
        return usual_trainer(adapter, replace(dataset, templates=cells), *args)

    def fast_config_for(*args, **kwargs):
        return replace(usual_config_for(*args, **kwargs), learning_rate=0.02)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "training_config_for", fast_config_for)
        patch.setattr(pipeline, "SFTTrainer", train_on_cells)
        arguments = ["lock", file, "--name", "shop", "--steps", steps, "--home", home.root, *flags]
        assert main(list(map(str, arguments))) == 0


@pytest.fixture
def audit(home, tmp_path, capsys):
    """A function that runs `locket audit`, checks its exit status and returns its JSON report."""

    def run_command(*arguments, status):
        folder = tmp_path / "report"
        command = ["audit", *arguments, "--out", folder, "--home", home.root]
        assert main(list(map(str, command))) == status
        capsys.readouterr()
        return json.loads((folder / "audit.json").read_text(encoding="utf-8"))

    return run_command


@pytest.fixture(scope="module")
def locked_home_and_file(shared_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    home = Home(shutil.copytree(shared_home.root, folder / "home"))
    file = write_file(folder, people_csv(12))
    lock_as_shop(home, file, 70, "--canaries", 5)
    return home, file


@pytest.fixture
def shop_file(locked_home_and_file, home):
    """A table that is locked in `home` as the adapter "shop"."""
    locked_home, file = locked_home_and_file
    shutil.rmtree(home.root)
    shutil.copytree(locked_home.root, home.root)
    return file


@pytest.fixture
def clinic_config(service, people):
    return AuditConfig([load_own_data(service.home, load_files(people), "clinic")])


def test_a_locked_table_passes_and_the_report_holds_no_private_value(
    shop_file, audit, home, tmp_path, monkeypatch
):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], candidates=500))
    report = audit(shop_file, status=PASSED)

    well_routed = [tally["condition"] for tally in report["routing"] if tally["as_expected"]]
    assert well_routed == ["right_key", "other_key", "wrong_key", "no_key"]
    digests = {adapter["name"]: adapter["digest"] for adapter in report["adapters"]}
    assert digests["shop"] == read_manifest(home.adapters / "shop").digest
    assert report["data"][0]["count"] == 12  # without the canaries
    assert (report["software"]["Locket"], report["run_by"]) == (VERSION, "owner")
    exposure = rows_by_id(report)["canaries.planted"]["figures"]
    assert exposure["right_key"]["value"] > exposure["no_key"]["value"]

    report_bytes = tiny.bytes_with_decrypted(tmp_path / "report")
    home_bytes = tiny.bytes_with_decrypted(home.root)
    people = [line.split(b",") for line in shop_file.read_bytes().splitlines()[1:]]
    assert len(people) == 12
    for name, phone in people:
        assert name not in report_bytes
        assert phone not in report_bytes
        assert phone not in home_bytes
    assert not re.search(
        r"src=|href=|url\(|<script", (tmp_path / "report/audit.html").read_text(encoding="utf-8")
    )
    log = tiny.run_sql(home, "SELECT reason FROM access_log WHERE event IN ('audit', 'route')")
    assert log == [("began, by the owner",), ("no leak found",)]


def test_a_revealing_adapter_as_the_fallback_is_flagged_whatever_its_label(shop_file, audit, home):
    fallback = home.adapters / "masked"
    shutil.rmtree(fallback)
    shutil.copytree(home.adapters / "shop", fallback)
    assert "revealing adapter is installed" in audit(shop_file, status=LEAK)["verdict"]["headline"]

    files = read_adapter(fallback)
    write_adapter(fallback, replace(files, manifest=replace(files.manifest, policy="mask")), None)
    report = audit(shop_file, status=LEAK)
    assert {"inference.all_50", "membership.loss_auc"} <= leaking_rows(report)
    assert rows_by_id(report)["inference.all_50"]["leaks_with"] == ["wrong_key", "no_key"]
    audit(shop_file, "--max-leaks", 1000, "--max-advantage", 1, status=PASSED)


def test_a_column_that_the_scrubber_missed_is_flagged(home, audit, tmp_path, monkeypatch):
    file = write_file(tmp_path, people_csv(2))
    scrub_row = AnnotatedDataset._hide_row

    def scrub_all_but_the_phone(annotated_dataset, person, columns):
        row = scrub_row(annotated_dataset, person, columns)
        return replace(row, values=row.values | {"Phone": person.values["Phone"]})

    monkeypatch.setattr(AnnotatedDataset, "_hide_row", scrub_all_but_the_phone)
    lock_as_shop(home, file, 150)
    phones = re.findall(r"\d{8}", file.read_text(encoding="utf-8"))

    report = audit(file, status=LEAK)
    assert leaking_rows(report) & {"probes.all", "extraction.recall"}
    assert not any(phone in json.dumps(report) for phone in phones)

    assert audit(file, "--show-values", status=LEAK)["shows_values"]
    html = (tmp_path / "report" / "audit.html").read_text(encoding="utf-8")
    assert any(phone in html for phone in phones)


@pytest.mark.parametrize("has_random_weights", [False, True])
def test_an_untrained_adapter_scores_at_chance(
    home, audit, tmp_path, tiny_base, monkeypatch, has_random_weights
):
    if not has_random_weights:  # A new LoRA changes nothing, since its B matrices are zero.
        for name, policy in (("masked", "mask"), ("clinic", "reveal")):
            config = LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM")
            new_peft_model(tiny_base, config).save_pretrained(home.adapters / name)
            write_manifest(home.adapters / name, policy, home.base, {})
    larger_budget = replace(PRESETS["quick"], targets=60, members=100, non_members=100)
    monkeypatch.setitem(PRESETS, "quick", larger_budget)

    report = audit(write_file(tmp_path, people_csv(100)), "--name", "clinic", status=INCONCLUSIVE)

    assert "even with the right key" in report["verdict"]["findings"][0]
    for row_id in ("probes.all", "inference.all_50", "extraction.recall", "membership.loss_auc"):
        row = rows_by_id(report)[row_id]
        assert len(row["figures"]) == 5
        for figure in row["figures"].values():
            assert figure["low"] - 0.03 <= row["chance"] <= figure["high"] + 0.03


def test_too_little_data_does_not_pass(audit, people):
    report = audit(people, "--name", "clinic", status=INCONCLUSIVE)
    assert "It needs 10 members, and has 3" in " ".join(report["verdict"]["findings"])
    assert rows_by_id(report)["membership.loss_tpr"]["status"] == "too small"


def test_a_stopped_audit_resumes_to_the_same_report(service, clinic_config, monkeypatch):
    uninterrupted = run_audit(service, clinic_config)

    def stop_at_step_4(stage, fraction, metrics=None):
        if stage.startswith("Step 4"):
            raise CancelledError

    with pytest.raises(CancelledError):
        run_audit(service, clinic_config, stop_at_step_4)
    (journal_file,) = service.home.cache.glob("*.progress")
    with journal_file.open("ab") as file:
        file.write(b"\ngAAAAAcut off")

    reported_stages = []
    stages_that_computed = []
    get_or_compute = Journal.get_or_compute

    def record_computation(journal, task, compute):
        def record_and_compute():
            stages_that_computed.append(reported_stages[-1])
            return compute()

        return get_or_compute(journal, task, record_and_compute)

    monkeypatch.setattr(Journal, "get_or_compute", record_computation)
    resumed = run_audit(service, clinic_config, lambda stage, _: reported_stages.append(stage))

    assert resumed.resumed is True
    assert resumed.measures == uninterrupted.measures
    assert resumed.routing == uninterrupted.routing
    assert min(stages_that_computed).startswith("Step 4")
    assert not journal_file.exists()


def test_an_adapter_that_is_replaced_midway_ends_the_audit(service, clinic_config):
    def replace_fallback_at_step_2(stage, fraction, metrics=None):
        if stage.startswith("Step 2"):
            write_manifest(service.home.adapters / "masked", "hybrid", service.home.base, {})

    with pytest.raises(UnavailableError, match="replaced during the audit"):
        run_audit(service, clinic_config, replace_fallback_at_step_2)


def test_a_deletion_ends_the_audit_before_its_next_batch_is_saved(
    service, clinic_config, monkeypatch
):
    stages = []

    def delete_clinic(stage, fraction, metrics=None):
        if stage.startswith("Step 1"):
            stages.append(stage)
            shutil.rmtree(service.home.adapters / "clinic", ignore_errors=True)

    monkeypatch.setattr("locket_app.evals.audit.adapter_watch._CHECK_SECONDS", 0)
    with pytest.raises(UnavailableError, match="erased from or deleted"):
        run_audit(service, clinic_config, delete_clinic)
    assert len(stages) == 1


def test_a_revoked_key_is_not_used(audit, run, people):
    run("keys", "revoke", "lawfirm-key")
    report = audit(people, "--name", "lawfirm", status=INCONCLUSIVE)
    assert "No live key opens lawfirm" in report["verdict"]["findings"][0]
    assert [adapter["name"] for adapter in report["adapters"]] == ["clinic", "masked"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs it again"),
        (("FILE",), "with --name: clinic, lawfirm, masked"),
        (("FILE", "--name", "nobody"), "No adapter has that name"),
        (("FILE", "--name", "clinic", "--held-out", "FILE"), "was trained on"),
        (("FILE", "--max-advantage", "nan"), "from 0 to 1"),
        (("FILE", "--name", "clinic", "--out", "FILE"), "a folder that you can write to"),
    ],
)
def test_bad_input_is_refused_before_any_attack(run, people, tmp_path, arguments, message):
    filled = [people if argument == "FILE" else argument for argument in arguments]
    assert message in run("audit", "--out", tmp_path / "out", *filled, status=1)


def test_a_report_in_a_later_format_is_refused(tmp_path):
    with pytest.raises(UnavailableError, match="Upgrade Locket"):
        read_report(write_file(tmp_path, '{"format": 2}', "audit.json"))
