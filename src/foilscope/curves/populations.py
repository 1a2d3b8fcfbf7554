"""A normal distribution of ability for each population, as parameters of the likelihood.

Population g has the parameters (m_g, log s_g). On a saved model's scale these are its mean and standard
deviation. Otherwise the scale is set by everyone together, who have mean 0 and variance 1:

    mean_g = (m_g - m) / t,   sd_g = s_g / t
    m = sum of share_g m_g,   t² = sum of share_g ((m_g - m)² + s_g²)
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints

# The prior standard deviations of m and of log s. They matter only for a population of a few people.
PRIOR_SDS = np.array([2.0, 0.4])


@dataclass(frozen=True)
class Populations:
    """
    members   (persons,) each person's population
    sizes     (populations,) the weighted numbers of people
    anchored  whether a saved model sets the scale
    """

    members: Ints
    sizes: Floats
    anchored: bool = False

    @classmethod
    def of(cls, members: Ints, weights: Floats, anchored: bool = False) -> "Populations":
        return cls(members, np.bincount(members, weights), anchored)

    @property
    def shares(self) -> Floats:
        return self.sizes / self.sizes.sum()

    @property
    def are_free(self) -> bool:
        """Whether there is anything to estimate. A lone population that sets the scale is standard normal."""
        return self.anchored or len(self.sizes) > 1

    def start(self) -> Floats:
        return np.zeros((len(self.sizes), 2))

    def moments(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The means and standard deviations, from parameters (populations, 2)."""
        origin, unit = self._scale(parameters)
        return (parameters[:, 0] - origin) / unit, np.exp(parameters[:, 1]) / unit

    def log_weights(self, parameters: Floats, nodes: Floats) -> Floats:
        """(populations, nodes)"""
        logs = -(self._standard_scores(parameters, nodes) ** 2) / 2
        return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)

    def penalty(self, parameters: Floats) -> float:
        return float(((parameters / PRIOR_SDS) ** 2).sum() / 2)

    def gradient(self, parameters: Floats, nodes: Floats, people: Floats) -> Floats:
        """Of the log-likelihood less the penalty. `people` (populations, nodes) are the E step's counts."""
        if not self.are_free:
            return np.zeros_like(parameters)
        means, sds = self.moments(parameters)
        standard = self._standard_scores(parameters, nodes)
        surplus = people - people.sum(axis=1, keepdims=True) * np.exp(self.log_weights(parameters, nodes))
        by_mean = (surplus * standard).sum(axis=1) / sds
        by_log_sd = (surplus * standard**2).sum(axis=1)
        if not self.anchored:
            # The chain rule through the origin m and the unit t.
            by_log_unit = -(by_mean @ means + by_log_sd.sum())
            by_mean = by_mean + self.shares * (by_log_unit * means - by_mean.sum())
            by_log_sd = by_log_sd + self.shares * by_log_unit * sds**2
        return np.c_[by_mean / self._scale(parameters)[1], by_log_sd] - parameters / PRIOR_SDS**2

    def information(self, parameters: Floats) -> Floats:
        """The diagonal of the information that known abilities would give, plus the prior's precision."""
        return (
            self.sizes[:, None] * np.c_[np.exp(-2 * parameters[:, 1]), np.full(len(parameters), 2)]
            + PRIOR_SDS**-2
        )

    def _scale(self, parameters: Floats) -> tuple[float, float]:
        if self.anchored:
            return 0.0, 1.0
        origin = self.shares @ parameters[:, 0]
        variance = self.shares @ ((parameters[:, 0] - origin) ** 2 + np.exp(2 * parameters[:, 1]))
        return float(origin), float(np.sqrt(variance))

    def _standard_scores(self, parameters: Floats, nodes: Floats) -> Floats:
        means, sds = self.moments(parameters)
        return (nodes - means[:, None]) / sds[:, None]
