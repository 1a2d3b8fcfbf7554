"""summary.json: the headline figures, the settings and the notes, for scripts."""

import math
from dataclasses import asdict, fields
from typing import Any

from foilscope import __version__
from foilscope.analysis import Analysis, Settings
from foilscope.report.headlines import findings


def record(analysis: Analysis) -> dict[str, Any]:
    """The contents of summary.json, without its list of files."""
    responses, curves, diagnosis = analysis.responses, analysis.curves, analysis.diagnosis
    figures = {**diagnosis.figures, "scope": curves.scope, "central_scope": curves.central_scope}
    return {
        "version": __version__,
        "n_persons": responses.n_persons,
        "n_items": responses.n_items,
        "layout": responses.layout,
        "converged": analysis.converged,
        "n_dims": analysis.nominal.n_dims if analysis.nominal else None,
        "misconceptions": findings(analysis)["misconception"].tolist(),
        "serious_dif": diagnosis.serious_dif["item"].unique().tolist(),
        "flags": {flag: int(count) for flag, count in diagnosis.flags["flag"].value_counts().items()},
        **{name: value if math.isfinite(value) else None for name, value in figures.items()},
        "settings": _settings(analysis.settings),
        "notes": [asdict(note) for note in analysis.notes],
    }


def _settings(settings: Settings) -> dict[str, Any]:
    """A cluster's address, files and the options of misconceptions may be private."""
    given = {f.name: getattr(settings, f.name) for f in fields(Settings) if f.name != "scheduler"}
    return given | {
        **{name: given[name] is not None for name in ("known", "anchor", "topics")},
        "names": {label: name for label, name in (settings.names or {}).items() if isinstance(name, str)},
        "thresholds": asdict(settings.thresholds),
    }
