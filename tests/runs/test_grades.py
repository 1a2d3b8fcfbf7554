import csv
import io
from dataclasses import replace

import pytest
from canvas_quiz import RIGHT_ON_14, canvas_grades, count_grades, write_export

from foilscope.errors import InputError
from foilscope.runs import Decisions, Grades, Named, Run
from foilscope.runs.exports import feedback_sheets, gradebook_text
from foilscope.runs.file import Gradebook

DECIDED = Decisions(
    keep=["101"], rekey={"114": [RIGHT_ON_14]}, accept={"102": ["1,500 N"]}, drop=["103"], credit=["105"]
)
TO_COUNT = {"right": {14: [RIGHT_ON_14], 2: ["3,000 N", "1,500 N"]}, "dropped": [3], "credited": [5]}


def rows(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))


@pytest.fixture(scope="module")
def grades(tmp_path_factory):
    export = write_export(tmp_path_factory.mktemp("quiz") / "quiz.csv", 60)
    return Grades.read(Run("Quiz 3", [export], decisions=DECIDED))


def test_old_and_new_grades_equal_an_independent_count(grades):
    export = grades.run.inputs[0]
    assert canvas_grades(gradebook_text(grades, "canvas", "old")) == (count_grades(export), 52)
    assert canvas_grades(gradebook_text(grades, "canvas")) == (count_grades(export, **TO_COUNT), 49)


def test_each_decision_says_whom_it_moves(grades):
    export = grades.run.inputs[0]
    old, new = count_grades(export), count_grades(export, {14: [RIGHT_ON_14]})
    assert grades.moved_by("114") == (sum(new[k] > old[k] for k in old), sum(new[k] < old[k] for k in old))
    assert (grades.moved_by("101"), grades.moved_by("103")[0], grades.moved_by("105")[1]) == ((0, 0), 0, 0)


@pytest.mark.parametrize(
    ("system", "header", "rest"),
    [
        ("moodle", ["ID number", "Quiz 3"], []),
        ("blackboard", ["Username", "Quiz 3"], []),
        ("brightspace", ["OrgDefinedId", "Quiz 3 Points Grade", "End-of-Line Indicator"], ["#"]),
    ],
)
def test_each_system_gets_its_own_columns(grades, system, header, rest):
    counted = count_grades(grades.run.inputs[0], **TO_COUNT)
    text = gradebook_text(grades, system)
    assert rows(text) == [
        header,
        *([f"00{number}", f"{grade:g}", *rest] for number, grade in counted.items()),
    ]
    assert text.startswith('"') == (system == "blackboard")


def test_plain_csv_has_both_grades_and_no_formula(grades):
    header, first, *_ = rows(gradebook_text(grades, "csv"))
    first, export = dict(zip(header, first, strict=True)), grades.run.inputs[0]
    assert first["name"] == "'=SUM(1)"
    assert float(first["old"]) == count_grades(export)["1000"]
    assert float(first["new"]) == count_grades(export, **TO_COUNT)["1000"]


def test_grades_can_be_scaled(grades):
    scaled = replace(grades, run=replace(grades.run, gradebook=Gradebook("Week 3", 10)))
    counted = {
        number: grade * 10 / 49 for number, grade in count_grades(grades.run.inputs[0], **TO_COUNT).items()
    }
    assert canvas_grades(gradebook_text(scaled, "canvas")) == (pytest.approx(counted, abs=1e-4), 10)
    assert rows(gradebook_text(scaled, "moodle"))[0][-1] == "Week 3"


def test_pooled_terms_each_get_a_gradebook(grades, tmp_path):
    later = write_export(tmp_path / "later.csv", 30, seed=1, first_id=501)
    pooled = Grades.read(replace(grades.run, inputs=[*grades.run.inputs, later]))
    for part, export in zip(pooled.parts, pooled.run.inputs, strict=True):
        assert canvas_grades(gradebook_text(pooled, "canvas", part=part))[0] == count_grades(
            export, **TO_COUNT
        )


def test_answers_without_marks_count_a_point_each_and_never_lend_canvas_an_id(tmp_path):
    (tmp_path / "paper.csv").write_text("id,Q1,Q2,Q3\n17,A,B,A\n18,B,B,C\n19,A,C,\n")
    run = Run("Paper", [tmp_path / "paper.csv"], {"key": "ABC"}, decisions=Decisions(credit=["Q3"]))
    grades = Grades.read(run)
    assert grades.table[["old", "new"]].to_numpy().tolist() == [[2, 3], [2, 2], [1, 2]]
    assert rows(gradebook_text(grades, "canvas"))[2][1:3] == ["", "17"]


