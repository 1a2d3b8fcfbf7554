"""Which items and misconceptions are put before the reader, and with what evidence.

The report, the terminal and the app all choose through this module, so they never disagree. The records are
plain dicts, since the app stores them as JSON in order to show them without the fits.

A remark is one thing that is said of an item, and a card is all the evidence on an item. A finding is a
misconception that the answers support, and a lead is a set of wrong answers with weaker evidence.
"""

import math
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from foilscope.analysis import Analysis
from foilscope.diagnostics import Diagnosis
from foilscope.plots.curves import item_curves_dict

# The most items that get a card. This keeps the page under about 12 MB, and the tables hold every item.
_MOST_CARDS = 200
# The most items of a test whose cards also show Bock's nominal model, which adds about 7 kB to each card.
_MOST_CARDS_WITH_NOMINAL_VIEW = 100
# The most unflagged keys that are shown as worth a look. Past the first few, nearly all are sound.
_MOST_DOUBTS = 3
# The most rows in the list of the commonest wrong answers.
_MOST_COMMON_ERRORS = 8
# The chance of holding a misconception from which a person is listed, since it is then more likely than not.
_LIKELY_HOLDER = 0.5
# The probability of being real under which a misconception's headline gives that probability.
_FIRM_FINDING = 0.9

# These flags can make scores wrong. The others only inform.
_URGENT_FLAGS = ("wrong_key", "two_answers", "no_discrimination")
_FLAG_WORDS = {
    "wrong_key": "Key may be wrong",
    "two_answers": "Two answers",
    "no_discrimination": "Does not discriminate",
    "group_difference": "Groups differ",
    "dependent_pair": "Linked to another",
    "dead_distractor": "Unused distractor",
}
# After a note of one of these kinds a lack of flags proves little. Each comes with the reason in brief.
CAVEAT_KINDS = {
    "keys_unchecked": "the key could not be checked",
    "weak_trait": "most could not be checked",
    "few_people_for_flags": "so few people show only glaring faults",
}
# Notes of these kinds explain an empty list of misconceptions.
_NOTHING_FOUND_KINDS = ("nothing_found", "not_searched", "known_unsupported")

Level = Literal["urgent", "doubt", "minor"]


class Remark(TypedDict):
    """A row of the diagnosis's `flags` or `worth_a_look`, with three further fields.

    level  "urgent" for a flag that can make scores wrong, "doubt" for a key that is in doubt but not
           flagged, and "minor" for a flag that only informs
    words  what the reader sees in place of the flag's name
    rank   its position among all the remarks, of which the most pressing is 0
    """

    item: str
    flag: str
    option: str
    detail: str
    action: str
    probability: float
    level: Level
    words: str
    rank: int


class Card(TypedDict):
    """The evidence on one item.

    remarks  those on it, the most pressing first
    options  an option's label -> its row of the diagnosis's `options`; empty if nobody answered
    views    a button's label -> the Plotly figure that it shows, as plain data; empty if nobody answered
    right    the share of right answers; NaN on a rating scale
    """

    remarks: list[Remark]
    options: dict[str, dict[str, Any]]
    views: dict[str, dict[str, Any]]
    right: float


class WrongAnswers(TypedDict):
    """Some wrong answers.

    options  [item, option] pairs
    chosen   the share who chose each
    """

    options: list[list[str]]
    chosen: list[float]


class Finding(WrongAnswers):
    """A misconception that the answers support, with its most chosen option first.

    name           the user's name for it, or its label
    number         its position among all the listed misconceptions, from 1
    is_known       whether the user listed it beforehand
    share          the share of the rows that hold it
    probability    that it is real
    is_borderline  whether that probability is low enough to be said
    holders        (row, probability) for each person who probably holds it, the surest first
    """

    name: str
    number: int
    is_known: bool
    share: float
    probability: float
    is_borderline: bool
    holders: list[tuple[int, float]]


class Review(TypedDict):
    """All that the app needs in order to show the evidence.

    warnings       the messages that cast doubt on the results
    caveats        the messages that say why a lack of flags proves little
    cards          the evidence on each item, by its name
    findings       the misconceptions that the answers support
    nothing_found  the messages that say why there are none
    leads          the sets of wrong answers that may go together, on weaker evidence
    common_errors  the commonest wrong answers
    """

    warnings: list[str]
    caveats: list[str]
    cards: dict[str, Card]
    findings: list[Finding]
    nothing_found: list[str]
    leads: list[WrongAnswers]
    common_errors: WrongAnswers


def review_for_app(analysis: Analysis) -> Review:
    """Return the evidence of `analysis` that the app shows."""
    leads = []
    if analysis.misconceptions:
        for _, lead in analysis.misconceptions.leads.groupby("misconception", sort=False):
            leads.append(_wrong_answers(lead, share_column="chosen"))
    return Review(
        warnings=[note.message for note in analysis.notes if note.is_warning],
        caveats=caveats(analysis.diagnosis),
        cards=cards(analysis),
        findings=findings(analysis),
        nothing_found=why_none_found(analysis),
        leads=leads,
        common_errors=_wrong_answers(common_errors(analysis), share_column="share"),
    )


def remarks(diagnosis: Diagnosis) -> list[Remark]:
    """Return all that `diagnosis` says of items, the most pressing first."""
    flags = diagnosis.flags
    is_urgent = flags["flag"].isin(_URGENT_FLAGS)
    tables_by_level: dict[Level, pd.DataFrame] = {
        "urgent": flags[is_urgent],
        "doubt": diagnosis.worth_a_look.head(_MOST_DOUBTS),
        "minor": flags[~is_urgent],
    }
    all_remarks: list[Remark] = []
    for level, table in tables_by_level.items():
        for row in table.to_dict("records"):
            words = _flag_words(row["flag"], row["action"], level, is_scale=diagnosis.scale)
            all_remarks.append(row | {"level": level, "words": words, "rank": len(all_remarks)})
    return all_remarks


