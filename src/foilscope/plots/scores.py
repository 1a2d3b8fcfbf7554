"""Figures of people's scores: their distribution, the means of groups, and how one person's comes about."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.arrays import Floats
from foilscope.curves import MARKERS, Curves, ScoreScale, density
from foilscope.errors import InputError
from foilscope.gains import Gains
from foilscope.groups import EVERYONE
from foilscope.plots.score_axis import (
    METHOD_NAMES,
    Column,
    Panel,
    ScoreAxis,
    as_fits,
    marker_axis,
    marker_trace,
    panels,
)
from foilscope.plots.style import (
    GRID,
    INK,
    LEGEND_ON_TOP,
    MAIN_LINE,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    ZERO_LINE,
    Trace,
    axis,
    bars,
    error_bars,
    figure,
    group_label,
    item_label,
    named_ticks,
    plain,
    plain_labels,
    scatter,
    short,
    significant,
    translucent,
)

# The most people in a comparison of two fits. More would not move the boxes.
_MOST_COMPARED = 20_000
# A comparison has a box for every so many people, but never fewer or more boxes than the next two numbers.
_PEOPLE_PER_BOX = 20
_FEWEST_BOXES = 5
_MOST_BOXES = 50
# Plotly's names for the parts of a box, which are drawn at the five percentiles of `MARKERS`.
_BOX_PARTS = ("lowerfence", "q1", "median", "q3", "upperfence")
# The most of one person's choices that stay legible as bars.
_MOST_PULLS = 30
# How far the groups' means are set apart, in occasions, so that their intervals do not hide each other.
_GROUP_OFFSET = 0.03


def score_density(curves: Curves, over: ScoreScale = "information") -> go.Figure:
    """Draw the smooth density of the people's scores, with the percentile markers.

    curves  a result of `fit_curves`
    over    the horizontal scale: "index" or "information"
    """
    x, heights = _density(curves, over)
    line = x.only_line(heights, fill="tozeroy", fillcolor=translucent(POSITIVE))
    return x.figure([line], yaxis=axis("Density", rangemode="tozero"))


def density_panels(fits: Curves | Sequence[Curves], over: ScoreScale = "information") -> go.Figure:
    """Draw the score density as surprisal above the density itself, with a column for each fit.

    fits  one result of `fit_curves`, or several
    over  the horizontal scale: "index" or "information"
    """
    columns = []
    for curves in as_fits(fits):
        x, heights = _density(curves, over)
        # Below one person to the whole scale, the surprisal would show only the kernel's tail.
        one_person = 1 / (x.end * curves.responses.n_persons)
        surprisals = -np.log2(np.maximum(heights, one_person))
        upper = Panel([x.only_line(surprisals)], axis("Surprisal (2-bits)", rangemode="tozero"))
        lower = Panel([x.only_line(heights)], axis("Density", rangemode="tozero"))
        columns.append(Column(x, upper, lower))
    return panels(columns)


def _density(curves: Curves, over: ScoreScale) -> tuple[ScoreAxis, Floats]:
    """Return a score axis and the density over it, at every second one of the points that `Curves` gives."""
    heights = curves.density(over).to_numpy()[::2]
    return ScoreAxis(curves, over, len(heights)), heights


def score_comparison(first: Curves, second: Curves) -> go.Figure:
    """Draw box plots of one fit's index within bins of another fit's score, for the same people.

    The whiskers end at the 5th and 95th percentiles. Over 20,000 people are thinned evenly.

    first   the result of `fit_curves` whose score is on the horizontal axis
    second  the one whose index is on the vertical axis. It may be a fit to other people on the same items,
            and they are then scored on both
    """
    x, y = _paired_scores(first, second)
    n_boxes = int(np.clip(len(x) // _PEOPLE_PER_BOX, _FEWEST_BOXES, _MOST_BOXES))
    centres = np.linspace(x.min(), x.max(), n_boxes)
    box_of = density.nearest(x, centres)
    filled = np.unique(box_of)
    percentiles = np.array([np.percentile(y[box_of == box], MARKERS) for box in filled])

    boxes: Trace = {
        "type": "box",
        "name": "",
        "x": significant(centres[filled], 4),
        "line": {"color": POSITIVE, "width": 1.2},
    }
    for part, values in zip(_BOX_PARTS, percentiles.T, strict=True):
        boxes[part] = significant(values)
    return figure(
        [boxes, marker_trace()],
        height=400,
        xaxis=axis(f"{METHOD_NAMES[first.method]}: {first.model.position_name}", showgrid=False),
        xaxis2=marker_axis(np.percentile(x, MARKERS)),
        yaxis=axis(f"{METHOD_NAMES[second.method]}: index"),
        showlegend=False,
    )


def _paired_scores(first: Curves, second: Curves) -> tuple[Floats, Floats]:
    """Return the `first` fit's score and the `second` fit's index, for those of its people who have both."""
    same_people = first.responses.persons.equals(second.responses.persons)
    if not same_people and first.model.items != second.model.items:
        raise InputError("Scores can be compared only between fits to the same people or the same items.")
    thinned = slice(None, None, 1 + second.responses.n_persons // _MOST_COMPARED)
    responses = first.responses if same_people else second.responses
    x = first.model.score(responses.take(thinned))[first.model.position_name].to_numpy()
    y = second.scores["index"].to_numpy()[thinned]
    has_both = ~np.isnan(x + y)
    return x[has_both], y[has_both]


def populations(curves: Curves) -> go.Figure:
    """Draw each population's mean with its 95% interval, on a bar of one standard deviation either way.

    curves  a result of `fit_curves`
    """
    table = curves.populations
    if table.empty:
        raise InputError("There are no populations to draw. The cycle fits none.")
    rows = list(range(len(table)))
    labels = plain_labels([group_label(population) for population in table.index], 18)
    spreads = bars(
        orientation="h",
        base=significant(table["mean"] - table["sd"]),
        x=significant(2 * table["sd"]),
        y=rows,
        width=0.5,
        marker={"color": GRID},
        hoverinfo="skip",
    )
    means = scatter(
        "markers",
        x=significant(table["mean"]),
        y=rows,
        error_x=error_bars(table, "mean", POSITIVE),
        marker={"color": POSITIVE, "size": 9},
        hovertext=labels,
        hovertemplate="%{hovertext}: %{x:.2f}<extra></extra>",
    )
    return figure(
        [spreads, means],
        height=90 + 32 * len(table),
        xaxis=axis("Common scale (standard deviations)", **ZERO_LINE),
        yaxis=named_ticks(labels) | {"range": [len(table) - 0.4, -0.6], "showgrid": False},
        showlegend=False,
        margin={"t": 10},
    )


def score_means(gains: Gains) -> go.Figure:
    """Draw the mean total score on each occasion with its 95% interval, for everyone and the first 8 groups.

    gains  the `gains` of an analysis with occasions
    """
    colours = (INK, *SERIES_COLOURS)
    groups = list(gains.means["group"].unique())[: len(colours)]
    labels = plain_labels([group_label(group) for group in groups], 18)
    traces = []
    for number, group in enumerate(groups):
        rows = gains.means[gains.means["group"] == group]
        offset = _GROUP_OFFSET * (number - (len(groups) - 1) / 2)
        line = scatter(
            "lines+markers",
            name=labels[number],
            x=[gains.occasions.index(occasion) + offset for occasion in rows["occasion"]],
            y=significant(rows["mean"], 4),
            error_y=error_bars(rows, "mean", colours[number]),
            line={"color": colours[number], "width": 3 if group == EVERYONE else 1.5},
            hovertemplate="%{y:.2f}",
        )
        traces.append(line)
    occasions = plain_labels(gains.occasions, 14)
    return figure(
        traces,
        xaxis=named_ticks(occasions) | {"range": [-0.4, len(occasions) - 0.6], "showgrid": False},
        yaxis=axis("Mean total score"),
        legend=LEGEND_ON_TOP,
        showlegend=len(groups) > 1,
    )


def fit_function(curves: Curves, person: str | int, over: ScoreScale = "index") -> go.Figure:
    """Draw one person's fit function, the summed surprisal of their choices at each score.

    Its lowest minimum is marked, and the next if there is one.

    curves  a result of `fit_curves`
    person  a person's label or, as an int, a row's position from 0
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, 201)
    fits = curves.fit_function(person, x.index).to_numpy()
    traces = [x.line(fits, MAIN_LINE, digits=5, name="Fit")]

    scores = curves.scores.iloc[curves.row(person)]
    if not np.isnan(scores["best_index"]):
        traces.append(_minimum(x, "Best", scores["best_index"], scores["best_fit"], color=INK))
    if not np.isnan(scores["rival_index"]):
        name = "Close rival" if scores["has_rival"] else "Next minimum"
        fit = scores["best_fit"] + scores["rival_gap"]
        traces.append(_minimum(x, name, scores["rival_index"], fit, color=NEGATIVE, symbol="diamond"))
    return x.figure(traces, yaxis=axis("Surprisal of the choices (M-bits)"))


def _minimum(x: ScoreAxis, name: str, index: float, fit: float, **marker: str) -> Trace:
    """Return the mark of a minimum of a fit function, which has the height `fit` at this `index`."""
    position = x.curves.model.position_at(np.array([index]))
    return scatter(
        "markers",
        name=name,
        x=significant(x.at(position), 4),
        y=significant([fit], 5),
        marker={**marker, "size": 10},
        cliponaxis=False,
    )


def pulls(curves: Curves, person: str | int) -> go.Figure:
    """Draw how hard each of one person's choices pulls their index up or pushes it down, at its best value.

    Of a long test it shows the 15 choices at either end.

    curves  a result of `fit_curves`
    person  a person's label or, as an int, a row's position from 0
    """
    table = curves.pulls(person).sort_values("pull", kind="stable")
    if len(table) > _MOST_PULLS:
        table = pd.concat([table.head(_MOST_PULLS // 2), table.tail(_MOST_PULLS // 2)])
    labels = []
    for name, option in table["option"].items():
        item = curves.responses.item(name)
        labels.append(plain(f"{item_label(item, 24)}: {short(option, 18)}"))
    colours = [POSITIVE if pull > 0 else NEGATIVE for pull in table["pull"]]
    return figure(
        [bars(orientation="h", name="", x=significant(table["pull"]), marker={"color": colours})],
        height=90 + 17 * len(labels),
        xaxis=axis("Push down or pull up (M-bits per point of index)", **ZERO_LINE),
        yaxis=named_ticks(labels) | {"showgrid": False},
    )
