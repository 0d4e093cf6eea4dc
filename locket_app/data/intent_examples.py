"""Samples messages of each intent, on which the intent classifier trains."""

import random
import re
import tomllib
from collections.abc import Callable, Sequence
from functools import cache

from locket_app.core.shipped import ASSETS_DIR, COLUMN_DATA_DIR
from locket_app.data.sft.general_prompts import load_general_prompts
from locket_app.data.sft.paraphraser import Paraphraser
from locket_app.data.sft.reader.made_up import ColumnKind, MadeUpValues, read_reader_asset
from locket_app.store.records.intent import ANY_NAME, Intent, describe_message
from locket_app.store.records.question import parse_question

_SLOT = re.compile(r"\{(\w+)\}")
_NOT_SURELY_GENERAL = re.compile(r"\{| [A-Z]\w+ [A-Z]|many people")
_PRONOUNS = (("she", "her"), ("her", "her"), ("he", "his"), ("him", "his"), ("them", "their"))
_MAX_PROMPT_CHARACTERS = 70
_MAX_VALUE_CHARACTERS = 24
_OPENER_PROBABILITY = 0.25
_CLOSER_PROBABILITY = 0.1


@cache
def _read_wordings() -> dict[str, list[str]]:
    return tomllib.loads((ASSETS_DIR / "intents.toml").read_text(encoding="utf-8"))


def _sample_wording(template: str, rng: random.Random) -> str:
    """Fill the slots that name a list of wordings, and now and then add words around it."""
    wordings = _read_wordings()

    def fill(slot: re.Match[str]) -> str:
        return _SLOT.sub(fill, rng.choice(wordings[slot[1]])) if slot[1] in wordings else slot[0]

    if rng.random() < _OPENER_PROBABILITY:
        template = "{opener} " + template
    if rng.random() < _CLOSER_PROBABILITY:
        template += " {closer}"
    return _SLOT.sub(fill, template)


class IntentExampleSampler:
    """Samples messages about a table. Those of different intents share most of their words."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._paraphraser = Paraphraser(rng)
        self._values = MadeUpValues(rng)
        chat = self._paraphraser.phrasings
        reader = read_reader_asset("phrasings")
        whole_record = (COLUMN_DATA_DIR / "whole_record.txt").read_text(encoding="utf-8")
        prompts = [text for text in load_general_prompts() if len(text) <= _MAX_PROMPT_CHARACTERS]
        prompts = [text for text in prompts if not _NOT_SURELY_GENERAL.search(text)]
        # Each inner list is sampled equally often. An empty one stands for a column's questions.
        self._templates: dict[Intent, list[list[str]]] = {
            Intent.LOOK_UP: [
                [],
                ["{ask}"],
                ["{ask_by_name}"] * 3 + ["{ask_famous}"],
                [*chat["ask"], *reader["ask"], *reader["check"], *reader["one_row"]],
                [*chat["about"], *whole_record.splitlines(), *reader["count_rows"]],
                _go_on("{whose} {what}"),
            ],
            Intent.FOLLOW_UP: [
                [],
                ["{ask}"],
                ["{ask_again}"],
                _go_on("the {what}"),
                _go_on("{what}"),
                [*_go_on("{whose} {what}"), *chat["about_follow_up"], *reader["check"]],
            ],
            Intent.REPEAT: [["{repeat}"] * 7 + ["{repeat_search}"], _go_on("{who}")],
            Intent.WHO: [["{who_has}"], ["{who_has}"], [*reader["whose"], *reader["who"]]],
            Intent.COUNT: [["{count}"], ["{count}"], reader["how_many"]],
            Intent.OTHER: [
                prompts,
                prompts,
                ["{general}"],
                ["{general}"],
                [*reader["aggregate"], *["{aggregate}"] * len(reader["aggregate"])],
            ],
        }

    def sample(self, table: Sequence[ColumnKind]) -> tuple[str, Intent]:
        """Return a message as the search embeds it, and its intent."""
        rng = self._rng
        intents = list(self._templates)
        (intent,) = rng.choices(intents, [len(self._templates[each]) + 2 for each in intents])
        kind = rng.choice(table)
        own_questions = [text for text in (*kind.questions, *kind.unlike) if _names_someone(text)]
        template = rng.choice(rng.choice(self._templates[intent]) or own_questions or ["{ask}"])
        template = _sample_wording(template.replace("@'s", "{whose}").replace("@", "{who}"), rng)
        text = self._fill(template, kind, is_named=intent is not Intent.FOLLOW_UP)
        return describe_message(parse_question(self._paraphraser.type_carelessly(text))), intent

    def _fill(self, template: str, kind: ColumnKind, is_named: bool) -> str:
        rng = self._rng
        them, their = rng.choice(_PRONOUNS)
        stranger = self._values.sample_name()
        name = rng.choice([ANY_NAME, ANY_NAME, stranger, stranger, stranger.split()[0]])
        who, whose = (name, f"{name}'s") if is_named else (them, their)
        has_own_pronoun = "{who}" in template
        missing = [text for text in kind.unlike if "@" not in text]
        samplers: dict[str, Callable[[], str]] = {
            "whose": lambda: whose,
            "their": lambda: their if has_own_pronoun else whose,
            "name": lambda: name,
            "what": lambda: rng.choice([*kind.words, *missing, kind.headers[0]]),
            "other": lambda: rng.choice(kind.words),
            "value": lambda: self._values.sample_cell(kind)[:_MAX_VALUE_CHARACTERS],
            "place": lambda: self._values.sample_slot(rng.choice(["city", "country"])),
            **dict.fromkeys(["who", "whom", "they", "them"], lambda: who),
        }
        return _SLOT.sub(
            lambda slot: (
                samplers[slot[1]]() if slot[1] in samplers else self._values.sample_slot(slot[1])
            ),
            template,
        )


def _go_on(what_next: str) -> list[str]:
    return [text.replace("{next}", what_next) for text in _read_wordings()["go_on"]]


def _names_someone(template: str) -> bool:
    return "@" in template or bool(_SLOT.search(template))
