"""What a column holds, judged from its heading and its values alone.

A column to which nothing here gives a role may be an item. `layouts/wide.py` then compares it with the
others.
"""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from foilscope.readers.draft import MISSING_KIND, Question
from foilscope.readers.privacy import revealing_ids
from foilscope.readers.table import IDENTIFYING_ROLES, NAMING_ROLES, SAMPLE_SIZE, Column, Role
from foilscope.readers.text import squash, words

# The most versions that a test is taken to have, where only the values suggest a column of versions.
MOST_VERSIONS = 8
# A column headed Time with at most so many values, such as 1 and 2, numbers the occasions.
_MOST_OCCASIONS = 4
# Up to so many different dates can be the options of a history question.
_MOST_DATES_AS_OPTIONS = 8
# A heading of more words than this is a question, whatever word it ends in.
_MOST_WORDS_IN_LABEL = 3
# A name is on at most so many rows on average, one for each attempt or sitting.
_MOST_ROWS_PER_NAME = 3

# Questions in words seldom offer more options than this.
MOST_OPTIONS_OFFERED = 6
# Answers that all differ and are longer than this, in characters on average, are essays even if few.
_ESSAY_LENGTH = 80
# Answers that were given once and are longer than this, on average, are prose and no short answers.
_PROSE_LENGTH = 25
# Where some people agree, it takes so many different answers to show free text.
_FEWEST_FREE_ANSWERS = 10
# Answers of up to so many characters, such as numbers, are codes if each is shared by `_CODE_USERS` people.
_LONGEST_CODE = 4
_CODE_USERS = 5
# Short answers to an item gather on the right one or a common error, which then has this share or more.
_LEAST_MODAL_SHARE = 0.1
# More different answers than this are scattered even if most of them recur.
_MANY_ANSWERS = 100

# The words of each role, in order of precedence: a course id is a group, and a student id is an id.
_ROLE_WORDS = {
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
_ROLE_BY_WORD = {word: role for role, text in _ROLE_WORDS.items() for word in text.split()}
_NAME_WORDS = set(words("name names nombre nom nome naam navn namn first last"))
_PERSON_WORDS = set(
    words("student person participant candidate examinee respondent subject learner pupil user case")
)
# Words that say nothing of what a column holds.
_FILLER_WORDS = set(
    words("""what which is are s your you the of in on at a please enter select e sis full given
    family middle start end taken test exam key custom external response raw final overall earned possible n
    q item question pre post""")
)
_KNOWN_WORDS = {*_ROLE_BY_WORD, *_NAME_WORDS, *_PERSON_WORDS, *_FILLER_WORDS}
# These say what a column is whatever comes before them, as in FCI_total or parent_email.
_DECISIVE_ENDINGS = set(
    words("total score points percent id email ip name surname latitude longitude timestamp version booklet")
)
# Details that a file may give for every item, as in Q1_time.
_ITEM_DETAILS = set(words("score points correct time rt text feedback comment seconds"))
# The words for the number of people with each pattern of answers, which mean that only as a whole heading.
_COUNT_WORDS = words("freq frequency frequencies count counts n observed ncases npeople")
_ROLE_BY_WHOLE_HEADING = _ROLE_BY_WORD | dict.fromkeys(_COUNT_WORDS, Role.COUNT)
# The words for a place of teaching, which may number its students by itself.
_TEACHERS = set(words("teacher instructor"))
_TEACHING_UNITS = set(
    words(
        "college university institution school campus site course class classroom section klasse kurs curso"
    )
)
# The words for a period of teaching, in which the numbering may start again.
_TERMS = set(words("term semester year cohort"))

_YOUR_NAME = re.compile(r"\byour ((?:\w+ ){0,3}?(?:sur)?name)\b")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_NETWORK_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{0,4}:){3,7}[0-9a-f]{1,4}", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d? [a-z]{3,9} \d{4})([T ,].*)?",
    re.IGNORECASE,
)


def role_of(column: Column) -> Role | None:
    """Return the role that a column's heading and values show, or None where it could be an item."""
    by_name = column.role or role_by_name(column.name) or role_by_name(column.title)
    by_values = _role_by_values(column)
    heading = words(column.name)

    # Some scanners head the letter of each sheet's version with Key.
    if heading == ["key"] and column.n_distinct <= MOST_VERSIONS and column.has_single_characters:
        return by_name or Role.VERSION
    if by_name is None and _holds_names_asked_for(column):
        by_name = Role.PRIVATE
    # Addresses are private under any heading.
    if by_name is None or by_values in NAMING_ROLES:
        return by_values
    if by_name is Role.ID:
        first_ids = column.take(slice(SAMPLE_SIZE))
        are_names = len(revealing_ids(first_ids)) > first_ids.n_distinct / 2
        return Role.PRIVATE if are_names else Role.ID
    is_bare_time = by_name is Role.TIME and heading == ["time"] and not by_values
    if is_bare_time and column.n_distinct <= _MOST_OCCASIONS:
        return Role.OCCASION
    return by_name


def identifying_role(question: Question) -> Role | None:
    """Return the role of a `question` that asks who the person is, such as for their name; otherwise None."""
    role = role_of(replace(question.answers, name=question.stem))
    return role if role in IDENTIFYING_ROLES else None


def name_asked_for(heading: str) -> str:
    """Return `fullname` for a heading such as "Please type your full name", and "" if it asks for no name."""
    match = _YOUR_NAME.search(" ".join(words(heading)))
    return squash(match[1]) if match else ""


def _holds_names_asked_for(column: Column) -> bool:
    """Return whether a column asks for a name and got many, unlike a rating of "People forget your name"."""
    if not name_asked_for(column.name) and not name_asked_for(column.title):
        return False
    return column.n_distinct >= column.filled.sum() / _MOST_ROWS_PER_NAME and not column.has_single_characters


