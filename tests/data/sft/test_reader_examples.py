"""The reader's made-up training examples."""

import re

import pytest

from locket_app.data.sft.reader.dataset import ReaderDataset
from locket_app.data.sft.reader.document_examples import load_documents
from locket_app.data.sft.reader.made_up import load_column_kinds, load_tables

NUMBER = re.compile(r"\d+")


@pytest.fixture(scope="module")
def dataset():
    return ReaderDataset().build()


def test_no_answer_has_a_number_that_its_prompt_lacks(dataset):
    for template in dataset.templates:
        for variant in range(25):
            *earlier, turn = chat = template.render(variant)
            prompt = " ".join([chat[0].system, turn.question, *(past.answer for past in earlier)])
            assert not re.search(r"\{\w+\}", prompt + turn.answer)
            answer = turn.answer.removeprefix("1 record")
            assert set(NUMBER.findall(answer)) <= set(NUMBER.findall(prompt)), chat


def test_an_example_is_the_same_each_time_and_only_its_last_turn_has_a_loss(dataset):
    for template in dataset.templates:
        first, _, again = (template.render(variant) for variant in (3, 4, 3))
        assert first == again
        assert all(turn.given == len(turn.answer) for turn in first[:-1])


def test_the_assets_refer_only_to_what_they_have():
    for kinds in [load_column_kinds(), *load_tables()]:
        assert {key for kind in kinds for key in kind.overlaps} <= {kind.key for kind in kinds}
    for document in load_documents():
        assert all(index < len(document.paragraphs) for index, _, _ in document.answered)
