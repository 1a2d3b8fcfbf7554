"""Figures of a simulation study: a panel for each design, against the number of people."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from foilscope.errors import InputError
from foilscope.plots.style import (
    HOUSE_AXIS,
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES_COLOURS,
    Properties,
    Trace,
    axis,
    axis_suffix,
    error_bars,
    figure,
    panel_heading,
    rounded,
    scatter,
)
from foilscope.studies import DESIGNS, MARGINAL, PRECISE, USABLE, Study

# Each measure's title, and the heights of its dotted lines: the paper's norms, and a slope without shrinkage.
_MEASURES = {"r_squared": ("r²", (USABLE, PRECISE)), "slope": ("Slope of estimate on truth", (1,))}
# The name, colour and dashes of each count of dimensions.
_COUNTS = {
    "kept": ("Kept", INK, "solid"),
    "usable": (f"r² ≥ {USABLE}", POSITIVE, "dash"),
    "precise": (f"r² ≥ {PRECISE}", SERIES_COLOURS[1], "dot"),
}
# The least share of fits that must have kept a dimension for it to be drawn. The median of fewer would speak
# only for the lucky ones.
_LEAST_SHARE_KEPT = 0.5
# The dimensions' symbols and colours. The palest part of the scale is left out, since it is lost on white.
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")
_COLOURS = sample_colorscale("Viridis", np.linspace(0, 0.88, 9))
# The space between two panels, as a share of the figure's width.
_GUTTER = 0.03


def study_recovery(study: Study, measure: str = "r_squared") -> go.Figure:
    """Draw how well each dimension's slopes were recovered, wherever half of the fits or more kept it.

    A point is the median of the fits, and its bar runs from their 10th to their 90th percentile.

    study    a result of `run_study`
    measure  "r_squared" of the estimated slopes with the true ones, or the "slope" of the first on the second
    """
    if measure not in _MEASURES:
        raise InputError(f'`measure` must be "r_squared" or "slope", not {measure!r}.')
    title, guide_heights = _MEASURES[measure]
    shown = study.by_dimension[study.by_dimension["share_kept"] >= _LEAST_SHARE_KEPT]
    lines = []
    for (design, method, dimension), rows in shown.groupby(["design", "method", "dimension"], sort=False):
        if method == MARGINAL:
            line = _line(rows, measure, "Marginal likelihood", NEGATIVE, "dash")
            # It comes last in the legend, after any dimension.
            line["legendrank"] = 99
        else:
            colour = _COLOURS[min(dimension, len(_COLOURS)) - 1]
            line = _line(rows, measure, f"Dimension {dimension}", colour, "solid")
            line["legendrank"] = int(dimension)
        line["marker"] = {"symbol": _SYMBOLS[(dimension - 1) % len(_SYMBOLS)]}
        lines.append((design, line))
    guides = [_guide(height) for height in guide_heights]
    return _panels(study, lines, yaxis=axis(title), shapes=guides)


def study_dimensions(study: Study) -> go.Figure:
    """Draw the mean number of dimensions kept, and of those that meet each of the paper's norms for r².

    study  a result of `run_study`
    """
    by_size = study.by_size[study.by_size["method"] != MARGINAL]
    lines = []
    for design, rows in by_size.groupby("design", sort=False):
        for column, (name, colour, dash) in _COUNTS.items():
            lines.append((design, _line(rows, column, name, colour, dash)))
    return _panels(study, lines, yaxis=axis("Dimensions", rangemode="tozero", dtick=1))


def _line(rows: pd.DataFrame, column: str, name: str, colour: str, dash: str) -> Trace:
    """Return a `column` against the number of people, with bars if the `rows` give its low and high ends."""
    line = scatter(
        "lines+markers",
        name=name,
        legendgroup=name,
        x=rows["people"].tolist(),
        y=rounded(rows[column], 3),
        line={"color": colour, "dash": dash, "width": 1.8},
        hovertemplate=name + "<br>%{x:,} people: %{y}<extra></extra>",
    )
    if f"{column}_low" in rows:
        line["error_y"] = error_bars(rows, column, colour, thickness=1, width=3)
    return line


def _guide(height: float) -> Properties:
    across = {"xref": "paper", "x0": 0, "x1": 1, "y0": height, "y1": height}
    return {"type": "line", "line": {"color": MUTED, "width": 1, "dash": "dot"}, **across}


def _panels(study: Study, lines: list[tuple[str, Trace]], **layout: Any) -> go.Figure:
    """Return a panel for each design, side by side on one vertical axis.

    lines   each line, after the name of the design in whose panel it goes
    layout  Plotly's further layout properties
    """
    designs = list(study.by_size["design"].unique())
    stride = (1 + _GUTTER) / len(designs)
    headings = []
    for panel, design in enumerate(designs):
        left = panel * stride
        right = min((panel + 1) * stride - _GUTTER, 1)
        layout[f"xaxis{axis_suffix(panel)}"] = _people_axis(study.plan.sizes) | {"domain": [left, right]}
        n_dims, gamma = DESIGNS[design]
        heading = f"{n_dims} dimensions, γ = {gamma}" if n_dims > 1 else "1 dimension"
        headings.append(panel_heading(heading, left, right, yanchor="bottom"))

    traces = []
    in_legend = set()
    for design, line in lines:
        # Lines of one name share an entry in the legend.
        is_first = line["name"] not in in_legend
        in_legend.add(line["name"])
        panel = designs.index(design)
        traces.append(line | {"xaxis": f"x{axis_suffix(panel)}", "showlegend": is_first})
    return figure(traces, height=400, annotations=headings, showlegend=True, **layout)


def _people_axis(sizes: tuple[int, ...]) -> Properties:
    """Return a log axis with a tick at each of the study's sample `sizes`."""
    labels = [f"{size / 1000:g}k" if size >= 1000 else str(size) for size in sizes]
    # Plotly takes the ends of a log axis as powers of ten.
    extent = [np.log10(sizes[0]) - 0.15, np.log10(sizes[-1]) + 0.15]
    return HOUSE_AXIS | axis("People", type="log", range=extent, tickvals=sizes, ticktext=labels, anchor="y")
