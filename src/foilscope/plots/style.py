"""The look that all figures share, and the escaping that keeps users' text as text."""

import textwrap
from html import escape

import plotly.graph_objects as go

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


def plain(text: object, width: int = 0) -> str:
    """Text that Plotly shows as typed: no markup, TeX or template fields. `width` wraps it."""
    lines = textwrap.wrap(str(text), width) if width else [str(text)]
    return "<br>".join(
        escape(line, quote=False).replace("$", "&#36;").replace("%{", "&#37;{") for line in lines
    )


def figure(*, height: int = 340, x_title: str = "", y_title: str = "") -> go.Figure:
    """An empty figure in the house style."""
    axis = {"gridcolor": GRID, "zeroline": False, "linecolor": MUTED, "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "height": height,
            "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 13, "color": INK},
            "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "hoverlabel": {"align": "left"},
            "xaxis": {**axis, "title": {"text": x_title, "standoff": 8}},
            "yaxis": {**axis, "title": {"text": y_title, "standoff": 8}},
        }
    )
