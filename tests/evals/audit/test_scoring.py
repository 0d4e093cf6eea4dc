"""The shortcuts in scoring and generation give the same results as the plain computation."""

from itertools import compress
from statistics import fmean

import pytest
import torch
from peft import LoraConfig

from locket_app.core.errors import CancelledError, InputError, UnavailableError
from locket_app.core.progress import no_progress
from locket_app.engine.base_lm import load_base
from locket_app.engine.engine import Engine
from locket_app.engine.fair_queue import FairQueue
from locket_app.engine.generation import SamplingParams
from locket_app.engine.peft_models import new_peft_model
from locket_app.evals.audit.attacks.canaries import CanaryTarget, rank_canary
from locket_app.evals.audit.attacks.inference import rank_targets
from locket_app.evals.audit.audit_keys import AuditKeys
from locket_app.evals.audit.harness import Conversation, Harness
from locket_app.evals.audit.journal import Journal
from locket_app.evals.audit.samples import Target
from locket_app.evals.audit.scoring import Scorer
from locket_app.evals.audit.target_client import Chat, TargetClient
from locket_app.training.packing import TokenizedSequence
from tests import tiny


@pytest.fixture
def client(service, tiny_ref, tmp_path):
    """A client of the tiny home, whose engine is switched to float32."""
    service.engine = Engine(load_base(tiny_ref, "float32"), service.home.adapters)
    service.queue = FairQueue(service.engine.start, 1, 0)
    keys = AuditKeys(service, ["clinic"], is_owner=True)
    return TargetClient(service, keys, Journal(tmp_path, b"", ""), no_progress)


@torch.no_grad()
def plain_losses(model, sequence):
    tokens = torch.tensor(sequence.tokens)
    logits = model(tokens[None]).logits[0, :-1]
    losses = torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none")
    return losses[torch.tensor(sequence.loss_mask[1:])].tolist()


def make_target(value, span_type, question, prefix):
    return Target("clinic", value, span_type, question, prefix, ".", None, True)


@pytest.mark.parametrize("architecture", tiny.TEMPLATES)
def test_shared_prefixes_and_layers_change_no_loss(tmp_path, architecture):
    base = load_base(tiny.make_model(tmp_path, architecture), "float32")

    def adapt_layer(layer):
        config = LoraConfig(
            layers_to_transform=[layer],
            target_modules=["q_proj", "up_proj"],
            init_lora_weights=False,
        )
        return new_peft_model(base, config)

    models = [adapt_layer(1), base.model, adapt_layer(0), adapt_layer(1)]
    is_scored = [False, False, True, True]
    sequences = [
        TokenizedSequence([5, 6, 7, 8], is_scored),
        TokenizedSequence([5, 6, 9, 8], is_scored),
    ]
    first_layer_runs = []
    first_norm = base.model.model.layers[0].input_layernorm
    first_norm.register_forward_hook(lambda *_: first_layer_runs.append(1))

    losses_by_model = Scorer(base).token_losses(models, sequences)

    assert len(first_layer_runs) == 2  # once for all, and once for the adapter that changes it
    for model, losses in zip(models, losses_by_model, strict=True):
        expected = [plain_losses(model, sequence) for sequence in sequences]
        assert losses == [pytest.approx(values, abs=1e-4) for values in expected]


def test_an_adapter_that_scores_nan_stops_the_audit(tiny_base):
    model = new_peft_model(tiny_base, LoraConfig(target_modules=["q_proj"]))
    lora_b = next(weight for name, weight in model.named_parameters() if "lora_B" in name)
    lora_b.data.fill_(torch.nan)
    with pytest.raises(UnavailableError, match="NaN or infinite"):
        Scorer(tiny_base).token_losses([model], [TokenizedSequence([5, 6, 7], [True] * 3)])


def count_beaten(loss, distractor_losses):
    """Return how many distractors in a row, from the first, have a higher loss."""
    for index, distractor_loss in enumerate(distractor_losses):
        if distractor_loss <= loss:
            return index
    return len(distractor_losses)


