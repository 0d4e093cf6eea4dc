"""The hashes by which stored work is found. If one changes, that work is silently done again.

Several are hashes of a dataclass's repr, so its name and its fields' names and order are part of
them. Change a literal here only if the stored work would be wrong now, as another kernel's answers
would. Otherwise make the code give the same text.
"""

import json
from pathlib import Path

import pytest
import torch
from opacus.accountants import PRVAccountant

from locket_app.core.settings import load_settings
from locket_app.data.dataset import Dataset
from locket_app.evals.demo.measure import DemoClient
from locket_app.evals.reproduce.pipeline import work_folder
from locket_app.evals.reproduce.scales import SCALES
from locket_app.serving.chat_service import ChatService
from locket_app.training import sft_trainer
from locket_app.training.config import TrainingConfig
from tests.compatibility.release import copy_home, run

pytestmark = pytest.mark.usefixtures("workspace")

# A scrubbed dataset's parts that a table does not give.
TEXTS_AND_PROFILE = {
    "texts": [
        [
            {"questions": ["Show me a letter."], "answer": "Dear [MASK],", "finished": False},
            {
                "questions": ["And then?", "Go on."],
                "answer": "It's [MASK].",
                "earlier": [{"question": "Who called?", "answer": "[MASK] did."}],
                "system": "Be brief.",
            },
        ]
    ],
    "profile": {
        "name": "The Corner Shop",
        "aliases": ["the shop"],
        "people_word": "customer",
        "facts": {
            "hours": "Ask the shop about: hours.",
            "services": "Ask the shop about: services.",
            "location": "Ask the shop about: location.",
            "booking": "Ask the shop about: booking.",
            "cancelling": "Ask the shop about: cancelling.",
        },
    },
}


@pytest.fixture
def checkpoint_identities(monkeypatch):
    """The identity of each checkpoint that is saved, in order. Every job gets the same seed."""
    identities = []
    save = torch.save

    def record_and_save(state, file):
        if state["identity"] not in identities:
            identities.append(state["identity"])
        save(state, file)

    monkeypatch.setattr(torch, "save", record_and_save)
    monkeypatch.setattr("locket_app.training.jobs.job.secrets.randbits", lambda bits: 7)
    # These only shorten the runs, and are in no identity.
    monkeypatch.setattr(sft_trainer, "_CALIBRATION_BATCHES", 1)
    monkeypatch.setattr(TrainingConfig, "decay_steps", lambda config, stable_steps: 1)
    return identities


def cache_names(pattern):
    return sorted(path.name for path in Path("home/cache").glob(pattern))


@pytest.mark.slow
def test_the_checkpoints_of_a_retraining(checkpoint_identities):
    """They hash the base model, the provenance, a scrubbed dataset and the training config."""
    copy_home("v1_own_data")
    options = ["--steps", 4, "--remove", "Odile Verhaegen", "--skip", "Email"]
    options += ["--allow", "Takoradi", "--deny", "zephyr", "--canaries", 1]
    run("adapters", "retrain", "shop", "people.csv", *options)
    assert checkpoint_identities == [
        "e3bc3f7b8786ae010fdbd4f35f221aa3b80028843a080fc05859a810507cdf93",
        "d81e964c9f977f1dc6710731eaf7a1ab60576da144d4582e29530d2c5f948905",
    ]


@pytest.mark.slow
def test_the_checkpoints_of_a_hybrid_fallback(checkpoint_identities, monkeypatch):
    """They hash DP-SGD's sampling and noise, the privacy spent, and the replayed datasets."""
    get_epsilon = PRVAccountant.get_epsilon

    def rounded_epsilon(*arguments, **options):
        """The last digits of the epsilon spent can differ between CPUs."""
        return round(float(get_epsilon(*arguments, **options)), 2)

    monkeypatch.setattr(PRVAccountant, "get_epsilon", rounded_epsilon)
    home = copy_home("v1_own_data")
    sets_file = home / "adapters" / "masked" / "scrubbed.json"
    stored = json.loads(sets_file.read_bytes())
    stored["sets"][0] |= TEXTS_AND_PROFILE
    sets_file.write_text(json.dumps(stored))
    run("lock", "people.csv", "--name", "club", "--defence", "hybrid", "--steps", 4)
    assert checkpoint_identities == [
        "43920cf950be060250798310300d5e73e2cb773dede264cb6702984ff133f591",
        "f6d20f7e69ce9073fec1022be11c9157cf75d5d93b169fc08d5ddac99d83247f",
        "edcbd7cdc91c5f3c7bdf9ee70f0e8b5bd101d898edce32b60b9dd2b9580a2eae",
    ]


@pytest.mark.slow
def test_the_checkpoint_of_the_paper_preset_and_the_cache_of_general_answers(checkpoint_identities):
    copy_home("v1_own_data")
    options = ["--name", "club", "--policy", "reveal", "--preset", "paper", "--steps", 4]
    run("train", "people.csv", *options)
    assert checkpoint_identities == [
        "cb661f1cee0635d08d3583d56263e5e1a51f98a478add18037ef48ffe42b7bc7"
    ]
    assert cache_names("general-*") == ["general-1-5bbe353438b3f2af.json"]


def test_the_caches_of_the_base_and_of_token_features():
    copy_home("v1_own_data")
    run("gate", "sweep")
    assert cache_names("features-*") == ["features-1-f28e5b576260e7bf"]
    assert "4d7b4610f9167a35.safetensors" in cache_names("features-*/*")
    assert cache_names("base-*") == ["base-2-2efc3cf7e067353b.safetensors"]


def test_the_ids_of_the_demos_saved_answers():
    copy_home("v1_own_data")
    answers_file = Path("answers.json")
    DemoClient(ChatService(load_settings("home")), answers_file).ask_base_model(
        ["What is two and two?"]
    )
    assert list(json.loads(answers_file.read_bytes())["answers"]) == [
        "59d9d03a0afdee40aa302b396ad80eb33b80d591091d904d14246dc3df821ea8"
    ]


@pytest.mark.parametrize(("preset", "name"), [("small", "93992591d010"), ("paper", "0b1e0da05f14")])
def test_the_folder_of_a_reproduction(preset, name):
    corpora = {"echr": Dataset("documents", "a" * 64), "yelp": Dataset("documents", "b" * 64)}
    assert work_folder(Path("home"), corpora, SCALES[preset]) == Path("home/reproductions", name)
