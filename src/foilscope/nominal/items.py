"""The item step: each option's normal posterior takes one Newton step, with the people held.

The notation is that of `persons`, whose quadratics are here summed over the people as functions of the
options' weights w, which are the slopes and the intercept.

The answers bear only on differences between an item's options, and their Hessian couples every pair of
options. It is approximated here by that of independent normals, at a cost in proportion to the options. If
everyone had the same chances pi of choosing the options, the differences would have exactly the distribution
given by independent options with covariances

    V_c = (1 - pi_c) inv(H_c),       H_c = sum over persons of p_c (1 - p_c) E[x x'] + prior precision,

where H_c is the option's own block of the Hessian. Chances differ between people, so pi is chosen to match
the sizes of those blocks. With two options the result is exact whatever the chances.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Probabilities
from foilscope.core.compiled import f32, fast_kernel
from foilscope.core.layout import Layout
from foilscope.nominal import matrices
from foilscope.nominal.matrices import add_inner_products, add_product, symmetric_product, unpack, zeros
from foilscope.nominal.persons import (
    Block,
    Cells,
    ItemTerms,
    PaddedAnswers,
    item_cells,
    item_span,
    padded_columns,
)

# The scale of the half-Cauchy hyperprior on the prior SDs of the slopes and of the intercepts.
HYPERPRIOR_SCALE = 5.0
# The longest move of an option's weights in one step, in logits. A full step can overshoot from afar.
_LONGEST_STEP = 1.0
# Each iteration in `_lengthened_step` may add this part of the plain step's length. It uses the mean
# posterior covariance of all people, which can overstate that of the people who consider a given option.
_MOST_LENGTHENING = 0.7
# The iterations that find pi. It only shares out variance within an item, so a rough value serves.
_MATCHING_ITERATIONS = 6


class _OptionQuadratics(NamedTuple):
    """The bound as a function of each option's weights, summed over people.

    linear         (options, size) the sum of targets_c E x + softening p_c E[x x'] m
    share_moments  (options, packed) the sum of softening p_c E[x x']
    hessians       (options, packed) the sum of softening p_c (1 - p_c) E[x x']

    The gradient in w_c is linear_c - share_moments_c w_c, and hessians_c is that option's own block of the
    negative Hessian.
    """

    linear: Floats
    share_moments: Floats
    hessians: Floats


@dataclass(eq=False)
class Sums:
    """What the item step needs to know of the people, summed over them.

    linear, share_moments, hessians            the options' quadratics, as in `_OptionQuadratics`
    moments                                    (packed,) E x x', whose last entry counts the people
    mean_products                              (size, size) E x E x'
    evidence, log_determinant, log_likelihood  as in `persons.PersonStep`
    """

    linear: Floats
    share_moments: Floats
    hessians: Floats
    moments: Floats
    mean_products: Floats
    evidence: Floats
    log_determinant: float = 0.0
    log_likelihood: float = 0.0

    @classmethod
    def zeros(cls, terms: ItemTerms) -> "Sums":
        """Return the sums over nobody, in the shapes that go with `terms`."""
        n_options, size = terms.weights.shape
        n_packed = matrices.n_packed(size)
        return cls(
            linear=np.zeros((n_options, size), np.float32),
            share_moments=np.zeros((n_options, n_packed), np.float32),
            hessians=np.zeros((n_options, n_packed), np.float32),
            moments=np.zeros(n_packed),
            mean_products=np.zeros((size, size)),
            evidence=np.zeros(size - 1),
        )

    def step_and_add(self, block: Block, terms: ItemTerms) -> None:
        """Step the people of `block` under the items' `terms`, and add them at their new moments."""
        step = block.step(terms)
        quadratics = _OptionQuadratics(self.linear, self.share_moments, self.hessians)
        _add_option_quadratics(quadratics, block.answers, terms.weights, block.moments, step.cells)
        self.moments += block.moments.sum(axis=1)
        means = block.means
        self.mean_products += means @ means.T
        self.evidence += step.evidence
        self.log_determinant += step.log_determinant
        self.log_likelihood += step.log_likelihood

    def __add__(self, other: "Sums") -> "Sums":
        names = [field.name for field in fields(self)]
        return Sums(*(getattr(self, name) + getattr(other, name) for name in names))

    @property
    def n_persons(self) -> int:
        """The number of people in the sums."""
        return round(self.moments[-1])

    @property
    def complements(self) -> Probabilities:
        """The mean of 1 - p_c among option c's choosers, as (options,), for `ItemTerms.from_normals`."""
        n_choosers = np.maximum(self.share_moments[:, -1], np.finfo(np.float32).tiny)
        return self.hessians[:, -1] / n_choosers

    @property
    def person_covariance(self) -> Floats:
        """The people's mean posterior covariance of x, as (size, size)."""
        return (unpack(self.moments) - self.mean_products) / self.n_persons


@fast_kernel
def _add_option_quadratics(
    quadratics: _OptionQuadratics, answers: PaddedAnswers, weights: Floats, moments: Floats, cells: Cells
) -> None:
    """Add a block's people to `quadratics`. This overwrites the softened shares of its `cells`."""
    size = weights.shape[1]
    for item in range(len(answers.width)):
        span = item_span(answers, item)
        options, width = span.options, span.width
        if not width:
            continue
        _, shares, softened, targets = item_cells(cells, span)
        persons = answers.person[span.places]
        second_moments = moments if span.has_everyone else padded_columns(moments, persons, width)
        means = second_moments[len(moments) - size :]
        mean_weights = zeros(size, width)
        add_product(weights[options].T, shares, mean_weights)

        linear = quadratics.linear[options]
        add_inner_products(targets, means, linear)
        add_inner_products(softened, symmetric_product(second_moments, mean_weights), linear)
        add_inner_products(softened, second_moments, quadratics.share_moments[options])
        for c in range(len(shares)):
            for s in range(width):
                softened[c, s] *= f32(1) - shares[c, s]
        add_inner_products(softened, second_moments, quadratics.hessians[options])


class ItemStep(NamedTuple):
    """The options' normals after a step.

    weights          (options, size) the means, centred within each item
    covariances      (options, packed) V_c
    information      (options,) the Hessian in the intercept over 1 - pi_c, which is about the number of
                     people who choose the option
    uncertainty      (size, size) the covariances of the centred weights, summed over the options
    log_determinant  of the covariance of the centred weights, over the directions in which they are free
    """

    weights: Floats
    covariances: Floats
    information: Floats
    uncertainty: Floats
    log_determinant: float


def step(layout: Layout, weights: Floats, sums: Sums, prior_variances: Floats, lengthenings: int) -> ItemStep:
    """Move the weights toward the maximum of their quadratic plus the prior, by V_c times the gradient.

    layout           the options
    weights          (options, size) the present means
    sums             the options' quadratics, summed over the people
    prior_variances  (size,) of each column of the weights
    lengthenings     the iterations of `_lengthened_step`; with 0 the step is plain
    """
    size = len(prior_variances)
    gradient = sums.linear - _times(unpack(sums.share_moments), weights) - weights / prior_variances

    # Centring an item's C independent priors leaves each option (C - 1) / C of its precision. An item with
    # one option has no free weights at all, and any proper prior serves it.
    n_options = layout.n_options[layout.item_of]
    free_shares = (n_options - 1) / n_options
    prior_sds = np.sqrt(prior_variances[:, None] / np.maximum(free_shares, 1 / 2))

    # With the weights in prior SDs, H_c is the identity plus the answers' part, which suits single precision.
    units = matrices.outer(prior_sds.astype(np.float32))
    hessians = sums.hessians.T * units
    hessians[matrices.positions(size).diagonal()] += 1
    inverses, log_det_hessians = _inverses(hessians, size)
    one_less_pi = 1 - _matching_shares(layout, hessians[-1])
    covariances = (inverses * units * one_less_pi).T

    information = sums.hessians[:, -1] / one_less_pi
    move = _lengthened_step(unpack(covariances), gradient, information, sums.person_covariance, lengthenings)
    move = _capped(layout, centred(layout, move))

    # An item's centred weights have the log determinant sum_c log det V_c + log det sum_c inv(V_c) - size
    # log C, to which the change of units adds a last term.
    log_det_covariances = size * np.log(one_less_pi).sum(dtype=float) - log_det_hessians
    summed_precisions = layout.item_sums((hessians / one_less_pi).T).T
    _, log_det_precisions = _inverses(summed_precisions, size)
    log_n_options = size * np.log(layout.n_options).sum()
    log_det_units = 2 * np.log(prior_sds).sum(axis=0) @ free_shares
    return ItemStep(
        weights=weights + move,
        covariances=covariances,
        information=information,
        uncertainty=unpack(free_shares @ covariances),
        log_determinant=float(log_det_covariances + log_det_precisions - log_n_options + log_det_units),
    )


def _matching_shares(layout: Layout, curvatures: Floats) -> Probabilities:
    """Return shares pi (options,) that add to one in each item, with pi (1 - pi) like the `curvatures`."""
    shares = np.zeros_like(curvatures)
    for _ in range(_MATCHING_ITERATIONS):
        sizes = curvatures / (1 - shares)
        totals = layout.item_sums(sizes)[layout.item_of]
        # The cap is for an item with a single option, whose share would be one.
        shares = np.minimum(sizes / totals, 0.999)
    return shares


def _lengthened_step(
    covariances: Floats, gradient: Floats, information: Floats, person_covariance: Floats, n_iterations: int
) -> Floats:
    """Return the Newton step (options, size), lengthened because the people will move along with the items.

    With the people free, the curvature is less than inv(V_c) by their missing information (Louis, 1982). That
    is about information_c times their mean posterior covariance S, so the full step is the fixed point of

        step = V_c (gradient_c + information_c S step).

    covariances        (options, size, size) V_c
    gradient           (options, size)
    information        (options,)
    person_covariance  (size, size) S
    n_iterations       of that equation, starting from the plain step V_c gradient_c
    """
    plain = _times(covariances, gradient)
    # Lengths are in posterior standard deviations.
    plain_lengths = np.sqrt(np.vecdot(plain, gradient).clip(0))
    longest_extras = _MOST_LENGTHENING * n_iterations * plain_lengths
    lengthened = plain
    for _ in range(n_iterations):
        missing = information[:, None] * (lengthened @ person_covariance)
        extra = _times(covariances, missing)
        extra_lengths = np.sqrt(np.vecdot(extra, missing).clip(1e-30))
        fractions = np.minimum(longest_extras / extra_lengths, 1)
        lengthened = plain + extra * fractions[:, None]
    return lengthened


def _capped(layout: Layout, move: Floats) -> Floats:
    """Shorten each item's `move` so that none of its options goes further than `_LONGEST_STEP`."""
    longest = layout.item_maxima(np.linalg.norm(move, axis=1))
    fractions = _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
    return move * fractions[layout.item_of, None]


def centred(layout: Layout, values: Floats) -> Floats:
    """Return `values` (options, columns) less their mean within each item of `layout`."""
    means = layout.item_sums(values) / layout.n_options[:, None].astype(values.dtype)
    return values - means[layout.item_of]


def prior_variances(second_moments: Floats, n_free: int) -> Floats:
    """Return the posterior mode of the prior variance of each column of the weights, as (size,).

    Under the half-Cauchy hyperprior of scale A, the mode v solves v = moments / (n_free + 2 v / (A^2 + v)).
    The hyperprior weighs little, so one iteration from v = moments / n_free is enough.

    second_moments  (size,) E w^2, summed over the options
    n_free          the options less one for each item
    """
    first_guess = second_moments / n_free
    return second_moments / (n_free + 2 * first_guess / (HYPERPRIOR_SCALE**2 + first_guess))


def _inverses(packed: Floats, size: int) -> tuple[Floats, float]:
    """Invert matrices H (packed, count), and return the inverses with the sum of log det H.

    Each H has `size` rows, and must be the identity plus a positive semi-definite matrix.
    """
    swept = np.array(packed, dtype=np.float32, order="C")
    log_determinant = matrices.sweep_operator(swept, size, size)
    return -swept, log_determinant


def _times(blocks: Floats, vectors: Floats) -> Floats:
    """Return each option's matrix (options, size, size) times its vector (options, size)."""
    return np.einsum("cde,ce->cd", blocks, vectors.astype(np.float32))
