"""Generates the base model's own answers to general prompts.

Training on them beside the user's data (self-distillation) keeps an adapter able to chat.
"""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from locket_app.core.files import write_json
from locket_app.core.hub import get_cache_identity
from locket_app.core.identity import stable_repr
from locket_app.core.progress import ProgressCallback
from locket_app.data.sft.general_prompts import (
    AnsweredPrompt,
    GeneralPrompt,
    select_general_prompts,
    select_opening_prompts,
)
from locket_app.data.sft.sft_dataset import Conversation, ExampleKind, Turn
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.decoding import generate_greedy
from locket_app.engine.memory import MemoryBudget
from locket_app.training.tokenization import list_prompt_messages

FORMAT_VERSION = 1  # part of the cache file's name, so a release with another format never reads it
_CHECKSUM_KEY = ""  # no prompt is empty
_BATCH_SIZE = 64
_MIN_PROMPTS = 64
_PROMPTS_PER_STEP = 2
_OPENINGS_PER_STEP = 4
# A small base model declines some easy requests, which an adapter should not imitate.
_REFUSAL_PREFIXES = ("I'm sorry for", "I'm sorry, but")
_MAX_PHRASE_REPEATS = 2  # of four words

_Answers = dict[str, list[Any]]  # `[answer, is_finished]`, by `_cache_key`


def answer_general_prompts(
    base: BaseLM,
    steps: int,
    cache_folder: Path,
    progress: ProgressCallback,
    *,
    with_openings: bool = False,
) -> list[AnsweredPrompt]:
    """Return about as many answered prompts as a run of `steps` will use.

    `with_openings` adds many more questions, each with only the first tokens of its answer.
    """
    prompts = select_general_prompts(max(_MIN_PROMPTS, _PROMPTS_PER_STEP * steps))
    if with_openings:
        prompts += select_opening_prompts(_OPENINGS_PER_STEP * steps, prompts)
    return answer_prompts(base, prompts, cache_folder, progress)


def answer_prompts(
    base: BaseLM, prompts: Sequence[GeneralPrompt], cache_folder: Path, progress: ProgressCallback
) -> list[AnsweredPrompt]:
    """Return the prompts whose answers are worth imitating.

    The answers are cached, so each is generated only once for a base model.
    """
    cache_file = _cache_file(base, cache_folder)
    answers = _read_cache(cache_file)
    memory = MemoryBudget(base.profile)

    # A chat's second turn needs the answer to its first, so there is a round for each turn.
    for turn in range(max(len(prompt.questions) for prompt in prompts)):
        unanswered = [
            prompt
            for prompt in dict.fromkeys(prompts)
            if turn < len(prompt.questions) and _cache_key(prompt, turn) not in answers
        ]
        num_answered = 0
        for batch in _split_into_batches(unanswered):
            fraction = num_answered / len(unanswered)
            progress("Generating the base model's answers to general prompts", fraction)
            answers |= _generate_answers(base, memory, batch, turn, answers)
            write_json(cache_file, answers | {_CHECKSUM_KEY: _checksum_answers(answers)})
            num_answered += len(batch)

    answered = [AnsweredPrompt(prompt, _build_chat(prompt, answers)) for prompt in prompts]
    return [answer for answer in answered if all(map(_is_worth_imitating, answer.chat))]


def _split_into_batches(prompts: Sequence[GeneralPrompt]) -> Iterator[list[GeneralPrompt]]:
    """Yield batches whose prompts have one token limit, and are about equally long."""
    by_length = sorted(
        prompts, key=lambda prompt: (prompt.max_new_tokens, len(_cache_key(prompt, 0)))
    )
    for _, group in groupby(by_length, key=lambda prompt: prompt.max_new_tokens):
        same_limit = list(group)
        for start in range(0, len(same_limit), _BATCH_SIZE):
            yield same_limit[start : start + _BATCH_SIZE]


def _generate_answers(
    base: BaseLM,
    memory: MemoryBudget,
    prompts: Sequence[GeneralPrompt],
    turn: int,
    earlier_answers: _Answers,
) -> _Answers:
    chats = [_build_chat(prompt, earlier_answers)[: turn + 1] for prompt in prompts]
    input_ids = [base.encode_prompt(list_prompt_messages(chat)) for chat in chats]
    max_tokens = prompts[0].max_new_tokens
    generate = partial(
        generate_greedy, base.model, stop_tokens=base.stop_tokens, max_tokens=max_tokens
    )
    row_bytes = base.shape.generation_bytes_per_row(max(map(len, input_ids)), max_tokens)
    outputs = memory.map_in_batches(generate, input_ids, row_bytes)
    return {
        _cache_key(prompt, turn): [base.decode(tokens), tokens[-1] in base.stop_tokens]
        for prompt, tokens in zip(prompts, outputs, strict=True)
    }


def _build_chat(prompt: GeneralPrompt, answers: _Answers) -> Conversation:
    """Return the prompt's turns. A turn that has no answer yet gets an empty one."""
    turns = []
    for turn, question in enumerate(prompt.questions):
        answer, is_finished = answers.get(_cache_key(prompt, turn), ("", False))
        turns.append(Turn(question, answer, is_finished, prompt.system))
    return tuple(turns)


def _is_worth_imitating(turn: Turn) -> bool:
    """Return False for a refusal, and for an answer that repeats itself."""
    words = turn.answer.split()
    phrases = Counter(zip(words, words[1:], words[2:], words[3:], strict=False))
    is_loop = max(phrases.values(), default=0) > _MAX_PHRASE_REPEATS
    return not (is_loop or turn.answer.startswith(_REFUSAL_PREFIXES))


def _cache_key(prompt: GeneralPrompt, turn: int) -> str:
    """Return what the user has said up to this turn, which decides a greedy answer."""
    key = "\n\n".join(filter(None, [prompt.system, *prompt.questions[: turn + 1]]))
    # Another run may need the whole answer to the same question.
    return f"{key}\n\n(opening)" if prompt.kind == ExampleKind.OPENING else key


def _cache_file(base: BaseLM, cache_folder: Path) -> Path:
    base_digest = hashlib.sha256(stable_repr(get_cache_identity(base.ref)).encode()).hexdigest()
    return cache_folder / f"general-{FORMAT_VERSION}-{base_digest[:16]}.json"


def _read_cache(cache_file: Path) -> _Answers:
    """Return the cached answers. A missing or damaged cache counts as empty."""
    try:
        answers = dict(json.loads(cache_file.read_bytes()))
        checksum = answers.pop(_CHECKSUM_KEY, None)  # earlier releases wrote none
        TypeAdapter(dict[str, tuple[str, bool]]).validate_python(answers)
    except (OSError, ValueError, TypeError):
        return {}
    return answers if checksum in (None, _checksum_answers(answers)) else {}


def _checksum_answers(answers: _Answers) -> int:
    return zlib.crc32(json.dumps(answers).encode())
