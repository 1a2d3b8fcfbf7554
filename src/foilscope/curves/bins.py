"""The share who chose each option in bins of equal frequency: the points drawn beside the curves."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.curves.cycle import bin_count, equal_bins
from foilscope.curves.density import shares_of_nodes
from foilscope.curves.layout import person_blocks
from foilscope.curves.model import CurveModel

MOST_BINS = 20


@dataclass(frozen=True)
class Bins:
    """`counts` (rows, bins) of people, and the bins' mean positions."""

    counts: Floats
    positions: Floats


def bin_answers(model: CurveModel, codes: Ints, index: Floats) -> Bins:
    """`index` is missing for people who are to be left out.

    The cycle puts each person in one bin. The marginal fits share a person among bins by the posterior,
    because bins of estimated scores would show steeper points than any true curve.
    """
    scored = ~np.isnan(index)
    n_bins = bin_count(int(scored.sum()))
    if model.method == "cycle":
        bins, positions = equal_bins(index[scored], n_bins)
        own = np.zeros(len(index), dtype=int)
        own[scored] = bins
    else:
        shares = shares_of_nodes(model.weights, np.linspace(0, 1, min(n_bins, MOST_BINS) + 1))
        positions = (model.weights * model.nodes) @ shares / (model.weights @ shares)
    counts = np.zeros((model.layout.n_rows, len(positions)))
    for rows in person_blocks(codes):
        block = codes[rows]
        members = np.eye(n_bins)[own[rows]] if model.method == "cycle" else model.posterior(block)[0] @ shares
        counts += model.layout.one_hot(block).T @ (members * scored[rows, None])
    return Bins(counts, positions)
