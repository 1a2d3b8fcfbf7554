"""Figures of one item's option curves.

The traces always hold probabilities. Surprisal is minus their logarithm, so a reversed log axis shows the
same traces as surprisal. That halves a report's bytes, and lets a button switch between the two.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import plotly.graph_objects as go

from foilscope.arrays import Floats
from foilscope.curves import Curves, ScoreScale, confidence_band
from foilscope.errors import InputError
from foilscope.plots.score_axis import Column, Panel, ScoreAxis, as_fits, panels
from foilscope.plots.style import (
    KEY_COLOUR,
    SERIES_DASHES,
    ZERO_LINE,
    Properties,
    Trace,
    as_figure,
    axis,
    distinct,
    plain,
    scatter,
    series_line,
    short,
    significant,
    translucent,
)

Show = Literal["probability", "surprisal"]
# The points along a curve. They are enough for a smooth line, and keep a report of many items small.
_CURVE_POINTS = 41
# The most options that get bands and points. With more, those would hide the curves.
_MOST_WITH_BANDS = 10
# The greatest surprisal shown, in nats. It is a chance of about 1 in 3,000, below which a curve is only its
# prior.
_DEEPEST_NATS = 8.0
# The surprisal axis reaches this many times as far as the curves do, so that none touches its end.
_HEADROOM = 1.08


def item_curves(
    curves: Curves,
    item: str,
    show: Show = "probability",
    over: ScoreScale = "index",
    *,
    bands: bool = True,
    points: bool = True,
    switch: bool = True,
) -> go.Figure:
    """Draw an item's option curves, with 95% bands, binned points and the five percentile markers.

    The key is the thick blue line, and a blank the thin grey one. An option that nobody chose is left out.

    curves  a result of `fit_curves`
    item    an item's name
    show    the vertical scale: "probability" or "surprisal"
    over    the horizontal scale: "index" or "information"
    bands   whether to shade the 95% bands
    points  whether to draw the share who chose each option, in bins of the score
    switch  whether to add buttons that turn probability into surprisal and back
    """
    return as_figure(item_curves_dict(curves, item, show, over, bands=bands, points=points, switch=switch))


def item_curves_dict(
    curves: Curves,
    item: str,
    show: Show = "probability",
    over: ScoreScale = "index",
    *,
    bands: bool = True,
    points: bool = True,
    switch: bool = True,
) -> Properties:
    """Return `item_curves` of the same arguments as plain data, which is faster for a report's items."""
    if show not in ("probability", "surprisal"):
        raise InputError(f'`show` must be "probability" or "surprisal", not {show!r}.')
    x = ScoreAxis(curves, over, _CURVE_POINTS)
    options = _Options(curves, item)
    traces, y_axes = _curves_and_axes(options, x, bands=bands, points=points)
    layout = {"height": 360, "yaxis": y_axes[show]}
    if switch:
        layout |= {"updatemenus": [_switch(y_axes, show)], "margin": {"t": 62}}
    return x.figure_data(traces, **layout)


def item_panels(fits: Curves | Sequence[Curves], item: str, over: ScoreScale = "information") -> go.Figure:
    """Draw an item's curves as surprisal above probability, with a column for each fit.

    fits  one result of `fit_curves`, or several: splines beside the nominal model, say
    item  an item's name
    over  the horizontal scale: "index" or "information"
    """
    columns = []
    for curves in as_fits(fits):
        x = ScoreAxis(curves, over, _CURVE_POINTS)
        traces, y_axes = _curves_and_axes(_Options(curves, item), x, bands=True, points=True)
        upper = Panel(traces, y_axes["surprisal"])
        lower = Panel(traces, y_axes["probability"])
        columns.append(Column(x, upper, lower))
    return panels(columns)


def item_slopes(curves: Curves, item: str, over: ScoreScale = "information") -> go.Figure:
    """Draw the slopes of an item's surprisal curves. A choice pulls a score up where its slope is negative.

    curves  a result of `fit_curves`
    item    an item's name
    over    the horizontal scale: "index" or "information"
    """
    x = ScoreAxis(curves, over, _CURVE_POINTS, inset=True)
    options = _Options(curves, item)
    slopes = curves.model.slopes_over(x.positions, "M-bits", over)[options.rows]
    traces = []
    for option in options.chosen:
        entry = options.legend_entry(option, reading="slope %{y:.3f}")
        traces.append(x.line(slopes[option], options.line_style(option), **entry))
    return x.figure(traces, yaxis=axis("Slope of surprisal", **ZERO_LINE))


