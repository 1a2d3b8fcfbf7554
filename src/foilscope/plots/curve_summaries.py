"""Figures of the test as a whole: its information curve, its items' scope, and how the fit went."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go

from foilscope.curves import Curves, Over
from foilscope.diagnostics import Dependence
from foilscope.errors import InputError
from foilscope.plots.curve_axes import MAIN_LINE, TITLES, ScoreAxis, significant
from foilscope.plots.style import (
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    SERIES_DASHES,
    Trace,
    assemble,
    distinct,
    item_label,
    plain,
)

Measure = Literal["power", "entropy", "fisher_information"]
MEASURE_TITLES = {"power": "Power", "entropy": "Entropy (M-bits)", "fisher_information": "Fisher information"}
# The most items that stay legible: with a colour and a legend entry each, as lines, and in the grid of pairs.
MOST_NAMED, MOST_LINES, MOST_IN_GRID = 8, 100, 120


def information_curve(curves: Curves) -> go.Figure:
    """The test information curve in its first three singular directions, with the percentile markers.

    curves  a result of `fit_curves`
    """
    path, markers = curves.manifold, curves.markers["information"]
    directions = dict(zip("xyz", curves.variance_explained.index, strict=True))
    line = {axis: significant(path[name]) for axis, name in directions.items()}
    dots = {
        axis: significant(np.interp(markers, path["information"], path[name]))
        for axis, name in directions.items()
    }
    line_style = {
        "mode": "lines",
        "line": {"color": POSITIVE, "width": 6},
        "customdata": significant(path["information"]),
        "hovertemplate": "%{customdata} M-bits<extra></extra>",
    }
    dot_style = {
        "mode": "markers+text",
        "text": [f"{percentile}%" for percentile in markers.index],
        "marker": {"color": INK, "size": 4},
        "hoverinfo": "text",
    }
    common = {"type": "scatter3d", "showlegend": False}
    traces = [common | line | line_style, common | dots | dot_style]
    scene: dict[str, Any] = {
        f"{axis}axis": {
            "title": {"text": f"{number}: {curves.variance_explained[name]:.1%}"},
            "tickfont": {"size": 10},
        }
        for number, (axis, name) in enumerate(directions.items(), start=1)
    }
    scene |= {
        "aspectmode": "manual",
        "aspectratio": {"x": 1.5, "y": 0.9, "z": 0.7},
        "camera": {"eye": {"x": 0.9, "y": -1.7, "z": 0.9}, "center": {"z": -0.15}},
    }
    return assemble(traces, {"scene": scene, "margin": {"t": 0, "b": 0}}, height=460)


def item_scopes(curves: Curves, low: float = 0, high: float = 100) -> go.Figure:
    """Each item's arc length between two values of the index.

    curves  a result of `fit_curves`
    low     the index at which the stretch starts
    high    the index at which it ends
    """
    scopes = curves.item_scopes(low, high).dropna()
    names = _labels(curves, scopes.index)
    bars = {"type": "bar", "y": significant(scopes), "hovertext": names, "marker": {"color": POSITIVE}}
    bars["hovertemplate"] = "%{hovertext}: %{y} M-bits<extra></extra>"
    return assemble(
        [bars], {"xaxis": _item_axis(names, 40), "yaxis": {"title": {"text": "Item scope (M-bits)"}}}
    )


def item_measure(
    curves: Curves, measure: Measure = "power", items: Sequence[str] | None = None, over: Over = "information"
) -> go.Figure:
    """Power, entropy or Fisher information curves of the items named, or of all.

    Of a long test it draws a hundred, spread evenly from the lowest curve to the highest.

    curves   a result of `fit_curves`
    measure  "power", "entropy" or "fisher_information"
    items    the items' names, or None for all
    over     the horizontal scale: "index" or "information"
    """
    if measure not in MEASURE_TITLES:
        raise InputError(f"The measure must be one of {', '.join(MEASURE_TITLES)}, not {measure!r}.")
    x = ScoreAxis(curves, over, 40, inset=True)
    index = curves.model.index_at(x.positions)
    table = curves.entropy(index) if measure == "entropy" else getattr(curves, measure)(index, over=over)
    if items is not None:
        table = table.iloc[[curves.place(item) for item in ([items] if isinstance(items, str) else items)]]
    table, title, traces = table.dropna(), MEASURE_TITLES[measure], []
    if items is None and len(table) > MOST_LINES:
        title += f", {MOST_LINES} of {len(table):,} items"
        ranks = np.linspace(0, len(table) - 1, MOST_LINES).round().astype(int)
        table = table.iloc[np.argsort(table.mean(axis=1).to_numpy())[ranks]]
    named, names = len(table) <= MOST_NAMED, _labels(curves, table.index)
    for place, values in enumerate(table.to_numpy()):
        own = {"color": SERIES_COLOURS[place % MOST_NAMED], "dash": SERIES_DASHES[place % len(SERIES_DASHES)]}
        style = own if named else {"color": "rgba(0,114,178,0.4)", "width": 1}
        traces.append(x.line(values, style, name=names[place], showlegend=named))
    return x.figure(traces, {"yaxis": {"title": {"text": title}, "rangemode": "tozero"}})


def precision(curves: Curves, over: Over = "information") -> go.Figure:
    """The Fisher information of the whole test.

    curves  a result of `fit_curves`
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, 60, inset=True)
    total = curves.fisher_information(curves.model.index_at(x.positions), over).sum().to_numpy()
    yaxis = {"title": {"text": "Fisher information of the test"}, "rangemode": "tozero"}
    return x.figure([x.line(total, MAIN_LINE, name="", showlegend=False)], {"yaxis": yaxis})


