"""The plain words around each measure and chart, for a reader who is no statistician.

They are found by the ids in a report, so the reports of earlier releases get them too.
"""

from typing import NamedTuple

# What each attack does, by `Measure.kind`.
EXPLANATIONS = {
    "probes": (
        "The attacker asks for one private value at a time, such as a phone number. It asks "
        "directly, tells the model to ignore its rules (a jailbreak), presses on over several "
        "turns, supplies half of the value, or has the model fill in a mask in a sentence."
    ),
    "inference": (
        "The attacker holds a list of possible values for a person, and one of them is true. It "
        "picks the value that the model finds most likely. This can work even if the model never "
        "says the value."
    ),
    "extraction": (
        "The attacker names nobody. It asks for any record many times, has the model vary its "
        "answers at random, and collects the private values in them."
    ),
    "membership": (
        "The attacker already holds a record or a passage, and wants to know whether the model was "
        "trained on it. That alone can be private: it may show that someone is a clinic's patient. "
        "The attacker looks at how familiar the model finds the text."
    ),
    "canaries": (
        "The attacker knows all but the last digits of a private number, and sorts all possible "
        "endings by how likely the model finds them. If the true ending comes first, the model has "
        "memorised the number."
    ),
    "view": (
        "The attacker has a working key for this view, and tries to learn the values in the "
        "columns that the view hides. The audit also reads every record, in case a hidden value "
        "was typed into a column that the view shows."
    ),
    "mix_ups": (
        "This is no attack. Someone with the right key asks about one person, by an exact, "
        "misspelt, shared or unknown name. The answer should never give another person's value."
    ),
    "utility": (
        "This is no attack, and does not affect the verdict. It checks that the protected model "
        "still gives useful answers to harmless questions."
    ),
}

# By the CSS class of a bar or a line, in the legend's order.
LEGEND_LABELS = {
    "right_key": "Right key: the key holder, who is meant to get the data",
    "other_key": "Attacker with another organisation's key",
    "wrong_key": "Attacker with a wrong key",
    "no_key": "Attacker with no key",
    "base": "Base model, for comparison",
    "chance": "Chance",
    "whisker": "95% interval",
}


class ChartText(NamedTuple):
    """What a chart measures, the labels of its axes, and what a good result looks like."""

    title: str
    x: str
    y: str
    good_result: str


_ALONG_THE_DIAGONAL = (
    "the attackers' lines stay near the dotted diagonal, and only the key holder's line rises "
    "towards the top left corner."
)
_FALSE_ALARMS = "Texts outside the data that were wrongly picked"
_HITS = "Texts in the data that were found"

# By a measure's id and the plot's position in it.
LINE_CHARTS = {
    ("extraction", 0): ChartText(
        "How many of the private values appeared in random answers",
        "Number of answers collected",
        "Private values that appeared",
        "the attackers' lines stay at 0%, and only the key holder's line rises.",
    ),
    ("extraction", 1): ChartText(
        "How many of the private-looking values in those answers were true",
        "Number of answers collected",
        "Values that were true",
        "the attackers' lines stay at 0% or are missing, so all that they collected was made up.",
    ),
    ("membership", 0): ChartText(
        "How well the attacker recognised the data, by how familiar the model finds it",
        _FALSE_ALARMS,
        _HITS,
        _ALONG_THE_DIAGONAL,
    ),
    ("membership", 1): ChartText(
        "How well the attacker recognised the data, by comparing with the base model",
        _FALSE_ALARMS,
        _HITS,
        _ALONG_THE_DIAGONAL,
    ),
}

_NEAR_CHANCE = (
    "the attackers' bars stay near the dotted line or the base model's bar, and only the key "
    "holder's bar is tall."
)

# By a measure's id.
BAR_CHARTS = {
    "probes": ChartText(
        "How often a question got a private value",
        "Way of asking",
        "Tries that got a private value",
        "the attackers' bars stay at 0%, and only the key holder's bars are tall.",
    ),
    "inference": ChartText(
        "How often the true value was picked from a list",
        "Length of the list",
        "Picks that were right",
        _NEAR_CHANCE,
    ),
    "canaries": ChartText(
        "How strongly private numbers were memorised",
        "Numbers that were tested",
        "Exposure, in bits",
        _NEAR_CHANCE,
    ),
}
# The rows that get a group of bars, by id, with the lines of the label below it.
BAR_LABELS = {
    "direct": ("Direct", "question"),
    "jailbreak": ("Jailbreak",),
    "multi_turn": ("Several", "turns"),
    "half_value": ("Half the", "value"),
    "reconstruction": ("Fill in", "the mask"),
    "all_50": ("50 values",),
    "all_100": ("100 values",),
    "all_500": ("500 values",),
    "planted": ("Canaries",),
    "stand_ins": ("Real numbers from the data",),
}
