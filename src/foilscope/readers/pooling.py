"""Several files as one: rows in the order given, and questions matched by their wording."""

from collections import defaultdict
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from foilscope.arrays import Mask
from foilscope.notes import Note
from foilscope.readers.draft import Draft, Question, assemble
from foilscope.readers.keys import credited, stated
from foilscope.readers.roles import is_free_text
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import fold, made_distinct, number, ticks, unique

FILE = "file"
# An option that so many chose in one file would be missed by chance in another once in 1,000 times.
_EXPECTED_CHOOSERS = 7
# Wordings that agree in this share of their characters are one question, edited.
_SIMILAR_WORDING = 0.85
_EDITED = "Kept {items} apart from an earlier file's, whose wording, options or key differ."
_LACKING = "Where a file lacks them, these count as not shown: {items}."

# One item's questions, by the place of their file.
Match = dict[int, Question]


def pool(files: dict[str, Draft]) -> Draft:
    """One draft from several, by their files' names. A question that a file lacks was not shown there."""
    drafts = list(files.values())
    starts = np.cumsum([0, *map(len, drafts)])
    rows = [np.arange(start, end) for start, end in pairwise(starts)]
    matches, edited = _matched(drafts)
    names = made_distinct(next(iter(match.values())).name for match in matches)
    has_points = any(q.earned or q.possible for draft in drafts for q in draft.questions)
    questions = []
    for match, name in zip(matches, names, strict=True):
        pieces = [(rows[file], _with_worth(q) if has_points else q) for file, q in match.items()]
        # Places are those in the first file, so a question that came later has none.
        place = match[0].number if 0 in match else 0
        questions.append(replace(assemble(pieces, starts[-1]), name=name, number=place))
    excluded: dict[str, Mask] = defaultdict(lambda: np.zeros(starts[-1], dtype=bool))
    for own_rows, draft in zip(rows, drafts, strict=True):
        for reason, mask in draft.excluded.items():
            excluded[reason][own_rows] = mask
    lacking = [name for match, name in zip(matches, names, strict=True) if len(match) < len(drafts)]
    shuffled = bool(lacking) or any(draft.shuffled for draft in drafts)
    joiner = "|".join(unique(draft.joiner for draft in drafts if draft.joiner))
    pooled = replace(drafts[0], questions=questions, people=_people(files), excluded=dict(excluded))
    pooled = replace(pooled, shuffled=shuffled, joiner=joiner)
    pooled = pooled.noting_items("edited", {_EDITED: [names[place] for place in edited]})
    return pooled.noting_items("not_shown", {_LACKING: lacking})


def _matched(drafts: list[Draft]) -> tuple[list[Match], list[int]]:
    """The items, and the places of those that are an earlier one edited."""
    by_wording: dict[str, list[Match]] = defaultdict(list)
    matches: list[Match] = []
    edited = []
    for file, draft in enumerate(drafts):
        wordings = [fold(question.stem or question.name) for question in draft.questions]
        gone = [wording for wording in by_wording if " " in wording and wording not in wordings]
        for question, wording in zip(draft.questions, wordings, strict=True):
            alike = [match for match in by_wording[wording] if file not in match]
            same = [match for match in alike if not any(_differ(q, question) for q in match.values())]
            if not same:
                if alike or get_close_matches(wording, gone[:200], n=1, cutoff=_SIMILAR_WORDING):
                    edited.append(len(matches))
                same = [{}]
                by_wording[wording] += same
                matches += same
            same[0][file] = question
    return matches, edited


def _with_worth(question: Question) -> Question:
    """A question's worth may change from term to term, so each file's rows carry their own."""
    if question.possible is not None:
        return question
    most = 1 if question.earned is None else question.earned.largest
    return replace(question, possible=Column.constant(str(most) if most else "", len(question.answers)))


def _differ(first: Question, second: Question) -> bool:
    """Whether an answer is right in one and wrong in the other, or one option stands in for another."""
    keys = [{*map(ticks, stated(q) or credited(q)[0])} for q in (first, second)]
    chosen = [{*map(ticks, question.tally)} for question in (first, second)]
    in_words = not any(number(part) is not None for label in chosen[0] | keys[0] for part in label)
    contradict = (keys[0] & chosen[1]) - keys[1] or (keys[1] & chosen[0]) - keys[0]
    if all(keys) and (contradict or (in_words and not keys[0] & keys[1])):
        return True
    if in_words and not any(keys) and min(map(len, chosen)) > 1 and not chosen[0] & chosen[1]:
        return not is_free_text(first.answers)
    return _has_own_option(first, second, chosen[1]) and _has_own_option(second, first, chosen[0])


def _has_own_option(question: Question, other: Question, chosen: set[frozenset[str]]) -> bool:
    """Whether an answer is too common here to be absent by chance from those `chosen` in the other file."""
    scale = min(1, other.n_answered / max(1, question.n_answered))
    lacking = [count for label, count in question.tally.items() if ticks(label) not in chosen]
    return max(lacking, default=0) * scale >= _EXPECTED_CHOOSERS


def _people(drafts: dict[str, Draft]) -> Table:
    """The files' columns on people, joined by their names, after one that names each row's file."""
    tables = {file: draft.people for file, draft in drafts.items()}
    by_name = [dict(zip(made_distinct(t.squashed), t.columns, strict=True)) for t in tables.values()]
    names = stack([Column.constant(file, len(table), FILE) for file, table in tables.items()])
    columns = [replace(names, role=Role.FILE)]
    for name, like in {name: column for found in by_name for name, column in found.items()}.items():
        pairs = zip(by_name, tables.values(), strict=True)
        joined = stack([found.get(name, Column.constant("", len(table))) for found, table in pairs])
        columns.append(like.holding(joined))
    rows = [f"{row} of {file}" for file, table in tables.items() for row in table.rows]
    notes = [Note(note.kind, f"{file}: {note.message}") for file, t in tables.items() for note in t.notes]
    return Table(columns, np.array(rows, dtype=object), tuple(notes))
