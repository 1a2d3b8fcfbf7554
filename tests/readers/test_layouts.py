"""One quiz in every layout, and each layout's own traps."""

import io

import numpy as np
import pytest
from readers import quiz
from readers.quiz import ANSWERS, KEY, KEYS, letters, notes, read

import foilscope as fs
from foilscope.cli.reading import LAYOUTS
from foilscope.readers import layouts
from foilscope.responses import Missing

TEXT_KEY = {name: quiz.text(i, KEY[i]) for i, name in enumerate(quiz.NAMES)}
CASES = [
    (quiz.wide, "wide", KEYS),
    (quiz.bare, "wide", KEY),
    (quiz.long, "long", KEYS),
    (quiz.warehouse, "long", None),
    (quiz.strings, "strings", KEY),
    (quiz.iteman, "strings", None),
    (quiz.canvas, "canvas", None),
    (quiz.canvas_new, "canvas-new", None),
    (quiz.moodle, "moodle", None),
    (quiz.moodle_shuffled, "moodle", None),
    (quiz.blackboard, "blackboard", None),
    (quiz.google_forms, "google-forms", None),
    (quiz.qualtrics, "qualtrics", TEXT_KEY),
    (quiz.zipgrade, "zipgrade", None),
    (quiz.gradescope, "gradescope", None),
    (quiz.lasso, "lasso", KEYS),
    (quiz.enem, "enem", None),
    (quiz.brightspace, "brightspace", None),
    (quiz.microsoft_forms, "microsoft-forms", None),
    (quiz.kahoot, "kahoot", None),
    (quiz.open_edx, "open-edx", None),
    (quiz.amc, "amc", None),
    (quiz.amc_boxes, "amc", None),
    (quiz.zipgrade_phone, "zipgrade", None),
    (quiz.zipgrade_hashes, "zipgrade", None),
    (quiz.moodle_offline, "moodle-offline", None),
    (quiz.moodle_in_polish, "moodle", None),
    (quiz.qualtrics_legacy, "qualtrics", TEXT_KEY),
]
every_layout = pytest.mark.parametrize(("write", "layout", "key"), CASES, ids=[c[0].__name__ for c in CASES])


@every_layout
def test_one_quiz_reads_the_same(write, layout, key):
    r = read(write(), key)
    assert r.layout == layout
    assert letters(r) == (ANSWERS, KEY)
    assert (r.codes == Missing.BLANK).sum() == 3


@every_layout
def test_separator_encoding_and_title_do_not_matter(write, layout, key):
    rows = write()
    if not isinstance(rows, str):
        rows = quiz.as_csv([["Quiz 3, spring term"], [], *rows, []], delimiter=";")
    assert letters(fs.read(io.BytesIO(rows.encode("cp1252")), key)) == (ANSWERS, KEY)


@every_layout
def test_nothing_personal_is_kept(write, layout, key):
    r = read(write(), key)
    kept = " ".join([notes(r), *r.persons, r.people.to_csv(), repr(r.items)])
    for secret in ("Student 1", "student1", "@example", "192.0.2", "47.25", "Paulo"):
        assert secret not in kept


@every_layout
def test_one_new_person_is_read_on_a_models_items(write, layout, key):
    whole, rows = read(write(), key), write()
    heads = {quiz.qualtrics: 4, quiz.long: 7, quiz.warehouse: 7, quiz.strings: 1, quiz.iteman: 5}
    head = (heads | {quiz.brightspace: 25, quiz.moodle_offline: 3, quiz.qualtrics_legacy: 3}).get(write, 2)
    first = "".join(rows.splitlines(keepends=True)[:head]) if isinstance(rows, str) else rows[:head]
    if write is quiz.moodle_shuffled:
        first = rows[:4]
    if write in (quiz.kahoot, quiz.open_edx):
        first = [rows[0], *rows[1::40]]
    new = read(first, expect=whole.items).conform(whole.items)
    assert new.codes[0].tolist() == whole.codes[0].tolist()


def test_the_command_offers_every_layout():
    assert set(LAYOUTS) == set(layouts.LAYOUTS)


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS) - {"wide", "qualtrics"}))
def test_a_wrong_layout_is_refused(layout):
    with pytest.raises(fs.InputError):
        read(quiz.wide(), layout=layout)


