"""Several files as one: rows in the order given, and questions matched by their wording."""

from collections import defaultdict
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from foilscope.arrays import Ints
from foilscope.notes import Note
from foilscope.readers.answers.right import credited, stated
from foilscope.readers.draft import Draft, Question, assemble
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import fold, made_distinct, number, ticks

FILE = "file"
# An option that so many chose in one file would be missed by chance in another once in 1,000 times.
_EXPECTED_CHOOSERS = 7


def pool(drafts: dict[str, Draft]) -> Draft:
    """`drafts` go by their files' names. A question that a file lacks was not shown to its people."""
    starts = np.cumsum([0, *map(len, drafts.values())])
    found: dict[str, list[dict[int, Question]]] = defaultdict(list)
    items: list[dict[int, Question]] = []
    changed = []
    for file, draft in enumerate(drafts.values()):
        earlier = [wording for wording in found if " " in wording]
        wordings = [fold(question.stem or question.name) for question in draft.questions]
        gone = [wording for wording in earlier if wording not in wordings]
        for question, wording in zip(draft.questions, wordings, strict=True):
            alike = [item for item in found[wording] if file not in item]
            item = next(
                (item for item in alike if not any(_differ(q, question) for q in item.values())), None
            )
            if item is None:
                if alike or get_close_matches(wording, gone[:200], 1, 0.85):
                    changed.append(len(items))
                found[wording].append(item := {})
                items.append(item)
            item[file] = question
    graded = any(q.earned or q.possible for draft in drafts.values() for q in draft.questions)
    names = made_distinct(next(iter(item.values())).name for item in items)
    questions = [
        replace(
            assemble(
                [(_rows(starts, file), _with_worth(q) if graded else q) for file, q in item.items()],
                starts[-1],
            ),
            name=name,
        )
        for item, name in zip(items, names, strict=True)
    ]
    partly = [name for item, name in zip(items, names, strict=True) if len(item) < len(drafts)]
    first = next(iter(drafts.values()))
    reasons = dict.fromkeys(reason for draft in drafts.values() for reason in draft.excluded)
    pooled = replace(
        first,
        questions=questions,
        people=_people(drafts),
        excluded={
            reason: np.concatenate(
                [d.excluded.get(reason, np.zeros(len(d), dtype=bool)) for d in drafts.values()]
            )
            for reason in reasons
        },
        shuffled=bool(partly) or any(draft.shuffled for draft in drafts.values()),
        joiner="|".join(dict.fromkeys(draft.joiner for draft in drafts.values() if draft.joiner)),
    )
    message = "Kept {items} apart from an earlier file's, whose wording, options or key differ."
    pooled = pooled.noting_items("edited", {message: [names[place] for place in changed]})
    return pooled.noting_items(
        "not_shown", {"Where a file lacks them, these count as not shown: {items}.": partly}
    )


def _rows(starts: Ints, file: int) -> Ints:
    return np.arange(starts[file], starts[file + 1])


def _with_worth(question: Question) -> Question:
    """A question's worth may change from term to term, so each file's rows carry their own."""
    if question.possible is not None:
        return question
    most = 1 if question.earned is None else np.nanmax(question.earned.numbers(), initial=0)
    return replace(question, possible=Column.constant(str(most) if most else "", len(question.answers)))


def _differ(first: Question, second: Question) -> bool:
    """Whether an answer is right in one and wrong in the other, or one option stands in for another."""
    keys = [{*map(ticks, stated(q) or credited(q)[0])} for q in (first, second)]
    chosen = [{*map(ticks, question.tally)} for question in (first, second)]
    if all(keys):
        in_words = not any(number(part) is not None for label in keys[0] for part in label)
        if (
            keys[0] & chosen[1] - keys[1]
            or keys[1] & chosen[0] - keys[0]
            or (in_words and not keys[0] & keys[1])
        ):
            return True
    return _has_own_option(first, second, chosen[1]) and _has_own_option(second, first, chosen[0])


def _has_own_option(question: Question, other: Question, chosen: set[frozenset[str]]) -> bool:
    scale = min(1, sum(other.tally.values()) / max(1, sum(question.tally.values())))
    lacking = [count for label, count in question.tally.items() if ticks(label) not in chosen]
    return max(lacking, default=0) * scale >= _EXPECTED_CHOOSERS


def _people(drafts: dict[str, Draft]) -> Table:
    tables = {file: draft.people for file, draft in drafts.items()}
    by_name = [dict(zip(made_distinct(t.squashed), t.columns, strict=True)) for t in tables.values()]
    columns = [
        stack([replace(Column.constant(file, len(t), FILE), role=Role.FILE) for file, t in tables.items()])
    ]
    for name, like in {name: column for found in by_name for name, column in found.items()}.items():
        pairs = zip(by_name, tables.values(), strict=True)
        joined = stack([found.get(name, Column.constant("", len(table))) for found, table in pairs])
        columns.append(like.holding(joined.codes, joined.values))
    rows = np.array(
        [f"{row} of {file}" for file, table in tables.items() for row in table.rows], dtype=object
    )
    notes = [Note(note.kind, f"{file}: {note.message}") for file, t in tables.items() for note in t.notes]
    return Table(columns, rows, tuple(notes))
