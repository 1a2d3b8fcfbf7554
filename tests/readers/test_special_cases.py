"""The special cases in the steps of reading, each on a small file of the kind that needs it."""

import numpy as np
import pandas as pd
import pytest
from readers import quiz
from readers.quiz import ANSWERS, IDS, KEY, KEYS, NAMES, STEMS, file, letters, notes, read
from readers.test_grading import ESSAY, TOTALS, TYPED, canvas

import foilscope as fs
from foilscope.readers import find_name, read_roster
from foilscope.responses import Item, Missing

N = np.arange(40)
KEY_TEXTS = [quiz.text(*pair) for pair in enumerate(KEY)]


def frame(**columns):
    return pd.DataFrame(ANSWERS, columns=NAMES).assign(**columns)


def one_item(cells, key=None, **options):
    """The responses to the question Q1, beside a lettered one. A key of several lines is a file."""
    answers = pd.DataFrame({"Q1": list(cells), "Q2": (list("ABC") * len(cells))[: len(cells)]})
    if key is not None:
        key = file(key) if "\n" in key else {"Q1": key}
    return fs.read(answers, key, **options)


def shuffled(cells):
    """Six items that each have these cells, in another order."""
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.permutation(cells) for name in NAMES})


def asked(*answers, stem="Which?", worth="1.0"):
    """A Canvas question whose (answer, points) go round the class."""
    return stem, worth, lambda n: answers[n % len(answers)]


