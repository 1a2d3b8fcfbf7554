"""What a column holds, judged from its name and its values alone."""

import re
from functools import lru_cache

import numpy as np

from foilscope.readers.draft import KIND
from foilscope.readers.privacy import telling_ids
from foilscope.readers.table import Column, Role
from foilscope.readers.text import number, vocabulary, words

# In order of precedence: a course id is a group, a student id an id.
_WORDS = {
    Role.ACCOUNT: "email mail emailaddress username login netid correo courriel benutzername usuario",
    Role.VERSION: "form version booklet variant versao versione versie caderno",
    Role.ATTEMPT: "attempt intento versuch tentative",
    Role.PRIVATE: """surname firstname lastname fullname forename initials ip ipaddress address phone
        telephone latitude longitude lat lon lng location birth birthday birthdate dob zip zipcode postcode
        postal city town street instructor instructors teacher tutor professor grader apellido apellidos
        prenom vorname nachname""",
    Role.TOTAL: """total score scores points percent percentage pct sum grade mark marks correct incorrect
        result mean theta note punkte summe gesamt nota puntos""",
    Role.OCCASION: "wave occasion timepoint sitting administration phase prepost",
    Role.GROUP: """group section class classroom course school college university institution organization
        site campus cohort gender sex male female age race ethnicity major condition treatment treat arm term
        semester year language country region district cluster team lab period session program programme
        level track quiz assessment klasse kurs gruppe geschlecht alter grupo curso sexo edad classe groupe
        sexe cov education income""",
    Role.TIME: """timestamp date time datetime started submitted completed duration elapsed minutes seconds
        rt created exported datum zeit zeitstempel fecha""",
    Role.TEXT: "comment comments notes feedback remark remarks text essay explanation kommentar",
    Role.RECORD: "status state finished progress consent weight wgt wt totwgt unnamed",
    Role.ID: """id ids sid uid pid sisid studentid userid identifier uuid code number no nr num row index
        matrikelnummer matricula""",
}
_ROLES = {word: role for role, text in reversed(_WORDS.items()) for word in text.split()}
_NAMES = vocabulary("name names nombre nom nome naam navn namn first last")
_PERSONS = vocabulary(
    "student person participant candidate examinee respondent subject learner pupil user case"
)
_FILLERS = vocabulary("""what which is are s your you the of in on at a please enter select e sis full given
    family middle start end taken test exam key custom external response raw final overall earned possible n
    q item question pre post""")
# These say what a column is whatever comes before them, as in FCI_total or parent_email.
_DECISIVE = vocabulary(
    "total score points percent id email ip name surname latitude longitude timestamp version booklet"
)
_COUNTS = vocabulary("freq frequency frequencies count counts n observed ncases npeople")
_PER_ITEM = vocabulary("score points correct time rt text feedback comment seconds")

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{0,4}:){3,7}[0-9a-f]{1,4}", re.IGNORECASE)
_MOMENT = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d? [a-z]{3,9} \d{4})([T ,].*)?",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> Role | None:
    """A role only if every word is accounted for, so that an item named CityDriving stays an item."""
    parts = words(name)
    letters = [word for word in parts if not word.isdigit()]
    if "".join(parts) in _COUNTS:
        return Role.COUNT
    if not letters or _reads_as_item(parts):
        return None
    if all(word in _ROLES or word in _NAMES or word in _PERSONS or word in _FILLERS for word in letters):
        role = _role_of_words(letters)
        # Race1 or State1 is more often the first of several items than background.
        numbered = parts[-1].isdigit() and letters != ["unnamed"]
        return None if numbered and role in (Role.GROUP, Role.RECORD, Role.ID) else role
    if letters[0] == "cov":
        return Role.GROUP
    is_item_detail = len(letters) < len(parts) and parts[-1] in _PER_ITEM
    if len(parts) <= 3 and (parts[-1] in _DECISIVE or is_item_detail):
        return _role_of_words(parts[-1:])
    return None


def _reads_as_item(parts: list[str]) -> bool:
    """`Which is correct?` and `Wave1_Q3` are items, whatever their words; `What is your name?` is none."""
    asks = bool({"what", "which", "the"} & set(parts)) and not {"your", "you"} & set(parts)
    numbered = len(parts) > 2 and parts[-1].isdigit() and parts[-2] in ("q", "item", "question")
    return asks or (numbered and (parts[0] == "text" or parts[0] not in _PER_ITEM))


def _role_of_words(letters: list[str]) -> Role | None:
    roles = {_ROLES.get(word) for word in letters}
    if {"name", "names"} & set(letters) and not roles & {Role.GROUP, Role.VERSION, Role.OCCASION}:
        return Role.ACCOUNT if "user" in letters else Role.PRIVATE
    # The number that a course gives its student is that student's number in the real world.
    if letters[-1] == "id" and Role.GROUP in roles and set(_PERSONS) & set(letters[-2:]):
        return Role.PRIVATE
    if letters[-1] == "level" and Role.TOTAL in roles:
        return Role.GROUP
    if role := next((role for role in _WORDS if role in roles), None):
        return role
    if set(_NAMES) & set(letters):
        return Role.PRIVATE
    return Role.ID if set(_PERSONS) & set(letters) else None


def role_by_values(column: Column) -> Role | None:
    values = column.sample
    if not values:
        return None
    if any(map(_EMAIL.fullmatch, values)) and _mostly(_EMAIL, values):
        return Role.ACCOUNT
    if _mostly(_ADDRESS, values):
        return Role.PRIVATE
    # Dates can be the options of a history question, but then few and repeated.
    return Role.TIME if _mostly(_MOMENT, values) and (len(values) > 8 or ":" in values[0]) else None


def _mostly(pattern: re.Pattern[str], values: list[str]) -> bool:
    return 2 * sum(pattern.fullmatch(value) is not None for value in values) > len(values)


def role_of(column: Column) -> Role | None:
    """None where the column could be an item."""
    role = column.role or role_by_name(column.name) or role_by_name(column.title)
    by_values = role_by_values(column)
    if words(column.name) == ["key"] and column.n_distinct <= 8 and all(len(v) == 1 for v in column.sample):
        return role or Role.VERSION
    if by_values in (Role.ACCOUNT, Role.PRIVATE) or role is None:
        return by_values
    if role is Role.ID and 2 * len(telling_ids(first := column.take(slice(300)))) > first.n_distinct:
        return Role.PRIVATE
    if role is Role.TIME and words(column.name) == ["time"] and not by_values and column.n_distinct <= 4:
        return Role.OCCASION
    return role


def is_free_text(column: Column) -> bool:
    """Whether people wrote their own answers: many values, and most of them given once."""
    given = np.array([bool(value.strip()) and value not in KIND for value in column.values], dtype=bool)
    counts, lengths = column.counts[given], np.array([len(value.strip()) for value in column.values[given]])
    distinct, once, answered = len(counts), (counts == 1).sum(), counts.sum()
    if column.order or 2 * counts[lengths == 1].sum() >= answered:
        return False
    if once == answered:
        return distinct >= 7 or (distinct >= 3 and lengths.mean() > 80)
    if distinct < 10 or (lengths.max() <= 4 and distinct <= 300 and 5 * distinct < answered):
        return False
    # Short typed answers gather on the right one and on common errors, whatever the size of the class.
    in_prose = 2 * once > distinct and lengths[counts == 1].mean() > 25
    return bool(
        in_prose or (counts.max() < max(3, answered / 10) and (2 * once > distinct or distinct > 100))
    )


def is_numeric(column: Column) -> bool:
    return all(number(value) is not None for value in column.sample)
