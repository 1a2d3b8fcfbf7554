"""Keys in every shape, versions of a test, and the faults that users report of other tools."""

import pandas as pd
import pytest
from readers import quiz
from readers.quiz import ANSWERS, KEY, KEYS, NAMES, file, letters, notes, read

import foilscope as fs
from foilscope.readers.steps.checks import final_notes
from foilscope.readers.table import Table
from foilscope.responses import Item, Missing, Responses

PAIRS = list(KEYS.items())
KEY_FILES = {
    "table": [["item", "key"], *PAIRS],
    "other headings, turned round": [["Correct Answer", "Question"], *(pair[::-1] for pair in PAIRS[::-1])],
    "unknown headings": [["Aufgabe", "Richtig"], *PAIRS],
    "no header": PAIRS,
    "titled": [
        ["Key to quiz 3"],
        [],
        ["Item ", " Key"],
        *((item.lower(), key.lower()) for item, key in PAIRS),
    ],
    "numbered": [["item", "key"], *enumerate(KEY, 1)],
    "row under names": [NAMES, KEY],
    "row with an id": [["id", *NAMES], ["KEY", *KEY]],
    "row": [KEY],
    "column": [["key"], *KEY],
    "string": KEY,
    "fenced": [["```"], ["item", "key"], *PAIRS, ["```"]],
    "spaced string": " ".join(KEY) + "\r\n",
    "list": "".join(f"{n}. {key}\n" for n, key in enumerate(KEY, 1)),
    "row per option": [
        ["item", "option", "correct"],
        *([q, o, int(o == k)] for q, k in PAIRS for o in "ABCD"),
    ],
}


@pytest.mark.parametrize("shape", KEY_FILES)
def test_key_files(shape):
    assert letters(read(quiz.wide(), file(KEY_FILES[shape]))) == (ANSWERS, KEY)


@pytest.mark.parametrize(
    "key",
    [KEY, list(KEY), pd.Series(KEYS), pd.DataFrame(PAIRS, columns=["item", "key"]), pd.DataFrame([KEYS])],
)
def test_keys_in_memory(key):
    assert letters(read(quiz.wide(), key)) == (ANSWERS, KEY)


@pytest.mark.parametrize("place", [1, 41])
def test_key_row(place):
    rows = quiz.wide()
    rows.insert(place, ["Key", "", "", "", *KEY, 6])
    assert letters(read(rows)) == (ANSWERS, KEY)


def with_first(*rows, header=("item", "key")):
    return file([header, *rows, *([*pair, *[""] * (len(header) - 2)] for pair in PAIRS[1:])])


@pytest.mark.parametrize("text", ["A|C", "a; c", "A,C", "AC", "A or C", "A/C"])
def test_two_right_answers(text):
    assert read(quiz.wide(), with_first(["Q1", text])).key["Q1"] == ("A", "C")


def test_two_right_answers_on_two_rows():
    assert read(quiz.wide(), with_first(["Q1", "C"], ["Q1", "A"])).key["Q1"] == ("A", "C")


def test_dropped_and_unscored_items():
    assert read(quiz.wide(), with_first(["Q1", "drop"])).item_names == NAMES[1:]
    assert read(quiz.wide(), with_first(["Q1", "A", "no"], header=["item", "key", "include"])).n_items == 5
    unscored = read(quiz.wide(), with_first(["Q1", ""]))
    assert (unscored.item_names, list(unscored.key)) == (NAMES, NAMES[1:])


def test_stems_texts_and_counts():
    header = ["item", "key", "stem", *"ABCDE"]
    first = read(quiz.wide(), with_first(["Q1", "A", "Why?", *"vwxyz"], header=header)).items[0]
    assert (first.stem, first.options, first.texts) == ("Why?", tuple("ABCDE"), tuple("vwxyz"))
    counted = read(quiz.wide(), with_first(["Q1", "A", 5], header=["item", "key", "n_options"]))
    assert "option E on item Q1" in notes(counted, "unchosen_option")


def test_a_key_of_letters_serves_answers_in_words_through_their_texts():
    key = [
        ["item", "key", *"ABCD"],
        *([n, k, *texts] for n, (k, texts) in enumerate(zip(KEY, quiz.TEXTS, strict=True), 1)),
    ]
    assert letters(read(quiz.qualtrics(), file(key))) == (ANSWERS, KEY)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (KEYS | {"Q9": "A", "Extra": "B"}, "lacks: Q9, Extra"),
        ({f"Item{n}": key for n, key in enumerate(KEY, 1)}, "lacks: Item1"),
        (KEYS | {"Q2": "Z"}, "Z for item Q2"),
        (KEYS | {"Q2": "3"}, "3 for item Q2"),
        (KEYS | {"Q2": "gravity"}, "gravity for item Q2"),
        (KEY[:-1], "5 entries, but the file has 6 items"),
    ],
)
def test_a_key_that_does_not_match_is_refused(key, message):
    with pytest.raises(fs.InputError, match=message):
        read(quiz.wide(), key)


