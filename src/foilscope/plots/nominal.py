"""Figures of the multidimensional nominal model."""

import math
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from foilscope.arrays import Floats, Indices, Mask
from foilscope.errors import InputError
from foilscope.nominal import Nominal
from foilscope.notes import listing
from foilscope.plots.style import (
    GRID,
    LEGEND_ON_TOP,
    MUTED,
    NEGATIVE,
    POSITIVE,
    Properties,
    Trace,
    axis,
    axis_suffix,
    bars,
    figure,
    item_label,
    named_ticks,
    plain,
    rounded,
    scatter,
    short,
)
from foilscope.responses import Item

# The most items side by side. A longer test is wrapped into bands of equal width, one below the other.
_MOST_ITEMS_PER_BAND = 50
# Sizes in pixels: a row of the grid, the largest dot, the square around a key, and the space for the legend.
_ROW_HEIGHT = 20
_LARGEST_DOT = 17
_KEY_SQUARE = 15
_LEGEND_HEIGHT = 34
# The size at which Plotly's diamond has about the area of its circle of size 1.
_DIAMOND_SIZE = 0.89
# The most characters in an option's label for it to name a row. Longer labels are words.
_LONGEST_ROW_LABEL = 7
# The most options in a test whose wording goes into the hover texts. Each grid of a report repeats them.
_MOST_OPTIONS_WITH_TEXT = 400


class _Marks(NamedTuple):
    """One kind of mark in the grid.

    name      its entry in the legend
    marker    its colour and symbol
    is_drawn  (options,) which of the test's options have it
    sizes     (options,) in pixels
    outline   the width of its outline, in pixels
    """

    name: str
    marker: Properties
    is_drawn: Mask
    sizes: Floats
    outline: int = 0


def dot_grid(nominal: Nominal, dimension: str | int = 0) -> go.Figure:
    """Draw one dimension's slopes as a grid with a column for each item and a row for each option.

    A dot's area is the slope's size, its colour and shape give the sign, and a square marks the key. All
    grids of a fit share one scale, so that weak dimensions look weak. Its largest dot stands for the fit's
    largest slope, or for 1 if that is more.

    nominal    a result of `fit_nominal`, or of its `rotate`
    dimension  a dimension's name, or its position from 0
    """
    slopes = _slopes_of(nominal, dimension)
    largest_slope = max(np.abs(nominal.slopes.to_numpy()).max(), 1)
    kinds = _kinds_of_marks(nominal, slopes, largest_slope)

    items = nominal.responses.items
    n_bands = math.ceil(len(items) / _MOST_ITEMS_PER_BAND)
    band_width = math.ceil(len(items) / n_bands)
    item_of = np.repeat(np.arange(len(items)), nominal.responses.n_options)
    band_of, column_of = np.divmod(item_of, band_width)
    row_labels, row_of = _option_rows(items)
    hover_texts = np.array(_hover_texts(items), dtype=object)

    traces = []
    for band in range(n_bands):
        for kind in kinds:
            drawn = kind.is_drawn & (band_of == band)
            if not drawn.any():
                continue
            sizes = rounded(kind.sizes[drawn], 1)
            marks = scatter(
                "markers",
                name=kind.name,
                legendgroup=kind.name,
                showlegend=False,
                xaxis=f"x{axis_suffix(band)}",
                yaxis=f"y{axis_suffix(band)}",
                x=column_of[drawn].tolist(),
                y=row_of[drawn].tolist(),
                marker=kind.marker | {"size": sizes, "opacity": 1, "line": {"width": kind.outline}},
                text=hover_texts[drawn].tolist(),
                customdata=rounded(slopes[drawn], 2),
                hovertemplate="%{text}<br>slope %{customdata}<extra></extra>",
            )
            traces.append(marks)
    traces += _legend(kinds, largest_slope)
    return figure(traces, **_grid_layout(items, row_labels, n_bands, band_width))


def _slopes_of(nominal: Nominal, dimension: str | int) -> Floats:
    """Return the slopes (options,) on the `dimension` with this name or position."""
    names = list(nominal.slopes.columns)
    if dimension not in [*names, *range(len(names))]:
        raise InputError(f"There is no dimension {dimension}. The fit has: {listing(names) or 'none'}.")
    name = dimension if isinstance(dimension, str) else names[dimension]
    return nominal.slopes[name].to_numpy()


def _kinds_of_marks(nominal: Nominal, slopes: Floats, largest_slope: float) -> list[_Marks]:
    """Return the marks of positive slopes, negative slopes and keys. An unchosen option has no dot."""
    was_chosen = np.concatenate(nominal.responses.counts) > 0
    is_key = np.concatenate([item.is_key for item in nominal.responses.items])
    sizes = _dot_size(slopes, largest_slope)
    circle = {"color": POSITIVE}
    diamond = {"color": NEGATIVE, "symbol": "diamond"}
    square = {"color": "#aab2bd", "symbol": "square-open"}
    return [
        _Marks("Positive", circle, was_chosen & (slopes > 0), sizes),
        _Marks("Negative", diamond, was_chosen & (slopes < 0), _DIAMOND_SIZE * sizes),
        _Marks("Key", square, is_key, np.full(len(slopes), _KEY_SQUARE), outline=1),
    ]


def _dot_size(slopes: Floats | float, largest_slope: float) -> Floats:
    return _LARGEST_DOT * np.sqrt(np.abs(slopes) / largest_slope)


