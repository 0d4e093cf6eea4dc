import pytest

from locket_app.errors import UnavailableError
from locket_app.scrub.detectors import StrictNerRecognizer
from locket_app.scrub.scrubber import Scrubber

pytestmark = pytest.mark.demo


@pytest.fixture(scope="module")
def scrubber():
    return Scrubber(["a rare (and odd) illness"])


@pytest.mark.parametrize(
    "value",
    [
        "Margaret Thornbury",
        "bob@clinic.example",
        "bob@corp.local",
        "555-0142",
        "(212) 555-0142",
        "14 March 1978",
        "March 14, 1978",
        "48 Alder Row",
        "A Rare (and odd) illness",
        "bob@clinic.example, 555-0142, 555-0143",
    ],
)
def test_a_private_value_becomes_one_mask(scrubber, value):
    assert scrubber.mask(f"The file says {value}, we think.") == "The file says [MASK], we think."


def test_harmless_text_is_left_alone(scrubber):
    assert scrubber.mask("The record does not include that.") == "The record does not include that."


def test_a_failing_detector_stops_the_job(scrubber, monkeypatch):
    recognizers = scrubber._analyzer.registry.recognizers
    (ner,) = [each for each in recognizers if isinstance(each, StrictNerRecognizer)]
    monkeypatch.setattr(ner, "ner_pipeline", lambda text: 1 / 0)
    with pytest.raises(UnavailableError, match="detector failed"):
        scrubber.mask("Margaret Thornbury called.")
