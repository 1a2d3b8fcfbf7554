"""An export that no layout knows is read rightly, or refused with what was seen."""

import pytest
from readers import quiz
from readers.quiz import ANSWERS, KEY, KEYS, NAMES, PEOPLE, letters, read

import foilscope as fs


def beside(suffix, cell):
    header = ["id", *NAMES, *(name + suffix for name in NAMES)]
    return [header] + [[id, *row, *(cell(*pair) for pair in enumerate(row))] for _, (id, row) in PEOPLE]


def long_table(header=("Who", "Task", "Given", "Wanted")):
    return [header] + [[f"p{id}", f"t{i}", c, KEY[i]] for _, (id, row) in PEOPLE for i, c in enumerate(row)]


def row_per_option():
    rows = [[id, f"t{i}", o, o == c] for _, (id, row) in PEOPLE for i, c in enumerate(row) for o in "ABCD"]
    return [["Learner", "Task", "Box", "Ticked"], *rows]


@pytest.mark.parametrize(
    ("rows", "seen"),
    [
        (quiz.unknown_export(), "Got 1, .* follow from others"),
        (beside("_ok", lambda i, c: "yn"[c != KEY[i]]), "Q1_ok, .* follow from others"),
        (
            [
                [name.replace("Q", "K") if "x" in name else name for name in row]
                for row in beside("x", lambda i, c: KEY[i])
            ],
            "several columns, such as Q1 and K1x",
        ),
        (beside("_sure", lambda i, c: "ABCD".find(c) % 2 + i % 2), "follow from others|several columns"),
        (
            [["", *(f"Ann Smith{c}" for c in "abcdefgh")], *([stem, *"ABCDABCD"] for stem in quiz.STEMS)],
            "rows are questions",
        ),
        ([["Question", "s1", "s2"], *([name, "A", "B"] for name in NAMES)], "rows are questions"),
        (
            [
                [*NAMES, "total"],
                *(
                    [*(2 * (c == k) for c, k in zip(row, KEY, strict=True)), 2 * quiz.total(row)]
                    for row in ANSWERS
                ),
            ],
            "add up",
        ),
        (long_table(), "Who is on several rows, one for each Task"),
        (row_per_option(), "Learner is on several rows"),
        ([*quiz.bare(), ["0.52", "0.61", "0.40", "0.55", "0.71", "0.38"]], "values on row 42"),
        ([NAMES, list(KEY), ["mc", "mc", "mc", "tf", "", ""], *ANSWERS], "values on row 3"),
        ([["Name", "Q. 1 /1.00", "Q. 2 /1.00"], *([n, n % 2, n % 3 // 2] for n in range(20))], "hold points"),
    ],
)
def test_what_is_no_plain_table_is_refused(rows, seen):
    with pytest.raises(fs.InputError, match=seen):
        read(rows)


def test_the_user_describes_groups_of_columns():
    r = read(quiz.unknown_export(), columns="answer=Given *,key=Wanted *,points=Got *,possible=Of *")
    assert (letters(r), r.marks.worth.tolist()) == ((ANSWERS, KEY), [1] * 6)
    r = read(beside(" pts", lambda i, c: 2 * (c == KEY[i])), columns={"answer": "Q*", "points": "Q* pts"})
    assert (letters(r), r.points.tolist()) == ((ANSWERS, KEY), [2 * quiz.total(row) for row in ANSWERS])


def test_the_user_describes_a_row_per_answer():
    r = read(long_table(), columns={"item": "Task", "answer": "Given", "key": "Wanted"}, id="Who")
    assert letters(r) == (ANSWERS, KEY)


@pytest.mark.parametrize("columns", ["answer=Nothing *", "key=Wanted *", "answer=Given 1", "answer"])
def test_a_faulty_description_is_refused(columns):
    with pytest.raises(fs.InputError, match=r"--columns|No column is named"):
        read(quiz.unknown_export(), columns=columns)


def test_a_column_of_points_beside_each_item_is_read():
    r = read(beside("_score", lambda i, c: 2 * (c == KEY[i])))
    assert (letters(r), r.points.tolist()) == ((ANSWERS, KEY), [2 * quiz.total(row) for row in ANSWERS])


def test_columns_about_the_items_that_a_key_names_are_no_items():
    assert read(beside("_sure", lambda i, c: "ABCD".find(c) % 2), KEYS).item_names == NAMES


def test_a_long_table_under_other_headings():
    assert letters(read(long_table(["UserId", "QuestionId", "AnswerValue", "CorrectAnswer"]))) == (
        ANSWERS,
        KEY,
    )


def test_items_named_by_their_right_answers():
    names = ["cat", "dog", "bird", "fish", "frog", "mouse"]
    rows = [
        [name if c == k else f"a {c}" for name, c, k in zip(names, row, KEY, strict=True)] for row in ANSWERS
    ]
    r = read([names, names, *rows])
    assert (r.item_names, r.n_persons) == (names, 41)


def test_a_background_rating_beside_several_scales_is_no_item():
    names = [f"{scale}{n}" for scale in "ACE" for n in (1, 2)]
    rows = [[" ABCD".index(c or "A") for c in row] + [n % 4 + 1] for n, row in enumerate(ANSWERS)]
    assert read([[*names, "schooling"], *rows], scale=True).item_names == names
