"""The analysis in a few words: for the first screen, the terminal and summary.json."""

import math
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from foilscope import __version__
from foilscope.analysis import Analysis, Settings
from foilscope.notes import Note, listing

FLAG_WORDS = {
    "wrong_key": "Key may be wrong",
    "two_answers": "Two answers",
    "no_discrimination": "Does not discriminate",
    "group_difference": "Groups differ",
    "dependent_pair": "Linked to another",
    "dead_distractor": "Unused distractor",
}
# These can make scores wrong; the other flags only inform.
URGENT_FLAGS = ("wrong_key", "two_answers", "no_discrimination")
# Notes that undermine results, and are shown above them.
WARNING_KINDS = (
    *("not_converged", "undeclared_reversed", "wrongly_reversed"),
    *("rare_codes", "weak_link", "scored_already", "weak_trait"),
)
# Notes on what this sample cannot show.
LIMIT_KINDS = (
    *("keys_unchecked", "few_people_for_flags", "few_people", "unequal_forms"),
    *("cycle_overfits", "no_score", "widespread_dependence"),
)


def notes_of(analysis: Analysis, *kinds: str) -> list[Note]:
    return [note for note in (*analysis.responses.notes, *analysis.notes) if note.kind in kinds]


def urgent_flags(analysis: Analysis) -> pd.DataFrame:
    flags = analysis.diagnosis.flags
    return flags[flags["flag"].isin(URGENT_FLAGS)]


def findings(analysis: Analysis) -> pd.DataFrame:
    """The misconceptions that the answers support."""
    found = analysis.misconceptions
    return found.summary[found.summary["supported"]] if found else pd.DataFrame(columns=["misconception"])


def headlines(analysis: Analysis) -> list[str]:
    responses = analysis.responses
    to_check = [f"{row.item} ({FLAG_WORDS[row.flag].lower()})" for row in urgent_flags(analysis).itertuples()]
    lines = [f"{responses.n_persons:,} people, {responses.n_items:,} items"]
    if responses.scored:
        unchecked = (
            "none, but the key could not be checked" if notes_of(analysis, "keys_unchecked") else "none"
        )
        lines.append(f"Items to check: {listing(to_check) or unchecked}")
    if analysis.misconceptions:
        lines.append(f"Misconceptions: {listing(findings(analysis)['misconception']) or 'none found'}")
    if analysis.nominal:
        lines.append(f"Dimensions: {analysis.nominal.n_dims}")
    return lines


def summary(analysis: Analysis) -> dict[str, Any]:
    """The content of summary.json."""
    responses, curves = analysis.responses, analysis.curves
    figures = {**analysis.diagnosis.figures, "scope": curves.scope, "central_scope": curves.central_scope}
    settings = {field.name: getattr(analysis.settings, field.name) for field in fields(Settings)}
    del settings["scheduler"]
    plain = {"known": settings["known"] is not None, "names": dict(settings["names"])}
    return {
        "version": __version__,
        "n_persons": responses.n_persons,
        "n_items": responses.n_items,
        "layout": responses.layout,
        "converged": analysis.converged,
        "n_dims": analysis.nominal.n_dims if analysis.nominal else None,
        "misconceptions": findings(analysis)["misconception"].tolist(),
        "flags": {
            flag: int(count) for flag, count in analysis.diagnosis.flags["flag"].value_counts().items()
        },
        **{name: value if math.isfinite(value) else None for name, value in figures.items()},
        "settings": settings | plain | {"thresholds": asdict(settings["thresholds"])},
        "notes": [asdict(note) for note in (*responses.notes, *analysis.notes)],
    }