def _option_rows(items: tuple[Item, ...]) -> tuple[list[str], Indices]:
    """Return the rows' labels, and the row of each of the test's options.

    Where the items share a few short labels, such as A to E, each label has a row. Options in words go by
    their position in the item.
    """
    options = [label for item in items for label in item.options]
    labels = set(options)
    fullest_item = max((item.options for item in items), key=len)
    are_few = len(labels) <= 2 * len(fullest_item)
    are_short = max(map(len, labels)) <= _LONGEST_ROW_LABEL
    if not (are_few and are_short):
        ordinals = [_ordinal(number) for number in range(1, len(fullest_item) + 1)]
        return ordinals, np.concatenate([np.arange(len(item.options)) for item in items])

    if len(labels) == len(fullest_item):
        rows = list(fullest_item)
    else:
        # No one item gives the order. Sorting by length first puts 9 before 10.
        rows = sorted(labels, key=lambda label: (len(label), label))
    return rows, np.array([rows.index(label) for label in options])


def _ordinal(number: int) -> str:
    """Return "1st", "2nd" and so on."""
    if 10 <= number % 100 < 20:
        return f"{number}th"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _hover_texts(items: tuple[Item, ...]) -> list[str]:
    """Return what names each of the test's options, with its wording unless the test is long."""
    is_long = sum(len(item.options) for item in items) > _MOST_OPTIONS_WITH_TEXT
    texts = []
    for item in items:
        for label in item.options:
            if is_long:
                texts.append(plain(f"{item_label(item, 24)}: {short(label, 24)}"))
            else:
                wording = short(f"{label} {item.text(label)}", 160)
                texts.append(plain(f"{item_label(item, 60)}: {wording}", width=50))
    return texts


def _legend(kinds: list[_Marks], largest_slope: float) -> list[Trace]:
    """Return the legend as traces without points: each kind of mark, and two round slopes at their size."""
    markers = {kind.name: kind.marker | {"size": 10} for kind in kinds if kind.is_drawn.any()}
    round_slopes = (0.25, 1.0) if largest_slope < 2 else (0.5, 2.0)
    for slope in round_slopes:
        size = float(_dot_size(slope, largest_slope))
        markers[f"{slope:g}"] = {"color": MUTED, "size": round(size, 1)}
    return [
        scatter("markers", name=name, legendgroup=name, x=[None], y=[None], marker=marker)
        for name, marker in markers.items()
    ]


def _grid_layout(items: tuple[Item, ...], row_labels: list[str], n_bands: int, band_width: int) -> Properties:
    """Return the layout of the bands, each a grid above its items' names.

    It is worked out in pixels, so that a dot has the same room in every figure.
    """
    names = [item_label(item, 12) for item in items]
    names_height = _text_pixels(names)
    grid_height = _ROW_HEIGHT * len(row_labels)
    band_height = grid_height + names_height
    # The last band's names lie in the bottom margin.
    plot_height = n_bands * band_height - names_height
    layout: Properties = {
        "height": _LEGEND_HEIGHT + plot_height + names_height,
        "margin": {"l": _text_pixels(row_labels), "t": _LEGEND_HEIGHT, "b": names_height},
        "legend": LEGEND_ON_TOP,
    }

    fixed_axis = {
        "gridcolor": GRID,
        "zeroline": False,
        "fixedrange": True,
        "automargin": False,
        "showline": False,
        "tickfont": {"size": 11, "color": MUTED},
    }
    for band in range(n_bands):
        suffix = axis_suffix(band)
        band_names = names[band * band_width : (band + 1) * band_width]
        top = 1 - band * band_height / plot_height
        bottom = max(top - grid_height / plot_height, 0)
        layout[f"xaxis{suffix}"] = {
            **fixed_axis,
            **named_ticks([plain(name) for name in band_names]),
            "anchor": f"y{suffix}",
            "range": [-0.6, band_width - 0.4],
            "tickangle": -90,
        }
        layout[f"yaxis{suffix}"] = {
            **fixed_axis,
            **named_ticks([plain(label) for label in row_labels]),
            "anchor": f"x{suffix}",
            "domain": [bottom, top],
            "range": [len(row_labels) - 0.5, -0.5],
        }
    return layout


def _text_pixels(labels: list[str]) -> int:
    """Return the room that the longest of these tick `labels` needs, at about 7 pixels a character."""
    return 14 + 7 * max(map(len, labels))


def dimension_strength(nominal: Nominal) -> go.Figure:
    """Draw a bar for each dimension's root mean square slope, labelled with its share of all squared slopes.

    nominal  a result of `fit_nominal`, or of its `rotate`
    """
    strength = nominal.strength
    trace = bars(
        x=list(strength.index),
        y=rounded(strength["slope_rms"], 3),
        width=0.6,
        marker={"color": POSITIVE},
        text=[f"{share:.0%}" for share in strength["share"]],
        textposition="outside",
        cliponaxis=False,
        hovertemplate="%{x}: %{y}, or %{text} of all squared slopes<extra></extra>",
    )
    # There is room for five bars at least, so that one or two do not fill the width.
    n_slots = max(len(strength), 5)
    return figure(
        [trace],
        height=280,
        xaxis=axis("Dimension", range=[-0.6, n_slots - 0.4], showgrid=False),
        yaxis=axis("Typical slope (RMS)"),
    )
