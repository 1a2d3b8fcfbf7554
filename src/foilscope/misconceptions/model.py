"""What is needed to score people on the misconceptions. It holds nothing about anyone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import fast_kernel
from foilscope.core.quadrature import LOG_WEIGHTS, NODES, log_likelihoods
from foilscope.errors import InputError
from foilscope.misconceptions.categories import recode
from foilscope.parallel import block_threads
from foilscope.responses import Item, Missing, Responses

MEASURES = ("score", "se", "share", "expected", "holds")
SHARES_RIGHT = np.linspace(0, 1, 41)
_PEOPLE_AT_ONCE = 8192
# A holder would choose a misconception's options on this share of its items at least. Where even the
# strongest would not, it is enough to choose them at the next share of the strongest's rate.
_LEAST_SHARE_OF_ITEMS, _NEAR_THE_STRONGEST = 0.25, 0.8


@dataclass(frozen=True, eq=False)
class MisconceptionModel:
    """Each misconception is scored on its own, by integrating over the nodes of ability and its levels.

    names       (misconceptions,)
    categories  (items, most options): each option's row in `log_curves`, or -1
    log_curves  (items, rows, nodes): log chances by general ability
    members     (members, 3): positions of the misconception, the item and the option
    levels      (misconceptions, levels): the values of its holding, in SDs among people of equal ability
    prior       (misconceptions, nodes, levels): their chances at each ability
    ratios      (pairs, rows, nodes, levels): for each misconception and each of its items, in that order,
                how many times as likely an answer is at a level as by ability alone
    expected    (members, 41): the chance of choosing it, by share right from 0 to 1
    """

    names: NDArray[np.str_]
    categories: Ints
    log_curves: Floats
    members: Ints
    levels: Floats
    prior: Floats
    ratios: Floats
    expected: Floats

    def score(self, responses: Responses) -> pd.DataFrame:
        """Five columns a misconception; missing for someone who answered none of its items.

        score, se  posterior mean and SD of how strongly it is held, in SDs among people of equal ability
        share      of its items that were answered, the share answered with one of its options
        expected   that share among people with the same total score
        holds      the chance that the person holds it

        The posterior of node n and level q is the product of the prior of ability, `prior`[n, q], the curves
        of all the person's answers at n, and the `ratios`[n, q] of those to the misconception's items.
        """
        values = np.empty((responses.n_persons, len(self.names), len(MEASURES)), np.float32)

        def fill(start: int) -> None:
            rows = slice(start, start + _PEOPLE_AT_ONCE)
            codes, own = responses.codes[rows], values[rows]
            choices = recode(codes, self.categories)
            ability = softmax(log_likelihoods(choices, self.log_curves) + LOG_WEIGHTS, axis=1)
            for k, quantities in enumerate(self._quantities):
                items, ratios = self.items_of(k), self.ratios[self._pairs[:, 0] == k]
                mean, square, holds = _posterior_means(choices, ability, items, ratios, quantities).T
                error = np.sqrt((square - mean**2).clip(0))
                own[:, k] = np.c_[mean, error, self._shares(k, codes, right[rows]), holds]
            own[np.isnan(own[:, :, 2])] = np.nan

        if len(self.names):
            right = share_right(responses)
            with block_threads() as spread:
                list(spread(fill, range(0, responses.n_persons, _PEOPLE_AT_ONCE)))
        columns = [f"{name}_{measure}" for name in self.names for measure in MEASURES]
        return pd.DataFrame(values.reshape(len(values), len(columns)), responses.persons, columns, copy=False)

    def options(self, items: Sequence[Item]) -> dict[str, list[tuple[str, str]]]:
        """Each misconception's (item, option) pairs, under the names and labels of the model's `items`."""
        return {
            name: [(items[i].name, items[i].options[c]) for _, i, c in self.members[self.members[:, 0] == k]]
            for k, name in enumerate(self.names.tolist())
        }

    def options_of(self, misconception: int) -> tuple[Ints, Ints]:
        """The positions of its members' items, and of the options in them."""
        _, items, options = self.members[self.members[:, 0] == misconception].T
        return items, options

    def items_of(self, misconception: int) -> Ints:
        return self._pairs[self._pairs[:, 0] == misconception, 1]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], items: Sequence[Item]) -> "MisconceptionModel":
        """Check the arrays' shapes against the saved `items`, since compiled code checks no index."""
        if "effects" in arrays:
            arrays = _from_version_1(arrays)
        model = cls(*(np.ascontiguousarray(arrays[field.name]) for field in fields(cls)))
        n_names, n_levels = model.levels.shape
        n_rows, most_options = model.log_curves.shape[1], max(len(item.options) for item in items)
        fitting = {
            "names": (n_names,),
            "categories": (len(items), most_options),
            "log_curves": (len(items), n_rows, len(NODES)),
            "members": (len(model.members), 3),
            "prior": (n_names, len(NODES), n_levels),
            "ratios": (len(model._pairs), n_rows, len(NODES), n_levels),
            "expected": (len(model.members), len(SHARES_RIGHT)),
        }
        if (
            any(getattr(model, name).shape != shape for name, shape in fitting.items())
            or not ((model.members >= 0) & (model.members < (n_names, len(items), most_options))).all()
            or model.categories.max() >= n_rows
        ):
            raise InputError("The saved misconceptions do not fit the saved items.")
        return model

    @cached_property
    def _pairs(self) -> Ints:
        return np.unique(self.members[:, :2], axis=0).astype(np.int64)

    @cached_property
    def _quantities(self) -> list[Floats]:
        """For each one, (4, nodes, levels): the prior times 1, the score, its square, and holding it."""
        tables = []
        for k, (levels, prior) in enumerate(zip(self.levels, self.prior, strict=True)):
            scores = levels - (prior @ levels)[:, None]
            tables.append(np.array([prior, prior * scores, prior * scores**2, prior * self._holding(k)]))
        return tables

    def _holding(self, misconception: int) -> Floats:
        """(levels,) the share of the people at each level who count as holders.

        A holder is nearer to the strongest level than to the weakest in how often they would choose its
        options, and would choose them often enough to show. Otherwise a quarter of the people would hold an
        idea whose answers hardly anyone gave. A level stands for a range of people, so the one that the
        boundary crosses counts in part.
        """
        items, options = self.options_of(misconception)
        rows = self.categories[items, options]
        by_item = self.ratios[self._pairs[:, 0] == misconception]
        ratios = by_item[np.searchsorted(self.items_of(misconception), items), rows]
        chosen = np.einsum("n,mn,mnq->q", np.exp(LOG_WEIGHTS), np.exp(self.log_curves[items, rows]), ratios)
        places = np.arange(len(chosen))
        halfway = (chosen[0] + chosen[-1]) / 2
        showing = min(_LEAST_SHARE_OF_ITEMS * len(by_item), _NEAR_THE_STRONGEST * chosen[-1])
        boundary = np.interp(max(halfway, showing), np.maximum.accumulate(chosen), places)
        return np.clip(places + 0.5 - boundary, 0, 1)

    def _shares(self, misconception: int, codes: Ints, right: Floats) -> Floats:
        """(persons, 2) the share and the expected share, for people with this share `right`."""
        own = self.members[:, 0] == misconception
        items, options = self.options_of(misconception)
        chosen, expected = (codes[:, items] == options).sum(axis=1), np.zeros(len(codes))
        for item, curve in zip(items, self.expected[own], strict=True):
            expected += np.interp(right, SHARES_RIGHT, curve) * (codes[:, item] >= 0)
        answered = (codes[:, np.unique(items)] >= 0).sum(axis=1)
        return np.c_[chosen, expected] / np.where(answered, answered, np.nan)[:, None]


