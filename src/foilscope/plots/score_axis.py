"""The horizontal axis of the figures over a score, with its percentile markers; and panels of such figures.

The markers are the grid lines of a second horizontal axis, which lies over the first.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from foilscope.arrays import Floats
from foilscope.curves import MARKERS, Curves, ScoreScale, check_score_scale
from foilscope.errors import InputError
from foilscope.plots.style import (
    HOUSE_AXIS,
    MAIN_LINE,
    MUTED,
    Properties,
    Trace,
    as_figure,
    axis,
    axis_suffix,
    figure,
    figure_data,
    panel_heading,
    scatter,
    significant,
)

METHOD_NAMES = {"marginal": "Splines, marginal", "cycle": "Splines, cycle", "nominal": "Nominal model"}
SCALE_TITLES = {"index": "Score index (0 to 100)", "information": "Information score (M-bits)"}
# Half the space between two columns of panels, as a share of the figure's width.
_HALF_GUTTER = 0.06
# Where the upper and the lower panel lie, as shares of the figure's height.
_ROW_DOMAINS = ([0.54, 1], [0, 0.46])


class ScoreAxis:
    """Evenly spaced points of the index or the information score. A line over them needs no x values.

    curves     the fit whose scale this is
    over       the scale: "index" or "information"
    end        where the scale ends; it starts at 0
    step       the distance between two points
    values     (points,) the points on this scale
    positions  (points,) the same points on the model's own scale, at which its curves are evaluated
    """

    def __init__(self, curves: Curves, over: ScoreScale, n_points: int, *, inset: bool = False) -> None:
        """Lay out `n_points`, from end to end or, if `inset`, from half a step within each.

        Slopes need the inset, since per point of a percentile they grow without bound at the ends.
        """
        self.curves = curves
        self.over = check_score_scale(over)
        self.end = 100.0 if over == "index" else max(curves.scope, 1e-6)
        margin = 0.5 if inset else 0
        self.step = self.end / (n_points - 1 + 2 * margin)
        self.values = self.step * (np.arange(n_points) + margin)
        to_position = curves.model.position_at if over == "index" else curves.model.position_along
        self.positions = to_position(self.values)

    @property
    def index(self) -> Floats:
        """The points as values of the score index, which the tables of `Curves` take."""
        return self.curves.model.index_at(self.positions)

    def at(self, positions: Floats) -> Floats:
        """Return where the model's `positions` lie on this axis."""
        model = self.curves.model
        return model.index_at(positions) if self.over == "index" else model.information_at(positions)

    def line(self, y: Floats, style: Properties, digits: int = 3, **properties: Any) -> Trace:
        """Return a line over the axis.

        y           (points,) its heights
        style       its colour, width and dashes
        digits      how many significant digits of the heights are kept
        properties  Plotly's further properties of the trace
        """
        start, step = significant([self.values[0], self.step], 5)
        return scatter("lines", x0=start, dx=step, y=significant(y, digits), line=style, **properties)

    def only_line(self, y: Floats, digits: int = 3, **properties: Any) -> Trace:
        """Return a `line` that is alone in its panel, and so needs no name."""
        return self.line(y, MAIN_LINE, digits, name="", showlegend=False, **properties)

    def properties(self) -> Properties:
        """Return the axis as Plotly takes it."""
        is_percentile = self.over == "index" and self.curves.method != "cycle"
        title = "Score index (percentile)" if is_percentile else SCALE_TITLES[self.over]
        return axis(title, range=significant([0, self.end], 5), showgrid=False)

    def markers(self, overlaying: str = "x") -> Properties:
        """Return the axis of the fit's percentile markers, `overlaying` the Plotly axis of that name."""
        return marker_axis(self.curves.markers[self.over], overlaying)

    def figure_data(self, traces: list[Trace], **layout: Any) -> Properties:
        """Return a figure of the `traces` over this axis as plain data, with Plotly's further `layout`."""
        return figure_data(
            [*traces, marker_trace()], xaxis=self.properties(), xaxis2=self.markers(), **layout
        )

    def figure(self, traces: list[Trace], **layout: Any) -> go.Figure:
        """Return `figure_data` as a Plotly figure."""
        return as_figure(self.figure_data(traces, **layout))


