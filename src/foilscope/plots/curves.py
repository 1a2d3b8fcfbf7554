"""Figures of one item's option curves."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go

from foilscope.arrays import Floats
from foilscope.curves import Curves, Over, band
from foilscope.errors import InputError
from foilscope.plots.curve_axes import ScoreAxis, panels, significant
from foilscope.plots.style import (
    KEY_COLOUR,
    MUTED,
    SERIES_COLOURS,
    SERIES_DASHES,
    Trace,
    distinct,
    plain,
    short,
)
from foilscope.responses import Item

Show = Literal["probability", "surprisal"]
# The points along a curve. They are enough for a smooth line, and keep a report of many items small.
CURVE_POINTS = 41
# Past this many options, bands and points hide the curves.
MOST_BANDED = 10
# The surprisal axis ends at a chance of about 1 in 3,000, below which a curve is only its prior.
DEEPEST_NATS = 8.0
# The switch changes only the axis, so the hover text gives both readings.
CHOSEN_BY = "probability %{y:.3f}, surprisal %{customdata}"


def item_curves(
    curves: Curves,
    item: str,
    show: Show = "probability",
    over: Over = "index",
    *,
    bands: bool = True,
    points: bool = True,
    switch: bool = True,
) -> go.Figure:
    """An item's option curves, with 95% bands, binned points and the five percentile markers.

    The key is the thick blue line.

    curves  a result of `fit_curves`
    item    an item's name
    show    the vertical scale: "probability" or "surprisal"
    over    the horizontal scale: "index" or "information"
    bands   whether to shade the 95% bands
    points  whether to draw the share who chose each option, in bins of the score
    switch  whether to add buttons that turn probability into surprisal and back
    """
    figure = item_curves_dict(curves, item, show, over, bands=bands, points=points, switch=switch)
    return go.Figure(figure, _validate=False)


def item_curves_dict(
    curves: Curves,
    item: str,
    show: Show = "probability",
    over: Over = "index",
    *,
    bands: bool = True,
    points: bool = True,
    switch: bool = True,
) -> dict[str, Any]:
    """`item_curves`, with the same arguments, as plain data. That is faster, for a report's many items."""
    if show not in ("probability", "surprisal"):
        raise InputError(f'`show` must be "probability" or "surprisal", not {show!r}.')
    x = ScoreAxis(curves, over, CURVE_POINTS)
    traces, axes = _option_traces(curves, item, x, bands, points), _y_axes(curves, item, x)
    layout: dict[str, Any] = {"yaxis": axes[show]}
    if switch:
        buttons = [
            {
                "label": name.capitalize(),
                "method": "relayout",
                "args": [{f"yaxis.{k}": v for k, v in axis.items()}],
            }
            for name, axis in axes.items()
        ]
        place = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "pad": {"b": 24}}
        menu = {"type": "buttons", "direction": "right", "active": list(axes).index(show), "buttons": buttons}
        layout |= {"updatemenus": [menu | place], "margin": {"t": 62}}
    return x.figure_dict(traces, layout, height=360)


def item_panels(fits: Curves | Sequence[Curves], item: str, over: Over = "information") -> go.Figure:
    """Surprisal above probability, with a column for each fit: splines beside the nominal model, say.

    fits  one result of `fit_curves`, or several
    item  an item's name
    over  the horizontal scale: "index" or "information"
    """
    fits = [fits] if isinstance(fits, Curves) else fits
    columns = []
    for curves in fits:
        x = ScoreAxis(curves, over, CURVE_POINTS)
        traces, axes = _option_traces(curves, item, x, True, True), _y_axes(curves, item, x)
        columns.append((x, [(traces, axes["surprisal"]), (traces, axes["probability"])]))
    return panels(columns)