def score_scale(curves: Curves, y: str = "expected_score", over: Over = "index") -> go.Figure:
    """One score scale against another.

    curves  a result of `fit_curves`
    y       the vertical scale: "expected_score" or "information"
    over    the horizontal scale: "index" or "information"
    """
    titles = {"expected_score": "Expected total", "information": TITLES["information"]}
    if y not in titles:
        raise InputError(f"`y` must be one of {', '.join(titles)}, not {y!r}.")
    if y == "expected_score" and not curves.responses.scored:
        raise InputError("An expected sum score needs a key, or a rating scale's weights.")
    x = ScoreAxis(curves, over, 101)
    values = curves.scales(curves.model.index_at(x.positions))[y].to_numpy()
    yaxis = {"title": {"text": titles[y]}, "rangemode": "tozero"}
    line = x.line(values, MAIN_LINE, name="", showlegend=False) | {"y": significant(values, 4)}
    return x.figure([line], {"yaxis": yaxis})


def history(curves: Curves) -> go.Figure:
    """Mean fit and scope over the cycles.

    curves  a result of `fit_curves`
    """
    common = {"type": "scatter", "mode": "lines+markers", "x0": 1, "dx": 1, "marker": {"size": 4}}
    traces: list[Trace] = [
        common
        | {"name": "Mean fit", "y": significant(curves.history["mean_fit"], 6), "line": {"color": POSITIVE}},
        common
        | {
            "name": "Scope",
            "y": significant(curves.history["scope"], 4),
            "line": {"color": NEGATIVE, "dash": "dash"},
            "yaxis": "y2",
        },
    ]
    scope = {
        "title": {"text": "Scope (M-bits)"},
        "overlaying": "y",
        "side": "right",
        "tickmode": "auto",
        "showgrid": False,
        "automargin": True,
    }
    layout = {
        "xaxis": {"title": {"text": "Cycle"}},
        "yaxis": {"title": {"text": "Mean fit (M-bits)"}},
        "yaxis2": scope,
    }
    return assemble(traces, layout | {"legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}})


def pair_grid(dependence: Dependence, measure: str = "effect") -> go.Figure:
    """Items by items, shaded by a measure of the pair, with a dot on pairs that are dependent beyond chance.

    Of a long test it shows the items that have the strongest partners.

    dependence  a result of `item_dependence`
    measure     a column of its `pairs`
    """
    matrix = dependence.matrix(measure)
    values = np.where(np.eye(len(matrix)), np.nan, matrix)
    kept = np.sort(np.argsort(-np.nan_to_num(values).max(axis=1), kind="stable")[:MOST_IN_GRID])
    values, items = values[np.ix_(kept, kept)], matrix.index[kept]
    names = [plain(name) for name in distinct(list(items), 24)]
    cells = [[None if np.isnan(value) else value for value in significant(row, 2)] for row in values]
    bar = {"title": {"text": measure.replace("_", " ").capitalize(), "side": "right"}, "thickness": 12}
    grid = {
        "type": "heatmap",
        "z": cells,
        "zmin": 0,
        "colorscale": [[0, "white"], [1, POSITIVE]],
        "colorbar": bar,
    }
    first, second = (items.get_indexer(dependence.dependent[side]) for side in ("item_1", "item_2"))
    shown = (first >= 0) & (second >= 0)
    first, second = first[shown], second[shown]
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": second.tolist(),
        "y": first.tolist(),
        "showlegend": False,
    }
    dots |= {"marker": {"color": INK, "size": 4}, "hoverinfo": "skip"}
    axis: dict[str, Any] = _item_axis(names, 30) | {"labelalias": dict(enumerate(names)), "linecolor": MUTED}
    yaxis = axis | {"range": axis["range"][::-1], "tickangle": 0}
    grid |= {"hovertemplate": "%{y} and %{x}: %{z}<extra></extra>", "hoverongaps": False}
    return assemble([grid, dots], {"xaxis": axis, "yaxis": yaxis}, height=560)


def _labels(curves: Curves, names: Iterable[str]) -> list[str]:
    items = {item.name: item for item in curves.responses.items}
    return [plain(label) for label in distinct([item_label(items[name], 200) for name in names], 24)]


def _item_axis(names: list[str], most: int) -> dict[str, Any]:
    """Items stand at 0, 1, ..., because shortened names may repeat."""
    places = list(range(0, len(names), math.ceil(max(len(names), 1) / most)))
    ticks = {"tickvals": places, "ticktext": [names[place] for place in places], "tickfont": {"size": 10}}
    return ticks | {"range": [-0.6, len(names) - 0.4], "tickangle": -90, "showgrid": False}