def test_layout_overrides_recognition():
    rows = quiz.lasso()
    assert read(rows, layout="wide").item_names[:2] == ["pre_1", "pre_2"]


def test_canvas_tells_not_shown_from_skipped():
    rows = quiz.canvas()
    rows[1][8:10] = ["", ""]
    assert read(rows).codes[[0, 2], 0].tolist() == [Missing.NOT_SHOWN, Missing.BLANK]


@pytest.mark.parametrize(
    ("attempts", "expected"), [(None, [ANSWERS[0][0]]), ("last", ["D"]), ("all", ["D", ANSWERS[0][0]])]
)
def test_canvas_attempts(attempts, expected):
    rows = quiz.canvas()
    rows.insert(1, [*rows[1][:7], 2, quiz.text(0, "D"), "0.0", *rows[1][10:]])
    r = read(rows, attempts=attempts)
    assert [row[0] for row, id in zip(letters(r)[0], r.persons, strict=True) if id == "00101"] == expected


def with_canvas_question(stem, worth, cell):
    rows = quiz.canvas()
    rows[0][8:8] = [f"77: {stem}", worth]
    for n, row in enumerate(rows[1:]):
        row[8:8] = cell(n)
    return read(rows)


@pytest.mark.parametrize(
    ("worth", "cell", "reason"),
    [
        ("1.0", lambda n: [f"I think {n} things", "1.0"], "free text"),
        ("0.0", lambda n: [["yes", "no"][n % 2], "0.0"], "no points"),
        ("1.0", lambda n: ["", "0.0"], "nobody answered"),
    ],
)
def test_canvas_questions_that_are_no_items(worth, cell, reason):
    r = with_canvas_question("Another\nquestion", worth, cell)
    assert r.n_items == 6
    assert "77" in notes(r, "items_left_out")
    assert reason in notes(r, "items_left_out")


def test_points_give_several_keys_and_outvote_one_regrade():
    r = with_canvas_question("Pick", "2.0", lambda n: ["xyz"[n % 3] * 3, 2 * (n % 3 < 2 or n == 2)])
    assert r.key["77"] == ("xxx", "yyy")
    assert "majority" in notes(r, "key_doubt")


def test_points_that_do_not_follow_from_the_answer_give_no_key():
    assert "77" not in with_canvas_question("Pick", "9.0", lambda n: [["this", "that"][n % 2], n % 9]).key


def test_no_key_is_invented_when_nobody_earned_points():
    r = with_canvas_question("Pick", "1.0", lambda n: [["this", "that"][n % 2], 0])
    assert "77" in r.item_names
    assert "77" not in r.key


@pytest.mark.parametrize("options", [["(1,2)", "(1,3)", "(2,3)"], ["1", "1,5", "2,5"], ["I", "II", "I, II"]])
def test_commas_inside_options_are_no_several_answers(options):
    r = with_canvas_question("Pick", "1.0", lambda n: [options[n % 3], int(n % 3 == 2)])
    assert (set(r.item("77").options), r.key["77"]) == (set(options), (options[2],))


def test_an_export_keeps_significant_figures_apart():
    r = with_canvas_question("Pick", "1.0", lambda n: [["2", "2.0", "2.00"][n % 3], int(n % 3 == 1)])
    assert (r.item("77").options, r.key["77"]) == (("2", "2.0", "2.00"), ("2.0",))


def test_moodle_lists_options_that_nobody_chose():
    rows = [[("joule" if cell == "newton" else cell) for cell in row] for row in quiz.moodle()]
    r = read(rows)
    assert sorted(r.items[2].options) == sorted(quiz.TEXTS[2])
    assert sorted(r.items[4].options) == sorted(quiz.TEXTS[4])
    assert "newton" in notes(r, "unchosen_option")


def test_moodle_line_breaks_unfinished_attempts_and_average():
    rows = quiz.moodle()
    for row in rows[1:]:
        row[10] = row[10].replace(": ", "\n: ").replace("; ", "\n; ")
    rows += [[*rows[1][:3], "In progress", *rows[1][4:]], ["Overall average", *[""] * 5, "3.20", *[""] * 18]]
    assert letters(read(rows)) == (ANSWERS, KEY)


def only_columns(rows, wanted):
    return [[cell for cell, name in zip(row, rows[0], strict=True) if wanted(name)] for row in rows]


