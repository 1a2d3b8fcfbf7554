"""Figures as the page embeds them."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly

_TOP_MARGIN = 30


class Button(NamedTuple):
    label: str
    source: int
    relayout: str = ""


class Views(NamedTuple):
    sources: list[Markup]
    buttons: list[Button]
    height: int


def views_of(figures: go.Figure | Mapping[str, go.Figure | dict[str, Any]]) -> Views:
    """One figure, or several by label, which may be plain data already.

    Plotly's own buttons take no keyboard, so the page's replace them.
    """
    labelled = figures if isinstance(figures, Mapping) else {"": figures}
    plain = [
        _own_layout(figure) if isinstance(figure, dict) else figure.to_dict() for figure in labelled.values()
    ]
    buttons = []
    for source, (label, figure) in enumerate(zip(labelled, plain, strict=True)):
        own = [button for menu in figure["layout"].pop("updatemenus", ()) for button in menu["buttons"]]
        switches = [Button(button["label"], source, json.dumps(button["args"][0])) for button in own]
        if own:
            figure["layout"]["margin"]["t"] = _TOP_MARGIN
        buttons += switches or [Button(label, source)]
    # With no "<" left, nothing in users' text can end the script element that holds it.
    sources = [Markup(to_json_plotly(figure, engine="json").replace("<", "\\u003c")) for figure in plain]
    return Views(sources, buttons, plain[0]["layout"]["height"])


def _own_layout(figure: dict[str, Any]) -> dict[str, Any]:
    """The layout is changed above, and the caller may show the figure again."""
    return {**figure, "layout": deepcopy(figure["layout"])}
