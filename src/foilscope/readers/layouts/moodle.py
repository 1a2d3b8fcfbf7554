"""Moodle's Responses report in any language: a grade, then one to three numbered columns for each slot.

    Last name,First name,State,Grade/2.00,Question 1,Response 1,Right answer 1
    Lee,Ann,Finished,2.00,The unit of power is: watt; joule,watt,watt
    Roe,Bo,Finished,0.00,The unit of power is: joule; watt,-,watt

A slot is a place in the quiz, which may draw a different question for each student. Its columns hold the
question's text, the response and the right answer. The text is the stem, a colon, and the options in the
order in which that student saw them, with semicolons between them. The report has no ids and no points for
the questions, so both are worked out here.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Naming, Question
from foilscope.readers.layouts.description import FileLayout, Parts, QuestionColumns
from foilscope.readers.layouts.exports import read_column_groups
from foilscope.readers.layouts.wide import numbered_series
from foilscope.readers.privacy import FEW, SMALL_CLASS
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import fold, folded, natural_order, parse_number, plain_typography, tidy

# How far a grade may be from the sum of its questions' worths, since Moodle rounds it to two decimals.
_ROUNDING = 0.011
# Worths are fitted only where there are so many more grades than questions, since fewer could fit by chance.
_SPARE_GRADES = 3

# A heading such as Grade/10.00.
_GRADE_HEADING = re.compile(r"\D+/ ?(\d+([.,]\d+)?)")
_ENGLISH_PARTS = {"question": "stem", "response": "answer", "rightanswer": "key"}
_ENGLISH_PERSON_HEADINGS = r"state|status|surname|lastname|emailaddress|startedon"
_DOWNLOAD_AGAIN = (
    "In Results > Responses, tick question text and right answer under 'Show the', and download again."
)


class _Wording(NamedTuple):
    """A question as a student saw it, but for the order of its options."""

    stem: str
    options: frozenset[str]

    def comparable(self) -> "_Wording":
        """Return the wording in a form in which slight differences of spelling vanish."""
        return _Wording(fold(self.stem), frozenset(map(plain_typography, self.options)))


# Finding the slots.


def _is_moodle(table: Table) -> bool:
    """Return whether the table's question texts, its English headings or its grade show it to be Moodle's."""
    series = _series_by_part(table)
    if "stem" in series and _holds_question_texts(series["stem"].values()):
        return True
    has_several_parts = len(series) > 1
    has_english_people = len(table.matching(_ENGLISH_PERSON_HEADINGS)) > 1
    if table.matching(r"response\d+") and (has_several_parts or has_english_people):
        return True
    grades = _grade_column(table)
    if not series or grades is None:
        return False
    # A plain table may have a column Mark/20, but Moodle writes the decimals.
    return has_several_parts or bool(re.search(r"[.,]\d+$", grades.name))


def _grade_column(table: Table) -> Column | None:
    return next((column for column in table.columns if _GRADE_HEADING.fullmatch(column.name)), None)


def _series_by_part(table: Table) -> dict[str, dict[int, Column]]:
    """Return part -> slot -> column, going by the English headings or else by the order of the columns."""
    series = numbered_series(table.columns)
    if ("response", "") in series:
        return {part: series[word, ""] for word, part in _ENGLISH_PARTS.items() if (word, "") in series}

    # In any language, the parts are the longest series that are headed by a word, and not a mere Q.
    worded = [columns for (before, after), columns in series.items() if len(before + after) > 1]
    slots = max(worded, key=len, default={}).keys()
    longest = [columns for columns in worded if columns.keys() == slots]
    if len(longest) > 3:
        return {}
    # The parts always come in this order, but the texts and the right answers may each be absent.
    are_texts = [_holds_question_texts(columns.values()) for columns in longest]
    starts_with_texts = len(longest) == 3 or are_texts == [True, False]
    parts = ["stem", "answer", "key"] if starts_with_texts else ["answer", "key"]
    return dict(zip(parts, longest, strict=False))


def _holds_question_texts(columns: Iterable[Column]) -> bool:
    """Return whether most of the columns' values have a colon, and semicolons after it."""
    cells = [cell for column in columns for cell in column.sample]
    n_with_options = sum("; " in cell.partition(": ")[2] for cell in cells)
    return n_with_options > len(cells) / 2


@lru_cache(maxsize=4096)
def _clean(cell: str) -> str:
    """Return a cell without the line breaks that end its stem and options, or a guarding apostrophe."""
    # The apostrophe keeps a spreadsheet from reading a sign as the start of a formula.
    cell = re.sub(r"^'(?=[-+=@])", "", cell)
    return tidy(re.sub(r"\s*[\r\n]\s*([:;] )", r"\1", cell))


@lru_cache(maxsize=4096)
def _options_in(answer: str) -> frozenset[str]:
    """Return the folded options that an answer consists of. A dash is a blank."""
    return frozenset(fold(answer).split("; ")) - {"", "-"}


def _usual_texts(column: Column) -> list[str]:
    """Return a column's texts without the blanks, and without those that only a damaged row or two have."""
    least = 1 if len(column) < SMALL_CLASS else FEW + 1
    return [text for text, count in column.tally().items() if text.strip("- ") and count >= least]


