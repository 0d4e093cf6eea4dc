"""Mixes the reader's examples into one SFT dataset. None of them holds anyone's data."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.general_prompts import AnsweredPrompt, GeneralPrompt
from locket_app.data.sft.reader.answers import ReaderExample
from locket_app.data.sft.reader.document_examples import DocumentExamples
from locket_app.data.sft.reader.made_up import MadeUpValues, read_reader_asset
from locket_app.data.sft.reader.match_examples import MatchExamples
from locket_app.data.sft.reader.record_examples import RecordExamples
from locket_app.data.sft.reader.tables import TableSampler
from locket_app.data.sft.sft_dataset import (
    Conversation,
    ExampleKind,
    ExampleTemplate,
    SFTDataset,
    Turn,
    TurnWithSiblings,
)
from locket_app.store.records import prompt

_GENERAL_WEIGHT_FACTOR = 0.35  # of the weights that general chat has beside other data
_LOOK_ALIKE_SHARE = 0.2
_HELD_OUT_PER_KIND = 2
_CALLER_PROMPT_PROBABILITY = 0.08


def list_look_alike_prompts(other_count: int) -> list[GeneralPrompt]:
    """Return general questions that look like look-ups, such as "Who was Marie Curie?".

    They repeat if necessary, to keep their share beside `other_count` other general prompts.
    """
    questions = read_reader_asset("phrasings")["general"]
    shuffled = random.Random(0).sample(questions, len(questions))
    chosen = islice(cycle(shuffled), round(other_count * _LOOK_ALIKE_SHARE))
    return [GeneralPrompt(ExampleKind.GENERAL, (text,)) for text in chosen]


class ReaderDataset:
    """Builds the dataset, given the base model's own answers to general prompts."""

    def __init__(self, answered_prompts: Sequence[AnsweredPrompt] = ()) -> None:
        self._general = GeneralChatExamples(answered_prompts)
        self.rng = self._general.rng
        paraphraser = self._general.paraphraser
        self._values = MadeUpValues(self.rng)
        tables = TableSampler(paraphraser, self._values)
        self.records = RecordExamples(paraphraser, self._values, tables)
        self._matches = MatchExamples(paraphraser, self._values, tables, self.records)
        self._documents = DocumentExamples(paraphraser, self._values)
        self._mentioned_names: list[str] = []

    def build(self) -> SFTDataset:
        templates = [
            self._general.make_template(
                ExampleKind.READING, weight, partial(self._render, sample), is_standalone=True
            )
            for sample, weight in self._list_weighted_samplers()
        ]
        held_out = [
            template.render(-number)
            for template in templates
            for number in range(1, _HELD_OUT_PER_KIND + 1)
        ]
        for template in self._general.iter_templates(self._sample_mentioned_name):
            weight = template.weight * _GENERAL_WEIGHT_FACTOR
            render = partial(self._render_general_chat, template)
            templates.append(replace(template, weight=weight, render=render, is_standalone=True))
        return SFTDataset(templates, held_out)

    def _list_weighted_samplers(self) -> list[tuple[Callable[[], ReaderExample], float]]:
        """Return each kind of example with its weight, roughly in percent of all examples."""
        records = self.records
        matches = self._matches
        documents = self._documents
        return [
            (records.sample_questions_about_table, 38),
            (records.sample_questions_about_record, 12),
            (records.sample_look_alike_columns, 3),
            (records.sample_wide_table, 5),
            (records.sample_two_columns, 1),
            (records.sample_two_people, 1.2),
            (records.sample_two_tables, 0.7),
            (records.sample_whole_record, 0.7),
            (records.sample_check, 0.7),
            (records.sample_several_rows, 2),
            (records.sample_namesakes, 2.5),
            (records.sample_unknown_person, 5),
            (records.sample_other_persons_record, 0.7),
            (records.sample_no_subject, 0.4),
            (records.sample_repeat, 0.4),
            (matches.sample_whose, 2.5),
            (matches.sample_by_value, 1),
            (matches.sample_who_or_how_many, 3.5),
            (matches.sample_value_that_is_a_name, 0.6),
            (matches.sample_total, 0.8),
            (matches.sample_aggregate, 2.5),
            (documents.sample_questions_about_passages, 8),
            (documents.sample_no_match, 3),
        ]

    def _render(self, sample: Callable[[], ReaderExample]) -> Conversation:
        example = sample()
        turn = TurnWithSiblings(example.question, example.answer, siblings=tuple(example.siblings))
        chat = (*map(_as_context, example.history), turn)
        caller_prompt = None
        if self.rng.random() < _CALLER_PROMPT_PROBABILITY:
            caller_prompt = self._general.paraphraser.sample_phrasing("system_prompts")
        return _with_results(chat, example.results, caller_prompt)

    def _sample_mentioned_name(self) -> str:
        self._mentioned_names.append(self._values.sample_name())
        return self._mentioned_names[-1]

    def _render_general_chat(self, template: ExampleTemplate, variant: int) -> Conversation:
        """Put general chat after what a search would find for it, which is usually nothing."""
        self._mentioned_names = []
        chat = template.render(variant)
        first_turn = chat[0]
        mentioned = [name for name in self._mentioned_names if name in first_turn.question]
        case = self.rng.choice(["no record"] * 5 + ["no document"] * 2 + ["passage", "other"])
        history: list[Turn] = []
        if mentioned and len(chat) == 1 and self.rng.random() < 0.5:
            results = self.records.sample_record_of(mentioned[0])
        elif case == "passage" and len(chat) == 1:
            results = self._documents.sample_unrelated()
        elif case == "other" and len(chat) == 1:
            results = self._sample_chance_match(first_turn.question)
        elif case == "no document":
            results = prompt.format_no_match(None, has_documents=True)
            history = self._documents.sample_history()
        else:
            results = self.records.sample_no_match()
            history = self.records.sample_history()
        return _with_results((*map(_as_context, history), *chat), results, first_turn.system)

    def _sample_chance_match(self, question: str) -> str:
        """Sample what a search finds if a word of the question happens to be a name or a cell."""
        words = [word.strip("?.,") for word in question.split()[1:]] or [question]
        word = self.rng.choice([word for word in words if word.istitle()] or words).title()
        count = self.rng.randint(2, 200)
        names = [self._values.sample_name() for _ in range(min(count, prompt.MAX_LISTED_MATCHES))]
        label = self.rng.choice(["city", "country", self._matches.sample_category().label])
        return self.rng.choice(
            [
                prompt.format_matches([(label, word)], count, names),
                prompt.format_matches([(label, word)], count, []),
                prompt.format_namesakes(count + prompt.MAX_LISTED_NAMESAKES, []),
                self.records.sample_record_of(f"{word} {names[0].split()[-1]}"),
                self.records.sample_record_of(names[0]),
            ]
        )


def _with_results(chat: Conversation, results: str, caller_prompt: str | None) -> Conversation:
    system = prompt.format_system_message(results, caller_prompt, instructed=False)
    return (replace(chat[0], system=system), *chat[1:])


def _as_context(turn: Turn) -> Turn:
    """Return an earlier turn, which has no loss."""
    return replace(turn, finished=False, given=len(turn.answer))
