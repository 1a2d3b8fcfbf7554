"""The pieces that all figures are built from: colours, labels, traces, axes and the house style.

A figure is put together as plain dicts in Plotly's schema, and `figure` wraps them at the end. Any text
that comes from a user must pass through `plain`, since Plotly would read it as markup.
"""

import math
import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from foilscope.groups import EVERYONE
from foilscope.responses import Item

# One series of a figure, as Plotly takes it.
Trace = dict[str, Any]
# Any other part of a figure, such as an axis, a line's style or the whole layout.
Properties = dict[str, Any]

INK = "#1c2430"
MUTED = "#5b6675"
GRID = "#e6e9ee"
POSITIVE = "#0072b2"
NEGATIVE = "#c8401b"
# After Okabe and Ito, for colour-blind readers. Blue is kept for keys, and dashes repeat the distinction.
KEY_COLOUR = POSITIVE
SERIES_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7a7a00", "#333333")
SERIES_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")

MAIN_LINE: Properties = {"color": POSITIVE, "width": 2.5}
LEGEND_ON_TOP: Properties = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
# What every axis has unless it says otherwise, and what an axis adds to mark its zero.
HOUSE_AXIS: Properties = {"gridcolor": GRID, "zeroline": False, "linecolor": MUTED, "automargin": True}
ZERO_LINE: Properties = {"zeroline": True, "zerolinecolor": MUTED}


def figure(traces: list[Trace], **layout: Any) -> go.Figure:
    """Return a Plotly figure in the house style, from the arguments of `figure_data`."""
    return as_figure(figure_data(traces, **layout))


def as_figure(data: Properties) -> go.Figure:
    """Wrap a figure's plain `data` unchecked, since Plotly's checks of a report would outlast the fits."""
    wrapped = go.Figure(data, _validate=False)
    # A user's later changes must be checked. The same checks turn shorthand such as title="Text" into the
    # form that is drawn, so without them it would be lost in silence.
    for part in (wrapped, wrapped.layout, *wrapped.data):
        part._validate = True
    return wrapped


def figure_data(traces: list[Trace], **layout: Any) -> Properties:
    """Return a figure in the house style, as plain data.

    traces  its series, from the back to the front
    layout  Plotly's layout properties. A dict, such as `xaxis` or `margin`, is added to the house style's
    """
    styled: Properties = {
        "template": {},
        "height": 340,
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "margin": {"l": 10, "r": 18, "t": 30, "b": 10},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hoverlabel": {"align": "left"},
        "xaxis": dict(HOUSE_AXIS),
        "yaxis": dict(HOUSE_AXIS),
    }
    for name, value in layout.items():
        if isinstance(value, dict):
            value = styled.get(name, {}) | value
        styled[name] = value
    return {"data": traces, "layout": styled}


def scatter(mode: str, **properties: Any) -> Trace:
    """Return a trace of "lines", "markers" or both, as `mode` says, with Plotly's further `properties`."""
    return {"type": "scatter", "mode": mode, **properties}


def bars(**properties: Any) -> Trace:
    """Return a trace of bars with Plotly's `properties`."""
    return {"type": "bar", **properties}


def error_bars(rows: pd.DataFrame, column: str, colour: str, **properties: Any) -> Properties:
    """Return the bars of the intervals that `rows` holds in COLUMN_low and COLUMN_high.

    They have this `colour` and no caps, unless Plotly's further `properties` say otherwise.
    """
    above = rows[f"{column}_high"] - rows[column]
    below = rows[column] - rows[f"{column}_low"]
    return {"array": rounded(above), "arrayminus": rounded(below), "color": colour, "width": 0, **properties}


def series_line(number: int) -> Properties:
    """Return the colour and dashes of the series with this `number`, from 0."""
    colour = SERIES_COLOURS[number % len(SERIES_COLOURS)]
    dash = SERIES_DASHES[number % len(SERIES_DASHES)]
    return {"color": colour, "dash": dash}


def translucent(colour: str, opacity: float = 0.13) -> str:
    """Return a `colour` such as "#0072b2" with this `opacity`, by default that of a shaded area."""
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def axis(title: str, **properties: Any) -> Properties:
    """Return an axis with this `title` and Plotly's further `properties`."""
    return {"title": {"text": title, "standoff": 8}, **properties}


