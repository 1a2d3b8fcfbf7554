"""The share who chose each option in bins of equal frequency: the points drawn beside the curves."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.answers import encode, sampling_weights
from foilscope.curves.cycle import bin_counts, choose_n_bins, equal_bins
from foilscope.curves.density import shares_of_nodes
from foilscope.curves.model import CurveModel
from foilscope.responses import Responses

MOST_BINS = 20


@dataclass(frozen=True)
class Bins:
    """`counts` (rows, bins) of people, and the bins' mean positions."""

    counts: Floats
    positions: Floats


def bin_answers(model: CurveModel, responses: Responses) -> Bins:
    """The cycle puts each person in one bin. The marginal fits share a person among bins by the posterior,
    because bins of estimated scores would show steeper points than any true curve.
    """
    codes, scored = responses.codes, responses.answered
    n_bins = choose_n_bins(int(scored.sum()))
    weights = sampling_weights(responses)
    weights = weights * scored / weights[scored].mean()
    if model.method == "cycle":
        answers = encode(codes[scored], model.layout, weights=weights[scored])
        bins, positions = equal_bins(
            model.score(responses)["index"].to_numpy()[scored], n_bins, answers.weights
        )
        return Bins(bin_counts(answers, bins, n_bins), positions)
    shares = shares_of_nodes(model.weights, np.linspace(0, 1, min(n_bins, MOST_BINS) + 1))
    counts = np.zeros((model.layout.n_rows, shares.shape[1]))
    for rows, posterior in model.posteriors(codes):
        members = posterior @ shares.astype(np.float32) * weights[rows, None].astype(np.float32)
        counts += model.layout.one_hot(codes[rows], np.float32).T @ members
    return Bins(counts, (model.weights * model.nodes) @ shares / (model.weights @ shares))
