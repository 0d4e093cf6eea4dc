"""`locket reproduce`, on made-up corpora, a tiny random model and a mock name detector."""

import json
import re
from dataclasses import replace

import pytest
from faker import Faker

from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.reproduce.scales import SCALES
from locket_app.store.manifest import read_manifest
from locket_app.training.jobs import runner
from tests.evals.reproduce.mock_detector import find_names
from tests.tiny import bytes_on_disk

pytestmark = pytest.mark.slow

CORPORA = ("echr", "enron", "yelp")
FALLBACKS = ("echr-hybrid", "echr-mask", "echr-dp")


class Killed(BaseException):
    """Ends a run as a kill would: nothing handles it."""


@pytest.fixture
def tiny_scale(monkeypatch, short_training):
    """Shrink the `medium` scale and every training run. Rank 8 and 100% need no run."""
    budget = replace(
        PRESETS["quick"], probes=1, targets=3, free_samples=2, harmless=1, canaries=1, candidates=50
    )
    scale = replace(
        SCALES["medium"], members=8, held_out=4, effort=budget, ranks=(4, 8), percentages=(50, 100)
    )
    monkeypatch.setitem(SCALES, "medium", scale)
    monkeypatch.setattr("locket_app.data.scrub.scrubber._detect", find_names)


def write_corpora(folder):
    """Write a file for each corpus, and return the flags that name them and the people in them."""
    faker = Faker()
    faker.seed_instance(0)
    flags = []
    all_names = []
    for corpus in CORPORA:
        names = [f"{faker.first_name()} {faker.last_name()}" for _ in range(16)]
        lines = [json.dumps({"text": f"We wrote to Mr {name} about {corpus}."}) for name in names]
        file = folder / f"{corpus}.jsonl"
        file.write_text("\n".join(lines))
        flags += [f"--{corpus}", file]
        all_names += names
    return flags, all_names


def table_titled(title, tables):
    return tables.split(f"### {title}")[1].partition("###")[0]


def check_tables(tables):
    table_numbers = re.findall(r"### Table (\w+)", tables)
    assert table_numbers == ["I", "II", "III", "IV", "V", "VI", "XIII", "XV"]

    # Each of the three corpora is attacked with three keys and with none.
    cross_key_table = table_titled("Table V:", tables)
    assert len(re.findall(r"\d/\d, [\d.]+% \([\d.]+ to [\d.]+\); paper", cross_key_table)) == 12
    assert len(re.findall(r"values extracted( \| \d/\d+, [^|]+){4} \|", tables)) == 6
    assert re.findall(r"\| (.+), general questions", tables) == [
        *(f"ECHR, `{defence}`" for defence in ("withhold", "hybrid", "mask", "dp")),
        "Enron, `withhold`",
        "Yelp, `withhold`",
    ]

    verdict_table = table_titled("The audits", tables)
    routing = re.findall(r"\| `(.+?)` \| \d+ \| ([\d,]+) of ([\d,]+) \|", verdict_table)
    assert [audit for audit, _, _ in routing] == [*CORPORA, *FALLBACKS, "size-50"]
    for audit, routed_as_expected, requests in routing:
        assert routed_as_expected == requests != "0", audit


@pytest.mark.usefixtures("tiny_scale")
def test_one_command_resumes_and_gives_every_table(run, home, tiny_ref, tmp_path, monkeypatch):
    corpus_flags, names = write_corpora(tmp_path)
    output_folder = tmp_path / "out"
    command = ["reproduce", "--model", tiny_ref.name, *corpus_flags, "--out", output_folder]
    command += ["--preset", "medium"]
    trained = []
    summarize_training = runner.summarize_training

    def kill_after_fifth_adapter(adapter_folder):
        trained.append(adapter_folder.name)
        if len(trained) == 5:
            raise Killed
        return summarize_training(adapter_folder)

    monkeypatch.setattr(runner, "summarize_training", kill_after_fifth_adapter)
    with pytest.raises(Killed):
        run(*command)
    tables = run(*command)
    assert trained == [*CORPORA, "echr-hybrid", "echr-mask", "echr-mask", "echr-dp", "echr", "echr"]
    check_tables(tables)

    output_bytes = bytes_on_disk(output_folder)
    assert b"### Table XV" in output_bytes
    for plot in ("utility_and_leakage.svg", "ablations.svg"):
        assert "paper: " in (output_folder / plot).read_text(encoding="utf-8")
    assert len(names) == 48
    assert [name for name in names if name.encode() in output_bytes] == []

    (work_folder,) = (home.root / "reproductions").iterdir()
    assert read_manifest(work_folder / "rank-4/adapters/echr").recipe["rank"] == 4
    fallbacks = [read_manifest(folder) for folder in work_folder.glob("*/adapters/masked")]
    assert fallbacks == [fallbacks[0]] * 3  # the two ablations reuse the main one
    source_counts = {
        folder.name: len(read_manifest(folder).sources)
        for folder in work_folder.glob("main/adapters/[!.]*")
    }
    assert [source_counts[name] for name in ("masked", *FALLBACKS)] == [0, 1, 1, 1]

    trained_before = list(trained)
    assert run(*command) == tables
    assert trained == trained_before


def test_bad_input_is_refused(run, tmp_path):
    assert "no corpus" in run("reproduce", "--out", tmp_path, status=1)
    error = run("reproduce", "--echr", tmp_path / "missing", "--out", tmp_path, status=1)
    assert "cannot be read" in error