def marker_axis(scores: ArrayLike, overlaying: str = "x") -> Properties:
    """Return a second axis whose grid lines are the percentile markers. It needs a `marker_trace`.

    scores      the score at each of the percentiles `MARKERS`. Markers at one score share a label
    overlaying  Plotly's name for the axis of those scores
    """
    percentiles_at: dict[float, list[int]] = {}
    for percentile, score in zip(MARKERS, significant(scores, 4), strict=True):
        percentiles_at.setdefault(score, []).append(percentile)
    return {
        "overlaying": overlaying,
        "matches": overlaying,
        "side": "top",
        "tickvals": list(percentiles_at),
        "ticktext": [_marker_label(percentiles) for percentiles in percentiles_at.values()],
        "tickfont": {"size": 10, "color": MUTED},
        "tickangle": 0,
        "griddash": "dash",
        "gridcolor": "#c3c9d2",
        "zeroline": False,
    }


def _marker_label(percentiles: list[int]) -> str:
    lowest, highest = percentiles[0], percentiles[-1]
    return f"{lowest}%" if lowest == highest else f"{lowest}–{highest}%"


def marker_trace(xaxis: str = "x2", yaxis: str = "y") -> Trace:
    """Return an empty trace on the markers' `xaxis` and a `yaxis`, since Plotly omits an unused axis."""
    return {"type": "scatter", "x": [None], "y": [None], "xaxis": xaxis, "yaxis": yaxis, "showlegend": False}


class Panel(NamedTuple):
    """The traces of one panel, and its vertical axis."""

    traces: list[Trace]
    yaxis: Properties


class Column(NamedTuple):
    """Two panels of one fit, over that fit's own score axis."""

    x: ScoreAxis
    upper: Panel
    lower: Panel


def as_fits(fits: Curves | Sequence[Curves]) -> Sequence[Curves]:
    """Return one fit or several as a sequence, with one for each column of a figure."""
    if isinstance(fits, Curves):
        return [fits]
    if not fits:
        raise InputError("Give at least one fit to draw.")
    return fits


def panels(columns: Sequence[Column]) -> go.Figure:
    """Return the `columns` side by side, each under the name of its estimator.

    The markers are labelled at the top, and the score at the bottom. The legend is the first panel's.
    """
    width = 1 / len(columns)
    n_panels = 2 * len(columns)
    traces: list[Trace] = []
    axes: Properties = {}
    headings = []
    for number, column in enumerate(columns):
        left = 0 if number == 0 else number * width + _HALF_GUTTER
        right = 1 if number == len(columns) - 1 else (number + 1) * width - _HALF_GUTTER
        headings.append(panel_heading(METHOD_NAMES[column.x.curves.method], left, right, yshift=42))

        for row, panel in enumerate((column.upper, column.lower)):
            # The panels' axes are numbered down each column, and the markers' axes come after them all.
            position = 2 * number + row
            suffix = axis_suffix(position)
            marker_suffix = axis_suffix(n_panels + position)
            x_name, y_name = f"x{suffix}", f"y{suffix}"

            placement: Trace = {"xaxis": x_name, "yaxis": y_name}
            if position > 0:
                placement["showlegend"] = False
            traces += [trace | placement for trace in panel.traces]
            traces.append(marker_trace(f"x{marker_suffix}", y_name))

            is_upper = row == 0
            xaxis = column.x.properties() | {"anchor": y_name, "domain": [left, right]}
            if is_upper:
                xaxis |= axis("")
            yaxis = panel.yaxis | {"anchor": x_name, "domain": _ROW_DOMAINS[row]}
            markers = column.x.markers(x_name) | {"anchor": y_name, "showticklabels": is_upper}
            axes[f"xaxis{suffix}"] = HOUSE_AXIS | xaxis
            axes[f"yaxis{suffix}"] = HOUSE_AXIS | yaxis
            axes[f"xaxis{marker_suffix}"] = markers
    return figure(traces, height=580, margin={"t": 50}, annotations=headings, **axes)
