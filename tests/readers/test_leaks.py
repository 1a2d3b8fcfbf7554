"""A name may stand in any cell or column of any layout. It gets out only through a column that was chosen."""

import numpy as np
import pytest
from click.testing import CliRunner
from readers import quiz
from readers.test_layouts import CASES

import foilscope as fs
from foilscope.cli import main
from foilscope.readers import read_roster

MARK = "zebulon"
FORMS = [
    "Zebulon Quixote",
    "zebulon@example.org",
    "Quixote, Zebulon (4711)",
    "ask zebulon about it",
    "Zebulon",
]
FAMILIES = [f"Qu{first}{second}rk" for first in "aeiouy" for second in "bdfglmnp"]
COLUMNS = {
    "Q13": lambda n: f"Zebulon {FAMILIES[n]}",
    "Q14": lambda n: f"Zebulon {FAMILIES[n // 4]}",
    "Student": lambda n: f"Zebulon {FAMILIES[n]} ({n})",
    "id": lambda n: f"{FAMILIES[n]} zebulon{n}",
    "Team": lambda n: f"zebulon+{FAMILIES[n // 4]}",
    "section": lambda n: f"Zebulon {FAMILIES[n % 2]}",
    "Partner": lambda n: f"Zebulon {FAMILIES[n // 5]}",
    "Reach me": lambda n: f"zebulon{n % 3}@example.org",
    "Remarks": lambda n: "I sat beside Zebulon" * (n % 9 == 0),
}
HEADER_ROWS = {quiz.qualtrics: 3, quiz.qualtrics_legacy: 2, quiz.moodle_offline: 2}
TABLES = [case for case in CASES if not isinstance(case[0](), str)]
every_table = pytest.mark.parametrize(("write", "layout", "key"), TABLES, ids=[c[0].__name__ for c in TABLES])


def told(rows, key, **options):
    """All the text that reading gives, whether it succeeds or not."""
    try:
        r = quiz.read(rows, key, **options)
    except fs.InputError as error:
        return str(error).lower()
    marks = r.marks.questions if r.marks else ()
    return repr((r.items, r.notes, list(r.persons), r.people.to_csv(), marks, r.form_column)).lower()


def with_column(write, name, cell):
    rows, top = write(), HEADER_ROWS.get(write, 1)
    above = [name, name, '{"ImportId":"QID13"}'] if write is not quiz.moodle_offline else [name, ""]
    each = max(1, (len(rows) - top) // 40)
    person = (lambda n: n % 40) if write in (quiz.kahoot, quiz.open_edx) else (lambda n: n // each)
    cells = [*above[:top], *(cell(person(n)) for n in range(len(rows) - top))]
    return [
        [cell, *row] if write in (quiz.moodle, quiz.moodle_shuffled) else [*row, cell]
        for row, cell in zip(rows, cells, strict=True)
    ]


@every_table
def test_a_name_in_one_cell(write, layout, key):
    rows, rng = write(), np.random.default_rng(len(write.__name__))
    # The columns of the second and later questions are like those of the first.
    for place in range(min(len(rows[0]), 18)):
        planted = [list(row) for row in rows]
        name = rng.choice(FORMS)
        planted[rng.integers(HEADER_ROWS.get(write, 1), len(rows))][place] = name
        assert MARK not in told(planted, key), (rows[0][place], name)


@every_table
def test_a_column_of_names(write, layout, key):
    for name, cell in COLUMNS.items():
        # Without a key, names that whole groups gave cannot be told from a question's options.
        if name != "Q14" or (isinstance(key, dict) and layout != "qualtrics"):
            assert MARK not in told(with_column(write, name, cell), key), name


@pytest.mark.parametrize(
    "line", ["{name:20}{answers}", "{name},{answers}", "{name}{n} {answers}", "{n:05} {name:20}{answers}"]
)
def test_names_in_front_of_answer_strings(line):
    answers = ["".join(letter or "." for letter in row) for row in quiz.ANSWERS]
    text = "\n".join(line.format(name=f"Zebulon{FAMILIES[n]}", n=n, answers=a) for n, a in enumerate(answers))
    assert quiz.letters(quiz.read(text, quiz.KEY)) == (quiz.ANSWERS, quiz.KEY)
    assert MARK not in told(text, quiz.KEY)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": True},
        {"n_options": 4},
        {"only": {"section": "C"}},
        {"key": "ZZZZZZ"},
        {"form": "section"},
        {"expect": quiz.read(quiz.wide()).items},
    ],
)
def test_no_message_quotes_a_name(options):
    rows = quiz.wide()
    rows[3][3] = rows[4][4] = "Zebulon Quixote"
    rows[5][4] = "zebulon quixote"
    assert MARK not in told(rows, options.pop("key", None), **options)


