"""The rules by which the readers guess, each on a small input as people have it, which needs that rule."""

import numpy as np
import pandas as pd
import pytest
from canvas_quiz import write_export
from readers import quiz
from readers.quiz import ANSWERS, IDS, KEY, KEYS, NAMES, PEOPLE, file, letters, notes, read
from readers.test_layouts import lines, only_columns, with_canvas_question

import foilscope as fs
from foilscope.readers.roles import role_by_name
from foilscope.readers.table import Role
from foilscope.responses import Missing

N = np.arange(40)
BARE = [NAMES, *ANSWERS]
WORDS = [NAMES, *([quiz.text(*pair) for pair in enumerate(row)] for row in ANSWERS)]
TOTALS = list(map(quiz.total, ANSWERS))


def frame(names=NAMES, **columns):
    return pd.DataFrame(ANSWERS, columns=names).assign(**columns)


def one_item(cells, key=None, **options):
    """The responses to one question under test, beside a lettered one."""
    answers = pd.DataFrame({"Q1": cells, "Q2": (list("ABC") * len(cells))[: len(cells)]})
    return fs.read(answers, key and {"Q1": key, "Q2": "A"}, **options)


# Headers and columns.


@pytest.mark.parametrize(
    ("heading", "role"),
    [
        ("Time point", Role.OCCASION),
        ("pre_post", Role.OCCASION),
        ("User name", Role.ACCOUNT),
        ("FCI1_time", Role.TIME),
        ("Unnamed: 0", Role.RECORD),
        ("Text1_Q3", None),
        ("Score_Q3", Role.TOTAL),
        ("Which is your section?", Role.GROUP),
    ],
)
def test_roles_of_headings(heading, role):
    assert role_by_name(heading) is role


@pytest.mark.parametrize(
    "cells",
    [
        [f"I chose it since the force of {n % 25} newtons is larger" for n in N[:30]] + ["no idea"] * 10,
        [f"word{n % 36}x" for n in N],
        [f"2024-03-{n % 20 + 1:02}" for n in N],
    ],
    ids=["prose", "scattered words", "many dates"],
)
def test_columns_among_the_items_that_are_none(cells):
    assert fs.read(frame(Q7=cells)).item_names == NAMES


def test_a_few_essays_are_free_text_and_a_few_dates_are_options():
    essays = [f"{n} " + "It falls because gravity pulls it down. " * 3 for n in range(4)]
    assert one_item(essays).item_names == ["Q2"]
    assert one_item(["1914-07-28", "1918-11-11", "1939-09-01"] * 5).n_options[0] == 3


def test_a_column_headed_by_a_stem_is_an_item_among_lettered_ones():
    names = ["ball", "book", "power", "cart", "ratio", "graph"]
    r = fs.read(frame(names, **{"Is it moving?": ["yes", "no"] * 20, "hand": ["left", "right"] * 20}))
    assert r.item_names == [*names, "Is it moving?"]


def test_a_constant_among_worded_items_is_no_item():
    names = ["ball", "book", "power", "cart", "ratio", "graph"]
    assert fs.read(pd.DataFrame(WORDS[1:], columns=names).assign(topic="Mechanics")).item_names == names


def test_an_unnumbered_item_between_numbered_ones_is_an_item():
    names = ["Q1", "Q2", "bonus", "Q3", "Q4", "Q5"]
    assert fs.read(frame(names)).item_names == names


def test_a_second_header_above_few_lettered_rows_is_known():
    r = read([NAMES, quiz.STEMS, *ANSWERS[:8]])
    assert (r.n_persons, r.items[0].stem) == (8, quiz.STEMS[0])


def test_a_key_in_a_column_beside_each_item():
    r = fs.read(frame(**{f"{name}_correct": key for name, key in KEYS.items()}))
    assert letters(r) == (ANSWERS, KEY)


