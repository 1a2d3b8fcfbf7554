"""What ability alone says of each sheet, which every test for an unusual likeness of sheets starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from foilscope.arrays import Floats, Ints
from foilscope.core.quadrature import LOG_WEIGHTS, log_likelihoods


@dataclass(frozen=True, eq=False)
class Sheets:
    """choices     (sheets, items) positions among an item's options, with 0 for the key and -1 for none
    person      (sheets,) a number that is the same for the sittings of one person
    log_curves  (items, most options, nodes) the log chance of each option at each node of ability
    """

    choices: Ints
    person: Ints
    log_curves: Floats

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


def hash_codes(n_items: int) -> Ints:
    """(items, choices) fixed random numbers. Summed over a sheet's choices, they identify the sheet."""
    return np.random.default_rng(0).integers(2**63, size=(n_items, 128), dtype=np.uint64)
