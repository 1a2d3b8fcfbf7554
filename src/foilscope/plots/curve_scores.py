"""Figures of people's scores: their distribution, and how one person's score comes about."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from foilscope.curves import MARKERS, Curves, Over
from foilscope.curves import density as densities
from foilscope.errors import InputError
from foilscope.plots.curve_axes import (
    MAIN_LINE,
    METHOD_NAMES,
    ScoreAxis,
    marker_axis,
    panels,
    placeholder,
    significant,
)
from foilscope.plots.style import INK, MUTED, NEGATIVE, POSITIVE, assemble, item_label, plain, short

# The most boxes and bars that stay legible.
MOST_BOXES, MOST_PULLS = 50, 30
# The most people in a comparison of two fits. More would not move the boxes.
MOST_COMPARED = 20_000


def score_density(curves: Curves, over: Over = "information") -> go.Figure:
    """The smooth density of the people's scores.

    curves  a result of `fit_curves`
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, 101)
    line = x.line(
        curves.density(over).to_numpy()[::2],
        MAIN_LINE,
        name="",
        showlegend=False,
        fill="tozeroy",
        fillcolor="rgba(0,114,178,0.13)",
    )
    return x.figure([line], {"yaxis": {"title": {"text": "Density"}, "rangemode": "tozero"}})


def density_panels(fits: Curves | Sequence[Curves], over: Over = "information") -> go.Figure:
    """The score density as surprisal above the density itself, with a column for each fit.

    fits  one result of `fit_curves`, or several
    over  the horizontal scale: "index" or "information"
    """
    columns = []
    for curves in [fits] if isinstance(fits, Curves) else fits:
        x, density = ScoreAxis(curves, over, 101), curves.density(over).to_numpy()[::2]
        # Below one person to the whole scale, the surprisal would show only the kernel's tail.
        surprisal = -np.log2(np.maximum(density, 1 / (x.end * curves.responses.n_persons)))
        pair = [
            (
                [x.line(values, MAIN_LINE, name="", showlegend=False)],
                {"title": {"text": title}, "rangemode": "tozero"},
            )
            for title, values in (("Surprisal (2-bits)", surprisal), ("Density", density))
        ]
        columns.append((x, pair))
    return panels(columns)


def score_comparison(first: Curves, second: Curves) -> go.Figure:
    """Box plots of the `second` fit's index within bins of the `first` fit's score, for the same people.

    Fits to other people can be compared if they are of the same items: the second's people are then scored
    on both. Over 20,000 people are thinned evenly.
    """
    same_people = first.responses.persons.equals(second.responses.persons)
    if not same_people and first.model.items != second.model.items:
        raise InputError("Scores can be compared only between fits to the same people or the same items.")
    name = first.model.position_name
    thinned = slice(None, None, 1 + second.responses.n_persons // MOST_COMPARED)
    x = first.model.score((first if same_people else second).responses.take(thinned))[name].to_numpy()
    y = second.scores["index"].to_numpy()[thinned]
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    centres = np.linspace(x.min(), x.max(), int(np.clip(len(x) // 20, 5, MOST_BOXES)))
    bins = densities.nearest(x, centres)
    filled = np.unique(bins)
    quantiles = np.array([np.percentile(y[bins == place], MARKERS) for place in filled]).T
    parts = dict(
        zip(("lowerfence", "q1", "median", "q3", "upperfence"), map(significant, quantiles), strict=True)
    )
    boxes = {
        "type": "box",
        "x": significant(centres[filled], 4),
        "line": {"color": POSITIVE, "width": 1.2},
        "name": "",
    }
    layout = {
        "xaxis": {"title": {"text": f"{METHOD_NAMES[first.method]}: {name}"}, "showgrid": False},
        "xaxis2": marker_axis(np.percentile(x, MARKERS)),
        "yaxis": {"title": {"text": f"{METHOD_NAMES[second.method]}: index"}},
        "showlegend": False,
    }
    return assemble([boxes | parts, placeholder()], layout, height=400)


def fit_function(curves: Curves, person: str | int, over: Over = "index") -> go.Figure:
    """One person's fit function, with its lowest minimum and the next, if there is one.

    curves  a result of `fit_curves`
    person  a person's label or, as an int, a row's place from 0
    over    the horizontal scale: "index" or "information"
    """
    x, scores = ScoreAxis(curves, over, 201), curves.scores.iloc[curves.row(person)]
    fits = curves.fit_function(person, curves.model.index_at(x.positions)).to_numpy()
    traces = [x.line(fits, MAIN_LINE, name="Fit") | {"y": significant(fits, 5)}]
    minima = [
        ("Best", scores["best_index"], scores["best_fit"], {"color": INK}),
        (
            "Close rival" if scores["has_rival"] else "Next minimum",
            scores["rival_index"],
            scores["best_fit"] + scores["rival_gap"],
            {"color": NEGATIVE, "symbol": "diamond"},
        ),
    ]
    for name, index, fit, marker in minima:
        if not np.isnan(index):
            place = significant(x.at(curves.model.position_at(np.array([index]))), 4)
            dot = {"type": "scatter", "mode": "markers", "name": name, "x": place, "y": significant([fit], 5)}
            traces.append(dot | {"marker": marker | {"size": 10}, "cliponaxis": False})
    return x.figure(traces, {"yaxis": {"title": {"text": "Surprisal of the choices (M-bits)"}}})


def pulls(curves: Curves, person: str | int) -> go.Figure:
    """The choices that pull one person's index up or push it down hardest, at their best index.

    curves  a result of `fit_curves`
    person  a person's label or, as an int, a row's place from 0
    """
    table = curves.pulls(person).sort_values("pull", kind="stable")
    if len(table) > MOST_PULLS:
        table = table.iloc[np.r_[: MOST_PULLS // 2, -(MOST_PULLS // 2) : 0]]
    names = [
        plain(f"{item_label(curves.responses.item(item), 24)}: {short(option, 18)}")
        for item, option in table["option"].items()
    ]
    colours = [POSITIVE if pull > 0 else NEGATIVE for pull in table["pull"]]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": significant(table["pull"]),
        "marker": {"color": colours},
        "name": "",
    }
    title = {"text": "Push down or pull up (M-bits per point of index)"}
    layout: dict[str, Any] = {
        "xaxis": {"title": title, "zeroline": True, "zerolinecolor": MUTED},
        "yaxis": {"tickvals": list(range(len(names))), "ticktext": names, "showgrid": False},
    }
    return assemble([bars], layout, height=90 + 17 * len(names))
