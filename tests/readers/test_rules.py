"""The rarer rules of reading, each on the smallest input that needs it."""

import io

import numpy as np
import pandas as pd
import pytest
from readers.quiz import ANSWERS, IDS, KEY, KEYS, NAMES, as_csv, file, letters, notes, read

import foilscope as fs
from foilscope.readers.roles import role_by_name
from foilscope.readers.table import Role
from foilscope.responses import Missing

BARE = [NAMES, *ANSWERS]
WITH_IDS = [["id", *NAMES], *([id, *row] for id, row in zip(IDS, ANSWERS, strict=True))]
LINES = ["".join(cell or "." for cell in row) for row in ANSWERS]


def beside(name, cells, rows=BARE):
    return [[*row, cell] for row, cell in zip(rows, [name, *cells], strict=True)]


@pytest.mark.parametrize(
    ("name", "role"), [("cov_shoe", Role.GROUP), ("Grade level", Role.GROUP), ("First", Role.PRIVATE)]
)
def test_roles_by_name(name, role):
    assert role_by_name(name) is role


def test_a_time_with_two_values_is_an_occasion():
    r = read(beside("Time", np.arange(len(IDS)) % 2 + 1), KEYS)
    assert "--occasion" in notes(r, "occasions")


def test_a_row_of_units_is_no_person():
    rows = beside("minutes", np.arange(len(IDS)), WITH_IDS)
    rows.insert(1, [""] * (len(NAMES) + 1) + ["(min)"])
    assert list(read(rows, KEYS).persons) == IDS


def test_without_a_header_an_empty_column_between_items_keeps_its_place():
    r = read([[*row[:2], "", *row[2:]] for row in ANSWERS])
    assert r.item_names == ["1", "2", "4", "5", "6", "7"]


def test_without_a_header_ids_may_come_last():
    r = read([[*row, id] for id, row in zip(IDS, ANSWERS, strict=True)], KEY)
    assert (letters(r), list(r.persons)) == ((ANSWERS, KEY), IDS)


def test_a_lone_character_before_the_answers_is_the_version():
    text = "".join(f"{id} {1 + n % 2} {line}\n" for n, (id, line) in enumerate(zip(IDS, LINES, strict=True)))
    assert read(text, KEY, pool_forms=True).people["form"].tolist()[:2] == ["1", "2"]


def test_a_customary_code_among_letters_is_a_blank():
    r = read([[cell or "99" for cell in row] for row in BARE], KEYS)
    assert letters(r) == (ANSWERS, KEY)
    assert (r.codes == Missing.BLANK).any()


def test_spellings_that_earned_different_points_stay_apart():
    rows = [["Q1", "Q1_score"], *[["Paris", 1], ["paris", 0], ["Rome", 0]] * 5]
    assert read(rows).items[0].options == ("Paris", "paris", "Rome")


def test_a_ranking_is_no_set():
    rows = [["Q1", "Q2"], *[["ABC", "A"], ["CAB", "B"], ["BCA", "A"]] * 5]
    assert read(rows, {"Q1": "CAB", "Q2": "A"}).sum_scores.tolist()[:3] == [1, 1, 1]
    assert read(rows, {"Q1": "CAB"}).items[0].options == ("ABC", "BCA", "CAB")


@pytest.mark.parametrize(
    ("key", "options", "right"),
    [
        ("item,key,options\nQ1,up,up|down|level\n", ("up", "down", "level"), ("up",)),
        ("item,answer,correct\nQ1,down,0\nQ1,up,1\n", ("down", "up"), ("up",)),
        ("item,key\nQ1,up or down\n", ("down", "up"), ("down", "up")),
        ("item,key,status\nQ1,up,pilot\nQ2,up,\n", ("down", "up"), ()),
    ],
)
def test_columns_of_a_key(key, options, right):
    item = read([["Q1", "Q2"], *[["up", "down"], ["down", "up"]] * 4], file(key)).items[0]
    assert (item.options, item.key) == (options, right)


def test_one_unhappy_persons_low_ratings_are_no_codes():
    ratings = np.random.default_rng(0).integers(6, 11, (30, 3))
    ratings[0] = 1, 2, 1
    assert fs.read(ratings, scale=True).sum_scores.tolist() == ratings.sum(axis=1).tolist()


@pytest.mark.parametrize(("strays", "named"), [([-9], "-9"), ([8, 9], "8,9")])
def test_codes_apart_from_the_ratings_are_refused(strays, named):
    ratings = np.random.default_rng(0).integers(10, 14, (30, 3)) - (9 if strays[0] > 0 else 0)
    ratings[: len(strays), 0] = strays
    with pytest.raises(fs.InputError, match=f"--missing={named},"):
        fs.read(ratings, scale=True)


def test_a_file_of_people_in_the_same_order_may_repeat_ids():
    rows = [WITH_IDS[0], *WITH_IDS[1:] * 2]
    people = pd.DataFrame({"id": IDS * 2, "wave": ["pre"] * len(IDS) + ["post"] * len(IDS)})
    assert read(rows, KEYS, people=people).people["wave"].tolist() == people["wave"].tolist()


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (BARE, {"attempts": "best"}, "first, last or all"),
        (BARE, {"reverse": "Q1"}, "rating scale"),
        (BARE, {"layout": "scantron"}, "no layout scantron"),
        (BARE, {"sheet": 2}, "no workbook"),
        (BARE, {"separator": "::"}, "one character"),
        (BARE, {"n_options": 1}, "cannot have 1 options"),
        (BARE, {"n_options": 2}, "many answered"),
        (BARE, {"weights": "A=1,B=much"}, "B is no number"),
        (BARE, {"key": file("item,key,points\nQ1,A,many\n")}, "must be a number"),
        (BARE, {"key": file("item,key\nQ1,A\nq1,B\n")}, "two different entries"),
        (BARE, {"key": file("form,item,key\nA,Q1,A\n")}, "Give --form"),
        (BARE, {"forms": file("form,position,item\nA,1,Q1\nA,2,Q1\n")}, "two positions"),
        (BARE, {"forms": file("form,position,item\nA,1,Q1\nA,1,Q2\n")}, "second item"),
        (BARE, {"forms": file("form,position,item\nA,1,Q1\nB,1,Q2\n")}, "each person's form"),
        (WITH_IDS, {"people": pd.DataFrame({"id": ["1", "1"], "sex": "f"})}, "repeats an id"),
        (WITH_IDS, {"people": pd.DataFrame({"id": ["1", "2"], "sex": "f"})}, "No id in column"),
        ("\n".join(LINES), {"positions": "answers=5-2"}, "no range"),
        ("\n".join(LINES), {"positions": "id=1-2"}, "where the answers are"),
        (as_csv([["item", "response"], *[["Q1", "A"], ["Q2", "B"]] * 3]), {}, "no column of persons"),
    ],
)
def test_refusals_name_their_cause(source, options, cause):
    with pytest.raises(fs.InputError, match=cause):
        read(source, **options)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (io.BytesIO(b"%PDF-1.7"), "a PDF"),
        (pd.DataFrame({"Q1": [["A"], ["B"]]}), "holds lists"),
        (np.zeros((2, 2, 2)), "a row for each person"),
        (3.5, "A float cannot be read"),
    ],
)
def test_what_is_no_table_is_refused(source, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.read(source)
