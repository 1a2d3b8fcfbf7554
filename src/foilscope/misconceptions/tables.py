"""Findings as tables, under the user's labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from foilscope.arrays import Floats, Mask
from foilscope.errors import InputError
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.listing import MOST_BY_DRAWS, Listed
from foilscope.misconceptions.lookalikes import Lookalike
from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.prevalence import Z_95, option_shares
from foilscope.misconceptions.sample import Searched
from foilscope.naming import names_by_label
from foilscope.notes import listing
from foilscope.responses import Responses
from foilscope.screening.copying import Pairs

_OPTION_COLUMNS = {
    **dict.fromkeys(["misconception", "item", "option"], str),
    **dict.fromkeys(["slope", "slope_se", "slope_low", "slope_high", "stability", "chosen"], float),
    "text": str,
}
_SUMMARY_COLUMNS = {
    **dict.fromkeys(["misconception", "kind"], str),
    **dict.fromkeys(["n_options", "n_items"], int),
    **dict.fromkeys(["probability", "holders", "slope", "evidence", "stability"], float),
    **dict.fromkeys(["prevalence", "prevalence_low", "prevalence_high", "prevalence_by_chance"], float),
    "supported": bool,
    **dict.fromkeys(["options", "resembles", "suggested"], str),
}
_LOOKALIKE_COLUMNS = {
    **dict.fromkeys(["kind", "items", "options"], str),
    **dict.fromkeys(["slope", "probability", "evidence"], float),
    "detail": str,
}


def choose_names(known: list[str], found: list[list[tuple[str, str]]], names: Mapping[str, Any]) -> list[str]:
    """The known names, then M1, M2, ... for the `found` sets of (item, option), unless `names` has others.

    A name that follows its options is never given to another set, so new findings are numbered past it.
    """
    following = {name: options for name, options in names.items() if not isinstance(options, str)}
    renaming = {label: name for label, name in names.items() if label not in following}
    followed = names_by_label(following, {str(k): options for k, options in enumerate(found)})
    free = (label for number in count(1) if (label := f"M{number}") not in (*known, *following))
    labels = list(known)
    for k in range(len(found)):
        name = followed.get(str(k), "")
        # A set that the user named keeps its number too, so that naming one does not renumber the others.
        label = name if re.fullmatch(r"M\d+", name) else next(free)
        labels.append(name or label)
    if unknown := [label for label in renaming if label not in labels]:
        there = f"There are {listing(labels)}." if labels else "None was found."
        raise InputError(f"There is no misconception {listing(unknown)} to name. {there}")
    chosen = [str(renaming.get(label, label)) for label in labels]
    if len(set(chosen)) < len(chosen) or not all(chosen):
        raise InputError("Each misconception needs a name of its own.")
    return chosen


@dataclass(frozen=True)
class Labeller:
    """Turns masks over the categories into rows with the names of items and options."""

    responses: Responses
    categories: Categories

    def pairs(self, members: Mask) -> list[tuple[str, str]]:
        """(item, option) labels of these categories."""
        items, options = self.categories.item[members], self.categories.option[members]
        return [
            (self.responses.items[i].name, self.responses.items[i].options[c])
            for i, c in zip(items, options, strict=True)
        ]

    def options(self, names: Sequence[str], sets: Sequence[Listed]) -> pd.DataFrame:
        rows = []
        for name, own in zip(names, sets, strict=True):
            for number, (_, label) in zip(np.flatnonzero(own.members), self.pairs(own.members), strict=True):
                place = self.categories.item[number]
                item, chosen = self.responses.items[place], option_shares(self.responses, place)
                chosen = chosen[self.categories.option[number]]
                # The slope of an option that nobody chose would be only the prior's.
                slope, error = (own.slopes[number], own.slope_errors[number]) if chosen else (np.nan, np.nan)
                estimate = slope, error, slope - Z_95 * error, slope + Z_95 * error
                rows.append(
                    (name, item.name, label, *estimate, own.inclusion[number], chosen, item.text(label))
                )
        return _frame(rows, _OPTION_COLUMNS)

    def leads(self, leads: Sequence[Pattern]) -> pd.DataFrame:
        names, sets, probabilities = [], [], []
        for number, lead in enumerate(leads, 1):
            estimates = lead.slopes, lead.slope_errors, lead.inclusion, lead.slope
            names.append(f"L{number}")
            sets.append(Listed(lead.members, *estimates, evidence=np.nan, stability=lead.stability))
            probabilities += [lead.probability] * int(lead.members.sum())
        return self.options(names, sets).assign(probability=np.array(probabilities, dtype=float))

    def summary(
        self, names: Sequence[str], sets: Sequence[Listed], holders: Sequence[float], counts: Floats
    ) -> pd.DataFrame:
        """`counts` is (sets, 4): the prevalence, the ends of its interval, and what chance would give."""
        rows = []
        for name, own, held_by, counted in zip(names, sets, holders, counts, strict=True):
            sizes = own.members.sum(), len(set(self.categories.item[own.members]))
            figures = expit(own.evidence), held_by, own.slope, own.evidence, own.stability, *counted
            suggested = "" if own.suggested is None else self._words(own.suggested)
            texts = self._words(own.members), own.resembles, suggested
            rows.append(
                (name, "known" if own.is_known else "misconception", *sizes, *figures, own.supported, *texts)
            )
        return _frame(rows, _SUMMARY_COLUMNS)

    def lookalikes(self, lookalikes: Sequence[Lookalike]) -> pd.DataFrame:
        rows = []
        for other in lookalikes:
            items = listing((self.responses.items[i].name for i in self.categories.items[other.items]), 30)
            options = other.options if isinstance(other.options, str) else self._words(other.options)
            probability = np.minimum(other.probability, MOST_BY_DRAWS)
            figures = other.slope, probability, logit(probability)
            rows.append((other.reason.value, items, options, *figures, other.detail))
        return _frame(rows, _LOOKALIKE_COLUMNS).sort_values("kind", kind="stable", ignore_index=True)

    def _words(self, members: Mask) -> str:
        return listing((f"{item}: {option}" for item, option in self.pairs(members)), 30)


def pair_table(responses: Responses, searched: Searched, pairs: Pairs) -> pd.DataFrame:
    """The adjusted p-value is Bonferroni's, over all pairs of the searched sheets."""
    first, second = np.sort(searched.rows[np.c_[pairs.first, pairs.second]], axis=1).T
    columns = {
        "person": responses.persons[first],
        "other_person": responses.persons[second],
        "shared_wrong_answers": pairs.n_shared,
        "p_value": pairs.p_value,
        "adjusted_p_value": pairs.p_value * searched.n_pairs,
    }
    return pd.DataFrame(columns).sort_values("p_value", kind="stable", ignore_index=True)


def _frame(rows: list[tuple], columns: Mapping[str, type]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)
