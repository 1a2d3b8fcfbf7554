"""Figures of the classical statistics and the flags."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.curves import density
from foilscope.diagnostics import Diagnosis, ScoreDistribution
from foilscope.errors import InputError
from foilscope.plots.curve_axes import MAIN_LINE, marker_axis, placeholder, significant
from foilscope.plots.style import (
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    SERIES_DASHES,
    Trace,
    assemble,
    item_label,
    plain,
)
from foilscope.responses import Responses

# Scores that span this many points are drawn as whole numbers.
_WIDE_ENOUGH_TO_ROUND = 8
_MOST_BARS = 120
# With more flagged items than this, their names would cover each other.
_MOST_LABELS = 15
# Flag, legend entry, colour and symbol. An item is drawn with the first of these that it has.
_KINDS = (
    ("wrong_key", "Key may be wrong", NEGATIVE, "x"),
    ("two_answers", "Two answers", "#6b4c9a", "diamond"),
    ("no_discrimination", "Does not discriminate", INK, "triangle-down"),
)
_LEGEND_ON_TOP = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}


def sum_scores(responses: Responses) -> go.Figure:
    """A histogram of the responses' sum scores or points, with a smooth line and five percentile markers."""
    scores = ScoreDistribution.of(responses)
    return _histogram(scores.people, scores.percentiles, responses.marks is not None)


def score_distribution(diagnosis: Diagnosis) -> go.Figure:
    """The figure of `sum_scores`, from a diagnosis."""
    return _histogram(diagnosis.score_distribution, diagnosis.percentiles, diagnosis.in_points)


def item_map(diagnosis: Diagnosis) -> go.Figure:
    """Each item's difficulty against its discrimination, with the items to check named."""
    labels = [item_label(item, 24) for item in diagnosis.questions]
    items = diagnosis.items.assign(label=labels).dropna(subset="difficulty")
    if items.empty:
        raise InputError("There is no item map without a key or a rating scale.")
    rest, kinds = items, []
    for flag, name, colour, symbol in _KINDS:
        name = "Out of step" if diagnosis.scale else name
        has_it = rest["flags"].str.contains(flag)
        kinds.append((rest[has_it], name, {"color": colour, "symbol": symbol, "size": 11}))
        rest = rest[~has_it]
    labelled = len(items) - len(rest) <= _MOST_LABELS
    traces = [_item_points(rest, "Other items", {"color": POSITIVE, "size": 8, "opacity": 0.6}, False)]
    traces += [_item_points(*kind, labelled) for kind in kinds if len(kind[0])]
    measure = "Mean rating, as a share of the range" if diagnosis.scale else "Share who got it right"
    zero = {"rangemode": "tozero", "zeroline": True, "zerolinecolor": MUTED}
    layout = {
        "xaxis": {"title": {"text": measure}, "range": [-0.04, 1.04], "tickformat": ".0%"},
        "yaxis": {"title": {"text": "Item-rest correlation"}} | zero,
    }
    return assemble(traces, layout | {"legend": _LEGEND_ON_TOP, "showlegend": len(traces) > 1}, height=400)


def group_difference(diagnosis: Diagnosis, item: str, option: str) -> go.Figure:
    """The share of each group who chose an option, by ability. Of many groups, those that differ most.

    diagnosis     one that compared groups
    item, option  the item's name, and the option's label
    """
    bands, differences = diagnosis.group_bands, diagnosis.group_differences
    if bands is None or differences is None:
        raise InputError("No groups were compared. Pass `group` to diagnose.")
    if (item, option) not in diagnosis.options.index:
        raise InputError(f"There is no item {item} with an option {option}.")
    own = differences[(differences["item"] == item) & (differences["option"] == option)]
    order = own.assign(size=own["gap"].abs()).sort_values(["flagged", "size"], ascending=False, kind="stable")
    bands = bands[(bands["item"] == item) & (bands["option"] == option)]
    groups = sorted(order["group"][: len(SERIES_COLOURS)])
    traces = [_group_line(bands[bands["group"] == name], name, place) for place, name in enumerate(groups)]
    layout = {
        "xaxis": {"title": {"text": "Percentile, from the other items"}, "range": [0, 100]},
        "yaxis": {
            "title": {"text": f"Chose {plain(option, 30)}"},
            "rangemode": "tozero",
            "tickformat": ".0%",
        },
    }
    return assemble(traces, layout | {"legend": _LEGEND_ON_TOP, "showlegend": True})