def named_ticks(labels: Sequence[str], step: int = 1) -> Properties:
    """Return the ticks of an axis on which the `labels` stand at 0, 1, ...; every `step`-th is shown.

    Plotly's own axis of categories would merge labels that have been cut to the same text.
    """
    positions = list(range(0, len(labels), step))
    return {"tickvals": positions, "ticktext": [labels[position] for position in positions]}


def item_axis(labels: Sequence[str], most_ticks: int) -> Properties:
    """Return a horizontal axis of items at 0, 1, ..., which shows at most `most_ticks` of their `labels`."""
    step = math.ceil(max(len(labels), 1) / most_ticks)
    return {
        **named_ticks(labels, step),
        "range": [-0.6, len(labels) - 0.4],
        "tickfont": {"size": 10},
        "tickangle": -90,
        "showgrid": False,
    }


def axis_suffix(panel: int) -> str:
    """Return what follows "x" or "xaxis" for a `panel` counted from 0. Plotly has x, x2, x3 and so on."""
    return str(panel + 1) if panel else ""


def panel_heading(text: str, left: float, right: float, **properties: Any) -> Properties:
    """Return the annotation that centres `text` above a panel, between shares of the figure's width."""
    position = {"xref": "paper", "yref": "paper", "x": (left + right) / 2, "y": 1, "xanchor": "center"}
    return {"text": text, "showarrow": False, **position, **properties}


def significant(values: ArrayLike, digits: int = 3) -> list[float]:
    """Return the `values` to so many significant `digits`, which keeps a figure's data short."""
    return [float(f"{value:.{digits}g}") for value in np.asarray(values, dtype=float).tolist()]


def rounded(values: ArrayLike, decimals: int = 4) -> list[float]:
    """Return the `values` to so many `decimals`, for figures whose scale is known."""
    return np.round(np.asarray(values), decimals).tolist()


def plain(text: object, width: int = 0) -> str:
    """Return `text` so that Plotly shows it as typed, and reads no markup, TeX or template field in it.

    With a `width`, it is wrapped into lines of at most that many characters.
    """
    lines = textwrap.wrap(str(text), width) if width else [str(text)]
    escaped = "<br>".join(escape(line, quote=False) for line in lines)
    return escaped.replace("$", "&#36;").replace("%{", "&#37;{")


def short(text: str, most: int) -> str:
    """Return at most `most` characters of `text`, ending in an ellipsis if any were cut."""
    return text if len(text) <= most else text[: most - 1] + "…"


def distinct(labels: Sequence[str], most: int) -> list[str]:
    """Cut the `labels` to `most` characters. Any that would then be alike lose their common start."""
    shortened = [short(label, most) for label in labels]
    positions_by_text = defaultdict(list)
    for position, text in enumerate(shortened):
        positions_by_text[text].append(position)

    for positions in positions_by_text.values():
        alike = [labels[position] for position in positions]
        if len(set(alike)) == 1:
            continue
        common = os.path.commonprefix(alike)  # noqa: RUF071
        # Start at a whole word, unless that word is so long that it would hide the difference.
        last_word = common.rfind(" ") + 1
        start = max(last_word, len(common) - most // 2, 1)
        endings = distinct([label[start:] for label in alike], most - 1)
        for position, ending in zip(positions, endings, strict=True):
            shortened[position] = f"…{ending}"
    return shortened


def plain_labels(labels: Sequence[str], most: int) -> list[str]:
    """Return the `labels` ready to show: cut to `most` characters, told apart, and escaped."""
    return [plain(label) for label in distinct(labels, most)]


def item_label(item: Item, most: int = 40) -> str:
    """Return what a teacher calls an `item`, in at most `most` characters.

    That is its name, or its place in the test where the name is a course system's id or a whole stem.
    """
    if item.number or item.name.isdecimal():
        noun = "Item" if item.weights else "Question"
        return f"{noun} {item.number or item.name}"
    return short(item.name, most)


def group_label(group: str) -> str:
    """Return what a figure calls a `group` of the tables."""
    return "Everyone" if group == EVERYONE else group
