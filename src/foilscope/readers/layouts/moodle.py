"""Moodle's Responses report in any language: a grade, then one to three numbered columns for each slot.

A slot is a place in the quiz, which may draw a different question for each student. Its columns hold the
question's text, the response and the right answer.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.readers.draft import NOT_SHOWN, Draft, Question
from foilscope.readers.layouts.groups import find
from foilscope.readers.layouts.layout import Group, Parts
from foilscope.readers.privacy import FEW, SMALL_CLASS
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import fold, folded, natural, number, plain_typography, tidy

_GRADE = re.compile(r"\D+/ ?(\d+([.,]\d+)?)")
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")
# Where the grades are hidden, English words still tell.
_SIGNS = r"state|status|surname|lastname|emailaddress|startedon"
_HOW = "In Results > Responses, tick question text and right answer under 'Show the', and download again."

# A question as a student saw it: its stem and its options.
Shown = tuple[str, frozenset[str]]


def _slots(table: Table) -> list[Parts]:
    """The columns by their English headings, or else the families with equal numbers, in Moodle's order."""
    if table.matching(r"response\d+"):
        english = {"stem": "question#", "answer": "response#", "key": "rightanswer#"}
        patterns = {part: pattern for part, pattern in english.items() if table.numbered(pattern)}
        return [group.parts for group in find(table, patterns)]
    families: dict[str, dict[int, Column]] = defaultdict(dict)
    for column in table.columns:
        if (found := _NUMBERED.fullmatch(fold(column.name))) and len(found[1] + found[3]) > 1:
            families[f"{found[1]}#{found[3]}"][int(found[2])] = column
    largest = max(families.values(), key=len, default={})
    columns = [family for family in families.values() if family.keys() == largest.keys()]
    if not 1 <= len(columns) <= 3:
        return []
    texts = [_holds_texts(family.values()) for family in columns]
    has_texts = len(columns) == 3 or (texts[0] and not texts[-1])
    names = ["stem", "answer", "key"][not has_texts :]
    return [{part: family[n] for part, family in zip(names, columns, strict=False)} for n in sorted(largest)]


def _holds_texts(columns: Iterable[Column]) -> bool:
    """A question's text is its stem, a colon, and its options with semicolons between them."""
    cells = [cell for column in columns for cell in column.sample]
    return 2 * sum("; " in cell.partition(": ")[2] for cell in cells) > len(cells)


def _grade(table: Table) -> Column | None:
    return next((column for column in table.columns if _GRADE.fullmatch(column.name)), None)


def recognises(table: Table) -> bool:
    """By its grade, by its texts, or by its English headings. A plain table may have a column Mark/20."""
    if not (slots := _slots(table)):
        return False
    grade, has_parts = _grade(table), len(slots[0]) > 1
    if table.matching(r"response\d+") and (has_parts or table.matching(_SIGNS)[1:]):
        return True
    has_texts = _holds_texts(parts["stem"] for parts in slots if "stem" in parts)
    return has_texts or bool(grade and (has_parts or re.search(r"[.,]\d+$", grade.name)))


@lru_cache(maxsize=4096)
def clean(text: str) -> str:
    """A line break ends the stem and each option. An apostrophe keeps a sign from being read as a formula."""
    return tidy(re.sub(r"\s*[\r\n]\s*([:;] )", r"\1", re.sub(r"^'(?=[-+=@])", "", text)))


def groups(table: Table, settings: Settings) -> list[Group]:
    """The columns of each slot, with the question's text split into its stem, its options and an id."""
    slots = _slots(table)
    if not slots or any("stem" not in parts for parts in slots):
        for n, parts in enumerate(slots, 1):
            if "key" in parts and len({_as_set(clean(text)) for text in _common(parts["key"])}) > 1:
                raise InputError(f"Slot {n} holds different questions for different students. {_HOW}")
        unworded = [{"text" if part == "stem" else part: c for part, c in parts.items()} for parts in slots]
        return [Group(str(n), "", parts) for n, parts in enumerate(unworded, 1)]
    cells = [{part: column.map(clean) for part, column in parts.items()} for parts in slots]
    shown = _split(cells)
    stems = {text: stem for text, (stem, _) in shown.items()}
    options = {text: "\n".join(listed) for text, (_, listed) in shown.items()}
    splits, found = {"item": _ids(cells, shown), "stem": stems, "options": options}, []
    for n, (parts, own) in enumerate(zip(slots, cells, strict=True), 1):
        split = {part: own["stem"].recode(texts) for part, texts in splits.items()}
        found.append(Group(str(n), "", parts | split | {"text": parts["stem"]}))
    return found


def _common(column: Column) -> list[str]:
    """The texts of a column that are more than a slip in one or two rows."""
    tally = column.tally()
    return [text for text in tally if text.strip("- ") and (tally[text] > FEW or len(column) < SMALL_CLASS)]


@lru_cache(maxsize=4096)
def _as_set(answer: str) -> frozenset[str]:
    return frozenset(fold(answer).split("; ")) - {"", "-"}


def _split(cells: list[Parts]) -> dict[str, Shown]:
    """Split each text at the colon that ends its stem.

    Stems and options may hold colons too. The true split leaves the most of the answers given among the
    options, and is shared by the texts of students who saw other orders.
    """
    given: dict[str, set[str]] = defaultdict(set)
    for text, answer in _beside_texts(cells, "answer") | _beside_texts(cells, "key"):
        given[text] |= _as_set(answer)
    splits = {text: _fitting(text, answers) for text, answers in given.items() if text}
    shared = Counter(_comparable(split) for found in splits.values() for split in found)
    return {text: max(found[::-1], key=lambda s: shared[_comparable(s)]) for text, found in splits.items()}