def _histogram(distribution: pd.Series, percentiles: pd.Series, in_points: bool) -> go.Figure:
    if distribution.empty:
        raise InputError("Sum scores need some answers, and a key or a rating scale's weights.")
    people, width = _bars(distribution)
    bars = {
        "type": "bar",
        "x": people.index.tolist(),
        "y": people.round(1).tolist(),
        "width": 0.88 * width,
        "marker": {"color": "#8fc1df"},
        "hovertemplate": "Score %{x}: %{y:,} people<extra></extra>",
    }
    layout = {
        "xaxis": {
            "title": {"text": f"{'Points' if in_points else 'Sum score'}, with percentiles marked"},
            "showgrid": False,
        },
        "xaxis2": marker_axis(percentiles),
        "yaxis": {"title": {"text": "People"}} | ({"dtick": 1} if people.max() < 6 else {}),
    }
    return assemble([bars, _smooth_line(people, width), placeholder()], layout | {"showlegend": False})


def _bars(distribution: pd.Series) -> tuple[pd.Series, float]:
    """Counts on an even grid of scores, and its step. Long or fractional scales are binned."""
    scores = distribution.index.to_numpy()
    if np.ptp(scores) >= _WIDE_ENOUGH_TO_ROUND:
        # Most prorated scores are whole numbers, so bars of any other width would form a comb.
        scores = np.floor(scores + 0.5)
    finest = np.diff(np.unique(scores)).min(initial=1.0)
    per_bar = np.ceil((np.ptp(scores) / finest + 1) / _MOST_BARS)
    bars = np.round((scores - scores[0]) / finest) // per_bar
    centres = scores[0] + finest * (bars * per_bar + (per_bar - 1) / 2)
    return distribution.groupby(centres.round(6)).sum(), float(finest * per_bar)


def _smooth_line(people: pd.Series, width: float) -> Trace:
    """A kernel estimate of the density, on the scale of bars of this width."""
    nodes = np.linspace(people.index[0] - width / 2, people.index[-1] + width / 2, 121)
    counts = np.bincount(density.nearest(people.index.to_numpy(), nodes), people, len(nodes))
    weights = density.kernel_weights(counts.astype(float), least=width / (nodes[1] - nodes[0]))
    heights = density.heights(weights, nodes) * width * people.sum()
    points = {"x": significant(nodes, 4), "y": significant(heights)}
    return {"type": "scatter", "mode": "lines", "line": MAIN_LINE, "hoverinfo": "skip"} | points


def _item_points(items: pd.DataFrame, name: str, marker: dict, labelled: bool) -> Trace:
    return {
        "type": "scatter",
        "x": items["difficulty"].round(3).tolist(),
        # An item that everyone got right has no correlation, and tells nobody apart.
        "y": items["item_rest"].fillna(0).round(3).tolist(),
        "text": [plain(label, 24) for label in items["label"]],
        "name": name,
        "mode": "markers+text" if labelled else "markers",
        "textposition": "bottom center",
        "cliponaxis": False,
        "marker": marker,
        "hovertemplate": "%{text}<br>%{x:.0%}, correlation %{y:.2f}<extra></extra>",
    }


def _group_line(bands: pd.DataFrame, group: str, place: int) -> Trace:
    return {
        "type": "scatter",
        "x": bands["percentile"].round(1).tolist(),
        "y": bands["share"].round(3).tolist(),
        "customdata": bands["people"].tolist(),
        "name": plain(group, 30),
        "mode": "lines+markers",
        "line": {"color": SERIES_COLOURS[place], "dash": SERIES_DASHES[place % len(SERIES_DASHES)]},
        "marker": {"symbol": place, "size": 8},
        "hovertemplate": "%{y:.0%} of %{customdata:,} people",
    }
