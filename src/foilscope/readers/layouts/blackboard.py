"""Blackboard's results by user: six columns for each position in a student's own order of questions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.readers.draft import Draft, Question, pivot
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table, stack
from foilscope.readers.text import fold, made_distinct, unwrapped

_PARTS = ["questionid", "question", "answer", "possiblepoints", "autoscore", "manualscore"]


def recognises(table: Table) -> bool:
    return all(table.numbered(f"{part}#") for part in ("question", "answer", "autoscore"))


def read(table: Table, settings: Settings) -> Draft | None:
    parts = {part: table.numbered(f"{part}#") for part in _PARTS}
    positions = [n for n in parts["question"] if n in parts["answer"]]
    if not positions:
        return None
    asked = [parts["question"][n].map(unwrapped) for n in positions]
    shuffled = any(len({*map(fold, column.sample)}) != 1 for column in asked)
    stems = stack(asked).in_one_spelling() if shuffled else _by_position(asked)
    answers = stack([parts["answer"][n] for n in positions]).map(_answer)
    earned = np.concatenate([_earned(parts, n, len(table)) for n in positions])
    persons = np.tile(np.arange(len(table)), len(positions))
    twice = pd.Series(persons * len(stems.values) + stems.codes).duplicated().to_numpy()
    ambiguous = set(stems.cells()[twice])
    questions = [
        replace(q, stem=q.name, unusable="different questions share this text" if q.name in ambiguous else "")
        for q in pivot(
            len(table), persons, stems, Question("", answers, earned=Column.of("", earned.astype(str)))
        )
    ]
    used = [column for columns in parts.values() for column in columns.values()]
    return Draft(questions, table.without(used), shuffled=shuffled, joiner=r",(?! )", attempts="oldest first")


def _by_position(stems: list[Column]) -> Column:
    """Where everyone had the same order, the position tells equal stems apart."""
    names = made_distinct(min(column.sample) for column in stems)
    return stack([column.put(column.filled, name) for column, name in zip(stems, names, strict=True)])


def _answer(cell: str) -> str:
    return "" if fold(cell) == "<unanswered>" else unwrapped(cell)


def _earned(parts: dict[str, dict[int, Column]], position: int, n_rows: int) -> Floats:
    auto, manual = (
        parts[part][position].numbers() if position in parts[part] else np.full(n_rows, np.nan)
        for part in ("autoscore", "manualscore")
    )
    return np.where(np.isnan(auto), manual, np.fmax(auto, manual))
