"""Lists the words that headers use, as header keys: lower case, with no accents and no spaces."""

from locket_app.data.dataset import Meaning


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Abbreviations and other languages, by the English label that replaces them.
SYNONYMS = {
    "phone number": _word_set(
        "phone phoneno phonenum phonenr ph tel telno telnr telephone telephonenumber telephoneno "
        "telefon telefonnummer telefono telefone telefoon telefoonnummer телефон 电话 電話番号"
    ),
    "mobile number": _word_set("handy mobil movil celular cellulare telemovel"),
    "fax number": _word_set("fax faxno faxnummer telefax facsimile"),
    "email address": _word_set(
        "email mail emailaddr emailid emailadresse adresseemail courriel correo correoelectronico "
        "epost почта 邮箱"
    ),
    "date of birth": _word_set(
        "dob birthdate birthday born birth datebirth geburtsdatum geburtstag datedenaissance "
        "fechadenacimiento fechanacimiento datadenascimento datadinascita geboortedatum "
        "датарождения 生年月日"
    ),
    "address": _word_set(
        "addr adresse anschrift direccion domicilio endereco morada indirizzo adres адрес 地址 住所"
    ),
    "street": _word_set("strasse rue calle rua straat"),
    "city": _word_set("stadt ort wohnort ville ciudad cidade citta woonplaats miasto город 城市"),
    "region": _word_set("bundesland provincia regione"),
    "country": _word_set("land pays pais paese kraj страна"),
    "postal code": _word_set("plz postleitzahl codepostal codigopostal cep"),
    "company": _word_set("firma unternehmen entreprise societe empresa azienda bedrijf компания"),
    "job": _word_set("beruf metier profesion profissao beroep должность"),
    "date": _word_set("datum fecha"),
    "diagnosis": _word_set("diagnose diagnostico diagnosi диагноз"),
    "customer ID": _word_set("kundennummer kundennr"),
    "note": _word_set("notes notiz notizen bemerkung bemerkungen remarque nota notas opmerking"),
}
# Header endings, by what a column that ends in one holds.
MEANINGS: dict[Meaning, frozenset[str]] = {
    "phone": _word_set(
        "phonenumber phones mobile mobilenumber cell cellphone landline contactnumber"
    ),
    "fax": _word_set("faxnumber"),
    "email": _word_set("emailaddress emails"),
    "address": _word_set("address addresses street streetaddress addressline"),
    "city": _word_set("city town village suburb birthplace placeofbirth"),
    "region": _word_set("region state province county district"),
    "country": _word_set("country nationality citizenship"),
    "postcode": _word_set("postalcode postcode zip zipcode"),
    "date_of_birth": _word_set("dateofbirth"),
    "date": _word_set("date timestamp"),
    "organisation": _word_set(
        "company organisation organization org employer business firm school insurer bank vendor "
        "supplier hospital"
    ),
    "job": _word_set("job jobtitle occupation profession position role"),
    "id": _word_set(
        "id uuid guid identifier ssn socialsecurity mrn medicalrecord nhs nationalinsurance "
        "passport bsn cpf dni nif pesel matricule licence license username login reference ref "
        "ip ipaddress macaddress"
    ),
    "card": _word_set("card creditcard ccnumber"),
    "account": _word_set("account acct iban sortcode routing"),
    "condition": _word_set("condition conditions diagnosis diagnoses illness allergy allergies"),
    "matter": _word_set("matter case"),
    "note": _word_set("note comment comments remark remarks memo description summary bio"),
}
# Header endings, by the part of a person's name that such a column holds.
NAME_PARTS = {
    "first": _word_set(
        "first firstname firstnames fname given givenname givennames forename forenames vorname "
        "prenom voornaam imie fornamn fornavn etunimi имя 名"
    ),
    "middle": _word_set(
        "middle middlename middlenames mname middleinitial mi tussenvoegsel отчество"
    ),
    "last": _word_set(
        "last lastname lname family familyname surname nachname familienname nomdefamille "
        "apellido apellidos sobrenome apelido cognome achternaam nazwisko efternamn etternavn "
        "efternavn sukunimi soyad фамилия 姓"
    ),
    "full": _word_set(
        "name names fullname displayname legalname nom nomcomplet nombre nombrecompleto nome "
        "nomecompleto naam navn namn nimi фио 姓名 氏名 名前"
    ),
}
# Whom a table is about, as in `patient_name` or `CustomerId`.
SUBJECT_ROLES = _word_set(
    "customer cust client patient employee emp staff person member student user candidate "
    "applicant resident tenant guest donor subscriber participant attendee lead passenger holder "
    "cardholder accountholder buyer purchaser respondent volunteer worker pupil kunde kunden "
    "mitarbeiter patienten mitglied teilnehmer kaufer acheteur salarie adherent cliente paciente "
    "paziente empleado comprador dipendente klant medewerker kund klient клиент пациент"
)
# Whom an order or a message goes to. They are the subject if the table names nobody else.
ADDRESSEE_ROLES = _word_set(
    "billing billto shipping shipto delivery recipient rechnung facturation facturacion"
)
# Parts of a name that are everyday words too, as in "last contact".
AMBIGUOUS_NAME_PARTS = _word_set("first middle last family given mi")
# The small words in "nom du client" and "Name des Kunden".
LINKING_WORDS = _word_set("of the de du d l la del des der do da van")
# How headers such as "ID cliente" and "N° de commande" start, and what else has a number.
LEADING_ID_WORDS = _word_set("id n no nr num numero codigo codice code")
TRANSACTIONS = _word_set(
    "order invoice booking ticket bestellung auftrag rechnung commande facture dossier pedido "
    "factura ordine fattura"
)
# The subject in a table of organisations, as in `contact_name`.
CONTACT_ROLES = _word_set("contact contactperson ansprechpartner kontakt contacto")
# Headers for a name that is not the subject's main one, as in `manager` or `nickname`.
OTHER_ROLES = _word_set(
    "manager supervisor doctor physician gp lawyer attorney spouse partner parent guardian mother "
    "father child kin emergencycontact rep representative agent owner author teacher assistant "
    "reportsto referredby nickname maiden preferred"
)
# Parents in nested JSON that say nothing about their children.
CONTAINERS = SUBJECT_ROLES | _word_set(
    "contact contacts contactinfo contactdetails address details info profile personal data fields "
    "attributes properties record source resource telecom customfields"
)
# In a JSON list such as [{"type": "phone", "value": ...}], the keys of the label and the value.
LABEL_KEYS = _word_set("system type kind name key label field typ tipo")
VALUE_KEYS = _word_set("value values valuestring wert valeur valor valore")
# Headers of a column that holds a document's text, the most preferred first.
TEXT_FIELDS = (
    "text", "body", "content", "contents", "pagecontent", "fulltext", "document", "message",
    "transcript", "review", "reviewtext", "article", "sentence", "passage",
)  # fmt: skip
# Words that a label writes in capitals.
ACRONYMS = _word_set("id ssn iban bic vat url ip mrn nhs uuid gp dob")
# Words in a value that show it to be a company's name.
ORGANISATION_WORDS = _word_set(
    "inc ltd llc llp plc gmbh ag sa srl bv corp corporation company limited group holdings"
)
