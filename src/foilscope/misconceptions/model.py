"""Scoring people on misconceptions, from tables that hold nothing about anyone and so can be saved.

Each misconception is scored on its own. For a person with the answers x_i, the posterior of node n of ability
and level q of the holding is

    p(n, q | x) proportional to w_n prior(q | n) product over all items of P(x_i | n)
                                product over the misconception's items of ratio(x_i | n, q),

where w is the standard normal's weight and ratio = P(x_i | n, q) / P(x_i | n). tabulation.py makes the
tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from foilscope.arrays import Codes, Floats, Indices, LogProbabilities, Probabilities
from foilscope.core.compiled import fast_kernel
from foilscope.core.quadrature import LOG_WEIGHTS, NODES, log_likelihoods
from foilscope.errors import InputError
from foilscope.misconceptions.categories import recode
from foilscope.parallel import block_threads
from foilscope.responses import Item, Missing, Responses

# The endings of each misconception's columns in a table of scores.
MEASURES = ("score", "se", "share", "expected", "holds")
# The shares right at which the expected choices are tabulated.
SHARES_RIGHT = np.linspace(0, 1, 41)
# A holder would choose a misconception's options on this share of its items at least. Otherwise a quarter of
# the people would hold an idea whose answers hardly anyone gave.
_LEAST_SHARE_OF_ITEMS = 0.25
# That bar is never above this share of what people at the highest level would choose, or else nobody's
# chance of holding an idea with rare options could exceed a half.
_NEAR_THE_STRONGEST = 0.8
# People are scored in blocks of this size, which bounds the memory.
_PEOPLE_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class MisconceptionModel:
    """The tables for scoring. The fields' names are those of the arrays in model.zip.

    names       (misconceptions,)
    categories  (items, most options) each option's row in `log_curves`, or -1
    log_curves  (items, categories, nodes) log P(x | n)
    members     (members, 3) the positions of the misconception, the item and the option
    levels      (misconceptions, levels) the values of the holding, in SDs among people of equal ability
    prior       (misconceptions, nodes, levels) their chances at each ability
    ratios      (pairs, categories, nodes, levels) for each misconception and each of its items, in that order
    expected    (members, shares) the chance of choosing the option, at each of `SHARES_RIGHT`
    """

    names: NDArray[np.str_]
    categories: Codes
    log_curves: LogProbabilities
    members: Indices
    levels: Floats
    prior: Probabilities
    ratios: Floats
    expected: Probabilities

    def score(self, responses: Responses) -> pd.DataFrame:
        """Score `responses`, whose items are the model's.

        Each misconception has five columns, which are missing for someone who answered none of its items:

        score, se  the posterior mean and SD of how strongly it is held, in SDs among people of equal ability
        share      of its items that were answered, the share answered with one of its options
        expected   that share among people with the same total score
        holds      the chance that the person holds it
        """
        columns = [f"{name}_{measure}" for name in self.names for measure in MEASURES]
        table = np.empty((responses.n_persons, len(columns)), np.float32)

        def score_block(start: int) -> None:
            rows = slice(start, start + _PEOPLE_AT_ONCE)
            table[rows] = self._measures(responses.codes[rows], right[rows])

        if columns:
            right = share_right(responses)
            with block_threads() as spread:
                list(spread(score_block, range(0, responses.n_persons, _PEOPLE_AT_ONCE)))
        return pd.DataFrame(table, responses.persons, columns, copy=False)

    def options(self, items: Sequence[Item]) -> dict[str, list[tuple[str, str]]]:
        """Return each misconception's (item, option) pairs, as labelled in the model's `items`."""
        pairs: dict[str, list[tuple[str, str]]] = {name: [] for name in self.names.tolist()}
        for k, i, option in self.members:
            pairs[self.names[k]].append((items[i].name, items[i].options[option]))
        return pairs

    def options_of(self, misconception: int) -> tuple[Indices, Indices]:
        """Return the positions of a `misconception`'s members: of their items, and within those."""
        _, items, options = self.members[self.members[:, 0] == misconception].T
        return items, options

    def items_of(self, misconception: int) -> Indices:
        """Return the positions of a `misconception`'s items, each once."""
        return self._pairs[self._pairs[:, 0] == misconception, 1]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the tables by name, for saving."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], items: Sequence[Item]) -> "MisconceptionModel":
        """Rebuild a model from its saved `arrays`, of either format version, and its saved `items`."""
        if "effects" in arrays:
            arrays = _from_version_1(arrays)
        model = cls(*(np.ascontiguousarray(arrays[field.name]) for field in fields(cls)))
        # Compiled code checks no index, so a damaged file must be refused here.
        if not model._fits(items):
            raise InputError("The saved misconceptions do not fit the saved items.")
        return model

    def _fits(self, items: Sequence[Item]) -> bool:
        """Whether the tables' shapes and positions agree with each other and with these items."""
        n_misconceptions, n_levels = self.levels.shape
        n_categories = self.log_curves.shape[1]
        most_options = max(len(item.options) for item in items)
        shapes = {
            "names": (n_misconceptions,),
            "categories": (len(items), most_options),
            "log_curves": (len(items), n_categories, len(NODES)),
            "members": (len(self.members), 3),
            "prior": (n_misconceptions, len(NODES), n_levels),
            "ratios": (len(self._pairs), n_categories, len(NODES), n_levels),
            "expected": (len(self.members), len(SHARES_RIGHT)),
        }
        if any(getattr(self, name).shape != shape for name, shape in shapes.items()):
            return False
        limits = (n_misconceptions, len(items), most_options)
        is_in_range = (self.members >= 0) & (self.members < limits)
        return bool(is_in_range.all() and self.categories.max() < n_categories)

    @cached_property
    def _pairs(self) -> Indices:
        """The misconception and the item of each table of `ratios`; (pairs, 2)."""
        return np.unique(self.members[:, :2], axis=0).astype(np.int64)

    def _ratios_of(self, misconception: int) -> Floats:
        return self.ratios[self._pairs[:, 0] == misconception]

    def _measures(self, codes: Codes, right: Probabilities) -> Floats:
        """Return the columns of `score` for people with these `codes`, and this share `right` of the test."""
        choices = recode(codes, self.categories)
        ability = softmax(log_likelihoods(choices, self.log_curves) + LOG_WEIGHTS, axis=1)
        blocks = []
        for k, integrands in enumerate(self._integrands):
            means = _posterior_means(choices, ability, self.items_of(k), self._ratios_of(k), integrands)
            score, mean_square, holds = means.T
            error = np.sqrt((mean_square - score**2).clip(0))
            share, expected = self._shares(k, codes, right)
            block = np.column_stack([score, error, share, expected, holds])
            block[np.isnan(share)] = np.nan
            blocks.append(block)
        return np.hstack(blocks)

    @cached_property
    def _integrands(self) -> list[Floats]:
        """For each misconception, the tables whose sums over the posterior give its measures.

        They are (4, nodes, levels): the prior, and its products with the score, the score's square, and the
        share who hold it. The score of a level is its distance from the mean level of people at that node.
        """
        tables = []
        for k, (levels, prior) in enumerate(zip(self.levels, self.prior, strict=True)):
            scores = levels - (prior @ levels)[:, None]
            holds = self._share_holding(k)
            tables.append(np.array([prior, prior * scores, prior * scores**2, prior * holds]))
        return tables

    def _share_holding(self, misconception: int) -> Probabilities:
        """Return the share of the people at each level who count as holders, as (levels,).

        A holder is nearer to the strongest level than to the weakest in how many of its options they would
        choose, and would choose enough of them to show. A level stands for a range of people, so the one that
        the boundary crosses counts in part.
        """
        items, options = self.options_of(misconception)
        distinct_items = self.items_of(misconception)
        categories = self.categories[items, options]
        ratios = self._ratios_of(misconception)[np.searchsorted(distinct_items, items), categories]
        curves = np.exp(self.log_curves[items, categories])
        # The sum is over members m and nodes n, and leaves a count for each level q.
        n_chosen = np.einsum("n,mn,mnq->q", np.exp(LOG_WEIGHTS), curves, ratios)

        halfway = (n_chosen[0] + n_chosen[-1]) / 2
        enough_to_show = min(_LEAST_SHARE_OF_ITEMS * len(distinct_items), _NEAR_THE_STRONGEST * n_chosen[-1])
        levels = np.arange(len(n_chosen))
        boundary = np.interp(max(halfway, enough_to_show), np.maximum.accumulate(n_chosen), levels)
        return np.clip(levels + 0.5 - boundary, 0, 1)

    def _shares(self, misconception: int, codes: Codes, right: Probabilities) -> tuple[Floats, Floats]:
        """Return the observed and the expected share of a misconception's options, each as (persons,)."""
        items, options = self.options_of(misconception)
        n_chosen = (codes[:, items] == options).sum(axis=1)
        n_expected = np.zeros(len(codes))
        curves = self.expected[self.members[:, 0] == misconception]
        for item, curve in zip(items, curves, strict=True):
            n_expected += np.interp(right, SHARES_RIGHT, curve) * (codes[:, item] >= 0)

        n_answered = (codes[:, self.items_of(misconception)] >= 0).sum(axis=1)
        divisor = np.where(n_answered, n_answered, np.nan)
        return n_chosen / divisor, n_expected / divisor