# What the user says.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": True, "rekey": {"Q1": "A"}}, "not a key"),
        ({"scale": True, "accept": {"Q1": "A"}}, "not a key"),
        ({"columns": "answer=Q*,mark=P*"}, "PART=NAME"),
        ({"key": {"Q1": ""}}, "no right answers"),
        ({"key": file("item,key\n")}, "The key"),
        ({"forms": file("form,item\nA,Q1\n")}, "has the columns form"),
        ({"forms": file("form,position\nA,1\n")}, "has the columns form"),
        ({"key": {"Q1": "E"}, "n_options": 4}, "match no option"),
        ({"drop": "Q*"}, "No multiple-choice item is left"),
        ({"items": "Q1:Q9"}, "Nothing is named"),
        ({"forms": file("position,item\n1,Q1\n")}, "has the columns form"),
        ({"forms": file("form,position,item,letter\nA,1,Q1,A\n")}, "has the columns form"),
        ({"forms": file("form,position,item\nA,1,\n")}, "names no item"),
        ({"forms": file("form,position,item,letter,option\nA,1,Q1,A,\n")}, "pair its letter"),
        ({"forms": file("form,position,item,letter,option\nA,1,Q1,A,B\nA,1,Q1,A,C\n")}, "pair its letter"),
        ({"forms": file("form,position,item,letter,option\nA,1,Q1,A,B\nA,1,Q1,C,B\n")}, "pair its letter"),
    ],
)
def test_options_that_cannot_be_meant_are_refused(options, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.read(frame(), **options)


def test_options_in_the_forms_that_a_script_gives():
    r = one_item(["A", "B", "7"] * 4, missing=7, drop=None, rekey={"Q1": np.nan})
    assert (r.missing_counts[Missing.BLANK], r.key) == (4, {})
    assert one_item("ABN" * 4, missing={"N": Missing.NOT_REACHED}).missing_counts[Missing.NOT_REACHED] == 4
    assert fs.read(frame(), {}).key == {}
    assert fs.read(frame().map(str.encode)).items[0].options == tuple("ABCD")


@pytest.mark.parametrize("key", ["item,key,stem\nQ1,,Why?\n", "item,key,options\nQ1,,A|B|C|D|E\n"])
def test_a_key_file_may_give_only_stems_or_options(key):
    item = fs.read(frame(), file(key)).items[0]
    assert (item.key, item.stem == "Why?" or len(item.options) == 5) == ((), True)


def test_a_name_may_lack_its_underscores_unless_two_then_match():
    assert find_name(["home_town", "Q1"], "Home town") == "home_town"
    assert find_name(["Q1_1", "Q11"], "q11") == "Q11"
    assert find_name(["Q1_1", "Q11"], "Q-11") is None
    assert find_name(["Site", "SITE"], "site") is None


def test_choosing_rows_quotes_no_name_and_notes_only_what_is_left_out():
    with pytest.raises(fs.InputError, match="It has A, B"):
        read(quiz.wide(), only={"section": "C"})
    with pytest.raises(fs.InputError, match=r"in column name\.$"):
        read(quiz.wide(), only={"name": "Nobody"})
    assert "Student" not in notes(read(quiz.wide(), only={"name": ["Student 1", "Student 2"]}))
    assert not notes(read(quiz.wide(), only={"section": ["A", "B"]}), "rows_left_out")


# Which questions are items, and which item a name means.


@pytest.mark.parametrize("name", [STEMS[1], f"901: {STEMS[1]}"])
def test_an_item_may_be_named_by_its_stem_or_its_heading(name):
    assert read(quiz.canvas(), rekey={name: "gravity"}).key["901"] == ("gravity",)


def test_a_name_that_fits_two_items_is_refused():
    with pytest.raises(fs.InputError, match="lacks: Which"):
        read(canvas(*[asked(("up", 1), ("down", 0))] * 2), rekey={"Which?": "down"})
    with pytest.raises(fs.InputError, match="lacks: 1"):
        fs.read(frame().set_axis(["A1", "A2", "A3", "B1", "B2", "B3"], axis=1), items="*", rekey={1: "A"})


def test_a_key_by_position_may_pass_over_an_essay():
    assert letters(read(canvas(ESSAY), KEY_TEXTS)) == (ANSWERS, KEY)


def test_a_key_for_some_unnamed_positions_leaves_them_numbered():
    assert read(quiz.strings(), {"Q1": "A", "Q2": "D"}).key == {"1": ("A",), "2": ("D",)}


@pytest.mark.parametrize("options", [{"items": "900:904"}, {"ignore": "905"}, {"drop": "905,section"}])
def test_the_questions_of_an_export_can_be_chosen(options):
    assert read(quiz.canvas(), **options).item_names == ["900", "901", "902", "903", "904"]


def test_dropping_a_column_that_is_no_item_changes_nothing():
    assert read(quiz.wide(), drop="total").item_names == NAMES


def test_a_graded_question_that_asks_for_the_name_is_no_item():
    r = read(canvas(("Your name", "1.0", lambda n: (f"Ann Lee{n}", n % 2))))
    assert r.n_items == 6


def test_a_question_of_an_export_can_be_the_group():
    r = read(canvas(asked(("Physics", 1), ("Biology", 1), stem="Your major?")), group="your major?")
    assert (r.n_items, r.people["your major?"].tolist()[:2]) == (6, ["Physics", "Biology"])


def test_a_question_that_looks_like_free_text_is_an_item_if_it_is_chosen():
    rows = canvas(ESSAY)
    assert "77" in read(rows, items="*").item_names
    assert "77" not in read(rows, file("item,key\n900,rises\n77,\n")).item_names


def test_declared_categories_are_no_free_text():
    assert fs.read(
        pd.DataFrame({"Q1": pd.Categorical([f"level {n}" for n in range(8)], ordered=True)})
    ).n_items


@pytest.mark.parametrize("names", [["A1", "A2", "A3", "B1", "B2", "B3"], [f"Q1_{n}" for n in range(1, 7)]])
def test_names_with_two_parts_leave_the_order_clear(names):
    assert letters(fs.read(frame().set_axis(names, axis=1), KEY, items="*")) == (ANSWERS, KEY)


# Keys.


def test_a_letter_that_nobody_chose_may_be_one_that_other_items_have():
    answers = pd.DataFrame({"Q1": list("FGH") * 4, "Q2": list("FGHJ") * 3})
    assert fs.read(answers, "JF").key["Q1"] == ("J",)


def test_the_users_key_overrides_one_that_differs_between_rows():
    rows = quiz.zipgrade()
    rows[1][13] = "B"
    assert letters(read(rows, KEY)) == (ANSWERS, KEY)


def test_moodle_lists_the_right_set_in_each_students_order():
    rows = quiz.moodle()
    rows[0] += ["Question 7", "Response 7", "Right answer 7"]
    for n, row in enumerate(rows[1:]):
        row += ["Tick: up; left; down", ["up; left", "down"][n % 2], ["up; left", "left; up"][n // 20]]
    assert read(rows).items[6].key == ("left; up",)


@pytest.mark.parametrize(
    ("cells", "key", "expected"),
    [
        (["1", "2", "3", "10"], "12", ("12",)),
        ("1234", "1/2", ("1", "2")),
        ("1234", "2.5", None),
        ("Aab", "item,key,options\nQ1,A|a,A|a|b\n", ("A", "a")),
        ("1234", "12", None),
        (["up", "down"], "2", None),
        (["12", "15"], "B", None),
        (["1", "20"], "1,000", ("1,000",)),
        (["A,C", "A", "B,C", "B"], "C,A|C,B", ("A,C", "B,C")),
        (["+", "-", "0"], "zero change", ("zero change",)),
        (["up", "down"], "none", ("none",)),
        (["up", "down"], "left|right", ("left|right",)),
        (["II", "IV"], "III", ("III",)),
        (["A,C", "A", "B,C", "B"], "A,C|B,C", ("A,C", "B,C")),
        (["A,C", "A", "B,C", "B"], "A,B", ("A,B",)),
        (["12", "13"], "item,key,tolerance\nQ1,9.8,0.1\n", ("9.8",)),
        ("123", "item,key,tolerance\nQ1,2.5,0.1\n", ("2.5",)),
    ],
)
def test_what_a_key_means(cells, key, expected):
    if expected is None:
        with pytest.raises(fs.InputError, match="match no option"):
            one_item(list(cells) * 4, key)
    else:
        assert one_item(list(cells) * 4, key).items[0].key == expected


def test_a_key_that_is_an_option_elsewhere_is_no_misspelling():
    answers = pd.DataFrame({"Q1": ["I and II", "I only"] * 4, "Q2": ["I and III", "I only"] * 4})
    assert fs.read(answers, {"Q1": "I and III"}).key == {"Q1": ("I and III",)}


def test_another_tests_key_is_refused_unless_the_class_is_small():
    answers = shuffled(["up", "down"] * 10)[NAMES[:3]]
    with pytest.raises(fs.InputError, match="match no option"):
        fs.read(answers, ["red", "green", "blue"])
    assert len(fs.read(answers[:6], ["red", "green", "blue"]).key) == 3


def test_an_entry_that_the_key_repeats_does_no_harm():
    assert fs.read(frame(), file("item,key\nQ1,A\nq1,a\n")).key == {"Q1": ("A",)}


def test_a_stem_with_an_equals_sign_can_be_corrected_as_the_command_splits_it():
    answers = frame().rename(columns={"Q1": "Is F=ma?"})
    for rekey in ({"Is F": "ma?=B"}, {"Is F=ma?": "B"}):
        assert fs.read(answers, items="*", rekey=rekey).key == {"Is F=ma?": ("B",)}


# Points.


def test_the_key_all_gives_everyone_a_point_without_a_column_of_points():
    r = fs.read(frame(), KEYS | {"Q6": "all"})
    assert r.points.tolist() == (r.sum_scores + 1).tolist()
    assert r.marks.worth.tolist() == [1] * 6


def test_a_penalty_alone_leaves_an_item_worth_one_point():
    assert one_item("AB", "item,key,penalty\nQ1,A,0.25\n").points.tolist() == [1, -0.25]


def test_a_keys_points_replace_the_exports_total():
    key = [["item", "key", "points"], *([900 + n, text, 2] for n, text in enumerate(KEY_TEXTS))]
    r = read(quiz.canvas(), file(key))
    assert (r.points.tolist(), notes(r, "export")) == ((2 * TOTALS).tolist(), "")


def test_extra_credit_counts_though_it_is_worth_nothing():
    rows = canvas(("Bonus: explain.", "0.0", ESSAY[2]))
    assert read(rows).marks.questions[-1] == "77"


def test_points_that_do_not_follow_from_the_answers_show_no_key():
    assert "77" not in read(canvas(asked(("up", 1), ("down", 0), ("up", 0), ("down", 1), ("up", 1)))).key


def test_a_key_that_one_row_states_otherwise_is_no_slip_if_it_is_a_letter():
    rows = quiz.zipgrade()
    rows[1][13] = "B"
    with pytest.raises(fs.InputError, match="key differs"):
        read(rows)


def test_an_answer_that_everyone_gave_is_the_key_though_it_is_worth_little():
    points = {f"{name}_score": 2 * (frame()[name] == key) for name, key in KEYS.items()}
    assert fs.read(frame(**points).assign(Q6="A", Q6_score=1)).key["Q6"] == ("A",)


def test_a_survey_without_points_has_no_marks():
    rows = [[0 if cell in ("1.0", "0.0") else cell for cell in row[:-1]] + row[-1:] for row in quiz.canvas()]
    assert read([rows[0], *([*row[:-1], 0] for row in rows[1:])]).marks is None


def test_a_file_of_two_people_states_its_key():
    assert letters(read(quiz.moodle()[:3])) == (ANSWERS[:2], KEY)


# Options and missing answers.


@pytest.mark.parametrize(
    ("cells", "key", "options", "expected"),
    [
        ("0123" * 3, None, {"n_options": 5}, "01234"),
        ("abc" * 3, None, {"n_options": 4}, "abcd"),
        ("TF" * 3, None, {"n_options": 4}, "FT"),
        ("abc" * 3, "item,key,options\nQ1,A,A|B|C\n", {}, "abc"),
        ("AB" * 3, "item,key,options\nQ1,A,A|a|B\n", {}, "AaB"),
        ("AaB" * 3, "item,key,options\nQ1,A,A|a|B\n", {}, "AaB"),
        (["up", "down"] * 3, "item,key,A,B,C\nQ1,A,up,down,level\n", {}, ["up", "down", "level"]),
        (["1.0", "2.0"] * 3, "1.0", {}, ["1.0", "2.0"]),
        (["1.0", "2.0"] * 3, "item,key,options\nQ1,,1.0|2.0\n", {}, ["1.0", "2.0"]),
        (["a/b", "A/b"] * 3, None, {}, ["A/b", "a/b"]),
        (["1.5e+00", "2.0e+00"] * 3, None, {}, ["1.5e+00", "2.0e+00"]),
        (["v = 2", "V = 2"] * 3, None, {}, ["V = 2", "v = 2"]),
        (["1", "2", "3", "99"] * 3, None, {}, ["1", "2", "3", "99"]),
        (["+", "-", "0", "0"] * 3, None, {}, "0+-"),
    ],
)
def test_which_options_an_item_has(cells, key, options, expected):
    answers = pd.DataFrame({"Q1": list(cells)})
    key = key and (file(key) if "\n" in key else {"Q1": key})
    assert fs.read(answers, key, **options).items[0].options == tuple(expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", *["5", "10", "20", "50", "100"] * 4],
        ["A;C", "A;D", "B;D", *["A;B", "B;C", "A", "B", "C", "D"] * 4],
    ],
    ids=["rare digits among amounts", "rare sets"],
)
def test_many_options_of_which_some_are_rare_need_not_be_typed(cells):
    item = one_item(cells).items[0]
    assert (item.is_typed, len(item.options)) == (False, len(set(cells)))


def test_the_tolerance_is_not_measured_from_answers_that_only_earned_points():
    question = asked(("9.8", 1), ("9.88", 1), ("9.96", 0), *((f"{n}.5", 0) for n in range(7)))
    item = read(canvas(question)).item("77")
    assert "9.96" not in item.key
    assert "9.96" in item.options


def test_declared_letters_keep_their_case_among_mixed_answers():
    assert one_item("aAbBc" * 3, "item,key,options\nQ1,a,a|b|c\n").items[0].options == ("a", "b", "c")


def test_three_double_marks_in_a_small_class_make_no_select_all_question():
    assert one_item(["AB"] * 3 + list("ABC") * 3).missing_counts[Missing.MULTIPLE] == 3


def test_a_letter_whose_case_earned_points_keeps_it():
    assert read(canvas(asked(("A", 1), ("a", 0), ("B", 0)))).item("77").options == ("A", "a", "B")


def test_an_export_of_a_ranking_keeps_its_orders():
    r = read(canvas(asked(("up,left,down", 1), ("left,up,down", 0), ("down,left,up", 0))))
    assert r.n_options[-1] == 3


def test_a_ranking_in_letters_keeps_its_orders_beside_its_stated_key():
    r = read([["Q1", "Q1_correct"], *([order, "CAB"] for order in ["ABC", "CAB", "BCA"] * 5)])
    assert r.sum_scores.sum() == 5


def test_a_stated_key_shows_that_a_rare_set_is_asked_for():
    r = read([["Q1", "Q1_correct"], *([answer, "AC"] for answer in ["AC", "CA", *"ABC" * 6])])
    assert r.sum_scores.sum() == 2


def test_commas_join_options_in_words_if_their_order_varies():
    r = one_item(["up, left", "left, up", "up", "left"] * 4, "left, up")
    assert r.sum_scores.sum() == 8


def test_a_rare_set_of_common_options_stays_and_those_past_the_limit_are_pooled():
    assert "A;C" in one_item(["A;C", *["A;B", "B;C", "A", "B", "C"] * 5]).items[0].options
    sets = ["".join(letter for bit, letter in enumerate("ABCDEFG") if n >> bit & 1) for n in range(1, 128)]
    assert one_item(sets * 3 + ["AB"] * 100, "AB").n_options[0] == 100


def test_rare_words_that_most_items_share_are_options():
    answers = shuffled(["least", "most", *["low", "lower", "middle", "high", "higher"] * 6])
    assert not any(item.pooled for item in fs.read(answers).items)


def test_a_rare_text_among_typed_digits_is_a_wrong_answer():
    r = one_item(["no idea", *"123" * 5], "item,key,tolerance\nQ1,2,0\n")
    assert r.to_frame()["Q1"].iloc[0] == "(other answers)"


def test_na_is_an_option_beside_none():
    assert "NA" in fs.read(shuffled(["NA", "None", "up", "down"] * 10)).items[0].options


def test_a_customary_code_that_several_items_have_is_a_blank_however_common():
    assert fs.read(shuffled(["99", *"ABC"] * 10)).missing_counts[Missing.BLANK] == 60


def test_booklets_show_beside_an_empty_column_but_not_if_many_rows_fit_none():
    answers = frame(Q7="")
    answers.iloc[:15, :2] = answers.iloc[15:, 4:6] = ""
    assert fs.read(answers).missing_counts[Missing.NOT_SHOWN] == 80
    answers.iloc[32:, 4:6] = "A"
    answers.iloc[32:, 2] = ""
    assert fs.read(answers).missing_counts[Missing.NOT_SHOWN] == 0


def test_one_double_mark_that_equals_the_key_makes_no_select_all_question():
    assert one_item(["AB", *"ABC" * 4], "AB").items[0].key == ("A", "B")


def test_a_customary_code_is_a_quantity_where_other_items_have_those():
    answers = pd.DataFrame({"Q1": ["99", *"123" * 5], "Q2": ["50", "99"] * 8})
    assert "99" in fs.read(answers).items[0].options


@pytest.mark.parametrize(("usual", "stray"), [("12", "9"), ("1234", "7")])
def test_a_digit_apart_from_the_options_is_only_pointed_out_unless_it_is_customary(usual, stray):
    r = fs.read(shuffled([stray, *usual * 10]))
    assert stray in r.items[0].options
    assert f"--missing={stray}" in notes(r, "rare_codes")


@pytest.mark.parametrize("usual", [["-2", "0", "2"], ["5", "10", "15"]])
def test_a_rare_quantity_is_not_taken_for_a_code(usual):
    assert not notes(fs.read(pd.DataFrame({"Q1": ["20", *usual * 20]})), "rare_codes")


def test_a_fifth_option_that_most_items_lack_is_pointed_out():
    answers = shuffled(["5", *"1234" * 5]).assign(Q6=["5", *"12345" * 4])
    assert "Code 5 is rare on 5 items" in notes(fs.read(answers), "rare_codes")


def test_a_question_that_nearly_everyone_skipped_is_no_booklet():
    assert fs.read(frame(Q6=["A", *[""] * 39])).missing_counts[Missing.NOT_SHOWN] == 0


def test_a_booklet_of_a_few_people_leaves_items_not_shown():
    answers = frame(booklet=["1"] * 36 + ["2"] * 4)
    answers.loc[36:, ["Q1", "Q2"]] = ""
    assert fs.read(answers).missing_counts[Missing.NOT_SHOWN] == 8


# Text that may name someone.


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["zebulon@example.org"] * 3 + ["up", "down"] * 9, {}),
        (["Zebulon Quixote"] + ["up", "down"] * 9, {}),
        (["zebulon"] + list("ABC") * 9, {"n_options": 3}),
        (["ask zebulon"] + ["up", "down", "left", "right"] * 5, {}),
        (["A;zebulon"] + ["A;B", "A", "B;C", "C"] * 5 + ["zebulon"], {}),
    ],
)
def test_a_name_among_the_answers_is_hidden(cells, options):
    r = one_item(cells, **options)
    assert "zebulon" not in repr((r.items, r.notes)).lower()