@fast_kernel
def _posterior_means(
    choices: Ints, ability: Floats, items: Ints, ratios: Floats, quantities: Floats
) -> Floats:
    """(persons, 3): the sums of each quantity times the person's weight, over that of the first quantity.

    The weight of a node and a level is `ability` (persons, nodes) times the ratios of the person's answers.
    """
    n_nodes, n_levels = quantities.shape[1:]
    size = n_nodes * n_levels
    ratios, tables = ratios.reshape(len(items), -1, size), quantities.reshape(4, size)
    means, weight = np.empty((len(choices), 3)), np.empty(size)
    for s in range(len(choices)):
        for node in range(n_nodes):
            for level in range(n_levels):
                weight[node * n_levels + level] = ability[s, node]
        for pair, item in enumerate(items):
            choice = choices[s, item]
            if choice >= 0:
                for j in range(size):
                    weight[j] *= ratios[pair, choice, j]
        total = first = second = third = 0.0
        for j in range(size):
            total += weight[j] * tables[0, j]
            first += weight[j] * tables[1, j]
            second += weight[j] * tables[2, j]
            third += weight[j] * tables[3, j]
        means[s, 0], means[s, 1], means[s, 2] = first / total, second / total, third / total
    return means


def _from_version_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Version 1 has a normal holding on 13 levels, and moves each member's logit from its curve by
    shift + tilt * ability + slope * holding, which are the columns of `effects`.
    """
    levels, members, log_curves = np.linspace(-3.6, 3.6, 13), arrays["members"], arrays["log_curves"]
    pairs, pair_of = np.unique(members[:, :2], axis=0, return_inverse=True)
    moves = np.zeros((len(pairs), *log_curves.shape[1:], len(levels)))
    shift, tilt, slope = arrays["effects"].T[:, :, None, None]
    moves[pair_of, arrays["slots"][members[:, 1], members[:, 2]]] = (
        shift + tilt * NODES[:, None] + slope * levels
    )
    raised = np.exp(moves.clip(-40, 40))
    totals = (np.exp(log_curves[pairs[:, 1]])[..., None] * raised).sum(axis=1, keepdims=True)
    n_names = len(arrays["names"])
    return {
        **arrays,
        "categories": arrays["slots"],
        "levels": np.tile(levels, (n_names, 1)),
        "prior": np.tile(softmax(-(levels**2) / 2), (n_names, len(NODES), 1)),
        "ratios": raised / totals,
    }


def share_right(responses: Responses, leaving_out: Ints | tuple[()] = ()) -> Floats:
    """Of the keyed items that a person was shown."""
    counted = np.array([bool(item.key) for item in responses.items])
    counted[list(leaving_out)] = False
    right = responses.total(
        [item.is_key & is_in for item, is_in in zip(responses.items, counted, strict=True)]
    )
    shown = np.count_nonzero((responses.codes != Missing.NOT_SHOWN.value) & counted, axis=1)
    return right / np.maximum(shown, 1)


def expected_by_score(responses: Responses, members: Ints) -> Floats:
    """(members, 41) the chance of choosing each, by share right x: (1 - x) times a smooth rate.

    The rate is a Gaussian kernel regression of the option's share of the wrong answers, so that a perfect
    score expects exactly none.
    """
    right = share_right(responses)
    width = 0.25 * len(right) ** -0.2
    weights = np.exp(-(((SHARES_RIGHT[:, None] - right) / width) ** 2) / 2) + 1e-9
    codes = responses.codes[:, members[:, 1]]
    rate = weights @ (codes == members[:, 2]) / (weights @ ((codes >= 0) * (1 - right)[:, None]) + 1e-12)
    return np.minimum(rate.T * (1 - SHARES_RIGHT), 1)
