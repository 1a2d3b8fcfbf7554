"""Join several files into one draft: rows in the order given, and questions matched by their wording.

Systems renumber their questions from term to term, so ids and places say nothing. Teachers also edit
questions without changing the wording, so two with one wording are one item only if their keys and options
agree.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from foilscope.arrays import Mask
from foilscope.notes import Note
from foilscope.readers.draft import Draft, Question, join_pieces
from foilscope.readers.roles import is_free_text
from foilscope.readers.steps.marking import key_from_points, key_on_rows
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import answer_set, fold, made_distinct, numbers_among, unique

# An option that so many people should have chosen is absent by chance only once in 1,000 times.
_EXPECTED_CHOOSERS = 7
# Wordings that agree in this share of their characters are one question, edited.
_SIMILAR_WORDING = 0.85
# A new wording is compared with at most so many earlier ones, since each comparison is slow.
_MOST_WORDINGS_COMPARED = 200


@dataclass
class _PooledItem:
    """One item of the pooled test.

    questions  the item as it stands in each file that has it, by the file's position
    is_edited  whether it seems to be an earlier file's item, changed
    """

    questions: dict[int, Question] = field(default_factory=dict)
    is_edited: bool = False


def pool(files: dict[str, Draft]) -> Draft:
    """Return one draft from those of several `files`, by name. A question that a file lacks was not shown."""
    drafts = list(files.values())
    starts = np.cumsum([0, *map(len, drafts)])
    rows_of_file = [np.arange(start, end) for start, end in pairwise(starts)]
    n_rows = starts[-1]
    has_points = any(question.earned or question.possible for draft in drafts for question in draft.questions)

    items = _match_questions(drafts)
    questions = []
    for item in items:
        pieces = []
        for file, question in item.questions.items():
            pieces.append((rows_of_file[file], _with_own_worth(question) if has_points else question))
        # Places are those in the first file, so a question that came later has none.
        number = item.questions[0].number if 0 in item.questions else 0
        questions.append(replace(join_pieces(pieces, n_rows), number=number))

    excluded: dict[str, Mask] = defaultdict(lambda: np.zeros(n_rows, dtype=bool))
    for rows, draft in zip(rows_of_file, drafts, strict=True):
        for reason, mask in draft.excluded.items():
            excluded[reason][rows] = mask

    item_by_name = dict(zip(made_distinct(question.name for question in questions), items, strict=True))
    edited = [name for name, item in item_by_name.items() if item.is_edited]
    lacking = [name for name, item in item_by_name.items() if len(item.questions) < len(drafts)]
    pooled = replace(
        drafts[0],
        questions=questions,
        people=_pool_people(files),
        excluded=dict(excluded),
        is_shuffled=bool(lacking) or any(draft.is_shuffled for draft in drafts),
        joiner="|".join(unique(draft.joiner for draft in drafts if draft.joiner)),
    ).with_names(item_by_name)
    message = "Kept {items} apart from an earlier file's, whose wording, options or key differ."
    pooled = pooled.with_item_notes("edited", {message: edited})
    message = "Where a file lacks them, these count as not shown: {items}."
    return pooled.with_item_notes("not_shown", {message: lacking})


def _match_questions(drafts: list[Draft]) -> list[_PooledItem]:
    """Return the items of the pooled test, in order of first appearance."""
    items = []
    by_wording: dict[str, list[_PooledItem]] = defaultdict(list)
    for file, draft in enumerate(drafts):
        wordings = [fold(question.stem or question.name) for question in draft.questions]
        # The earlier stems that this file lacks. Names such as Q1 and Q2 are alike without being edits.
        vanished = [wording for wording in by_wording if " " in wording and wording not in wordings]
        vanished = vanished[:_MOST_WORDINGS_COMPARED]

        for question, wording in zip(draft.questions, wordings, strict=True):
            same_wording = [item for item in by_wording[wording] if file not in item.questions]
            item = _first_agreeing(same_wording, question)
            if item is None:
                is_edited = same_wording or get_close_matches(wording, vanished, n=1, cutoff=_SIMILAR_WORDING)
                item = _PooledItem(is_edited=bool(is_edited))
                by_wording[wording].append(item)
                items.append(item)
            item.questions[file] = question
    return items


def _first_agreeing(items: list[_PooledItem], question: Question) -> _PooledItem | None:
    for item in items:
        if not any(_differ(earlier, question) for earlier in item.questions.values()):
            return item
    return None


def _differ(first: Question, second: Question) -> bool:
    """Return whether an answer is right in one and wrong in the other, or an option was replaced."""
    # No two essays are alike, and their points show no key.
    if is_free_text(first.answers) and is_free_text(second.answers):
        return False
    first_key, second_key = _right_answers(first), _right_answers(second)
    first_answers, second_answers = _answers_given(first), _answers_given(second)
    # Typed numbers may differ from file to file and still answer one question. Options in words may not.
    are_words = not any(numbers_among(answer) for answer in first_answers | first_key)

    if first_key and second_key:
        wrong_in_second = second_answers - second_key
        wrong_in_first = first_answers - first_key
        if first_key & wrong_in_second or second_key & wrong_in_first:
            return True
        if are_words and first_key.isdisjoint(second_key):
            return True
    elif not first_key and not second_key:
        both_vary = len(first_answers) > 1 and len(second_answers) > 1
        if are_words and both_vary and first_answers.isdisjoint(second_answers):
            # A later file may be too small to show that the question is an essay.
            return not is_free_text(first.answers)
    return _has_option_absent_from(first, second) and _has_option_absent_from(second, first)


def _right_answers(question: Question) -> set[frozenset[str]]:
    return set(map(answer_set, key_on_rows(question) or key_from_points(question).labels))


def _answers_given(question: Question) -> set[frozenset[str]]:
    return set(map(answer_set, question.tally))


def _has_option_absent_from(question: Question, other: Question) -> bool:
    """Return whether some answer to `question` is too common to be absent from `other` by chance."""
    given_in_other = _answers_given(other)
    counts = [count for label, count in question.tally.items() if answer_set(label) not in given_in_other]
    relative_size = min(1, other.n_answered / max(1, question.n_answered))
    return max(counts, default=0) * relative_size >= _EXPECTED_CHOOSERS


def _with_own_worth(question: Question) -> Question:
    """Return one file's question with its worth on each row, since that may change from term to term."""
    if question.possible is not None:
        return question
    worth = 1 if question.earned is None else question.earned.largest
    return question.with_worth(worth or "")


def _pool_people(files: dict[str, Draft]) -> Table:
    """Return the files' columns on people, joined by their headings, after one that names each row's file."""
    file_names, row_numbers, notes = [], [], []
    # Squashed heading -> file -> that file's column.
    by_heading: dict[str, dict[str, Column]] = defaultdict(dict)
    for file, draft in files.items():
        people = draft.people
        file_names.append(Column.constant(file, len(people), name="file"))
        row_numbers += [f"{number} of {file}" for number in people.row_numbers]
        notes += [Note(note.kind, f"{file}: {note.message}") for note in people.notes]
        for heading, column in zip(made_distinct(people.squashed), people.columns, strict=True):
            by_heading[heading][file] = column

    columns = [replace(stack(file_names), role=Role.FILE)]
    for by_file in by_heading.values():
        pieces = [by_file.get(file, Column.constant("", len(draft))) for file, draft in files.items()]
        latest = list(by_file.values())[-1]
        columns.append(latest.with_cells(stack(pieces)))
    return Table(columns, np.array(row_numbers, dtype=object), tuple(notes))
