"""Points as the test was marked, select-all and typed answers, weights, and several terms."""

import numpy as np
import pandas as pd
import pytest
from readers import quiz
from readers.quiz import ANSWERS, KEY, KEYS, NAMES, STEMS, file, notes, read

import foilscope as fs
from foilscope.responses import Missing

RIGHT = np.array(ANSWERS) == np.array(list(KEY))
BLANK = np.array(ANSWERS) == ""
TOTALS = RIGHT.sum(axis=1)


def canvas(*questions, rows=None, first_id=77):
    """The quiz with more questions, each (stem, worth, person -> (answer, points)), counted in its total."""
    rows = rows or quiz.canvas()
    for id, (stem, worth, cell) in enumerate(questions, first_id):
        rows[0][-3:-3] = [f"{id}: {stem}", worth]
        for n, row in enumerate(rows[1:]):
            row[-3:-3] = cell(n)
            row[-1] += float(cell(n)[1] or 0)
    return rows


ESSAY = ("Explain.", "5.0", lambda n: (f"I think that there are {n} reasons for it", n % 6))
NEGATIVE = ("Guess.", "3.0", lambda n: [("up", 3), ("down", -1), ("", 0), ("level", 1.5)][n % 4])
SETS = ("Tick.", "2.0", lambda n: [("x\\, y,z", 2), ("z,x\\, y", 2), ("z", 1), ("w,z", 0)][n % 4])
NUMBERS = ["9.8100", "9.8000", "10.0000", "4.9000", "4.9000"]
TYPED = ("Type.", "1.0", lambda n: (NUMBERS[n % 5], int(n % 5 < 3)) if n < 35 else (f"{n}.5000", 0))


def test_points_equal_the_gradebook():
    rows = canvas(ESSAY, NEGATIVE, SETS, TYPED)
    rows[4][-1] += 2
    r = read(rows)
    assert r.points.tolist() == [row[-1] for row in rows[1:]]
    assert (r.marks.worth.sum(), r.n_items) == (17, 9)
    assert r.sum_scores[:4].tolist() == np.add(TOTALS[:4], [3, 2, 1, 0]).tolist()


def test_a_corrected_key_marks_again_only_what_it_changes():
    rows = canvas(NEGATIVE)
    before = read(rows).points
    assert (read(rows, rekey={"77": "down"}).points - before)[:4].tolist() == [-4, 4, 0, 0]
    assert (read(rows, accept={"77": "down"}).points - before)[:4].tolist() == [0, 4, 0, 0]
    assert read(rows, drop="77").points.tolist() == TOTALS.tolist()


def test_a_key_gives_worths_penalties_and_credit_for_all():
    key = [
        ["item", "key", "points", "penalty"],
        *([q, k, n, 0.25] for n, (q, k) in enumerate(KEYS.items(), 1)),
    ]
    key[6][1] = "all"
    r = read(quiz.wide(), file(key))
    expected = np.where(RIGHT, np.arange(1, 7), -0.25 * ~BLANK)[:, :5].sum(axis=1) + 6
    assert r.points.tolist() == expected.tolist()
    assert read(quiz.wide()[:3], expect=r.items).points.tolist() == expected[:2].tolist()
    assert read(quiz.wide(), KEYS).marks is None


def test_a_key_gives_partial_credit():
    key = [["item", "option", "points"], *(["Q1", o, p] for o, p in zip("ABCD", (2, 0.5, 0, 0), strict=True))]
    r = read(quiz.wide(), file(key))
    assert r.key == {"Q1": ("A",)}
    assert r.points.tolist() == [{"A": 2, "B": 0.5}.get(row[0], 0) for row in ANSWERS]


def test_a_row_of_points_among_the_answers():
    header, *rows = quiz.wide()
    r = read([header, ["Key", "", "", "", *KEY, ""], ["Points", "", "", "", *range(1, 7), 21], *rows])
    assert r.points.tolist() == (RIGHT @ np.arange(1, 7)).tolist()


def test_a_key_beside_moodles_grades_adds_nothing():
    rows = [
        [c for c, name in zip(row, quiz.moodle()[0], strict=True) if "Right" not in name]
        for row in quiz.moodle()
    ]
    assert read(rows, [quiz.text(*pair) for pair in enumerate(KEY)]).points.tolist() == TOTALS.tolist()


