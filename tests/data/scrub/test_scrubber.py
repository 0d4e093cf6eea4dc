import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.core.errors import UnavailableError
from locket_app.data.scrub import detectors
from locket_app.data.scrub.operators import Replacer
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span
from locket_app.data.scrub.tagger import CASED_MODEL, Tagger

pytestmark = pytest.mark.demo


def mask(text, **options):
    return Replacer("mask").replace_spans(text, Scrubber(**options).find(text))


@pytest.mark.parametrize(
    ("value", "entity_type"),
    [
        ("Margaret Thornbury", "PERSON"),
        ("MARGARET THORNBURY", "PERSON"),
        ("priya raman", "PERSON"),
        ("Dr. J.-P. van der Meer", "PERSON"),
        ("Mr and Mrs Long", "PERSON"),
        ("Ms Ülkü O'Dwyer-Łęcka", "PERSON"),
        ("Brown University", "ORGANIZATION"),
        ("Tromsdal District Court", "ORGANIZATION"),
        ("Leeds, England", "LOCATION"),
        ("48 Alder Row", "STREET_ADDRESS"),
        ("48 alder road", "STREET_ADDRESS"),
        ("900 N. Maple Ave., Apt. 4B\nSpringfield, IL 62704", "STREET_ADDRESS"),
        ("Lindenstraße 12a, 10969 Berlin, Germany", "STREET_ADDRESS"),
        ("7 rue de la Paix, 75002 Paris", "STREET_ADDRESS"),
        ("PO Box 77, Millbrook", "STREET_ADDRESS"),
        ("2001:db8::7334", "ID_NUMBER"),
    ],
)
def test_a_value_is_one_span_of_its_entity_type(value, entity_type):
    text = f"We had a letter from {value} about the bill."
    spans = Scrubber().find(text)
    assert [(text[span.start : span.end], span.type) for span in spans] == [(value, entity_type)]


@pytest.mark.parametrize(
    "text",
    [
        "The record does not include that.",
        "Preheat the oven, then drive 5 miles down the road.",
        "The Court of Appeal asked the Government about Article 6.",
        "Ask [PERSON] or [MASK].",
        "",
    ],
)
def test_harmless_text_is_left_alone(text):
    assert mask(text) == text


def test_a_value_found_once_is_found_in_every_part():
    parts = ["about quenby", "", "Mr Quenby Long, patient ID 4471, had a long day.", "4471: Long"]
    spans_by_part = Scrubber().find_together(parts)
    assert list(map(Replacer("mask").replace_spans, parts, spans_by_part)) == [
        "about [MASK]",
        "",
        "[MASK], patient ID [MASK], had a long day.",
        "[MASK]: [MASK]",
    ]


def test_the_allow_list_beats_detectors_but_not_known_values():
    text = "Anna Berg of Leeds wrote from anna@leeds.example about gout."
    assert mask(text, allow=["LEEDS", "anna berg", "gout"], deny=["gout"]) == (
        "Anna Berg of Leeds wrote from [MASK] about [MASK]."
    )
    assert mask("Anna Berg", allow=["Berg"]) == "[MASK] Berg"
    assert mask("Berg", allow=["Berg"], private_values={"Anna Berg": "PERSON"}) == "[MASK]"


def test_no_name_is_lost_between_windows_or_past_the_models_limit():
    cities = ["Paris", "Tokyo", "Cairo", "Madrid", "Berlin", "Moscow", "Boston", "Vienna", "Dublin"]
    filler = "and then we went on and on " * 9
    text = "".join(f"{filler}to the city of {city} " for city in cities)
    assert [text[span.start : span.end] for span in Scrubber().find(text)] == cities


