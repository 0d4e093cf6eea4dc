from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locket_app.data.scrub.decoding import DecodedText
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span

ENCODERS = [
    quote,
    lambda text: quote(quote(text)),
    lambda text: quote(text).replace("%", "="),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: text.encode().decode("latin-1"),
    lambda text: "=\r\n".join(text),
    lambda text: "\u200b".join(text),
]


@pytest.mark.parametrize("encode", ENCODERS)
def test_a_known_value_is_found_at_its_offsets_in_the_encoded_text(encode):
    before = f"{encode('Café')}: "
    value = encode("Jürgen Böhm")
    spans = Scrubber({"Jürgen Böhm": "PERSON"}).find_known(f"{before}{value}, {encode('olé')}")
    assert spans == [Span(len(before), len(before) + len(value), "PERSON")]


@pytest.mark.parametrize(
    "text", ["size=40px", "50%off", "R&D; AT&T", "Zoë's café", "a+b", "x==\ny"]
)
def test_plain_text_is_not_decoded(text):
    assert DecodedText(text).text == text


PIECES = ["a", " ", "\n", "> ", "=\n", "%40", "%25", "40", "&amp;", "=C3=AB", "Ã«", "\u00ad", "-"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_each_decoded_character_maps_to_a_part_of_the_original_in_order(text):
    decoded = DecodedText(text)
    previous_start = 0
    for index in range(len(decoded.text)):
        span = decoded.to_original(Span(index, index + 1, "PERSON"))
        assert previous_start <= span.start < span.end <= len(text)
        back = decoded.from_original(span)
        assert back.start <= index < back.end
        previous_start = span.start
