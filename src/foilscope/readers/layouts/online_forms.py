"""Tools for forms, surveys and games: Google and Microsoft Forms, Kahoot, Qualtrics and LASSO.

The samples are made up, and leave out most of the columns on people.

Google Forms heads three columns with each question's stem:

    Timestamp,Total score,Unit of power?,Unit of power? [Score],Unit of power? [Feedback]
    2024/03/01 10:05,2.00 / 2,watt,2.00 / 2,
    2024/03/01 10:07,0.00 / 2,joule,0.00 / 2,

So does Microsoft Forms:

    ID,Email,Total points,Unit of power?,Points - Unit of power?,Feedback - Unit of power?
    1,alee@example.org,2,watt,2,
    2,broe@example.org,0,joule,0,

Kahoot has a row for each answer, which repeats the options:

    Question Number,Question,Answer 1,Answer 2,Correct Answers,Player,Answer,Score (points)
    1 Quiz,Unit of power?,watt,joule,watt,Ann,watt,950
    1 Quiz,Unit of power?,watt,joule,watt,Bo,joule,0

Qualtrics has a wide table under three header rows: the names, the questions' texts and the import ids:

    ResponseId,Finished,Q1
    Response ID,Finished,Unit of power?
    {"ImportId":"_recordId"},{"ImportId":"finished"},{"ImportId":"QID1"}
    R_1a2b,True,watt

LASSO has a student's pretest and post-test in one row:

    student_id,course_id,pre_1,pre_2,post_1,post_2
    101,7,a,c,B,C
    102,7,d,c,,
"""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from foilscope.readers.draft import MISSING_TEXT, NOT_SHOWN, Draft, Naming, Question
from foilscope.readers.layouts.description import BARE_COMMA, FileLayout, QuestionColumns
from foilscope.readers.layouts.exports import find_column_groups, read_answer_rows, read_column_groups
from foilscope.readers.layouts.wide import read_wide
from foilscope.readers.roles import identifying_role, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import fold, made_distinct, numbers_among, squash, tidy, without_formatting
from foilscope.responses import Missing

# The largest of Qualtrics's codes for options, which count up from 1.
_LARGEST_OPTION_CODE = 12
# The smallest positive number that serves as the code for a skip. An answer between the two is a quantity.
_LEAST_SKIP = 50
# The largest share of a question's answers that skips make up. A commoner number is an option.
_MOST_SKIPS = 0.2

# A semicolon that joins several answers. One inside an option has a space after it.
_BARE_SEMICOLON = r";(?! )"
# A heading such as `stem [Score]`, to whose repeats pandas adds .1 and .2.
_GOOGLE_DETAIL = re.compile(r"(?P<stem>.*?) ?\[(?P<word>[^][]+)\](\.\d+)?")
_GOOGLE_SCORE = re.compile(r"(--|[\d.,]+) ?/ ?[\d.,]+")
# The endings of Qualtrics's columns on display order, timing and the browser.
_QUALTRICS_RECORD = re.compile(
    r"_(do(_|$)|(first|last|page)[ _]|click[ _]count|browser$|version$|os$|operating|resolution$)"
)
# The headings of each sitting's answers in LASSO's older and newer downloads.
_LASSO_SITTINGS = {"pre": ("preq?#", "admin1#answer"), "post": ("postq?#", "admin2#answer")}


# Google Forms and Microsoft Forms, which head each question's answers with its stem.


def _google_headings(table: Table) -> dict[str, str]:
    """Return the pattern of each part, or none if no column holds scores such as 1.00 / 1.

    The words in `stem [Score]` and `stem [Feedback]` are translated, so they are learnt from the table.
    """
    holds_scores: dict[str, bool] = defaultdict(bool)
    for column in table.columns:
        heading = _GOOGLE_DETAIL.fullmatch(column.name)
        # The rows of a grid are headed `stem [row]` too, but there is no column for that stem alone.
        if heading and squash(heading["stem"]) in table.squashed:
            holds_scores[heading["word"]] |= bool(_GOOGLE_SCORE.fullmatch(fold(column.commonest)))
    if not any(holds_scores.values()):
        return {}
    headings = {"answer": "*"}
    for word, is_score in holds_scores.items():
        headings["points" if is_score else word] = f"*{squash(word)}"
    return headings