def test_a_key_that_counts_from_zero_is_refused():
    frame = pd.DataFrame(ANSWERS, columns=NAMES).replace(dict(zip("ABCD", "1234", strict=True)))
    with pytest.raises(fs.InputError, match="0 for item Q1"):
        fs.read(frame, "030110")


def test_a_slip_in_a_key_of_words_is_refused_but_an_unchosen_one_is_not():
    with pytest.raises(fs.InputError, match="rizes for item Q1"):
        read(quiz.qualtrics(), {"Q1": "rizes"})
    assert "doubles (the key)" in notes(read(quiz.qualtrics(), {"Q1": "doubles"}), "unchosen_option")


def test_corrections():
    r = read(quiz.wide(), KEY, rekey={"q1": "b,c"}, accept={"Q2": "A"})
    assert (r.key["Q1"], r.key["Q2"]) == (("B", "C"), ("A", "D"))
    assert "it was A" in notes(r, "key_changed")


def test_gaps_in_the_codes_renumber_nothing():
    frame = pd.DataFrame({"Q1": [1, 2, 4, 4], "Q2": [1, 2, 3, 4], "Q3": [4, 3, 2, 1], "Q4": [1, 2, 2, 1]})
    r = fs.read(frame, {"Q1": 4, "Q2": 3, "Q3": 5, "Q4": 2})
    assert [item.options for item in r.items] == [tuple(o) for o in ("124", "1234", "12345", "12")]
    assert r.sum_scores.tolist() == [0, 1, 3, 1]
    assert "option 3, if it was offered, on item Q1." in notes(r, "unchosen_option")
    assert "5 (the key) on item Q3" in notes(r, "unchosen_option")


def test_notes_on_any_responses():
    items = [Item("easy", ("A", "B"), ("A",)), Item("hard", ("A", "B"), ("B",))]
    found = {
        note.kind: note.message
        for note in final_notes(
            Responses.from_codes([[0, 0], [0, 1], [-1, -1]], items), Table.from_columns([], 3)
        )
    }
    assert set(found) == {"unchosen_option", "all_correct", "no_answers"}
    assert "item easy" in found["all_correct"]
    assert "Row 3" in found["no_answers"]


def test_new_people_keep_their_order_in_parts():
    whole, rows = read(quiz.wide(), KEY), quiz.wide()
    part = read([rows[0], rows[9], rows[2]], expect=whole.items).conform(whole.items)
    assert list(part.persons) == [quiz.IDS[8], quiz.IDS[1]]
    assert part.codes.tolist() == whole.codes[[8, 1]].tolist()


TURNED = dict(zip("ABCD", "BCDA", strict=True)) | {"": ""}
FORM_MAP = [["form", "position", "item", "letter", "option"]]
FORM_MAP += [["A", n, name, "", ""] for n, name in enumerate(NAMES, 1)]
FORM_MAP += [["B", n, name, TURNED[o], o] for n, name in enumerate(NAMES[::-1], 1) for o in "ABCD"]


def on_form_b(row):
    return [TURNED[letter] for letter in row[::-1]]


def two_forms():
    people = [[n, "A", *row] if n % 2 else [n, "B", *on_form_b(row)] for n, row in enumerate(ANSWERS)]
    return [["id", "form", *(f"P{n}" for n in range(1, 7))], *people]


def two_scanned_forms():
    rows = quiz.zipgrade()
    for row in rows[1::2]:
        row[11], row[12::4], row[13::4], row[14::4] = (
            "B",
            on_form_b(row[12::4]),
            on_form_b(KEY),
            row[14::4][::-1],
        )
    return rows


KEYS_BY_FORM = [["form", *range(1, 7)], ["A", *KEY], ["B", *on_form_b(KEY)]]
VERSIONS = [
    (two_forms, lambda: KEYS),
    (two_forms, lambda: file(KEYS_BY_FORM)),
    (lambda: two_forms() + [["KEY", *row] for row in KEYS_BY_FORM[1:]], lambda: None),
    (two_scanned_forms, lambda: None),
]


@pytest.mark.parametrize(("rows", "key"), VERSIONS)
def test_a_form_map_brings_versions_together(rows, key):
    r = read(rows(), key(), forms=file(FORM_MAP))
    assert (letters(r), r.item_names) == ((ANSWERS, KEY), NAMES)


def test_versions_are_never_pooled_by_position():
    with pytest.raises(fs.InputError, match="form map"):
        read(two_forms(), KEY)


