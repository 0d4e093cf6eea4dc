"""Finding who each record is about."""

import pytest

from tests.data.readers.samples import (
    full_names,
    read_table,
)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("LastName,FirstName", "Lee,Ann"),
        ("family_name,middle,given_name", "Lee,,Ann"),
        ("Name,Surname", "Ann,Lee"),
        ("Name,Vorname", "Lee,Ann"),
        ("Prénom,Nom", "Ann,Lee"),
        ("Nombre,Apellidos", "Ann,Lee"),
        ("first name,last name,full name", "Ann,Lee,Ann Lee"),
        ('"Name (Last, First)"', '"Lee, Ann"'),
        ("companyName,contactName", "Big Shop,Ann Lee"),
        ("name,contact name", "Acme Ltd,Ann Lee"),
        ("managerName,fileName,EMPLOYEENAME", "Bo Li,a.pdf,Ann Lee"),
        ("emergency contact name,Patient", "Bo Li,Ann Lee"),
        ("Member,user name,Name of the applicant", "yes,alee,Ann Lee"),
        ("Customer,Who", "17,Ann Lee"),
    ],
)
def test_the_subject_is_the_person(header, row):
    dataset = read_table(f"{header},city\n{row},Oslo\n")
    assert full_names(dataset) == ["Ann Lee"]
    assert not {column.name for column in dataset.columns} & set(dataset.subject)
    assert full_names(
        read_table(f"{header},city\n{row},Oslo\n", subject=tuple(dataset.subject))
    ) == ["Ann Lee"]


def test_only_a_reversed_name_is_turned_round():
    dataset = read_table('name,city\n"Lee, Ann, Jr.",A\n"Bo Li, MD",B\n"Acme, Inc.",C\n')
    assert full_names(dataset) == ["Ann Lee Jr.", "Bo Li, MD", "Acme, Inc."]


def test_without_names_the_best_identifier_is_the_subject():
    dataset = read_table(
        "order,e_mail,total\n1,a@example.com,5\n2,b@example.com,6\n3,a@example.com,7\n"
    )
    assert full_names(dataset) == ["a@example.com", "b@example.com"]
    assert dataset.records[0].values["total"] == "5; 7"
    assert "--subject" in dataset.notes[0]


@pytest.mark.parametrize("header", ["Owner", "Car owner", "pet_owner_name"])
def test_things_without_a_name_belong_to_their_owners(header):
    owners = ["Mary Smith", "John Okwu", "Laura Valdt"]
    rows = "".join(f"J-{number},{owner},40\n" for number, owner in enumerate(owners))
    dataset = read_table(f"Job no.,{header},Charge\n{rows}")
    assert full_names(dataset) == owners


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Ticket ID", [f"T-{number},Mary Smith" for number in range(5)]),
        ("Email", ["a@example.com,Mary Smith", "b@example.com,John Okwu"]),
    ],
)
def test_the_staff_who_own_an_account_are_not_its_subject(header, rows):
    assert read_table("\n".join([f"{header},Account owner", *rows])).subject == [header]
