"""The rarer rules of the sources, the layouts and the key file, each on a file as people save or type it."""

import io
import re
import textwrap
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from readers import quiz
from readers.quiz import ANSWERS, IDS, KEY, KEYS, NAMES, PEOPLE, as_csv, file, letters, notes, read
from readers.test_layouts import lines, only_columns, with_canvas_question

import foilscope as fs
from foilscope.readers.layouts import answer_sheets, learning_systems, moodle, online_forms, wide
from foilscope.responses import Missing

N = np.arange(40)
BARE = quiz.bare()
TOTALS = list(map(quiz.total, ANSWERS))
WORDS = [[quiz.text(*pair) for pair in enumerate(row)] for row in ANSWERS]
DIGITS = [[str(" ABCD".index(cell)) if cell else "" for cell in row] for row in ANSWERS]
TOPICS = ["ball", "book", "power", "cart", "ratio", "graph"]


def beside(rows, *columns):
    """Add columns, each a heading and then its cells, to the right of the rows."""
    return [[*row, *cells] for row, *cells in zip(rows, *columns, strict=True)]


def replaced(rows, changes):
    return [[changes.get(cell, cell) for cell in row] for row in rows]


def with_ids(rows):
    return [[id, *row] for id, row in zip(IDS, rows, strict=True)]


@pytest.mark.parametrize(
    ("module", "layouts"),
    [
        (learning_systems, "canvas canvas-new blackboard brightspace open-edx"),
        (online_forms, "google-forms microsoft-forms kahoot qualtrics lasso"),
        (answer_sheets, "zipgrade gradescope amc moodle-offline enem"),
        (moodle, "moodle"),
        (wide, "wide"),
    ],
)
def test_the_samples_in_the_docstrings_are_read_as_what_they_show(module, layouts):
    samples = re.findall(r"(?m)(?:^    .*\n)+", module.__doc__)
    assert [read(textwrap.dedent(sample)).layout for sample in samples] == layouts.split()


# Sources, headers and rows that are no people.

SAME_ANSWERS = {
    "lines that R quoted": lines('"{a}"'),
    "spaces that align the columns": "id   Q1  Q2  Q3  Q4  Q5  Q6\n" + lines("{id}  {a}", "   ", "."),
    "a first column named PAR1": [[f"PAR{n}" for n in range(1, 7)], *ANSWERS],
    "headings of one letter": [list("zuywxv"), *ANSWERS],
    "numbers as headings": [[3, 1, 2, 6, 5, 4], *ANSWERS],
    "no header, numbered students": [[f"Student {n}", *row] for n, row in enumerate(ANSWERS)],
    "a remark under an empty row": [*quiz.wide(), [""] * 11, ["Marked by the scanning office", *[""] * 10]],
    "averages as percentages": [["id", *NAMES], *with_ids(ANSWERS), ["Mean", *["52%"] * 6]],
    "an empty row under the header": [["id", *NAMES], [""] * 7, *with_ids(ANSWERS)],
    "a remark without a heading": beside(BARE, ["", *(["late", "", "", ""] * 10)]),
    "the answers again as a string": beside(BARE, ["responses", *lines("{a}").splitlines()]),
    "strings under any heading": "id,sheet\n" + lines("{id},{a}"),
    "strings beside a room": lines("{id},r{n},{a}"),
    "strings beside other columns": "id,form,sex,grade,room,answers\n" + lines("{id},A,f,9,r{n},{a}"),
    "a centred title": "      Quiz\n" + lines("{id} {a}"),
    "a title as long as a line": "Test results\n" + lines("T{id}{a}"),
    "a long title": "A test of forces and motion\n" + lines("{a}"),
    "a short title above names": "Quiz 3\n" + lines("STUDENT     {id} {a}"),
    "the longest name first": lines("SMITH       {id} {a}").replace("SMITH    ", "SMITHERON", 1),
    "a separator after each person": as_csv([NAMES, *([*row, ""] for row in ANSWERS)]),
    "a remark below strings": "id,answers\n" + lines("{id},{a}") + "Scanned on the first of March,\n",
    "a count of people to the right": "   40\n" + lines("{id} {a}"),
}


@pytest.mark.parametrize("name", SAME_ANSWERS)
def test_files_that_hold_the_same_answers(name):
    r = read(SAME_ANSWERS[name])
    assert np.array_equal(r.to_frame().fillna(""), ANSWERS)


