"""What the templates are given besides their data: filters, figures and the files that a page embeds."""

import json
import math
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from foilscope import plots
from foilscope.notes import counted, listing
from foilscope.plots.style import item_label, plain, short
from foilscope.report import headlines

# In pixels, for a figure whose own buttons have been taken away.
_TOP_MARGIN = 30


def render(template: str, **data: Any) -> str:
    """The text of one of the report's templates, filled with `data`."""
    return _environment().get_template(template).render(data)


def new_environment(*packages: str) -> jinja2.Environment:
    """For the report's templates, and those of further packages that build on them."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "foilscope.report")]),
        autoescape=jinja2.select_autoescape(default=True, disabled_extensions=["txt"]),
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        # Folding constants takes longer than it saves in a template that is rendered once.
        optimized=False,
    )
    environment.globals |= {"plots": plots, "headlines": headlines, "asset": asset, "views_of": views_of}
    environment.globals["item_label"] = item_label
    environment.filters |= {
        "fixed": lambda value, digits=2: _number(value, f"z,.{digits}f"),
        "percent": lambda value: _number(value, "z.0%"),
        "points": lambda value: _number(100 * value, "+z.1f"),
        "count": lambda value: _number(value, ",.0f"),
        "counted": counted,
        "plain_number": lambda value: _number(round(value, 2), "z,g"),
        "listing": listing,
        "short": short,
        "for_plotly": plain,
        "where": lambda frame, column, value: frame[frame[column] == value],
    }
    environment.tests["known"] = math.isfinite
    return environment


_environment = cache(new_environment)


def asset(name: str) -> Markup:
    """A script or style sheet to embed in a page."""
    if name == "plotly.js":
        return Markup(get_plotlyjs())
    return Markup((resources.files("foilscope.report") / "templates" / name).read_text("utf-8"))


def _number(value: float, form: str) -> str:
    return format(value, form).replace("-", "−") if math.isfinite(value) else "–"


class Button(NamedTuple):
    """A button under a figure. It shows the figure at `source`, with the changes of layout in `relayout`."""

    label: str
    source: int
    relayout: str = ""


class Views(NamedTuple):
    """Figures as the page embeds them: each one's JSON, the buttons among them, and the height in pixels."""

    sources: list[Markup]
    buttons: list[Button]
    height: int


def views_of(figures: go.Figure | Mapping[str, go.Figure | dict[str, Any]]) -> Views:
    """One figure, or several by label, ready to embed. They may be plain data already.

    Plotly's own buttons take no keyboard, so the page's replace them.
    """
    labelled = figures if isinstance(figures, Mapping) else {"": figures}
    data = [_as_data(figure) for figure in labelled.values()]
    buttons = []
    for source, (label, figure) in enumerate(zip(labelled, data, strict=True)):
        own = [button for menu in figure["layout"].pop("updatemenus", ()) for button in menu["buttons"]]
        switches = [Button(button["label"], source, json.dumps(button["args"][0])) for button in own]
        if own:
            figure["layout"]["margin"]["t"] = _TOP_MARGIN
        buttons += switches or [Button(label, source)]
    # With no "<" left, nothing in users' text can end the script element that holds it.
    sources = [Markup(to_json_plotly(figure, engine="json").replace("<", "\\u003c")) for figure in data]
    return Views(sources, buttons, data[0]["layout"]["height"])


def _as_data(figure: go.Figure | dict[str, Any]) -> dict[str, Any]:
    """With a layout of its own to change, since the caller may show the figure again."""
    return {**figure, "layout": deepcopy(figure["layout"])} if isinstance(figure, dict) else figure.to_dict()
