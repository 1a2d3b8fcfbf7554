"""Integration over a standard normal ability, on an even grid."""

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel

NODES = np.linspace(-3.6, 3.6, 25)
LOG_WEIGHTS = log_softmax(-(NODES**2) / 2)


@kernel
def log_likelihoods(choices: Ints, log_curves: Floats) -> Floats:
    """(persons, nodes): the sum over answered items of the chosen option's log curve.

    `choices` is (persons, items), negative for no answer, and `log_curves` is (items, options, nodes).
    """
    sums = np.zeros((len(choices), log_curves.shape[2]))
    for s in range(len(choices)):
        for item in range(choices.shape[1]):
            choice = choices[s, item]
            if choice >= 0:
                for node in range(log_curves.shape[2]):
                    sums[s, node] += log_curves[item, choice, node]
    return sums
