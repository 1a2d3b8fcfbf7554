"""The evidence on items and misconceptions as plain data, which the report and the app both show."""

import math
from typing import Any

import numpy as np
import pandas as pd

from foilscope.analysis import Analysis
from foilscope.plots.curves import item_curves_dict
from foilscope.report import headlines

# These keep the page under about 12 MB. The tables hold every item.
MOST_CARDS = 200
MOST_CARDS_WITH_LINES = 100
# Someone is listed as holding a misconception if that is more likely than not.
_LIKELY = 0.5
_MOST_COMMON_ERRORS = 8

# Under this probability, a misconception's headline says how likely it is to be real.
_FIRM = 0.9


def cards(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """The card of each item, by its name. In a long test only the flagged and then the first have one.

    flags    what is said of the item, as `headlines.remarks` gives it
    options  label -> that option's row of the diagnosis
    views    a button's label -> the figure that it shows
    right    the share of right answers
    rank     its place among the items to check, or None
    """
    responses, diagnosis = analysis.responses, analysis.diagnosis
    flags = headlines.remarks(diagnosis)
    pressing = [flag["item"] for flag in flags if flag["level"] != "minor"]
    carded = set(list(dict.fromkeys([*pressing, *responses.item_names]))[:MOST_CARDS])
    lines = analysis.lines if responses.n_items <= MOST_CARDS_WITH_LINES else None
    result = {}
    for item, counts in zip(responses.items, responses.counts, strict=True):
        if item.name not in carded:
            continue
        views, options = {}, {}
        if counts.any():
            options = diagnosis.options.loc[item.name].to_dict("index")
            views[""] = item_curves_dict(analysis.curves, item.name)
            if lines:
                views["Nominal model"] = item_curves_dict(lines, item.name, bands=False, switch=False)
        own = [flag for flag in flags if flag["item"] == item.name]
        result[item.name] = {
            "flags": own,
            "options": options,
            "views": views,
            "right": math.nan if responses.scale else diagnosis.items.at[item.name, "difficulty"],
            "rank": pressing.index(item.name) if item.name in pressing else None,
        }
    return result


def findings(analysis: Analysis, *, with_holders: bool = True) -> list[dict[str, Any]]:
    """The misconceptions that the answers support, each as a dict.

    name, is_known  its name, and whether the user listed it beforehand
    place    among all that are listed, from 1
    options  (item, option) pairs, the most chosen first, and `chosen` the share who chose each
    share    of the rows that hold it
    probability  that it is real, and `is_borderline` whether that is low enough to be said
    holders  (row, probability) for those who probably do, surest first; empty unless `with_holders`
    """
    if not (found := analysis.misconceptions):
        return []
    result = []
    for row in headlines.findings(analysis).itertuples():
        options = found.options[found.options["misconception"] == row.misconception]
        options = options.sort_values("chosen", ascending=False, kind="stable")
        result.append(
            {
                "name": row.misconception,
                "place": row.Index + 1,
                "is_known": row.kind == "known",
                **_answers(options),
                "share": row.holders,
                "probability": row.probability,
                "is_borderline": bool(row.probability < _FIRM),
                "holders": _likely_holders(found.holders[row.misconception]) if with_holders else [],
            }
        )
    return result


def _likely_holders(probabilities: pd.Series) -> list[tuple[int, float]]:
    chances = probabilities.to_numpy(float)
    rows = np.flatnonzero(chances >= _LIKELY)
    rows = rows[np.argsort(-chances[rows], kind="stable")]
    return list(zip(rows.tolist(), chances[rows].round(2).tolist(), strict=True))


def everything(analysis: Analysis) -> dict[str, Any]:
    """What the app needs in order to show the evidence without the fits."""
    found = analysis.misconceptions
    leads = [rows for _, rows in found.leads.groupby("misconception", sort=False)] if found else []
    errors = headlines.common_errors(analysis).head(_MOST_COMMON_ERRORS)
    return {
        "warnings": [note.message for note in analysis.notes if note.is_warning],
        "caveats": headlines.caveats(analysis.diagnosis),
        "urgent": [
            flag["item"] for flag in headlines.remarks(analysis.diagnosis) if flag["level"] == "urgent"
        ],
        "cards": cards(analysis),
        "findings": findings(analysis),
        "nothing_found": headlines.why_none_found(analysis),
        "leads": [_answers(rows) for rows in leads],
        "common_errors": _answers(errors, "share"),
    }


def _answers(rows: pd.DataFrame, share: str = "chosen") -> dict[str, list]:
    return {"options": rows[["item", "option"]].to_numpy().tolist(), "chosen": rows[share].tolist()}
