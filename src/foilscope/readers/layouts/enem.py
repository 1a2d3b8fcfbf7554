"""Brazil's ENEM microdata: for each area a booklet, a string of answers and that booklet's key."""

from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MARK, NOT_SHOWN, Draft
from foilscope.readers.layouts.layout import Group
from foilscope.readers.layouts.strings import characters
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import named
from foilscope.responses import Missing

ROLES = {
    Role.RECORD: ".*",
    Role.ID: "nuinscricao|nusequencial",
    Role.GROUP: "tpsexo|tpescola",
    Role.PRIVATE: ".*municipio.*|(co|sg)uf.*",
}
_ANSWERS = "txrespostas"
_CODES = {".": "", "*": MARK[Missing.MULTIPLE], "9": NOT_SHOWN}
# The languages test opens with so many items in English or in Spanish.
_FOREIGN_ITEMS = 5


def groups(table: Table, settings: Settings) -> list[Group]:
    """The chosen area's strings of answers and of keys, cut into a column for each position."""
    area = _area(table, settings.area)
    answers, key = table.find(_ANSWERS + area), table.find("txgabarito" + area)
    assert answers is not None
    answers = answers.map(str.strip)
    if key is not None:
        answers = _with_both_languages(answers, key, table)
    keys = [] if key is None else [{"key": column} for column in characters(key.map(str.strip))]
    return [
        Group(str(n), "", {"answer": column.recode(_CODES)} | (keys[n - 1] if n <= len(keys) else {}))
        for n, column in enumerate(characters(answers), 1)
    ]


def finish(draft: Draft, settings: Settings) -> Draft:
    """With the area's booklet as the version, and without those who were absent from its test."""
    area = _area(draft.people, settings.area)
    answers, booklet = draft.people.find(_ANSWERS + area), draft.people.find("coprova" + area)
    assert answers is not None
    people = draft.people.with_roles({booklet: Role.VERSION} if booklet else {})
    return replace(draft, people=people, excluded={"absent": ~answers.filled})


def _area(table: Table, asked: str | None) -> str:
    """The area asked for, or the only one that has answers."""
    areas = [column.name[-2:].lower() for column in table.matching(_ANSWERS + "..") if column.sample]
    if asked and asked.lower() in areas:
        return asked.lower()
    if len(areas) == 1 and not asked:
        return areas[0]
    present = listing(map(str.upper, areas))
    raise InputError(f"Each area is a test of its own. Choose one with --area: {present}.")


def _with_both_languages(answers: Column, key: Column, table: Table) -> Column:
    """The languages key covers English and then Spanish, while each person answered only one of them."""
    extra = np.where(answers.filled, key.numbers(lambda cell: len(cell.strip())) - answers.numbers(len), 0)
    if not extra.any():
        return answers
    language = table.find("tplingua")
    unfit = (extra != 0) & ((extra != _FOREIGN_ITEMS) | (language is None))
    if language is None or unfit.any():
        raise InputError(f"The answers and the key differ in length on {named('row', table.rows[unfit])}.")
    starts = np.where(language.numbers() == 1, 0, _FOREIGN_ITEMS)
    cells = zip(answers.cells(), starts, extra, strict=True)
    return Column.of(answers.name, [cell[:at] + "9" * int(gap) + cell[at:] for cell, at, gap in cells])
