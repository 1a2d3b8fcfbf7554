"""The compiled loops of one sweep over a block of people: `expand`, `update_persons` and `add_item_sums`.

A person's abilities are followed by a constant 1, and an option's slopes by its intercept. Call these vectors
x and w, both of length size = dims + 1, so that the option's tendency is t = w . x. For an item with C
options, the expected log-sum-exp of the tendencies is taken as

    max over shares p of   p . t + entropy(p) + g(p . u),       g(v) = v / (1 + sqrt(1 + 4 v / C)),

where u_c is the posterior variance of t_c - p . t. With g(v) = v / 2 this is the bound of Knowles and Minka
(2011), which shrinks weak dimensions too far. The root removes most of its second-order slack. The best
shares are p = softmax(t + tilts) with tilts = g'(p . u) u, and each sweep improves the tilts by one step.

With the shares held, an answer y adds a quadratic to the bound:

    targets . t - softening / 2 * (sum_c p_c t_c^2 - (p . t)^2),
    softening = 2 g'(p . u),       targets = y - p + softening * p * (E t - p . E t).

Every term is a sum over options or involves their mean weights m = sum_c p_c w_c, so the cost is in
proportion to the options and not to their pairs. Arrays are float32, with people on the last axis. Second
moments are packed as in `symmetric`, which leaves the means in the last `size` rows. Flat arrays of cells,
with a value for each option and place, follow `core.answers`.
"""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import exp, f32, fast_kernel, log
from foilscope.nominal.products import (
    add_columns,
    add_inner_products,
    add_product,
    columns,
    symmetric_product,
    zeros,
)
from foilscope.nominal.symmetric import sweep_operator

# The longest move of a person in one step, in prior standard deviations. A full step can overshoot from afar.
_LONGEST_MOVE = 1.5
# On very steep items even that swings to and fro. So a move that turns back is held to half the length of the
# last one, unless it is shorter than this.
_SAFE_MOVE = 0.1


@fast_kernel
def _softmax(tendencies: Floats, tilts: Floats, shares: Floats, log_sum: Floats, total: Floats) -> None:
    """shares = softmax(tendencies + tilts) over the options, with the log normaliser `log_sum`.

    `total` is scratch, and must hold zeros.
    """
    n_options, width = shares.shape
    for s in range(width):
        log_sum[s] = tendencies[0, s] + tilts[0, s]
    for c in range(1, n_options):
        for s in range(width):
            # The running maximum. Written as one, it would compile to a slow conditional store.
            log_sum[s] += max(tendencies[c, s] + tilts[c, s] - log_sum[s], f32(0))
    for c in range(n_options):
        for s in range(width):
            shares[c, s] = exp(tendencies[c, s] + tilts[c, s] - log_sum[s])
            total[s] += shares[c, s]
    for s in range(width):
        log_sum[s] += log(total[s])
        total[s] = f32(1) / total[s]
    for c in range(n_options):
        for s in range(width):
            shares[c, s] *= total[s]