def _beside_texts(cells: list[Parts], part: str) -> set[tuple[str, str]]:
    """The pairs of a question's text and a cell of `part` that stand in the same row and slot."""
    slots = [parts for parts in cells if part in parts]
    return {pair for s in slots for pair in zip(s["stem"].cells(), s[part].cells(), strict=True)}


def _fitting(text: str, answers: set[str]) -> list[Shown]:
    """The splits of a text at a colon that have the most of `answers` among their options."""
    fits = {}
    for colon in re.finditer(": ", text):
        if len(options := frozenset(map(str.strip, text[colon.end() :].split("; ")))) > 1:
            fits[text[: colon.start()].strip(), options] = len(answers & folded(options))
    most = max([bool(answers), *fits.values()])
    return [split for split, fit in fits.items() if fit == most] or [(text, frozenset())]


def _comparable(shown: Shown) -> Shown:
    return fold(shown[0]), frozenset(map(plain_typography, shown[1]))


def _ids(cells: list[Parts], shown: dict[str, Shown]) -> dict[str, str]:
    """An id for each text's question, which may show each student only some of its wrong options.

    Texts are one question if they have the same stem, the same right answer and mostly the same options.
    """
    rights = {text: _as_set(key) for text, key in sorted(_beside_texts(cells, "key"))}
    questions: dict[str, list[tuple[str, set[str]]]] = defaultdict(list)
    ids: dict[str, str] = {}
    for text in sorted(shown, key=lambda text: sorted(shown[text][1])):
        stem, options = _comparable(shown[text])
        for first, known in questions[stem]:
            is_variant = 2 * len(known & options) > len(options) and rights.get(text) == rights.get(first)
            if options == known or is_variant:
                known |= options
                ids[text] = ids[first]
                break
        else:
            questions[stem].append((text, set(options)))
            ids[text] = str(len(ids))
    return ids


def finish(draft: Draft, settings: Settings) -> Draft:
    """With the roles of the columns, each question's worth, and the unfinished attempts marked."""
    has_key = settings.key or settings.expect or any(question.right for question in draft.questions)
    doubts = [] if has_key else ["holds no right answers"]
    if not any(question.stem for question in draft.questions):
        doubts.append("cannot show whether a slot drew random questions")
    if doubts:
        draft = draft.noting("export", f"This export {', and '.join(doubts)}. {_HOW}")
    about, grade = draft.people, _grade(draft.people)
    # Names come first. Whatever else has no telling heading is Moodle's own record.
    roles = {c: role_of(c) or (Role.PRIVATE if n < 2 else Role.RECORD) for n, c in enumerate(about.columns)}
    questions = [_with_whole_options(question) for question in draft.questions]
    return replace(
        draft,
        questions=_with_worths(questions, grade) if grade and has_key else questions,
        people=about.with_roles(roles | ({grade: Role.GRADE} if grade else {})),
        excluded={**draft.excluded, **_unfinished(draft)},
    )


def _with_worths(questions: list[Question], grade: Column) -> list[Question]:
    """Only the total is exported, so the worths are those that reproduce it: equal, or by least squares."""
    totals = grade.numbers()
    if not (graded := ~np.isnan(totals)).any():
        return questions
    n_shown = np.sum([question.answers.where(NOT_SHOWN.__ne__) for question in questions], axis=0).max()
    top_grade = number(grade.name.partition("/")[2]) or 0
    worths = np.full(len(questions), top_grade / n_shown)
    right = np.column_stack(list(map(_is_right, questions)))[graded].astype(float)
    totals = totals[graded]
    fitted, _, rank, _ = np.linalg.lstsq(right, totals)
    fits_equal, fits = (np.allclose(right @ each, totals, atol=0.011) for each in (worths, fitted))
    if fits and not fits_equal and rank == len(questions) < len(totals) - 2:
        worths = fitted.round(2)
    columns = [Column.constant(str(worth), len(grade)) for worth in worths]
    return [replace(question, possible=column) for question, column in zip(questions, columns, strict=True)]


def _is_right(question: Question) -> Mask:
    keys = {*map(_as_set, _common(question.right))} if question.right else set()
    return question.answers.where(lambda answer: _as_set(answer) in keys)


def _unfinished(draft: Draft) -> dict[str, Mask]:
    """An open attempt has dashes for its end and its grade. Of several tries, only the last has a grade."""
    about, nobody = draft.people, np.zeros(len(draft), dtype=bool)
    n_dashes = np.sum([nobody, *(column.where({"-", "'-"}.__contains__) for column in about.columns)], axis=0)
    state = about.find("state", "status") or _grade(about)
    goes_on = ~draft.excluded["absent"] & ~state.filled if state and state.sample else nobody
    return {
        "not submitted": (n_dashes >= 2) | draft.excluded.get("not submitted", nobody),
        "further tries within an attempt": np.append(False, goes_on[:-1]),
    }


def _with_whole_options(question: Question) -> Question:
    """An option with a semicolon in it is always given whole: no part of it turns up in another answer."""
    rights = _common(question.right) if question.right else []
    given = [*question.tally, *rights]
    joined = [answer for answer in given if "; " in answer]
    several = [a for a in joined if any(_as_set(a) & _as_set(b) for b in given if fold(a) != fold(b))]
    if len({*map(_as_set, rights)}) > 1:
        return replace(question, unusable="the right answer differs between students", right=None)
    if set(several) & set(rights) or (several and not rights):
        return replace(question, is_set=True)
    pieces = {piece for answer in joined for piece in answer.split("; ") if piece not in given}
    options = (set(question.options) - pieces).union(joined)
    return replace(question, options=tuple(sorted(options, key=natural)) if question.options else ())
