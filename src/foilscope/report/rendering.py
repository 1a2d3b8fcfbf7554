"""What every template can use besides its data: filters, words for items, figures and embedded files.

The app's templates build on the report's, and so share this environment.
"""

import json
import math
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from foilscope import plots
from foilscope.notes import counted, listing
from foilscope.plots.style import group_label, item_label, plain, short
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


def render(template: str, **data: Any) -> str:
    """Return the text of the report's `template`, filled with `data`."""
    return _TEMPLATES.get_template(template).render(data)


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
        "group_label": group_label,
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
        "tenths": lambda value: _number(value, "z,.1f"),  # 0.3
        # A number as the filter named `style` formats it, for macros and columns that take a style.
        "styled": lambda value, style: environment.filters[style](value),
        # Texts and tables.
        "counted": counted,
        "for_plotly": plain,
        "listing": listing,
        "short": short,
        "where": lambda table, column, value: table[table[column] == value],
    }
    environment.tests["known"] = math.isfinite
    return environment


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


def asset(name: str, package: str = "foilscope.report") -> Markup:
    """Return the script or style sheet with this `name` among the templates of `package`, as it is."""
    if name == "plotly.js":
        return Markup(get_plotlyjs())
    path = resources.files(package) / "templates" / name
    return Markup(path.read_text("utf-8"))


class Button(NamedTuple):
    """A button under a figure, whose clicks report.js handles.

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


def embedded(figures: go.Figure | Mapping[str, go.Figure | dict[str, Any]]) -> EmbeddedFigures:
    """Return one figure, or several `figures` by the label of their button, in the form that a page embeds.

    A figure may be plain data already. Plotly's own buttons cannot be reached by keyboard, so the page's
    take their place.
    """
    figures_by_label = figures if isinstance(figures, Mapping) else {"": figures}
    sources = []
    buttons = []
    heights = []
    for position, (label, figure) in enumerate(figures_by_label.items()):
        data = figure if isinstance(figure, dict) else figure.to_dict()
        # The layout is copied, so that the caller's figure keeps its buttons.
        layout = dict(data["layout"])
        heights.append(layout["height"])

        menus = layout.pop("updatemenus", ())
        for menu in menus:
            for button in menu["buttons"]:
                layout_changes = button["args"][0]
                buttons.append(Button(button["label"], position, json.dumps(layout_changes)))
        if menus:
            layout["margin"] = layout["margin"] | {"t": _TOP_MARGIN}
        else:
            buttons.append(Button(label, position))

        # With no "<" left, nothing in users' text can end the script element that holds it.
        text = to_json_plotly(data | {"layout": layout}, engine="json")
        sources.append(Markup(text.replace("<", "\\u003c")))
    return EmbeddedFigures(sources, buttons, height=heights[0])


_TEMPLATES = new_environment()
