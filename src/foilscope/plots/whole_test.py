"""Figures of the test as a whole: its information curve, its items side by side, and how the fit went."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from foilscope.curves import Curves, ScoreScale
from foilscope.errors import InputError
from foilscope.plots.score_axis import SCALE_TITLES, ScoreAxis
from foilscope.plots.style import (
    INK,
    LEGEND_ON_TOP,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    Properties,
    Trace,
    axis,
    bars,
    figure,
    item_axis,
    item_label,
    plain_labels,
    scatter,
    series_line,
    significant,
    translucent,
)

Measure = Literal["power", "entropy", "fisher_information"]
_MEASURE_TITLES = {
    "power": "Power",
    "entropy": "Entropy (M-bits)",
    "fisher_information": "Fisher information",
}
# The most items that are drawn as lines unasked. More would only fill the space between them.
_MOST_LINES = 100


def information_curve(curves: Curves) -> go.Figure:
    """Draw the test information curve in its first three singular directions, with the percentile markers.

    Each axis gives the share of the curve's variance that lies in its direction.

    curves  a result of `fit_curves`
    """
    path = curves.manifold
    markers = curves.markers["information"]
    line: Trace = {
        "type": "scatter3d",
        "mode": "lines",
        "line": {"color": POSITIVE, "width": 6},
        "customdata": significant(path["information"]),
        "hovertemplate": "%{customdata} M-bits<extra></extra>",
        "showlegend": False,
    }
    dots: Trace = {
        "type": "scatter3d",
        "mode": "markers+text",
        "text": [f"{percentile}%" for percentile in markers.index],
        "marker": {"color": INK, "size": 4},
        "hoverinfo": "text",
        "showlegend": False,
    }
    scene: Properties = {
        "aspectmode": "manual",
        "aspectratio": {"x": 1.5, "y": 0.9, "z": 0.7},
        "camera": {"eye": {"x": 0.9, "y": -1.7, "z": 0.9}, "center": {"z": -0.15}},
    }
    for number, (direction, explained) in enumerate(curves.variance_explained.items()):
        letter = "xyz"[number]
        line[letter] = significant(path[direction])
        dots[letter] = significant(np.interp(markers, path["information"], path[direction]))
        title = f"{number + 1}: {explained:.1%}"
        scene[f"{letter}axis"] = {"title": {"text": title}, "tickfont": {"size": 10}}
    return figure([line, dots], height=460, scene=scene, margin={"t": 0, "b": 0})


def item_scopes(curves: Curves, low: float = 0, high: float = 100) -> go.Figure:
    """Draw a bar for each item's scope: the length of its curve between two values of the index.

    curves  a result of `fit_curves`
    low     the index at which the stretch starts
    high    the index at which it ends
    """
    scopes = curves.item_scopes(low, high).dropna()
    labels = _item_labels(curves, scopes.index)
    trace = bars(
        y=significant(scopes),
        marker={"color": POSITIVE},
        hovertext=labels,
        hovertemplate="%{hovertext}: %{y} M-bits<extra></extra>",
    )
    return figure([trace], xaxis=item_axis(labels, most_ticks=40), yaxis=axis("Item scope (M-bits)"))


def item_measure(
    curves: Curves,
    measure: Measure = "power",
    items: Sequence[str] | None = None,
    over: ScoreScale = "information",
) -> go.Figure:
    """Draw a line for each item's power, entropy or Fisher information. Up to eight are named in a legend.

    Of a long test it draws a hundred, spread evenly from the lowest curve to the highest.

    curves   a result of `fit_curves`
    measure  "power", "entropy" or "fisher_information"
    items    the items' names, or None for all
    over     the horizontal scale: "index" or "information"
    """
    if measure not in _MEASURE_TITLES:
        raise InputError(f"The measure must be one of {', '.join(_MEASURE_TITLES)}, not {measure!r}.")
    x = ScoreAxis(curves, over, 40, inset=True)
    if measure == "power":
        table = curves.power(x.index, over=over)
    elif measure == "fisher_information":
        table = curves.fisher_information(x.index, over=over)
    else:
        # Entropy is no slope, so it is the same over either scale.
        table = curves.entropy(x.index)
    if items is not None:
        names = [items] if isinstance(items, str) else items
        table = table.iloc[[curves.responses.position(name) for name in names]]
    table = table.dropna()

    title = _MEASURE_TITLES[measure]
    if items is None and len(table) > _MOST_LINES:
        title += f", {_MOST_LINES} of {len(table):,} items"
        table = _evenly_by_height(table, _MOST_LINES)

    has_legend = len(table) <= len(SERIES_COLOURS)
    faint_line = {"color": translucent(POSITIVE, 0.4), "width": 1}
    labels = _item_labels(curves, table.index)
    traces = []
    for number, values in enumerate(table.to_numpy()):
        style = series_line(number) if has_legend else faint_line
        traces.append(x.line(values, style, name=labels[number], showlegend=has_legend))
    return x.figure(traces, yaxis=axis(title, rangemode="tozero"))


def _evenly_by_height(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Return `n_rows` rows at evenly spaced ranks of their means, from the lowest to the highest."""
    by_height = np.argsort(table.mean(axis=1).to_numpy())
    ranks = np.linspace(0, len(table) - 1, n_rows).round().astype(int)
    return table.iloc[by_height[ranks]]


