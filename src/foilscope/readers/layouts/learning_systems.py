"""The quiz exports of Canvas, Blackboard, Brightspace and Open edX. Moodle's needs a module of its own.

The samples are made up, and leave out most of the columns on people.

Canvas Classic heads each question's answers with its id and stem, and its points with the most points:

    name,id,attempt,901: The unit of power is,2.0,score
    Ann Lee,101,1,watt,2.0,2.0
    Bo Roe,102,1,joule,0.0,0.0

Canvas New Quizzes has five columns for each question:

    Name,ID,ItemID,ItemType,The unit of power is,EarnedPoints,Status
    Ann Lee,101,51,choice,watt,2,Graded
    Bo Roe,102,51,choice,joule,0,Graded

Blackboard numbers the places on the page, at which people may meet different questions. Its other download
has the same columns without numbers, and a row for each answer:

    Username,Question ID 1,Question 1,Answer 1,Possible Points 1,Auto Score 1,Manual Score 1
    alee,Question ID 1,The unit of power is,watt,2,2,
    broe,Question ID 1,The unit of power is,<Unanswered>,2,0,

Brightspace has a row for each option of each answer:

    Org Defined ID,Section #,Q #,Q Type,Q Text,Answer,Answer Match,Score,Out Of
    101,,1,MC,The unit of power is,watt,Checked,2,2
    101,,1,MC,The unit of power is,joule,UnChecked,2,2

Open edX has a row for each answer:

    username,Answer,Answer ID,Correct Answer,Question,block_key
    alee,watt,p1_2_1,watt,The unit of power is,block@p1
    broe,joule,p1_2_1,watt,The unit of power is,block@p1
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Question
from foilscope.readers.layouts.description import BARE_COMMA, FileLayout, QuestionColumns
from foilscope.readers.layouts.exports import read_answer_rows, read_column_groups
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, first_rows, group_rows
from foilscope.readers.text import fold, made_distinct, parse_number, without_formatting, without_outer_tags

# Canvas leaves both pictures and uploads empty. More different scores than this show a graded upload.
_MOST_POINTS_FOR_PICTURES = 3

_CANVAS_QUESTION = re.compile(r"(?P<id>\d+):(?: (?P<stem>.*))?")
# Canvas writes a typed number with four decimals.
_CANVAS_TYPED_NUMBER = re.compile(r"-?[\d,\\]+\.\d{4}")
_CANVAS_NEW_PARTS = ("item", "kind", "answer", "points", "status")
_CANVAS_NEW_HEADINGS = re.compile(r"itemid\d* itemtype\d* \S* earnedpoints\d* status\d*")


# Canvas's Student Analysis, whose groups of columns go by position and whose pictures are stripped.


def _is_canvas_classic(table: Table) -> bool:
    """Return whether some heading such as `123: stem` is followed by one that is a number of points."""
    pairs = pairwise(table.names)
    return any(_CANVAS_QUESTION.fullmatch(name) and _points_in_heading(after) for name, after in pairs)


def _points_in_heading(heading: str) -> str:
    """Return the points possible that a heading gives, or "" if it is no number."""
    # pandas renames a repeated 1.0 to 1.0.1.
    heading = re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", heading)
    return "" if parse_number(heading) is None else heading


def _canvas_classic_groups(table: Table, settings: Settings) -> list[QuestionColumns]:
    """Return the pairs of a column headed `123: stem` and one headed by the points possible."""
    groups = []
    for answers, points in zip(table.columns, [*table.columns[1:], None], strict=True):
        heading = _CANVAS_QUESTION.fullmatch(answers.name)
        if not heading:
            continue
        if points is None or (points.name and not _points_in_heading(points.name)):
            raise InputError(
                f"Question {heading['id']} is not followed by its points. Use the export as it was."
            )
        worth = _points_in_heading(points.name)
        # A spreadsheet saves 1.0 as 1, whose repeats pandas then calls 1.1 and 1.2.
        whole_points = points.name.partition(".")[0]
        if whole_points in table.names and parse_number(whole_points) == points.largest:
            worth = whole_points
        parts = {"answer": answers, "points": points, "possible": Column.constant(worth, len(table))}
        groups.append(QuestionColumns(heading["id"], heading["stem"] or "", parts))
    return groups


def _canvas_new_groups(table: Table, settings: Settings) -> list[QuestionColumns]:
    """Return the runs of ItemID, ItemType, the stem, EarnedPoints and Status."""
    groups = []
    for start, heading in enumerate(table.squashed):
        if not re.fullmatch(r"itemid\d*", heading):
            continue
        run = slice(start, start + len(_CANVAS_NEW_PARTS))
        if not _CANVAS_NEW_HEADINGS.fullmatch(" ".join(table.squashed[run])):
            raise InputError("Each ItemID needs ItemType, the question, EarnedPoints and Status after it.")
        parts = dict(zip(_CANVAS_NEW_PARTS, table.columns[run], strict=True))
        stem = without_outer_tags(parts["answer"].name)

        # A run may hold other items for other people. Its heading is the stem of the one that most had.
        ids = parts["item"]
        usual_id = ids.take(ids.filled).commonest
        stems = dict.fromkeys(ids.values, "")
        if usual_id:
            stems[usual_id] = stem
        groups.append(QuestionColumns("", stem, parts | {"stem": ids.recode(stems)}))
    return groups


def _finish_canvas(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with pictures as options, typed numbers known, and survey questions set aside."""
    is_graded_quiz = not all(map(_is_worthless, draft.questions))
    questions = []
    for question in map(_with_pictures, draft.questions):
        if all(map(_CANVAS_TYPED_NUMBER.fullmatch, question.tally)):
            question = replace(question, is_typed=True)
        if is_graded_quiz and _is_worthless(question):
            question = replace(question, unusable="worth no points")
        questions.append(question)
    return draft.with_questions(questions)


