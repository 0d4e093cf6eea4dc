"""Loads the everyday prompts that the base model answers for self-distillation.

They hold no private data, so their answers can be cached in the clear. A prompt that names someone
has a placeholder name, which each training example replaces.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from locket_app.core.shipped import SFT_DATA_DIR
from locket_app.data.sft.paraphraser import read_asset
from locket_app.data.sft.sft_dataset import Conversation, ExampleKind

# Sampling weights, roughly in percent of all examples.
GENERAL_WEIGHTS = {
    ExampleKind.GENERAL: 11.0,
    ExampleKind.TASK: 11.0,
    ExampleKind.SYSTEM_PROMPT: 8.0,
}
PLACEHOLDER_NAMES = ("Robin Keswick", "Casey Thorburn")

_OPENING_TOKENS = 10
_ANSWER_TOKENS = 32
_SUMMARY_TOKENS = 48
# Long enough to reach a letter's "[Your Name]", which a fallback must not turn into "[MASK]".
_WRITING_TOKENS = 112


@dataclass(frozen=True)
class GeneralPrompt:
    """The user's side of a short chat."""

    kind: ExampleKind
    questions: tuple[str, ...]  # one for each turn
    system: str | None = None
    max_new_tokens: int = _ANSWER_TOKENS
    rewordings: tuple[str, ...] = ()  # other ways to put the first question


@dataclass(frozen=True)
class AnsweredPrompt:
    """A general prompt, and the chat in which the base model answered it."""

    prompt: GeneralPrompt
    chat: Conversation


def load_general_prompts() -> list[str]:
    """Return everyday questions: first the written ones, and then those sampled from a base model.

    Some of the sampled ones are nonsense.
    """
    written = (SFT_DATA_DIR / "general_prompts.txt").read_text(encoding="utf-8").splitlines()
    sampled = (SFT_DATA_DIR / "sampled_prompts.txt").read_text(encoding="utf-8").splitlines()
    random.Random(0).shuffle(written)  # a short run takes only the first few
    return written + sampled


def select_general_prompts(count: int) -> list[GeneralPrompt]:
    """Return up to `count` prompts, of each kind in proportion to its sampling weight."""
    questions = [GeneralPrompt(ExampleKind.GENERAL, (text,)) for text in load_general_prompts()]
    tasks = list(_iter_tasks())
    random.Random(0).shuffle(tasks)
    total_weight = sum(GENERAL_WEIGHTS.values())
    selected = []
    for kind, weight in GENERAL_WEIGHTS.items():
        prompts = [prompt for prompt in (*questions, *tasks) if prompt.kind == kind]
        selected += prompts[: round(count * weight / total_weight)]
    return selected


def select_opening_prompts(count: int, used: Sequence[GeneralPrompt]) -> list[GeneralPrompt]:
    """Return up to `count` everyday questions that are not in `used`, to be answered briefly."""
    used_questions = {prompt.questions[0] for prompt in used}
    questions = [text for text in load_general_prompts() if text not in used_questions]
    return [
        GeneralPrompt(ExampleKind.OPENING, (text,), max_new_tokens=_OPENING_TOKENS)
        for text in questions[:count]
    ]


def replace_placeholder_names(text: str, names: Sequence[str]) -> str:
    """Put `names` in place of the placeholder names, and their parts in place of those parts."""
    replacements = {}
    for placeholder, name in zip(PLACEHOLDER_NAMES, names, strict=True):
        first_name, surname = placeholder.split()
        replacements[placeholder] = name  # first, so that the whole name is matched if it is there
        replacements[first_name] = name.split()[0]
        replacements[surname] = name.split()[-1]
    pattern = rf"\b(?:{'|'.join(replacements)})\b"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def _iter_tasks() -> Iterator[GeneralPrompt]:
    tasks = read_asset("tasks")
    task = ExampleKind.TASK

    for piece in tasks["writing"]["pieces"]:
        fields = {"piece": piece, "terse": re.sub(r"^an? ", "", piece)}
        wordings = tuple(wording.format(**fields) for wording in tasks["writing"]["wordings"])
        yield GeneralPrompt(task, wordings[:1], None, _WRITING_TOKENS, wordings)

    other_requests = tasks["pasted"]["other_requests"]
    for index, text in enumerate(tasks["pasted"]["texts"]):
        wordings = tuple(wording.format(text=text) for wording in tasks["pasted"]["wordings"])
        yield GeneralPrompt(task, wordings[:1], None, _SUMMARY_TOKENS, wordings)
        request = other_requests[index % len(other_requests)].format(text=text)
        yield GeneralPrompt(task, (request,))

    for question in tasks["other"]["prompts"]:
        yield GeneralPrompt(task, (question,))
    for questions in tasks["follow_ups"]["chats"]:
        yield GeneralPrompt(task, tuple(questions))
    for system, *questions in tasks["instructed"]["prompts"]:
        for question in questions:
            yield GeneralPrompt(ExampleKind.SYSTEM_PROMPT, (question,), system)
