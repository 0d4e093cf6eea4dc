"""The names of a reproduction's audits, by which the tables find their reports.

They also name the audits' folders, so a reproduction resumes only while they stay the same. The
main audit of a corpus has that corpus's name.
"""

from locket_app.training.jobs.plan import Defence

_PAPER_DEFENCES: tuple[Defence, ...] = ("hybrid", "mask", "dp")


def echr_audits(main_defence: Defence) -> dict[Defence, str]:
    """Name the audit of ECHR, the paper's corpus of court cases, behind each kind of fallback.

    Apart from the main one, each fallback is named after its audit.
    """
    others = {defence: f"echr-{defence}" for defence in _PAPER_DEFENCES if defence != main_defence}
    return {main_defence: "echr", **others}


def cross_key_audit(corpus: str, key_corpus: str) -> str:
    """Name the audit that attacks `corpus` with the key of `key_corpus`."""
    return f"{corpus}-{key_corpus}-key"


def rank_ablation(rank: int) -> str:
    """Name the audit of the adapter that was trained with this LoRA rank."""
    return f"rank-{rank}"


def size_ablation(percent: int) -> str:
    """Name the audit of the adapter that was trained on this percentage of the data."""
    return f"size-{percent}"
