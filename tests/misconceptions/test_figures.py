import json

import plotly.graph_objects as go
import pytest

import foilscope as fs
from foilscope.gains import measure_gains
from foilscope.groups import read_cells
from foilscope.plots import misconceptions as plots


def test_figures_show_the_tables_values(course_found):
    compared = fs.compare_misconceptions(course_found, group="course", occasion="occasion")
    levels = compared.levels.query("misconception == 'steady' and occasion == 'post'")
    changes = compared.changes.query("misconception == 'steady' and group == '(all)' and students != 'all'")
    drawn = [
        (
            plots.option_slopes(course_found, "steady").data[0],
            course_found.options.query("misconception == 'steady'")["slope"],
        ),
        (plots.prevalence(course_found).data[0], course_found.summary["prevalence"]),
        (plots.comparison(compared, "steady").data[1], levels["share"]),
        (plots.gain_by_band(compared, "steady").data[0], changes["gain"]),
        (
            plots.changes(compared).data[1],
            compared.changes.query("group == '(all)' and students == 'matched'")["adjusted"],
        ),
    ]
    for trace, values in drawn:
        assert list(trace.x) == pytest.approx(values.tolist(), abs=1e-4)
    assert (
        sum(plots.share_by_score(course_found, "steady").data[0].customdata)
        == course_found.responses.n_persons
    )


def test_figures_pass_the_validation_that_they_skip(course_found):
    compared = fs.compare_misconceptions(course_found, occasion="occasion")
    responses = course_found.responses
    gains = measure_gains(responses, read_cells(responses, "course", "occasion", None, None))
    for figure in (
        plots.option_slopes(course_found, "steady"),
        plots.prevalence(course_found),
        plots.share_by_score(course_found, "steady"),
        plots.comparison(compared, "steady"),
        plots.changes(compared),
        plots.gain_by_band(compared, "steady"),
        fs.plots.score_means(gains),
    ):
        assert go.Figure(json.loads(figure.to_json())).data


def test_names_stay_text_and_unknown_ones_are_refused(truth):
    found = fs.find_misconceptions(truth.responses, names={"M1": "<b>$x$</b>"})
    assert plots.prevalence(found).layout.yaxis.ticktext[0] == "&lt;b&gt;&#36;x&#36;&lt;/b&gt;"
    with pytest.raises(fs.InputError, match="no misconception M1"):
        plots.option_slopes(found, "M1")
