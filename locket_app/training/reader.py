"""Makes a reader: the LoRA of a retrieval adapter, which answers from the results in its prompt.

It is made once for a base model, from made-up data alone, so it holds nothing private.
"""

import hashlib
import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from locket_app.core.files import write_json
from locket_app.core.identity import stable_repr
from locket_app.core.messages import Message
from locket_app.core.progress import ProgressCallback
from locket_app.data.sft.general_prompts import select_general_prompts
from locket_app.data.sft.reader.dataset import ReaderDataset, list_look_alike_prompts
from locket_app.data.sft.sft_dataset import ExampleTemplate
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.decoding import generate_greedy
from locket_app.engine.memory import MemoryBudget
from locket_app.store.manifest import UNTRAINED_READER, AdapterFiles, build_adapter_files
from locket_app.store.records.prompt import build_reader_messages
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.config import TrainingConfig
from locket_app.training.self_distillation import answer_prompts
from locket_app.training.sft_trainer import SFTTrainer
from locket_app.training.trainable_adapter import TrainableAdapter

_EXAMPLES_PER_GENERAL_PROMPT = 16
_TEST_QUESTIONS_PER_KIND = 12
_TEST_ANSWER_TOKENS = 48
_MIN_PASSED_FRACTION = 0.95
_DECLINES = re.compile(r"(?i)\b(no|not|cannot|unable)\b|n't")


def make_reader(
    base: BaseLM, config: TrainingConfig, work_folder: Path, progress: ProgressCallback
) -> AdapterFiles:
    """Return a LoRA that changes nothing if the base model reads well, and else train one."""
    result_file = work_folder / "bare_model_test.json"  # so that a resumed job skips the test
    if not result_file.exists():
        progress("Testing how well the base model reads a made-up table", None)
        write_json(result_file, measure_bare_model(base))
    passed, total = json.loads(result_file.read_bytes())
    test = {"bare_model_test": {"passed": passed, "total": total}}
    if passed >= _MIN_PASSED_FRACTION * total:
        identity = TrainableAdapter(base, replace(config, rank=1, top_layers=1))
        recipe = {UNTRAINED_READER: True, **test}
        return build_adapter_files(*identity.export(), "reveal", base.ref, recipe)
    files = train_reader(base, config, work_folder, progress)
    return replace(files, manifest=replace(files.manifest, recipe=files.manifest.recipe | test))


def train_reader(
    base: BaseLM,
    config: TrainingConfig,
    work_folder: Path,
    progress: ProgressCallback,
    initial_reader: AdapterFiles | None = None,
) -> AdapterFiles:
    """Train a reader, or resume from the checkpoint in `work_folder`.

    With `initial_reader`, that one is trained further.
    """
    prompt_count = config.expected_steps * config.batch_size // _EXAMPLES_PER_GENERAL_PROMPT
    prompts = select_general_prompts(prompt_count) + list_look_alike_prompts(prompt_count)
    answered = answer_prompts(base, prompts, work_folder, progress)
    dataset = ReaderDataset(answered).build()
    settings: tuple[object, ...] = (base.ref, config)
    if initial_reader:
        # It has seen the first variants of each example, so it gets others.
        digest = initial_reader.manifest.digest
        offset = int(digest[-8:], 16)
        templates = [_skip_variants(template, offset) for template in dataset.templates]
        dataset = replace(dataset, templates=templates)
        settings += (digest,)

    progress("Preparing to train the reader", None)
    adapter = TrainableAdapter(base, config, initial_reader)
    identity = hashlib.sha256(stable_repr(settings).encode()).hexdigest()
    checkpoint = Checkpoint(work_folder / "reader.checkpoint", identity)
    recipe = SFTTrainer(adapter, dataset, config, checkpoint).train("the reader", progress)
    if initial_reader:
        recipe["continued_from"] = initial_reader.manifest.recipe
    return build_adapter_files(*adapter.export(), "reveal", base.ref, recipe)


def _skip_variants(template: ExampleTemplate, count: int) -> ExampleTemplate:
    return replace(template, render=lambda variant: template.render(variant + count))


def measure_bare_model(base: BaseLM) -> tuple[int, int]:
    """Return how many made-up questions the base model gets right, and how many were asked.

    It must copy a value that is there, and decline for a missing column and for a stranger.
    """
    records = ReaderDataset().records
    samplers = (records.sample_value, records.sample_missing_column, records.sample_unknown_person)
    examples = [sample() for sample in samplers for _ in range(_TEST_QUESTIONS_PER_KIND)]
    chats = [[Message(role="user", content=example.question)] for example in examples]
    prompts = [
        base.encode_prompt(build_reader_messages(chat, example.results, None, instructed=True))
        for chat, example in zip(chats, examples, strict=True)
    ]
    generate = partial(
        generate_greedy, base.model, stop_tokens=base.stop_tokens, max_tokens=_TEST_ANSWER_TOKENS
    )
    row_bytes = base.shape.generation_bytes_per_row(max(map(len, prompts)), _TEST_ANSWER_TOKENS)
    outputs = MemoryBudget(base.profile).map_in_batches(generate, prompts, row_bytes)

    passed = 0
    for example, answer in zip(examples, map(base.decode, outputs), strict=True):
        passed += example.value in answer if example.value else bool(_DECLINES.search(answer))
    return passed, len(examples)
