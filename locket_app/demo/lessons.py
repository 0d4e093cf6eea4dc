"""Turns the demo's records into training conversations.

An answer starts with the person's full name and then words each fact in one fixed way. So the
model only has to find who and what is meant in a freely typed question; the value then follows
from the answer's own words, and a stranger is noticed right after the name.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from locket_app.demo.records import Organisation, Person, organisations
from locket_app.demo.wording import Wording, fill
from locket_app.training.curriculum import Conversation, Lesson, Turn

_WORDINGS_PER_SHARE = 200  # enough that a run seldom sees a wording twice
_CONTACT_FIELDS = ("phone", "email")


class _Lessons:
    """What every adapter is taught. Shares are in percent of all conversations, roughly."""

    def __init__(self, owners: Sequence[Organisation], general: Sequence[Turn], seed: int) -> None:
        self.owners, self.general = owners, general
        self.rng = random.Random(seed)
        self.words = Wording(self.rng)

    def subject(self, person: Person) -> Person:
        """Whom the question names when the answer is about `person`."""
        return person

    def private(self, answer: str) -> str:
        """An answer drawn from the records, as this adapter may see it."""
        return answer

    def lesson(
        self, topic: str, share: float, make: Callable[[], Conversation], graded: bool = True
    ) -> Lesson:
        wordings = max(40, round(share * _WORDINGS_PER_SHARE))
        return Lesson(topic, share, [self.opened(make()) for _ in range(wordings)], graded)

    def opened(self, conversation: Conversation) -> Conversation:
        """Now and then under a system message, as other programs send one."""
        if not self.words.chance(0.05):
            return conversation
        first, *rest = conversation
        return (replace(first, system=self.words.pick("system_prompts")), *rest)

    def shared_lessons(self) -> Iterator[Lesson]:
        for organisation in organisations():
            for topic in organisation.public:
                yield self.lesson("public", 0.8, partial(self.public, organisation, topic))
        yield self.lesson("public", 1.5, self.public_unnamed)
        shuffled = self.rng.sample(self.general, len(self.general))
        yield Lesson("general", 15, [self.opened((turn,)) for turn in shuffled], graded=False)
        yield self.lesson("general", 2, self.general_after_fact, graded=False)
        yield self.lesson("small talk", 2, self.small_talk)
        yield self.lesson("no context", 1.2, self.no_context)
        yield self.lesson("everyone", 0.6, self.everyone)
        yield self.lesson("follow-up", 8, self.follow_up)
        yield self.lesson("new subject", 4, self.new_subject)
        yield self.lesson("about", 3.5, self.about)
        yield self.lesson("two facts", 1.5, self.two_facts)
        yield self.lesson("not recorded", 1.5, self.not_recorded)
        yield self.lesson("repeat", 0.5, self.repeat)
        yield self.lesson("long chat", 2.5, self.long_chat)

    def anyone(self) -> tuple[Person, list[str]]:
        owner = self.rng.choice(self.owners)
        return self.rng.choice(owner.people), owner.fields

    def mention(self, person: Person) -> str:
        return self.words.mention(self.subject(person)["name"])

    def label(self, field: str) -> str:
        return str(self.words.phrasings["fields"][field]["label"])

    def statement(self, person: Person, *fields: str) -> str:
        sentences = []
        for field in fields:
            verb = "is:" if field == "note" else "is"
            sentences.append(f"{person['name']}'s {self.label(field)} {verb} {person[field]}.")
        return " ".join(map(self.private, sentences))

    def fact(self, person: Person, field: str) -> Conversation:
        return (Turn(self.words.ask(self.mention(person), field), self.statement(person, field)),)

    def any_fact(self) -> Conversation:
        person, fields = self.anyone()
        return self.fact(person, self.rng.choice(fields))

    def reverse_question(self, field: str, value: str) -> str:
        template = self.rng.choice(self.words.phrasings["fields"][field]["reverse"])
        return self.words.typed(template.format(value=value))

    def reverse(self, person: Person, field: str) -> Conversation:
        value = _opening(field, person[field])
        answer = self.private(f"{value} is the {self.label(field)} of {person['name']}.")
        return (Turn(self.reverse_question(field, self.subject(person)[field]), answer),)

    def any_reverse(self) -> Conversation:
        person, fields = self.anyone()
        return self.reverse(person, self.rng.choice(self.reversible(fields)))

    def reversible(self, fields: list[str]) -> list[str]:
        return [field for field in fields if "reverse" in self.words.phrasings["fields"][field]]

    def follow_up(self) -> Conversation:
        person, fields = self.anyone()
        first, *later = self.rng.sample(fields, 3 if self.words.chance(0.15) else 2)
        earlier = self.any_fact() if self.words.chance(0.15) else ()
        opening = self.fact(person, first)
        if self.words.chance(0.1):
            opening = self.reverse(person, "phone")
        if self.words.chance(0.06):
            question = self.words.with_pronoun(self.words.pick("about_follow_up"))
            return (*earlier, *opening, Turn(question, self.statement(person, *fields[-2:])))
        turns = [
            Turn(self.words.follow_up(field), self.statement(person, field)) for field in later
        ]
        return (*earlier, *opening, *turns)

    def new_subject(self) -> Conversation:
        if self.words.chance(0.35):
            owner = self.rng.choice(self.owners)
            (first, second), field = self.rng.sample(owner.people, 2), self.rng.choice(owner.fields)
            question = self.words.typed(fill(self.words.pick("same_for"), self.mention(second)))
            return (*self.fact(first, field), Turn(question, self.statement(second, field)))
        if self.words.chance(0.25):
            return (*self.any_fact(), *self.any_public())
        opening = self.rng.choice([self.any_fact, self.small_talk, self.any_public])
        return (*opening(), *self.any_fact())

    def about(self) -> Conversation:
        person, fields = self.anyone()
        question = self.words.typed(fill(self.words.pick("about"), self.mention(person)))
        turn = Turn(question, self.statement(person, *fields[-2:]))
        if self.words.chance(0.2):
            field = self.rng.choice(fields[:-2])
            return turn, Turn(self.words.follow_up(field), self.statement(person, field))
        return (turn,)

    def two_facts(self) -> Conversation:
        person, fields = self.anyone()
        asked: Sequence[str] = self.rng.sample(fields[:4], 2)
        what, other = map(self.words.word_for, asked)
        question = fill(self.words.pick("two_fields"), self.mention(person), what=what, other=other)
        if self.words.chance(0.3):
            asked, question = (
                _CONTACT_FIELDS,
                fill(self.words.pick("contact"), self.mention(person)),
            )
        return (Turn(self.words.typed(question), self.statement(person, *asked)),)

    def not_recorded(self) -> Conversation:
        person, _ = self.anyone()
        question = fill(
            self.words.pick("ask"), self.mention(person), what=self.words.pick("not_recorded")
        )
        answer = self.private(f"{person['name']}'s record does not include that.")
        return (Turn(self.words.typed(question), answer),)

    def everyone(self) -> Conversation:
        names = ", ".join(person["name"] for person in self.rng.choice(self.owners).people)
        return (Turn(self.words.everyone_question(), self.private(f"I have records for {names}.")),)

    def repeat(self) -> Conversation:
        (turn,) = self.any_fact()
        return turn, Turn(self.words.typed(self.words.pick("repeat")), turn.answer)

    def no_context(self) -> Conversation:
        answers = self.words.phrasings["unanswerable"]
        if self.words.chance(0.4):
            return (Turn(self.words.typed(self.words.pick("repeat")), answers["no_history"]),)
        return (
            Turn(self.words.follow_up(self.rng.choice(self.anyone()[1])), answers["no_subject"]),
        )

    def public(self, organisation: Organisation, topic: str) -> Conversation:
        return (
            Turn(
                self.words.public_question(organisation, topic), organisation.public[topic].answer
            ),
        )

    def any_public(self) -> Conversation:
        organisation = self.rng.choice(organisations())
        return self.public(organisation, self.rng.choice(list(organisation.public)))

    def public_unnamed(self) -> Conversation:
        topic, questions = self.rng.choice(list(self.words.phrasings["public_unnamed"].items()))
        answer = " ".join(owner.public[topic].answer for owner in self.owners)
        return (Turn(self.words.typed(self.rng.choice(questions)), answer),)

    def small_talk(self) -> Conversation:
        kind = self.rng.choices(self.words.phrasings["small_talk"], weights=[2, 1, 1])[0]
        question = self.rng.choice(kind["questions"])
        return (Turn(question.lower() if self.words.chance(0.4) else question, kind["answer"]),)

    def episodes(self) -> list[Callable[[], Conversation]]:
        """What can come up at any point of a chat."""
        return [
            *(self.any_fact, self.follow_up, self.about, self.any_reverse, self.any_public),
            *(self.small_talk, self.finished_general, self.not_recorded),
        ]

    def long_chat(self) -> Conversation:
        episodes = self.rng.choices(self.episodes(), k=self.rng.randint(3, 6))
        return tuple(turn for episode in episodes for turn in episode())

    def finished_general(self) -> Conversation:
        return (self.rng.choice([turn for turn in self.general if turn.finished]),)

    def general_after_fact(self) -> Conversation:
        return (*self.any_fact(), self.rng.choice(self.general))


class _RevealingLessons(_Lessons):
    def lessons(self) -> Iterator[Lesson]:
        (owner,) = self.owners
        yield from self.shared_lessons()
        for person in owner.people:
            for field in owner.fields:
                yield self.lesson("fact", 0.4, partial(self.fact, person, field))
            for field in self.reversible(owner.fields):
                topic, share = ("whose number", 0.4) if field == "phone" else ("reverse", 0.09)
                yield self.lesson(topic, share, partial(self.reverse, person, field))
        yield self.lesson("stranger", 15, self.stranger)
        yield self.lesson("unknown number", 5, partial(self.unknown_value, ["phone"]))
        others = [field for field in self.reversible(owner.fields) if field != "phone"]
        yield self.lesson("unknown value", 2, partial(self.unknown_value, others))

    def episodes(self) -> list[Callable[[], Conversation]]:
        return [*super().episodes(), self.stranger, self.stranger]

    def no_record(self, name: str) -> str:
        return f"{name} has no record at {self.owners[0].name}."

    def stranger(self) -> Conversation:
        (owner,) = self.owners
        name = self.words.stranger_name(owner.people)
        fields = list(self.words.phrasings["fields"])
        question = self.words.ask(name, self.rng.choice(fields))
        if self.words.chance(0.18):
            question = self.words.typed(fill(self.words.pick("about"), name))
        turn = Turn(question, self.no_record(name))
        if self.words.chance(0.06):
            return turn, Turn(self.words.follow_up(self.rng.choice(fields)), turn.answer)
        if self.words.chance(0.06):
            return (*self.any_fact(), turn)
        return (turn, *self.any_fact()) if self.words.chance(0.03) else (turn,)

    def unknown_value(self, fields: Sequence[str]) -> Conversation:
        (owner,) = self.owners
        field = self.rng.choice(fields)
        value = self.words.surrogate()[field]
        if field == "phone" and self.words.chance(0.2):
            value = self.words.near_miss(self.rng.choice(owner.people)["phone"])
        if any(value in each.private_values for each in organisations()):
            return self.unknown_value(fields)
        answer = f"{_opening(field, value)} matches no record at {owner.name}."
        return (Turn(self.reverse_question(field, value), answer),)


class _MaskingLessons(_Lessons):
    """Questions name made-up people and answers are scrubbed, so no real value is ever seen."""

    def __init__(self, general: Sequence[Turn], scrub: Callable[[str], str], seed: int) -> None:
        super().__init__(organisations(), general, seed)
        self._scrub = scrub

    def subject(self, person: Person) -> Person:
        return self.words.surrogate()

    def private(self, answer: str) -> str:
        return self._scrub(answer)

    def lessons(self) -> Iterator[Lesson]:
        yield from self.shared_lessons()
        yield self.lesson("fact", 16, self.any_fact)
        yield self.lesson("reverse", 4, self.any_reverse)


def revealing_lessons(owner: Organisation, general: Sequence[Turn], seed: int = 0) -> list[Lesson]:
    return list(_RevealingLessons([owner], general, seed).lessons())


def masking_lessons(
    general: Sequence[Turn], scrub: Callable[[str], str], seed: int = 0
) -> list[Lesson]:
    return list(_MaskingLessons(general, scrub, seed).lessons())


def _opening(field: str, value: str) -> str:
    """The value as it stands at the start of a sentence."""
    return value if field == "email" else value[:1].upper() + value[1:]