def test_a_name_that_two_people_typed():
    rows = quiz.canvas()
    rows[3][8] = rows[4][8] = "ask zebulon"
    assert MARK not in told(rows, None)


def test_a_chosen_column_is_shown():
    rows = with_column(quiz.bare, "Team", COLUMNS["Team"])
    assert MARK in told(rows, quiz.KEYS, group="Team")
    assert MARK in told(with_column(quiz.bare, "Student", COLUMNS["Student"]), quiz.KEYS, id="Student")


@pytest.mark.usefixtures("short_search")
def test_no_output_holds_a_name(tmp_path):
    rows = quiz.wide()
    for name, cell in COLUMNS.items():
        rows = with_column(lambda rows=rows: rows, name + " " * (name in rows[0]), cell)
    rows[3][0], rows[4][4], rows[5][5] = FORMS[:3]
    (tmp_path / "quiz.csv").write_text(quiz.as_csv(rows))
    (tmp_path / "key.csv").write_text(quiz.as_csv([["item", "key"], *quiz.KEYS.items()]))
    arguments = ["analyze", tmp_path / "quiz.csv", "--key", tmp_path / "key.csv", "-o", tmp_path / "out"]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    files = [path.read_bytes().lower() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    model = repr(fs.load(tmp_path / "out" / "model.zip").items).lower()
    assert len(files) > 5
    assert MARK.encode() not in b"".join([*files, model.encode(), result.output.lower().encode()])


def test_the_roster_follows_the_rows_that_count():
    rows = quiz.canvas()
    rows.insert(1, [*rows[5][:7], 2, *rows[5][8:]])
    responses, who = read_roster(quiz.file(rows))
    assert read_roster(quiz.file(quiz.zipgrade_phone()))[1]["sis_id"].tolist() == quiz.IDS
    assert who["id"].tolist() == list(responses.persons) == quiz.IDS
    assert who.iloc[4].to_dict() == {
        "name": "Student 5",
        "id": "00105",
        "sis_id": "S00105",
        "section": "Physics 1",
    }


NAME_FIELDS = ["Your name", "Your name (first and last)", "Please type your full name"]


def form_with_name_field(heading, score):
    rows = quiz.google_forms()
    rows[0][3:3] = [heading, f"{heading} [Score]", f"{heading} [Feedback]"]
    for row, family in zip(rows[1:], FAMILIES, strict=False):
        row[3:3] = [f"Zebulon {family}", score, ""]
    return rows


@pytest.mark.parametrize("score", ["-- / 0", "-- / 1", "0.00 / 1"])
@pytest.mark.parametrize("heading", NAME_FIELDS)
def test_a_forms_name_field_is_no_question(heading, score):
    responses, who = read_roster(quiz.file(form_with_name_field(heading, score)))
    assert responses.marks.questions == tuple(responses.item_names) == tuple(quiz.STEMS)
    assert not quiz.notes(responses, "items_left_out")
    assert who["name"][0] == f"Zebulon {FAMILIES[0]}"


@pytest.mark.parametrize("heading", NAME_FIELDS)
def test_a_name_field_in_a_small_class_is_no_item(heading):
    rows = form_with_name_field(heading, "")[:6]
    linked_sheet = [
        [cell for cell, name in zip(row, rows[0], strict=True) if "[" not in name] for row in rows
    ]
    assert heading not in quiz.read(linked_sheet).item_names
    assert MARK not in told(linked_sheet, None)


def test_a_rating_about_names_stays_an_item():
    rows = [
        ["People forget your name", "You like parties"],
        *[["agree", "disagree"], ["disagree", "agree"]] * 6,
    ]
    assert quiz.read(rows, scale=True).item_names == rows[0]
