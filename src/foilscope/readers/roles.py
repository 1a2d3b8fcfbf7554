"""What a column holds, judged from its name and its values alone."""

import re
from functools import lru_cache

import numpy as np

from foilscope.readers.draft import KIND
from foilscope.readers.privacy import telling_ids
from foilscope.readers.table import SAMPLE, Column, Role
from foilscope.readers.text import number, words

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
# Words for a name, words for a person, and words that say nothing of what a column holds.
_NAMES = set(words("name names nombre nom nome naam navn namn first last"))
_PERSONS = set(
    words("student person participant candidate examinee respondent subject learner pupil user case")
)
_FILLERS = set(
    words("""what which is are s your you the of in on at a please enter select e sis full given
    family middle start end taken test exam key custom external response raw final overall earned possible n
    q item question pre post""")
)
# These say what a column is whatever comes before them, as in FCI_total or parent_email.
_DECISIVE = set(
    words("total score points percent id email ip name surname latitude longitude timestamp version booklet")
)
# Whole headings of the column that counts the people with each pattern of answers.
_COUNTS = set(words("freq frequency frequencies count counts n observed ncases npeople"))
# Details that a file may give for every item, as in Q1_time.
_PER_ITEM = set(words("score points correct time rt text feedback comment seconds"))
_KNOWN = {*_ROLES, *_NAMES, *_PERSONS, *_FILLERS}

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{0,4}:){3,7}[0-9a-f]{1,4}", re.IGNORECASE)
_MOMENT = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d? [a-z]{3,9} \d{4})([T ,].*)?",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> Role | None:
    """The role that a heading shows, or None.

    Every word must be accounted for, so that an item named CityDriving stays an item.
    """
    parts = words(name)
    letters = [word for word in parts if not word.isdigit()]
    if "".join(parts) in _COUNTS:
        return Role.COUNT
    if parts == ["time", "point"]:
        return Role.OCCASION
    if not letters or _reads_as_item(parts):
        return None
    if set(letters) <= _KNOWN:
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
    if letters[-1] == "id" and Role.GROUP in roles and _PERSONS & set(letters[-2:]):
        return Role.PRIVATE
    if letters[-1] == "level" and Role.TOTAL in roles:
        return Role.GROUP
    if role := next((role for role in _WORDS if role in roles), None):
        return role
    if _NAMES & set(letters):
        return Role.PRIVATE
    return Role.ID if _PERSONS & set(letters) else None


def role_by_values(column: Column) -> Role | None:
    """The role of a column of e-mail addresses, network addresses or dates; otherwise None."""
    values = column.sample
    if not values:
        return None
    if _mostly(_EMAIL, values):
        return Role.ACCOUNT
    if _mostly(_ADDRESS, values):
        return Role.PRIVATE
    # Dates can be the options of a history question, but then few and repeated.
    return Role.TIME if _mostly(_MOMENT, values) and (len(values) > 8 or ":" in values[0]) else None


def _mostly(pattern: re.Pattern[str], values: list[str]) -> bool:
    return 2 * sum(pattern.fullmatch(value) is not None for value in values) > len(values)


def role_of(column: Column) -> Role | None:
    """The role that a column's name and values show, or None where it could be an item."""
    role = column.role or role_by_name(column.name) or role_by_name(column.title)
    by_values, heading = role_by_values(column), words(column.name)
    # Some scanners head the letter of each sheet's version with Key.
    if heading == ["key"] and column.n_distinct <= 8 and all(len(value) == 1 for value in column.sample):
        return role or Role.VERSION
    if by_values in (Role.ACCOUNT, Role.PRIVATE) or role is None:
        return by_values
    if role is Role.ID:
        first = column.take(slice(SAMPLE))
        return Role.PRIVATE if len(telling_ids(first)) > first.n_distinct / 2 else role
    # A column Time with a few values, such as 1 and 2, numbers the occasions.
    if role is Role.TIME and heading == ["time"] and not by_values and column.n_distinct <= 4:
        return Role.OCCASION
    return role


def is_free_text(column: Column) -> bool:
    """Whether people wrote their own answers: many values, and most of them given once."""
    given = np.array([bool(value.strip()) and value not in KIND for value in column.values], dtype=bool)
    counts = column.counts[given]
    lengths = np.array([len(value.strip()) for value in column.values[given]])
    n_distinct, n_once, n_answered = len(counts), (counts == 1).sum(), counts.sum()
    if column.order or counts[lengths == 1].sum() >= n_answered / 2:
        return False
    # Where no two agree, the answers must be more than a question offers, or longer than its options.
    if n_once == n_answered:
        return n_distinct >= 7 or (n_distinct >= 3 and lengths.mean() > 80)
    if n_distinct < 10 or (lengths.max() <= 4 and n_distinct <= 300 and n_distinct < n_answered / 5):
        return False
    # Short typed answers gather on the right one and on common errors, whatever the size of the class.
    mostly_once = n_once > n_distinct / 2
    is_prose = mostly_once and lengths[counts == 1].mean() > 25
    is_scattered = counts.max() < max(3, n_answered / 10) and (mostly_once or n_distinct > 100)
    return bool(is_prose or is_scattered)


def is_numeric(column: Column) -> bool:
    """Whether all the column's filled cells seem to be numbers."""
    return all(number(value) is not None for value in column.sample)
