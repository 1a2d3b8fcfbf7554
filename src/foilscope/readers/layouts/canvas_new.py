"""Canvas New Quizzes, Student Analysis: ItemID, ItemType, the stem, EarnedPoints and Status for each item."""

import re
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import NOT_SHOWN, Draft, Question, pivot
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table
from foilscope.readers.text import made_distinct, squash, tidy, unwrapped

_BLOCK = re.compile(r"itemid\d* itemtype\d* \S* earnedpoints\d* status\d*")
_SINGLE_CHOICE = {"choice", "multiplechoice", "truefalse"}


def recognises(table: Table) -> bool:
    return {"itemid", "itemtype", "earnedpoints"} <= set(table.squashed)


def read(table: Table, settings: Settings) -> Draft:
    questions, used = [], []
    for start, name in enumerate(table.squashed):
        if not re.fullmatch(r"itemid\d*", name):
            continue
        if not _BLOCK.fullmatch(" ".join(table.squashed[start : start + 5])):
            raise InputError(
                "Each ItemID must be followed by ItemType, the question, EarnedPoints and Status."
            )
        used += table.columns[start : start + 5]
        questions += _questions(*table.columns[start : start + 4])
    names = made_distinct(question.name for question in questions)
    questions = [replace(question, name=name) for question, name in zip(questions, names, strict=True)]
    # Only single-choice items are read, so the joiner is one that no tidied cell holds.
    return Draft(questions, table.without(used), joiner="\n", attempts="oldest first")


def _questions(ids: Column, kinds: Column, answers: Column, points: Column) -> list[Question]:
    """One question, unless the block holds different items for different students."""
    stem = unwrapped(answers.name)
    other = [kind for kind in kinds.sample if squash(kind) not in _SINGLE_CHOICE]
    shown = ids.filled | answers.filled | points.filled
    if len(ids.sample) > 1:
        found = pivot(
            len(ids), np.arange(len(ids)), ids.map(tidy), Question("", answers.map(unwrapped), earned=points)
        )
    else:
        cells = answers.map(unwrapped).put(~shown, NOT_SHOWN)
        found = [Question(next(iter(ids.sample), stem), cells, earned=points)]
    unusable = f"its type is {other[0]}, not multiple choice" if other else ""
    return [replace(question, stem=stem, unusable=unusable) for question in found]