def test_moodle_default_export_says_what_to_tick():
    r = read(only_columns(quiz.moodle(), lambda name: not name.startswith(("Question", "Right"))))
    assert letters(r) == (ANSWERS, "")
    assert "tick question text and right answer" in notes(r)


def test_moodle_random_slots_are_not_pooled_without_texts():
    with pytest.raises(fs.InputError, match="different questions"):
        read(only_columns(quiz.moodle_shuffled(), lambda name: not name.startswith("Question")))


def test_blackboard_xls_is_text(tmp_path):
    path = tmp_path / "results.xls"
    path.write_bytes(quiz.as_csv(quiz.blackboard(), delimiter="\t").encode("utf-16"))
    assert letters(fs.read(path)) == (ANSWERS, KEY)


def test_blackboard_does_not_merge_questions_with_one_stem():
    rows = [[quiz.STEMS[0] if cell == quiz.STEMS[1] else cell for cell in row] for row in quiz.blackboard()]
    r = read(rows)
    assert r.n_items == 4
    assert "share this text" in notes(r)


def test_google_forms_translated_with_repeated_stems_and_two_dashes():
    rows = quiz.google_forms("Puntuación")
    rows[0] = [name.replace(quiz.STEMS[1], quiz.STEMS[0]) for name in rows[0]]
    rows[1:20] = [[cell.replace("forward -", "forward –") for cell in row] for row in rows[1:20]]
    r = read(rows)
    assert r.n_options.tolist() == [4] * 6
    assert [key for (key,) in r.key.values()] == list(TEXT_KEY.values())
    assert list(r.people) == ["Your section"]


def test_qualtrics_previews_and_unfinished_responses():
    rows = quiz.qualtrics()
    rows[3][1] = "Survey Preview"
    rows[4][3], rows[4][12:14] = "False", ["", ""]
    rows[5][9] = ""
    r = read(rows)
    assert r.n_persons == 39
    assert r.codes[0, 4:].tolist() == [Missing.NOT_REACHED] * 2
    assert r.codes[1, :2].tolist() == [Missing.BLANK, Missing.NOT_SHOWN]


@pytest.mark.parametrize(("write", "place", "mark"), [(quiz.zipgrade, 12, "AB"), (quiz.gradescope, 7, "A;B")])
def test_double_marks(write, place, mark):
    rows = write()
    rows[3][place] = mark
    r = read(rows)
    assert r.codes[2, 0] == Missing.MULTIPLE
    assert r.items[0].options == tuple("ABCD")


def test_lasso_has_a_row_per_sitting():
    rows = quiz.lasso()
    rows[1][10:] = [""] * 8
    r = read(rows, KEY + "AA", cluster="course_id")
    assert (r.n_persons, r.n_items) == (39, 6)
    assert list(zip(r.persons, r.people["occasion"], strict=True))[:3] == [
        ("00101", "pre"),
        ("00103", "pre"),
        ("00103", "post"),
    ]


def test_enem_marks_annulled_items_and_areas():
    rows = [[*row, "ABC", "ABC"] for row in quiz.enem()[:-1]]
    rows[0][-2:] = ["TX_RESPOSTAS_CN", "TX_GABARITO_CN"]
    for row in rows[1:]:
        row[4] = "X" + KEY[1:]
    rows[1][3] = "*" + rows[1][3][1:]
    with pytest.raises(fs.InputError, match="--area: MT, CN"):
        read(rows)
    r = read(rows, area="MT")
    assert list(r.key) == list("23456")
    assert r.codes[0, 0] == Missing.MULTIPLE


def test_enem_languages_are_different_items():
    header = ["NU_INSCRICAO", "TP_LINGUA", "TX_RESPOSTAS_LC", "TX_GABARITO_LC"]
    r = read([header, [1, 0, "AAAAACD", "AAAAABBBBBCD"], [2, 1, "BBBBACD", "AAAAABBBBBCD"]])
    assert r.sum_scores.tolist() == [7, 6]
    assert (r.codes == Missing.NOT_SHOWN).sum(axis=1).tolist() == [5, 5]


