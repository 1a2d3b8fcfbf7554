"""A Google Forms quiz: the stem, `stem [Score]` and `stem [Feedback]` for each question, in any language."""

import re
from collections import defaultdict

from foilscope.readers.draft import Draft, Question
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table
from foilscope.readers.text import fold, made_distinct, number

_DETAIL = re.compile(r"(.*?) ?\[[^][]+\](?:\.\d+)?")
_SCORE = re.compile(r"(--|[\d.,]+) ?/ ?([\d.,]+)")


def recognises(table: Table) -> bool:
    return any(map(_is_score, _details(table)))


def _details(table: Table) -> dict[Column, str]:
    """The columns of scores and feedback, each with the stem that it belongs to."""
    stems = {fold(name) for name in table.names}
    found = {column: _DETAIL.fullmatch(fold(column.name)) for column in table.columns if "]" in column.name}
    return {column: match[1] for column, match in found.items() if match and match[1] in stems}


def _is_score(column: Column) -> bool:
    return bool(column.sample) and all(_SCORE.fullmatch(fold(value)) for value in column.sample)


def read(table: Table, settings: Settings) -> Draft:
    details = _details(table)
    scores = defaultdict(list)
    for column in filter(_is_score, details):
        scores[details[column]].append(column)
    # Stems may repeat: the nth of them goes with the nth of its scores.
    pairs = [(c, scores[fold(c.name)].pop(0)) for c in table.columns if scores[fold(c.name)]]
    graded = [(answers, score) for answers, score in pairs if (score.numbers(_possible) > 0).any()] or pairs
    names = made_distinct(answers.name for answers, _ in graded)
    questions = [
        Question(name, answers, stem=answers.name, earned=score.map(lambda c: c.partition("/")[0]))
        for name, (answers, score) in zip(names, graded, strict=True)
    ]
    people = table.without([*details, *(answers for answers, _ in graded)])
    return Draft(questions, people, joiner=r";(?! )", attempts="oldest first")


def _earned(cell: str) -> float | None:
    return number(cell.partition("/")[0])


def _possible(cell: str) -> float | None:
    return number(cell.partition("/")[2])
