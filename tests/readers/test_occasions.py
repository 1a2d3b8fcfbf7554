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


def nested(**levels):
    """Five students, numbered from 1, in every combination of the `levels`, before and after teaching."""
    rows = pd.MultiIndex.from_product(
        [["pre", "post"], *levels.values(), range(1, 6)], names=["occasion", *levels, "id"]
    ).to_frame(index=False)
    answers = np.random.default_rng(0).choice(list("ABCD"), (6, len(rows)))
    return rows.assign(**{f"Q{n}": cells for n, cells in enumerate(answers, 1)})


def is_paired_in_order(responses, n_people):
    """Whether the first rows are that many people, and the last rows the same ones."""
    persons = list(responses.persons)
    return len(set(persons)) == n_people and persons == persons[:n_people] * 2


@pytest.mark.parametrize("attempts", [None, "first"])
@pytest.mark.parametrize("inner", ["section", "term"])
def test_ids_that_start_again_in_each_part_of_each_college(inner, attempts):
    responses = fs.read(nested(college=["North", "South"], **{inner: list("123")}), attempts=attempts)
    assert is_paired_in_order(responses, 30)
    assert all(name in warnings(responses)["attempts"] for name in ("college", inner))


def test_a_file_for_each_term_with_colleges_that_number_their_own():
    frame = nested(college=["North", "South"])
    assert fs.read([frame, frame.copy()]).persons.value_counts().tolist() == [2] * 20


@pytest.mark.parametrize("choice", ["cluster", "group"])
def test_a_chosen_column_parts_ids_under_any_heading_and_another_only_warns(choice):
    frame = nested(Uni=["North", "South"])
    assert is_paired_in_order(fs.read(frame, **{choice: "Uni"}), 10)
    assert fs.read(frame).persons.nunique() == 5
    assert "column Uni, so one id may stand" in warnings(fs.read(frame))["attempts"]


def test_ignoring_the_column_keeps_the_ids_even_if_it_is_the_group():
    frame = sittings(id=OWN_NUMBERS)
    assert list(fs.read(frame, group="college", ignore="college").persons) == OWN_NUMBERS


def test_a_birthday_between_the_sittings_splits_nobody():
    frame = sittings(id=OWN_NUMBERS, age=[*range(18, 38), *range(19, 39)])
    frame.loc[0, "college"] = "South"
    assert list(fs.read(frame).persons[1:]) == TWENTY_PEOPLE[1:]


def test_a_retake_in_another_section_does_not_split_those_who_changed_section():
    frame = sittings(id=OWN_NUMBERS, section=["N1"] * 10 + ["S1"] * 10 + ["N1", "N2"] * 5 + ["S1", "S2"] * 5)
    frame = pd.concat([frame, frame[:2].assign(section="N9")], ignore_index=True)
    assert list(fs.read(frame, attempts="first").persons) == TWENTY_PEOPLE


@pytest.mark.parametrize("heading", ["name", "email"])
def test_a_retake_in_another_section_under_the_same_name_is_the_same_person(heading):
    frame = sittings(section="main", **{heading: [f"s{n}@example.org" for n in range(20)] * 2})
    frame = pd.concat([frame, frame[:5].assign(section="late")], ignore_index=True)
    assert list(fs.read(frame, attempts="first").persons) == sittings()["id"].tolist()


def test_a_few_who_sit_a_make_up_in_another_section_stay_themselves():
    frame = sittings(section="main")
    frame = pd.concat([frame, frame[:4].assign(section="make-up")], ignore_index=True)
    assert sorted(fs.read(frame, attempts="last").persons) == sorted(sittings()["id"])


def test_ids_that_start_again_with_each_teacher_are_parted_without_the_teachers_names():
    frame = sittings(id=OWN_NUMBERS, teacher=(["Okafor"] * 10 + ["Ann Lee"] * 10) * 2).drop(columns="college")
    persons = fs.read(frame).persons
    assert (persons.nunique(), list(persons[:20])) == (20, list(persons[20:]))
    assert not persons.str.contains("Okafor|Lee").any()


def test_addresses_that_most_left_empty_do_not_make_people_the_same():
    emails = [f"s{n}@example.org" * (n % 10 < 3) for n in range(20)] * 2
    assert list(fs.read(sittings(id=OWN_NUMBERS, email=emails)).persons) == TWENTY_PEOPLE


def test_one_id_under_different_addresses_is_pointed_out():
    frame = sittings(id=OWN_NUMBERS, email=[f"s{n}@example.org" for n in range(20)] * 2)
    assert "column email" in warnings(fs.read(frame.drop(columns="college")))["attempts"]


def test_ids_that_recur_between_files_of_one_sitting_each_are_pointed_out():
    term = sittings()[:20].drop(columns=["college", "occasion"])
    files = [term, term.copy()]
    assert "column file" in warnings(fs.read(files))["attempts"]
    assert warnings(fs.read(files, occasion="file")) == {}
    assert fs.read(files, cluster="file").persons.is_unique
    named = term.assign(name=[f"Student {n}" for n in range(20)])
    assert warnings(fs.read([named, named.copy()])) == {}


def test_a_change_of_section_splits_nobody_where_the_occasions_are_not_known():
    frame = sittings().rename(columns={"college": "section", "occasion": "go"})
    frame.loc[20:23, "section"] = "South"
    assert list(fs.read(frame).persons) == frame["id"].tolist()


def test_a_teacher_chosen_as_the_cluster_is_numbered_in_the_ids():
    frame = nested(instructor=["Ann Lee", "Bo Chen"])
    assert list(fs.read(frame, cluster="instructor").persons[[0, 5]]) == ["1 (1)", "1 (2)"]
