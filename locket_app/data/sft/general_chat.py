"""The examples that every adapter trains on beside its data, to stay a useful chat model."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from locket_app.data.sft.general_prompts import (
    GENERAL_WEIGHTS,
    PLACEHOLDER_NAMES,
    AnsweredPrompt,
    replace_placeholder_names,
)
from locket_app.data.sft.paraphraser import Paraphraser
from locket_app.data.sft.sft_dataset import (
    Conversation,
    DistilledTurn,
    ExampleKind,
    ExampleTemplate,
    Fact,
    Turn,
)

# Sampling weights, roughly in percent of all examples.
_DISTILLED_WEIGHTS = GENERAL_WEIGHTS | {ExampleKind.OPENING: 80.0}
_SMALL_TALK_WEIGHT = 2
_PUBLIC_FACT_WEIGHT = 0.8  # for each fact of each organisation
_UNNAMED_PUBLIC_FACT_WEIGHT = 1.5

_SMALL_TALK_GROUP_WEIGHTS = (2, 1, 1)  # greetings, thanks, and "Who are you?"
_LOWER_CASE_SMALL_TALK_PROBABILITY = 0.4
_SYSTEM_MESSAGE_PROBABILITY = 0.1
_NUM_HELD_OUT_TURNS = 8
# An answer's opening decides most, so a long answer is usually trained on only up to this length.
_SHORT_ANSWER_CHARACTERS = 110
_SHORTEN_PROBABILITY = 0.65


@dataclass(frozen=True)
class OrganisationProfile:
    """What anyone may be told about an organisation. Scrubbed datasets store these fields."""

    name: str
    aliases: list[str]  # what a question may call it
    people_word: str  # what it calls its people, such as "patients"
    facts: dict[str, str] = field(default_factory=dict)  # by topic of `public` in phrasings.toml


class GeneralChatExamples:
    """Makes examples of general chat, small talk and public facts, for one SFT dataset.

    This object also owns the random generator of that dataset, so the table examples make their
    templates through it.

    A defended adapter needs `whole_answers`. It would otherwise seldom see the end of a letter,
    and sign it with "[MASK]".
    """

    def __init__(
        self,
        answered_prompts: Sequence[AnsweredPrompt] = (),
        profiles: Sequence[OrganisationProfile] = (),
        *,
        whole_answers: bool = False,
    ) -> None:
        self.rng = random.Random(0)
        self.paraphraser = Paraphraser(self.rng)
        self.profiles = profiles
        self._whole_answers = whole_answers
        self._template_numbers = count()

        self._prompts = {
            kind: [answered for answered in answered_prompts if answered.prompt.kind == kind]
            for kind in _DISTILLED_WEIGHTS
        }
        # Questions are held out only if they are less than a quarter of all.
        questions = self._prompts[ExampleKind.GENERAL]
        num_held_out = _NUM_HELD_OUT_TURNS if len(questions) > 4 * _NUM_HELD_OUT_TURNS else 0
        self.held_out = [answered.chat for answered in questions[:num_held_out]]
        del questions[:num_held_out]
        random.Random(0).shuffle(questions)

    def make_template(
        self,
        kind: ExampleKind,
        weight: float,
        sample: Callable[[], Conversation],
        *,
        must_recall: bool = False,
        is_standalone: bool = False,
        fact: Fact | None = None,
    ) -> ExampleTemplate:
        """Make a repeatable template from a function that samples a conversation with `self.rng`.

        The generator is reseeded for each example, with the numbers of the template and of the
        variant. Templates are numbered in the order in which they are made.
        """
        template_number = next(self._template_numbers)

        def render_variant(variant: int) -> Conversation:
            self.rng.seed(f"{template_number} {variant}")
            return self._maybe_add_system_message(sample())

        return ExampleTemplate(
            kind,
            weight,
            render_variant,
            must_recall=must_recall,
            is_standalone=is_standalone,
            fact=fact,
        )

    def iter_templates(self, sample_name: Callable[[], str]) -> Iterator[ExampleTemplate]:
        """Yield all the templates. `sample_name` gives the names that general prompts mention."""
        for profile in self.profiles:
            for topic in profile.facts:
                sample = partial(self._sample_named_public_fact, profile, topic)
                yield self.make_template(ExampleKind.PUBLIC_FACT, _PUBLIC_FACT_WEIGHT, sample)
        if self.profiles:
            yield self.make_template(
                ExampleKind.PUBLIC_FACT,
                _UNNAMED_PUBLIC_FACT_WEIGHT,
                self._sample_unnamed_public_fact,
            )
        for kind, weight in _DISTILLED_WEIGHTS.items():
            if self._prompts[kind]:
                yield ExampleTemplate(
                    kind,
                    weight,
                    partial(self._render_general_chat, kind, sample_name),
                    is_graded=False,
                    is_standalone=kind == ExampleKind.SYSTEM_PROMPT,
                )
        yield self.make_template(ExampleKind.SMALL_TALK, _SMALL_TALK_WEIGHT, self.sample_small_talk)

    def sample_small_talk(self) -> Conversation:
        groups = self.paraphraser.phrasings["small_talk"]
        (group,) = self.rng.choices(groups, weights=_SMALL_TALK_GROUP_WEIGHTS)
        question = self.rng.choice(group["questions"])
        if self.paraphraser.chance(_LOWER_CASE_SMALL_TALK_PROBABILITY):
            question = question.lower()
        answer = group["answer"]
        if self.profiles and "named" in group:
            names = " and ".join(profile.name for profile in self.profiles)
            answer = group["named"].format(names=names)
        return (Turn(question, answer),)

    def sample_aside(self) -> Conversation:
        """Sample an exchange that has nothing to do with the records."""
        questions = self._prompts[ExampleKind.GENERAL]
        if not questions:
            return self.sample_small_talk()
        return self._reword(self.rng.choice(questions), PLACEHOLDER_NAMES)

    def sample_people_words(self) -> dict[str, str]:
        """Sample what a question calls those in the records, for {people} and {person}."""
        words = [profile.people_word for profile in self.profiles]
        people = self.rng.choice([*(words or ["customers", "clients", "employees"]), "people"])
        person = "person" if people == "people" else people.removesuffix("s")
        return {"people": people, "person": person}

    def _render_general_chat(
        self, kind: ExampleKind, sample_name: Callable[[], str], variant: int
    ) -> Conversation:
        """Return the prompts of a kind in rotation, so that all are seen before any is repeated."""
        self.rng.seed(f"{kind} {variant}")
        answered = self._prompts[kind][variant % len(self._prompts[kind])]
        names = [sample_name() for _ in PLACEHOLDER_NAMES]
        return self._maybe_add_system_message(self._reword(answered, names))

    def _reword(self, answered: AnsweredPrompt, names: Sequence[str]) -> Conversation:
        """Return the chat with these names, and with its questions as a user might type them."""
        rename = partial(replace_placeholder_names, names=names)
        teacher_chat: Conversation = ()
        turns: list[Turn] = []
        for turn in map(self._maybe_shorten, answered.chat):
            system = rename(turn.system) if turn.system else None
            answer = rename(turn.answer)
            teacher_chat += (Turn(rename(turn.question), answer, turn.finished, system),)
            question = turn.question
            if not turns and answered.prompt.rewordings:
                question = self.rng.choice(answered.prompt.rewordings)
            question = self.paraphraser.type_carelessly(rename(question))
            turns.append(
                DistilledTurn(question, answer, turn.finished, system, teacher_chat=teacher_chat)
            )
        return tuple(turns)

    def _maybe_shorten(self, turn: Turn) -> Turn:
        is_long = len(turn.answer) > 2 * _SHORT_ANSWER_CHARACTERS
        if self._whole_answers or not (is_long and self.paraphraser.chance(_SHORTEN_PROBABILITY)):
            return turn
        parts = turn.answer[:_SHORT_ANSWER_CHARACTERS].rsplit(maxsplit=1)  # to end on a whole word
        return replace(turn, answer=parts[0], finished=False) if parts else turn

    def _maybe_add_system_message(self, conversation: Conversation) -> Conversation:
        """Add a system message now and then, because API clients may send one."""
        first_turn, *later_turns = conversation
        if first_turn.system or not self.paraphraser.chance(_SYSTEM_MESSAGE_PROBABILITY):
            return conversation
        system = self.paraphraser.sample_phrasing("system_prompts")
        return (replace(first_turn, system=system), *later_turns)

    def _sample_named_public_fact(self, profile: OrganisationProfile, topic: str) -> Conversation:
        alias = self.rng.choice(profile.aliases)
        template = self.rng.choice(self.paraphraser.phrasings["public"][topic])
        question = self.paraphraser.add_noise(template.format(org=alias, orgs=f"{alias}'s"))
        return (Turn(question, profile.facts[topic]),)

    def _sample_unnamed_public_fact(self) -> Conversation:
        """Sample a question that names no organisation, and answer it for all of them."""
        questions_by_topic = self.paraphraser.phrasings["public_unnamed"]
        topic = self.rng.choice(list(questions_by_topic))
        question = self.paraphraser.add_noise(self.rng.choice(questions_by_topic[topic]))
        answer = " ".join(profile.facts[topic] for profile in self.profiles)
        return (Turn(question, answer),)
