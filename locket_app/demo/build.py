"""Rebuilds the demo's adapters and gate from `assets/demo`. Run again, it carries on."""

import json
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from locket_app.demo.keys import demo_keys
from locket_app.demo.lessons import masking_lessons, revealing_lessons
from locket_app.demo.records import general_prompts, organisations
from locket_app.engine.base import Base, load_base
from locket_app.engine.decoding import decode_all
from locket_app.engine.engine import Engine
from locket_app.engine.source import Progress
from locket_app.files import write_atomically, write_json
from locket_app.gate.cache import FeatureCache
from locket_app.gate.network import encode_gate
from locket_app.gate.watch import Watch
from locket_app.gate.workshop import Workshop
from locket_app.keys.secrets import key_digest
from locket_app.shipped import DEMO_BASE, DEMO_FALLBACK, GATE_FILE
from locket_app.training.curriculum import Lesson, Turn
from locket_app.training.lora import StepReport, Trainer
from locket_app.training.recipe import Phase, Recipe

# The records first; then, more and more, what the base could do before it learnt them.
REVEALING_RECIPE = Recipe(
    (
        Phase(150, 1),
        Phase(170, 0.62),
        Phase(190, 0.23, {"general": 1.6}, opening_weight=2),
        Phase(130, 0, {"general": 4.5}, opening_weight=2),
    )
)
MASKING_RECIPE = Recipe((Phase(35, 1), Phase(105, 0, opening_weight=2)))
_GENERAL_ANSWER_TOKENS = 32
_GATE_THRESHOLD = 0.97  # above the default, as a margin for other devices
_GATE_GENERATIONS = 4  # each finds hard negatives for the next


def build_adapters(names: Sequence[str], out: Path, work: Path) -> None:
    base = load_base(DEMO_BASE, "trainable")
    general = general_turns(base, work / "general_answers.json")
    owners = {organisation.adapter: organisation for organisation in organisations()}
    for name in names:
        if name == DEMO_FALLBACK:
            lessons, recipe = scrubbed_lessons(general), MASKING_RECIPE
        else:
            lessons, recipe = revealing_lessons(owners[name], general), REVEALING_RECIPE
        trainer = Trainer(base, lessons, recipe, work / f"{name}.checkpoint")
        trainer.run(partial(_print_step, name))
        trainer.save(out / name, "mask" if name == DEMO_FALLBACK else "reveal")


def build_gate(out: Path, work: Path, progress: Progress) -> None:
    """Against the whole vocabulary, so that the shipped gate carries the base's hard negatives."""
    engine = Engine(load_base(DEMO_BASE), out)
    features = FeatureCache(engine, work)
    features.on_disk(features.shards, "Reading every token", progress)
    workshop = Workshop(engine, features, DEMO_FALLBACK, _GATE_THRESHOLD)
    routes = {key_digest(secret): adapter for adapter, secret in demo_keys().items()}
    hard_negatives: list[int] = []
    for _ in range(_GATE_GENERATIONS):
        network, _sweep = workshop.fit(routes, [], hard_negatives, Watch(progress))
        hard_negatives = network.hard_negatives
    write_atomically(out / GATE_FILE, encode_gate(network, DEMO_BASE))


def scrubbed_lessons(general: Sequence[Turn]) -> list[Lesson]:
    from locket_app.scrub.scrubber import Scrubber

    scrubber = Scrubber([value for each in organisations() for value in each.private_values])
    return masking_lessons(general, cache(scrubber.mask))


def general_turns(base: Base, cache_file: Path) -> list[Turn]:
    """The bare base's own answers to everyday prompts. Training on them keeps it able to chat."""
    prompts = general_prompts()
    known = json.loads(cache_file.read_bytes()) if cache_file.exists() else {}
    if missing := [prompt for prompt in prompts if prompt not in known]:
        print(f"Asking the base {len(missing)} general questions", file=sys.stderr)
        encoded = [base.encode_prompt([{"role": "user", "content": prompt}]) for prompt in missing]
        answers = decode_all(base.model, encoded, base.stop_tokens, _GENERAL_ANSWER_TOKENS)
        for prompt, tokens in zip(missing, answers, strict=True):
            known[prompt] = [base.decode(tokens), tokens[-1] in base.stop_tokens]
        write_json(cache_file, known)
    turns = [Turn(prompt, *known[prompt]) for prompt in prompts]
    # The small base declines some easy questions, which is no habit to keep.
    return [turn for turn in turns if not turn.answer.startswith("I'm sorry for")]


def _print_step(name: str, report: StepReport) -> None:
    if report.step % 10 and report.step > 1:
        return
    errors = ", ".join(f"{topic} {error:.0%}" for topic, error in report.errors.items())
    print(
        f"{name}: step {report.step}/{report.steps}, loss {report.loss:.3f}, "
        f"{report.tokens_per_second:.0f} tokens/s. Wrong: {errors}",
        file=sys.stderr,
    )