class _Options:
    """One item's options in a fit, and how each is drawn. Where blanks have a curve, it comes last.

    position      the item's position in the test
    rows          its options' rows in the model's arrays
    chosen        the positions of the options that anyone chose
    nats_per_bit  the nats in one M-bit: the surprisal of a random choice among its M options
    """

    def __init__(self, curves: Curves, name: str) -> None:
        model = curves.model
        self.position = curves.responses.position(name)
        self.rows = model.layout.rows(self.position)
        self.chosen: list[int] = np.flatnonzero(model.chosen[self.rows]).tolist()
        self.nats_per_bit = float(model.layout.nats_per("M-bits")[self.position])
        self._item = model.items[self.position]
        self._labels = curves.options(name)
        self._short_labels = distinct(self._labels, 24)

    def is_blank(self, option: int) -> bool:
        """Return whether this `option` is the blank."""
        return option == len(self._item.options)

    def line_style(self, option: int) -> Properties:
        """Return an option's colour, width and dashes. Several keys differ by their dashes."""
        if self.is_blank(option):
            return {"color": "#8a93a0", "width": 1, "dash": "dot"}
        if self._item.is_key[option]:
            n_earlier_keys = int(self._item.is_key[:option].sum())
            dash = SERIES_DASHES[n_earlier_keys % len(SERIES_DASHES)]
            return {"color": KEY_COLOUR, "width": 3.5, "dash": dash}
        return series_line(option) | {"width": 1.8}

    def legend_entry(self, option: int, reading: str) -> Properties:
        """Return an option's name in the legend, and its hover text with the Plotly template `reading`."""
        label = self._labels[option]
        wording = label if self.is_blank(option) else f"{label} {self._item.text(label)}".strip()
        # The labels of a shareable analysis already say which is the key.
        suffix = " (key)" if label in self._item.key and not label.startswith("key") else ""
        heading = plain(short(wording, 160) + suffix, width=45)
        return {
            "name": plain(self._short_labels[option] + suffix),
            "legendgroup": str(option),
            "hovertemplate": heading + "<br>" + reading + " at %{x:.1f}<extra></extra>",
        }


def _curves_and_axes(
    options: _Options, x: ScoreAxis, *, bands: bool, points: bool
) -> tuple[list[Trace], dict[str, Properties]]:
    """Return an item's bands, lines and points from back to front, and the vertical axis for each `Show`."""
    limits = confidence_band(x.curves.estimate, x.positions, 0.95, options.position)
    nats = -np.log(limits.probability.clip(min=1e-99))
    # Adding zero turns -0.0 into 0.0.
    surprisals = (nats / options.nats_per_bit).round(2) + 0
    # The switch changes only the axis, so the hover text gives both readings.
    reading = "probability %{y:.3f}, surprisal %{customdata}"
    is_crowded = len(options.chosen) > _MOST_WITH_BANDS

    behind: list[Trace] = []
    in_front: list[Trace] = []
    for option in options.chosen:
        style = options.line_style(option)
        entry = options.legend_entry(option, reading)
        line = x.line(limits.probability[option], style, customdata=surprisals[option].tolist(), **entry)
        in_front.append(line)
        if is_crowded or options.is_blank(option):
            continue
        # A band and points have no entry of their own, and are hidden together with their line.
        with_line = {"legendgroup": entry["legendgroup"], "showlegend": False, "hoverinfo": "skip"}
        if bands:
            lower = x.line(limits.low[option], {"width": 0})
            upper = x.line(limits.high[option], {"width": 0}, fill="tonexty")
            upper["fillcolor"] = translucent(style["color"])
            behind += [lower | with_line, upper | with_line]
        if points:
            in_front.append(_binned_shares(options, option, x, style["color"]) | with_line)

    real_options = [option for option in options.chosen if not options.is_blank(option)]
    y_axes = {
        "probability": _probability_axis(),
        "surprisal": _surprisal_axis(nats[real_options].max(initial=0), options.nats_per_bit),
    }
    return behind + in_front, y_axes


def _binned_shares(options: _Options, option: int, x: ScoreAxis, colour: str) -> Trace:
    """Return the points of the share who chose an `option`, in the bins of the score that hold anyone."""
    bins = x.curves.bins
    counts = bins.counts[options.rows]
    people = counts.sum(axis=0)
    is_filled = people >= 1
    return scatter(
        "markers",
        x=significant(x.at(bins.positions)[is_filled]),
        y=significant(counts[option, is_filled] / people[is_filled], 2),
        marker={"color": colour, "size": 4},
    )


def _probability_axis() -> Properties:
    ticks = np.linspace(0, 1, 5)
    return _y_axis("Probability", "linear", [-0.02, 1.02], probabilities=ticks, labels=ticks)


def _surprisal_axis(greatest_nats: float, nats_per_bit: float) -> Properties:
    """Return a log axis of probability that runs downwards, labelled with the surprisals in M-bits.

    It reaches past the curves' `greatest_nats`, and at least to one M-bit.
    """
    end_nats = float(np.clip(_HEADROOM * greatest_nats, nats_per_bit, _DEEPEST_NATS))
    end_bits = end_nats / nats_per_bit
    ticks = np.arange(0, end_bits, 0.5 if end_bits < 4 else 1)
    # Plotly takes the ends of a log axis as powers of ten. This one starts a little above a chance of 1.
    extent = [0.03, round(-end_nats / np.log(10), 3)]
    probabilities = np.exp(-ticks * nats_per_bit)
    return _y_axis("Surprisal (1 = a random choice)", "log", extent, probabilities, labels=ticks)


def _y_axis(title: str, kind: str, extent: list[float], probabilities: Floats, labels: Floats) -> Properties:
    """Return either vertical axis. The two set the same properties, so that each can replace the other."""
    texts = [f"{label:g}" for label in labels]
    return axis(title, type=kind, range=extent, tickvals=significant(probabilities), ticktext=texts)


def _switch(y_axes: dict[str, Properties], shown: Show) -> Properties:
    """Return the row of buttons that change the vertical axis."""
    buttons = []
    for name, y_axis in y_axes.items():
        changes = {f"yaxis.{key}": value for key, value in y_axis.items()}
        buttons.append({"label": name.capitalize(), "method": "relayout", "args": [changes]})
    above_left = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "pad": {"b": 24}}
    active = list(y_axes).index(shown)
    return {"type": "buttons", "direction": "right", "active": active, "buttons": buttons, **above_left}
