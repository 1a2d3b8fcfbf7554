"""What ability alone says of each sheet, which every test for an unusual likeness of sheets starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel
from foilscope.core.quadrature import LOG_WEIGHTS, log_likelihoods


@dataclass(frozen=True, eq=False)
class Sheets:
    """choices     (sheets, items) positions among an item's options, with 0 for the key and -1 for none
    person      (sheets,) a number that is the same for the sittings of one person, and never falls
    log_curves  (items, most options, nodes) the log chance of each option at each node of ability
    """

    choices: Ints
    person: Ints
    log_curves: Floats

    @cached_property
    def by_item(self) -> Ints:
        """The choices as (items, sheets)."""
        return np.ascontiguousarray(self.choices.T)

    @cached_property
    def _log_joint(self) -> Floats:
        return log_likelihoods(self.choices, self.log_curves) + LOG_WEIGHTS

    @cached_property
    def log_chances(self) -> Floats:
        """(sheets,) of each whole sheet, with ability integrated out."""
        return logsumexp(self._log_joint, axis=1)

    @cached_property
    def posterior(self) -> Floats:
        """(sheets, nodes)"""
        return np.exp(self._log_joint - self.log_chances[:, None])


def hash_sheets(choices: Ints) -> Ints:
    """(sheets,) the sum of the `hash_codes` of each sheet's `choices` (sheets, items)."""
    codes, hashes = hash_codes(choices.shape[1]), np.empty(len(choices), dtype=np.uint64)
    _sum_codes(np.require(choices, np.int8, ("C", "W")), codes, hashes)
    return hashes


@kernel
def _sum_codes(choices: Ints, codes: Ints, hashes: Ints) -> None:
    for s in range(len(choices)):
        total = np.uint64(0)
        for item in range(choices.shape[1]):
            total += codes[item, choices[s, item]]
        hashes[s] = total


def hash_codes(n_items: int) -> Ints:
    """(items, choices) fixed random numbers. Summed over a sheet's choices, they identify the sheet."""
    return np.random.default_rng(0).integers(2**63, size=(n_items, 128), dtype=np.uint64)