def test_a_programs_random_ids_are_no_names():
    ids = [f"R_{n:02}xKqzt{chr(97 + n % 26) * 3}" for n in N]
    assert list(fs.read(frame(id=ids)).persons) == ids


def test_a_group_named_after_someone_in_the_file_is_numbered():
    r = fs.read(frame(surname=[f"Quark{chr(97 + n % 26)}" for n in N], lab=["quarka", "annex"] * 20))
    assert set(r.people["lab"]) == {"no. 1", "annex"}


def test_a_count_beside_ids_or_repeated_patterns_counts_no_people():
    assert fs.read(frame(id=IDS, n=2)).n_persons == 40
    assert fs.read(pd.concat([frame(count=2)] * 2, ignore_index=True)).n_persons == 80


def test_counts_chosen_as_weights_are_applied_once():
    r = fs.read(frame(freq=2).drop_duplicates(ignore_index=True), case_weights="freq")
    assert (r.case_weights, r.n_persons) == (None, 2 * len(frame().drop_duplicates()))


@pytest.mark.parametrize(("heading", "values"), [("P{}", "012"), ("Q{} flag", "xyz")])
def test_a_second_family_of_columns_about_the_items_is_refused(heading, values):
    details = np.random.default_rng(0).choice(list(values), (6, 40))
    with pytest.raises(fs.InputError, match="several columns"):
        fs.read(frame(**{heading.format(n): cells for n, cells in enumerate(details, 1)}))


def test_a_box_for_each_option_is_refused():
    rows = [[int(letter == box) for letter in row for box in "ABCD"] for row in ANSWERS]
    with pytest.raises(fs.InputError, match="several columns"):
        read([[name + box for name in NAMES for box in "abcd"], *rows])


def test_a_table_turned_round_is_known_by_its_first_column():
    with pytest.raises(fs.InputError, match="rows are questions"):
        read([["", "s1", "s2"], *([name, "A", "B"] for name in NAMES)])


# Missing answers.


@pytest.mark.parametrize("sign", ["<Unanswered>", "No answer"])
def test_a_sign_for_a_blank_among_words(sign):
    assert letters(read([[cell or sign for cell in row] for row in WORDS]))[0] == ANSWERS


@pytest.mark.parametrize("sign", ["NA", "99", "omitted"])
def test_a_rare_sign_on_one_lettered_item_is_a_blank(sign):
    assert one_item([sign, *"ABC" * 13]).codes[0, 0] == Missing.BLANK


@pytest.mark.parametrize("sign", ["NA", "99"])
def test_a_common_sign_on_one_lettered_item_is_an_option(sign):
    assert sign in one_item([sign, *"ABC"] * 10).items[0].options


def test_common_nines_are_options():
    digits = np.random.default_rng(0).choice([1, 2, 3, 4, 9], (40, 6), p=[0.18] * 4 + [0.28])
    assert "9" in fs.read(digits).items[0].options


def test_a_few_people_who_gave_up_left_blanks():
    r = read(
        [
            ["id", *NAMES],
            *([id, *row[: 6 if n < 3 else 1], *[""] * (5 * (n > 2))] for n, (id, row) in PEOPLE[:12]),
        ]
    )
    assert r.missing_counts[Missing.NOT_SHOWN] == 0


# Keys.


@pytest.mark.parametrize(
    "key",
    [
        pd.Series(list(KEY)),
        ",".join(KEY),
        file([["Key", *KEY]]),
        file(f"Quiz 3 key\n{KEY}\n"),
        file([["Item", *NAMES], ["Key", *KEY]]),
        file([["item", "option", "key"], *([name, key, key] for name, key in KEYS.items())]),
        file(
            [
                ["item", "option", "correct"],
                *([n, o, 0.5 * (o == k)] for n, k in KEYS.items() for o in "ABCD"),
            ]
        ),
    ],
)
def test_further_shapes_of_a_key(key):
    assert letters(read(BARE, key)) == (ANSWERS, KEY)


