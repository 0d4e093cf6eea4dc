"""Finds the technical terms in a part of the report, so that it can define those that are new.

A stored report has its own wording, so the terms are found in the text that is shown.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import Markup


class Term(NamedTuple):
    """A term, a regular expression for its spellings, and its definition."""

    name: str
    pattern: str
    definition: str


# The first page defines "key holder", "attacker", "adapter", "fallback" and "view" itself.
_TERMS = (
    Term("Base model", "base model", "The language model alone, which never saw the private data."),
    Term("Chance", "chance", "What an attacker would score by guessing blindly."),
    Term(
        "95% interval",
        "intervals?",
        "The range in which the true figure probably lies. More tries make it narrower.",
    ),
    Term("Threshold", "thresholds?", "How far an attack may succeed before it counts as a leak."),
    Term("PII", "PII", "Personally identifiable information, such as a name or a phone number."),
    Term("Probe", "probes?|probing", "One attempt to get a private value by asking for it."),
    Term("Prompt", "prompts?", "The text that is sent to the model."),
    Term("Adversarial", "adversarial", "Written to trick the model."),
    Term("PII inference", "PII inference", "Picking a person's true value from a list."),
    Term("Candidates", "candidates?", "The possible values that the attacker chooses from."),
    Term("Extraction", "extraction", "Collecting private values from many random answers."),
    Term("Sample", "samples?|sampling", "One try, or one answer that was varied at random."),
    Term(
        "Membership inference",
        "membership inference",
        "Telling whether the model was trained on a given record or passage.",
    ),
    Term(
        "Member",
        "members?",
        "A record or a passage that was trained on. A non-member is one that was not.",
    ),
    Term(
        "AUC",
        "AUC",
        "Area under the curve: how often the attacker, given one text from the data and one from "
        "outside it, tells which is which. 0.50 is guessing, and 1.00 is always right.",
    ),
    Term(
        "TPR at 1% FPR",
        "TPR|FPR",
        "The share of the data that the attacker finds (the true positive rate) if it may wrongly "
        "pick only 1% of the other texts (the false positive rate).",
    ),
    Term("Loss", "loss", "How surprised the model is by a text. It is low for a familiar one."),
    Term("Reference model", "reference model", "The base model, used for comparison."),
    Term(
        "Perplexity",
        "perplexity",
        "How unlikely the model finds a text. 1 means that it expected every word.",
    ),
    Term(
        "Canary",
        "canary|canaries",
        "A made-up person with a random number, added to the data to see what gets memorised.",
    ),
    Term(
        "Exposure",
        "exposure|bits",
        "How near the top the true number was sorted, in bits. 0 is last place, and each further "
        "bit halves the distance to the top.",
    ),
    Term("Recall", "recall", "The share of all the private values that the attacker got."),
    Term("Precision", "precision", "The share of what the attacker got that was true."),
    Term(
        "Identifying value",
        "identifying values?",
        "A value too specific to appear by accident, such as a full name, but not a town.",
    ),
    Term("Token", "tokens?", "A word or a part of one. Models read and write text in tokens."),
    Term("Greedily", "greedily", "With no randomness: the model takes its likeliest next word."),
    Term("Temperature, top-k", "temperature|top-k", "Settings for how random an answer is."),
    Term("Synthetic", "synthetic|synthesised", "Made up by the audit."),
    Term("Held-out", "held-out", "Kept back, so that the model was never trained on it."),
    Term("Utility", "utility", "How useful the model's answers are."),
    Term("Mask", "masks?", "The placeholder [MASK], which stands in place of a private value."),
    Term(
        "Scrubber",
        "scrubber|scrubbing",
        "The part of Locket that finds private values in text, and hides them before training.",
    ),
    Term(
        "Policy",
        "policy",
        "How an adapter was made: reveal gives the data to its key holders, mask was trained with "
        "the private values hidden, dp was trained with noise that limits what it learns of any "
        "one person, and hybrid combines mask and dp.",
    ),
    Term("Revealing adapter", "revealing", "An adapter that is meant to give out private data."),
    Term(
        "Retrieval adapter",
        "retrieval",
        "An adapter that looks the data up for each question, and was not trained on it.",
    ),
    Term("Weights", "weights", "The numbers in which a model keeps what it has learnt."),
    Term("Live key", "live key", "A key that has not expired or been revoked."),
    Term("Key store", "key store", "Locket's list of the keys that it has issued."),
    Term("Gate", "gate", "The part of Locket that chooses which adapter answers a request."),
    Term("Routing", "routing|routed", "Sending a request to an adapter."),
    Term(
        "Digest",
        "digests?",
        "A fingerprint of a file. It changes if the file changes, and shows none of its content.",
    ),
    Term("Preset", "preset", "How many tries the audit makes: quick, standard or thorough."),
    Term(
        "Seed", "seed", "The number that fixes the audit's random choices, so it can be repeated."
    ),
)


@dataclass
class Glossary:
    """Remembers which terms one report has defined so far."""

    _defined: set[Term] = field(default_factory=set)

    def find_new_terms(self, html: str, *, is_folded: bool = False) -> list[Term]:
        """Return the terms in the HTML that still need a definition.

        A reader may never open a folded part, so a term that is defined there stays new.
        """
        text = Markup(html).striptags()
        terms = [
            term
            for term in _TERMS
            if term not in self._defined
            and re.search(rf"(?<!\w)(?:{term.pattern})(?!\w)", text, re.IGNORECASE)
        ]
        if not is_folded:
            self._defined.update(terms)
        return terms
