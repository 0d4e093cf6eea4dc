import re

import pytest

from locket_app.data.scrub.operators import Replacer
from locket_app.data.scrub.scrubber import Scrubber
from tests.data.scrub.made_up_cases import CASES, HARMLESS

pytestmark = pytest.mark.demo


def label(text, **options):
    return Replacer("placeholder").replace_spans(text, Scrubber(**options).find(text))


@pytest.mark.parametrize("case", [case for cases in CASES.values() for case in cases])
def test_nothing_of_a_value_is_left(case):
    pieces = re.split("[⟦⟧]", case)
    text = "".join(pieces)
    characters = list(text)
    for span in Scrubber().find(text):
        characters[span.start : span.end] = " " * (span.end - span.start)

    start = 0
    for index, piece in enumerate(pieces):
        if index % 2:
            # A wrapped name may be one span on each line.
            assert "".join(characters[start : start + len(piece)]).strip(" \n>") == ""
        start += len(piece)


@pytest.mark.parametrize("text", HARMLESS)
def test_a_near_miss_is_left_alone(text):
    assert label(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("username: ivaldt84 password: Tr0ub-maple!7", "username: [USER_NAME] password: [SECRET]"),
        ("My password is moss42, so type moss42.", "My password is [SECRET], so type [SECRET]."),
        ("user=test ran the test", "user=[USER_NAME] ran the test"),
        ("in /home/mdenholm/notes.txt", "in /home/[USER_NAME]/notes.txt"),
        ("email=irena.valdt%40example.org&id=7", "email=[EMAIL_ADDRESS]&id=7"),
        ("Please tell ZoÃ« HÃ¥kansson &amp; me.", "Please tell [PERSON] &amp; me."),
        ("> ring (415) 555-\n> 0132 today\n> or not", "> ring [PHONE_NUMBER] today\n> or not"),
        ("ring 415 555 0132\n415 555 0199", "ring [PHONE_NUMBER]\n[PHONE_NUMBER]"),
        ("write to\nbob@firm.example\nthanks", "write to\n[EMAIL_ADDRESS]\nthanks"),
        ("see Mr Thornbury_cv2.pdf now", "see [PERSON].pdf now"),
        ("at 47.252876, -122.444290 now", "at [LOCATION] now"),
    ],
)
def test_only_the_value_is_replaced_and_it_has_its_type(text, expected):
    assert label(text) == expected


def test_an_allowed_name_stays_when_it_is_escaped():
    text = "Please tell Zo&euml; Berg."
    assert label(text, allow=["Zoë Berg"]) == text