def test_long_absent_pairs_repeats_and_waves():
    rows = [["id", "wave", "item", "response", "rt"]]
    rows += [
        [1, 1, "a", "A", 3],
        [1, 1, "b", "", 4],
        [1, 1, "a", "B", 5],
        [1, 2, "a", "C", 6],
        [2, 1, "b", "A", 7],
        [2, 1, "a", "A", 7],
    ]
    r = read(rows)
    assert r.codes.tolist() == [[0, Missing.BLANK], [1, Missing.NOT_SHOWN], [0, 0]]
    assert r.people["wave"].tolist() == ["1", "2", "1"]
    assert "row 4" in notes(r, "attempts")
    assert read(rows, attempts="last").to_frame().iloc[0, 0] == "B"


def lines(row_format, join="", blank=" ", digits=False):
    text = "".join(
        row_format.format(id=id, n=n, a=join.join(c or blank for c in row)) + "\n"
        for n, (id, row) in quiz.PEOPLE
    )
    return text.translate(str.maketrans("ABCD", "1234")) if digits else text


@pytest.mark.parametrize("key", [None, KEY])
@pytest.mark.parametrize(
    "text",
    [
        lines("{a}"),
        lines("{a}", join=" "),
        lines("{id}{a}"),
        lines("{id} {a}", join=" "),
        lines("{id}   {a} {n:2}"),
        lines("s{n} {a}", blank="."),
        lines("{id} Student {n:<4} {a}"),
        lines("{id},{a}"),
        "id,answers\n" + lines("{id},{a}"),
        "Midterm results\n" + lines("{id} {a}"),
        "40\n" + lines("{a}"),
        "\n".join(line.rstrip() for line in lines("{id} {a}").splitlines()),
    ],
)
def test_answer_strings(text, key):
    assert letters(read(text, key)) == (ANSWERS, key or "")


@pytest.mark.parametrize("first", [KEY, f"KEY   {KEY}", f"      {KEY}"])
def test_key_line_above_answer_strings(first):
    r = read(f"{first}\n{quiz.strings()}")
    assert letters(r) == (ANSWERS, KEY)
    assert list(r.persons) == quiz.IDS


@pytest.mark.parametrize("row_format", ["{a}", "{id} {a}"])
@pytest.mark.parametrize("join", ["", " "])
def test_digit_strings(row_format, join):
    r = read(lines(row_format, join, "9", digits=True), "141221", n_options=4)
    assert r.sum_scores.tolist() == list(map(quiz.total, ANSWERS))
    assert (r.codes == Missing.INVALID).sum() == 3


def test_digits_that_run_together_need_positions():
    text = lines("{id}{a}", digits=True)
    with pytest.raises(fs.InputError, match="--positions"):
        read(text)
    assert list(read(text, "141221").persons) == quiz.IDS
    r = read(text, "141221", positions="id=1-5,answers=6-11")
    assert list(r.persons) == quiz.IDS
    assert r.sum_scores.tolist() == list(map(quiz.total, ANSWERS))


def test_key_line_above_ids_of_several_lengths():
    r = read("141221\n" + lines("{n} {a}", blank="9", digits=True))
    assert r.sum_scores.tolist() == list(map(quiz.total, ANSWERS))


def test_without_ids_a_first_line_is_the_key_only_if_the_answers_bear_it_out():
    rng = np.random.default_rng(0)
    key = rng.choice(list("ABCD"), 40)
    knows = rng.random((300, 40)) < rng.uniform(0, 0.7, (300, 1))
    answers = np.where(knows, key, rng.choice(list("ABCD"), knows.shape))
    scores = (answers == key).sum(axis=1)
    assert read("\n".join(map("".join, [key, *answers]))).sum_scores.tolist() == scores.tolist()
    one_slip = ["A" if key[0] != "A" else "B", *key[1:]]
    for rows in ([one_slip, *answers], [key, *answers[np.argsort(-scores)]]):
        with pytest.raises(fs.InputError, match="may be the key or a person"):
            read("\n".join(map("".join, rows)))


def test_the_user_settles_a_doubtful_first_line():
    rng = np.random.default_rng(0)
    key = rng.choice(list("ABCD"), 30)
    answers = np.where(rng.random((60, 30)) < 0.5, key, rng.choice(list("ABCD"), (60, 30)))
    text = "\n".join(map("".join, [key, *answers]))
    with pytest.raises(fs.InputError, match="may be the key or a person"):
        read(text)
    assert read(text, "first-row").sum_scores.tolist() == (answers == key).sum(axis=1).tolist()
    assert (read(text, "none").n_persons, read(text[31:]).n_persons) == (61, 60)
    assert letters(read([list(KEY), *ANSWERS], "first-row")) == (ANSWERS, KEY)