@pytest.mark.parametrize(
    ("heading", "usual", "first", "n_items"),
    [("drop", "no", "yes", 5), ("status", "", "exclude", 5), ("scored", "yes", "no", 6)],
)
def test_what_a_status_means_goes_by_its_heading(heading, usual, first, n_items):
    rows = [[name, key, first if name == "Q1" else usual] for name, key in KEYS.items()]
    r = read(BARE, file([["item", "key", heading], *rows]))
    assert (r.n_items, list(r.key)) == (n_items, NAMES[1:])


@pytest.mark.parametrize(
    ("cells", "key", "expected"),
    [
        ("TTTT", "F", ("F",)),
        ("abca", "D", ("d",)),
        ("ABCDE", "F", ("F",)),
        ("123456789", "10", ("10",)),
        ("3457", "1/2", None),
        ("ABCA", "n/a", ()),
        (["up", "down"], "up|level", ("level", "up")),
        (["12", "15", "20"], "7", ("7",)),
        (["9.8 m/s", "4.9 m/s"], "9.9 m/s", ("9.9 m/s",)),
        (["9.8 m / s", "4.9 m / s"], "9.8m/s", None),
        (["up", "down"], "B", None),
    ],
)
def test_a_key_that_nobody_chose(cells, key, expected):
    if expected is None:
        with pytest.raises(fs.InputError, match="match no option"):
            one_item(list(cells) * 4, key)
    else:
        assert one_item(list(cells) * 4, key).items[0].key == expected


def test_a_key_that_counts_from_zero_is_refused():
    digits = np.random.default_rng(0).integers(1, 5, (40, 8))
    with pytest.raises(fs.InputError, match="0 for item"):
        fs.read(digits, "01230123")


def test_a_systems_ids_give_no_order_to_doubt():
    rows = quiz.canvas()
    rows[0][8] = rows[0][8].replace("900", "977")
    assert letters(read(rows, [quiz.text(*pair) for pair in enumerate(KEY)])) == (ANSWERS, KEY)


def test_a_number_in_a_stem_is_not_the_items_number():
    rows = [
        [str(cell).replace(quiz.STEMS[0], "What is the square of 4?") for cell in row]
        for row in quiz.google_forms()
    ]
    with pytest.raises(fs.InputError, match="lacks: 4"):
        read(rows, rekey={4: "falls"})


@pytest.mark.parametrize(("others", "n_right"), [("25", 20), ("3,5", 10)])
def test_a_comma_in_a_typed_number_groups_digits_unless_it_is_decimal_elsewhere(others, n_right):
    cells = pd.DataFrame({"Q1": ["3,000", "3000", others] * 10})
    assert fs.read(cells, file("item,key,tolerance\nQ1,3000,0\n")).sum_scores.sum() == n_right


def test_a_set_that_alone_earns_points_is_asked_for():
    r = with_canvas_question("Tick", "1.0", lambda n: ["up,left", 1] if n < 2 else [["up", "left"][n % 2], 0])
    assert r.key["77"] == ("left; up",)


# The systems' exports.


@pytest.mark.parametrize("points", [lambda n: 4, lambda n: n % 5], ids=["all credited", "graded uploads"])
def test_empty_canvas_answers_with_points_are_not_always_pictures(points):
    assert "77" not in with_canvas_question("Upload", "4.0", lambda n: ["", points(n)]).item_names


def test_moodle_in_another_language_without_its_texts():
    r = read(only_columns(quiz.moodle_in_polish(), lambda name: not name.startswith("Pytanie")))
    assert (r.layout, letters(r)) == ("moodle", (ANSWERS, KEY))
    r = read(only_columns(quiz.moodle_in_polish(), lambda name: not name.startswith(("Pytanie", "Poprawna"))))
    assert (r.layout, letters(r)) == ("moodle", (ANSWERS, ""))


def test_moodle_select_all():
    rows = quiz.moodle()
    rows[0] += ["Question 7", "Response 7", "Right answer 7"]
    for n, row in enumerate(rows[1:]):
        row += ["Tick: up; left; down", ["up; left", "left; up", "down", "up"][n % 4], "up; left"]
    assert read(rows).counts[6][read(rows).items[6].is_key].tolist() == [20]


def test_qualtrics_without_its_row_of_import_ids():
    rows = quiz.qualtrics()
    rows[1][0] = "Start Date"
    r = read([*rows[:2], *rows[3:]])
    assert (r.layout, letters(r)[0]) == ("qualtrics", ANSWERS)


def test_a_large_quantity_in_qualtrics_is_no_skip():
    amounts = dict(zip(quiz.TEXTS[0] + quiz.TEXTS[1], ["10", "20", "30", "99"] * 2, strict=True)) | {
        "-99": ""
    }
    r = read([[amounts.get(cell, cell) for cell in row] for row in quiz.qualtrics()])
    assert "99" in r.items[0].options


def test_lasso_with_only_a_pretest():
    r = read(only_columns(quiz.lasso(), lambda name: not name.startswith("post")))
    assert (r.layout, r.n_persons) == ("lasso", 20)


def test_each_persons_total_in_a_long_table_is_no_items_points():
    header, *rows = quiz.long()
    r = read([[*header, "score"], *([*row, TOTALS[IDS.index(row[0])]] for row in rows)], KEYS)
    assert r.points.tolist() == TOTALS


def test_spaced_answers_in_one_column():
    assert letters(read("id,answers\n" + lines("{id},{a}", join=" ", blank="."), KEY)) == (ANSWERS, KEY)


def test_a_slightly_reworded_question_is_pointed_out():
    later = [[str(cell).replace("unit of power", "unit for power") for cell in row] for row in quiz.canvas()]
    r = fs.read([file(quiz.canvas()), file(later)])
    assert (r.n_items, "902" in notes(r, "edited")) == (7, True)


def test_a_gap_among_a_few_ratings_is_chance():
    assert fs.read(np.array([[1, 2], [2, 3], [3, 7]]), scale=True).sum_scores.tolist() == [3, 5, 10]


# Rules that turn on how many there are of something.


def test_many_short_codes_are_answers_and_many_words_are_free_text():
    assert one_item([str(n % 150 * 7) for n in range(900)]).n_items == 2
    assert one_item([f"word{n % 150}" for n in range(900)]).n_items == 1


def test_scattered_answers_that_gather_on_one_are_an_item():
    assert one_item(["force"] * 10 + [f"word{n}" for n in range(30)]).n_items == 2


def test_minutes_headed_time_are_no_occasions():
    assert not notes(fs.read(frame(Time=10 + N % 9)), "occasions")


def test_long_remarks_that_many_share_are_no_background():
    remarks = ["Was given extra time for the whole test", "Sat the test in a room of their own"] * 20
    assert list(fs.read(frame(arrangement=remarks)).people) == []


def test_booklets_show_by_their_empty_cells_and_running_out_of_time_does_not():
    booklets, hurried = frame(), frame()
    booklets.iloc[:20, :2] = booklets.iloc[20:, 4:] = ""
    hurried.iloc[:20, 5:] = hurried.iloc[20:, 4:] = ""
    assert fs.read(booklets).missing_counts[Missing.NOT_SHOWN] == 80
    assert fs.read(hurried).missing_counts[Missing.NOT_SHOWN] == 0


@pytest.mark.parametrize("options", [("2", "2.00", "3"), ("1e3", "1e6", "2")])
def test_numbers_written_so_on_purpose_keep_their_spelling(options):
    assert set(one_item(list(options) * 5).items[0].options) == set(options)


@pytest.mark.parametrize(("key", "n_double_marks"), [("A", 5), ("AB", 2)])
def test_a_few_double_marks_in_a_large_class_make_no_select_all_question(key, n_double_marks):
    r = one_item(["AB"] * n_double_marks + list("ABC") * 30, key)
    assert r.missing_counts[Missing.MULTIPLE] == n_double_marks


