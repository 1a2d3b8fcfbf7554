"""The E step: the marginal likelihood of the answers, and its gradient (Bock and Aitkin, 1981).

For person j of population g, with case weight w_j,

    log L = sum over j of w_j log sum over nodes q of density_g(q) * product over items i of P_i,choice(q)

A blank that counts as wrong contributes 1 - P_i,key(q), the chance of any wrong answer.

The likelihood has two sets of parameters. The `coefficients` (rows, K) give the options' logits (basis.py).
With n_r(q) the expected count of option r, N_i(q) that of its item and b(q) the grid's functions, the
gradient for the option's coefficients is

    sum over nodes of (n_r - N_i P_r) b

The `population_parameters` (populations, 2) give the normal densities, as `Populations` describes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Floats, Indices, LogProbabilities, Probabilities
from foilscope.core.layout import Layout
from foilscope.core.quadrature import GridModel, Posterior
from foilscope.curves.answers import PILOT_PEOPLE, Answers
from foilscope.curves.basis import Grid

# The prior standard deviations of a population's mean and of its log standard deviation. They keep a
# population of a few people from shrinking to a point or leaving the grid, and matter for no other.
POPULATION_PRIOR_SDS = np.array([2.0, 0.4])


@dataclass(frozen=True)
class Expectation:
    """The result of one E step.

    layout                 the options that the rows stand for
    coefficients           (rows, K) at which the step was taken
    population_parameters  (populations, 2) likewise
    log_likelihood         in nats, less the penalty of the populations' prior
    gradient               (rows, K) its derivatives by the coefficients
    population_gradient    (populations, 2) its derivatives by the populations' parameters
    probabilities          (rows, nodes) the curves
    counts                 (rows, nodes) the expected number of people at each node who chose the option
    item_counts            (items, nodes) the same for all takers of the item
    population_counts      (populations, nodes) the same for all members of the population
    function_means         (some persons, K) the posterior means of the grid's functions. In large data they
                           are kept for evenly spaced people only.
    mean_square_score      the weighted mean over everyone of the squared posterior mean of theta
    """

    layout: Layout
    coefficients: Floats
    population_parameters: Floats
    log_likelihood: float
    gradient: Floats
    population_gradient: Floats
    probabilities: Probabilities
    counts: Floats
    item_counts: Floats
    population_counts: Floats
    function_means: Floats
    mean_square_score: float

    @property
    def density(self) -> Probabilities:
        """Everyone's posteriors pooled into one distribution of theta, as (nodes,)."""
        return self.population_counts.sum(axis=0) / self.population_counts.sum()

    @property
    def takers(self) -> Floats:
        """The effective number of people who took each item, as (items,)."""
        return self.item_counts.sum(axis=1)

    def item_moments(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each item's score given theta, both as (items, nodes).

        `points` (rows,) is what each option adds to that score.
        """
        means = self.layout.item_sums(points[:, None] * self.probabilities)
        squares = self.layout.item_sums(points[:, None] ** 2 * self.probabilities)
        return means, squares - means**2


class _BlockSums(NamedTuple):
    """One block of people's part in the fields of an `Expectation`."""

    log_likelihood: float
    squared_scores: float
    outcome_counts: Floats
    population_counts: Floats
    function_means: Floats


class _Tables(NamedTuple):
    """The model at one value of the parameters, tabulated on the grid.

    model          gives people's posteriors, and their log-likelihoods up to a constant
    probabilities  (rows, nodes) the curves
    constant       what everyone's log-likelihoods under `model` together leave out
    """

    model: GridModel
    probabilities: Probabilities
    constant: float


@dataclass(frozen=True)
class Likelihood:
    """The marginal likelihood of some answers, as a function of the coefficients and the populations.

    answers      the data
    grid         the quadrature, and the functions that make up a logit
    populations  the distribution of theta for each person
    correction   (items, nodes) a term that is taken from the log-likelihood of each of an item's takers. It
                 cancels the prior's pull on the populations; see `_scale_correction` in em.py.
    """

    answers: Answers
    grid: Grid
    populations: "Populations"
    correction: Floats | None = None

    @cached_property
    def pilot(self) -> "Likelihood":
        """The likelihood of the pilot sample, which is this one unless there are very many people."""
        persons = self.answers.pilot_persons
        if persons is None:
            return self
        answers = self.answers.pilot
        members = self.populations.members[persons]
        sizes = np.bincount(members, answers.weights, minlength=len(self.populations.sizes)).astype(float)
        populations = replace(self.populations, members=members, sizes=sizes)
        return replace(self, answers=answers, populations=populations)

    def expect(self, coefficients: Floats, population_parameters: Floats) -> Expectation:
        """Take an E step, which is one pass over the people.

        coefficients           (rows, K)
        population_parameters  (populations, 2)
        """
        answers, grid, populations = self.answers, self.grid, self.populations
        model, probabilities, log_likelihood = self._tabulate(coefficients, population_parameters)

        outcome_counts = np.zeros((answers.n_outcomes, len(grid.nodes)))
        population_counts = np.zeros(model.log_priors.shape)
        squared_scores = 0.0
        function_means = []
        for sums in answers.map(lambda block: self._sum_block(model, block), answers.blocks):
            log_likelihood += sums.log_likelihood
            squared_scores += sums.squared_scores
            outcome_counts += sums.outcome_counts
            population_counts += sums.population_counts
            function_means.append(sums.function_means)

        layout = answers.layout
        counts, blank_counts = np.split(outcome_counts, [layout.n_rows])
        item_counts = answers.item_totals(outcome_counts)
        residuals = counts - probabilities * item_counts[layout.item_of]
        if answers.blank_is_wrong:
            # A blank is shared among its item's distractors in proportion to their chances.
            blanks_per_chance = blank_counts * np.exp(-layout.log_chance_wrong(probabilities))
            residuals += probabilities * layout.is_wrong[:, None] * blanks_per_chance[layout.item_of]
        return Expectation(
            layout=layout,
            coefficients=coefficients,
            population_parameters=population_parameters,
            log_likelihood=log_likelihood - populations.penalty(population_parameters),
            gradient=residuals @ grid.design.T,
            population_gradient=populations.gradient(population_parameters, grid.nodes, population_counts),
            probabilities=probabilities,
            counts=counts,
            item_counts=item_counts,
            population_counts=population_counts,
            function_means=np.vstack(function_means),
            mean_square_score=squared_scores / answers.effective_size,
        )

    def model_at(self, e_step: Expectation) -> GridModel:
        """Return the curves and densities at which `e_step` was taken, to pass to `posterior`."""
        return self._tabulate(e_step.coefficients, e_step.population_parameters).model

    def posterior(self, model: GridModel, block: slice) -> Posterior:
        """Return the posteriors under `model` of a `block` of people, each in their own population."""
        return model.posterior(self.answers.choices(block), self.populations.members[block])

    def _tabulate(self, coefficients: Floats, population_parameters: Floats) -> _Tables:
        """Tabulate the log chance of each outcome and the log density of each population at the nodes."""
        answers, layout, grid = self.answers, self.answers.layout, self.grid
        log_curves = coefficients @ grid.design
        probabilities, log_sums = layout.softmax(log_curves)
        log_curves -= log_sums[layout.item_of]
        if answers.blank_is_wrong:
            log_curves = np.vstack([log_curves, layout.log_chance_wrong(probabilities)])
        if self.correction is not None:
            log_curves -= self.correction[answers.item_of_outcome]

        # The curves' mean levels make up most of the log-likelihood. They are taken out before the curves are
        # rounded to single precision, and added up in double precision.
        levels = log_curves @ grid.weights
        log_curves -= levels[:, None]
        log_densities = self.populations.log_densities(population_parameters, grid.nodes)
        model = GridModel(answers.lookup, log_curves.astype(np.float32), log_densities)
        return _Tables(model, probabilities, constant=float(answers.outcome_counts @ levels))

    def _sum_block(self, model: GridModel, block: slice) -> _BlockSums:
        """Find the posteriors of one block of people, and add them up by outcome and by population."""
        answers = self.answers
        choices = answers.choices(block)
        members = self.populations.members[block]
        weights = answers.weights[block]
        posteriors, log_likelihoods, spans = model.posterior(choices, members)

        design = self.grid.design.astype(np.float32)
        scores = posteriors @ design[1]
        stride = max(answers.n_persons // PILOT_PEOPLE, 1)
        function_means = posteriors[::stride] @ design.T

        posteriors *= weights[:, None].astype(np.float32)
        is_member = np.arange(len(model.log_priors))[:, None] == members
        return _BlockSums(
            log_likelihood=float(weights @ log_likelihoods),
            squared_scores=float(weights @ scores**2),
            outcome_counts=choices.sum_by_option(answers.n_outcomes, posteriors, spans),
            population_counts=is_member.astype(np.float32) @ posteriors,
            function_means=function_means,
        )


@dataclass(frozen=True)
class Populations:
    """The normal distributions of theta, one for each population (see populations.py).

    Population g has the parameters (m_g, log s_g), which the methods take as `parameters` (populations, 2).
    On a saved model's scale these are its mean and log standard deviation. Otherwise the scale is set by
    everyone together, who have mean 0 and variance 1, through an origin m and a unit t:

        mean_g = (m_g - m) / t        m  = sum of share_g m_g
        sd_g   = s_g / t              t² = sum of share_g ((m_g - m)² + s_g²)

    members   (persons,) each person's population
    sizes     (populations,) the weighted numbers of people
    anchored  whether a saved model sets the scale
    """

    members: Indices
    sizes: Floats
    anchored: bool = False

    @classmethod
    def from_members(cls, members: Indices, weights: Floats, anchored: bool = False) -> "Populations":
        """Count the sizes from the case `weights` (persons,). `members` and `anchored` are the fields."""
        return cls(members, np.bincount(members, weights).astype(float), anchored)

    @property
    def shares(self) -> Probabilities:
        """Each population's share of the people."""
        return self.sizes / self.sizes.sum()

    @property
    def are_free(self) -> bool:
        """Whether there is anything to estimate. A lone population that sets the scale is standard normal."""
        return self.anchored or len(self.sizes) > 1

    def standard_parameters(self) -> Floats:
        """Return the parameters that make every population standard normal."""
        return np.zeros((len(self.sizes), 2))

    def log_densities(self, parameters: Floats, nodes: Floats) -> LogProbabilities:
        """Return the log of each population's share at each of the `nodes`, as (populations, nodes)."""
        z_scores = self._z_scores(parameters, nodes)
        return log_softmax(-(z_scores**2) / 2, axis=1)

    def penalty(self, parameters: Floats) -> float:
        """Return minus the log prior density of the `parameters`, up to a constant."""
        return float(((parameters / POPULATION_PRIOR_SDS) ** 2).sum() / 2)

    def gradient(self, parameters: Floats, nodes: Floats, counts: Floats) -> Floats:
        """Return the gradient (populations, 2) of the log-likelihood less the penalty, at `parameters`.

        `counts` (populations, nodes) are the E step's numbers of people at the `nodes`. Let z be a node's
        standard score, and e the surplus of its count over what the population's density predicts. Then

            d / d mean = sum of e z / sd        d / d log sd = sum of e z²
        """
        if not self.are_free:
            return np.zeros_like(parameters)
        means, sds = self._means_and_sds(parameters)
        z_scores = self._z_scores(parameters, nodes)
        densities = np.exp(self.log_densities(parameters, nodes))
        surplus = counts - counts.sum(axis=1, keepdims=True) * densities
        by_mean = (surplus * z_scores).sum(axis=1) / sds
        by_log_sd = (surplus * z_scores**2).sum(axis=1)

        if not self.anchored:
            # Each population also moves all the others, through the origin m and the unit t.
            by_log_unit = -(by_mean @ means + by_log_sd.sum())
            by_mean = by_mean + self.shares * (by_log_unit * means - by_mean.sum())
            by_log_sd = by_log_sd + self.shares * by_log_unit * sds**2
        _, unit = self._origin_and_unit(parameters)
        return np.column_stack([by_mean / unit, by_log_sd]) - parameters / POPULATION_PRIOR_SDS**2

    def information(self, parameters: Floats) -> Floats:
        """Return the information (populations, 2) at `parameters` if abilities were known, plus the prior's.

        A person tells 1 / s² about the mean, and 2 about the log standard deviation.
        """
        about_mean = np.exp(-2 * parameters[:, 1])
        per_person = np.column_stack([about_mean, np.full_like(about_mean, 2)])
        return self.sizes[:, None] * per_person + POPULATION_PRIOR_SDS**-2

    def _origin_and_unit(self, parameters: Floats) -> tuple[float, float]:
        """Return the m and t of the class's formula, which an anchor fixes at 0 and 1."""
        if self.anchored:
            return 0.0, 1.0
        means, log_sds = parameters.T
        origin = self.shares @ means
        variance = self.shares @ ((means - origin) ** 2 + np.exp(2 * log_sds))
        return float(origin), float(np.sqrt(variance))

    def _means_and_sds(self, parameters: Floats) -> tuple[Floats, Floats]:
        origin, unit = self._origin_and_unit(parameters)
        means, log_sds = parameters.T
        return (means - origin) / unit, np.exp(log_sds) / unit

    def _z_scores(self, parameters: Floats, nodes: Floats) -> Floats:
        means, sds = self._means_and_sds(parameters)
        return (nodes - means[:, None]) / sds[:, None]