def test_the_many_answers_of_typed_questions_make_no_room_for_a_name_elsewhere():
    rows = canvas(TYPED, TYPED)
    rows[3][8] = "ask zebulon"
    assert "zebulon" not in repr(read(rows).items)


def test_a_right_answer_that_one_person_typed_is_hidden():
    rows = canvas(
        ("Why?", "1.0", lambda n: ("zebulon knows", 1) if n == 0 else (f"word{n % 20 * (n > 9)}", 0))
    )
    assert read(rows).key["77"] == ("(right answer)",)


def test_a_single_word_is_a_name_if_someone_in_the_file_has_it():
    answers = frame(Q1=["zebulon", *["up", "down", "left"] * 13], name=[f"Zebulon Q{n}" for n in N])
    assert "zebulon" not in fs.read(answers, {"Q1": "up"}).items[0].options


def test_a_rare_option_of_a_question_about_people_stays():
    authors = ["Jane Austen", *["Mary Shelley", "George Eliot"] * 9]
    assert "Jane Austen" in one_item(authors).items[0].options


@pytest.mark.parametrize("heading", ["team", "lab"])
def test_teams_are_numbered(heading):
    size = 20 if heading == "team" else 4
    r = fs.read(frame(**{heading: [f"zebulon{n // size}" for n in N]}))
    assert r.people[heading][0] == "no. 1"