@pytest.mark.parametrize("source", [ANSWERS, lines("{a}").splitlines()], ids=["rows", "strings"])
def test_a_list_is_one_table_unless_it_lists_files(source):
    assert letters(fs.read(source, KEY)) == (ANSWERS, KEY)


@pytest.mark.parametrize(
    "rows",
    [
        [["Mark", "C", "A", "B"], *([f"Child {n}", *row[:3]] for n, row in enumerate(ANSWERS))],
        [[["male", "female"][n % 2], *row] for n, row in enumerate(WORDS)],
        [[f"Student {n}", *row] for n, row in enumerate(WORDS)],
        [["yes" if cell == "A" else "no" for cell in row[:1] * 2 + row[1:2]] for row in ANSWERS],
        [*([f"Child {n}", *row] for n, row in enumerate(ANSWERS)), ["Max", *[""] * 6]],
    ],
)
def test_a_person_is_no_header_and_no_total(rows):
    assert read(rows).n_persons == len(rows)


def test_a_heading_for_people_shows_a_header_whose_words_recur():
    names = ["cat", "fox", "emu", "ant"]
    rows = [[f"Child {n}", *(name if n % 4 == 0 else "dog" for name in names[:n]), *names[n:]] for n in N]
    assert read([["name", *names], *rows], dict(zip(names, names, strict=True))).n_persons == 40


def test_short_rows_pass_where_the_file_leaves_out_every_empty_end():
    r = read("Q1,Q2,Q3\nA,B,C\nB,A\nA,,B\nC\n")
    assert (r.codes == Missing.BLANK).sum(axis=1).tolist() == [0, 1, 1, 2]


def test_an_absent_person_in_the_last_row_is_no_remark():
    rows = [["id", *NAMES], *with_ids(ANSWERS), ["00141", *[""] * 6]]
    assert read(rows).persons[-1] == "00141"


def test_orders_that_a_frame_declares():
    ratings = pd.Categorical(["hot", "cold", "warm"] * 2, ["cold", "warm", "hot"], ordered=True)
    frame = pd.DataFrame({"Q1": ratings, "Q2": ratings.as_unordered()})
    for source in (frame, pa.Table.from_pandas(frame)):
        assert [item.options for item in fs.read(source).items] == [
            ("cold", "warm", "hot"),
            ("cold", "hot", "warm"),
        ]


def test_a_text_that_spss_declares_missing(tmp_path):
    frame = pd.DataFrame({"Q1": list("ABZA"), "Q2": list("ABBA")})
    pyreadstat.write_sav(frame, str(tmp_path / "quiz.sav"), missing_ranges={"Q1": ["Z"]})
    assert fs.read(tmp_path / "quiz.sav").codes[:, 0].tolist() == [0, 1, Missing.BLANK, 0]


def test_a_workbook_whose_only_sheet_is_named_key(tmp_path):
    with pd.ExcelWriter(tmp_path / "key.xlsx") as book:
        pd.Series(KEYS, name="key").rename_axis("item").to_excel(book, sheet_name="Key")
    assert letters(read(BARE, tmp_path / "key.xlsx")) == (ANSWERS, KEY)


# Which columns are items.


