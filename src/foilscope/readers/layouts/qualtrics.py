"""Qualtrics: rows of names, question texts and import ids above a wide table."""

import re
from collections import Counter
from dataclasses import replace

from foilscope.readers.draft import MARK, NOT_SHOWN, Draft, Question
from foilscope.readers.roles import role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import fold, made_distinct, number
from foilscope.responses import Missing

# The endings of the columns on display order, timing and the browser.
_RECORD = re.compile(
    r"_(do(_|$)|(first|last|page)[ _]|click[ _]count|browser$|version$|os$|operating|resolution$)"
)


def _n_header_rows(table: Table) -> int:
    """How many rows below the names still describe the columns."""
    rows = [fold(" ".join(table.row(row))) for row in range(min(2, len(table)))]
    with_ids = [n for n, row in enumerate(rows, 1) if "importid" in row]
    is_titled = {"startdate", "responseid"} <= set(table.squashed) and "start date" in rows[0]
    is_legacy = "v1" in table.squashed and "responseid" in rows[0]
    return with_ids[0] if with_ids else int(is_titled or is_legacy)


def recognises(table: Table) -> bool:
    """Whether the rows below the names describe the columns as Qualtrics does."""
    return _n_header_rows(table) > 0


def prepare(table: Table) -> Table:
    """The table without its further header rows, whose texts and import ids give titles and roles.

    The legacy export calls its first ten columns V1 to V10, and names them in the row of texts.
    """
    header = [table.row(row) for row in range(_n_header_rows(table))]
    nothing = [""] * len(table.columns)
    titles = header[0] if header and "importid" not in fold("".join(header[0])) else nothing
    # Where questions have ids of the usual kind, the other columns are embedded data.
    ids = header[-1] if header and '"qid' in fold("".join(header[-1])) else nothing
    is_legacy = "ResponseID" in titles
    pairs = zip(table.names, titles, strict=True)
    names = [title if is_legacy and re.fullmatch(r"V\d+", name) else name for name, title in pairs]
    body = table.take(slice(len(header), None))
    described = zip(body.columns, made_distinct(names), titles, ids, strict=True)
    columns = [replace(c, name=name, title=text, role=_role(c, fold(id))) for c, name, text, id in described]
    return replace(body, columns=columns)


def _role(column: Column, import_id: str) -> Role | None:
    source = found[1] if (found := re.search(r'"importid": ?"([^"]*)"', import_id)) else ""
    if source and not re.match(r"(\d+_)?qid", source):
        return role_of(column) or Role.OTHER
    # A question that is all text entry has typed answers; the box beside an option is no item.
    if re.search(r"_text$", fold(column.name)) or re.search(r"_\d+_text$", source):
        return Role.TEXT
    return Role.RECORD if _RECORD.search(fold(column.name)) or _RECORD.search(source) else None


def finish(draft: Draft, settings: Settings) -> Draft:
    """With skipped, unseen and unreached questions told apart."""
    keys = {label for entry in settings.key for label in entry.labels}
    keys |= {label for item in settings.expect for label in item.options}
    return _with_unfinished(draft if settings.missing else _with_skips(draft, keys))


def _with_skips(draft: Draft, keys: set[str]) -> Draft:
    """The exporter may choose any number for seen but unanswered. Empty cells were then never seen."""
    strays = {question: _stray_numbers(question) - keys for question in draft.questions}
    uses = Counter(label for found in strays.values() for label in found)
    # An option such as 0 is chosen by many on a few items, and a skip by few or on most items.
    popular = {c for q, found in strays.items() for c in found if q.tally[c] > q.n_answered / 5}
    spread = [label for label, n in uses.items() if n > (len(strays) / 2 if label in popular else 1)]
    codes = {*spread, *(label for label in uses if re.fullmatch(r"-?99+", label))}
    if len(codes) != 1:
        return draft
    questions = [q.recode({"": NOT_SHOWN} | dict.fromkeys(found & codes, "")) for q, found in strays.items()]
    message = f"Read {codes.pop()} as seen but left blank, and empty cells as not shown."
    return draft.having(questions).noting("missing_codes", message)


def _stray_numbers(question: Question) -> set[str]:
    """The one number among words, or numbers that are no recode values, which count up from 1."""
    numbers = {label: value for label in question.tally if (value := number(label)) is not None}
    if len(numbers) == 1 and len(question.tally) > 1:
        return set(numbers)
    stray = {label for label, value in numbers.items() if value < 0 or value >= 50}
    are_quantities = any(0 < value < 1 or 12 < value < 50 for value in numbers.values())
    return stray if len(stray) == 1 and not are_quantities else set()


def _with_unfinished(draft: Draft) -> Draft:
    """In a response that was not finished, the empty cells at the end were not reached."""
    finished = draft.people.find("finished")
    if finished is None:
        return draft
    stopped = finished.where(lambda cell: fold(cell) in ("0", "false"))
    questions = []
    for question in reversed(draft.questions):
        stopped = stopped & question.answers.where(lambda cell: cell.strip() in ("", NOT_SHOWN))
        questions.append(replace(question, answers=question.answers.put(stopped, MARK[Missing.NOT_REACHED])))
    return draft.having(reversed(questions))