def is_teaching_unit(column: Column) -> bool:
    """Return whether a column on people names their college, course, teacher or the like."""
    if column.role is Role.PRIVATE:
        return not _TEACHERS.isdisjoint(words(column.name))
    return column.role is Role.GROUP and not _TEACHING_UNITS.isdisjoint(words(column.name))


def is_term(column: Column) -> bool:
    """Return whether a column on people names the term or the year in which they took the course."""
    return column.role is Role.GROUP and not _TERMS.isdisjoint(words(column.name))


@lru_cache(maxsize=4096)
def role_by_name(heading: str) -> Role | None:
    """Return the role that a heading shows, or None.

    As a rule every word must be accounted for, so that an item named CityDriving stays an item.
    """
    parts = words(heading)
    heading_words = [part for part in parts if not part.isdigit()]
    # A known word may be written as two, as in Time point or User name.
    if role := _ROLE_BY_WHOLE_HEADING.get("".join(parts)):
        return role
    if not heading_words or _reads_as_item(parts):
        return None

    if _KNOWN_WORDS.issuperset(heading_words):
        role = _role_of_words(heading_words)
        # Race1 or State1 is more often the first of several items than background. "Unnamed: 0" is not.
        is_numbered = parts[-1].isdigit() and heading_words != ["unnamed"]
        if is_numbered and role in (Role.GROUP, Role.RECORD, Role.ID):
            return None
        return role
    # The Item Response Warehouse starts the name of every covariate with cov.
    if heading_words[0] == "cov":
        return Role.GROUP
    has_number = len(heading_words) < len(parts)
    is_item_detail = has_number and parts[-1] in _ITEM_DETAILS
    if len(parts) <= _MOST_WORDS_IN_LABEL and (parts[-1] in _DECISIVE_ENDINGS or is_item_detail):
        return _role_of_words(parts[-1:])
    return None


def _reads_as_item(parts: list[str]) -> bool:
    """Return whether a heading is an item's whatever its words, as `Which is correct?` and `Wave1_Q3` are."""
    is_question = bool({"what", "which", "the"}.intersection(parts))
    is_about_person = bool({"your", "you"}.intersection(parts))
    if is_question and not is_about_person:
        return True
    ends_in_item = len(parts) > 2 and parts[-1].isdigit() and parts[-2] in ("q", "item", "question")
    # Score_Q3 is a detail of an item, but Text1_Q3 is a question on a reading passage.
    return ends_in_item and parts[0] not in _ITEM_DETAILS - {"text"}


def _role_of_words(heading_words: list[str]) -> Role | None:
    """Return the role of a heading all of whose words are known."""
    roles = {_ROLE_BY_WORD.get(word) for word in heading_words}
    last_word = heading_words[-1]

    # A name is a person's, unless it is that of a section or the like.
    if "name" in heading_words and not roles & {Role.GROUP, Role.VERSION, Role.OCCASION}:
        return Role.PRIVATE
    # A course_student_id is that student's number in the real world.
    if last_word == "id" and Role.GROUP in roles and _PERSON_WORDS.intersection(heading_words[-2:]):
        return Role.PRIVATE
    # A grade level is a year of school, and no score.
    if last_word == "level" and Role.TOTAL in roles:
        return Role.GROUP

    for role in _ROLE_WORDS:
        if role in roles:
            return role
    if _NAME_WORDS.intersection(heading_words):
        return Role.PRIVATE
    return Role.ID if _PERSON_WORDS.intersection(heading_words) else None


def _role_by_values(column: Column) -> Role | None:
    """Return the role of a column of e-mail addresses, network addresses or dates; otherwise None."""
    values = column.sample
    if _most_match(_EMAIL, values):
        return Role.ACCOUNT
    if _most_match(_NETWORK_ADDRESS, values):
        return Role.PRIVATE
    if _most_match(_DATE, values):
        has_time_of_day = ":" in values[0]
        if has_time_of_day or len(values) > _MOST_DATES_AS_OPTIONS:
            return Role.TIME
    return None


def _most_match(pattern: re.Pattern[str], values: list[str]) -> bool:
    n_matching = sum(pattern.fullmatch(value) is not None for value in values)
    return n_matching > len(values) / 2


def is_free_text(column: Column) -> bool:
    """Return whether people wrote their own words in a column, so that hardly any two agree."""
    is_answer = np.array([bool(text.strip()) and text not in MISSING_KIND for text in column.values], bool)
    counts = column.counts[is_answer]
    lengths = np.array([len(text.strip()) for text in column.values[is_answer]])
    n_distinct = len(counts)
    n_answers = counts.sum()
    given_once = counts == 1

    is_lettered = counts[lengths == 1].sum() >= n_answers / 2
    if column.order or is_lettered:
        return False
    # Where no two agree, the answers must be more than a question offers, or longer than its options.
    if given_once.all():
        are_essays = n_distinct >= 3 and lengths.mean() > _ESSAY_LENGTH
        return bool(n_distinct > MOST_OPTIONS_OFFERED or are_essays)

    if n_distinct < _FEWEST_FREE_ANSWERS:
        return False
    are_widely_shared = n_distinct <= SAMPLE_SIZE and n_distinct < n_answers / _CODE_USERS
    if are_widely_shared and lengths.max() <= _LONGEST_CODE:
        return False

    mostly_once = given_once.sum() > n_distinct / 2
    if mostly_once and lengths[given_once].mean() > _PROSE_LENGTH:
        return True
    has_common_answer = counts.max() >= 3 and counts.max() / n_answers >= _LEAST_MODAL_SHARE
    return bool(not has_common_answer and (mostly_once or n_distinct > _MANY_ANSWERS))
