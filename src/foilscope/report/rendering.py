"""What the templates are given besides their data: filters, figures and the files that a page embeds."""

import math
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from foilscope import plots
from foilscope.notes import counted, listing
from foilscope.plots.style import item_label, plain, short
from foilscope.report import headlines
from foilscope.report.views import views_of


def render(template: str, **data: Any) -> str:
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
    if name == "plotly.js":
        return Markup(get_plotlyjs())
    return Markup((resources.files("foilscope.report") / "templates" / name).read_text("utf-8"))


def _number(value: float, form: str) -> str:
    return format(value, form).replace("-", "−") if math.isfinite(value) else "–"