def _item_labels(curves: Curves, names: Iterable[str]) -> list[str]:
    items = {item.name: item for item in curves.responses.items}
    return plain_labels([item_label(items[name], 200) for name in names], 24)


def precision(curves: Curves, over: ScoreScale = "information") -> go.Figure:
    """Draw the Fisher information of the whole test. Scores are the most precise where it is highest.

    curves  a result of `fit_curves`
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, 60, inset=True)
    total = curves.fisher_information(x.index, over).sum().to_numpy()
    return x.figure([x.only_line(total)], yaxis=axis("Fisher information of the test", rangemode="tozero"))


def score_scale(curves: Curves, y: str = "expected_score", over: ScoreScale = "index") -> go.Figure:
    """Draw one score scale against another, such as the total to expect at each value of the index.

    curves  a result of `fit_curves`
    y       the vertical scale: "expected_score" or "information"
    over    the horizontal scale: "index" or "information"
    """
    titles = {"expected_score": "Expected total", "information": SCALE_TITLES["information"]}
    if y not in titles:
        raise InputError(f"`y` must be one of {', '.join(titles)}, not {y!r}.")
    if y == "expected_score" and not curves.responses.scored:
        raise InputError("An expected sum score needs a key, or a rating scale's weights.")
    x = ScoreAxis(curves, over, 101)
    values = curves.scales(x.index)[y].to_numpy()
    return x.figure([x.only_line(values, digits=4)], yaxis=axis(titles[y], rangemode="tozero"))


def history(curves: Curves) -> go.Figure:
    """Draw the mean fit (left axis) and the scope (right axis) after each cycle or step of the fit.

    curves  a result of `fit_curves`
    """
    by_cycle = scatter("lines+markers", x0=1, dx=1, marker={"size": 4})
    mean_fit = by_cycle | {
        "name": "Mean fit",
        "y": significant(curves.history["mean_fit"], 6),
        "line": {"color": POSITIVE},
    }
    scope = by_cycle | {
        "name": "Scope",
        "y": significant(curves.history["scope"], 4),
        "line": {"color": NEGATIVE, "dash": "dash"},
        "yaxis": "y2",
    }
    on_the_right = {"overlaying": "y", "side": "right", "tickmode": "auto", "automargin": True}
    return figure(
        [mean_fit, scope],
        xaxis=axis("Cycle"),
        yaxis=axis("Mean fit (M-bits)"),
        yaxis2=axis("Scope (M-bits)", showgrid=False, **on_the_right),
        legend=LEGEND_ON_TOP,
    )
