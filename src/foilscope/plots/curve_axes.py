"""What the figures of curves share: the score axis with its percentile markers, and panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from foilscope.arrays import Floats
from foilscope.curves import MARKERS, Curves, Over, check_over
from foilscope.errors import InputError
from foilscope.plots.style import MUTED, POSITIVE, Trace, assemble, styled

Panel = tuple[list[Trace], dict[str, Any]]
METHOD_NAMES = {"marginal": "Splines, marginal", "cycle": "Splines, cycle", "nominal": "Nominal model"}
MAIN_LINE = {"color": POSITIVE, "width": 2.5}
# Shares of a figure of panels: half the space between two columns, and the extents of the two rows.
HALF_GUTTER, ROW_DOMAINS = 0.06, ([0.54, 1], [0, 0.46])
TITLES = {"index": "Score index (0 to 100)", "information": "Information score (M-bits)"}


def significant(values: ArrayLike, digits: int = 3) -> list[float]:
    """The `values` rounded to so many significant `digits`, which keeps a figure's data short."""
    return [float(f"{value:.{digits}g}") for value in np.asarray(values, dtype=float).tolist()]


class ScoreAxis:
    """The horizontal axis of a figure of `curves`: the index or the information score, as `over` says.

    Its `n_points` are evenly spaced, so that a line needs no x values of its own. `values` are their places
    on the axis, and `positions` those in the model.

    `inset` keeps half a step from the ends, where slopes per point of a percentile grow without bound.
    """

    def __init__(self, curves: Curves, over: Over, n_points: int, *, inset: bool = False) -> None:
        self.curves, self.over, model = curves, check_over(over), curves.model
        self.end = 100.0 if over == "index" else max(curves.scope, 1e-6)
        self.step = self.end / (n_points - 1 + inset)
        self.values = self.step * (np.arange(n_points) + inset / 2)
        self.positions = (model.position_at if over == "index" else model.position_along)(self.values)

    def at(self, positions: Floats) -> Floats:
        """Where the model's `positions` lie on this axis."""
        model = self.curves.model
        return model.index_at(positions) if self.over == "index" else model.information_at(positions)

    def line(self, y: Floats, style: dict[str, Any], **more: Any) -> Trace:
        """A line through `y`, one value for each point of the axis. `more` is added to the trace."""
        x0, dx = significant([self.values[0], self.step], 5)
        return {
            "type": "scatter",
            "mode": "lines",
            "x0": x0,
            "dx": dx,
            "y": significant(y),
            "line": style,
            **more,
        }

    def axis(self) -> dict[str, Any]:
        """The axis as Plotly takes it."""
        is_percentile = self.over == "index" and self.curves.method != "cycle"
        title = {"text": "Score index (percentile)" if is_percentile else TITLES[self.over], "standoff": 8}
        return {"title": title, "range": [0, float(f"{self.end:.5g}")], "showgrid": False}

    def markers(self, over: str = "x") -> dict[str, Any]:
        """The percentile markers, laid `over` the Plotly axis of that name."""
        return marker_axis(self.curves.markers[self.over], over)

    def figure_dict(self, traces: list[Trace], layout: dict[str, Any], height: int = 340) -> dict[str, Any]:
        """One panel over this axis."""
        return styled(
            [*traces, placeholder()], {"xaxis": self.axis(), "xaxis2": self.markers()} | layout, height
        )

    def figure(self, traces: list[Trace], layout: dict[str, Any]) -> go.Figure:
        """`figure_dict` as a Plotly figure."""
        return go.Figure(self.figure_dict(traces, layout), _validate=False)


def marker_axis(places: ArrayLike, over: str = "x") -> dict[str, Any]:
    """A second axis whose grid lines are the percentile markers. Markers in one place share a label."""
    tied: dict[float, list[int]] = {}
    for percentile, place in zip(MARKERS, significant(places, 4), strict=True):
        tied.setdefault(place, []).append(percentile)
    return {
        "overlaying": over,
        "matches": over,
        "side": "top",
        "tickvals": list(tied),
        "ticktext": [f"{run[0]}%" if len(run) == 1 else f"{run[0]}–{run[-1]}%" for run in tied.values()],
        "tickfont": {"size": 10, "color": MUTED},
        "tickangle": 0,
        "griddash": "dash",
        "gridcolor": "#c3c9d2",
        "zeroline": False,
    }


def placeholder(xaxis: str = "x2", yaxis: str = "y") -> Trace:
    """An empty trace on the markers' axis, which Plotly draws only if a trace uses it."""
    return {"type": "scatter", "x": [None], "y": [None], "xaxis": xaxis, "yaxis": yaxis, "showlegend": False}


def panels(columns: Sequence[tuple[ScoreAxis, list[Panel]]]) -> go.Figure:
    """A column for each fit, with one panel above another on that fit's own score axis."""
    if not columns:
        raise InputError("Give at least one fit to draw.")
    house, width, n_panels = styled([], {})["layout"], 1 / len(columns), 2 * len(columns)
    traces: list[Trace] = []
    layout: dict[str, Any] = {"annotations": [], "margin": {"t": 50}}
    for column, (x, pair) in enumerate(columns):
        left = column * width + HALF_GUTTER * (column > 0)
        right = (column + 1) * width - HALF_GUTTER * (column < len(columns) - 1)
        for row, (lines, yaxis) in enumerate(pair):
            # Plotly numbers its axes from 2, and the first has no number. The markers' axes come last.
            number = 2 * column + row + 1
            own, marks = ("" if number == 1 else str(number)), str(number + n_panels)
            on_axes = {"xaxis": f"x{own}", "yaxis": f"y{own}"} | ({"showlegend": False} if number > 1 else {})
            traces += [*(line | on_axes for line in lines), placeholder(f"x{marks}", f"y{own}")]
            xaxis = house["xaxis"] | x.axis() | {"anchor": f"y{own}", "domain": [left, right]}
            layout[f"xaxis{own}"] = xaxis if row else xaxis | {"title": {"text": ""}}
            layout[f"xaxis{marks}"] = x.markers(f"x{own}") | {"anchor": f"y{own}", "showticklabels": not row}
            layout[f"yaxis{own}"] = house["yaxis"] | yaxis | {"anchor": f"x{own}", "domain": ROW_DOMAINS[row]}
        heading = {"text": METHOD_NAMES[x.curves.method], "x": (left + right) / 2, "y": 1, "yshift": 42}
        layout["annotations"].append(
            heading | {"xref": "paper", "yref": "paper", "xanchor": "center", "showarrow": False}
        )
    return assemble(traces, layout, height=580)