def _is_worthless(question: Question) -> bool:
    """Return whether the export shows that a question is worth no points, and that nobody earned any."""
    return all(points and points.largest == 0 for points in (question.possible, question.earned))


def _with_pictures(question: Question) -> Question:
    """Return the question with options for the empty texts that Canvas leaves of pictures and equations."""
    assert question.earned is not None
    points = question.earned.numbers()
    full_points = question.earned.largest
    is_empty = ~question.answers.filled
    is_right = is_empty & (points == full_points) & (full_points > 0)
    everyone_was_credited = not np.any(points < full_points)
    if not is_right.any() or everyone_was_credited:
        return question
    if len(np.unique(points[is_empty])) > _MOST_POINTS_FOR_PICTURES:
        return question

    # An empty text without points is a blank, unless no option at all has a text.
    is_wrong = is_empty & ~is_right
    if question.tally:
        is_wrong &= points != 0
    return question.put(is_right, "(no text, right)").put(is_wrong, "(no text, wrong)")


CANVAS = FileLayout(
    "canvas",
    read_column_groups,
    signs=_is_canvas_classic,
    find_groups=_canvas_classic_groups,
    roles={Role.GRADE: "score"},
    joiner=BARE_COMMA,
    attempt_order="newest first",
    finish=_finish_canvas,
)
CANVAS_NEW = FileLayout(
    "canvas-new",
    read_column_groups,
    signs="itemid itemtype earnedpoints",
    find_groups=_canvas_new_groups,
    clean=without_outer_tags,
    joiner=BARE_COMMA,
    attempt_order="oldest first",
    finish=_finish_canvas,
)


# Blackboard, whose two downloads have the same columns: numbered, or with a row for each answer.

_BLACKBOARD_HEADINGS = {
    "item": "questionid",
    "stem": "question",
    "answer": "answer",
    "possible": "possiblepoints",
    "points": "autoscore",
    "manual": "manualscore",
}
BLACKBOARD_BY_QUESTION = FileLayout(
    "blackboard",
    read_answer_rows,
    signs="question answer autoscore",
    headings=_BLACKBOARD_HEADINGS,
    blank="<unanswered>",
    clean=without_formatting,
    is_named_by_stem=True,
    joiner=BARE_COMMA,
    attempt_order="oldest first",
)
BLACKBOARD_BY_USER = replace(
    BLACKBOARD_BY_QUESTION,
    read_shape=read_column_groups,
    signs=r"question\d+ answer\d+ autoscore\d+",
    headings={part: f"{heading}#" for part, heading in _BLACKBOARD_HEADINGS.items()},
)


# Brightspace.


def _join_brightspace_options(table: Table) -> Table:
    """Return the table with a row for each answer, in place of one for each option.

    Its new columns are place (the section and the number), answer (the options checked) and options (all).
    """
    texts, checks, sections, numbers = map(table.find, ("answer", "answermatch", "section", "q"))
    if not (texts and checks and numbers):
        return table
    # An answer's rows agree in all the other columns. The score and the stem are not always repeated on them.
    shared_columns = table.without([texts, checks, *table.matching("score|qtext")]).columns
    answer_of_row = group_rows(shared_columns, len(table))
    rows_by_answer = defaultdict(list)
    for row, answer in enumerate(answer_of_row.tolist()):
        rows_by_answer[answer].append(row)

    places, answers, option_lists = [], [], []
    for rows in rows_by_answer.values():
        # Two options may have the same text, as when both are pictures.
        options = made_distinct(without_formatting(texts[row]) or "(no text)" for row in rows)
        is_checked = [fold(checks[row]) == "checked" for row in rows]
        section = sections[rows[0]] if sections else ""
        places.append(f"{section}.{numbers[rows[0]]}".lstrip("."))
        answers.append(" | ".join(compress(options, is_checked)))
        option_lists.append("\n".join(options))

    table = table.without([texts, checks, sections, numbers]).take(first_rows(answer_of_row))
    joined = [
        Column.from_cells(places, "place"),
        Column.from_cells(answers, "answer"),
        Column.from_cells(option_lists, "options"),
    ]
    return table.with_columns([*table.columns, *joined])


BRIGHTSPACE = FileLayout(
    "brightspace",
    read_answer_rows,
    signs="q qtext answer answermatch",
    prepare=_join_brightspace_options,
    headings={
        "item": "place",
        "stem": "qtext",
        "kind": "qtype",
        "answer": "answer",
        "options": "options",
        "points": "score",
        "possible": "outof",
    },
    roles={Role.ID: "orgdefinedid", Role.TIME: "attempt(start|end)", Role.RECORD: "qtitle|bonus|difficulty"},
    clean=without_formatting,
    is_named_by_stem=True,
    joiner=r" \| ",
    attempt_order="oldest first",
)


# Open edX's report of problem responses.

OPEN_EDX = FileLayout(
    "open-edx",
    read_answer_rows,
    signs="answer answerid blockkey",
    headings={"item": "answerid", "stem": "question", "answer": "answer", "key": "correctanswer"},
    roles={Role.RECORD: "title|location|blockkey|state"},
    is_named_by_stem=True,
    joiner=BARE_COMMA,
)