@fast_kernel
def _expand_item(
    choice: Ints,
    weights: Floats,
    products: Floats,
    product_forms: Floats,
    covariances: Floats,
    covariance_forms: Floats,
    moments: Floats,
    tilts: Floats,
    targets: Floats,
    shares: Floats,
    softened: Floats,
    linear: Floats,
    curvature: Floats,
) -> np.float32:
    """`expand` for one item, with the arrays cut to its options and to the people who have a place in it."""
    n_options, n_places = shares.shape
    size = weights.shape[1]
    by_place = zeros(np.int64(8), n_places)
    chosen, softening, log_sum, centre = by_place[0], by_place[1], by_place[2], by_place[3]
    common, spread, total = by_place[4], by_place[5], by_place[6]
    for s in range(n_places):
        chosen[s] = -1
    for s in range(len(choice)):
        chosen[s] = choice[s]

    tendencies = zeros(n_options, n_places)
    add_product(weights, moments[len(moments) - size :], tendencies)
    _softmax(tendencies, tilts, shares, log_sum, by_place[7])
    mean = zeros(size, n_places)
    add_product(weights.T, shares, mean)

    # With the weights at their means: E t_c^2 and E t_c (p . t). Then what the weights' own variance adds.
    squares, by_option = zeros(n_options, n_places), zeros(n_options, n_places)
    add_product(product_forms, moments, squares)
    add_product(weights, symmetric_product(moments, mean), by_option)
    item_variances = zeros(len(covariances), n_places)
    add_product(covariance_forms, moments, item_variances)

    # u_c = E t_c^2 - 2 E t_c (p . t) + E (p . t)^2 - (E t_c - p . E t)^2, and the spread is p . u.
    for c in range(len(item_variances)):
        for s in range(n_places):
            squares[c, s] += item_variances[c, s]
            by_option[c, s] += shares[c, s] * item_variances[c, s]
    for c in range(n_options):
        for s in range(n_places):
            centre[s] += shares[c, s] * tendencies[c, s]
            common[s] += shares[c, s] * by_option[c, s]
    variances = squares
    for c in range(n_options):
        for s in range(n_places):
            deviation = tendencies[c, s] - centre[s]
            variance = squares[c, s] - f32(2) * by_option[c, s] + common[s] - deviation * deviation
            variances[c, s] = max(variance, f32(0))
            spread[s] += shares[c, s] * variances[c, s]

    log_likelihood = f32(0)
    for s in range(n_places):
        answered = f32(chosen[s] >= 0)
        softening[s] = answered / np.sqrt(f32(1) + spread[s] * f32(4 / n_options))
        spread[s] *= softening[s]
        log_likelihood -= answered * log_sum[s] + spread[s] / (f32(1) + softening[s])

    # A wide posterior raises the curvature, which narrows it again, so large tilts swing unless damped. The
    # residuals y - p then take the shares at the new tilts, to first order, which saves a step of delay.
    moved_shares = by_option
    for c in range(n_options):
        for s in range(n_places):
            log_likelihood += f32(chosen[s] == f32(c)) * tendencies[c, s]
            log_likelihood += f32(chosen[s] >= 0) * shares[c, s] * tilts[c, s]
            goal = softening[s] * variances[c, s] * f32(0.5)
            gap = goal - tilts[c, s]
            move = gap / (f32(1) + spread[s] + goal + tilts[c, s])
            tilts[c, s] += move
            moved_shares[c, s] = shares[c, s] * (f32(1) + move)
            total[s] += moved_shares[c, s]
    for s in range(n_places):
        total[s] = f32(chosen[s] >= 0) / total[s]
    for c in range(n_options):
        for s in range(n_places):
            residual = f32(chosen[s] == f32(c)) - moved_shares[c, s] * total[s]
            softened[c, s] = softening[s] * shares[c, s]
            targets[c, s] = residual + softened[c, s] * (tendencies[c, s] - centre[s])

    add_product(weights.T, targets, linear)
    add_product(products.T, softened, curvature)
    for c in range(len(item_variances)):
        for s in range(n_places):
            item_variances[c, s] = softened[c, s] * (f32(1) - shares[c, s])
    add_product(covariances.T, item_variances, curvature)
    for d in range(size):
        row = d * (d + 1) // 2
        for e in range(d + 1):
            for s in range(n_places):
                curvature[row + e, s] -= softening[s] * mean[d, s] * mean[e, s]
    return log_likelihood


@fast_kernel
def expand(
    first_option: Ints,
    first_place: Ints,
    first_cell: Ints,
    person: Ints,
    choice: Ints,
    weights: Floats,
    products: Floats,
    product_forms: Floats,
    covariances: Floats,
    covariance_forms: Floats,
    moments: Floats,
    tilts: Floats,
    expansion: Floats,
    linear: Floats,
    curvature: Floats,
) -> float:
    """Sum each person's quadratic, linear . x - x' curvature x / 2, and return the expected log-likelihood.

    first_option to choice       the answers, as in `persons.Block`
    weights to covariance_forms  the items, as in `persons.ItemTerms`
    moments                      (packed, persons) E x x'
    tilts                        (1, cells) moved one step
    expansion                    (3, cells) filled with the targets, p and softening * p, for `add_item_sums`
    linear, curvature            (size, persons) and (packed, persons), added to
    """
    log_likelihood = 0.0
    for item in range(len(first_option) - 1):
        first, end = first_option[item], first_option[item + 1]
        persons = person[first_place[item] : first_place[item + 1]]
        width = (first_cell[item + 1] - first_cell[item]) // (end - first)
        cells, shape = slice(first_cell[item], first_cell[item + 1]), (end - first, width)
        if not width:
            continue
        everyone = len(persons) == width == moments.shape[1]
        own_linear = linear if everyone else zeros(len(linear), width)
        own_curvature = curvature if everyone else zeros(len(curvature), width)
        log_likelihood += _expand_item(
            choice[first_place[item] : first_place[item + 1]],
            weights[first:end],
            products[first:end],
            product_forms[first:end],
            covariances[first:end],
            covariance_forms[first:end],
            moments if everyone else columns(moments, persons, width),
            tilts[0, cells].reshape(shape),
            expansion[0, cells].reshape(shape),
            expansion[1, cells].reshape(shape),
            expansion[2, cells].reshape(shape),
            own_linear,
            own_curvature,
        )
        if not everyone:
            add_columns(own_linear, persons, linear)
            add_columns(own_curvature, persons, curvature)
    return log_likelihood


