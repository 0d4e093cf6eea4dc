import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from locket_app.core.unicode import normalize_unicode
from tests.benchmarks.hostile_files import MARKS


@given(st.sampled_from(["NFC", "NFKD"]), st.text(max_size=60))
def test_ordinary_text_is_normalised_as_python_does(form, text):
    assert normalize_unicode(form, text) == unicodedata.normalize(form, text)


def test_a_long_run_of_marks_is_sorted_in_pieces_and_loses_none():
    assert normalize_unicode("NFD", MARKS * 3200) == "".join(sorted(MARKS * 32, reverse=True)) * 100