def test_iteman_codes_and_flags():
    r = read("4 O N 2\nABCA\n4324\nYYNY\n01ABCN\n02OEAA\n03BACD\n")
    assert r.item_names == ["1", "2", "4"]
    assert r.codes[:2].tolist() == [[0, 1, Missing.NOT_REACHED], [Missing.BLANK, Missing.INVALID, 0]]


@pytest.mark.parametrize("answers", ["BBCCDD", "BB CDD"])
def test_a_first_sheet_without_an_id_may_be_a_person(answers):
    text = f"      {answers}\n{quiz.strings()}"
    r = read(text, KEY)
    assert (letters(r)[0][1:], r.persons[0]) == (ANSWERS, "row 1")
    if " " in answers:
        assert (read(text).n_persons, read(text).key) == (41, {})
    else:
        with pytest.raises(fs.InputError, match="Line 1 has no id"):
            read(text)


def test_a_key_sheet_is_no_person_when_the_key_is_given_again():
    assert letters(read(f"      {KEY}\n{quiz.strings()}", KEY)) == (ANSWERS, KEY)


def test_a_scanners_id_is_found_after_the_name():
    r = read(lines("STUDENT     {id}{a}"), KEY)
    assert (letters(r), list(r.persons)) == ((ANSWERS, KEY), quiz.IDS)


@pytest.mark.parametrize("line", ["-" * 12, "=" * 30, " " * 3, "```"])
@pytest.mark.parametrize("blank", " -")
def test_rules_between_answer_strings_are_no_people(line, blank):
    text = lines("{id} {a}", blank=blank).splitlines()
    assert letters(read("\n".join([*text[:9], line, *text[9:]]), KEY)) == (ANSWERS, KEY)


def test_characters_that_the_positions_skip_are_named():
    assert "characters 6" in notes(read(lines("{id}V{a}"), KEY, positions="id=1-5,answers=7-12"))


def test_long_repeats_that_a_column_explains_are_not_dropped():
    header, *rows = quiz.long()
    rows = [[*header, "test"], *([*row, when] for when in ("pre", "post") for row in rows)]
    with pytest.raises(fs.InputError, match='--occasion "test"'):
        read(rows, KEYS)
    assert letters(read(rows, KEYS, occasion="test")) == (ANSWERS * 2, KEY)
    assert letters(read(rows, KEYS, attempts="first")) == (ANSWERS, KEY)


def test_blackboard_by_question_and_user():
    header, *rows = quiz.blackboard()
    long = [
        [*header[:3], "Question ID", "Question", "Answer", "Possible Points", "Auto Score", "Manual Score"]
    ]
    for row in rows:
        long += [[*row[:3], row[n], f"<p>{row[n + 1]}</p>", *row[n + 2 : n + 6]] for n in range(3, 39, 6)]
    r = read(long)
    assert r.key == {stem: (quiz.text(i, KEY[i]),) for i, stem in enumerate(quiz.STEMS)}
    assert r.sum_scores.tolist() == list(map(quiz.total, ANSWERS))


def test_a_long_table_whose_id_is_no_persons_is_refused():
    header, *rows = quiz.long()
    with pytest.raises(fs.InputError, match="Most rows repeat"):
        read(
            [
                ["id", "email", *header[1:]],
                *([int(id) % 2, f"s{id}@example.org", *rest] for id, *rest in rows),
            ]
        )


def test_points_for_trying_make_no_option_right():
    rows = quiz.zipgrade()
    for row in rows[1:]:
        row[13:15] = ["E", 0.25 if row[12] else 0]
    assert read(rows).key["1"] == ("E",)


def test_moodle_guards_signs_against_spreadsheets():
    rows = [[str(c).replace("watt", "-1").replace("joule", "+1") for c in row] for row in quiz.moodle()]
    r = read([["'" + cell if cell in ("-1", "+1") else cell for cell in row] for row in rows])
    assert (r.n_items, r.key["3"]) == (6, ("-1",))


