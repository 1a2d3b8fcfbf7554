"""The rules that decide what is put before the reader, tried on one analysis with its tables changed."""

import copy
import math
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

import foilscope as fs
from foilscope.cli.terminal import print_notes
from foilscope.demo import demo_responses
from foilscope.notes import Note
from foilscope.report import headlines, review
from foilscope.report.page import _reliability_verdict, _triage, methods_text, report_page
from foilscope.report.rendering import has_interval, new_environment


@pytest.fixture(scope="module")
def analysis():
    return fs.analyze(demo_responses(300), max_dims=1)


def with_summary(analysis, **columns):
    found = copy.copy(analysis.misconceptions)
    vars(found)["summary"] = found.summary.assign(**columns)
    return replace(analysis, misconceptions=found)


def test_only_the_first_few_keys_in_doubt_are_shown(analysis):
    doubts = pd.concat([analysis.diagnosis.flags.head(1)] * 10)
    remarks = review.remarks(replace(analysis.diagnosis, worth_a_look=doubts))
    assert sum(remark["level"] == "doubt" for remark in remarks) == 3


def test_holders_are_those_who_more_likely_hold_it_than_not(analysis):
    finding = review.findings(analysis)[0]
    chances = analysis.misconceptions.holders[finding["name"]].to_numpy()
    assert {row for row, _ in finding["holders"]} == {row for row in range(300) if chances[row] >= 0.5}


@pytest.mark.parametrize(
    ("probability", "said"),
    [(0.8, [True, True, False]), (0.93, [False, True, False]), (0.99, [False, False, True])],
)
def test_a_findings_probability_is_given_unless_it_is_high(analysis, probability, said):
    page = report_page(with_summary(analysis, probability=probability), "Test")
    phrases = ["The chance that it is real is", "really go together is", "almost certainly go together"]
    assert [phrase in page for phrase in phrases] == said


def test_a_long_test_gives_its_cards_to_flagged_items_first(analysis, monkeypatch):
    monkeypatch.setattr("foilscope.report.review._MOST_CARDS", 4)
    cards = review.cards(analysis)
    assert (len(cards), "Q14" in cards) == (4, True)


def test_a_lesser_flag_also_earns_a_card_before_an_unflagged_item(analysis, monkeypatch):
    monkeypatch.setattr("foilscope.report.review._MOST_CARDS", 1)
    flags = analysis.diagnosis.flags.head(1).assign(item="Q20", flag="group_difference")
    diagnosis = replace(analysis.diagnosis, flags=flags, worth_a_look=flags.head(0))
    assert list(review.cards(replace(analysis, diagnosis=diagnosis))) == ["Q20"]


@pytest.mark.parametrize(("references", "said"), [("aa", "group a,"), ("ab", "a reference group that met")])
def test_the_methods_name_the_reference_group_only_if_all_items_have_the_same(analysis, references, said):
    diagnosis = replace(analysis.diagnosis, dif=pd.DataFrame({"reference": list(references)}))
    assert f"delta against {said}" in methods_text(replace(analysis, diagnosis=diagnosis))


def test_a_long_test_leaves_the_nominal_model_off_its_cards(analysis, monkeypatch):
    assert "Nominal model" in review.cards(analysis)["Q1"]["views"]
    monkeypatch.setattr("foilscope.report.review._MOST_CARDS_WITH_NOMINAL_VIEW", 23)
    assert "Nominal model" not in review.cards(analysis)["Q1"]["views"]


def test_the_overview_explains_three_faults_and_names_no_item_for_a_lesser_one(analysis):
    urgent = [{"item": f"Q{number}", "level": "urgent"} for number in range(1, 6)]
    doubts = [{"item": name, "level": "doubt"} for name in ("Q1", "Q9", "Q10")]
    triage = _triage(analysis.diagnosis, urgent + doubts)
    assert [remark["item"] for remark in triage.mentioned] == ["Q4", "Q5", "Q9", "Q10"]
    assert _triage(analysis.diagnosis, doubts).explained == doubts[:1]


@pytest.mark.parametrize(
    ("low", "high", "n_persons", "verdict"),
    [
        (0.91, 0.95, 500, "compare individuals"),
        (0.91, 0.99, 6, "no telling"),
        (0.72, 0.95, 30, "enough for most uses, but"),
        (0.66, 0.76, 200, "on the border"),
        (0.55, 0.85, 20, "no telling"),
        (0.30, 0.65, 20, "too unreliable"),
    ],
)
def test_the_verdict_on_reliability(low, high, n_persons, verdict):
    assert verdict in _reliability_verdict(low, high, n_persons)


def test_the_people_needed_are_those_for_a_typical_misconception():
    detectable = pd.DataFrame({"n_options": [3, 4, 6], "people_needed": [900, 400, 150]})
    assert headlines.typical_need(SimpleNamespace(detectable=detectable))["people_needed"] == 400


def test_no_chance_is_rounded_to_a_certainty():
    chance = new_environment().filters["chance"]
    assert [chance(0.999), chance(0.98), chance(math.nan)] == ["> 99%", "98%", "–"]


def test_an_interval_without_width_or_ends_is_left_out():
    ends = [(0.1, 0.3), (1.0, 1.0), (math.nan, math.nan), (0.1, math.inf)]
    shown = [has_interval(pd.Series({"sd_low": low, "sd_high": high}), "sd") for low, high in ends]
    assert shown == [True, False, False, False]


def test_the_terminal_leaves_out_routine_notes(capsys):
    print_notes([Note("ids", "Routine."), Note("no_answers", "Rare."), Note("no_answers", "Rare.")])
    assert capsys.readouterr().err == "Note: Rare.\n"


def test_the_report_tells_users_of_the_app_where_to_act_on_a_flag(analysis):
    def hints(kind, message):
        notes = (Note(kind, message),)
        noted = replace(analysis, notes=notes, responses=replace(analysis.responses, notes=notes))
        return report_page(noted, "Test").count("If you use the app")

    assert [hints("ids", "Give --id."), hints("sheet", "Give --sheet."), hints("ids", "All is well.")] == [
        1,
        1,
        0,
    ]
