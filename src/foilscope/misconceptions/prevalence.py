"""Plain counts: how many people show a misconception, and which wrong answers are commonest.

A person *shows* a misconception if they chose its options on half or more of its items that they answered,
and on two at least. People who answered fewer than two of its items are not counted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Counts, Floats, Indices, Mask, Probabilities, row_patterns
from foilscope.jackknife import Z_95, effective_size
from foilscope.misconceptions.categories import recode
from foilscope.misconceptions.model import MisconceptionModel
from foilscope.misconceptions.sample import Searched
from foilscope.responses import Responses
from foilscope.screening.sheets import Sheets

# A single answer can be a slip, so a misconception shows on this many items at least.
_FEWEST_SHOWING = 2
# An item's most chosen wrong answer is a common error, and so is any other that this share of people gave.
_COMMON_SHARE = 0.2

_ERROR_COLUMNS = {"item": str, "option": str, "share": float, "share_of_errors": float, "text": str}


class Prevalence(NamedTuple):
    """How many people have one misconception. The fields are columns of the summary.

    holders                          the mean chance of holding it
    prevalence                       the share who show it
    prevalence_low, prevalence_high  the ends of that share's 95% interval
    prevalence_by_chance             the share who would show it if only ability tied the answers together
    """

    holders: float
    prevalence: float
    prevalence_low: float
    prevalence_high: float
    prevalence_by_chance: float


def prevalences(
    responses: Responses, searched: Searched, model: MisconceptionModel, scores: pd.DataFrame
) -> list[Prevalence]:
    """Count the people of each misconception, with their case weights.

    responses  the whole file, every row of which counts
    searched   its searched part, which is enough for the share by chance
    model      the misconceptions
    scores     what that model gives for `responses`
    """
    weights = responses.person_weights
    choices = recode(responses.codes[searched.rows], model.categories)
    sheets = Sheets(choices, searched.sheets.person, model.log_curves)

    counts = []
    for k, name in enumerate(model.names):
        chances = scores[f"{name}_holds"].to_numpy(float)
        weight_scored = weights @ ~np.isnan(chances)
        holders = weights @ np.nan_to_num(chances) / weight_scored if weight_scored else 0.0
        share, low, high = _share_showing(responses, weights, *model.options_of(k))
        by_chance = _share_by_chance(model, k, sheets, weights[searched.rows])
        counts.append(Prevalence(holders, share, low, high, by_chance))
    return counts


def _needed_to_show(n_answered: Counts) -> Floats:
    return np.maximum(_FEWEST_SHOWING, n_answered / 2)


def _share_showing(
    responses: Responses, weights: Floats, items: Indices, options: Indices
) -> tuple[float, float, float]:
    """Return the share p who show these `options` of these `items`, and the ends of Wilson's interval,

        (p + z^2 / 2n +- z sqrt(p (1 - p) / n + z^2 / 4n^2)) / (1 + z^2 / n).

    n is Kish's effective number of people, (sum w)^2 / sum w^2, where w adds up a person's sittings.
    """
    n_answered = (responses.codes[:, np.unique(items)] >= 0).sum(axis=1)
    weights = weights * (n_answered >= _FEWEST_SHOWING)
    if not weights.any():
        return np.nan, np.nan, np.nan
    n_chosen = (responses.codes[:, items] == options).sum(axis=1)
    share = weights @ (n_chosen >= _needed_to_show(n_answered)) / weights.sum()

    if not responses.persons.is_unique:
        person, _ = pd.factorize(responses.persons)
        weights = np.bincount(person, weights).astype(float)
    n = effective_size(weights)
    centre = share + Z_95**2 / (2 * n)
    margin = Z_95 * np.sqrt(share * (1 - share) / n + Z_95**2 / (2 * n) ** 2)
    divisor = 1 + Z_95**2 / n
    return share, max((centre - margin) / divisor, 0.0), min((centre + margin) / divisor, 1.0)


def _share_by_chance(model: MisconceptionModel, k: int, sheets: Sheets, weights: Floats) -> float:
    """Return the share who would show misconception `k` if answers were independent at each ability.

    `sheets` has the model's items and curves, and `weights` is (sheets,).
    """
    distinct_items = model.items_of(k)
    answered = sheets.choices[:, distinct_items] >= 0
    weights = weights * (answered.sum(axis=1) >= _FEWEST_SHOWING)
    if not weights.any():
        return np.nan

    # An item can have two of the options, whose chances then add up.
    items, options = model.options_of(k)
    option_curves = np.exp(model.log_curves[items, model.categories[items, options]])
    item_curves = np.zeros((len(distinct_items), option_curves.shape[1]))
    np.add.at(item_curves, np.searchsorted(distinct_items, items), option_curves)

    patterns, pattern_of_sheet = row_patterns(answered)
    at_node = _chance_of_showing(patterns, item_curves)[pattern_of_sheet]
    by_sheet = (at_node * sheets.posterior).sum(axis=1)
    return float(np.average(by_sheet, weights=weights))


def _chance_of_showing(patterns: Mask, curves: Probabilities) -> Probabilities:
    """Return the chance of choosing enough of the options, as (patterns, nodes).

    The distribution of their number is built up an item at a time (Lord and Wingersky's recursion).

    patterns  (patterns, items) which items were answered
    curves    (items, nodes) the chance of choosing one of the options
    """
    n_items, n_nodes = curves.shape
    by_count = np.zeros((n_items + 1, len(patterns), n_nodes))
    by_count[0] = 1
    for answered, curve in zip(patterns.T, curves, strict=True):
        one_more = by_count[:-1] * answered[:, None] * curve
        by_count[:-1] -= one_more
        by_count[1:] += one_more
    is_enough = np.arange(n_items + 1)[:, None] >= _needed_to_show(patterns.sum(axis=1))
    return np.einsum("cpn,cp->pn", by_count, is_enough)


def option_shares(responses: Responses, item: int) -> Probabilities:
    """Return each option's weighted share of the answers to the `item` at this position in `responses`."""
    counts = responses.counts[item]
    if responses.case_weights is not None:
        codes = responses.codes[:, item]
        answered = codes >= 0
        counts = np.bincount(codes[answered], responses.case_weights[answered], minlength=len(counts))
    return counts / (counts.sum() or 1)


def common_errors(responses: Responses) -> pd.DataFrame:
    """List the wrong answers that many people in `responses` gave, the commonest first."""
    rows = []
    for position, item in enumerate(responses.items):
        if not item.key:
            continue
        shares = option_shares(responses, position) * ~item.is_key
        # Neither a pool of rare answers nor the answer of one person is a common error.
        is_single_answer = np.array([label != item.pooled for label in item.options], dtype=bool)
        eligible_shares = shares * (is_single_answer & (responses.counts[position] >= 2))
        least = min(_COMMON_SHARE, eligible_shares.max())
        for label, share in zip(item.options, eligible_shares, strict=True):
            if share > 0 and share >= least:
                rows.append((item.name, label, share, share / shares.sum(), item.text(label)))
    table = pd.DataFrame(rows, columns=list(_ERROR_COLUMNS)).astype(_ERROR_COLUMNS)
    return table.sort_values(["share", "share_of_errors"], ascending=False, kind="stable", ignore_index=True)
