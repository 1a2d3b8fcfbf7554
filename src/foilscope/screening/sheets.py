"""Answer sheets with what ability alone says of each, from which every test for unusual likeness starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from foilscope.arrays import Codes, Indices, LogProbabilities, Probabilities
from foilscope.core.compiled import kernel
from foilscope.core.quadrature import LOG_WEIGHTS, log_likelihoods

Hashes = NDArray[np.uint64]

# No code is larger than an int8 allows, and the code -1 takes the last column.
_N_CODES = 128


@dataclass(frozen=True, eq=False)
class Sheets:
    """The answers of some sittings, and option curves fitted to them.

    choices     (sheets, items) positions among an item's options, with 0 for the key and -1 for no answer
    person      (sheets,) a number that is the same for the sittings of one person, and never falls
    log_curves  (items, most options, nodes) the log chance of each option at each node of ability
    """

    choices: Codes
    person: Indices
    log_curves: LogProbabilities

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def n_pairs(self) -> float:
        """The number of pairs of sheets."""
        return len(self) * (len(self) - 1) / 2

    @cached_property
    def by_item(self) -> Codes:
        """The choices as (items, sheets), so that one item's answers are next to each other in memory."""
        return np.ascontiguousarray(self.choices.T)

    @cached_property
    def log_chances(self) -> LogProbabilities:
        """The log chance of each whole sheet, with a standard normal ability integrated out; (sheets,)."""
        return logsumexp(self._log_joint, axis=1)

    @cached_property
    def posterior(self) -> Probabilities:
        """Each sheet's posterior of ability; (sheets, nodes)."""
        return np.exp(self._log_joint - self.log_chances[:, None])

    @cached_property
    def _log_joint(self) -> LogProbabilities:
        return log_likelihoods(self.choices, self.log_curves) + LOG_WEIGHTS


def answer_hashes(n_items: int) -> Hashes:
    """Return a fixed random number for each answer to each item, as (items, codes)."""
    return np.random.default_rng(0).integers(2**63, size=(n_items, _N_CODES), dtype=np.uint64)


def hash_sheets(choices: Codes) -> Hashes:
    """Identify each row of `choices` (sheets, items) by the sum of its `answer_hashes`."""
    hashes = np.empty(len(choices), dtype=np.uint64)
    contiguous = np.require(choices, np.int8, ("C", "W"))
    _sum_hashes(contiguous, answer_hashes(choices.shape[1]), hashes)
    return hashes


@kernel
def _sum_hashes(choices: Codes, of_answer: Hashes, hashes: Hashes) -> None:
    """Fill `hashes` (sheets,). Unlike NumPy's indexing, this needs no eight-byte copy of the answers."""
    for sheet in range(len(choices)):
        total = np.uint64(0)
        for item in range(choices.shape[1]):
            total += of_answer[item, choices[sheet, item]]
        hashes[sheet] = total


def join_groups(groups: list[Indices], size: int) -> Indices:
    """Join the groups that share a member, and number the results from 1.

    groups  the members of each group, as positions below `size`
    size    how many things there are, such as sheets

    Returns each thing's number as (size,), with 0 for one that is in no group.
    """
    edges = np.empty((0, 2), dtype=np.int32)
    neighbours = [np.column_stack([group[:-1], group[1:]]) for group in groups]
    first, second = np.concatenate([edges, *neighbours], dtype=np.int32).T
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    _, component = connected_components(graph, directed=False)

    is_group = np.bincount(component) > 1
    numbers = is_group * is_group.cumsum()
    return numbers[component]