def test_moodle_in_another_language_leaves_out_what_is_unfinished():
    rows = quiz.moodle_in_polish()
    rows.insert(1, [*rows[9][:3], "W toku", rows[9][4], "-", "-", *rows[2][7:]])
    rows.append(["Srednia", *[""] * 5, "3,20", *[""] * 18])
    assert letters(read(rows)) == (ANSWERS, KEY)


def test_moodle_is_known_without_its_grades_or_its_english():
    r = read(only_columns(quiz.moodle_in_polish(), lambda name: "/" not in name))
    assert (r.layout, letters(r)) == ("moodle", (ANSWERS, KEY))


def test_moodle_all_tries_counts_the_first():
    header, *rows = quiz.moodle()
    tries = [[[*row[:3], "", *row[4:6], "", *row[7:]], [*row[:2], "", *rows[0][3:]]] for row in rows]
    assert letters(read([header, *quiz.flat(tries)])) == (ANSWERS, KEY)


def test_moodle_questions_that_show_some_of_their_options():
    rows = quiz.moodle_shuffled()
    for n, row in enumerate(rows[1:]):
        row[:] = [f"{c}; extra {n % 3}" if str(c).startswith(quiz.STEMS[2]) else c for c in row]
    r = read(rows)
    assert (letters(r), len(r.item(quiz.STEMS[2]).options)) == ((ANSWERS, KEY), 7)


def test_moodle_offline_versions_are_graded_by_their_own_keys():
    rows = quiz.moodle_offline()
    rows[3::2] = [[*row[:3], "B", *row[:3:-1]] for row in rows[3::2]]
    rows.insert(2, ["", "", "Correct", 2, *KEY[::-1]])
    assert read(rows).sum_scores.tolist() == list(map(quiz.total, ANSWERS))


def test_qualtrics_zero_is_an_option_and_a_browser_no_version():
    rows = [[{"rises": "0", "gravity": "0"}.get(cell, cell) for cell in row] for row in quiz.qualtrics()]
    above = ["Q7_Version", "Browser - Version", '{"ImportId":"QID7_VERSION"}']
    r = read([[*row, above[n] if n < 3 else f"12{n % 3}.0"] for n, row in enumerate(rows)])
    assert (r.n_items, r.to_frame()["Q1"].tolist().count("0")) == (6, [row[0] for row in ANSWERS].count("A"))


def test_a_file_of_test_responses_says_so():
    rows = quiz.qualtrics()
    with pytest.raises(fs.InputError, match="Every row is left out as a preview, a test response"):
        read([*rows[:3], *([row[0], "Survey Test", *row[2:]] for row in rows[3:])])


def test_markup_and_entities_are_undone():
    rows = [
        [{"watt": "<p>&quot;W&quot; &lt; x<sup>2</sup></p>"}.get(c, c) for c in row]
        for row in quiz.blackboard()
    ]
    assert read(rows).key[quiz.STEMS[2]] == ('"W" < x<sup>2</sup>',)


@pytest.mark.parametrize("write", [quiz.open_edx, quiz.brightspace, quiz.kahoot])
def test_questions_with_one_text_are_told_apart_by_id(write):
    r = read([[str(cell).replace(quiz.STEMS[1], quiz.STEMS[0]) for cell in row] for row in write()])
    assert (r.n_items, r.sum_scores.tolist()) == (6, list(map(quiz.total, ANSWERS)))


def test_brightspace_sets_and_essays():
    rows = quiz.brightspace()
    for n, person in enumerate(row[:8] for row in rows[1::24]):
        ticked = ["xy", "y", "yz"][n % 3]
        boxes = [[o, "Checked" if o in ticked else "UnChecked", 2 * (ticked == "xy"), 2] for o in "xyz"]
        rows += [[*person, 7, "M-S", "", "Tick.", "False", 1, *box] for box in boxes]
        rows.append([*person, 8, "LA", "", "Explain.", "False", 1, f"Text {n}", "", 3, 5])
    r = read(rows)
    assert (r.n_items, r.key["Tick."], r.points[0]) == (7, ("x,y",), quiz.total(ANSWERS[0]) + 5)


def test_a_courses_own_student_id_is_not_kept():
    header, *rows = quiz.lasso()
    r = read([["course_student_id", *header], *([n + 7000, *row] for n, row in enumerate(rows))])
    assert "7000" not in r.people.to_csv() + " ".join(r.persons)