@fast_kernel
def update_persons(
    linear: Floats, curvature: Floats, moments: Floats, moves: Floats, evidence: Floats
) -> float:
    """Give each person the normal that maximises their quadratic plus the standard normal prior.

    Its covariance is S = inv(I + curvature), and its mean is a Newton step away, limited in length.
    Returns the sum of the log determinants of the S.

    linear, curvature  as `expand` gives them; `curvature` is overwritten
    moments, moves     (packed, persons) E x x' and (dims, persons) the means' last moves; both are replaced
    evidence           (dims,) gets the log Savage-Dickey ratios (mean^2 / S_dd + log S_dd) / 2, which are
                       what a dimension gains over holding the person at zero on it
    """
    size, n_persons = linear.shape
    n_dims = size - 1
    means, solution = moments[len(moments) - size :], curvature[len(moments) - size :]
    for d in range(n_dims):
        for s in range(n_persons):
            curvature[d * (d + 3) // 2, s] += f32(1)
            solution[d, s] = linear[d, s] - solution[d, s]
    log_determinant = -sweep_operator(curvature, size, n_dims)

    for s in range(n_persons):
        squared_length = last_squared_length = agreement = f32(0)
        for d in range(n_dims):
            move = solution[d, s] - means[d, s]
            squared_length += move * move
            last_squared_length += moves[d, s] * moves[d, s]
            agreement += move * moves[d, s]
        longest = max(np.sqrt(last_squared_length) / 2, _SAFE_MOVE) if agreement < 0 else _LONGEST_MOVE
        fraction = f32(longest / max(np.sqrt(squared_length), longest))
        for d in range(n_dims):
            moves[d, s] = fraction * (solution[d, s] - means[d, s])
            means[d, s] += moves[d, s]

    for d in range(n_dims):
        row, ratios = d * (d + 1) // 2, f32(0)
        for s in range(n_persons):
            variance = -curvature[row + d, s]
            ratios += means[d, s] * means[d, s] / variance + log(variance)
        evidence[d] += ratios / 2
        for e in range(d + 1):
            for s in range(n_persons):
                moments[row + e, s] = means[d, s] * means[e, s] - curvature[row + e, s]
    return log_determinant


@fast_kernel
def add_item_sums(
    first_option: Ints,
    first_place: Ints,
    first_cell: Ints,
    person: Ints,
    weights: Floats,
    moments: Floats,
    expansion: Floats,
    linear: Floats,
    share_moments: Floats,
    hessians: Floats,
) -> None:
    """Add up each option's quadratic over the persons, at their new moments. The inputs are as for `expand`.

    linear         (options, size) gets targets_c E x + softening p_c E[x x'] m
    share_moments  (options, packed) gets softening p_c E[x x']
    hessians       (options, packed) gets softening p_c (1 - p_c) E[x x']

    The gradient in w_c is then linear_c - share_moments_c w_c, and hessians_c is its own block of the
    Hessian.
    """
    size = weights.shape[1]
    for item in range(len(first_option) - 1):
        first, end = first_option[item], first_option[item + 1]
        persons = person[first_place[item] : first_place[item + 1]]
        width = (first_cell[item + 1] - first_cell[item]) // (end - first)
        cells, shape = slice(first_cell[item], first_cell[item + 1]), (end - first, width)
        if not width:
            continue
        everyone = len(persons) == width == moments.shape[1]
        own_moments = moments if everyone else columns(moments, persons, width)
        targets = expansion[0, cells].reshape(shape)
        shares = expansion[1, cells].reshape(shape)
        softened = expansion[2, cells].reshape(shape)

        mean = zeros(size, width)
        add_product(weights[first:end].T, shares, mean)
        add_inner_products(targets, own_moments[len(moments) - size :], linear[first:end])
        add_inner_products(softened, symmetric_product(own_moments, mean), linear[first:end])
        add_inner_products(softened, own_moments, share_moments[first:end])
        for c in range(end - first):
            for s in range(width):
                softened[c, s] *= f32(1) - shares[c, s]
        add_inner_products(softened, own_moments, hessians[first:end])
