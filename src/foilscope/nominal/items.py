"""The items' half of a sweep: a normal for each option's weights, which are its slopes and its intercept.

The answers bear only on differences between an item's options, and their Hessian couples every pair of
options. It is approximated here by that of independent normals, at a cost in proportion to the options. If
everyone had the same chances pi of choosing the options, the differences would have exactly the distribution
given by independent options with covariances

    V_c = (1 - pi_c) inv(H_c),       H_c = sum over persons of p_c (1 - p_c) E[x x'] + prior precision,

where H_c is the option's own block of the Hessian. Chances differ between people, so pi is chosen to match
the sizes of those blocks. With two options the result is exact whatever the chances.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.nominal import symmetric
from foilscope.nominal.persons import Sums

# The scale of the half-Cauchy hyperprior on the prior SDs of the slopes and of the intercepts.
HYPERPRIOR_SCALE = 5.0
# The longest move of an option's weights in one step, in logits. A full step can overshoot from afar.
_LONGEST_STEP = 1.0
# Each term of the series in `_with_persons_following` adds at most this part of the plain step's length.
_MOST_FOLLOWING = 0.7
# Iterations for pi. It only shares out variance within an item, so a rough value serves.
_MATCHING_ITERATIONS = 6


class ItemStep(NamedTuple):
    """One Newton step for all options. Here size = dims + 1.

    weights          (options, size) the new means, centred within each item
    covariances      (options, packed) V_c
    uncertainty      (size, size) the covariances of the centred weights, summed over the options
    log_determinant  of the covariance of the centred weights, over the directions in which they are free
    """

    weights: Floats
    covariances: Floats
    uncertainty: Floats
    log_determinant: float


def newton_step(
    layout: Layout, weights: Floats, sums: Sums, prior_variances: Floats, following_terms: int
) -> ItemStep:
    """Step toward the maximum of the persons' quadratic plus the prior, by V_c times the gradient.

    Args:
        layout: The options.
        weights: (options, size) the present means.
        sums: The options' quadratics, summed over the persons.
        prior_variances: (size,) of each column of the weights.
        following_terms: How far to lengthen the step; see `_with_persons_following`. With 0 it is plain.
    """
    places = symmetric.places(len(prior_variances))
    gradient = sums.linear - _times(sums.share_moments[:, places], weights) - weights / prior_variances

    # Centring an item's C independent priors leaves each option (C - 1) / C of its precision. An item with
    # one option has no free weights at all, and any proper prior serves it.
    n_options = layout.n_options[layout.item_of]
    free_shares = (n_options - 1) / n_options
    prior_sds = np.sqrt(prior_variances[:, None] / np.maximum(free_shares, 1 / 2))

    # In units of the prior, H_c is the identity plus the answers' part, which single precision inverts well.
    units = symmetric.outer(prior_sds.astype(np.float32))
    hessians = sums.hessians.T * units
    hessians[places.diagonal()] += 1
    inverses, hessian_log_determinant = _inverses(hessians, len(places))
    remainders = 1 - _matching_shares(layout, hessians[-1])
    covariances = (inverses * units * remainders).T

    information = sums.hessians[:, -1] / remainders
    step = _with_persons_following(covariances[:, places], gradient, information, sums, following_terms)
    step = _capped(layout, centred(layout, step))

    # For each item, that log determinant is sum_c log det V_c + log det sum_c inv(V_c) - size log C.
    size = len(places)
    summed_precisions = layout.item_sums((hessians / remainders).T).T
    _, of_summed_precisions = _inverses(summed_precisions, size)
    of_covariances = size * np.log(remainders).sum(dtype=float) - hessian_log_determinant
    of_units = 2 * np.log(prior_sds).sum(axis=0) @ free_shares
    log_determinant = of_covariances + of_summed_precisions - size * np.log(layout.n_options).sum() + of_units
    uncertainty = (free_shares @ covariances)[places]
    return ItemStep(weights + step, covariances, uncertainty, float(log_determinant))


def _with_persons_following(
    covariances: Floats, gradient: Floats, information: Floats, sums: Sums, n_terms: int
) -> Floats:
    """The step (options, size), lengthened because the persons will move along with the items.

    With the persons free, the curvature is less than inv(V_c) by their missing information (Louis, 1982).
    That is about `information_c` times their mean posterior covariance S, so the full step solves step = V_c
    (gradient_c + information_c S step). Each of the `n_terms` is one iteration of that equation.
    """
    size = gradient.shape[1]
    person_covariance = (sums.moments[symmetric.places(size)] - sums.mean_products) / sums.n_persons
    step = plain = _times(covariances, gradient)
    plain_lengths = np.sqrt(np.vecdot(plain, gradient).clip(0))
    for _ in range(n_terms):
        missing = information[:, None] * (step @ person_covariance)
        extra = _times(covariances, missing)
        # Lengths are in posterior standard deviations. The mean S can overstate that of an option's own
        # people.
        extra_lengths = np.sqrt(np.vecdot(extra, missing).clip(1e-30))
        fractions = np.minimum(_MOST_FOLLOWING * n_terms * plain_lengths / extra_lengths, 1)
        step = plain + extra * fractions[:, None]
    return step


def centred(layout: Layout, values: Floats) -> Floats:
    """`values` (options, columns) less their mean within each item."""
    means = layout.item_sums(values) / layout.n_options[:, None].astype(values.dtype)
    return values - means[layout.item_of]


def prior_variances(second_moments: Floats, n_free: int) -> Floats:
    """The posterior mode of each column's prior variance, given its weights' summed second moments.

    Under the half-Cauchy hyperprior of scale A, the mode v solves v = moments / (n_free + 2 v / (A^2 + v)).
    The hyperprior weighs little, so one iteration from v = moments / n_free is enough.
    """
    flat = second_moments / n_free
    return second_moments / (n_free + 2 * flat / (HYPERPRIOR_SCALE**2 + flat))


def _matching_shares(layout: Layout, curvatures: Floats) -> Floats:
    """(options,): shares pi of each item's options, with pi (1 - pi) in proportion to `curvatures`."""
    shares = np.zeros_like(curvatures)
    for _ in range(_MATCHING_ITERATIONS):
        sizes = curvatures / (1 - shares)
        # The cap is for an item with a single option, whose share would be one.
        shares = np.minimum(sizes / layout.item_sums(sizes)[layout.item_of], 0.999)
    return shares


def _inverses(packed: Floats, size: int) -> tuple[Floats, float]:
    """Invert matrices (packed, count) that exceed the identity. Also sums their own log determinants."""
    swept = np.array(packed, dtype=np.float32, order="C")
    log_determinant = symmetric.sweep_operator(swept, size, size)
    return -swept, log_determinant


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """Each option's matrix times its vector."""
    return np.einsum("cde,ce->cd", matrices, vectors.astype(np.float32))


def _capped(layout: Layout, step: Floats) -> Floats:
    """Shorten each item's step so that none of its options moves further than `_LONGEST_STEP`."""
    longest = layout.item_maxima(np.linalg.norm(step, axis=1))
    fractions = _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
    return step * fractions[layout.item_of, None]
