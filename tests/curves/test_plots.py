import json
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest
from curves.simulated import truth

import foilscope as fs
from foilscope import plots
from foilscope.plots.curves import item_curves, item_panels, item_slopes
from foilscope.responses import Missing


def all_figures(curves, item):
    return [
        item_curves(curves, item),
        item_curves(curves, item, "surprisal", "information", switch=False),
        item_panels([curves, curves], item),
        item_slopes(curves, item),
        plots.information_curve(curves),
        plots.item_scopes(curves, 80, 100),
        plots.item_measure(curves),
        plots.item_measure(curves, "entropy", [item], "index"),
        plots.precision(curves),
        plots.score_scale(curves),
        plots.history(curves),
        plots.pair_grid(fs.item_dependence(curves)),
        plots.sum_scores(curves.responses),
        plots.score_density(curves),
        plots.density_panels(curves),
        plots.score_comparison(curves, curves),
        plots.fit_function(curves, 0),
        plots.pulls(curves, 0),
    ]


def test_every_figure_passes_the_validation_that_it_skips(fitted):
    for figure in all_figures(fitted, "Q1"):
        assert go.Figure(json.loads(figure.to_json())).data


def test_a_figure_takes_plotlys_shorthand_afterwards(fitted):
    figure = plots.precision(fitted).update_layout(title="Mine", xaxis_title="Score", template="simple_white")
    layout = json.loads(figure.to_json())["layout"]
    assert (layout["title"], layout["xaxis"]["title"]["text"]) == ({"text": "Mine"}, "Score")
    assert layout["template"]["layout"]["xaxis"]["showline"]
    with pytest.raises(ValueError, match="color"):
        figure.update_traces(line_color="no such colour")


@pytest.mark.parametrize("over", ["index", "information"])
def test_an_item_figure_shows_the_fitted_curves_in_few_bytes(fitted, over):
    figure = item_curves(fitted, "Q2", over=over)
    (key,) = (trace for trace in figure.data if trace.name == "A (key)")
    scales = fitted.scales(np.linspace(0, 100, 4001))
    index = np.interp(key.x0 + key.dx * np.arange(len(key.y)), scales[over], scales["index"])
    assert key.y == pytest.approx(fitted.probabilities(index).loc["Q2", "A"].to_numpy(), abs=3e-3)
    assert figure.layout.xaxis2.tickvals == pytest.approx(fitted.markers[over].tolist(), rel=1e-3)
    assert len(figure.to_json()) < 12_000


def test_the_surprisal_axis_is_labelled_in_m_bits(fitted):
    axis = item_curves(fitted, "Q2", "surprisal").layout.yaxis
    assert axis.type == "log"
    assert axis.tickvals == pytest.approx([5 ** -float(text) for text in axis.ticktext], rel=5e-3)


def test_text_stays_text_and_awkward_data_draw(quiz):
    small, hostile = quiz.take(np.arange(40)), "<b>$x$ %{y}</b>" + " long" * 200
    small.codes[:, 1], small.codes[0] = Missing.NOT_SHOWN, Missing.NOT_SHOWN
    first = replace(quiz.items[0], name=hostile, options=(hostile, "B", "C", "D"), key=(hostile,))
    curves = fs.fit_curves(replace(small, items=(first, *quiz.items[1:])))
    for figure in [*all_figures(curves, hostile), item_curves(curves, "Q2"), plots.pulls(curves, 1)]:
        text = json.dumps(json.loads(figure.to_json()))
        assert "<b>" not in text
        assert "$" not in text
        assert "long " * 40 not in text


def test_a_long_test_is_drawn_by_a_hundred_items_that_span_it():
    curves = fs.fit_curves(truth("lines", 1, n_items=130).draw(100, 1)[0], "nominal")
    some, every = (plots.item_measure(curves, items=items) for items in (None, curves.responses.item_names))
    heights = [sorted(np.mean(line.y) for line in figure.data[:-1]) for figure in (some, every)]
    assert [len(part) for part in heights] == [100, 130]
    assert (heights[0][0], heights[0][-1]) == (heights[1][0], heights[1][-1])
    assert "100 of 130" in some.layout.yaxis.title.text


def test_bad_requests_are_refused(fitted, quiz):
    unkeyed = replace(quiz, items=tuple(replace(item, key=()) for item in quiz.items))
    for call in (
        lambda: item_curves(fitted, "Q1", "odds"),
        lambda: item_curves(fitted, "Q1", over="theta"),
        lambda: item_panels([], "Q1"),
        lambda: plots.item_measure(fitted, "scores"),
        lambda: plots.sum_scores(unkeyed),
    ):
        with pytest.raises(fs.InputError):
            call()
