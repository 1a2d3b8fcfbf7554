from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foilscope as fs
from foilscope.groups import order_occasions, read_cells

STUDENTS = np.tile(np.arange(60), 2)


def cells_of(group=None, cluster=None, ids=STUDENTS, **columns):
    """Sixty students, each before and after, with these further person columns."""
    people = pd.DataFrame({"when": np.repeat(["pre", "post"], 60), **columns}).astype(str)
    responses = fs.Responses.from_codes(np.zeros((120, 1)), [fs.Item("Q1", ("A", "B"))])
    responses = replace(responses, persons=pd.Index(ids).astype(str), people=people)
    return read_cells(responses, group, "when", cluster, None)


def kinds(cells):
    return [note.kind for note in cells.notes]


@pytest.mark.parametrize(
    ("name", "n_values", "is_taken"),
    [
        ("Course", 5, True),
        ("sectionID", 30, True),
        ("course", 4, False),
        ("School ID", 60, False),
        ("Course grade", 5, False),
    ],
)
def test_which_columns_are_taken_for_courses(name, n_values, is_taken):
    assert cells_of(**{name: STUDENTS % n_values}).clustered_by == (name if is_taken else None)


def test_a_group_in_two_courses_puts_the_groups_intervals_on_their_students_unless_asked():
    columns = {"course": STUDENTS % 6, "method": STUDENTS % 6 < 2}
    unasked, asked = cells_of("method", **columns), cells_of("method", "course", **columns)
    assert kinds(unasked) == ["clustered", "groups_are_clusters"]
    assert [len(set(unasked.clusters_for(group))) for group in ("(all)", "True")] == [6, 60]
    assert len(set(asked.clusters_for("True"))) == 6


def test_a_student_without_a_group_does_not_undo_the_clusters():
    method = np.where(STUDENTS == 0, "", np.where(STUDENTS % 2, "new", "old"))
    cells = cells_of("method", course=STUDENTS % 6, method=method)
    assert kinds(cells) == ["empty_cells", "clustered"]
    assert len(set(cells.clusters_for("new"))) == 6


def test_a_students_sittings_share_a_cluster_and_one_without_a_course_is_alone():
    course = (STUDENTS % 6).astype(str)
    course[[0, 60, 1, 61, 62]], course[63] = "", "5"
    cluster = cells_of(course=course).cluster
    assert cluster[:60].tolist() == cluster[60:].tolist()
    assert len(set(cluster)) == 6 + 2


def test_an_id_that_repeats_within_an_occasion_is_not_matched():
    cells = cells_of(ids=np.r_[1, STUDENTS[1:]])
    assert kinds(cells) == ["repeated_id"]
    assert cells.matched_sittings(np.arange(120), 1).before.tolist() == list(range(2, 60))


def test_four_matched_students_do_not_speak_for_a_group_of_six():
    cells = cells_of()
    assert cells.headline_sittings(np.r_[:5, 60:65], 1).students == "matched"
    assert cells.headline_sittings(np.r_[:4, 60:66], 1).students == "all"


@pytest.mark.parametrize(
    "labels",
    [
        ["pre", "post"],
        ["Pre-test", "Midterm", "Posttest", "follow-up"],
        ["before", "after"],
        ["T2", "T10"],
        ["9", "10"],
        ["Fall 2024", "Spring 2025", "Fall 2025"],
        ["2025-09-01", "2026-01-15"],
    ],
    ids=str,
)
def test_occasions_are_put_in_order_of_time(labels):
    assert order_occasions(labels[::-1]) == labels


@pytest.mark.parametrize(
    "labels",
    [["red", "blue"], ["pre", "before"], ["pre 2", "post 1"], ["3 May", "1 June"], ["1/9/25", "2/1/25"]],
    ids=str,
)
def test_an_order_that_is_not_plain_must_be_given(labels):
    with pytest.raises(fs.InputError, match="not plain"):
        order_occasions(labels)
    assert order_occasions(labels, ", ".join(labels[::-1])) == labels[::-1]