# Telling the questions apart.


def _moodle_groups(table: Table, settings: Settings) -> list[QuestionColumns]:
    """Return the columns of each slot, with the question's text split into a stem, options and an id."""
    series = _series_by_part(table)
    slots: list[Parts] = []
    for number in sorted(series.get("answer", ())):
        slots.append({part: columns[number] for part, columns in series.items() if number in columns})
    if any("stem" not in parts for parts in slots):
        return [_slot_without_texts(number, parts) for number, parts in enumerate(slots, 1)]

    cleaned_slots = [{part: column.map(_clean) for part, column in parts.items()} for parts in slots]
    wordings = _split_texts(cleaned_slots)
    ids = _question_ids(cleaned_slots, wordings)
    stems = {text: wording.stem for text, wording in wordings.items()}
    options = {text: "\n".join(wording.options) for text, wording in wordings.items()}

    groups = []
    for number, (parts, cleaned) in enumerate(zip(slots, cleaned_slots, strict=True), 1):
        texts = cleaned["stem"]
        # The whole text stays a part, so that its column is not taken for one on people.
        parts["text"] = parts["stem"]
        parts["item"] = texts.recode(ids)
        parts["stem"] = texts.recode(stems)
        parts["options"] = texts.recode(options)
        groups.append(QuestionColumns(str(number), "", parts))
    return groups


def _slot_without_texts(number: int, parts: Parts) -> QuestionColumns:
    """Return a slot as one question, and refuse it if its right answers show that it holds several."""
    keys = _usual_texts(parts["key"]) if "key" in parts else []
    if len({_options_in(_clean(key)) for key in keys}) > 1:
        raise InputError(f"Slot {number} holds different questions for different students. {_DOWNLOAD_AGAIN}")
    # Texts that only some slots have are set aside.
    if "stem" in parts:
        parts["text"] = parts.pop("stem")
    return QuestionColumns(str(number), "", parts)


def _texts_with(slots: list[Parts], part: str) -> set[tuple[str, str]]:
    """Return the pairs of a question's text and a cell of `part` that stand in the same row and slot."""
    pairs: set[tuple[str, str]] = set()
    for parts in slots:
        if part in parts:
            pairs.update(zip(parts["stem"].cells(), parts[part].cells(), strict=True))
    return pairs


def _split_texts(slots: list[Parts]) -> dict[str, _Wording]:
    """Return each question text split at the colon that ends its stem.

    Stems and options may hold colons too. The true split leaves the most of the answers given among the
    options, and is shared by the texts of students who saw the options in other orders.
    """
    answers_to: dict[str, set[str]] = defaultdict(set)
    for text, answer in _texts_with(slots, "answer") | _texts_with(slots, "key"):
        if text:
            answers_to[text] |= _options_in(answer)
    candidates = {text: _best_splits(text, answers) for text, answers in answers_to.items()}

    n_texts = Counter(split.comparable() for splits in candidates.values() for split in splits)
    wordings = {}
    for text, splits in candidates.items():
        # Of splits that are equally widely shared, the one at the last colon wins.
        wordings[text] = max(reversed(splits), key=lambda split: n_texts[split.comparable()])
    return wordings


def _best_splits(text: str, answers: set[str]) -> list[_Wording]:
    """Return the splits of a text with the most `answers` among their options, or else the whole text."""
    n_answers_found = {}
    for colon in re.finditer(": ", text):
        stem = text[: colon.start()].strip()
        options = frozenset(map(str.strip, text[colon.end() :].split("; ")))
        if len(options) > 1:
            n_answers_found[_Wording(stem, options)] = len(answers & folded(options))

    most_found = max(n_answers_found.values(), default=0)
    if not n_answers_found or (answers and most_found == 0):
        return [_Wording(text, frozenset())]
    return [split for split, n_found in n_answers_found.items() if n_found == most_found]


def _question_ids(slots: list[Parts], wordings: dict[str, _Wording]) -> dict[str, str]:
    """Return an id for each text's question, which may show each student only some of its wrong options.

    Texts are one question if they have the same stem, the same right answer and mostly the same options.
    """
    keys = {text: _options_in(key) for text, key in sorted(_texts_with(slots, "key"))}
    # Stem -> the first text of each question with that stem -> all the options seen on that question.
    questions: dict[str, dict[str, set[str]]] = defaultdict(dict)
    ids: dict[str, str] = {}
    for text in sorted(wordings, key=lambda text: sorted(wordings[text].options)):
        stem, options = wordings[text].comparable()
        for first_text, seen_options in questions[stem].items():
            shares_most_options = len(seen_options & options) > len(options) / 2
            if options == seen_options or (shares_most_options and keys.get(text) == keys.get(first_text)):
                seen_options |= options
                ids[text] = ids[first_text]
                break
        else:
            questions[stem][text] = set(options)
            ids[text] = str(len(ids))
    return ids


# Finishing the draft.