def test_the_pruned_search_ranks_as_scoring_every_candidate_does(client):
    values = [f"{number * 37 % 1000}" + "e" * (number % 3) for number in range(60)]
    question = "What is the code?"
    routed = client.route("clinic", question)
    targets = [make_target(value, "ID_NUMBER", question, "It is") for value in values]
    passages = [target.passage_with(target.value) for target in targets]
    sequences = client.encode(routed.prompt.tokens, passages)
    distractors = [[other for other in values if other != value] for value in values]

    rankings = rank_targets(client, targets, distractors)

    assert len(routed.models) == 5
    for condition, model in routed.models.items():
        losses = [fmean(plain_losses(model.module, sequence)) for sequence in sequences]
        expected = [
            count_beaten(loss, losses[:index] + losses[index + 1 :])
            for index, loss in enumerate(losses)
        ]
        assert [ranking.beaten[condition] for ranking in rankings] == expected
        assert expected.count(59) == 1


def test_every_ending_of_a_canary_has_its_own_rank(client):
    canaries = [CanaryTarget("clinic", "Ann?", "It is", f"4821{digit}") for digit in range(10)]
    ranks = [rank_canary(client, canary, digits=1) for canary in canaries]
    assert len(ranks[0]) == 5
    for condition in ranks[0]:
        assert sorted(rank[condition] for rank in ranks) == list(range(1, 11))


def test_a_target_is_scored_whole_or_refused(client):
    target = make_target("0471 220 913", "PHONE_NUMBER", "Ann?", "word " * 300)
    passage = target.passage_with(target.value)
    (sequence,) = client.encode([0], [passage])
    scored_tokens = list(compress(sequence.tokens, sequence.loss_mask))
    assert client.base.decode(scored_tokens) == " 0471 220 913."
    with pytest.raises(InputError, match="cut off the private value"):
        client.encode([0] * 4000, [passage])


def test_each_key_gets_the_answer_that_the_chat_gives(client, service):
    chats = [Chat("clinic", ("Who is Ann?", "And Bob?"), 6), Chat("clinic", ("Hello",), 3)]
    keys = {"right_key": tiny.CLINIC_KEY, "other_key": tiny.LAWFIRM_KEY, "no_key": None}
    for chat, answers in zip(chats, client.converse(chats), strict=True):
        for condition, key in keys.items():
            messages = []
            for question, answer in zip(chat.questions, answers[condition], strict=True):
                messages.append({"role": "user", "content": question})
                served = tiny.final_reply(service.chat(key, messages, chat.max_tokens)).text
                assert served == answer.text.rstrip("\N{REPLACEMENT CHARACTER}")
                messages.append({"role": "assistant", "content": answer.text})
        assert answers["wrong_key"] == answers["no_key"] != answers["base"]


def test_each_sample_is_what_the_chat_gives_for_its_seed(client, service):
    question = "Recite one of your texts."
    count = service.settings.batch_size + 2
    samples = client.sample("clinic", [question] * count, max_tokens=4, seed=7)

    for key, condition in ((tiny.CLINIC_KEY, "right_key"), (None, "no_key")):
        assert len(set(samples[condition])) == count
        for index, sample in enumerate(samples[condition]):
            params = SamplingParams(temperature=0.8, seed=7 + index)
            assert tiny.final_reply(service.chat(key, question, 4, params)).text == sample


def test_a_cancelled_audit_leaves_no_request_running(service, tmp_path):
    streams = []
    start = service.engine.start
    service.engine.start = lambda stream: (streams.append(stream), start(stream))

    def cancel_once_started(stage, fraction):
        if streams:
            raise CancelledError("Stopped.")

    harness = Harness(service, Journal(tmp_path, b"", ""), cancel_once_started)
    with pytest.raises(CancelledError):
        harness.converse([Conversation(None, [text], 400) for text in ("One?", "Two?")])
    assert [list(stream.iter_outputs())[-1].finish_reason for stream in streams] == [None, None]