@fast_kernel
def _posterior_means(
    choices: Codes, ability: Probabilities, items: Indices, ratios: Floats, integrands: Floats
) -> Floats:
    """Return each person's posterior means of the score, its square and holding, as (persons, 3).

    choices     (persons, all items)
    ability     (persons, nodes) the posterior by the curves alone
    items       (items,) the misconception's
    ratios      (items, categories, nodes, levels)
    integrands  (4, nodes, levels) the prior, and the prior times each of the three
    """
    n_nodes, n_levels = integrands.shape[1:]
    # Nodes and levels are taken as one axis of cells, so that the loops are long enough for vector registers.
    n_cells = n_nodes * n_levels
    ratios_by_cell = ratios.reshape(len(items), -1, n_cells)
    tables = integrands.reshape(4, n_cells)
    weights = np.empty(n_cells)
    means = np.empty((len(choices), 3))
    for person in range(len(choices)):
        for node in range(n_nodes):
            for level in range(n_levels):
                weights[node * n_levels + level] = ability[person, node]
        for position, item in enumerate(items):
            choice = choices[person, item]
            if choice >= 0:
                for cell in range(n_cells):
                    weights[cell] *= ratios_by_cell[position, choice, cell]

        total = score = square = holds = 0.0
        for cell in range(n_cells):
            total += weights[cell] * tables[0, cell]
            score += weights[cell] * tables[1, cell]
            square += weights[cell] * tables[2, cell]
            holds += weights[cell] * tables[3, cell]
        means[person, 0] = score / total
        means[person, 1] = square / total
        means[person, 2] = holds / total
    return means


