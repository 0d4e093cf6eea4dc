import re
import string
from datetime import datetime
from typing import get_args

import pytest
from faker.providers.person.en_US import Provider as AmericanNames
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.data.scrub.operators import Replacer
from locket_app.data.scrub.spans import EntityType

ENTITY_TYPES = get_args(EntityType)


def test_a_surname_alone_agrees_with_the_full_name():
    replacer = Replacer("swap")
    first_name, surname = replacer.replace_value("Anna Berg", "PERSON").split()
    assert replacer.replace_value("BERG", "PERSON") == surname
    assert replacer.replace_value("anna", "PERSON") == first_name
    assert replacer.replace_value("Dr. Berg", "PERSON") == f"Dr. {surname}"


@pytest.mark.parametrize(
    ("value", "entity_type", "pattern"),
    [
        ("+1 (212) 555-0142", "PHONE_NUMBER", r"\+\d \(\d{3}\) \d{3}-\d{4}"),
        ("AB-1234/x", "ID_NUMBER", r"[A-Z]{2}-\d{4}/[a-z]"),
        ("ann@firm.test", "EMAIL_ADDRESS", r"[a-z.]+@example\.\w+"),
        ("48 Alder Row", "STREET_ADDRESS", r"\d+ \w+ \w+"),
        ("EUR 1,200", "AMOUNT", r"EUR \d,\d{3}"),
        ("CORP\\ann_84", "USER_NAME", r"[a-z]+"),
        ("a-b!7", "SECRET", r"[A-Za-z\d]{12}"),
        ("sixty years old", "AGE", r"\d+ years old"),
    ],
)
def test_a_surrogate_has_the_format_of_its_value(value, entity_type, pattern):
    assert re.fullmatch(pattern, Replacer("swap", seed=1).replace_value(value, entity_type))


@pytest.mark.parametrize(
    ("value", "date_format"),
    [("31 March 1978", "%d %B %Y"), ("1978-12-31", "%Y-%m-%d"), ("Mar 4, 1978", "%b %d, %Y")],
)
def test_a_surrogate_date_is_a_date_in_the_same_format(value, date_format):
    for seed in range(10):
        datetime.strptime(
            Replacer("swap", seed=seed).replace_value(value, "DATE_TIME"), date_format
        )


def test_surrogates_avoid_real_values_even_when_those_are_all_there_is():
    real = {
        *AmericanNames.first_names,
        *AmericanNames.last_names,
        *string.digits,
        *string.ascii_uppercase,
    }
    replacer = Replacer("swap", avoid=real, seed=0)
    assert not real & set(replacer.replace_value("Anna Berg", "PERSON").split())
    assert replacer.replace_value("7", "ID_NUMBER") not in real
    assert replacer.replace_value("K", "PERSON") not in real


def test_only_a_seed_makes_surrogates_repeat():
    def swap_card(seed):
        return Replacer("swap", seed=seed).replace_value("4111 1111 1111 1112", "CREDIT_CARD")

    assert swap_card(3) == swap_card(3)
    assert swap_card(None) != swap_card(None)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.text(min_size=1, max_size=12), st.sampled_from(ENTITY_TYPES)), max_size=8)
)
def test_swapping_is_consistent_and_never_returns_the_value(values):
    replacer = Replacer("swap", seed=0)
    surrogates = [replacer.replace_value(value, entity_type) for value, entity_type in values]
    for (value, entity_type), surrogate in zip(values, surrogates, strict=True):
        assert surrogate.casefold() != value.casefold()
        same_value = value.upper() if value.isascii() else value
        assert replacer.replace_value(same_value, entity_type) == surrogate