@pytest.mark.parametrize("name", ["Zebulon Q 123", "zebulonquixot"])
def test_a_name_as_long_as_the_random_ids_is_not_used(name):
    ids = [name, *(f"R_{n:02}xKqzt{chr(97 + n % 26) * 4}" for n in N[1:])]
    assert list(fs.read(frame(id=ids)).persons) == ["row 1", *ids[1:]]


def test_user_names_with_digits_are_no_random_ids():
    ids = [f"{chr(97 + n % 26)}zebulon{'x' * (n % 3)}1b{n}" for n in N]
    assert "zebulon" not in " ".join(fs.read(frame(id=ids)).persons)


def test_an_ignored_column_of_names_still_shows_names_elsewhere():
    r = fs.read(frame(surname=[f"Quark{chr(97 + n % 26)}" for n in N], lab="quarka"), ignore="surname")
    assert set(r.people["lab"]) == {"no. 1"}


def test_a_column_chosen_for_ids_and_clusters_is_numbered_among_the_columns():
    assert fs.read(frame(id=IDS), id="id", cluster="id").people["id"].tolist() == [str(n + 1) for n in N]


# Columns on people.


@pytest.mark.parametrize(
    ("text", "cell"), [("What is your gender?", "AB"), ("Please type your full name", ["Ann Lee", "Bo Chen"])]
)
def test_a_questions_text_gives_its_column_a_role(text, cell):
    added = ["Q7", text, '{"ImportId":"QID7"}', *cell, *cell]
    assert (
        read([[*row, each] for row, each in zip(quiz.qualtrics(), added, strict=False)]).item_names == NAMES
    )