def _from_version_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Migrate the arrays of model.zip version 1.

    That has a normal holding h on 13 levels, calls `categories` "slots", and has no `ratios`. Instead it
    moves each member's logit from its curve by shift + tilt * ability + slope * h, which are the columns of
    `effects`.
    """
    levels = np.linspace(-3.6, 3.6, 13)
    members = arrays["members"]
    log_curves = arrays["log_curves"]
    _, items, options = members.T
    pairs, pair_of_member = np.unique(members[:, :2], axis=0, return_inverse=True)

    shift, tilt, slope = arrays["effects"].T[:, :, None, None]
    moves = np.zeros((len(pairs), *log_curves.shape[1:], len(levels)))
    moves[pair_of_member, arrays["slots"][items, options]] = shift + tilt * NODES[:, None] + slope * levels
    multipliers = np.exp(moves.clip(-40, 40))
    curves = np.exp(log_curves[pairs[:, 1]])
    totals = (curves[..., None] * multipliers).sum(axis=1, keepdims=True)

    n_misconceptions = len(arrays["names"])
    normal_prior = softmax(-(levels**2) / 2)
    return {
        **arrays,
        "categories": arrays["slots"],
        "levels": np.tile(levels, (n_misconceptions, 1)),
        "prior": np.tile(normal_prior, (n_misconceptions, len(NODES), 1)),
        "ratios": multipliers / totals,
    }


def share_right(responses: Responses, leaving_out: Indices | tuple[()] = ()) -> Probabilities:
    """Return each person's share right of the keyed items that they were shown, as (persons,).

    responses    the answers
    leaving_out  the positions of items that do not count
    """
    is_counted = np.array([bool(item.key) for item in responses.items])
    is_counted[list(leaving_out)] = False
    points = [item.is_key & counts for item, counts in zip(responses.items, is_counted, strict=True)]
    was_shown = responses.codes != Missing.NOT_SHOWN.value
    n_shown = np.count_nonzero(was_shown & is_counted, axis=1)
    return responses.total(points) / np.maximum(n_shown, 1)