def test_points_given_by_hand_override():
    rows = quiz.blackboard()
    rows[1][8] = 0.5
    assert read(rows).points[0] == 2 * TOTALS[0] - rows[1][7] + 0.5


@pytest.mark.parametrize("last_row", ["", "Overall average", "Gesamtdurchschnitt"])
def test_moodle_worths_are_recovered_from_its_grades(last_row):
    rows, worths = quiz.moodle(), [0.5, 0.5, 1, 1, 1, 2]
    for row, right in zip(rows[1:], RIGHT, strict=True):
        row[6] = right @ worths
    if last_row:
        rows.append([last_row, *[""] * 5, 3.17, *[""] * 18])
    r = read(rows)
    assert (r.marks.worth.tolist(), r.points.tolist()) == (worths, (RIGHT @ worths).tolist())


@pytest.mark.parametrize("wrong", ["", "words"])
def test_an_option_that_is_a_picture(wrong):
    r = read(canvas(("Which graph?", "1.0", lambda n: [("", 1), (wrong, 0)][n % 2])))
    assert (r.n_options[-1], r.sum_scores[:2].tolist()) == (2, [TOTALS[0] + 1, TOTALS[1]])


@pytest.mark.parametrize("n_people", [6, 40])
def test_sets_and_typed_numbers_are_items_in_any_class(n_people):
    r = read(canvas(SETS, TYPED)[: n_people + 1])
    assert r.item("77").options == ("w; z", "x, y; z", "z")
    assert r.key["77"] == ("x, y; z",)
    assert (len(r.key["78"]), r.item("78").is_typed) == (1, True)


def first_item(cells, key):
    frame = pd.DataFrame({"Q1": cells, "Q2": (list("ABC") * len(cells))[: len(cells)]})
    return fs.read(frame, key if hasattr(key, "read") else {"Q1": key})


@pytest.mark.parametrize("key", ["A,C", "ca", "A;C"])
def test_a_set_is_right_in_any_order_and_its_parts_are_not(key):
    r = first_item(["A,C", "C,A", "A,C", *"ABC" * 6], key)
    assert r.sum_scores.tolist() == [1] * 3 + [0] * 18


def test_rankings_are_not_taken_for_sets():
    assert first_item(["ABC", "BAC", "CAB"] * 4, "BAC").sum_scores.tolist() == [0, 1, 0] * 4


@pytest.mark.parametrize("key", [["0.5", "0.02"], ["0.5", "4%"], ["0.5 ± 0.02", ""]])
def test_a_tolerance_in_the_key(key):
    cells = ["0.5", ".50", "0,5", "0.52", "0.53", "5"]
    r = first_item(cells, file([["item", "key", "tolerance"], ["Q1", *key]]))
    assert r.sum_scores.tolist() == [1, 1, 1, 1, 0, 0]
    new = fs.read(pd.DataFrame({"Q1": ["0.49", "0.4"]}), expect=r.items).conform(r.items)
    assert new.sum_scores.tolist() == [1, 0]


def test_scores_of_zero_and_one_need_no_key():
    assert read([NAMES, *RIGHT.astype(int)]).sum_scores.tolist() == TOTALS.tolist()


def test_patterns_with_counts_are_that_many_people():
    r = read([["Q1", "Q2", "Freq"], ["A", "A", 5], ["A", "B", 0], ["B", "A", 2], ["B", "B", 1]], "AA")
    assert r.sum_scores.tolist() == [2] * 5 + [1, 1, 0]


def test_case_weights_are_pointed_out_and_used_only_if_asked():
    frame = pd.DataFrame(ANSWERS, columns=NAMES).assign(weight=[0.5, 2] * 20)
    assert '--case-weights "weight"' in notes(r := fs.read(frame))
    assert r.case_weights is None
    assert fs.read(frame, case_weights="weight").case_weights.tolist() == [0.5, 2] * 20
    with pytest.raises(fs.InputError, match="row 3 is not"):
        fs.read(frame.assign(weight=[1, 1, 0] + [1] * 37), case_weights="weight")


def later_term(*questions):
    """Other ids and another order, with the first question replaced."""
    rows = canvas(*questions, first_id=87)
    rows = [[*row[:8], *row[12:14], *row[10:12], *row[14:]] for row in rows]
    rows[0] = [name.replace("90", "40", 1) for name in rows[0]]
    for row, right in zip(rows[1:], RIGHT, strict=True):
        row[-1] -= int(right[0])
    return canvas(("A new question", "1.0", lambda n: [("yes", 1), ("no", 0)][n % 2]), rows=rows, first_id=99)