@pytest.mark.parametrize(
    ("text", "reading", "cause"),
    [
        ("Q1,Q2,Q3\nA,B,A\nB,B,C\nA,C,C\n", {}, "no column by which Moodle could match"),
        (
            "id,time,Q1,Q2,Q3\n7,pre,A,B,A\n7,post,B,B,C\n8,pre,A,C,C\n",
            {"occasion": "time"},
            "repeat a student",
        ),
    ],
)
def test_a_gradebook_that_could_not_be_matched_is_refused(tmp_path, text, reading, cause):
    (tmp_path / "paper.csv").write_text(text)
    grades = Grades.read(Run("Paper", [tmp_path / "paper.csv"], {"key": "ABC", **reading}))
    with pytest.raises(InputError, match=cause):
        gradebook_text(grades, "moodle")
    assert len(rows(gradebook_text(grades, "csv"))) == 4


def test_a_question_dropped_from_one_version_asks_for_scaling(tmp_path):
    (tmp_path / "long.csv").write_text(
        "person,item,response\n"
        + "".join(f"s{n},Q{q + n % 2},{'ABC'[n * q % 3]}\n" for n in range(12) for q in (1, 2, 3))
    )
    run = Run("Versions", [tmp_path / "long.csv"], {"key": {f"Q{q}": "A" for q in range(1, 5)}})
    assert Grades.read(run).cautions == []
    dropped = replace(run, decisions=Decisions(drop=["Q1"]))
    assert "different totals" in Grades.read(dropped).cautions[0].message
    scaled = Grades.read(replace(dropped, gradebook=Gradebook(out_of=6)))
    # Persons 0 and 3 chose A throughout, one on two questions that count and one on three.
    assert (scaled.cautions, scaled.table["new"][[0, 3]].tolist()) == ([], [6, 6])


def test_an_id_that_only_its_own_system_knows_goes_to_no_other(grades):
    roster = grades.roster.assign(sis_id="", email=grades.roster["id"] + "@example.edu")

    def moodle_heading(layout):
        exported = replace(grades, roster=roster, before=replace(grades.before, layout=layout))
        return rows(gradebook_text(exported, "moodle"))[0][0]

    headings = [moodle_heading(layout) for layout in ("canvas", "microsoft-forms", "wide")]
    assert headings == ["Email address", "Email address", "ID number"]


def test_a_column_chosen_as_the_id_is_the_student_number_whatever_its_heading(tmp_path):
    (tmp_path / "paper.csv").write_text("badge,Q1,Q2,Q3\nk17,A,B,A\nk18,B,B,C\nk19,A,C,C\n")
    grades = Grades.read(Run("paper.csv", [tmp_path / "paper.csv"], {"key": "ABC", "id": "badge"}))
    assert rows(gradebook_text(grades, "moodle"))[:2] == [["ID number", "paper"], ["k17", "2"]]


def test_a_course_systems_export_without_points_asks_for_scaling(grades):
    [caution] = replace(grades, before=replace(grades.before, marks=None)).cautions
    assert "each right answer counts one" in caution.message


def test_credit_goes_only_to_those_who_were_shown_the_question(tmp_path):
    (tmp_path / "long.csv").write_text(
        "person,item,response\n"
        + "".join(f"s{n},Q{q + n % 2},{'BC'[n * q % 3 > 0]}\n" for n in range(12) for q in (1, 2, 3))
        + "s0,Q5,A\n"
    )
    key = {"Q1": "B", "Q2": "B", "Q3": "B", "Q4": "B", "Q5": "A"}
    grades = Grades.read(
        Run("Versions", [tmp_path / "long.csv"], {"key": key}, decisions=Decisions(credit=["Q1"]))
    )
    assert grades.table["change"].tolist()[:4] == [0, 0, 1, 0]


def test_a_sheet_leaves_off_a_misconception_that_has_no_words(grades):
    options = [["101", "A"], ["102", "B"]]

    def has_ideas(entry):
        worded = replace(grades, run=replace(grades.run, misconceptions=[entry]))
        return "Ideas to think over" in feedback_sheets(worded, [{"options": options, "holders": [(0, 0.9)]}])

    assert [has_ideas(Named(options)), has_ideas(Named(options, "Impetus"))] == [False, True]
