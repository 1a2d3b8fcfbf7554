"""Plain counts: how many people show a misconception, and which wrong answers are commonest."""

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask, row_patterns
from foilscope.misconceptions.model import MisconceptionModel
from foilscope.responses import Responses
from foilscope.screening.sheets import Sheets

Z_95 = 1.959964
# An item's most chosen wrong answer is a common error, and so is any other that this share of people gave.
_COMMON_SHARE = 0.2


def person_weights(responses: Responses) -> Floats:
    """(persons,) the case weights, or ones."""
    return np.ones(responses.n_persons) if responses.case_weights is None else responses.case_weights


def prevalence(responses: Responses, items: Ints, options: Ints) -> tuple[float, float, float]:
    """The share who chose these options on half or more of their items, and on two at least.

    Only answered items count. Every row of the file counts, but for those with fewer than two of the items
    answered. Returns the share and the ends of Wilson's 95% interval, for Kish's effective number of people.
    """
    n_answered = (responses.codes[:, np.unique(items)] >= 0).sum(axis=1)
    counted = n_answered >= 2
    if not counted.any():
        return np.nan, np.nan, np.nan
    shows_it = (responses.codes[:, items] == options).sum(axis=1) >= _enough(n_answered)
    weights = person_weights(responses) * counted
    share = weights @ shows_it / weights.sum()
    by_person = weights
    if not responses.persons.is_unique:
        by_person = np.bincount(pd.factorize(responses.persons)[0], weights)
    n = by_person.sum() ** 2 / (by_person @ by_person)
    centre = share + Z_95**2 / (2 * n)
    reach = Z_95 * np.sqrt(share * (1 - share) / n + Z_95**2 / (2 * n) ** 2)
    low, high = np.array([centre - reach, centre + reach]) / (1 + Z_95**2 / n)
    return share, max(low, 0.0), min(high, 1.0)


def prevalence_by_chance(model: MisconceptionModel, k: int, sheets: Sheets, weights: Floats) -> float:
    """That share if only ability tied the answers together. `sheets` has the model's items and curves."""
    items, options = model.options_of(k)
    answered = sheets.choices[:, model.items_of(k)] >= 0
    weights = weights * (answered.sum(axis=1) >= 2)
    if not weights.any():
        return np.nan
    curves = np.zeros((answered.shape[1], model.log_curves.shape[2]))
    chances = np.exp(model.log_curves[items, model.categories[items, options]])
    np.add.at(curves, np.searchsorted(model.items_of(k), items), chances)
    patterns, which = row_patterns(answered)
    by_person = (_chance_of_enough(patterns, curves)[which] * sheets.posterior).sum(axis=1)
    return float(np.average(by_person, weights=weights))


def _enough(n_answered: Ints) -> Floats:
    return np.maximum(2, n_answered / 2)


def _chance_of_enough(patterns: Mask, curves: Floats) -> Floats:
    """(patterns, nodes), from the distribution of the count, built up an item at a time."""
    counts = np.zeros((len(curves) + 1, len(patterns), curves.shape[1]))
    counts[0] = 1
    for answered, curve in zip(patterns.T, curves, strict=True):
        moved = counts[:-1] * answered[:, None] * curve
        counts[:-1] -= moved
        counts[1:] += moved
    return np.einsum("cpq,cp->pq", counts, np.arange(len(counts))[:, None] >= _enough(patterns.sum(axis=1)))


def option_shares(responses: Responses, place: int) -> Floats:
    """(options,) each one's share of the item's answers, with the case weights."""
    counts = responses.counts[place]
    if responses.case_weights is not None:
        column = responses.codes[:, place]
        counts = np.bincount(column[column >= 0], responses.case_weights[column >= 0], len(counts))
    return counts / max(counts.sum(), 1e-300)


def common_errors(responses: Responses) -> pd.DataFrame:
    """The wrong answers that many people gave, the commonest first. An answer of one person is none."""
    rows = []
    for place, item in enumerate(responses.items):
        shares = option_shares(responses, place) * ~item.is_key
        single = np.array([label != item.pooled for label in item.options], dtype=bool)
        candidates = shares * (single & (responses.counts[place] >= 2))
        for c in np.flatnonzero(candidates) if item.key else ():
            if shares[c] >= min(_COMMON_SHARE, candidates.max()):
                label = item.options[c]
                rows.append((item.name, label, shares[c], shares[c] / shares.sum(), item.text(label)))
    columns = {"item": str, "option": str, "share": float, "share_of_errors": float, "text": str}
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    return table.sort_values(["share", "share_of_errors"], ascending=False, kind="stable", ignore_index=True)