@pytest.mark.parametrize("pattern", ["State{}", "Wave1_Q{}"])
def test_numbered_items_may_be_named_with_a_word_for_background(pattern):
    names = [pattern.format(n) for n in range(1, 7)]
    assert fs.read(frame().set_axis(names, axis=1)).item_names == names


def test_a_column_headed_key_that_holds_words_names_no_versions():
    assert fs.read(frame(Key=["locker", "desk"] * 20), KEYS).form_column == ""


def test_a_chosen_id_is_used_as_it_stands():
    assert list(fs.read(frame(id="7"), id="id").persons) == ["7"] * 40
    ids = ["alee7", *IDS[1:]]
    assert list(fs.read(frame(id=ids), id="id").persons) == ids


def test_a_chosen_id_goes_before_an_address_in_finding_attempts():
    answers = frame(id=IDS[:20] * 2, email=[f"s{n}@example.org" for n in N])
    assert fs.read(answers, id="id", attempts="first").n_persons == 20
    assert fs.read(answers, attempts="first").n_persons == 40


def test_an_address_is_private_under_any_heading():
    assert list(fs.read(frame(section=[f"s{n % 2}@example.org" for n in N])).people) == []


def test_the_times_of_a_few_people_are_no_occasions():
    assert list(fs.read(frame()[:3].assign(Time=[f"2024-03-01 10:0{n}" for n in range(3)])).people) == []


def test_hundreds_of_short_codes_are_free_text():
    assert one_item([str(n % 400) for n in range(2400)]).item_names == ["Q2"]


def test_clusters_of_ids_keep_their_case():
    r = fs.read(frame(id=["a1b", "A1B", *IDS[2:]]), cluster="id")
    assert r.people["id"].nunique() == 40


def test_an_export_without_dates_or_numbers_lists_the_newest_attempt_first():
    rows = [[*row[:6], *row[8:]] for row in quiz.canvas()]
    rows.insert(1, [*rows[2][:6], *rows[1][6:]])
    assert letters(read(rows))[0] == ANSWERS


def test_a_file_of_people_may_head_its_ids_otherwise():
    people = pd.DataFrame({"Student number": IDS, "section": "C", "hours": N / 4})[::-1]
    r = read(quiz.wide(), people=people.reset_index(drop=True))
    assert r.people["section"].tolist()[:2] == ["B", "A"]
    assert (r.people["hours"].tolist()[:2], notes(r, "people")) == (["0", "0.25"], "")


def test_a_file_of_people_is_matched_by_the_chosen_id():
    people = pd.DataFrame({"name": [f"Student {n}" for n in range(40, 0, -1)], "site": ["N"] * 39 + ["S"]})
    assert read(quiz.wide(), people=people, id="name", group="site").people["site"][0] == "S"


def test_a_column_of_weights_must_vary_and_be_positive_to_be_pointed_out():
    for weights in (1, N % 3):
        assert not notes(fs.read(frame(weight=weights)), "case_weights_unused")


@pytest.mark.parametrize(
    ("columns", "n_people"),
    [
        ({"id": [1, 2], "Freq": [3, 4]}, 7),
        ({"name": ["Ann", "Bo"], "count": [3, 4]}, 2),
        ({"id": [1, 2], "n": [3, 4]}, 2),
        ({"count": [1.5, 2]}, 2),
    ],
)
def test_when_a_column_counts_people(columns, n_people):
    assert fs.read(frame()[:2].assign(**columns)).n_persons == n_people


@pytest.mark.parametrize(("dates", "kept"), [(["3/2/24", "2/3/24"], 0), (["2024-03-02", "2024-02-03"], 1)])
def test_attempts_go_by_date_only_if_it_is_unambiguous(dates, kept):
    r = fs.read(frame()[:2].assign(id=7, date=dates), attempts="first")
    assert letters(r)[0] == [ANSWERS[kept]]


def test_the_roster_finds_addresses_under_another_heading():
    assert read_roster(file(quiz.google_forms()))[1]["email"][0] == "s1@example.org"


# Versions.


def form_map(*forms, swap=""):
    """A map in which each of the `forms` has the items in order, and the last one swaps two letters."""
    rows = [["form", "position", "item", "letter", "option"]]
    for form in forms:
        options = dict(zip("ABCD", "ABCD", strict=True))
        if swap and form == forms[-1]:
            options |= {swap[0]: swap[1], swap[1]: swap[0]}
        rows += [[form, n, name, *pair] for n, name in enumerate(NAMES, 1) for pair in options.items()]
    return rows


def test_a_map_of_one_form_needs_no_column_and_its_positions_count_the_columns():
    answers = frame().set_axis(["ball", "book", "power", "cart", "ratio", "graph"], axis=1)
    rows = form_map("A")
    r = fs.read(answers, KEYS, forms=file([*rows, rows[1]]))
    assert (r.item_names, letters(r)) == (NAMES, (ANSWERS, KEY))


