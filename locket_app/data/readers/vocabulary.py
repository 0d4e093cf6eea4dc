"""Lists the words that headers use, as header keys: lower case, with no accents and no spaces."""

from locket_app.data.dataset import Meaning
from locket_app.store.records.words import word_set

# Abbreviations and other languages, by the English label that replaces them.
SYNONYMS = {
    "phone number": word_set(
        "phone phoneno phonenum phonenr ph tel telno telnr telephone telephonenumber telephoneno "
        "telefon telefonnummer telefono telefone telefoon telefoonnummer телефон 电话 電話番号"
    ),
    "mobile number": word_set("handy mobil movil celular cellulare telemovel"),
    "fax number": word_set("fax faxno faxnummer telefax facsimile"),
    "email address": word_set(
        "email mail emailaddr emailid emailadresse adresseemail courriel correo correoelectronico "
        "epost почта 邮箱"
    ),
    "date of birth": word_set(
        "dob birthdate birthday born birth datebirth geburtsdatum geburtstag datedenaissance "
        "fechadenacimiento fechanacimiento datadenascimento datadinascita geboortedatum "
        "датарождения 生年月日"
    ),
    "address": word_set(
        "addr adresse anschrift direccion domicilio endereco morada indirizzo adres адрес 地址 住所"
    ),
    "street": word_set("strasse rue calle rua straat"),
    "city": word_set("stadt ort wohnort ville ciudad cidade citta woonplaats miasto город 城市"),
    "region": word_set("bundesland provincia regione"),
    "country": word_set("land pays pais paese kraj страна"),
    "postal code": word_set("plz postleitzahl codepostal codigopostal cep"),
    "company": word_set("firma unternehmen entreprise societe empresa azienda bedrijf компания"),
    "job": word_set("beruf metier profesion profissao beroep должность"),
    "date": word_set("datum fecha"),
    "diagnosis": word_set("diagnose diagnostico diagnosi диагноз"),
    "customer ID": word_set("kundennummer kundennr"),
    "note": word_set("notes notiz notizen bemerkung bemerkungen remarque nota notas opmerking"),
}
# Header endings, by what a column that ends in one holds.
MEANINGS: dict[Meaning, frozenset[str]] = {
    "phone": word_set(
        "phonenumber phones mobile mobilenumber cell cellphone landline contactnumber"
    ),
    "fax": word_set("faxnumber"),
    "email": word_set("emailaddress emails"),
    "address": word_set("address addresses street streetaddress addressline"),
    "city": word_set("city town village suburb birthplace placeofbirth"),
    "region": word_set("region state province county district"),
    "country": word_set("country nationality citizenship"),
    "postcode": word_set("postalcode postcode zip zipcode"),
    "date_of_birth": word_set("dateofbirth"),
    "date": word_set("date timestamp"),
    "organisation": word_set(
        "company organisation organization org employer business firm school insurer bank vendor "
        "supplier hospital"
    ),
    "job": word_set("job jobtitle occupation profession position role"),
    "id": word_set(
        "id uuid guid identifier ssn socialsecurity mrn medicalrecord nhs nationalinsurance "
        "passport bsn cpf dni nif pesel matricule licence license username login reference ref "
        "ip ipaddress macaddress"
    ),
    "card": word_set("card creditcard ccnumber"),
    "account": word_set("account acct iban sortcode routing"),
    "condition": word_set("condition conditions diagnosis diagnoses illness allergy allergies"),
    "matter": word_set("matter case"),
    "note": word_set("note comment comments remark remarks memo description summary bio"),
}
# Header endings, by the part of a person's name that such a column holds.
NAME_PARTS = {
    "first": word_set(
        "first firstname firstnames fname given givenname givennames forename forenames vorname "
        "prenom voornaam imie fornamn fornavn etunimi имя 名"
    ),
    "middle": word_set(
        "middle middlename middlenames mname middleinitial mi tussenvoegsel отчество"
    ),
    "last": word_set(
        "last lastname lname family familyname surname nachname familienname nomdefamille "
        "apellido apellidos sobrenome apelido cognome achternaam nazwisko efternamn etternavn "
        "efternavn sukunimi soyad фамилия 姓"
    ),
    "full": word_set(
        "name names fullname displayname legalname nom nomcomplet nombre nombrecompleto nome "
        "nomecompleto naam navn namn nimi фио 姓名 氏名 名前"
    ),
}
# Whom a table is about, as in `patient_name` or `CustomerId`.
SUBJECT_ROLES = word_set(
    "customer cust client patient employee emp staff person member student user candidate "
    "applicant resident tenant guest donor subscriber participant attendee lead passenger holder "
    "cardholder accountholder buyer purchaser respondent volunteer worker pupil kunde kunden "
    "mitarbeiter patienten mitglied teilnehmer kaufer acheteur salarie adherent cliente paciente "
    "paziente empleado comprador dipendente klant medewerker kund klient клиент пациент"
)
# Whom an order or a message goes to. They are the subject if the table names nobody else.
ADDRESSEE_ROLES = word_set(
    "billing billto shipping shipto delivery recipient rechnung facturation facturacion"
)
# Parts of a name that are everyday words too, as in "last contact".
AMBIGUOUS_NAME_PARTS = word_set("first middle last family given mi")
# The small words in "nom du client" and "Name des Kunden".
LINKING_WORDS = word_set("of the de du d l la del des der do da van")
# How headers such as "ID cliente" and "N° de commande" start, and what else has a number.
LEADING_ID_WORDS = word_set("id n no nr num numero codigo codice code")
TRANSACTIONS = word_set(
    "order invoice booking ticket bestellung auftrag rechnung commande facture dossier pedido "
    "factura ordine fattura"
)
# The subject in a table of organisations, as in `contact_name`.
CONTACT_ROLES = word_set("contact contactperson ansprechpartner kontakt contacto")
# Headers for a name that is not the subject's main one, as in `manager` or `nickname`.
OTHER_ROLES = word_set(
    "manager supervisor doctor physician gp lawyer attorney spouse partner parent guardian mother "
    "father child kin emergencycontact rep representative agent owner author teacher assistant "
    "reportsto referredby nickname maiden preferred"
)
# Parents in nested JSON that say nothing about their children.
CONTAINERS = SUBJECT_ROLES | word_set(
    "contact contacts contactinfo contactdetails address details info profile personal data fields "
    "attributes properties record source resource telecom customfields"
)
# In a JSON list such as [{"type": "phone", "value": ...}], the keys of the label and the value.
LABEL_KEYS = word_set("system type kind name key label field typ tipo")
VALUE_KEYS = word_set("value values valuestring wert valeur valor valore")
# Headers of a column that holds a document's text, the most preferred first.
TEXT_FIELDS = (
    "text", "body", "content", "contents", "pagecontent", "fulltext", "document", "message",
    "transcript", "review", "reviewtext", "article", "sentence", "passage",
)  # fmt: skip
# Words that a label writes in capitals.
ACRONYMS = word_set("id ssn iban bic vat url ip mrn nhs uuid gp dob")
# Words in a value that show it to be a company's name.
ORGANISATION_WORDS = word_set(
    "inc ltd llc llp plc gmbh ag sa srl bv corp corporation company limited group holdings"
)
