"""Files of two sittings at several colleges, with the slips that typing brings."""

import numpy as np
import pandas as pd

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
