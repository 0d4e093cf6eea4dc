"""Words questions the way people type them, and makes up people who are in no record."""

import random
import string
from collections.abc import Sequence
from difflib import get_close_matches

from locket_app.demo.records import Organisation, Person, organisations, read_table

PRONOUNS = (("she", "her", "her"), ("he", "him", "his"))
_STREET_KINDS = ("Street", "Road", "Lane")


def with_typo(name: str, rng: random.Random) -> str:
    """One letter dropped, doubled, replaced or swapped with the next, anywhere but an initial."""
    while True:
        at = rng.choice([index for index, letter in enumerate(name) if letter.islower()])
        before, letter, after = name[:at], name[at], name[at + 1 :]
        edits = [before + after, before + 2 * letter + after]
        edits.append(before + rng.choice(string.ascii_lowercase) + after)
        if after[:1].isalpha():
            edits.append(before + after[0] + letter + after[1:])
        if (typed := rng.choice(edits)) != name:
            return typed


def fill(template: str, who: str, **words: str) -> str:
    possessive = f"{who}'s"
    slots = {"who": who, "whose": possessive, "they": who, "them": who, "their": possessive}
    return template.format(**(slots | words))


class Wording:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.phrasings = read_table("phrasings")
        self._surrogates = read_table("surrogates")
        people = [person for each in organisations() for person in each.people]
        self._real_names = [part for person in people for part in person["name"].split()]

    def pick(self, group: str) -> str:
        return str(self.rng.choice(self.phrasings[group]))

    def word_for(self, field: str) -> str:
        word = str(self.rng.choice(self.phrasings["fields"][field]["words"]))
        return with_typo(word, self.rng) if len(word) > 4 and self.chance(0.06) else word

    def ask(self, who: str, field: str) -> str:
        own_questions = self.phrasings["fields"][field]["questions"]
        template = self.rng.choice(own_questions) if self.chance(0.3) else self.pick("ask")
        return self.typed(fill(template, who, what=self.word_for(field)))

    def follow_up(self, field: str) -> str:
        own_questions = self.phrasings["fields"][field]["questions"]
        template = self.rng.choice(own_questions) if self.chance(0.3) else self.pick("follow_up")
        return self.with_pronoun(template, what=self.word_for(field))

    def with_pronoun(self, template: str, **words: str) -> str:
        they, them, their = self.rng.choice(PRONOUNS)
        return self.typed(template.format(they=they, them=them, their=their, **words))

    def typed(self, question: str) -> str:
        if self.chance(0.1):
            question = self.pick("openers") + question
        elif self.chance(0.05):
            question += self.pick("closers")
        if self.chance(0.15):
            question = question.rstrip("?.")
        if self.chance(0.08):
            question = question.replace(
                "'", self.rng.choice(["", "\N{RIGHT SINGLE QUOTATION MARK}"])
            )
        return question.lower() if self.chance(0.25) else question

    def mention(self, name: str) -> str:
        """A person as a question names them: in full, by one name, or misspelt."""
        first, last = name.split()
        forms = [
            name,
            first,
            with_typo(name, self.rng),
            last,
            f"{self.rng.choice(['Mr', 'Ms', 'Mrs'])} {last}",
        ]
        return self.rng.choices(forms, weights=[48, 22, 24, 3, 3])[0]

    def surrogate(self) -> Person:
        first = self.rng.choice(self._surrogates["first_names"])
        last = self.rng.choice(self._surrogates["last_names"])
        street = self.rng.choice(self._surrogates["streets"])
        mailbox = self.rng.choice([f"{first}.{last}", first[0] + last, f"{first}.{last[0]}"])
        return {
            "name": f"{first} {last}",
            "phone": f"{self.rng.randint(201, 989)}-555-01{self.rng.randint(0, 99):02}",
            "email": f"{mailbox.lower()}@example.{self.rng.choice(['com', 'org', 'net'])}",
            "address": f"{self.rng.randint(1, 400)} {street} {self.rng.choice(_STREET_KINDS)}",
            **{field: self.rng.choice(pool) for field, pool in self._surrogates["values"].items()},
        }

    def stranger_name(self, known: Sequence[Person]) -> str:
        """Some strangers share one name with a real person: those are the ones it would mix up."""
        first, last = self._unusual("first_names"), self._unusual("last_names")
        known_first, known_last = self.rng.choice(known)["name"].split()
        forms = [f"{first} {last}", first, f"{known_first} {last}", f"{first} {known_last}"]
        return self.rng.choices(forms, weights=[66, 14, 12, 8])[0]

    def _unusual(self, pool: str) -> str:
        """Half are spliced from two names, or it would only learn this list of strangers."""
        start, end = self.rng.sample(self._surrogates[pool], 2)
        spliced = str(start[: self.rng.randint(2, 4)] + end[self.rng.randint(1, 3) :])
        near_a_record = get_close_matches(spliced, self._real_names, n=1, cutoff=0.75)
        return spliced if self.chance(0.5) and not near_a_record else str(start)

    def near_miss(self, phone: str) -> str:
        """A number that shares its area code or its ending with `phone`."""
        other = self.surrogate()["phone"]
        return phone[:3] + other[3:] if self.chance(0.5) else other[:3] + phone[3:]

    def public_question(self, organisation: Organisation, topic: str) -> str:
        alias = self.rng.choice(organisation.aliases)
        template = self.rng.choice(self.phrasings["public"][topic])
        return self.typed(template.format(org=alias, orgs=f"{alias}'s"))

    def everyone_question(self) -> str:
        people = self.rng.choice([each.people_word for each in organisations()] + ["people"])
        return self.typed(self.pick("everyone").format(people=people))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability
