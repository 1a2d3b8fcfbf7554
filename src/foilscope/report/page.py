"""report.html and methods.txt: what their templates are told of an analysis.

The templates hold the words and the layout. What takes a calculation or a rule is decided here.
"""

import math
import platform
import statistics
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import pandas as pd

from foilscope import __version__
from foilscope.analysis import Analysis
from foilscope.diagnostics import Diagnosis
from foilscope.jackknife import Z_95
from foilscope.notes import Note
from foilscope.report import headlines, review
from foilscope.report.rendering import render
from foilscope.report.review import Remark
from foilscope.responses import Missing, Responses

# The most dots in all the grids of slopes. This keeps the page under about 12 MB; the tables hold the rest.
_MOST_GRID_DOTS = 12_000
# The most urgent remarks that the overview gives with their evidence, so that it stays on the first screen.
_MOST_EXPLAINED_REMARKS = 3
# The reliability from which scores serve for most uses, by the usual convention.
_ADEQUATE_RELIABILITY = 0.7
# The reliability from which individuals can be compared, by the usual convention.
_HIGH_RELIABILITY = 0.9
# The width from which an interval that straddles adequate reliability says nothing either way.
_WIDEST_TELLING_INTERVAL = 0.2
# The fewest people from whom a reliability is believed, however narrow its interval comes out.
_FEWEST_PEOPLE_FOR_RELIABILITY = 10


