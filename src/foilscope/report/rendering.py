"""What every template can use besides its data: filters, words for items, figures and embedded files.

The app's templates build on the report's, and so share this environment.
"""

import json
import math
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

import jinja2
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from foilscope import plots
from foilscope.notes import counted, listing
from foilscope.plots.style import item_label, plain, short
from foilscope.report import headlines
from foilscope.responses import Item

# The most characters of an item's label where it is a heading.
_LONGEST_HEADING = 200
# The highest chance that is given as a figure. Rounding would turn a higher one into a certainty.
_HIGHEST_STATED_CHANCE = 0.99
# The width under which an interval is left out, since it is then that of a figure fixed by definition.
_NARROWEST_INTERVAL = 1e-4
# The top margin, in pixels, of a figure whose own buttons have been taken away.
_TOP_MARGIN = 30

# A Plotly figure, or the same as plain data.
Figure: TypeAlias = go.Figure | dict[str, Any]


def render(template: str, **data: Any) -> str:
    """Return the text of the report's `template`, filled with `data`."""
    return _report_environment().get_template(template).render(data)


@cache
def _report_environment() -> jinja2.Environment:
    return new_environment()


def new_environment(*packages: str) -> jinja2.Environment:
    """Return an environment for the report's templates, and for those of `packages` that build on them."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "foilscope.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=jinja2.select_autoescape(default=True, disabled_extensions=["txt"]),
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        # Folding constants takes longer than it saves in a template that is rendered once.
        optimized=False,
    )
    environment.globals |= {
        "asset": asset,
        "distinct_stem": distinct_stem,
        "embedded": embedded,
        "has_interval": has_interval,
        "headlines": headlines,
        "item_heading": item_heading,
        "item_label": item_label,
        "option_words": option_words,
        "plots": plots,
    }
    environment.filters |= {
        # Numbers. Each comment shows what the filter makes of 0.254.
        "chance": _chance,  # 25%
        "count": lambda value: _number(value, ",.0f"),  # 0
        "fixed": lambda value, digits=2: _number(value, f"z,.{digits}f"),  # 0.25
        "percent": lambda value: _number(value, "z.0%"),  # 25%
        "plain_number": lambda value: _number(round(value, 2), "z,g"),  # 0.25, with no zeros at the end
        "points": lambda value: _number(100 * value, "+z.1f"),  # +25.4
        "styled": _styled,
        # Texts and tables.
        "counted": counted,
        "for_plotly": plain,
        "listing": listing,
        "short": short,
        "where": lambda table, column, value: table[table[column] == value],
    }
    environment.tests["known"] = math.isfinite
    return environment


@jinja2.pass_environment
def _styled(environment: jinja2.Environment, value: float, style: str, digits: int | None = None) -> str:
    """Return a number as the filter named `style` formats it, for macros that take a style."""
    arguments = [] if digits is None else [digits]
    return environment.call_filter(style, value, arguments)


def _number(value: float, format_spec: str) -> str:
    """Return a number with a true minus sign, or a dash if it is unknown."""
    if not math.isfinite(value):
        return "–"
    return format(value, format_spec).replace("-", "−")


def _chance(value: float) -> str:
    if value > _HIGHEST_STATED_CHANCE:
        return f"> {_HIGHEST_STATED_CHANCE:.0%}"
    return _number(value, "z.0%")


def has_interval(row: pd.Series, name: str) -> bool:
    """Return whether the columns NAME_low and NAME_high of `row` give an interval to show."""
    width = float(row[f"{name}_high"]) - float(row[f"{name}_low"])
    return math.isfinite(width) and width > _NARROWEST_INTERVAL


def item_heading(item: Item) -> str:
    """Return what `item` is called where there is room for a long label."""
    return item_label(item, _LONGEST_HEADING)


def distinct_stem(item: Item) -> str:
    """Return the wording of `item`, or "" if it has none or its heading says the same."""
    return "" if item.stem == item_heading(item) else item.stem


def option_words(item: Item, option: str) -> str:
    """Return the label `option`, followed by its wording in `item` if that says more."""
    # In the app, an option that was found or decided on may be gone from the files since.
    text = item.text(option) if option in item.options else ""
    return option if text in ("", option) else f"{option}: {text}"


def asset(name: str) -> Markup:
    """Return the script or style sheet with this `name`, to embed in a page as it is."""
    if name == "plotly.js":
        return Markup(get_plotlyjs())
    path = resources.files("foilscope.report") / "templates" / name
    return Markup(path.read_text("utf-8"))


class Button(NamedTuple):
    """A button under a figure, which report.js brings to life.

    label     its text
    source    the position of the figure that it shows, among those embedded together
    relayout  the changes that it makes to that figure's layout, as JSON
    """

    label: str
    source: int
    relayout: str = ""


class EmbeddedFigures(NamedTuple):
    """Figures that take turns in one place on the page.

    sources  each figure as JSON, safe to put inside a script element
    buttons  the buttons that choose among them
    height   that of the first figure, in pixels, which the page keeps free until it is drawn
    """

    sources: list[Markup]
    buttons: list[Button]
    height: int


def embedded(figures: go.Figure | Mapping[str, Figure]) -> EmbeddedFigures:
    """Return one figure, or several `figures` by the label of their button, in the form that a page embeds.

    Plotly's own buttons cannot be reached by keyboard, so the page's take their place.
    """
    figures_by_label = figures if isinstance(figures, Mapping) else {"": figures}
    sources = []
    buttons = []
    heights = []
    for position, (label, figure) in enumerate(figures_by_label.items()):
        data = _editable_data(figure)
        plotly_buttons = _take_buttons(data["layout"], position)
        buttons += plotly_buttons or [Button(label, position)]
        heights.append(data["layout"]["height"])
        # With no "<" left, nothing in users' text can end the script element that holds it.
        text = to_json_plotly(data, engine="json").replace("<", "\\u003c")
        sources.append(Markup(text))
    return EmbeddedFigures(sources, buttons, height=heights[0])


def _editable_data(figure: Figure) -> dict[str, Any]:
    """Return a figure as plain data with a layout of its own, since the caller may show the figure again."""
    if isinstance(figure, dict):
        return {**figure, "layout": deepcopy(figure["layout"])}
    return figure.to_dict()


def _take_buttons(layout: dict[str, Any], source: int) -> list[Button]:
    """Remove Plotly's buttons and the room for them from a layout, and return the page's equivalents."""
    buttons = []
    for menu in layout.pop("updatemenus", ()):
        for button in menu["buttons"]:
            layout_changes = button["args"][0]
            buttons.append(Button(button["label"], source, json.dumps(layout_changes)))
    if buttons:
        layout["margin"]["t"] = _TOP_MARGIN
    return buttons
