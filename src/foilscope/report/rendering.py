"""What the templates are given besides their data: filters, figures and the files that a page embeds."""

import math
import re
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
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("foilscope.report"),
        autoescape=jinja2.select_autoescape(default=True, disabled_extensions=["txt"]),
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals |= {"plots": plots, "headlines": headlines, "asset": _asset, "views_of": views_of}
    environment.globals["item_label"] = item_label
    environment.filters |= {
        "fixed": lambda value, digits=2: _number(value, f"z,.{digits}f"),
        "percent": lambda value: _number(value, "z.0%"),
        "points": lambda value: _number(100 * value, "+z.1f"),
        "count": lambda value: _number(value, ",.0f"),
        "counted": counted,
        "with_code": _with_code,
        "listing": listing,
        "short": short,
        "for_plotly": plain,
        "where": lambda frame, column, value: frame[frame[column] == value],
    }
    environment.tests["known"] = math.isfinite
    return environment.get_template(template).render(data)


def _asset(name: str) -> Markup:
    if name == "plotly.js":
        return Markup(get_plotlyjs())
    return Markup((resources.files("foilscope.report") / "templates" / name).read_text("utf-8"))


def _with_code(text: str) -> Markup:
    """Set the options that a sentence suggests, such as --rekey Q3=B, as code."""
    parts = re.split(r"(--(?:rekey|accept|drop) (?:'[^']*'|\"[^\"]*\"|\S)+)", text)
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in enumerate(parts))


def _number(value: float, form: str) -> str:
    return format(value, form).replace("-", "−") if math.isfinite(value) else "–"
