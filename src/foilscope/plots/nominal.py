"""Figures of the multidimensional nominal model."""

import numpy as np
import plotly.graph_objects as go

from foilscope.arrays import Ints
from foilscope.errors import InputError
from foilscope.nominal import Nominal
from foilscope.notes import listing
from foilscope.plots.style import (
    GRID,
    MUTED,
    NEGATIVE,
    POSITIVE,
    Trace,
    assemble,
    figure,
    item_label,
    plain,
    short,
)
from foilscope.responses import Item

_ITEMS_A_BAND = 50
_ROW_PIXELS = 20
_LARGEST_DOT = 17
_MOST_OPTIONS_WITH_TEXT = 400
_LONGEST_ROW_LABEL = 7


def dot_grid(nominal: Nominal, dimension: str | int = 0) -> go.Figure:
    """One slope vector as items by options: a dot's area is the slope's size, its colour and shape the sign.

    All grids of a fit share one scale, so that weak vectors look weak. Its largest dot stands for the fit's
    largest slope, or for 1 if that is more.
    """
    slopes = nominal.slopes
    names = list(slopes.columns)
    if dimension not in [*names, *range(len(names))]:
        raise InputError(f"There is no dimension {dimension}. The fit has: {listing(names) or 'none'}.")
    values = slopes[dimension if isinstance(dimension, str) else names[dimension]].to_numpy()
    items, n_options = nominal.responses.items, nominal.responses.n_options
    n_bands = -(-len(items) // _ITEMS_A_BAND)
    width = -(-len(items) // n_bands)
    band, column = np.divmod(np.repeat(np.arange(len(items)), n_options), width)
    row_labels, row = _rows(items)
    largest = max(np.abs(slopes.to_numpy()).max(), 1)
    sizes = _LARGEST_DOT * np.sqrt(np.abs(values) / largest)
    hover = np.array(_hover_texts(items), dtype=object)
    chosen, is_key = np.concatenate(nominal.responses.counts) > 0, np.concatenate([i.is_key for i in items])

    kinds = {
        "Positive": (chosen & (values > 0), {"color": POSITIVE}, sizes),
        "Negative": (chosen & (values < 0), {"color": NEGATIVE, "symbol": "diamond"}, 0.89 * sizes),
        "Key": (is_key, {"color": "#aab2bd", "symbol": "square-open"}, np.full(len(values), 15)),
    }
    traces = []
    for b in range(n_bands):
        for name, (shown, marker, size) in kinds.items():
            if not (at := shown & (band == b)).any():
                continue
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "name": name,
                    "legendgroup": name,
                    "showlegend": False,
                    "xaxis": f"x{_suffix(b)}",
                    "yaxis": f"y{_suffix(b)}",
                    "x": column[at].tolist(),
                    "y": row[at].tolist(),
                    "text": hover[at].tolist(),
                    "customdata": values[at].round(2).tolist(),
                    "hovertemplate": "%{text}<br>slope %{customdata}<extra></extra>",
                    "marker": {
                        **marker,
                        "size": size[at].round(1).tolist(),
                        "opacity": 1,
                        "line": {"width": int(name == "Key")},
                    },
                }
            )
    return assemble([*traces, *_legend(kinds, largest)], *_bands(items, row_labels, n_bands, width))


def dimension_strength(nominal: Nominal) -> go.Figure:
    """The root mean square slope of each dimension."""
    strength = nominal.strength
    fig = figure(height=280, x_title="Dimension", y_title="Typical slope (RMS)")
    fig.add_bar(
        x=list(strength.index),
        y=strength["slope_rms"].round(3).tolist(),
        text=[f"{share:.0%}" for share in strength["share"]],
        textposition="outside",
        cliponaxis=False,
        width=0.6,
        marker_color=POSITIVE,
        hovertemplate="%{x}: %{y}, or %{text} of all squared slopes<extra></extra>",
    )
    return fig.update_xaxes(range=[-0.6, max(len(strength), 5) - 0.4], showgrid=False)


def _rows(items: tuple[Item, ...]) -> tuple[list[str], Ints]:
    """The rows' labels, and each option's row. Options in words go by their place in the item."""
    labels = {label for item in items for label in item.options}
    most = max(len(item.options) for item in items)
    if len(labels) <= 2 * most and max(map(len, labels)) <= _LONGEST_ROW_LABEL:
        longest = max((item.options for item in items), key=len)
        rows = list(longest) if len(labels) == most else sorted(labels, key=lambda label: (len(label), label))
        return rows, np.array([rows.index(label) for item in items for label in item.options])
    places = np.concatenate([np.arange(len(item.options)) for item in items])
    return [_ordinal(place + 1) for place in range(most)], places


def _ordinal(number: int) -> str:
    endings = {} if 10 <= number % 100 < 20 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def _legend(kinds: dict[str, tuple], largest: float) -> list[Trace]:
    """Traces without points: one for each kind of mark, and two round slopes at their size."""
    marks = {name: marker | {"size": 10} for name, (shown, marker, _) in kinds.items() if shown.any()}
    for slope in (0.25, 1.0) if largest < 2 else (0.5, 2.0):
        marks[f"{slope:g}"] = {"color": MUTED, "size": round(_LARGEST_DOT * np.sqrt(slope / largest), 1)}
    empty = {"type": "scatter", "mode": "markers", "x": [None], "y": [None]}
    return [empty | {"name": name, "legendgroup": name, "marker": marker} for name, marker in marks.items()]


def _hover_texts(items: tuple[Item, ...]) -> list[str]:
    brief = sum(len(item.options) for item in items) > _MOST_OPTIONS_WITH_TEXT
    return [
        plain(f"{item_label(item, 24)}: {short(label, 24)}")
        if brief
        else plain(f"{item_label(item, 60)}: {short(f'{label} {item.text(label)}', 160)}", 50)
        for item in items
        for label in item.options
    ]


def _bands(items: tuple[Item, ...], rows: list[str], n_bands: int, width: int) -> tuple[dict, int]:
    """The layout and height of axes for the items, wrapped into bands of equal width."""
    names = [item_label(item, 12) for item in items]
    label_pixels, grid_pixels = 14 + 7 * max(map(len, names)), _ROW_PIXELS * len(rows)
    inner = n_bands * (grid_pixels + label_pixels) - label_pixels

    axis = {
        "gridcolor": GRID,
        "zeroline": False,
        "fixedrange": True,
        "automargin": False,
        "showline": False,
        "tickfont": {"size": 11, "color": MUTED},
    }
    axes = {}
    for b in range(n_bands):
        top = 1 - b * (grid_pixels + label_pixels) / inner
        shown = [plain(name) for name in names[b * width : (b + 1) * width]]
        axes[f"xaxis{_suffix(b)}"] = axis | {
            "anchor": f"y{_suffix(b)}",
            "range": [-0.6, width - 0.4],
            "tickvals": list(range(len(shown))),
            "ticktext": shown,
            "tickangle": -90,
        }
        axes[f"yaxis{_suffix(b)}"] = axis | {
            "anchor": f"x{_suffix(b)}",
            "domain": [max(top - grid_pixels / inner, 0), top],
            "range": [len(rows) - 0.5, -0.5],
            "tickvals": list(range(len(rows))),
            "ticktext": [plain(label) for label in rows],
        }
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    margin = {"l": 14 + 7 * max(map(len, rows)), "t": 34, "b": label_pixels}
    return axes | {"margin": margin, "legend": legend}, inner + label_pixels + 34


def _suffix(band: int) -> str:
    return str(band + 1) if band else ""