def test_a_key_may_have_a_second_column_of_keys_and_a_total():
    key = file("item,key,key2,points\nQ1,A,B,1\nQ2,D,,1\nTotal,,,2\n")
    assert read(BARE, key).key == {"Q1": ("A", "B"), "Q2": ("D",)}


def test_notes_on_many_unchosen_options_are_summed_up():
    r = read(BARE, KEYS, n_options=20)
    assert sum(note.kind == "unchosen_option" for note in r.notes) == 11


def test_ragged_lines_of_digits_after_uneven_ids_are_refused():
    text = "".join(f"{n % 5 + 1}{'2' * (n % 3)} {'1234' * 3}"[: 9 + n % 7] + "\n" for n in range(30))
    with pytest.raises(fs.InputError, match="unclear where the answers stand"):
        read(text)


def test_the_best_of_a_few_lines_is_a_person():
    r = read("\n".join([KEY, *("".join(row) for row in ANSWERS[8:18])]))
    assert (r.n_persons, r.key) == (11, {})


def test_where_most_questions_are_typed_one_stray_answer_shows_another():
    scattered = ["12"] * 30 + [str(50 + n) for n in range(10)]
    r = fs.read(
        pd.DataFrame({"Q1": scattered, "Q2": scattered[::-1], "Q3": ["25", "30", "35"] * 13 + ["41"]})
    )
    assert [item.is_typed for item in r.items] == [True] * 3


def test_a_title_that_has_a_space_where_the_ids_end_is_no_person():
    r = read("Final exam of the spring term\n" + lines("A{n:04} {a}"), KEY)
    assert letters(r) == (ANSWERS, KEY)


@pytest.mark.parametrize("n_persons", [5, 9, 14])
@pytest.mark.parametrize("titles", [[], [["Who are you?", *quiz.STEMS]]], ids=["one header", "two headers"])
def test_a_numbered_question_for_names_is_no_item_however_small_the_class(titles, n_persons):
    names = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo", "Kai", "Lu", "Mo", "Ned"][
        :n_persons
    ]
    rows = [[name, *answers] for name, answers in zip(names, ANSWERS, strict=False)]
    r = read([["Q0", *NAMES], *titles, *rows])
    assert (r.item_names, r.n_persons) == (NAMES, n_persons)


def test_a_key_too_short_for_digits_that_run_into_their_ids_is_refused(tmp_path):
    answers = np.random.default_rng(0).integers(1, 5, (40, 12)).astype(str)
    path = tmp_path / "sheets.txt"
    path.write_text("\n".join(f"{1000 + row}{''.join(answers[row])}" for row in N))
    assert fs.read(path, key="123412341234").to_frame().to_numpy().tolist() == answers.tolist()
    with pytest.raises(fs.InputError, match="unclear where the answers stand"):
        fs.read(path, key="1234123412")


def test_the_same_essay_in_two_terms_is_no_edited_question(tmp_path):
    terms = [write_export(tmp_path / "1.csv", 60), write_export(tmp_path / "2.csv", 60, seed=1, first_id=701)]
    assert "edited" not in [note.kind for note in fs.read(terms).notes]


def test_an_unmarked_essay_is_no_edited_question_in_a_term_too_small_to_show_that_it_is_one(tmp_path):
    terms = []
    for name, n_persons in (("autumn", 40), ("resit", 2)):
        rows = quiz.canvas()[: n_persons + 1]
        rows[0][8:8] = ["77: Explain why.", "0.0"]
        for n, row in enumerate(rows[1:]):
            row[8:8] = [f"In the {name} I held {'very ' * n}firm views", ""]
        terms.append(tmp_path / f"{name}.csv")
        terms[-1].write_text(quiz.as_csv(rows), "utf-8")
    assert "edited" not in [note.kind for note in fs.read(terms).notes]