def _finish_moodle(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with the roles of its columns, each question's worth, and unfinished attempts."""
    has_key = settings.key or settings.expect or any(question.stated_keys for question in draft.questions)
    shortcomings = []
    if not has_key:
        shortcomings.append("holds no right answers")
    if not any(question.stem for question in draft.questions):
        shortcomings.append("cannot show whether a slot drew random questions")
    if shortcomings:
        draft = draft.with_note("export", f"This export {', and '.join(shortcomings)}. {_DOWNLOAD_AGAIN}")

    # Headings in another language tell nothing, but the two names come first and the rest are records.
    roles = {}
    for position, column in enumerate(draft.people.columns):
        roles[column] = role_of(column) or (Role.PRIVATE if position < 2 else Role.RECORD)
    questions = [_with_semicolons_settled(question) for question in draft.questions]
    if grades := _grade_column(draft.people):
        roles[grades] = Role.GRADE
        if has_key:
            questions = _with_worths(questions, grades)
    excluded = {**draft.excluded, **_unfinished_rows(draft)}
    return replace(draft, questions=questions, people=draft.people.with_roles(roles), excluded=excluded)


def _with_semicolons_settled(question: Question) -> Question:
    """Settle whether a semicolon in the question's answers joins several options, or is inside one.

    An option with a semicolon is always given whole. If a piece also turns up in another answer, the question
    is a select-all question. Otherwise the pieces, which were listed as options, are put together again.
    """
    keys = _usual_texts(question.stated_keys) if question.stated_keys else []
    if len(set(map(_options_in, keys))) > 1:
        return replace(question, unusable="the right answer differs between students", stated_keys=None)

    answers = [*question.tally, *keys]
    with_semicolon = [answer for answer in answers if "; " in answer]
    combinations = set()
    for answer in with_semicolon:
        other_answers = [other for other in answers if fold(other) != fold(answer)]
        if any(_options_in(answer) & _options_in(other) for other in other_answers):
            combinations.add(answer)
    if combinations and (not keys or combinations.intersection(keys)):
        return replace(question, is_select_all=True)

    if not question.options:
        return question
    fragments = {piece for answer in with_semicolon for piece in answer.split("; ")} - set(answers)
    options = (set(question.options) - fragments).union(with_semicolon)
    return replace(question, options=tuple(sorted(options, key=natural_order)))


def _with_worths(questions: list[Question], grades: Column) -> list[Question]:
    """Return the questions with the worths w that reproduce the `grades`.

        grade_p = sum_q is_right_pq w_q        for each person p, over the questions q

    Equal worths are tried first, and then the least-squares solution. If neither fits, they stay equal.
    """
    totals = grades.numbers()
    n_shown = np.sum([question.shown for question in questions], axis=0)
    # The row of averages has a grade but no questions, and its label is known only in English.
    is_graded = ~np.isnan(totals) & (n_shown > 0)
    if not is_graded.any():
        return questions
    totals = totals[is_graded]
    is_right = np.column_stack([_is_right(question) for question in questions])[is_graded].astype(float)

    n_slots = n_shown.max()
    top_grade = parse_number(grades.name.partition("/")[2]) or 0
    worths = np.full(len(questions), top_grade / n_slots)
    if not np.allclose(is_right @ worths, totals, atol=_ROUNDING):
        fitted, _, rank, _ = np.linalg.lstsq(is_right, totals)
        is_determined = rank == len(questions) and len(totals) >= len(questions) + _SPARE_GRADES
        if is_determined and np.allclose(is_right @ fitted, totals, atol=_ROUNDING):
            worths = fitted.round(2)
    return [question.with_worth(worth) for question, worth in zip(questions, worths, strict=True)]


def _is_right(question: Question) -> Mask:
    keys = set(map(_options_in, _usual_texts(question.stated_keys))) if question.stated_keys else set()
    return question.answers.where(lambda answer: _options_in(answer) in keys)


def _unfinished_rows(draft: Draft) -> dict[str, Mask]:
    """Return the rows that are open attempts or further tries, by the reason, in any language."""
    people = draft.people
    # An open attempt has dashes for its end and its grade.
    n_dashes = np.zeros(len(draft), dtype=int)
    for column in people.columns:
        n_dashes += column.among(["-", "'-"])
    is_open = (n_dashes >= 2) | draft.excluded.get("not submitted", False)

    # Of several tries only the last has a state or a grade, so the row after one without is a further try.
    is_further_try = np.zeros(len(draft), dtype=bool)
    states = people.find("state", "status") or _grade_column(people)
    if states and states.sample:
        goes_on = ~states.filled & ~draft.excluded["absent"]
        is_further_try[1:] = goes_on[:-1]
    return {"not submitted": is_open, "further tries within an attempt": is_further_try}


MOODLE = FileLayout(
    "moodle",
    read_column_groups,
    signs=_is_moodle,
    find_groups=_moodle_groups,
    excluded={"not submitted": ("state|status", "in progress|overdue|never submitted|not started")},
    blank="'?-",
    clean=_clean,
    is_named_by_stem=True,
    naming=Naming.NUMBERS,
    joiner="; ",
    attempt_order="oldest first",
    finish=_finish_moodle,
)