def test_terms_are_pooled_by_wording(tmp_path):
    terms = {"spring.csv": canvas(TYPED), "autumn.csv": later_term(TYPED)}
    for name, rows in terms.items():
        (tmp_path / name).write_text(quiz.as_csv(rows), encoding="utf-8")
    r = fs.read([tmp_path / name for name in terms], group="file")
    assert [item.stem for item in r.items] == [*STEMS, "Type.", "A new question"]
    assert r.people["file"].tolist() == ["spring.csv"] * 40 + ["autumn.csv"] * 40
    assert r.codes[:40, 1:7].tolist() == r.codes[40:, 1:7].tolist()
    assert {*r.codes[40:, 0], *r.codes[:40, 7]} == {Missing.NOT_SHOWN}
    assert r.points.tolist() == [row[-1] for rows in terms.values() for row in rows[1:]]


@pytest.mark.parametrize(
    "edited",
    [
        ("Guess. ", "3.0", lambda n: [("up", 0), ("down", 3)][n % 2]),
        ("Guess.", "3.0", lambda n: [("up", 3), ("sideways", 0), ("level", 0)][n % 3]),
    ],
)
def test_an_edited_key_or_option_makes_another_item(edited):
    r = fs.read([file(canvas(NEGATIVE)), file(canvas(edited))])
    assert r.item_names[6:] == ["77", "77 (2)"]
    assert "77 (2)" in notes(r, "edited")


def test_terms_from_different_systems_keep_their_own_points():
    r = fs.read([file(write()) for write in (quiz.canvas, quiz.moodle, quiz.blackboard, quiz.kahoot)])
    assert (r.n_items, r.points.tolist()) == (6, [*TOTALS, *TOTALS, *2 * TOTALS, *TOTALS])


def test_without_stems_or_keys_other_options_show_another_question():
    first = pd.DataFrame({"Q1": ["up", "down"] * 3, "Q2": ["red", "blue"] * 3, "Q3": ["hot", "cold"] * 3})
    assert fs.read([first, first.assign(Q2=["cat", "dog"] * 3)]).item_names == ["Q1", "Q2", "Q3", "Q2 (2)"]
    with pytest.raises(fs.InputError, match="given twice"):
        fs.read(["spring.csv", "spring.csv"])


def test_a_question_may_change_its_worth():
    doubled = ("Guess.", "6.0", lambda n: (NEGATIVE[2](n)[0], 2 * NEGATIVE[2](n)[1]))
    r = fs.read([file(canvas(NEGATIVE)), file(canvas(doubled))])
    assert (r.key["77"], r.points[[0, 40]].tolist()) == (("up",), [TOTALS[0] + 3, TOTALS[0] + 6])


def test_terms_pasted_into_one_file():
    first, second = canvas(NEGATIVE), canvas(("Another?", "3.0", lambda n: [("yes", 3), ("no", 0)][n % 2]))
    r = read([*first, *second])
    assert (r.n_persons, r.n_items) == (80, 8)
    with pytest.raises(fs.InputError, match="item 77 changes near row 42"):
        read([*first, *second[1:]], attempts="all")


@pytest.mark.parametrize("expecting", [True, False])
def test_a_later_term_is_put_on_a_models_items(expecting):
    first = read(canvas(TYPED))
    rows = later_term(("Type.", "1.0", lambda n: ("9.7900", 1) if n < 30 else ("1.0000", 0)))
    r = read(rows, expect=first.items if expecting else ()).conform(first.items, partial=True)
    assert r.codes[:, 1:6].tolist() == first.codes[:, 1:6].tolist()
    assert r.to_frame()["77"].tolist() == [*first.key["77"] * 30, *[first.item("77").pooled] * 10]
    assert r.points.tolist() == [row[-1] for row in rows[1:]]
    assert "99" in notes(r, "unused_items")


def test_a_reworded_question_is_not_taken_for_the_models():
    items, rows = read(quiz.canvas()).items, quiz.canvas()
    rows[0][8] = "900: A ball is thrown up. Its speed:"
    r = read(rows, expect=items).conform(items, partial=True)
    assert set(r.codes[:, 0]) == {Missing.NOT_SHOWN}
    assert "900 (reworded)" in notes(r, "unused_items")
