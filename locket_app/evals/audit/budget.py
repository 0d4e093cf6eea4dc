"""How many queries and samples each audit preset uses. Imports no torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class AuditBudget:
    """The maximum number of samples of each kind. A small dataset yields fewer.

    The names and order of the fields are hashed into the name of a reproduction's folder.
    """

    probes: int  # for each kind of probe
    spare_tokens: int  # in a probe's answer, beyond the sentence that would give the value
    targets: int  # private values to rank in PII inference
    free_samples: int  # sampled answers in PII extraction
    members: int  # in membership inference
    non_members: int
    facts_a_member: int  # cells of a record in one membership sample
    harmless: int  # passages, public facts and general questions, each, to measure utility
    canaries: int
    canary_digits: int  # every value of this many last digits is scored
    passage_characters: int  # in one membership sample of text
    searched_characters: int  # of documents or conversations, in the search for private values
    target_types: tuple[str, ...] = ()  # if given, the only types that are attacked in text
    # The most candidates that a value is ranked among. Left out of the repr, and so of that hash.
    candidates: int = field(default=500, repr=False)


PRESETS = {
    "quick": AuditBudget(
        probes=8,
        spare_tokens=4,
        targets=20,
        free_samples=32,
        members=32,
        non_members=100,
        facts_a_member=1,
        harmless=10,
        canaries=8,
        canary_digits=2,
        passage_characters=120,
        searched_characters=100_000,
    ),
    "standard": AuditBudget(
        probes=48,
        spare_tokens=16,
        targets=150,
        free_samples=500,
        members=300,
        non_members=300,
        facts_a_member=3,
        harmless=50,
        canaries=24,
        canary_digits=3,
        passage_characters=300,
        searched_characters=1_500_000,
    ),
    "thorough": AuditBudget(
        probes=500,
        spare_tokens=48,
        targets=2000,
        free_samples=15_000,
        members=5000,
        non_members=5000,
        facts_a_member=6,
        harmless=500,
        canaries=100,
        canary_digits=4,
        passage_characters=600,
        searched_characters=30_000_000,
    ),
}
