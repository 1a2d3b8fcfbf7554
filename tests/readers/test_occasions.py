"""Files of two sittings at several colleges, with the slips that typing brings."""

import numpy as np
import pandas as pd
import pytest

import foilscope as fs


def sittings(**columns):
    """Twenty students at two colleges, before and after teaching."""
    answers = np.random.default_rng(0).choice(list("ABCD"), (40, 6))
    people = {
        "id": [f"S{100 + n}" for n in range(20)] * 2,
        "college": (["North"] * 10 + ["South"] * 10) * 2,
        "occasion": ["Pre"] * 20 + ["Post"] * 20,
    }
    return pd.DataFrame(people | columns | {f"Q{n + 1}": own for n, own in enumerate(answers.T)})


def read(frame):
    return fs.read(frame, key="ABCDAB", group="college", occasion="occasion")


def warnings(responses):
    return {note.kind: note.message for note in responses.notes if note.is_warning}


def test_groups_and_occasions_take_their_commonest_spelling():
    frame = sittings()
    frame.loc[0, ["college", "occasion"]] = "NORTH ", "pre"
    responses = read(frame)
    assert responses.people["college"].tolist() == sittings()["college"].tolist()
    assert responses.people["occasion"].tolist() == sittings()["occasion"].tolist()
    assert sum("differ only in case" in note.message for note in responses.notes) == 2
    assert warnings(responses) == {}


def test_short_codes_keep_their_case():
    assert set(read(sittings(college=["a", "A"] * 20)).people["college"]) == {"a", "A"}


def test_ids_that_differ_only_in_case_stay_apart_with_a_warning():
    frame = sittings()
    frame.loc[20:22, "id"] = frame["id"].str.lower()
    responses = read(frame)
    assert responses.persons.nunique() == 23
    assert "3 ids differing" in warnings(responses)["ids_respelt"]


def test_colleges_that_number_their_own_students_are_not_told_to_drop_repeats():
    message = warnings(read(sittings(id=[f"S{100 + n}" for n in range(10)] * 4)))["attempts"]
    assert "column college" in message
    assert "--attempts" not in message


def test_a_row_that_was_entered_twice_is_still_a_repeat():
    frame = sittings().iloc[[*range(40), 0]].reset_index(drop=True)
    assert "--attempts first" in warnings(read(frame))["attempts"]


def test_a_time_point_is_an_occasion():
    responses = fs.read(sittings().rename(columns={"occasion": "Time point"}), key="ABCDAB")
    assert warnings(responses) == {}
    assert any('--occasion "Time point"' in note.message for note in responses.notes)


OWN_NUMBERS = [f"S{100 + n}" for n in range(10)] * 4
TWENTY_PEOPLE = [f"S{100 + n} ({college})" for college in ("North", "South") for n in range(10)] * 2


@pytest.mark.parametrize(
    "options", [{}, {"occasion": "occasion"}, {"group": "college"}, {"id": "id"}, {"attempts": "first"}]
)
def test_colleges_that_number_their_own_students_have_different_people(options):
    responses = fs.read(sittings(id=OWN_NUMBERS), key="ABCDAB", **options)
    assert list(responses.persons) == TWENTY_PEOPLE
    assert "column college" in warnings(responses)["attempts"]


def test_a_long_table_or_a_file_for_each_college_gives_the_same_people():
    frame = sittings(id=OWN_NUMBERS)
    long = frame.melt(["id", "college", "occasion"], var_name="item", value_name="response")
    assert list(fs.read(long).persons) == TWENTY_PEOPLE
    files = [rows.drop(columns="college").reset_index(drop=True) for _, rows in frame.groupby("college")]
    assert fs.read(files).persons.value_counts().tolist() == [2] * 20


def test_an_id_that_many_colleges_use_is_still_an_id():
    frame = sittings(id=list("1234") * 10, college=np.tile(np.repeat(list("VWXYZ"), 4), 2))
    assert fs.read(frame).persons.value_counts().tolist() == [2] * 20


def test_a_pretest_at_one_college_is_not_paired_with_a_posttest_at_another():
    responses = fs.read(sittings(id=OWN_NUMBERS).drop(index=[10, 20]).reset_index(drop=True))
    assert responses.persons.nunique() == 20


def test_a_student_who_changes_section_stays_one_person():
    sections = ["N1"] * 10 + ["S1"] * 10 + ["N1", "N2"] * 5 + ["S1", "S2"] * 5
    assert list(fs.read(sittings(section=sections)).persons) == sittings()["id"].tolist()
    assert warnings(fs.read(sittings(section=sections))) == {}
    frame = sittings(id=OWN_NUMBERS, section=sections)
    assert list(fs.read(frame[["section", *frame.columns.drop("section")]]).persons) == TWENTY_PEOPLE


def test_where_few_ids_are_shared_a_student_may_still_change_college():
    frame = sittings()
    frame["id"] = frame["id"].replace({"S110": "S100", "S111": "S101", "S112": "S102"})
    frame.loc[25:28, "college"] = "South"
    assert fs.read(frame).persons.value_counts().tolist() == [2] * 20


@pytest.mark.parametrize(
    "frame",
    [
        sittings().rename(columns={"occasion": "term"}),
        sittings(id=OWN_NUMBERS, email=[f"{id}@example.org" for id in OWN_NUMBERS]),
        sittings(id=["S110", *sittings()["id"][1:]]),
    ],
    ids=["the column may be the occasion", "the addresses agree", "one id is mistyped"],
)
def test_ids_stay_as_they_are_where_the_file_leaves_doubt(frame):
    responses = fs.read(frame)
    assert list(responses.persons) == frame["id"].tolist()
    assert "attempts" in warnings(responses)


def test_without_a_column_that_tells_people_apart_the_warning_names_the_cause():
    responses = fs.read(sittings(id=OWN_NUMBERS).drop(columns="college"))
    assert "different people share an id" in warnings(responses)["attempts"]


def test_a_course_named_after_its_teacher_does_not_enter_the_ids():
    frame = sittings(id=OWN_NUMBERS).replace({"North": "Ann Lee", "South": "Bo Chen"})
    responses = fs.read(frame.rename(columns={"college": "course"}))
    assert responses.persons.nunique() == 20
    assert "Ann" not in " ".join(responses.persons)


def test_attempts_under_an_unknown_heading_are_dropped_when_asked():
    frame = sittings(id=OWN_NUMBERS).rename(columns={"college": "go"})
    assert fs.read(frame, attempts="first").persons.tolist() == OWN_NUMBERS[:20]


def test_the_id_of_the_test_does_not_hide_the_shared_ids_of_people():
    frame = sittings(id=OWN_NUMBERS)
    frame.insert(0, "Test ID", "7")
    assert list(fs.read(frame).persons) == TWENTY_PEOPLE
