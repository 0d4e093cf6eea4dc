import pytest

from locket_app.core.errors import InputError
from locket_app.data.dataset import Dataset, Document
from locket_app.data.removal import drop_people, find_person_to_remove
from tests.data.sft.datasets import CONVERSATIONS, DOCUMENTS, find_leaks, read_csv
from tests.tiny import PEOPLE_CSV


def test_a_removed_person_leaves_every_row_cell_and_text():
    dataset = read_csv(PEOPLE_CSV.replace("Takoradi", "c/o Odile Verhaegen"))
    removed = [find_person_to_remove("odile  VERHAEGEN", dataset)]
    assert not find_leaks(repr(removed))

    remaining = drop_people(dataset, removed).records
    assert [person.name for person in remaining] == ["Kwame Danquah", "Sunniva Brekkestad"]
    assert "Odile" not in repr([person.values for person in remaining])

    surname_first = Dataset("documents", "", documents=[Document("Patient: Verhaegen, Odile.")])
    for texts in (surname_first, DOCUMENTS, CONVERSATIONS):
        assert drop_people(texts, removed).count == 0

    with pytest.raises(InputError, match="Nobody"):
        find_person_to_remove("Odile Verhagen", dataset)


def test_one_of_two_namesakes_is_removed_by_their_qualified_name():
    dataset = read_csv(PEOPLE_CSV.replace("Kwame Danquah", "Odile Verhaegen"))
    with pytest.raises(InputError, match="2 people"):
        find_person_to_remove("Odile Verhaegen", dataset)
    removed = [find_person_to_remove(dataset.records[1].full_name, dataset)]
    assert drop_people(dataset, removed).records == [dataset.records[0], dataset.records[2]]


def test_someone_who_was_removed_by_their_address_stays_out_once_they_have_a_name():
    nameless = read_csv(PEOPLE_CSV.replace("Kwame Danquah", ""))
    removed = [find_person_to_remove("kd77@mail.example", nameless)]
    remaining = drop_people(read_csv(), removed).records
    assert [person.name for person in remaining] == ["Odile Verhaegen", "Sunniva Brekkestad"]