def remarks_by_item(diagnosis: Diagnosis) -> dict[str, list[Remark]]:
    """Return the remarks of `diagnosis` on each item that has any, with the most pressing item first."""
    by_item: dict[str, list[Remark]] = {}
    for remark in remarks(diagnosis):
        by_item.setdefault(remark["item"], []).append(remark)
    return by_item


def _flag_words(flag: str, action: str, level: Level, is_scale: bool) -> str:
    """Return the few words that stand for a flag. A rating item has no right answer to discriminate by."""
    if level == "doubt":
        return "Worth a look"
    if is_scale and flag == "no_discrimination":
        return "May need reversing" if action == "reverse" else "Out of step"
    return _FLAG_WORDS[flag]


def caveats(diagnosis: Diagnosis) -> list[str]:
    """Return why a lack of flags in `diagnosis` proves little, without warnings, which stand above all."""
    return [note.message for note in diagnosis.notes if note.kind in CAVEAT_KINDS and not note.is_warning]


def cards(analysis: Analysis) -> dict[str, Card]:
    """Return each item's card by its name. In a long test, flagged items and then the first get one."""
    responses = analysis.responses
    diagnosis = analysis.diagnosis
    item_remarks = remarks_by_item(diagnosis)
    by_priority = list(dict.fromkeys([*item_remarks, *responses.item_names]))
    with_card = set(by_priority[:_MOST_CARDS])

    cards_by_item = {}
    for name, counts in zip(responses.item_names, responses.counts, strict=True):
        if name not in with_card:
            continue
        was_answered = counts.any()
        cards_by_item[name] = Card(
            remarks=item_remarks.get(name, []),
            options=diagnosis.options.loc[name].to_dict("index") if was_answered else {},
            views=_curve_views(analysis, name) if was_answered else {},
            right=math.nan if responses.scale else diagnosis.items.at[name, "difficulty"],
        )
    return cards_by_item


def _curve_views(analysis: Analysis, item: str) -> dict[str, dict[str, Any]]:
    """Return an item's figures by their button's label. The first has its own buttons, so no label."""
    views = {"": item_curves_dict(analysis.curves, item)}
    if analysis.lines and analysis.responses.n_items <= _MOST_CARDS_WITH_NOMINAL_VIEW:
        views["Nominal model"] = item_curves_dict(analysis.lines, item, bands=False, switch=False)
    return views


def supported_misconceptions(analysis: Analysis) -> pd.DataFrame:
    """Return the rows of the misconceptions' `summary` that the answers support; none if none was sought."""
    if not analysis.misconceptions:
        return pd.DataFrame(columns=["misconception"])
    summary = analysis.misconceptions.summary
    return summary[summary["supported"]]


def findings(analysis: Analysis, *, with_holders: bool = True) -> list[Finding]:
    """Return the misconceptions that the answers support.

    analysis      as `analyze` returns it
    with_holders  whether to list who holds each, which takes time and memory with many people
    """
    found = analysis.misconceptions
    if not found:
        return []
    all_findings = []
    for row in supported_misconceptions(analysis).itertuples():
        options = found.options[found.options["misconception"] == row.misconception]
        options = options.sort_values("chosen", ascending=False, kind="stable")
        finding = Finding(
            name=row.misconception,
            number=row.Index + 1,
            is_known=row.kind == "known",
            **_wrong_answers(options, share_column="chosen"),
            share=row.holders,
            probability=row.probability,
            is_borderline=bool(row.probability < _FIRM_FINDING),
            holders=_likely_holders(found.holders[row.misconception]) if with_holders else [],
        )
        all_findings.append(finding)
    return all_findings


def _likely_holders(chances_of_holding: pd.Series) -> list[tuple[int, float]]:
    """Return (row, chance) for those who probably hold a misconception, the surest first."""
    chances = chances_of_holding.to_numpy(float)
    rows = np.flatnonzero(chances >= _LIKELY_HOLDER)
    rows = rows[np.argsort(-chances[rows], kind="stable")]
    rounded_chances = chances[rows].round(2)
    return list(zip(rows.tolist(), rounded_chances.tolist(), strict=True))


def why_none_found(analysis: Analysis) -> list[str]:
    """Return the sentences that say why `analysis` lists no misconception."""
    if not analysis.responses.key:
        return ["Without a key there is no telling which answers are wrong, so none was sought."]
    return [note.message for note in analysis.notes if note.kind in _NOTHING_FOUND_KINDS]


def common_errors(analysis: Analysis) -> pd.DataFrame:
    """Return the commonest wrong answers of `analysis`, without those that are flagged as probably right."""
    if not analysis.misconceptions:
        return pd.DataFrame(columns=["item", "option", "share"])
    flags = analysis.diagnosis.flags
    key_flags = flags[flags["action"].isin(["rekey", "accept"])]
    probably_right = set(zip(key_flags["item"], key_flags["option"], strict=True))

    errors = analysis.misconceptions.common_errors
    pairs = zip(errors["item"], errors["option"], strict=True)
    is_wrong = [pair not in probably_right for pair in pairs]
    return errors.loc[is_wrong].head(_MOST_COMMON_ERRORS)


def _wrong_answers(table: pd.DataFrame, share_column: str) -> WrongAnswers:
    pairs = table[["item", "option"]].to_numpy().tolist()
    return WrongAnswers(options=pairs, chosen=table[share_column].tolist())
