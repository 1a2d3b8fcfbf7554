"""Names and a learning system's identifiers, for those who ask for them. They never enter `Responses`."""

import pandas as pd

from foilscope.readers.table import Role, Table

# Each field, with the squashed headings that hold it, the likeliest first.
_FIELDS = {
    "name": "name studentname fullname student player nombrecompleto",
    "first_name": "firstname studentfirstname givenname forename recipientfirstname vorname prenom nombre",
    "last_name": "lastname studentlastname surname familyname recipientlastname nachname apellidos nom",
    "id": "id userid",
    "sis_id": "sisid sisuserid idnumber orgdefinedid studentid aid externalid zipgradeid matrikelnummer",
    "username": "username login sisloginid netid benutzername",
    "email": "email emailaddress recipientemail",
    "section": "section sectionnames class quizclass group",
}


def roster(people: Table) -> pd.DataFrame:
    """A row for each of the table's, with those of the fields that the file has."""
    people = people.without(column for column in people.columns if not column.sample)
    found = {field: people.find(*names.split()) for field, names in _FIELDS.items()}
    addresses = [column for column in people.with_role(Role.ACCOUNT) if "@" in "".join(column.sample)]
    found["email"] = found["email"] or next(iter(addresses), None)
    cells = {field: column.map(str.strip).cells() for field, column in found.items() if column}
    return pd.DataFrame(cells, index=pd.RangeIndex(len(people)), dtype=object)
