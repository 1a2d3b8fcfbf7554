"""Figures of a simulation study: a panel per design, against the number of people."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from foilscope.errors import InputError
from foilscope.plots.style import INK, MUTED, NEGATIVE, POSITIVE, SERIES_COLOURS, figure
from foilscope.studies import DESIGNS, MARGINAL, PRECISE, USABLE, Study

_MEASURES = {"r_squared": ("r²", (USABLE, PRECISE)), "slope": ("Slope of estimate on truth", (1,))}
_COUNTS = {
    "kept": ("Kept", INK, "solid"),
    "usable": (f"r² ≥ {USABLE}", POSITIVE, "dash"),
    "precise": (f"r² ≥ {PRECISE}", SERIES_COLOURS[1], "dot"),
}
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")
_COLOURS = sample_colorscale("Viridis", np.linspace(0, 0.88, 9))
_GAP = 0.03


def study_recovery(study: Study, measure: str = "r_squared") -> go.Figure:
    """Median `r_squared` or `slope` of each dimension, wherever half of the fits or more kept it."""
    if measure not in _MEASURES:
        raise InputError(f'`measure` must be "r_squared" or "slope", not {measure!r}.')
    title, guides = _MEASURES[measure]
    chart, axes = _panels(study, title)
    shown = study.by_dimension.query("share_kept >= 0.5")
    for (design, method, dimension), rows in shown.groupby(["design", "method", "dimension"], sort=False):
        name, colour, dash = f"Dimension {dimension}", _COLOURS[min(dimension, 9) - 1], "solid"
        if method == MARGINAL:
            name, colour, dash = "Marginal likelihood", NEGATIVE, "dash"
        line = _line(rows, measure, name, colour, dash)
        line.update(marker_symbol=_SYMBOLS[(dimension - 1) % len(_SYMBOLS)], xaxis=axes[design])
        _add(chart, line.update(legendrank=99 if method == MARGINAL else dimension))
    for guide in guides:
        across = {"xref": "paper", "x0": 0, "x1": 1, "y0": guide, "y1": guide}
        chart.add_shape(type="line", line={"color": MUTED, "width": 1, "dash": "dot"}, **across)
    return chart


def study_dimensions(study: Study) -> go.Figure:
    """The mean number of dimensions kept, and of those that meet each of the paper's norms for r squared."""
    chart, axes = _panels(study, "Dimensions")
    for design, rows in study.by_size[study.by_size["method"] != MARGINAL].groupby("design", sort=False):
        for column, style in _COUNTS.items():
            _add(chart, _line(rows, column, *style).update(xaxis=axes[design]))
    return chart.update_yaxes(rangemode="tozero", dtick=1)


def _panels(study: Study, y_title: str) -> tuple[go.Figure, dict[str, str]]:
    """An empty figure whose panels share the vertical axis, and each design's horizontal axis."""
    chart = figure(height=400, x_title="People", y_title=y_title)
    designs, sizes = study.by_size["design"].unique(), study.plan.sizes
    labels = [f"{size / 1000:g}k" if size >= 1000 else str(size) for size in sizes]
    span = [np.log10(sizes[0]) - 0.15, np.log10(sizes[-1]) + 0.15]
    axis = chart.layout.xaxis.to_plotly_json()
    axis |= {"type": "log", "range": span, "tickvals": sizes, "ticktext": labels, "anchor": "y"}
    width, axes = (1 + _GAP) / len(designs), {}
    for place, design in enumerate(designs):
        left, right = place * width, min((place + 1) * width - _GAP, 1)
        chart.layout[f"xaxis{place + 1}"] = axis | {"domain": [left, right]}
        axes[design] = f"x{place + 1}"
        n_dims, gamma = DESIGNS[design]
        heading = f"{n_dims} dimensions, γ = {gamma}" if n_dims > 1 else "1 dimension"
        above = {"xref": "paper", "yref": "paper", "y": 1, "xanchor": "center", "yanchor": "bottom"}
        chart.add_annotation(text=heading, x=(left + right) / 2, showarrow=False, **above)
    return chart.update_layout(showlegend=True), axes


def _line(rows: pd.DataFrame, column: str, name: str, colour: str, dash: str) -> go.Scatter:
    values = rows[column]
    line = go.Scatter(
        x=rows["people"].tolist(),
        y=values.round(3).tolist(),
        name=name,
        legendgroup=name,
        mode="lines+markers",
        line={"color": colour, "dash": dash, "width": 1.8},
        hovertemplate=f"{name}<br>%{{x:,}} people: %{{y}}<extra></extra>",
    )
    if f"{column}_low" in rows:
        line.error_y = {
            "array": (rows[f"{column}_high"] - values).clip(0).round(3).tolist(),
            "arrayminus": (values - rows[f"{column}_low"]).clip(0).round(3).tolist(),
            "thickness": 1,
            "width": 3,
        }
    return line


def _add(chart: go.Figure, line: go.Scatter) -> None:
    """Lines of one name share an entry in the legend."""
    chart.add_trace(line.update(showlegend=all(trace.name != line.name for trace in chart.data)))