@pytest.mark.parametrize("shift", [0, 8, 20])
def test_no_value_is_lost_between_chunks(shift):
    padding = " " * (detectors.CHUNK_CHARACTERS - shift)
    text = f"{padding}Margaret Thornbury +44 113 496 0123{padding}"
    assert mask(text) == f"{padding}[MASK] [MASK]{padding}"


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the last argument of each call."""
    calls = []
    function = getattr(owner, name)

    def record_and_call(*arguments):
        calls.append(arguments[-1])
        return function(*arguments)

    monkeypatch.setattr(owner, name, record_and_call)
    return calls


@pytest.mark.parametrize("piece", ["x", "7", "Ab3", "\u0301\u0323"])
def test_a_huge_word_is_masked_unread_and_its_neighbours_are_found(monkeypatch, piece):
    chunks = record_calls(monkeypatch, detectors, "find_patterns")
    text = f"We met Margaret Thornbury; {piece * 200_000}; or bob@corp.local."
    assert mask(text) == "We met [MASK]; [MASK]; or [MASK]."
    assert sum(map(len, chunks)) < 1000


def test_the_model_skips_a_run_of_figures_which_is_masked_all_the_same(monkeypatch):
    batches = record_calls(monkeypatch, Tagger, "_predict")
    figures = " ".join(map(str, range(100, 1500)))
    masked = mask(f"{figures} came from Margaret Thornbury")
    assert masked.replace("[MASK]", "").split() == ["came", "from"]
    assert sum(map(len, batches)) <= 3


def test_the_model_reads_a_repeated_window_once(monkeypatch):
    batches = record_calls(monkeypatch, Tagger, "_predict")
    assert mask("We met Margaret Thornbury.\n" * 500) == "We met [MASK].\n" * 500
    assert sum(map(len, batches)) <= 3


def test_a_very_long_value_is_masked_where_it_is_repeated(monkeypatch):
    value = " ".join(f"zq{letter}{other}" for letter in "abcdefghijkl" for other in "mnopqrstuv")

    def find_only_the_first(text):
        return [Span(0, len(value), "ID_NUMBER")]

    monkeypatch.setattr(detectors, "find_patterns", find_only_the_first)
    monkeypatch.setattr(detectors, "find_names", lambda *arguments: [])
    assert mask(f"{value}; and again; {value}") == "[MASK]; and again; [MASK]"


FRAGMENTS = st.sampled_from(["Mr ", "Ada", " 12 ", "Elm St", "\n", "\ud800"]) | st.text()
SHORT_TEXTS = st.lists(FRAGMENTS).map(lambda fragments: "".join(fragments)[:40])


@settings(max_examples=25)
@given(st.lists(SHORT_TEXTS, max_size=3))
def test_spans_are_sorted_disjoint_and_in_range(parts):
    for part, spans in zip(parts, Scrubber(allow=["elm"]).find_together(parts), strict=True):
        assert all(0 <= span.start < span.end <= len(part) for span in spans)
        assert all(left.end <= right.start for left, right in pairwise(spans))


@pytest.mark.parametrize(("owner", "name"), [(Tagger, "_predict"), (detectors, "find_patterns")])
def test_a_failing_detector_stops_the_job_and_quotes_nothing(monkeypatch, owner, name):
    text = "Margaret Thornbury called."

    def fail(*arguments):
        raise ValueError(text)

    monkeypatch.setattr(owner, name, fail)
    with pytest.raises(UnavailableError, match="detector failed") as caught:
        Scrubber().find(text)
    assert "Thornbury" not in "".join(traceback.format_exception(caught.value))


def test_threads_share_the_models_and_nothing_calls_the_network(monkeypatch):
    text = "tell priya to mail bob@firm.com"
    expected = mask(text)
    calls = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(Tagger, "__init__", None)  # so that loading another model would fail
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(mask, [text] * 3)) == {expected} == {"tell [MASK] to mail [MASK]"}
    assert not calls


@pytest.mark.skipif("onednn" not in torch.backends.quantized.supported_engines, reason="no oneDNN")
def test_names_are_found_without_fbgemm_as_on_windows(monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "onednn")
    text = "Yesterday Margaret Thornbury called."
    tags = Tagger(CASED_MODEL).tag(text, [(0, len(text))])
    names = [text[tag.start : tag.end] for tag in tags if tag.name_probability > 0.5]
    assert names == ["Margaret", "Thornbury"]


def test_loading_prints_nothing_and_needs_no_network():
    code = """import sys
sys.addaudithook(lambda event, _: event in ("socket.getaddrinfo", "socket.connect") and sys.exit(1))
from locket_app.data.scrub.scrubber import Scrubber
assert Scrubber().find("Mail bob@firm.com")"""
    mask("Ada")  # so that the model is on disk
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert result.stdout + result.stderr == b""
