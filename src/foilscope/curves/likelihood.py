"""The E step: the marginal likelihood of the answers, and its gradient (Bock and Aitkin, 1981).

For person j of population g, with case weight w_j,

    log L = sum over j of w_j log sum over nodes q of density_g(q) * product over items i of P_i,choice(q)

A blank that counts as wrong contributes 1 - P_i,key(q), the chance of any wrong answer. With n_r(q) the
expected count of option r, N_i(q) that of its item and b(q) the grid's functions, the gradient for the
option's coefficients is the sum over nodes of (n_r - N_i P_r) b.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.core.quadrature import GridModel, Posterior
from foilscope.curves.answers import PILOT_PEOPLE, Answers
from foilscope.curves.basis import Grid
from foilscope.curves.populations import Populations


@dataclass(frozen=True)
class Expectation:
    """The E step at `coefficients` (rows, K) and the populations' `parameters` (populations, 2).

    log_likelihood  less the populations' penalty; `gradient` and `population_gradient` are its derivatives
    probabilities   (rows, nodes)
    counts          (rows, nodes) the expected number of people at each node who chose the option
    totals          (items, nodes) the same for all who count on the item
    people          (populations, nodes) the same for each population
    means           (some persons, K) the posterior means of the grid's functions, for evenly spaced people
    mean_square     the weighted mean over everyone of the squared posterior mean of theta
    """

    layout: Layout
    coefficients: Floats
    parameters: Floats
    log_likelihood: float
    gradient: Floats
    population_gradient: Floats
    probabilities: Floats
    counts: Floats
    totals: Floats
    people: Floats
    means: Floats
    mean_square: float

    @property
    def density(self) -> Floats:
        """(nodes,) everyone's posteriors, pooled."""
        return self.people.sum(axis=0) / self.people.sum()

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and variance (items, nodes) of the chosen option's value, from `values` (rows,)."""
        means = self.layout.item_sums(values[:, None] * self.probabilities)
        squares = self.layout.item_sums(values[:, None] ** 2 * self.probabilities)
        return means, squares - means**2


class _BlockSums(NamedTuple):
    """One block's share of an `Expectation`."""

    log_likelihood: float
    squares: float
    counts: Floats
    people: Floats
    means: Floats


@dataclass(frozen=True)
class Likelihood:
    """The marginal likelihood of these answers, as a function of the coefficients and the populations.

    `correction` (items, nodes) is taken from the log-likelihood of everyone who counts on an item. It cancels
    the prior's pull on the populations; see `em.scale_correction`.
    """

    answers: Answers
    grid: Grid
    populations: Populations
    correction: Floats | None = None

    @cached_property
    def pilot(self) -> "Likelihood":
        """The likelihood of the pilot sample, which is this one unless there are very many people."""
        rows, pilot = self.answers.pilot_rows, self.answers.pilot
        if rows is None:
            return self
        members = self.populations.members[rows]
        sizes = np.bincount(members, pilot.weights, minlength=len(self.populations.sizes)).astype(float)
        populations = replace(self.populations, members=members, sizes=sizes)
        return Likelihood(pilot, self.grid, populations, self.correction)

    def expect(self, coefficients: Floats, parameters: Floats) -> Expectation:
        """One pass over the people, at `coefficients` (rows, K) and `parameters` (populations, 2)."""
        answers, layout, grid = self.answers, self.answers.layout, self.grid
        model, probabilities, log_likelihood = self._tabulate(coefficients, parameters)
        outcome_counts = np.zeros((len(answers.item_of_outcome), len(grid.nodes)))
        people = np.zeros(model.log_priors.shape)
        squares, means = 0.0, []
        for sums in answers.map(lambda block: self._sum_block(model, block), answers.blocks):
            log_likelihood += sums.log_likelihood
            squares += sums.squares
            outcome_counts += sums.counts
            people += sums.people
            means.append(sums.means)

        counts, totals = outcome_counts[: layout.n_rows], answers.item_totals(outcome_counts)
        residuals = counts - probabilities * totals[layout.item_of]
        if answers.blank_is_wrong:
            # A blank is shared among its item's distractors in proportion to their chances.
            blanks_per_chance = outcome_counts[layout.n_rows :] * np.exp(
                -layout.log_chance_wrong(probabilities)
            )
            residuals += probabilities * layout.is_wrong[:, None] * blanks_per_chance[layout.item_of]
        return Expectation(
            layout=layout,
            coefficients=coefficients,
            parameters=parameters,
            log_likelihood=log_likelihood - self.populations.penalty(parameters),
            gradient=residuals @ grid.design.T,
            population_gradient=self.populations.gradient(parameters, grid.nodes, people),
            probabilities=probabilities,
            counts=counts,
            totals=totals,
            people=people,
            means=np.vstack(means),
            mean_square=squares / answers.size,
        )

    def value(self, coefficients: Floats, parameters: Floats) -> float:
        """The `log_likelihood` of `expect`, at half the cost."""
        answers = self.answers
        model, _, constant = self._tabulate(coefficients, parameters)

        def of_block(block: slice) -> float:
            return float(answers.weights[block] @ self.posterior(model, block).log_likelihoods)

        return constant + sum(answers.map(of_block, answers.blocks)) - self.populations.penalty(parameters)

    def model_at(self, point: Expectation) -> GridModel:
        """The curves and priors of an E step, to pass to `posterior`."""
        return self._tabulate(point.coefficients, point.parameters)[0]

    def posterior(self, model: GridModel, block: slice) -> Posterior:
        """The posteriors under `model` of one of the answers' blocks, each person under their population."""
        return model.posterior(self.answers.choices(block), self.populations.members[block])

    def _tabulate(self, coefficients: Floats, parameters: Floats) -> tuple[GridModel, Floats, float]:
        """The model on the grid, the probabilities (rows, nodes), and the log-likelihood that it leaves out.

        Each log curve is centred before it is rounded to single precision. The centres make up most of the
        log-likelihood, and are added in double precision.
        """
        answers, layout, grid = self.answers, self.answers.layout, self.grid
        log_curves = coefficients @ grid.design
        probabilities, log_sums = layout.softmax(log_curves)
        log_curves -= log_sums[layout.item_of]
        if answers.blank_is_wrong:
            log_curves = np.vstack([log_curves, layout.log_chance_wrong(probabilities)])
        if self.correction is not None:
            log_curves -= self.correction[answers.item_of_outcome]
        centres = log_curves @ grid.weights
        log_curves -= centres[:, None]
        log_priors = self.populations.log_weights(parameters, grid.nodes)
        model = GridModel(answers.lookup, log_curves.astype(np.float32), log_priors)
        return model, probabilities, float(answers.outcome_counts @ centres)

    def _sum_block(self, model: GridModel, block: slice) -> _BlockSums:
        answers, design = self.answers, self.grid.design.astype(np.float32)
        choices, members = answers.choices(block), self.populations.members[block]
        posterior, log_likelihoods, spans = model.posterior(choices, members)
        weights = answers.weights[block]
        thetas = posterior @ design[1]
        means = posterior[:: max(answers.n_persons // PILOT_PEOPLE, 1)] @ design.T

        posterior *= weights[:, None].astype(np.float32)
        counts = choices.sum_by_option(len(answers.item_of_outcome), posterior, spans)
        is_member = np.arange(len(model.log_priors))[:, None] == members
        people = is_member.astype(np.float32) @ posterior
        return _BlockSums(float(weights @ log_likelihoods), float(weights @ thetas**2), counts, people, means)
