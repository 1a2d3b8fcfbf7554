"""Figures of the diagnostics: total scores, the map of items, differences between groups, and item pairs."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.curves import density
from foilscope.diagnostics import Dependence, Diagnosis, ScoreDistribution
from foilscope.errors import InputError
from foilscope.plots.score_axis import marker_axis, marker_trace
from foilscope.plots.style import (
    INK,
    LEGEND_ON_TOP,
    MAIN_LINE,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    ZERO_LINE,
    Properties,
    Trace,
    axis,
    bars,
    figure,
    item_axis,
    item_label,
    plain,
    plain_labels,
    rounded,
    scatter,
    series_line,
    significant,
)
from foilscope.responses import Responses

# The least range of scores that is drawn in whole numbers. A narrower one would have too few bars.
_LEAST_RANGE_ROUNDED = 8
# The most bars of a histogram, and the most items in the grid of pairs, that stay legible.
_MOST_BARS = 120
_MOST_IN_GRID = 120
# The most flagged items that are named on the map. With more, their names would cover each other.
_MOST_NAMED = 15
# The legend entry and the marker of each flag on the map. An item is drawn with the first that it has.
_FLAG_STYLES = {
    "wrong_key": ("Key may be wrong", {"color": NEGATIVE, "symbol": "x", "size": 11}),
    "two_answers": ("Two answers", {"color": "#6b4c9a", "symbol": "diamond", "size": 11}),
    "no_discrimination": ("Does not discriminate", {"color": INK, "symbol": "triangle-down", "size": 11}),
}
_UNFLAGGED_MARKER = {"color": POSITIVE, "size": 8, "opacity": 0.6}


def sum_scores(responses: Responses) -> go.Figure:
    """Draw a histogram of the sum scores or points, with a smooth line and the five percentile markers.

    responses  the answers, with a key or a rating scale's weights
    """
    scores = ScoreDistribution.of(responses)
    return _histogram(scores.people, scores.percentiles, in_points=responses.marks is not None)


def score_distribution(diagnosis: Diagnosis) -> go.Figure:
    """Draw the histogram of `sum_scores`, from the scores that a diagnosis holds.

    diagnosis  a result of `diagnose`
    """
    return _histogram(diagnosis.score_distribution, diagnosis.percentiles, in_points=diagnosis.in_points)


def _histogram(distribution: pd.Series, percentiles: pd.Series, *, in_points: bool) -> go.Figure:
    """Draw a `distribution`, which gives the number of people at each score in rising order."""
    if distribution.empty:
        raise InputError("Sum scores need some answers, and a key or a rating scale's weights.")
    people, width = _binned(distribution)
    counts = bars(
        x=people.index.tolist(),
        y=rounded(people, 1),
        width=0.88 * width,
        marker={"color": "#8fc1df"},
        hovertemplate="Score %{x}: %{y:,} people<extra></extra>",
    )
    yaxis = axis("People")
    if people.max() < 6:
        # Plotly would put ticks at fractions of a person.
        yaxis["dtick"] = 1
    measure = "Points" if in_points else "Sum score"
    return figure(
        [counts, _smooth_line(people, width), marker_trace()],
        xaxis=axis(f"{measure}, with percentiles marked", showgrid=False),
        xaxis2=marker_axis(percentiles),
        yaxis=yaxis,
        showlegend=False,
    )


def _binned(distribution: pd.Series) -> tuple[pd.Series, float]:
    """Return the people in each bar, by its centre, and the bars' width.

    The scores lie on a grid whose step is their smallest gap, or 1 if that is less. Every bar takes the same
    number of the grid's points.
    """
    scores = distribution.index.to_numpy()
    if np.ptp(scores) >= _LEAST_RANGE_ROUNDED:
        # Most prorated scores are whole numbers, so bars of any other width would form a comb.
        scores = np.floor(scores + 0.5)
    step = np.diff(np.unique(scores)).min(initial=1.0)
    n_points = np.ptp(scores) / step + 1
    points_per_bar = np.ceil(n_points / _MOST_BARS)

    point_of = np.round((scores - scores[0]) / step)
    first_point = point_of // points_per_bar * points_per_bar
    centres = scores[0] + step * (first_point + (points_per_bar - 1) / 2)
    return distribution.groupby(centres.round(6)).sum(), float(step * points_per_bar)


def _smooth_line(people: pd.Series, width: float) -> Trace:
    """Return a kernel estimate of the density, on the scale of bars of this `width`."""
    centres = people.index.to_numpy()
    nodes = np.linspace(centres[0] - width / 2, centres[-1] + width / 2, 121)
    counts = np.bincount(density.nearest(centres, nodes), people, len(nodes)).astype(float)
    # A kernel narrower than a bar would give each bar a peak of its own.
    nodes_per_bar = width / (nodes[1] - nodes[0])
    weights = density.kernel_weights(counts, least=nodes_per_bar)
    heights = density.heights(weights, nodes) * width * people.sum()
    return scatter("lines", x=significant(nodes, 4), y=significant(heights), line=MAIN_LINE, hoverinfo="skip")


def item_map(diagnosis: Diagnosis) -> go.Figure:
    """Draw each item's difficulty against its correlation with the other items' sum.

    Items whose key is in doubt, or that do not discriminate, have marks of their own and are named.

    diagnosis  a result of `diagnose`
    """
    labels = [item_label(item, 24) for item in diagnosis.questions]
    items = diagnosis.items.assign(label=labels).dropna(subset="difficulty")
    if items.empty:
        raise InputError("There is no item map without a key or a rating scale.")

    unflagged = items
    flagged_traces = []
    for flag, (name, marker) in _FLAG_STYLES.items():
        has_flag = unflagged["flags"].str.contains(flag)
        if has_flag.any():
            name = "Out of step" if diagnosis.scale else name
            flagged_traces.append(_item_marks(unflagged[has_flag], name, marker))
        unflagged = unflagged[~has_flag]
    if len(items) - len(unflagged) <= _MOST_NAMED:
        flagged_traces = [trace | {"mode": "markers+text"} for trace in flagged_traces]

    measure = "Mean rating, as a share of the range" if diagnosis.scale else "Share who got it right"
    return figure(
        [_item_marks(unflagged, "Other items", _UNFLAGGED_MARKER), *flagged_traces],
        height=400,
        xaxis=axis(measure, range=[-0.04, 1.04], tickformat=".0%"),
        yaxis=axis("Item-rest correlation", rangemode="tozero", **ZERO_LINE),
        legend=LEGEND_ON_TOP,
        showlegend=bool(flagged_traces),
    )


def _item_marks(items: pd.DataFrame, name: str, marker: Properties) -> Trace:
    """Return the marks of some `items` on the map, under one `name` in the legend."""
    return scatter(
        "markers",
        name=name,
        x=rounded(items["difficulty"], 3),
        # An item that everyone got right has no correlation, and tells nobody apart.
        y=rounded(items["item_rest"].fillna(0), 3),
        text=[plain(label, width=24) for label in items["label"]],
        textposition="bottom center",
        cliponaxis=False,
        marker=marker,
        hovertemplate="%{text}<br>%{x:.0%}, correlation %{y:.2f}<extra></extra>",
    )


def group_difference(diagnosis: Diagnosis, item: str, option: str) -> go.Figure:
    """Draw the share of each group who chose an option, by their ability on the other items.

    Of more than eight groups it shows the flagged ones first, and then those that differ most.

    diagnosis  a result of `diagnose` that compared groups
    item       the item's name
    option     the option's label
    """
    if diagnosis.group_bands is None or diagnosis.group_differences is None:
        raise InputError("No groups were compared. Pass `group` to diagnose.")
    if (item, option) not in diagnosis.options.index:
        raise InputError(f"There is no item {item} with an option {option}.")
    bands = _rows_of_option(diagnosis.group_bands, item, option)
    differences = _rows_of_option(diagnosis.group_differences, item, option)
    ranked = differences.sort_values(["flagged", "gap"], key=abs, ascending=False, kind="stable")
    groups = sorted(ranked["group"].head(len(SERIES_COLOURS)))

    traces = []
    for number, group in enumerate(groups):
        rows = bands[bands["group"] == group]
        line = scatter(
            "lines+markers",
            name=plain(group, width=30),
            x=rounded(rows["percentile"], 1),
            y=rounded(rows["share"], 3),
            line=series_line(number),
            marker={"symbol": number, "size": 8},
            customdata=rows["people"].tolist(),
            hovertemplate="%{y:.0%} of %{customdata:,} people",
        )
        traces.append(line)
    return figure(
        traces,
        xaxis=axis("Percentile, from the other items", range=[0, 100]),
        yaxis=axis(f"Chose {plain(option, width=30)}", rangemode="tozero", tickformat=".0%"),
        legend=LEGEND_ON_TOP,
        showlegend=True,
    )


def _rows_of_option(table: pd.DataFrame, item: str, option: str) -> pd.DataFrame:
    return table[(table["item"] == item) & (table["option"] == option)]


def pair_grid(dependence: Dependence, measure: str = "effect") -> go.Figure:
    """Draw items by items, shaded by a measure of the pair, with a dot where it is dependent beyond chance.

    Of a long test it shows the 120 items that have the strongest partners.

    dependence  a result of `item_dependence`
    measure     a column of its `pairs`
    """
    matrix = dependence.matrix(measure)
    values = np.where(np.eye(len(matrix)), np.nan, matrix)
    strongest_partner = np.nan_to_num(values).max(axis=1)
    by_strength = np.argsort(-strongest_partner, kind="stable")
    shown = np.sort(by_strength[:_MOST_IN_GRID])
    items = matrix.index[shown]

    shading = {
        "type": "heatmap",
        "z": [significant(row, 2) for row in values[np.ix_(shown, shown)]],
        "zmin": 0,
        "colorscale": [[0, "white"], [1, POSITIVE]],
        "colorbar": {
            "title": {"text": measure.replace("_", " ").capitalize(), "side": "right"},
            "thickness": 12,
        },
        "hovertemplate": "%{y} and %{x}: %{z}<extra></extra>",
        "hoverongaps": False,
    }
    rows = items.get_indexer(dependence.dependent["item_1"])
    columns = items.get_indexer(dependence.dependent["item_2"])
    is_shown = (rows >= 0) & (columns >= 0)
    dots = scatter(
        "markers",
        x=columns[is_shown].tolist(),
        y=rows[is_shown].tolist(),
        marker={"color": INK, "size": 4},
        hoverinfo="skip",
        showlegend=False,
    )

    labels = plain_labels(list(items), 24)
    xaxis = item_axis(labels, most_ticks=30)
    # The aliases name an item in the hover text even where it has no tick.
    xaxis["labelalias"] = dict(enumerate(labels))
    yaxis = xaxis | {"range": xaxis["range"][::-1], "tickangle": 0}
    return figure([shading, dots], height=560, xaxis=xaxis, yaxis=yaxis)
