"""report.html and methods.txt: what their templates are told of an analysis."""

import platform
from importlib import metadata
from typing import Any

from foilscope import __version__
from foilscope.analysis import Analysis
from foilscope.notes import Note
from foilscope.report import headlines, review
from foilscope.report.rendering import render
from foilscope.responses import Missing

# The most dots in all the grids of slopes. This keeps the page under about 12 MB; the tables hold the rest.
MOST_GRID_DOTS = 12_000


def report_page(analysis: Analysis, title: str) -> str:
    """The whole page as HTML, under the heading `title`."""
    responses, findings = analysis.responses, review.findings(analysis, with_holders=False)

    def remarks(part: Any) -> list[Note]:
        """A note stands once: a warning at the top, and any other in the section that it is about."""
        on_top = [] if findings else headlines.why_none_found(analysis)
        notes = [note for note in part.notes if note in analysis.notes and not note.is_warning]
        return [note for note in notes if note.message not in on_top]

    return render(
        "report.html",
        **_parts(analysis),
        title=title,
        methods=methods_text(analysis),
        remarks=remarks,
        places={name: place for place, name in enumerate(responses.item_names, 1)},
        carded=review.cards(analysis),
        findings=findings,
        most_grids=max(1, MOST_GRID_DOTS // (2 * len(responses.option_index))),
    )


def methods_text(analysis: Analysis) -> str:
    """Paragraphs of one line each, to paste into a paper."""
    missing = analysis.responses.missing_counts
    has_blanks = any(missing[kind] for kind in Missing if kind is not Missing.NOT_SHOWN)
    text = render("methods.txt", **_parts(analysis), versions=_versions(analysis), has_blanks=has_blanks)
    paragraphs = [" ".join(paragraph.split()) for paragraph in text.split("¶")]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _parts(analysis: Analysis) -> dict[str, Any]:
    names = ("responses", "settings", "diagnosis", "curves", "comparison", "nominal", "rotated")
    parts = {name: getattr(analysis, name) for name in names}
    return parts | {"analysis": analysis, "found": analysis.misconceptions}


def _versions(analysis: Analysis) -> dict[str, str]:
    used_svi = analysis.nominal and analysis.settings.engine == "svi"
    packages = ["NumPy", "SciPy", *(["NumPyro", "JAX"] if used_svi else [])]
    own = {"foilscope": __version__, "Python": platform.python_version()}
    return own | {name: metadata.version(name) for name in packages}