def report_page(analysis: Analysis, title: str) -> str:
    """Return the whole page of `analysis` as HTML, under the heading `title`."""
    responses = analysis.responses
    diagnosis = analysis.diagnosis
    findings = review.findings(analysis, with_holders=False)
    why_none_found = [] if findings else review.why_none_found(analysis)
    # Each dimension is drawn before and after rotation, as two grids with a dot for every option.
    most_grids = max(1, _MOST_GRID_DOTS // (2 * len(responses.option_index)))
    return render(
        "report.html",
        **_shared_data(analysis),
        title=title,
        # For several sections.
        items_by_name={item.name: item for item in responses.items},
        item_numbers={name: number for number, name in enumerate(responses.item_names, 1)},
        cards=review.cards(analysis),
        common_errors=review.common_errors(analysis),
        section_notes=partial(_section_notes, analysis, why_none_found),
        # For the overview.
        triage=_triage(diagnosis, review.remarks(diagnosis)),
        findings=findings,
        why_none_found=why_none_found,
        overall_changes=_overall_changes(analysis),
        precision=_precision(responses, diagnosis),
        # For one section each.
        item_columns=_item_columns(responses, diagnosis),
        remarks_by_item=review.remarks_by_item(diagnosis),
        dimensions_by_misconception=_dimensions_by_misconception(analysis),
        most_grids=most_grids,
        methods=methods_text(analysis),
    )


def methods_text(analysis: Analysis) -> str:
    """Return the methods of `analysis` as paragraphs of one line each, to paste into a paper."""
    missing_counts = analysis.responses.missing_counts
    has_blanks = any(missing_counts[kind] for kind in Missing if kind is not Missing.NOT_SHOWN)
    text = render(
        "methods.txt", **_shared_data(analysis), versions=_versions(analysis), has_blanks=has_blanks
    )

    # The template ends each paragraph with a pilcrow, so that it is free to break its lines anywhere.
    paragraphs = [" ".join(paragraph.split()) for paragraph in text.split("¶")]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def _shared_data(analysis: Analysis) -> dict[str, Any]:
    """Return what both templates are told: the analysis, its parts, its size, and what was compared."""
    compared_by = [role for role in ("group", "occasion") if getattr(analysis.settings, role)]
    return {
        "analysis": analysis,
        "responses": analysis.responses,
        "settings": analysis.settings,
        "diagnosis": analysis.diagnosis,
        "curves": analysis.curves,
        "found": analysis.misconceptions,
        "comparison": analysis.comparison,
        "nominal": analysis.nominal,
        "rotated": analysis.rotated,
        "size": headlines.describe_size(analysis.responses, analysis.settings.occasion),
        "compared_by": compared_by,
        "compared_heading": " and ".join(f"{role}s" for role in compared_by).capitalize(),
    }


def _versions(analysis: Analysis) -> dict[str, str]:
    """Return the version of each piece of software that the results rest on."""
    packages = ["NumPy", "SciPy"]
    if analysis.nominal and analysis.settings.engine == "svi":
        packages += ["NumPyro", "JAX"]
    versions = {"foilscope": __version__, "Python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in packages}


def _section_notes(analysis: Analysis, in_overview: list[str], part: Any) -> list[Note]:
    """Return the notes to show in the section on one part of the analysis, so that each stands only once.

    analysis     its own notes have no repeats, although several parts may have noticed the same thing
    in_overview  the messages that the overview gives, besides all warnings
    part         the responses or a fit
    """
    notes = [note for note in part.notes if note in analysis.notes]
    return [note for note in notes if not note.is_warning and note.message not in in_overview]


class _Triage(NamedTuple):
    """The remarks on items, sorted by how much room the overview gives them.

    n_urgent_items  how many items have an urgent remark
    explained       the remarks that are given with their evidence
    mentioned       the other urgent remarks and doubts, which are only named
    unfair          a row of the diagnosis's `serious_dif` for each item that has one
    n_minor         how many remarks are left to the item table
    was_unchecked   whether the answers did not allow the key, or a scale's items, to be checked
    caveats         the messages that say why a lack of flags proves little
    """

    n_urgent_items: int
    explained: list[Remark]
    mentioned: list[Remark]
    unfair: pd.DataFrame
    n_minor: int
    was_unchecked: bool
    caveats: list[str]


def _triage(diagnosis: Diagnosis, remarks: list[Remark]) -> _Triage:
    """Sort the remarks for the overview. An item that is named for a graver fault is not named again."""
    urgent = [remark for remark in remarks if remark["level"] == "urgent"]
    urgent_items = {remark["item"] for remark in urgent}
    doubts = [remark for remark in remarks if remark["level"] == "doubt"]
    doubts = [remark for remark in doubts if remark["item"] not in urgent_items]
    explained = urgent[:_MOST_EXPLAINED_REMARKS] if urgent else doubts[:1]

    unfair = diagnosis.serious_dif.drop_duplicates("item")
    unfair_items = set(unfair["item"])
    minor = [remark for remark in remarks if remark["level"] == "minor"]
    return _Triage(
        n_urgent_items=len(urgent_items),
        explained=explained,
        mentioned=[*urgent, *doubts][len(explained) :],
        unfair=unfair,
        n_minor=sum(remark["item"] not in unfair_items for remark in minor),
        was_unchecked=any(note.kind in ("keys_unchecked", "weak_trait") for note in diagnosis.notes),
        caveats=review.caveats(diagnosis),
    )


def _overall_changes(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """Return everyone's change from the first occasion to the last, by misconception, where it is known.

    Each is a row of the comparison's `headline`, and `may_be_chance` says whether its interval holds zero.
    """
    rows = headlines.changes_of_everyone(analysis).to_dict("records")
    # Every change starts on the first occasion, and they end in the order of time, so the longest one stays.
    longest = {row["misconception"]: row for row in rows}
    changes = {}
    for name, row in longest.items():
        if math.isfinite(row["change"]):
            is_clear = row["change_low"] > 0 or row["change_high"] < 0
            changes[name] = row | {"may_be_chance": not is_clear}
    return changes


class _Precision(NamedTuple):
    """How far the figures can be trusted. Margins are half-widths of 95% intervals.

    verdict          on the reliability, in words, or "" if it is unknown
    total_margin     of one person's total, in points: 1.96 times the standard error of measurement
    typical_answers  the median number n of answers to an item
    share_margin     of an option's share of those answers, in percentage points. It is 1.96 times the
                     largest binomial standard error, 50 / sqrt(n), and at most 50
    """

    verdict: str
    total_margin: float
    typical_answers: int
    share_margin: float


def _precision(responses: Responses, diagnosis: Diagnosis) -> _Precision:
    """Return the figures for the overview's panel on trust."""
    # Alpha is about the total, which cannot be compared between people who were shown different items.
    if diagnosis.forms_differ:
        reliability, interval = diagnosis.reliability, diagnosis.reliability_interval
    else:
        reliability, interval = diagnosis.alpha, diagnosis.alpha_interval
    verdict = _reliability_verdict(*interval, diagnosis.n_persons) if math.isfinite(reliability) else ""

    answers_by_item = [int(counts.sum()) for counts in responses.counts]
    typical_answers = max(1, statistics.median_high(answers_by_item))
    return _Precision(
        verdict=verdict,
        total_margin=Z_95 * diagnosis.sem,
        typical_answers=typical_answers,
        share_margin=min(Z_95 * 50 / math.sqrt(typical_answers), 50),
    )


def _reliability_verdict(low: float, high: float, n_persons: int) -> str:
    """Return what the scores can be used for, judging by the ends of the reliability's 95% interval."""
    straddles_adequate = low < _ADEQUATE_RELIABILITY <= high
    is_wide = high - low > _WIDEST_TELLING_INTERVAL
    if n_persons < _FEWEST_PEOPLE_FOR_RELIABILITY or (straddles_adequate and is_wide):
        return "With so few people there is no telling whether the scores are reliable"
    if low >= _HIGH_RELIABILITY:
        return "The scores are precise enough to compare individuals"
    if low >= _ADEQUATE_RELIABILITY:
        return (
            "The scores are reliable enough for most uses, but not as the only ground for a weighty decision"
        )
    if high < _ADEQUATE_RELIABILITY:
        return "The scores are too unreliable to rank individuals by them alone"
    return "The scores are on the border of reliable enough for most uses"


class _Column(NamedTuple):
    """A column of figures in the item table.

    label      its heading
    name       its column in the diagnosis's `items`
    style      the template filter that formats it
    wide_only  whether a phone does without it
    """

    label: str
    name: str
    style: str
    wide_only: bool = True


def _item_columns(responses: Responses, diagnosis: Diagnosis) -> list[_Column]:
    """Return the columns of figures that say something about this test."""
    table = diagnosis.items
    columns = []
    if responses.scale:
        columns.append(_Column("Mean", "mean", "fixed", wide_only=False))
    elif responses.scored:
        columns.append(_Column("Right", "difficulty", "percent", wide_only=False))
    if responses.scored:
        columns.append(_Column("Item-rest correlation", "item_rest", "fixed"))
    if table["key_probability"].notna().any():
        columns.append(_Column("Key is right", "key_probability", "chance"))
    if table["omitted"].any():
        columns.append(_Column("Omitted", "omitted", "percent"))
    if table["not_reached"].any():
        columns.append(_Column("Not reached", "not_reached", "percent"))
    if table["shown"].nunique() > 1:
        columns.append(_Column("Shown to", "shown", "count"))
    return columns


def _dimensions_by_misconception(analysis: Analysis) -> dict[str, str | None]:
    """Return for each misconception the name of the rotated dimension that shows it, or None if none does."""
    if not (analysis.misconceptions and analysis.rotated):
        return {}
    options_by_name = analysis.misconceptions.options.groupby("misconception")
    return {name: analysis.rotated.showing(options) for name, options in options_by_name}