@pytest.mark.parametrize(("rows", "key"), VERSIONS[1:])
def test_versions_with_keys_of_their_own_are_graded_without_a_map(rows, key):
    r = read(rows(), key())
    assert r.sum_scores.tolist() == r.points.tolist() == list(map(quiz.total, ANSWERS))
    assert (r.codes == Missing.NOT_SHOWN).sum(axis=1).tolist() == [6] * 40
    assert "form map" in notes(r, "versions_apart")
    assert read(rows()[:41], expect=r.items).conform(r.items).codes.tolist() == r.codes.tolist()


def test_one_version_alone_or_pooled_on_request():
    assert letters(read(two_scanned_forms(), only={"Key Version": "A"})) == (ANSWERS[1::2], KEY)
    assert read(two_forms(), KEY, pool_forms=True).n_persons == 40
    with pytest.raises(fs.InputError, match="keys differ"):
        read(two_scanned_forms(), pool_forms=True)


@pytest.mark.parametrize(
    ("form_map", "message"),
    [
        (FORM_MAP[:7], "lacks the form B"),
        (FORM_MAP[:-4], "nothing of position 6 on form B"),
        (FORM_MAP[:-1], "no letter A for position 6"),
        ([row[:3] for row in FORM_MAP], "differs between rows"),
    ],
)
def test_a_faulty_form_map_is_refused(form_map, message):
    with pytest.raises(fs.InputError, match=message):
        read(two_scanned_forms(), forms=file(form_map))


def booklets(first, second, column="booklet"):
    frame = pd.DataFrame(ANSWERS, columns=NAMES).assign(**{column: ["x"] * 20 + ["y"] * 20})
    frame.iloc[:20, first:6] = frame.iloc[20:, :second] = ""
    return fs.read(frame, KEYS)


def test_an_item_that_one_group_never_saw():
    assert (booklets(5, 0, "group").codes[:20, 5] == Missing.NOT_SHOWN).all()


def test_weakly_linked_forms_are_pointed_out_and_unlinked_ones_refused():
    assert "at most 1 item" in notes(booklets(4, 3), "weak_link")
    with pytest.raises(fs.InputError, match=r"no common scale exists: \(Q1, Q2, Q3\), \(Q4, Q5, Q6\)"):
        booklets(3, 3)


def test_a_student_named_key_is_not_the_key():
    rows = [["id", "Last name", "First name", *NAMES]]
    rows += [[id, f"Family {n}", f"Given {n}", *row] for n, (id, row) in quiz.PEOPLE]
    rows[5][1] = "Key"
    assert letters(read(rows)) == (ANSWERS, "")
    assert letters(read([*rows, ["0", "KEY", "ANSWER", *KEY]])) == (ANSWERS, KEY)


def shuffled_long():
    header, *rows = quiz.long()
    rows = [[id, "uvwxyz"[NAMES.index(item)], answer] for id, item, answer in rows]
    return [header, *rows[5::-1], *rows[6:]]


@pytest.mark.parametrize("rows", [lambda: [row[::-1] for row in quiz.bare()], shuffled_long, quiz.blackboard])
def test_a_key_by_position_is_refused_where_the_order_is_in_doubt(rows):
    with pytest.raises(fs.InputError, match="order is in doubt"):
        read(rows(), KEY)


def test_a_key_by_position_serves_a_long_table_in_one_order():
    assert letters(read(quiz.long(), KEY)) == (ANSWERS, KEY)


def test_a_stem_with_an_equals_sign_can_be_rekeyed():
    frame = pd.DataFrame(
        {"If F = ma, what is a?": ["a = 1", "a = 2"] * 3, "What is 2 and 1?": ["3", "4"] * 3}
    )
    r = fs.read(frame, items=list(frame), rekey={"If F ": " ma, what is a?=a = 2"})
    assert r.key == {"If F = ma, what is a?": ("a = 2",)}


@pytest.mark.parametrize("forms", ["AB", "XY"])
def test_a_form_map_finds_the_version_between_id_and_answers(forms):
    name = dict(zip("AB", forms, strict=True))
    text = "".join(
        f"{n:05}{name[form]}{''.join(c or ' ' for c in row)}\n" for n, form, *row in two_forms()[1:]
    )
    form_map = [[name.get(form, form), *rest] for form, *rest in FORM_MAP]
    assert letters(read(text, KEYS, forms=file(form_map))) == (ANSWERS, KEY)


@pytest.mark.parametrize("name", ["Key", "Answer Key Version", "midterm_version", "Versão"])
def test_versions_under_other_names_are_not_pooled(name):
    rows = two_forms()
    rows[0][1] = name
    with pytest.raises(fs.InputError, match="form map"):
        read(rows, KEY)
