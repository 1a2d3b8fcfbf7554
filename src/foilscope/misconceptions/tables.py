"""The search's results as tables, under the names of the items and the labels of their options.

docs/misconceptions.md explains the columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from foilscope.arrays import Mask
from foilscope.jackknife import Z_95
from foilscope.misconceptions.lookalikes import Lookalike
from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.prevalence import Prevalence, option_shares
from foilscope.misconceptions.refit import MOST_BY_DRAWS, Listed
from foilscope.misconceptions.sample import Searched
from foilscope.notes import listing
from foilscope.responses import Responses
from foilscope.screening.similar_pairs import Pairs

# A cell lists this many items or options, and only counts the rest.
_MOST_LISTED = 30

# The columns in their order, with the types that they keep when a table is empty.
_SUMMARY_COLUMNS = {
    **dict.fromkeys(["misconception", "kind"], str),
    **dict.fromkeys(["n_options", "n_items"], int),
    **dict.fromkeys(["probability", "holders", "slope", "evidence", "stability"], float),
    **dict.fromkeys(["prevalence", "prevalence_low", "prevalence_high", "prevalence_by_chance"], float),
    "supported": bool,
    **dict.fromkeys(["options", "resembles", "suggested"], str),
}
_OPTION_COLUMNS = {
    **dict.fromkeys(["misconception", "item", "option"], str),
    **dict.fromkeys(["slope", "slope_se", "slope_low", "slope_high", "stability", "chosen"], float),
    "text": str,
}
_LEAD_COLUMNS = {**_OPTION_COLUMNS, "probability": float}
_LOOKALIKE_COLUMNS = {
    **dict.fromkeys(["kind", "items", "options"], str),
    **dict.fromkeys(["slope", "probability", "evidence"], float),
    "detail": str,
}


@dataclass(frozen=True)
class Labeller:
    """Turns positions in the `searched` part of the `responses` into labelled tables."""

    responses: Responses
    searched: Searched

    def summary(
        self, names: Sequence[str], sets: Sequence[Listed], prevalences: Sequence[Prevalence]
    ) -> pd.DataFrame:
        """Return a row for each of the listed `sets`, with their `names` and `prevalences`."""
        rows = []
        for name, listed, prevalence in zip(names, sets, prevalences, strict=True):
            row = {
                "misconception": name,
                "kind": "known" if listed.is_known else "misconception",
                "n_options": listed.members.sum(),
                "n_items": self.searched.categories.items_of(listed.members).sum(),
                "probability": expit(listed.evidence),
                "slope": listed.slope,
                "evidence": listed.evidence,
                "stability": listed.stability,
                "supported": listed.supported,
                "options": self._in_words(listed.members),
                "resembles": listed.resembles,
                "suggested": "" if listed.suggested is None else self._in_words(listed.suggested),
            }
            rows.append(row | prevalence._asdict())
        return _frame(rows, _SUMMARY_COLUMNS)

    def options(self, names: Sequence[str], sets: Sequence[Listed]) -> pd.DataFrame:
        """Return a row for each option of the listed `sets`, which have these `names`."""
        rows = []
        for name, listed in zip(names, sets, strict=True):
            rows += self._option_rows(name, listed)
        return _frame(rows, _OPTION_COLUMNS)

    def leads(self, leads: Sequence[Pattern]) -> pd.DataFrame:
        """Return a row for each option of the `leads`, which are called L1, L2, ..."""
        rows = []
        for number, lead in enumerate(leads, start=1):
            for row in self._option_rows(f"L{number}", lead):
                rows.append(row | {"probability": lead.probability})
        return _frame(rows, _LEAD_COLUMNS)

    def lookalikes(self, lookalikes: Sequence[Lookalike]) -> pd.DataFrame:
        """Return a row for each of the `lookalikes`, sorted by kind."""
        rows = []
        for lookalike in lookalikes:
            items = np.unique(self.searched.categories.item[lookalike.members])
            probability = np.minimum(lookalike.probability, MOST_BY_DRAWS)
            row = {
                "kind": lookalike.reason.value,
                "items": listing((self.responses.items[item].name for item in items), _MOST_LISTED),
                "options": self._in_words(lookalike.members) if lookalike.label is None else lookalike.label,
                "slope": lookalike.slope,
                "probability": probability,
                "evidence": logit(probability),
                "detail": lookalike.detail,
            }
            rows.append(row)
        return _frame(rows, _LOOKALIKE_COLUMNS).sort_values("kind", kind="stable", ignore_index=True)

    def similar_pairs(self, pairs: Pairs) -> pd.DataFrame:
        """Return a row for each of the `pairs`. Bonferroni's adjustment is over all searched pairs."""
        first, second = np.sort(self.searched.rows[pairs.sheets], axis=1).T
        columns = {
            "person": self.responses.persons[first],
            "other_person": self.responses.persons[second],
            "shared_wrong_answers": pairs.n_shared,
            "p_value": pairs.p_value,
            "adjusted_p_value": pairs.p_value * self.searched.sheets.n_pairs,
        }
        return pd.DataFrame(columns).sort_values("p_value", kind="stable", ignore_index=True)

    def labels(self, members: Mask) -> list[tuple[str, str]]:
        """Return the item's name and the option's label for each of the `members` (categories,)."""
        categories = self.searched.categories
        labels = []
        for position, option in zip(categories.item[members], categories.option[members], strict=True):
            item = self.responses.items[position]
            labels.append((item.name, item.options[option]))
        return labels

    def _in_words(self, members: Mask) -> str:
        return listing((f"{item}: {option}" for item, option in self.labels(members)), _MOST_LISTED)

    def _option_rows(self, name: str, estimates: Listed | Pattern) -> list[dict[str, Any]]:
        """Return the rows of one set's options, from the refit's `estimates` or, for a lead, the search's."""
        rows = []
        for category in np.flatnonzero(estimates.members):
            position = self.searched.categories.item[category]
            option = self.searched.categories.option[category]
            item = self.responses.items[position]
            chosen = option_shares(self.responses, position)[option]
            # The slope of an option that nobody chose would be only the prior's.
            slope = estimates.slopes[category] if chosen else np.nan
            error = estimates.slope_errors[category] if chosen else np.nan
            row = {
                "misconception": name,
                "item": item.name,
                "option": item.options[option],
                "slope": slope,
                "slope_se": error,
                "slope_low": slope - Z_95 * error,
                "slope_high": slope + Z_95 * error,
                "stability": estimates.inclusion[category],
                "chosen": chosen,
                "text": item.text(item.options[option]),
            }
            rows.append(row)
        return rows


def _frame(rows: list[dict[str, Any]], columns: Mapping[str, type]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)