@pytest.mark.parametrize(
    ("rows", "key", "items"),
    [
        (beside([TOPICS, *DIGITS], ["gesamtzahl", *(N % 3 + N // 30 * N)]), None, TOPICS),
        (beside([TOPICS, *WORDS], ["height", *(150 + N % 14)]), None, TOPICS),
        (beside([TOPICS, *WORDS], ["topic", *["Forces"] * 40]), {"ball": "rises", "book": "None"}, TOPICS),
        (beside([TOPICS, *ANSWERS], ["bonus", *"AB" * 20]), dict.fromkeys(TOPICS, "A"), [*TOPICS, "bonus"]),
        (beside([TOPICS, *ANSWERS], ["F1", *"AB" * 20], ["F2", *"BC" * 20]), None, [*TOPICS, "F1", "F2"]),
        (beside(BARE, ["R1", *"xy" * 20], ["R2", *"yx" * 18, *"xxyy"]), KEYS, [*NAMES, "R1", "R2"]),
        (beside(BARE, ["hand1", *["left", "right"] * 20]), None, NAMES),
        (beside(BARE, ["Q7", *["fine", "hard"] * 20]), KEYS, NAMES),
        (beside(BARE, ["Q1 sure", *"AB" * 20]), None, [*NAMES, "Q1 sure"]),
        (beside([TOPICS, *ANSWERS], ["a b c d e", *["up", "down"] * 20]), None, [*TOPICS, "a b c d e"]),
        (beside([TOPICS, *ANSWERS], ["fifth", *"EEEA" * 10]), None, [*TOPICS, "fifth"]),
        (beside([TOPICS, *DIGITS], ["lettered", *"ABCD" * 10]), None, [*TOPICS, "lettered"]),
        (beside([TOPICS, *ANSWERS], ["late", *"AB", *[""] * 38]), None, [*TOPICS, "late"]),
        (beside([TOPICS, *DIGITS], ["cycle", *[1] * 40]), None, [*TOPICS, "cycle"]),
        (beside(BARE, ["M1", *(150 + N % 14)], ["M2", *(50 + N % 15)]), KEYS, NAMES),
        ([TOPICS[:4], list("AAAB"), list("ACAB"), list("ADAE"), list("ACBE")], None, TOPICS[:4]),
    ],
)
def test_which_columns_are_items(rows, key, items):
    assert read(rows, key).item_names == items


def test_worded_answers_of_a_small_class_are_no_second_header():
    rows = [["up", "red", "one"], *[["down", "blue", "two"]] * 4]
    assert read([NAMES[:3], *rows]).n_persons == 5
    assert read([NAMES, quiz.STEMS, *WORDS]).n_persons == 40


def test_a_key_sheet_may_carry_the_teachers_name():
    rows = [["name", "teacher", *NAMES], ["KEY", "Ms Moss", *KEY]]
    rows += [[f"Student {n}", "Ms Moss", *row] for n, row in enumerate(ANSWERS)]
    assert letters(read(rows)) == (ANSWERS, KEY)


def test_a_student_named_marks_is_no_row_of_points():
    rows = [["name", *NAMES], ["Marks", *ANSWERS[0]], *([f"Child {n}", *ANSWERS[n]] for n in N[1:])]
    assert letters(read(rows))[0] == ANSWERS


# Tables that are not plain, and plain ones that look otherwise.

SPARSE = [[f"p{id}", f"t{(n + i * 7) % 30}", row[i]] for n, (id, row) in PEOPLE for i in range(3)]
PATTERNS = [[*pattern, 1 + n % 5] for n, pattern in enumerate(product("ABCD", repeat=3))]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([["Learner", "Task", "Reply"], *SPARSE], {}, "Learner is on several rows"),
        ([*BARE, [1] * 6], {}, "values on row 42"),
        ([["id", *NAMES], ["KEY", *KEY], ["KEY", *KEY[::-1]], *with_ids(ANSWERS)], {}, "different keys"),
        ([["name", "midterm", "homework"], *([f"S {n}", n % 20, n % 19] for n in N)], {}, "no items"),
        ([*quiz.long(), ["", "Q1", "A"]], {}, "names no person on row 242"),
        (only_columns(quiz.canvas(), lambda name: name != "1.0"), {"layout": "canvas"}, "by its points"),
        (only_columns(quiz.canvas_new(), lambda name: name != "Status"), {}, "Each ItemID needs"),
        ([*quiz.enem()[:9], [1, "", 1075, "ABC", KEY]], {}, "differ in length on row 10"),
        (quiz.enem(), {"area": "CN"}, "--area: MT"),
        (quiz.iteman().replace("YYYYYY", "YYYYY"), {}, "each of the 6 items"),
        (quiz.strings(), {"positions": "answers=seven"}, "no range"),
        ("Dear all\nthe results\nare attached.\n", {}, "unclear where the answers stand"),
        (f"      {KEY}\n      {KEY[::-1]}\n{quiz.strings()}", {}, "may be the key or a person"),
        (lines("{id}{a}", digits=True), {"key": "14122114"}, "--positions"),
        (BARE, {"separator": '"'}, "one character"),
        (BARE, {"key": file("\n")}, "key is empty"),
        (BARE, {"key": file("item,key\nQ1,A\n,B\n")}, "names no item"),
        (BARE, {"key": file([NAMES, KEY, KEY[::-1]])}, "shape is unknown"),
        ("Q1,Q2,Q3\nA,B,\nB,A\nA,C,B\nC\n", {}, "Row 3 has 2 cells"),
        (lines("{id} {a} {a}"), {}, "unclear where the answers stand"),
        (",,,\n,,,\n", {}, "no rows"),
    ],
)
def test_refusals_name_their_cause(rows, options, cause):
    with pytest.raises(fs.InputError, match=cause):
        read(rows, **options)


def test_utf_16_without_its_mark_is_named():
    with pytest.raises(fs.InputError, match="utf-16-le"):
        fs.read(io.BytesIO(as_csv(BARE).encode("utf-16-le")))


@pytest.mark.parametrize(
    ("rows", "options", "n_items"),
    [
        ([[*TOPICS[:3], "freq"], *PATTERNS], {}, 3),
        ([NAMES[:3], *(row[:3] for row in PATTERNS)], {}, 3),
        ([["name", *TOPICS[:3]], *([f"Child {n}", *row[:3]] for n, row in enumerate(PATTERNS))], {}, 3),
        ([[f"Q{n} {when}" for when in ("now", "later") for n in (1, 2, 3)], *DIGITS], {"scale": True}, 6),
        ([NAMES, *WORDS[:4]], {}, 6),
        ([["Newton One", "Newton Two", "Free Fall"], list("ABA"), list("BBA")], {}, 3),
        ([*BARE, [1] * 6], {"layout": "wide"}, 6),
        ([*BARE, [1] * 6], {"items": "Q1:Q6"}, 6),
        (
            [[*NAMES, "total"], *([*row, sum(map(int, filter(None, row)))] for row in DIGITS)],
            {"scale": True},
            6,
        ),
        ([["Newton One", "Newton Two", "Free Fall"], *(row[:3] for row in ANSWERS)], {}, 3),
        ([[*NAMES[:3], "R1", "R2", "R3"], *ANSWERS], {}, 6),
        ([[*NAMES[:3], "R1", "R2", "R3"], list("ABCAAA"), list("BBAAAA")], {}, 6),
        ([[*NAMES[:3], "R1", "R2", "R3"], *([int(cell == "A") for cell in row] for row in ANSWERS)], {}, 6),
    ],
)
def test_plain_tables_that_look_otherwise(rows, options, n_items):
    assert read(rows, **options).n_items == n_items


# Answer strings.


def test_a_blank_sheet_on_the_first_of_trimmed_lines_is_a_person():
    assert read("00100\n" + quiz.strings(), KEY).persons[0] == "00100"


@pytest.mark.parametrize(
    ("text", "key", "first", "last"),
    [
        (lines("{n:<3}{a}", blank="."), None, 0, 12),
        (lines("{a}", join=" "), None, 2, 40),
        (lines("2024{id} {a}"), KEY, 0, 40),
        (lines("{a}", digits=True), None, 0, 40),
    ],
    ids=["ids padded on the right", "a blank first answer", "long ids", "digits alone"],
)
def test_where_the_answers_stand(text, key, first, last):
    r = read("".join(text.splitlines(keepends=True)[first:last]), key)
    expected = ANSWERS if "A" in text else DIGITS
    assert r.to_frame().fillna("").to_numpy().tolist() == expected[first:last]


def test_a_line_with_a_shorter_id_has_lost_no_answer():
    text = lines("{id} {a}", blank=".").replace("00101", "101")
    assert not notes(read(text, KEY), "short_lines")


def test_a_key_line_above_fields_whose_positions_are_given():
    r = read(f"{KEY}\n" + lines("{id}V{a}"), positions="id=1-5,answers=7-9,10-12")
    assert letters(r) == (ANSWERS, KEY)


def test_an_item_that_everyone_left_blank_keeps_its_place():
    r = read("".join(f" {line[1:]}\n" for line in lines("{a}").splitlines()), KEY)
    assert r.key == {str(n): (KEY[n - 1],) for n in range(2, 7)}


def test_a_key_sheet_is_no_person_on_a_models_items():
    items = read(quiz.strings(), KEY).items
    assert read(f"      {KEY}\n{quiz.strings()}", expect=items).n_persons == 40


def test_iteman_without_ids():
    r = read(f"6 O N 0\n{KEY}\n444444\nYYYYYY\n" + lines("{a}", blank="O"))
    assert letters(r) == (ANSWERS, KEY)


def test_a_form_map_of_one_form_needs_no_letter_on_the_lines():
    form_map = [["form", "position", "item"], *(["A", n, name] for n, name in enumerate(NAMES, 1))]
    assert letters(read(quiz.strings(), KEYS, forms=file(form_map))) == (ANSWERS, KEY)


# A row for each answer.


def long_with(heading, cell):
    header, *rows = quiz.long()
    return [[heading, *header], *([cell(n, row), *row] for n, row in enumerate(rows))]


LONG_TABLES = {
    "questions by their text": replaced(quiz.long(), {"item": "question"}),
    "people by two names": replaced(
        [[row[0], row[1][-1], *row[2:]] for row in long_with("last name", lambda n, row: f"F{row[0][:-1]}")],
        {"n": "first name"},
    ),
    "an empty row and one without an item": [*quiz.long(), ["", "", ""], ["00101", "", ""]],
    "numbered rows with repeats": [
        [n or "row", *row] for n, row in enumerate([*quiz.long(), *quiz.long()[1:7]])
    ],
}


@pytest.mark.parametrize("name", LONG_TABLES)
def test_long_tables_that_hold_the_same_answers(name):
    assert letters(read(LONG_TABLES[name], KEYS)) == (ANSWERS, KEY)


def test_partial_points_in_a_long_table():
    r = read(long_with("points", lambda n, row: 2 if row[2] == KEYS[row[1]] else 0.5 * (row[2] == "C")))
    assert r.points.tolist() == [2 * quiz.total(row) + 0.5 * row.count("C") for row in ANSWERS]


def test_sections_that_number_their_own_items_are_no_other_people():
    rows = replaced(long_with("section", lambda n, row: n % 6 // 3), {"Q4": "Q1", "Q5": "Q2", "Q6": "Q3"})
    with pytest.raises(fs.InputError, match="each time with another section"):
        read(rows)


def test_a_rare_question_is_named_only_by_an_id_or_by_the_key():
    rows = [*quiz.long(), ["00101", "Q7", "A"], ["00101", "bonus", "A"], ["00101", "Ann Lee", "A"]]
    names = read(rows, KEYS | {"bonus": "A"}).item_names
    assert names[6:] == ["Q7", "bonus", "(rare question 1)"]


def test_described_groups_are_named_by_their_stems():
    rows = quiz.blackboard()
    r = read(rows, columns="stem=Question *,answer=Answer *,points=Auto Score *")
    assert (letters(r), sorted(r.item_names)) == ((ANSWERS, KEY), sorted(quiz.STEMS))


def test_described_answers_alone_cannot_show_that_an_item_was_not_shown():
    assert read(quiz.wide(), columns="answer=Q*").missing_counts[Missing.BLANK] == 3


# The systems' exports.


def moodle_with(question, answers, key):
    cells = [(question(n), answers[n % len(answers)], key(n)) for n in N]
    return beside(quiz.moodle(), *zip(("Question 7", "Response 7", "Right answer 7"), *cells, strict=True))


def in_german_forms():
    header, *rows = quiz.microsoft_forms()
    return [[name.replace("Points -", "Punkte –").replace("Total points", "Summe") for name in header], *rows]


@pytest.mark.parametrize(
    ("rows", "dropped", "layout", "key"),
    [
        (quiz.moodle, ("Question", "Right", "Grade"), "moodle", ""),
        (quiz.moodle, ("Question", "Grade", "Last", "Email", "Sta"), "moodle", KEY),
        (quiz.moodle, ("Question 1",), "moodle", KEY),
        (quiz.moodle_in_polish, ("Poprawna",), "moodle", ""),
        (quiz.enem, ("TX_GABARITO",), "enem", ""),
        (quiz.brightspace, ("Section",), "brightspace", KEY),
        (quiz.lasso, ("course_id",), "lasso", ""),
        (quiz.qualtrics, ("Finished",), "qualtrics", ""),
    ],
)
def test_exports_without_some_of_their_columns(rows, dropped, layout, key):
    r = read(only_columns(rows(), lambda name: not name.startswith(dropped)))
    assert (r.layout, letters(r)) == (layout, (ANSWERS, key))


@pytest.mark.parametrize(
    "rows",
    [
        beside([[f"Item {n}" for n in range(1, 7)], *ANSWERS], ["Mark/6", *TOTALS]),
        [[f"Response {n}" for n in range(1, 7)], *ANSWERS],
        [[f"pre_{n}" for n in range(1, 7)], *ANSWERS],
        [[f"{n}: {stem}" for n, stem in enumerate(quiz.STEMS, 1)], *ANSWERS],
        [[f"V{n}" for n in range(1, 7)], *ANSWERS],
        beside(BARE, ["StartDate", *["2024-03-01"] * 40], ["ResponseId", *IDS]),
    ],
)
def test_plain_tables_with_headings_like_a_systems(rows):
    r = read(rows)
    assert (r.layout, r.n_items, r.n_persons) == ("wide", 6, 40)


@pytest.mark.parametrize("worth", ["1.0", "1"])
def test_a_canvas_export_whose_repeated_headings_pandas_renamed(worth):
    header, *rows = quiz.canvas()
    frame = pd.read_csv(file([*replaced([header], {"1.0": worth}), *rows]), dtype=str, keep_default_na=False)
    r = fs.read(frame)
    assert (letters(r), r.marks.worth.tolist()) == ((ANSWERS, KEY), [1] * 6)


def test_a_canvas_question_may_be_a_picture_or_worth_one_and_a_half():
    rows = replaced(quiz.canvas(), {f"900: {quiz.STEMS[0]}": "900:"})
    assert read(rows).item_names[0] == "900"
    r = with_canvas_question("Pick", "1.5", lambda n: [["this", "that"][n % 2], n % 2])
    assert r.marks.worth[0] == 1.5


def test_a_stray_space_in_a_players_name_makes_no_other_player():
    rows = quiz.kahoot()
    rows[1][9] = rows[1][9].replace(" ", "\xa0")
    assert letters(read(rows)) == (ANSWERS, KEY)


def test_an_offline_quiz_whose_columns_were_moved():
    r = read([[*row[4:], *row[:4]] for row in quiz.moodle_offline()])
    assert (r.layout, letters(r)) == ("moodle-offline", (ANSWERS, KEY))


def test_an_empty_row_in_an_export_is_no_absent_person():
    assert "row 42: empty" in notes(read([*quiz.zipgrade(), [""] * 36]))


def test_lassos_newer_headings():
    header, *rows = quiz.lasso()
    header = [re.sub(r"pre_(\d)", r"admin_1_\1_answer", name) for name in header]
    header = [re.sub(r"post_(\d)", r"admin_2_\1_answer", name) for name in header]
    assert letters(read([header, *rows], KEYS)) == (ANSWERS, KEY)


def test_a_grid_in_a_google_form_takes_no_question_away():
    rows = beside(quiz.google_forms(), ["Rate the topic [power]", *["easy", "hard"] * 20])
    assert letters(read(rows)) == (ANSWERS, KEY)


def test_a_canvas_survey_keeps_its_questions():
    assert read(replaced(quiz.canvas(), {"1.0": "0.0"})).n_items == 6


def test_an_ungraded_google_form_keeps_its_questions():
    rows = replaced(quiz.google_forms(), {"1.00 / 1": "-- / 0", "0.00 / 1": "-- / 0"})
    assert read(rows).n_items == 7


def test_microsoft_forms_in_another_language_can_be_described():
    r = read(in_german_forms(), columns="answer=*,points=Punkte *")
    assert (r.sum_scores.tolist(), r.item_names[-6:]) == (TOTALS, quiz.STEMS)


def test_brightspace_options_that_are_pictures():
    r = read(replaced(quiz.brightspace(), {"watt": "", "joule": ""}))
    assert r.key[quiz.STEMS[2]] == ("(no text)",)


def test_moodle_questions_that_list_no_options():
    r = read(moodle_with(lambda n: "Name it: force; in one word", ["weight", "mass"], lambda n: "weight"))
    assert (r.items[6].stem, r.items[6].options) == ("Name it: force; in one word", ("mass", "weight"))


def test_moodle_drawn_questions_with_one_stem():
    def question(n):
        return ["Pick: up; left; down", "Pick: up; left; right", "Pick: up; red; blue"][n % 3]

    r = read(moodle_with(question, ["up"], lambda n: ["up", "left", "up"][n % 3]))
    assert r.n_items == 9


def test_moodle_calculated_questions_have_no_one_key():
    r = read(moodle_with(lambda n: "Add them", ["3", "4", "5"], lambda n: "345"[n % 3]))
    assert (r.n_items, "differs between students" in notes(r)) == (6, True)


def test_random_slots_are_noticed_among_a_few_students():
    rows = only_columns(quiz.moodle_shuffled()[:4], lambda name: not name.startswith("Question"))
    with pytest.raises(fs.InputError, match="different questions"):
        read(rows)


def test_moodle_before_anything_is_graded():
    header, *rows = quiz.moodle()
    r = read([header, *([*row[:6], "Not yet graded", *row[7:]] for row in rows)])
    assert r.points.tolist() == TOTALS


def qualtrics_with(name, import_id, cells):
    return beside(quiz.qualtrics(), [name, "Tell us", f'{{"ImportId":"{import_id}"}}', *cells])


@pytest.mark.parametrize("import_id", ["prime", "QID7_4_TEXT", "QID7_PAGE_SUBMIT"])
def test_a_qualtrics_import_id_shows_that_a_column_is_no_item(import_id):
    assert read(qualtrics_with("Q7", import_id, ["rises", "falls"] * 20)).item_names == NAMES


def test_qualtrics_skip_codes():
    one_skip = replaced(quiz.qualtrics(), {"-99": ""})
    one_skip[3][8] = "-99"
    assert read(one_skip).codes[0, 0] == Missing.BLANK
    assert read(one_skip, missing={"-99": "invalid"}).codes[0, 0] == Missing.INVALID
    quantities = qualtrics_with("Q7", "QID7", ["0.5", "1", "2", "-1"] * 10)
    assert (read(quantities).codes[:, :6] == Missing.BLANK).sum() == 3


def test_a_number_that_many_chose_on_a_few_questions_is_no_skip_code():
    r = read(replaced(quiz.qualtrics(), {"-99": "", "rises": "0", "gravity and the push": "0"}))
    assert "0" in r.items[0].options


# Keys.


def test_two_right_answers_that_were_typed_without_quotes():
    assert read(BARE, file("item,key\nQ1,A,C\nQ2,D\n")).key == {"Q1": ("A", "C"), "Q2": ("D",)}


def test_a_first_item_without_a_key_still_names_a_position():
    r = read(quiz.strings(), file([["Q1", ""], *list(KEYS.items())[1:]]))
    assert (r.item_names, list(r.key)) == (NAMES, NAMES[1:])


@pytest.mark.parametrize(
    "key",
    [
        [
            ["item", "option", "correct"],
            *([q, o, "no" if o != k else "yes"] for q, k in KEYS.items() for o in "ABCD"),
        ],
        [["item", "option", "key"], *([q, o, k] for q, k in KEYS.items() for o in "ABCD")],
        [["item", "option", "key"], *([q, o, o * (o == k)] for q, k in KEYS.items() for o in "ABCD")],
        [["item", "key", "text"], *([q, k, "Why?"] for q, k in KEYS.items())],
    ],
)
def test_further_tables_of_keys(key):
    assert letters(read(BARE, file(key))) == (ANSWERS, KEY)


def test_a_numbered_key_that_is_repeated_on_each_options_row_is_no_flag():
    rows = [[name, option, "ABCD".index(key) + 1] for name, key in KEYS.items() for option in (1, 2, 3, 4)]
    assert read([NAMES, *DIGITS], file([["item", "option", "key"], *rows])).sum_scores.tolist() == TOTALS


@pytest.mark.parametrize(
    ("names", "key", "n_keyed"),
    [
        (TOPICS, zip(TOPICS, KEY, strict=True), 6),
        (["warmup", *NAMES[1:]], zip(["warmup", *NAMES[1:]], KEY, strict=True), 6),
        (["Time", *NAMES[1:]], [["Time", *NAMES[1:]], KEY], 6),
    ],
)
def test_no_entry_of_a_key_is_taken_for_a_heading(names, key, n_keyed):
    r = read([names, *ANSWERS], file(list(key)))
    assert (r.item_names, list(r.key)) == (names, names[-n_keyed:])


def test_a_key_string_may_be_longer_than_any_path_and_a_file_may_be_named_like_one(tmp_path, monkeypatch):
    assert len(fs.read(np.tile(ANSWERS, 50), KEY * 50, layout="wide").key) == 300
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ab-1").write_text(KEY)
    assert letters(read(BARE, "ab-1")) == (ANSWERS, KEY)
