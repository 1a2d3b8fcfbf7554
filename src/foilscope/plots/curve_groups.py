"""Figures of groups' scores: the populations on the common scale, and the total score by occasion."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from foilscope.curves import EVERYONE, Curves
from foilscope.errors import InputError
from foilscope.gains import Gains
from foilscope.plots.curve_axes import significant
from foilscope.plots.style import GRID, INK, MUTED, POSITIVE, SERIES_COLOURS, Trace, assemble, distinct, plain


def populations(curves: Curves) -> go.Figure:
    """Each population's mean with its 95% interval, on a bar of one standard deviation either way.

    curves  a result of `fit_curves`
    """
    table = curves.populations
    if table.empty:
        raise InputError("There are no populations to draw. The cycle fits none.")
    places = list(range(len(table)))
    names = [plain(name) for name in distinct([_everyone(label) for label in table.index], 18)]
    spreads = {
        "type": "bar",
        "orientation": "h",
        "y": places,
        "x": significant(2 * table["sd"]),
        "base": significant(table["mean"] - table["sd"]),
        "width": 0.5,
        "marker": {"color": GRID},
        "hoverinfo": "skip",
    }
    means = {
        "type": "scatter",
        "mode": "markers",
        "y": places,
        "x": significant(table["mean"]),
        "error_x": _errors(table, POSITIVE),
        "marker": {"color": POSITIVE, "size": 9},
        "hovertext": names,
        "hovertemplate": "%{hovertext}: %{x:.2f}<extra></extra>",
    }
    layout = {
        "xaxis": {
            "title": {"text": "Common scale (standard deviations)"},
            "zeroline": True,
            "zerolinecolor": MUTED,
        },
        "yaxis": {
            "tickvals": places,
            "ticktext": names,
            "range": [len(table) - 0.4, -0.6],
            "showgrid": False,
        },
        "showlegend": False,
        "margin": {"t": 10},
    }
    return assemble([spreads, means], layout, height=90 + 32 * len(table))


def score_means(gains: Gains) -> go.Figure:
    """The mean total score on each occasion with its 95% interval, for everyone and the first groups.

    gains  the `gains` of an analysis with occasions
    """
    groups = list(gains.means["group"].unique())[: len(SERIES_COLOURS) + 1]
    names, traces = distinct([_everyone(group) for group in groups], 18), list[Trace]()
    for place, (group, colour) in enumerate(zip(groups, (INK, *SERIES_COLOURS), strict=False)):
        rows = gains.means[gains.means["group"] == group]
        aside = 0.03 * (place - (len(groups) - 1) / 2)  # So that the intervals do not hide each other.
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": plain(names[place]),
                "x": [gains.occasions.index(occasion) + aside for occasion in rows["occasion"]],
                "y": significant(rows["mean"], 4),
                "error_y": _errors(rows, colour),
                "line": {"color": colour, "width": 3 if group == EVERYONE else 1.5},
                "hovertemplate": "%{y:.2f}",
            }
        )
    ticks = [plain(label) for label in distinct(gains.occasions, 14)]
    layout = {
        "xaxis": {
            "tickvals": list(range(len(ticks))),
            "ticktext": ticks,
            "range": [-0.4, len(ticks) - 0.6],
            "showgrid": False,
        },
        "yaxis": {"title": {"text": "Mean total score"}},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "showlegend": len(groups) > 1,
    }
    return assemble(traces, layout)


def _everyone(label: str) -> str:
    return "Everyone" if label == EVERYONE else label


def _errors(rows: pd.DataFrame, colour: str) -> dict[str, Any]:
    return {"array": significant((rows["mean_high"] - rows["mean"]).fillna(0)), "color": colour, "width": 0}