def test_a_form_may_be_shorter_than_the_file_is_wide():
    assert fs.read(frame(Q7=""), forms=file(form_map("A"))).item_names == NAMES


def test_a_form_map_turns_each_letter_of_a_set():
    answers = frame(form=list("AB") * 20, Q1=["AC", "BC"] * 15 + ["D"] * 10)
    key = "form,item,key\nA,Q1,AC\nB,Q1,BC\n"
    r = fs.read(answers, file(key), forms=file(form_map("A", "B", swap="AB")))
    assert (r.key, r.sum_scores.sum()) == ({"Q1": ("AC",)}, 30)


@pytest.mark.parametrize(("first", "second", "expected"), [("AC", "BC", ("A", "C")), ("X", "X", ())])
def test_a_form_map_turns_a_key_of_two_letters_and_leaves_an_annulled_one(first, second, expected):
    key = f"form,item,key\nA,Q1,{first}\nB,Q1,{second}\n"
    r = fs.read(frame(form=list("AB") * 20), file(key), forms=file(form_map("A", "B", swap="AB")))
    assert r.items[0].key == expected


def test_a_key_by_form_gives_points_and_must_have_every_form():
    key = "form,item,key,points\nA,Q1,A,2\nB,Q1,B,3\n"
    answers = frame(form=list("AB") * 20, Q1="A")
    answers.loc[1, "Q1"] = "B"
    assert fs.read(answers, file(key)).points[:4].tolist() == [2, 3, 2, 0]
    with pytest.raises(fs.InputError, match=r"nothing for form \(empty\)"):
        fs.read(answers.assign(form=["A", "B", "", "A"] * 10), file(key))


def test_the_chosen_column_of_versions_replaces_one_that_only_looks_so():
    r = fs.read(frame(version=list("1234") * 10, colour=["red", "blue"] * 20), form="colour", pool_forms=True)
    assert r.form_column == "colour"


def test_versions_are_pooled_if_an_export_states_one_key_for_all_but_not_for_a_key_row():
    rows = quiz.zipgrade()
    for row in rows[21:]:
        row[11] = "B"
    assert "their keys agree" in notes(read(rows), "pooled")
    with pytest.raises(fs.InputError, match="--pool-forms"):
        fs.read(frame(form=list("AB") * 20, **{f"{name}_correct": key for name, key in KEYS.items()}))


def test_versions_of_a_long_table_need_no_map():
    header, *rows = quiz.long()
    r = read([[*header, "form"], *([*row, "AB"[int(row[0]) % 2]] for row in rows)], KEYS)
    assert (letters(r), notes(r, "pooled")) == ((ANSWERS, KEY), "")


def test_versions_of_a_long_table_with_keys_that_differ_are_refused():
    header, *rows = quiz.long()
    rows = [[*row, *["AA", "BB"][int(row[0]) % 2]] for row in rows]
    with pytest.raises(fs.InputError, match="key differs"):
        read([[*header, "form", "key"], *rows])


def test_one_key_is_not_used_for_versions_whose_own_keys_differ():
    rows = quiz.zipgrade()
    for row in rows[21:]:
        row[11], row[13] = "B", "B"
    with pytest.raises(fs.InputError, match="names the versions A, B"):
        read(rows, KEY)


def test_a_form_map_may_name_its_positions_as_the_columns_are_named():
    rows = [["form", "position", "item"], *(["A", name, f"new {name}"] for name in NAMES)]
    assert fs.read(frame(), forms=file(rows)).item_names == [f"new {name}" for name in NAMES]


def test_versions_with_hundreds_of_worded_options_are_not_searched_for_wrong_sheets():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame({f"Q{n}": rng.choice([f"word {n}{c}" for c in "abcd"], 40) for n in range(1, 41)})
    assert not notes(fs.read(answers.assign(form=list("AB") * 20), pool_forms=True), "wrong_version")


def test_versions_without_any_answer_are_refused():
    with pytest.raises(fs.InputError):
        fs.read(frame(form=list("AB") * 20, **dict.fromkeys(NAMES, "")), KEYS)


# Several files, and saved models.


@pytest.mark.parametrize(
    ("first", "second", "n_items"),
    [
        ([("up", 1), ("down", 0)], [("up", 0), ("level", 1), ("level", 1)], 2),
        ([("up", 1), ("down", 0)], [("down", 1)], 2),
        ([("up", 1), ("down", 0)], [("level", 1), ("down", 0)], 2),
        ([("9.8", 1)], [("9.8", 0), ("5", 1)], 2),
        ([("9.8", 1), ("5", 0)], [("5", 1)], 2),
        ([("9.8", 1), ("5", 0)], [("9.81", 1), ("5", 0)], 1),
        ([("up", 1), ("down", 0)], [("down", 0)], 1),
    ],
)
def test_whether_small_classes_had_the_same_question(first, second, n_items):
    terms = [file(canvas(asked(*answers))[:7]) for answers in (first, second)]
    assert fs.read(terms).n_items == 6 + n_items


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["12", "15"] * 3, ["13", "16"] * 3),
        (["up"] * 6, ["down", "level"] * 3),
        (["down", "level"] * 3, ["up"] * 6),
        (["up", "down", "level"] * 10, ["up", "down"] * 15),
    ],
)
def test_other_answers_without_a_key_need_not_show_another_question(first, second):
    assert fs.read([pd.DataFrame({"Q1": first}), pd.DataFrame({"Q1": second})]).n_items == 1


