"""report.html: Jinja2 templates, a section each, with Plotly and every figure inside the file."""

import math
import platform
import re
from importlib import metadata, resources

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from foilscope import __version__, plots
from foilscope.analysis import Analysis
from foilscope.notes import listing
from foilscope.plots.style import short
from foilscope.report import overview
from foilscope.report.views import views_of

# These keep the page under about 12 MB. The tables always hold everything.
MOST_CARDS = 200
MOST_CARDS_WITH_LINES = 100
MOST_GRID_DOTS = 12_000


def render(analysis: Analysis, title: str) -> str:
    responses = analysis.responses
    return (
        _environment()
        .get_template("page.html")
        .render(
            title=title,
            analysis=analysis,
            responses=responses,
            settings=analysis.settings,
            diagnosis=analysis.diagnosis,
            curves=analysis.curves,
            found=analysis.misconceptions,
            comparison=analysis.comparison,
            places={name: place for place, name in enumerate(responses.item_names, 1)},
            carded=_carded(analysis),
            lines_on_cards=analysis.lines if responses.n_items <= MOST_CARDS_WITH_LINES else None,
            most_grids=max(1, MOST_GRID_DOTS // (2 * len(responses.option_index))),
            versions=_versions(analysis),
        )
    )


def _carded(analysis: Analysis) -> set[str]:
    """The items that get a card: all of them, or else the flagged and then the first."""
    flagged = overview.urgent_flags(analysis)["item"]
    return set(list(dict.fromkeys([*flagged, *analysis.responses.item_names]))[:MOST_CARDS])


def _versions(analysis: Analysis) -> dict[str, str]:
    packages = [
        "NumPy",
        "SciPy",
        *["NumPyro", "JAX"] * (analysis.settings.engine == "svi" and bool(analysis.nominal)),
    ]
    return {"foilscope": __version__, "Python": platform.python_version()} | {
        name: metadata.version(name) for name in packages
    }


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("foilscope.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals |= {"plots": plots, "overview": overview, "asset": _asset, "views_of": views_of}
    environment.filters |= {
        "fixed": lambda value, digits=2: _number(value, f"z,.{digits}f"),
        "percent": lambda value: _number(value, "z.0%"),
        "points": lambda value: _number(100 * value, "+z.0f"),
        "count": lambda value: _number(value, ",.0f"),
        "counted": lambda n, one, many="": f"{n:,} {one if n == 1 else many or one + 's'}",
        "with_code": _with_code,
        "listing": listing,
        "short": short,
        "where": lambda frame, column, value: frame[frame[column] == value],
    }
    environment.tests["known"] = math.isfinite
    return environment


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
