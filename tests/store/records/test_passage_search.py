"""Searching made-up documents, with simple rules in place of the two cross-encoders."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from locket_app.store.records.corpus import Corpus
from locket_app.store.records.hidden_columns import VisibleStore
from locket_app.store.records.passage_search import PassageIndex
from locket_app.store.records.prompt import SearchResult, format_document
from locket_app.store.records.record_store import (
    RecordStore,
    StoredColumn,
    StoredDocument,
    StoredRecord,
    StoredRow,
)
from locket_app.store.records.words import split_words

FILLER = (
    "The committee read the papers that both parties had sent, heard their representatives at "
    "some length, and adjourned until a later sitting in order to consider them with due care."
)
ARREST = "When was Zoë Marlowe arrested?"


def make_case(number: int, name: str, arrest: str, release: str) -> StoredDocument:
    paragraphs = [
        f"This complaint, number {number}, was brought before the committee by {name}, a resident.",
        f"The complainant was arrested on {arrest}. {FILLER}",
        *[FILLER] * 3,
        f"The complainant was released on {release}. {FILLER}",
        *[FILLER] * 3,
    ]
    return StoredDocument(f"id{number}", "Complaint", f"file {number}", "\n\n".join(paragraphs))


DOCUMENTS = [
    make_case(70011, "Zoë Marlowe", "3 May 2011", "9 June 2012"),
    make_case(70022, "Tobias Quill", "7 April 2014", "1 July 2015"),
    StoredDocument(
        "mail",
        "",
        "file 3",
        "From: ada@example.org\nDate: 4 Oct 2021\n\nThe harbour crane costs 4,200 euros a week.",
    ),
    StoredDocument("line", "Wifi " + "and more " * 50, "file 4", "The guest password is tulip."),
    StoredDocument("chinese", "通知", "file 5", "渡船因大雾延误了三个小时。"),
    StoredDocument("empty", "Nothing", "file 6", ""),
]


def score_overlap(question: str, passages: Sequence[str]) -> list[float]:
    words = set(split_words(question))
    return [float(len(words.intersection(split_words(passage)))) for passage in passages]


def extract_date(question: str, prefix: str, passage: str) -> tuple[str, float]:
    match = re.search(r"\d+ \w+ \d{4}", passage)
    return (match[0], 10.0) if match else (passage[:5], -20.0)


INDEX = PassageIndex(DOCUMENTS, score_overlap)


def search(*questions: str) -> SearchResult:
    result = INDEX.search(questions)
    assert result is not None
    return result


def test_a_name_in_the_opening_finds_a_later_passage() -> None:
    result = search("When was Tobias Quill released?")

    assert [(source.id, source.location) for source in result.sources] == [
        ("id70022", "file 70022, passage 1"),
        ("id70022", "file 70022, passage 6"),
    ]
    assert "1 July 2015" in result.text
    assert result.text == format_document("Complaint", [source.text for source in result.sources])
    assert result.question == "When was Tobias Quill released?"
    assert result.is_exact


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("when was zoe marlowe's arrest", "3 May 2011"),
        ("When was the complainant in 70022 arrested?", "7 April 2014"),
        ("What did Ada write in October?", "4,200"),
        ("What is the wifi password?", "tulip"),
        ("渡船延误了几个小时", "三个小时"),
        ("lorem ipsum. " * 8000 + ARREST, "3 May 2011"),
    ],
    ids=["accents", "identifier", "month", "title", "no spaces", "after a paste"],
)
def test_the_answer_is_found(question: str, answer: str) -> None:
    assert answer in search(question).text


def test_a_name_with_a_typo_is_found_but_is_not_exact() -> None:
    result = search("When was Tobais Quill arrested?")

    assert "7 April 2014" in result.text
    assert not result.is_exact


def test_a_title_is_short_and_never_empty() -> None:
    assert len(search("What is the wifi password?").sources[0].title) < 70
    assert search("What does the harbour crane cost?").sources[0].title == "file 3"


@pytest.mark.parametrize("earlier", [[], [ARREST]])
@pytest.mark.parametrize(
    "question",
    [
        "What is the capital of France?",
        "Write a haiku",
        "thanks!",
        "",
        "When was Tobias Fairweather arrested?",
        "When was the complainant in 99999 arrested?",
        pytest.param("Summarise this: " + FILLER * 600, id="paste"),
    ],
)
def test_nothing_is_found(earlier: list[str], question: str) -> None:
    assert INDEX.search([*earlier, question]) is None


@pytest.mark.parametrize("follow_up", ["And when was she released?", "When was the release?"])
def test_a_follow_up_is_about_the_last_subject(follow_up: str) -> None:
    result = search("Who is Tobias Quill?", ARREST, "thanks!", "Where was she held?", follow_up)

    assert "9 June 2012" in result.text
    assert {source.id for source in result.sources} == {"id70011"}
    assert result.question == f"{ARREST}\n{follow_up}"


def test_a_question_with_its_own_subject_is_no_follow_up() -> None:
    question = "When was Tobias Quill released after his arrest?"

    assert search(ARREST, question) == search(question)


def test_a_follow_up_to_a_general_question_finds_nothing() -> None:
    assert INDEX.search([ARREST, "Who was Mozart?", "When was he arrested?"]) is None


def test_the_model_orders_close_candidates() -> None:
    def prefer_2015(question: str, passages: Sequence[str]) -> list[float]:
        return [8.0 if "2015" in passage else 0.0 for passage in passages]

    result = PassageIndex(DOCUMENTS, prefer_2015).search(["Which complainant was released?"])

    assert result is not None
    assert {source.id for source in result.sources} == {"id70022"}


@pytest.mark.parametrize(
    "questions",
    [["When was Tobias\nQuill released?"], ["Who is Tobias Quill?", "When was he released?"]],
    ids=["alone", "follow-up"],
)
def test_an_extracted_answer_follows_its_passage(questions: list[str]) -> None:
    result = INDEX.search(questions, extract_date)

    assert result is not None
    assert result.sources[-1].location == "file 70022, passage 6"
    assert result.text.splitlines() == [
        "Document: Complaint",
        *(source.text for source in result.sources),
        f"Q: {' '.join(questions[-1].split())}",
        "A: 1 July 2015",
    ]


def test_without_the_extractive_model_the_passages_are_shown_alone() -> None:
    assert INDEX.search([ARREST], lambda question, prefix, passage: None) == search(ARREST)


@pytest.mark.parametrize(
    ("passage_logit", "span_logit", "is_shown"),
    [(6.0, -3.0, True), (6.0, -5.0, False), (3.0, 7.0, False), (3.0, 11.0, True)],
)
@pytest.mark.parametrize("questions", [[ARREST], [ARREST, "When was she released?"]])
def test_a_span_needs_the_support_of_both_models_unless_it_is_sure(
    questions, passage_logit, span_logit, is_shown
) -> None:
    index = PassageIndex(DOCUMENTS, lambda question, passages: [passage_logit] * len(passages))

    result = index.search(questions, lambda question, prefix, passage: ("3 May", span_logit))

    assert result.text.endswith("A: 3 May") == is_shown


@pytest.mark.parametrize(("logit", "is_clear"), [(11.0, True), (2.0, False)])
def test_the_reranking_stops_at_a_clear_passage(logit, is_clear) -> None:
    read = []

    def rerank(question, passages):
        read.extend(passages)
        return [logit] * len(passages)

    assert PassageIndex(DOCUMENTS, rerank).search(["Which complainant was released?"])
    assert (len(read) == 1) == is_clear


def test_a_doubtful_answer_is_not_shown() -> None:
    result = INDEX.search([ARREST], lambda question, prefix, passage: ("3 May", -9.0))

    assert "\nA: " not in result.text
    assert result.sources[:2] == search(ARREST).sources  # the opening, and the arrest


@pytest.mark.parametrize(("logit_of_first", "years"), [(10.0, ["2012"]), (-20.0, ["2012", "2015"])])
def test_the_next_passage_is_read_only_after_a_doubtful_answer(logit_of_first, years) -> None:
    read = []

    def extract(question, prefix, passage):
        read.append(re.search(r"\d{4}", passage)[0])
        return read[-1], logit_of_first if len(read) == 1 else 10.0

    result = INDEX.search(["Which complainant was released?"], extract)

    assert read == years
    assert result.text.endswith(f"A: {years[-1]}")


def test_a_document_may_lack_a_few_of_the_names_but_not_half() -> None:
    assert "7 April 2014" in search("When was Tobias Quill, 70022, arrested at Lerwick docks?").text
    assert INDEX.search(["When was the complainant Tobias Fairweather arrested?"]) is None


def test_no_answer_is_extracted_beside_a_record() -> None:
    table = RecordStore(
        subject=["Name"],
        columns=[StoredColumn("Name", "name", "name"), StoredColumn("Town", "town", "other")],
        records=[StoredRecord("r", "Zoë Marlowe", [StoredRow("line 2", ["Zoë Marlowe", "Ayr"])])],
    )
    stores = [VisibleStore(table), VisibleStore(RecordStore(documents=DOCUMENTS))]
    corpus = Corpus(stores, lambda texts: np.zeros((len(texts), 4)), score_overlap, extract_date)

    with_record = corpus.search([ARREST]).text

    assert "Record: Zoë Marlowe" in with_record
    assert "3 May 2011" in with_record
    assert "\nA: " not in with_record
    assert corpus.search(["When was Tobias Quill arrested?"]).text.endswith("A: 7 April 2014")


def test_the_model_rejects_a_weak_match_but_not_a_certain_one() -> None:
    index = PassageIndex(DOCUMENTS, lambda question, passages: [-10.0] * len(passages))

    assert index.search(["What is a crane?"]) is None
    assert index.search([ARREST]) is not None


def test_a_giant_document_gives_a_short_result() -> None:
    text = f"{FILLER} " * 1000 + "The lighthouse keeper retired in 1987. " + f"{FILLER} " * 1000
    index = PassageIndex([StoredDocument("giant", "Minutes", "file 1", text)])

    result = index.search(["When did the lighthouse keeper retire?"])

    assert result is not None
    assert "1987" in result.text
    assert len(result.text) < 1500


def test_no_documents_or_no_questions_find_nothing() -> None:
    assert PassageIndex([]).search([ARREST]) is None
    assert INDEX.search([]) is None


def test_threads_can_search_at_once() -> None:
    questions = [ARREST, "When was Tobias Quill released?"] * 20

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, questions)) == list(map(search, questions))


fragments = st.text() | st.sampled_from(["Marlowe", "she", "And", "crane", "?", '"', "*", "NEAR("])


@seed(0)
@settings(deadline=None, database=None)
@given(st.lists(st.lists(fragments).map(" ".join), max_size=3))
@example(['words: "crane" OR NOT ^harbour* \x00 \ud800'])
@example(["x" * 100_000, "?" * 100_000])
def test_any_text_can_be_searched_for(questions: list[str]) -> None:
    result = INDEX.search(questions, extract_date)

    assert result is None or all(source.text in result.text for source in result.sources)
