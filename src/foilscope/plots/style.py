"""The look that all figures share, and the escaping that keeps users' text as text."""

import os
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

from foilscope.responses import Item

Trace = dict[str, Any]

INK = "#1c2430"
MUTED = "#5b6675"
GRID = "#e6e9ee"
POSITIVE = "#0072b2"
NEGATIVE = "#c8401b"
# After Okabe and Ito, for colour-blind readers. Blue is kept for keys and dashes repeat the distinction.
KEY_COLOUR = POSITIVE
SERIES_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7a7a00", "#333333")
SERIES_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


def short(text: str, most: int) -> str:
    """At most `most` characters, ending in an ellipsis if any were cut."""
    return text if len(text) <= most else text[: most - 1] + "…"


def distinct(labels: Sequence[str], most: int) -> list[str]:
    """Labels cut to `most` characters. Those that would come out alike lose their common start instead."""
    cut = [short(label, most) for label in labels]
    for text in {text for text in cut if cut.count(text) > 1}:
        places = [place for place, other in enumerate(cut) if other == text]
        alike = [labels[place] for place in places]
        if len(set(alike)) > 1:
            common = os.path.commonprefix(alike)  # noqa: RUF071
            # Start at a whole word, unless that word is so long that it would hide the difference.
            start = max(common.rfind(" ") + 1, len(common) - most // 2, 1)
            endings = distinct([label[start:] for label in alike], most - 1)
            for place, rest in zip(places, endings, strict=True):
                cut[place] = f"…{rest}"
    return cut


def item_label(item: Item, most: int = 40) -> str:
    """What a teacher calls an item, in at most `most` characters.

    That is its name, or its place in the test where the name is a course system's id or a whole stem.
    """
    if item.number or item.name.isdecimal():
        return f"{'Item' if item.weights else 'Question'} {item.number or item.name}"
    return short(item.name, most)


def plain(text: object, width: int = 0) -> str:
    """Text that Plotly shows as typed: no markup, TeX or template fields. `width` wraps it."""
    lines = textwrap.wrap(str(text), width) if width else [str(text)]
    return "<br>".join(
        escape(line, quote=False).replace("$", "&#36;").replace("%{", "&#37;{") for line in lines
    )


def styled(traces: list[Trace], layout: dict[str, Any], height: int = 340) -> dict[str, Any]:
    """A figure in the house style, as plain data. `layout` goes on top of the style, one level deep."""
    axis = {"gridcolor": GRID, "zeroline": False, "linecolor": MUTED, "automargin": True}
    house: dict[str, Any] = {
        "template": {},
        "height": height,
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "margin": {"l": 10, "r": 18, "t": 30, "b": 10},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hoverlabel": {"align": "left"},
        "xaxis": {**axis, "title": {"standoff": 8}},
        "yaxis": {**axis, "title": {"standoff": 8}},
    }
    merged = {
        name: house.get(name, {}) | value if isinstance(value, dict) else value
        for name, value in layout.items()
    }
    return {"data": traces, "layout": house | merged}


def assemble(traces: list[Trace], layout: dict[str, Any], height: int = 340) -> go.Figure:
    """A figure in the house style, from the arguments of `styled`.

    It is not validated, since Plotly's checks of a report's figures would take longer than the fits.
    """
    return go.Figure(styled(traces, layout, height), _validate=False)


def figure(*, height: int = 340, x_title: str = "", y_title: str = "") -> go.Figure:
    """An empty figure in the house style, to be filled by Plotly's own methods."""
    titles = {"xaxis": x_title, "yaxis": y_title}
    layout = {axis: {"title": {"text": text, "standoff": 8}} for axis, text in titles.items()}
    return assemble([], layout, height)
