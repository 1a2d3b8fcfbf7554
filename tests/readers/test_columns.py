"""Items told apart from everything else, and the columns that describe people."""

import numpy as np
import pandas as pd
import pytest
from readers import quiz
from readers.quiz import ANSWERS, IDS, KEYS, NAMES, notes, read

import foilscope as fs
from foilscope.responses import Item

N = np.arange(40)
NOT_ITEMS = {
    "Student ID": N + 500,
    "respondent": [f"r{n}" for n in N],
    "Surname": [f"Student {n}" for n in N],
    "who": [f"Student {n}" for n in N],
    "contact": [f"s{n % 4}@example.org" for n in N],
    "from": [f"192.0.2.{n % 4}" for n in N],
    "City": ["North town", "South town"] * 20,
    "class": list("AB") * 20,
    "gender": N % 2 + 1,
    "track_chosen": list("AB") * 20,
    "SCH": N % 3 + 1,
    "when": [f"2024-03-01 10:{n:02}" for n in N],
    "Time taken (s)": N * 7,
    "FCI_total": N % 4 + 1,
    "Q1_score": N % 2,
    "Q7": [f"I think it is {n}" for n in N],
    "SAT2019": 900 + 10 * (N % 20),
    "gpa": 2 + N / 20,
    "Comments": [""] * 38 + ["hard", "easy"],
}


def answers(digits=False):
    frame = pd.DataFrame(ANSWERS, columns=NAMES)
    return frame.replace(dict(zip("ABCD", "1234", strict=True))) if digits else frame


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("digits", [False, True])
@pytest.mark.parametrize("name", NOT_ITEMS)
def test_other_columns_are_no_items_and_are_accounted_for(name, digits, keyed):
    frame = answers(digits)
    frame.insert(6 * digits, name, NOT_ITEMS[name])
    r = fs.read(frame, dict.fromkeys(NAMES, "1" if digits else "A") if keyed else None)
    assert r.item_names == NAMES
    assert name in notes(r)
    assert not any(
        secret in r.people.to_csv() + " ".join(r.persons) for secret in ("Student 1", "@", "192.", "town")
    )


def test_items_named_in_words_stay_items():
    names = ["CityDriving", "TimeManagement", "R-AgeGuess", "NameRecall", "GroupWork", "ClassSize"]
    frame = answers(digits=True).set_axis(names, axis=1).assign(born=1990 + N % 5, overall=N % 20 + 3)
    assert fs.read(frame, scale=True).item_names == names


def test_an_item_that_the_key_omits_is_unscored():
    r = read(quiz.wide(), {name: KEYS[name] for name in NAMES[:-1]})
    assert r.item_names == NAMES
    assert "Q6" in notes(r, "unscored")


def test_the_key_makes_a_column_an_item():
    frame = answers().rename(columns={"Q1": "time", "Q2": "age"})
    assert fs.read(frame, dict(zip(frame, quiz.KEY, strict=True))).n_items == 6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"items": "Q2:Q4"}, NAMES[1:4]),
        ({"items": ["q1,Q2", "section"]}, ["section", "Q1", "Q2"]),
        ({"items": "Q*", "ignore": "Q6"}, NAMES[:5]),
        ({"group": "q1"}, NAMES[1:]),
        ({"drop": ["Q1", "Q3"]}, ["Q2", *NAMES[3:]]),
    ],
)
def test_overrides(options, expected):
    assert read(quiz.wide(), **options).item_names == expected


@pytest.mark.parametrize("option", ["id", "group", "occasion", "cluster", "form", "items", "ignore", "drop"])
def test_a_name_that_matches_nothing_is_refused(option):
    with pytest.raises(fs.InputError, match="nowhere"):
        read(quiz.wide(), **{option: "nowhere"})


def test_a_private_column_appears_only_as_the_chosen_id():
    r = read(quiz.wide(), id="Email", cluster="name")
    assert r.persons[0] == "s1@example.org"
    assert r.people["name"].tolist()[:2] == ["1", "2"]
    assert "@" not in notes(r) + r.people.to_csv()