def _google_groups(table: Table, settings: Settings) -> list[QuestionColumns]:
    """Return each stem's columns, with a score such as 1.00 / 2 split into points earned and possible."""
    headings = _google_headings(table)
    groups = find_column_groups(table, headings) if headings else []
    for group in groups:
        if scores := group.parts.get("points"):
            group.parts["score"] = scores
            group.parts["points"] = scores.map(_before_slash)
            group.parts["possible"] = scores.map(lambda cell: cell.partition("/")[2])
    return groups


def _before_slash(score: str) -> str:
    return score.partition("/")[0]


def _finish_form(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with the fields that ask about the student among the columns on people.

    Those are the fields for a name or an id, and in a graded form all that are ungraded, such as the section.
    """
    questions = [question for question in draft.questions if not _asks_who(question)]
    questions = list(filter(_is_graded, questions)) or questions
    # Google writes the total as 4.00 / 6.
    grades = draft.people.by_role(Role.GRADE)
    people = draft.people.replacing({column: column.map(_before_slash) for column in grades})
    fields = [field.answers.recode({NOT_SHOWN: ""}) for field in draft.questions if field not in questions]
    return replace(draft, questions=questions, people=people.with_columns([*people.columns, *fields]))


def _asks_who(question: Question) -> bool:
    """Return whether a field is for a name or an id. It may be worth points by default, but earns none."""
    earned_points = question.earned and question.earned.largest > 0
    return not earned_points and identifying_role(question) is not None


def _is_graded(question: Question) -> bool:
    if question.possible:
        return question.possible.largest > 0
    return bool(question.earned and question.earned.sample)


GOOGLE_FORMS = FileLayout(
    "google-forms",
    read_column_groups,
    signs=_google_headings,
    find_groups=_google_groups,
    roles={Role.GRADE: "totalscore"},
    joiner=_BARE_SEMICOLON,
    attempt_order="oldest first",
    finish=_finish_form,
)
MICROSOFT_FORMS = FileLayout(
    "microsoft-forms",
    read_column_groups,
    signs="totalpoints points.+ feedback.+",
    headings={"answer": "*", "points": "points*", "feedback": "feedback*"},
    roles={Role.GRADE: "totalpoints", Role.RECORD: "id|quizfeedback|lastmodifiedtime|gradepostedtime"},
    clean=lambda cell: tidy(cell).removesuffix(";"),
    joiner=_BARE_SEMICOLON,
    attempt_order="oldest first",
    finish=_finish_form,
)


# Kahoot, whose points reward speed and are therefore left out.


def _join_kahoot_options(table: Table) -> Table:
    """Return the table with the columns Answer 1 to Answer 6 joined into one, `options`."""
    option_columns = table.matching(r"answer\d")
    if not option_columns:
        return table
    texts = [column.map(without_formatting).cells() for column in option_columns]
    options = Column.from_cells(["\n".join(row) for row in zip(*texts, strict=True)], "options")
    return table.with_columns([*table.without(option_columns).columns, options])


KAHOOT = FileLayout(
    "kahoot",
    read_answer_rows,
    signs="questionnumber player answer correctanswers",
    prepare=_join_kahoot_options,
    headings={
        "item": "questionnumber",
        "stem": "question",
        "answer": "answer",
        "key": "correctanswers",
        "options": "options",
    },
    roles={Role.PRIVATE: "player", Role.RECORD: ".*(correct|time|score).*"},
    clean=without_formatting,
    is_named_by_stem=True,
    joiner=", ",
)


# Qualtrics, which has rows of question texts and of import ids between its header and a wide table.


def _n_qualtrics_header_rows(table: Table) -> int:
    """Return how many rows below the names still describe the columns. In any other export there are none."""
    rows = [fold(" ".join(table.row(row))) for row in range(min(2, len(table)))]
    for n_rows, row in enumerate(rows, 1):
        if "importid" in row:
            return n_rows
    # People often delete the row of import ids, and the legacy export has none.
    first_row = "".join(rows[:1])
    has_texts = {"startdate", "responseid"} <= set(table.squashed) and "start date" in first_row
    is_legacy = "v1" in table.squashed and "responseid" in first_row
    return 1 if has_texts or is_legacy else 0


def _use_qualtrics_header_rows(table: Table) -> Table:
    """Return the table without its further header rows, whose texts give titles and whose ids give roles."""
    n_header_rows = _n_qualtrics_header_rows(table)
    titles = import_ids = [""] * len(table.columns)
    for row in map(table.row, range(n_header_rows)):
        text = fold("".join(row))
        if "importid" not in text:
            titles = row
        # Unless the questions have ids such as QID7, the ids cannot tell them from other columns.
        elif '"qid' in text:
            import_ids = row

    body = table.take(slice(n_header_rows, None))
    columns = []
    for column, title, import_id in zip(body.columns, titles, import_ids, strict=True):
        # The legacy export calls its first ten columns V1 to V10, and names them in the row of texts.
        is_legacy_name = "ResponseID" in titles and re.fullmatch(r"V\d+", column.name)
        name = title if is_legacy_name else column.name
        columns.append(replace(column, name=name, title=title, role=_qualtrics_role(column, import_id)))
    # Qualtrics lets two questions have the same name.
    names = made_distinct(column.name for column in columns)
    return body.with_columns(replace(column, name=name) for column, name in zip(columns, names, strict=True))


def _qualtrics_role(column: Column, import_cell: str) -> Role | None:
    """Return the role that a column's name and its cell such as {"ImportId":"QID7_TEXT"} show, or None."""
    match = re.search(r'"importid": ?"([^"]*)"', fold(import_cell))
    import_id = match[1] if match else ""
    name = fold(column.name)
    # A question's import id is QID7, or 2_QID7 in a loop. Any other is a record or embedded data.
    if import_id and not re.match(r"(\d+_)?qid", import_id):
        return role_of(column) or Role.OTHER
    # The text box beside an option (QID7_4_TEXT) is no item. A question that is all text entry may be one.
    if name.endswith("_text") or re.search(r"_\d+_text$", import_id):
        return Role.TEXT
    if _QUALTRICS_RECORD.search(name) or _QUALTRICS_RECORD.search(import_id):
        return Role.RECORD
    return None


def _finish_qualtrics(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with questions that were skipped, never shown and not reached told apart."""
    if not settings.missing:
        known_options = {*settings.key_labels, *(label for item in settings.expect for label in item.options)}
        draft = _with_skip_code_read(draft, known_options)
    return _with_unfinished_ends(draft)


def _with_skip_code_read(draft: Draft, known_options: set[str]) -> Draft:
    """Return the draft with the code for "seen but unanswered" as a blank, and empty cells as not shown.

    Whoever exports may choose any number for that code, or none. It is read only if exactly one number fits.
    """
    strays = {question: _stray_numbers(question) - known_options for question in draft.questions}
    n_questions_with: Counter[str] = Counter()
    often_chosen: set[str] = set()
    for question, labels in strays.items():
        n_questions_with.update(labels)
        most_skips = _MOST_SKIPS * question.n_answered
        often_chosen.update(label for label in labels if question.tally[label] > most_skips)

    # A skip code occurs on several questions. If many chose it, it must occur on most, or else it is an
    # option such as 0. The customary codes 99 and -99 need no such evidence.
    codes = set()
    for label, n_questions in n_questions_with.items():
        too_few = len(strays) / 2 if label in often_chosen else 1
        if n_questions > too_few or re.fullmatch(r"-?99+", label):
            codes.add(label)
    if len(codes) != 1:
        return draft

    questions = [
        question.recode({"": NOT_SHOWN}).merge(labels & codes, "") for question, labels in strays.items()
    ]
    message = f"Read {codes.pop()} as seen but left blank, and empty cells as not shown."
    return draft.with_questions(questions).with_note("missing_codes", message)


def _stray_numbers(question: Question) -> set[str]:
    """Return the one number among answers in words, or the one that lies far from the options' codes."""
    numbers = numbers_among(question.tally)
    if len(numbers) == 1 and len(question.tally) > 1:
        return set(numbers)
    # Among quantities, any number may be an answer.
    if any(0 < value < 1 or _LARGEST_OPTION_CODE < value < _LEAST_SKIP for value in numbers.values()):
        return set()
    strays = {label for label, value in numbers.items() if value < 0 or value >= _LEAST_SKIP}
    return strays if len(strays) == 1 else set()


def _with_unfinished_ends(draft: Draft) -> Draft:
    """Return the draft in which the empty cells at the end of an unfinished response are not reached."""
    finished = draft.people.find("finished")
    if finished is None:
        return draft
    not_reached = finished.map(fold).among(["0", "false"])
    questions = []
    for question in reversed(draft.questions):
        not_reached = not_reached & ~(question.answers.filled & question.shown)
        questions.append(question.put(not_reached, MISSING_TEXT[Missing.NOT_REACHED]))
    return draft.with_questions(reversed(questions))


QUALTRICS = FileLayout(
    "qualtrics",
    read_wide,
    signs=_n_qualtrics_header_rows,
    prepare=_use_qualtrics_header_rows,
    roles={
        Role.ID: "responseid",
        Role.TIME: "(start|end|recorded)date|durationinseconds",
        Role.PRIVATE: "recipient(last|first)name|location(latitude|longitude|accuracy)",
        Role.RECORD: "external(data)?reference|distributionchannel|userlanguage|responseset",
    },
    excluded={"a preview, a test response or spam": ("status", "survey (preview|test)|spam|[128]")},
    joiner=BARE_COMMA,
    finish=_finish_qualtrics,
)


# LASSO, and any table like it, in which one row holds a student's pretest and post-test.


def _lasso_sittings(table: Table) -> dict[str, dict[int, Column]]:
    """Return, for each sitting that the table has, its columns by the number of their question."""
    sittings = {}
    for occasion, (older, newer) in _LASSO_SITTINGS.items():
        if columns := table.numbered(older) or table.numbered(newer):
            sittings[occasion] = columns
    return sittings


def _is_lasso(table: Table) -> bool:
    """Return whether there are numbered answers for both sittings, or for one beside a course's id."""
    sittings = _lasso_sittings(table)
    has_items = any(len(columns) > 1 for columns in sittings.values())
    return has_items and (len(sittings) == 2 or bool(table.find("courseid")))


def _read_lasso(table: Table, layout: FileLayout, settings: Settings) -> Draft | None:
    """Return a draft in which each student's sittings follow one another, with the column `occasion`."""
    sittings = _lasso_sittings(table)
    if not sittings:
        return None
    student_of_row = np.repeat(np.arange(len(table)), len(sittings))
    sitting_of_row = np.tile(np.arange(len(sittings)), len(table))
    position_in_stack = sitting_of_row * len(table) + student_of_row

    not_asked = Column.constant(NOT_SHOWN, len(table))
    questions = []
    for number in sorted(set().union(*sittings.values())):
        stacked = stack([columns.get(number, not_asked) for columns in sittings.values()])
        answers = stacked.take(position_in_stack).map(_na_as_blank)
        questions.append(Question(str(number), answers))

    answer_columns = [column for columns in sittings.values() for column in columns.values()]
    people = table.without(answer_columns).take(student_of_row)
    occasions = replace(Column.from_codes(sitting_of_row, list(sittings), "occasion"), role=Role.OCCASION)
    people = people.with_columns([occasions, *people.columns])

    is_absent = ~np.any([question.answered for question in questions], axis=0)
    excluded = {}
    for sitting, occasion in enumerate(sittings):
        excluded[f"no answers in the {occasion}-test sitting"] = is_absent & (sitting_of_row == sitting)
    return Draft(questions, people, excluded, Naming.NUMBERS)


def _na_as_blank(cell: str) -> str:
    return "" if fold(cell) in ("", "na") else cell


LASSO = FileLayout("lasso", _read_lasso, signs=_is_lasso, roles={Role.VERSION: "assessment(internal)?code"})
