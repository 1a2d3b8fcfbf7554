"""Moodle's Responses report in any language: a grade, then one to three numbered columns for each slot."""

import re
from collections import Counter, defaultdict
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
from foilscope.readers.text import fold, level, natural, number, tidy

_GRADE = re.compile(r"\D+/ ?(\d+[.,]\d+)")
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
    # A question's text is its stem, a colon and its options.
    colons = [
        np.mean([0, *(": " in cell for c in family.values() for cell in c.sample)]) for family in columns
    ]
    has_texts = len(columns) == 3 or colons[0] > 0.5 > colons[-1]
    names = ["stem", "answer", "key"][not has_texts :]
    return [{part: family[n] for part, family in zip(names, columns, strict=False)} for n in sorted(largest)]


def _grade(table: Table) -> Column | None:
    return next((column for column in table.columns if _GRADE.fullmatch(column.name)), None)


def recognises(table: Table) -> bool:
    in_english = table.matching(r"response\d+") and (
        table.matching(r"(question|rightanswer)\d+") or table.matching(_SIGNS)[1:]
    )
    return bool((in_english or _grade(table)) and _slots(table))


@lru_cache(maxsize=4096)
def clean(text: str) -> str:
    """A line break ends the stem and each option. An apostrophe keeps a sign from being read as a formula."""
    return tidy(re.sub(r"\s*[\r\n]\s*([:;] )", r"\1", re.sub(r"^'(?=[-+=@])", "", text)))


def groups(table: Table, settings: Settings) -> list[Group]:
    """With each text split into the question's name and its options."""
    slots = _slots(table)
    if not slots or "stem" not in slots[0]:
        for n, parts in enumerate(slots, 1):
            if "key" in parts and len({_as_set(clean(text)) for text in _common(parts["key"])}) > 1:
                raise InputError(f"Slot {n} holds different questions for different students. {_HOW}")
        return [Group(str(n), "", parts) for n, parts in enumerate(slots, 1)]
    cells = [{part: column.map(clean) for part, column in parts.items()} for parts in slots]
    shown = _split(cells)
    ids, found = _ids(cells, shown), []
    stems = {text: stem for text, (stem, _) in shown.items()}
    options = {text: "\n".join(listed) for text, (_, listed) in shown.items()}
    for n, (parts, own) in enumerate(zip(slots, cells, strict=True), 1):
        split = {
            part: own["stem"].recode(texts)
            for part, texts in (("item", ids), ("stem", stems), ("options", options))
        }
        found.append(Group(str(n), "", parts | split | {"text": parts["stem"]}))
    return found


def _common(column: Column) -> list[str]:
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
    for parts in cells:
        for part in {"answer", "key"} & set(parts):
            for text, answer in set(zip(parts["stem"].cells(), parts[part].cells(), strict=True)):
                given[text] |= _as_set(answer)
    splits: dict[str, list[Shown]] = {}
    for text in filter(None, given):
        pairs = [(text[: at.start()].strip(), text[at.end() :].split("; ")) for at in re.finditer(": ", text)]
        fits = {
            (stem, frozenset(map(str.strip, options))): len(given[text] & {*map(fold, options)})
            for stem, options in pairs
            if len(options) > 1
        }
        most = max(fits.values(), default=0)
        splits[text] = [split for split, fit in fits.items() if fit == most >= bool(given[text])] or [
            (text, frozenset())
        ]
    shared = Counter(_levelled(split) for found in splits.values() for split in found)
    return {
        text: max(reversed(found), key=lambda split: shared[_levelled(split)])
        for text, found in splits.items()
    }


def _levelled(shown: Shown) -> Shown:
    return fold(shown[0]), frozenset(map(level, shown[1]))


def _ids(cells: list[Parts], shown: dict[str, Shown]) -> dict[str, str]:
    """An id for each text's question, which may show each student only some of its wrong options.

    Texts are one question if they have the same stem, the same right answer and mostly the same options.
    """
    rights: dict[str, frozenset[str]] = {}
    for parts in (parts for parts in cells if "key" in parts):
        rights |= {
            text: _as_set(key) for text, key in zip(parts["stem"].cells(), parts["key"].cells(), strict=True)
        }
    questions: dict[str, list[tuple[str, set[str]]]] = defaultdict(list)
    ids: dict[str, str] = {}
    for text in sorted(shown, key=lambda text: sorted(shown[text][1])):
        stem, options = _levelled(shown[text])
        for first, known in questions[stem]:
            if options == known or (
                2 * len(known & options) > len(options) and rights.get(text) == rights.get(first)
            ):
                known |= options
                ids[text] = ids[first]
                break
        else:
            questions[stem].append((text, set(options)))
            ids[text] = str(len(ids))
    return ids


def finish(draft: Draft, settings: Settings) -> Draft:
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
    worths = np.full(len(questions), (number(_GRADE.findall(grade.name)[0]) or 0) / n_shown)
    keys = [{*map(_as_set, _common(q.right))} if q.right else set() for q in questions]
    rows = [
        q.answers.where({a for a in q.tally if _as_set(a) in key}.__contains__)
        for q, key in zip(questions, keys, strict=True)
    ]
    right, totals = np.column_stack(rows)[graded].astype(float), totals[graded]
    fitted, _, rank, _ = np.linalg.lstsq(right, totals)
    fits_equal, fits = (np.allclose(right @ each, totals, atol=0.011) for each in (worths, fitted))
    if fits and not fits_equal and rank == len(questions) < len(totals) - 2:
        worths = fitted.round(2)
    return [
        replace(q, possible=Column.constant(str(w), len(grade)))
        for q, w in zip(questions, worths, strict=True)
    ]


def _unfinished(draft: Draft) -> dict[str, Mask]:
    """An open attempt has dashes for its end and its grade. Of several tries, only the last has a grade."""
    about, nobody = draft.people, np.zeros(len(draft), dtype=bool)
    dashes = sum((column.where({"-", "'-"}.__contains__) for column in about.columns), 0 * nobody)
    state = about.find("state", "status") or _grade(about)
    goes_on = ~draft.excluded["absent"] & ~state.filled if state and state.sample else nobody
    return {
        "not submitted": (dashes >= 2) | draft.excluded.get("not submitted", nobody),
        "further tries within an attempt": np.append(False, goes_on[:-1]),
    }


def _with_whole_options(question: Question) -> Question:
    """An option with a semicolon in it is always given whole: no part of it turns up in another answer."""
    rights = _common(question.right) if question.right else []
    given = [*question.tally, *rights]
    joined = [answer for answer in given if "; " in answer]
    several = [
        a for a in joined if any(_as_set(a) & _as_set(other) for other in given if fold(other) != fold(a))
    ]
    if len({*map(_as_set, rights)}) > 1:
        return replace(question, unusable="the right answer differs between students", right=None)
    if set(several) & set(rights) or (several and not rights):
        return replace(question, is_set=True)
    whole = {answer: answer.split("; ") for answer in joined}
    rest = set(question.options) - {
        piece for pieces in whole.values() for piece in pieces if piece not in given
    }
    return replace(question, options=tuple(sorted({*rest, *whole}, key=natural)) if question.options else ())
