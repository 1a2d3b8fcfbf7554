"""What the pages put forward, and when they take results for out of date."""

from dataclasses import replace

import pytest
from canvas_quiz import write_export

from foilscope.app.pages import _offers_file, _question, _Results
from foilscope.app.workspace import Project
from foilscope.runs import Decisions, Grades, Named, Run
from foilscope.runs.file import Gradebook


@pytest.fixture(scope="module")
def grades(tmp_path_factory):
    export = write_export(tmp_path_factory.mktemp("quiz") / "quiz.csv", 20)
    return Grades.read(Run("Quiz", [export], decisions=Decisions(drop=["103"])))


@pytest.mark.parametrize(
    ("remarks", "advised"),
    [
        ([("urgent", "drop")], "drop"),
        ([("urgent", "rekey"), ("urgent", "drop")], "rekey"),
        ([("urgent", "drop"), ("doubt", "rekey")], ""),
        ([("doubt", "rekey")], ""),
    ],
)
def test_only_an_urgent_action_is_advised_and_no_drop_while_the_key_is_in_doubt(grades, remarks, advised):
    flags = [{"level": level, "action": action, "option": "B"} for level, action in remarks]
    results = _Results(None, {"cards": {"101": {"remarks": flags}}}, grades, True)
    assert _question(results, 1, grades.before.items[0]).advised == advised


def test_new_grades_come_in_one_click_only_if_there_is_nothing_to_choose_or_read(grades, tmp_path):
    pooled = replace(grades.run, inputs=[*grades.run.inputs, write_export(tmp_path / "b.csv", 20, seed=1)])
    without_points = replace(grades, before=replace(grades.before, marks=None))
    without_ids = replace(grades, roster=grades.roster.assign(id="", sis_id=""))
    cases = [grades, Grades.read(pooled), without_points, without_ids]
    assert [_offers_file(_Results(None, {}, case, True)) for case in cases] == [True, False, False, False]


@pytest.mark.parametrize(
    ("change", "outdated"),
    [
        ({"reading": {"attempts": "last"}}, ["evidence", "grades", "report"]),
        ({"decisions": Decisions(drop=["103"])}, ["grades", "report"]),
        ({"title": "Other"}, ["report"]),
        ({"misconceptions": [Named([], "Impetus")]}, ["report"]),
        ({"misconceptions": [Named([], feedback="Think again.")]}, []),
        ({"decisions": Decisions(keep=["103"])}, []),
        ({"gradebook": Gradebook(out_of=10)}, []),
    ],
)
def test_a_change_outdates_just_the_results_that_rest_on_it(tmp_path, change, outdated):
    project, run = Project(tmp_path), Run("Quiz", [])
    results = ["evidence", "grades", "report"]
    changed = replace(run, **change)
    assert [one for one in results if project.stamp(run, one) != project.stamp(changed, one)] == outdated