def item_slopes(curves: Curves, item: str, over: Over = "information") -> go.Figure:
    """The slopes of an item's surprisal curves. A choice pulls a score up where its slope is negative.

    curves  a result of `fit_curves`
    item    an item's name
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, CURVE_POINTS, inset=True)
    question, rows = curves.responses.item(item), curves.model.layout.rows(curves.place(item))
    slopes = curves.model.slopes_over(x.positions, "M-bits", over)[rows]
    traces = [
        x.line(slopes[place], _style(question, place), **entry)
        for place, entry in enumerate(_legend_entries(question, curves.options(item), "slope %{y:.3f}"))
        if curves.model.chosen[rows][place]
    ]
    yaxis = {"title": {"text": "Slope of surprisal"}, "zeroline": True, "zerolinecolor": MUTED}
    return x.figure(traces, {"yaxis": yaxis})


def _option_traces(curves: Curves, item: str, x: ScoreAxis, bands: bool, points: bool) -> list[Trace]:
    """The lines, bands and points of an item.

    They always hold probabilities. A reversed log axis shows those as surprisal, which halves the bytes.
    """
    place, model = curves.place(item), curves.model
    question, rows = model.items[place], model.layout.rows(place)
    limits = band(curves.estimate, x.positions, 0.95, place)
    chosen = np.flatnonzero(model.chosen[rows])
    nats = model.layout.nats_per("M-bits")[place]
    bins = significant(x.at(curves.bins.positions)) if points else []
    entries = _legend_entries(question, curves.options(item), CHOSEN_BY)
    behind, lines = [], []
    for option in chosen.tolist():
        style, entry = _style(question, option), entries[option]
        lines.append(x.line(limits.probability[option], style, **entry))
        surprisals = -np.log(limits.probability[option].clip(min=1e-99)) / nats
        # Adding zero turns -0.0 into 0.0.
        lines[-1]["customdata"] = (surprisals.round(2) + 0).tolist()
        if len(chosen) > MOST_BANDED or option == len(question.options):
            continue
        quiet = {"legendgroup": entry["legendgroup"], "showlegend": False, "hoverinfo": "skip"}
        if bands:
            edge = {"width": 0}
            fill = {"fill": "tonexty", "fillcolor": _translucent(style["color"])}
            behind.append(x.line(limits.low[option], edge, **quiet))
            behind.append(x.line(limits.high[option], edge, **quiet, **fill))
        if points:
            lines.append(_binned(curves.bins.counts[rows], option, bins, style["color"]) | quiet)
    return behind + lines


def _binned(counts: Floats, option: int, places: list[float], colour: str) -> Trace:
    """One option's share of `counts` (options, bins), in the bins that hold anyone."""
    people = counts.sum(axis=0)
    filled = people >= 1
    return {
        "type": "scatter",
        "mode": "markers",
        "x": list(compress(places, filled)),
        "y": significant(counts[option, filled] / people[filled], 2),
        "marker": {"color": colour, "size": 4},
    }


def _y_axes(curves: Curves, item: str, x: ScoreAxis) -> dict[str, dict[str, Any]]:
    """The probability axis and the surprisal axis. They set the same keys, so each can replace the other."""
    place, model = curves.place(item), curves.model
    rows, nats = model.layout.rows(place), float(model.layout.nats_per("M-bits")[place])
    shown = model.chosen[rows] & ~model.layout.is_blank[rows]
    logits = model.coefficients[rows] @ model.basis.values(x.positions)
    surprisals = np.logaddexp.reduce(logits, axis=0) - logits[shown]
    deepest = float(np.clip(1.08 * surprisals.max(initial=0), nats, DEEPEST_NATS))
    ticks = np.arange(0, deepest / nats, 0.5 if deepest / nats < 4 else 1)
    axes = {
        "probability": ("Probability", "linear", [-0.02, 1.02], np.linspace(0, 1, 5), np.linspace(0, 1, 5)),
        "surprisal": (
            "Surprisal (1 = a random choice)",
            "log",
            [0.03, round(-deepest / np.log(10), 3)],
            np.exp(-ticks * nats),
            ticks,
        ),
    }
    return {
        name: {
            "title": {"text": title, "standoff": 8},
            "type": kind,
            "range": extent,
            "tickvals": significant(values),
            "ticktext": [f"{text:g}" for text in texts],
        }
        for name, (title, kind, extent, values, texts) in axes.items()
    }


def _style(item: Item, option: int) -> dict[str, Any]:
    if option == len(item.options):
        return {"color": "#8a93a0", "width": 1, "dash": "dot"}
    if item.is_key[option]:
        earlier_keys = int(item.is_key[:option].sum())
        return {"color": KEY_COLOUR, "width": 3.5, "dash": SERIES_DASHES[earlier_keys % len(SERIES_DASHES)]}
    colour, dash = SERIES_COLOURS[option % len(SERIES_COLOURS)], SERIES_DASHES[option % len(SERIES_DASHES)]
    return {"color": colour, "width": 1.8, "dash": dash}


def _legend_entries(item: Item, labels: Sequence[str], reading: str) -> list[dict[str, Any]]:
    """Each option's legend entry and hover text. `reading` is a Plotly template."""
    entries = []
    for option, (label, name) in enumerate(zip(labels, distinct(labels, 24), strict=True)):
        real = option < len(item.options)
        suffix = " (key)" if real and item.is_key[option] and not label.startswith("key") else ""
        text = f"{label} {item.text(label)}" if real else label
        heading = plain(short(text.strip(), 160) + suffix, 45)
        hover = heading + "<br>" + reading + " at %{x:.1f}<extra></extra>"
        entries.append({"name": plain(name + suffix), "legendgroup": str(option), "hovertemplate": hover})
    return entries


def _translucent(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.13)"