def test_a_stated_key_that_differs_between_files_shows_another_question():
    terms = [
        frame(**{f"{name}_correct": key for name, key in (KEYS | {"Q1": first}).items()}) for first in "AB"
    ]
    assert fs.read(terms).item_names == [*NAMES, "Q1 (2)"]


def test_a_file_that_gives_no_worths_is_worth_what_was_earned():
    terms = [
        frame(**{f"{name}_score": worth * (frame()[name] == KEYS[name]) for name in NAMES})
        for worth in (1, 2)
    ]
    r = fs.read(terms)
    assert (letters(r)[1], r.points.tolist()) == (KEY, [*TOTALS, *2 * TOTALS])


def test_a_key_by_position_is_refused_where_a_file_lacks_a_question():
    names = ["ball", "book", "power", "cart", "ratio", "graph"]
    answers = frame().set_axis(names, axis=1)
    with pytest.raises(fs.InputError, match="order is in doubt"):
        fs.read([answers[names[1:]], answers], KEY)


@pytest.mark.parametrize(
    ("item", "cells", "codes"),
    [
        (Item("Q1", ("A", "B"), texts=("up", "down")), ["down", "up"], [1, 0]),
        (Item("Q1", ("up; left", "down")), ["down", "left;up"], [1, 0]),
        (Item("Q1", ("12", "(other answers)"), pooled="(other answers)"), ["7", "12"], [1, 0]),
    ],
)
def test_new_answers_are_put_in_a_models_words(item, cells, codes):
    assert fs.read(pd.DataFrame({"Q1": cells}), expect=[item]).conform([item]).codes[:, 0].tolist() == codes


def test_one_new_persons_unknown_answer_is_left_for_the_model_to_refuse():
    items = [Item("Q1", ("up", "down"))]
    assert fs.read(pd.DataFrame({"Q1": ["level"]}), expect=items).to_frame()["Q1"].tolist() == ["level"]


def test_a_file_marked_by_another_key_than_the_models_is_pointed_out():
    items = read(quiz.canvas(), rekey={"900": "falls"}).items
    r = read(quiz.canvas(), expect=items)
    assert ("900" in notes(r, "other_key"), r.points.tolist()) == (True, TOTALS.tolist())


def test_an_exports_own_points_go_before_those_of_a_models_key():
    key = [["item", "key", "points"], *([900 + n, text, 2] for n, text in enumerate(KEY_TEXTS))]
    items = read(quiz.canvas(), file(key)).items
    assert read(quiz.canvas(), expect=items).marks.worth.tolist() == [1] * 6


def test_a_model_without_a_key_does_not_dispute_the_files():
    items = [Item("900", tuple(quiz.TEXTS[0]), stem=STEMS[0])]
    assert not notes(read(quiz.canvas(), expect=items), "other_key")


def test_short_strings_are_the_first_items_of_a_model_that_numbers_them():
    items = fs.read(frame(), KEYS).items
    text = "\n".join("".join(row[:5]) for row in ANSWERS[8:18])
    assert read(text, expect=items).item_names == NAMES[:5]


# Rating scales.


def ratings(*values):
    return pd.DataFrame({"Q1": list(values) * 20})


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ((1, 2, 3, 4, 5, 97, 98, 99), "97,98,99"),
        ((-9, 1, 2, 3, 4, 99), "-9,99"),
        ((1, 2, 4, 5, 9), "9"),
        ((0, 25, 50, 75, 100), ""),
        ((0, 2, 4, 10), ""),
        ((1, 2, 5), ""),
        ((0, 1, 2, 10, 20, 30, 50), ""),
    ],
)
def test_which_numbers_of_a_scale_look_like_codes(values, codes):
    if codes:
        with pytest.raises(fs.InputError, match=f"--missing={codes},"):
            fs.read(ratings(*values), scale=True)
    else:
        assert fs.read(ratings(*values), scale=True).items[0].weights == values


def test_two_words_of_one_rank_give_no_order():
    with pytest.raises(fs.InputError, match="is unknown"):
        fs.read(ratings("never", "often", "frequently"), scale=True)


def test_bars_separate_labels_that_have_commas():
    r = fs.read(ratings("yes, a lot", "no", "yes, a bit"), weights="no|yes, a bit|yes, a lot")
    assert r.items[0].options == ("no", "yes, a bit", "yes, a lot")