@pytest.mark.parametrize("pattern", ["s{}@example.org", "Student {}"])
def test_an_id_column_of_addresses_or_names_is_not_used(pattern):
    ids = [pattern.format(chr(65 + n // 20) + chr(97 + n % 20)) for n in N]
    assert list(fs.read(answers().assign(id=ids)).persons[:2]) == ["1", "2"]


def test_a_recurring_id_alone_drops_nobody():
    frame = answers().assign(id=N % 20)
    assert (r := fs.read(frame)).n_persons == 40
    assert "same person" in notes(r, "attempts")
    assert fs.read(frame, attempts="last").to_frame().fillna("").to_numpy().tolist() == ANSWERS[20:]
    assert (
        fs.read(frame.assign(attempt=2 - N // 20)).to_frame().fillna("").to_numpy().tolist() == ANSWERS[20:]
    )
    assert fs.read(frame.assign(wave=N // 20), attempts="first").n_persons == 40


def test_attempts_are_ordered_by_date_where_they_have_no_number():
    rows = quiz.moodle()
    rows.append([*rows[1][:4], "28 February 2024 9:00 AM", "28 February 2024 9:30 AM", *rows[2][6:]])
    assert "row 2:" in notes(read(rows), "attempts")


def test_rows_must_be_chosen_by_a_dict():
    with pytest.raises(fs.InputError, match="`only` must be a dict"):
        read(quiz.bare(), only="site=south")


def test_people_row_by_row_and_by_id():
    site = ["north"] * 30 + ["south"] * 10
    aligned = read(quiz.bare(), people=quiz.file([["site"], *zip(site)]), only={"site": "south"})
    assert list(aligned.persons) == [str(n) for n in range(31, 41)]
    table = (
        pd.DataFrame({"ID": IDS, "site": site, "e-mail": "a@example.org"}).iloc[:0:-1].reset_index(drop=True)
    )
    matched = read(quiz.wide(), people=table)
    assert matched.people["site"].tolist() == ["", *site[1:]]
    assert list(matched.people) == ["section", "site"]
    with pytest.raises(fs.InputError, match="39 rows for 40 people"):
        read(quiz.bare(), people=table)


def test_expected_items_may_be_named_anything():
    items = [Item("name", ("up - fast", "down")), Item("total", ("A", "B")), Item("Q1", ("1", "2"))]
    r = read([["id", "Name", "total", "Q1"], ["007", " UP – fast", "b", "2.0"]], expect=items).conform(items)
    assert (r.codes.tolist(), list(r.persons)) == ([[0, 1, 1]], ["007"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [([["Q1", "Q2"], ["A", "B"]], "know these items: Q2"), ([["id", "Q1"], [7, "E"]], "know: E")],
)
def test_what_a_model_does_not_know_is_left_for_it_to_refuse(rows, message):
    items = [Item("Q1", ("A", "B"))]
    with pytest.raises(fs.InputError, match=message):
        read(rows, expect=items).conform(items)


@pytest.mark.parametrize("write", [quiz.wide, quiz.strings, quiz.zipgrade])
def test_new_people_are_read_without_an_item_that_the_model_dropped(write):
    items = read(quiz.wide(), KEYS, drop="Q2").items
    with pytest.raises(fs.InputError, match="does not know"):
        read(write(), expect=items).conform(items)
    r = read(write(), expect=items, drop="Q2").conform(items)
    assert r.to_frame().fillna("").to_numpy().tolist() == [[row[0], *row[2:]] for row in ANSWERS]


def test_a_column_of_occasions_is_pointed_out():
    frame = answers().assign(wave=N // 20)
    assert '--occasion "wave"' in notes(fs.read(frame), "occasions")
    assert not notes(fs.read(frame, occasion="wave"), "occasions")
