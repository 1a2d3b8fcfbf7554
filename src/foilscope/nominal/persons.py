"""The person step: each person's normal posterior takes one Newton step, with the items held.

A person's abilities are followed by a constant 1, and an option's slopes by its intercept. Call these vectors
x and w, both of length size = dims + 1, so that the option's tendency is t = w . x. The variational bound
needs the posterior mean of log sum_c exp(t_c). For an item with C options it is taken as

    the maximum over shares p of   p . E t + entropy(p) + g(p . u),       g(v) = v / (1 + sqrt(1 + 4 v / C)),

where u_c is the posterior variance of t_c - p . t. With g(v) = v / 2 this is the bound of Knowles and Minka
(2011), which shrinks weak dimensions too far. The root removes most of its second-order slack. The best
shares solve

    p = softmax(E t + tilts),       tilts = softening * u / 2,       softening = 2 g'(p . u),

and each step improves the tilts once. With the shares held, a one-hot answer y adds a quadratic to the bound:

    targets . t - softening / 2 * (sum_c p_c t_c^2 - (p . t)^2),
    targets = y - p + softening * p * (E t - p . E t).

This module maximises the sum of those quadratics in x, and `items` does so in w. Every term is a sum over
options or involves their mean weights m = sum_c p_c w_c, so the cost grows with the options and not with
their pairs.

Arrays are float32, with people on the last axis. The loops index options by c, dimensions by d and e, and
people by s. A person is held as the second moments E x x', packed as in `matrices`. Since x ends in 1, the
last `size` of those are the means E x. Only the loops that need it for speed are `fast_kernel`s, since with
more of them a fit's last digits differ between freshly compiled kernels and cached ones.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Counts, Floats, Indices, Mask, Probabilities
from foilscope.core.answers import by_item
from foilscope.core.compiled import exp, f32, fast_kernel, kernel, log
from foilscope.nominal import matrices
from foilscope.nominal.matrices import (
    VECTOR_LENGTH,
    add_product,
    position,
    sweep_operator,
    symmetric_product,
    zeros,
)
from foilscope.nominal.posterior import Normals

# The longest move of a person in one step, in prior standard deviations. A full step can overshoot from afar.
_LONGEST_MOVE = 1.5
# A move that turns back is held to half the length of the last one, unless it is shorter than this. On very
# steep items a person would otherwise swing to and fro.
_SAFE_MOVE = 0.1


class ItemTerms(NamedTuple):
    """What the person step needs to know of the items.

    weights           (options, size) E w
    products          (options, packed) E w E w'
    covariances       (options, packed) cov(w), or no rows if it has been merged into the products
    product_forms     the products with the entries off the diagonal doubled, so that a plain sum of their
                      products with E x x' is the mean of a quadratic form in x
    covariance_forms  the same for the covariances
    """

    weights: Floats
    products: Floats
    covariances: Floats
    product_forms: Floats
    covariance_forms: Floats

    @classmethod
    def from_normals(
        cls, weights: Floats, covariances: Floats, complements: Probabilities | None = None
    ) -> "ItemTerms":
        """Prepare the terms from the options' normal posteriors.

        The items' uncertainty adds sum_c p_c (1 - p_c) x' cov(w_c) x to the variance of a person's
        tendencies. With one value of 1 - p_c for everyone, that term has the same form as the one from the
        products, and merging the two saves a quarter of a step.

        weights      (options, size) the means
        covariances  (options, packed)
        complements  (options,) the values that stand in for 1 - p_c, or None to use each person's own
        """
        products = matrices.outer(weights.T.astype(np.float32)).T
        if complements is not None:
            products += covariances * complements[:, None]
            covariances = covariances[:0]
        multiplicities = matrices.multiplicities(weights.shape[1])
        return cls(
            weights=_single(weights),
            products=_single(products),
            covariances=_single(covariances),
            product_forms=_single(products * multiplicities),
            covariance_forms=_single(covariances * multiplicities),
        )


class BasisChange(NamedTuple):
    """A change of the abilities' basis, which may also drop dimensions.

    on_moves    (dims, earlier dims) applies to a difference of abilities
    on_moments  (packed, earlier packed) applies to E x x'
    """

    on_moves: Floats
    on_moments: Floats

    @classmethod
    def from_map(cls, ability_map: Floats) -> "BasisChange":
        """Prepare the change that takes x to `ability_map @ x`, for a map (size, earlier size)."""
        return cls(_single(ability_map[:-1, :-1]), _single(matrices.congruence(ability_map)))


class PaddedAnswers(NamedTuple):
    """A block's answers item by item, as in `core.answers`, where a *place* is one person's answer.

    first_option  (items + 1,) item i has the options first_option[i] up to first_option[i + 1]
    first_place   (items + 1,) likewise for its places
    first_cell    (items + 1,) likewise for its cells, which form an array (options, width)
    width         (items,) the item's places, rounded up to whole vectors
    has_everyone  (items,) whether that width is exactly the block's people, who then need no gathering
    person        (places,) whose answer it is
    choice        (places,) the position of the answer among the item's options, or -1 for none
    """

    first_option: Indices
    first_place: Indices
    first_cell: Indices
    width: Counts
    has_everyone: Mask
    person: Indices
    choice: Codes


class ItemSpan(NamedTuple):
    """Where one item lies in a block's arrays. See `PaddedAnswers` for the terms."""

    options: slice
    places: slice
    cells: slice
    width: int
    has_everyone: bool


class Cells(NamedTuple):
    """The terms of the bound for each option and answer: flat for a block, (options, width) for one item.

    tilts     kept from step to step
    shares    p
    softened  softening * p, which is zero where there is no answer
    targets   the linear coefficients of the answer's quadratic
    """

    tilts: Floats
    shares: Probabilities
    softened: Floats
    targets: Floats


class PersonStep(NamedTuple):
    """What a block's step leaves for the item step and for measuring the bound.

    cells            the quadratics of the answers, from before the step
    log_likelihood   its posterior mean, from before the step
    log_determinant  the sum of log det S over the people's new covariances S
    evidence         (dims,) the sum of their log Savage-Dickey ratios, (mean_d^2 / S_dd + log S_dd) / 2.
                     Each is what a dimension gains over holding that person at zero on it.
    """

    cells: Cells
    log_likelihood: float
    log_determinant: float
    evidence: Floats


class _Quadratic(NamedTuple):
    """Each person's part of the bound as a function of x: linear . x - x' curvature x / 2.

    linear     (size, persons)
    curvature  (packed, persons)
    """

    linear: Floats
    curvature: Floats


class Block:
    """A few hundred people, whose arrays fit in the processor's cache.

    answers  their answers
    moments  (packed, persons) E x x'
    moves    (dims, persons) the last move of each person's mean
    tilts    (cells,)
    """

    def __init__(self, codes: Codes, n_options: Counts, abilities: Floats) -> None:
        """Start the people at known abilities.

        codes      (persons, items) the answers; a negative code is no answer
        n_options  (items,)
        abilities  (persons, dims)
        """
        n_persons, n_dims = abilities.shape
        self.answers = _padded_answers(codes, n_options)
        self.moments = zeros(matrices.n_packed(n_dims + 1), n_persons)
        self.moments[:] = matrices.outer(np.vstack([abilities.T, np.ones(n_persons)]))
        self.moves: Floats = np.zeros((n_dims, n_persons), np.float32)
        self.tilts = zeros(1, self.answers.first_cell[-1])[0]

    def step(self, terms: ItemTerms) -> PersonStep:
        """Move each person by one Newton step, under the items' `terms` in the same basis."""
        return _step(self.answers, terms, self.moments, self.moves, self.tilts)

    def change_basis(self, change: BasisChange) -> None:
        """Express the people in the basis to which the items have moved."""
        moments = zeros(len(change.on_moments), self.moments.shape[1])
        self.moments = np.matmul(change.on_moments, self.moments, out=moments)
        self.moves = change.on_moves @ self.moves

    @property
    def means(self) -> Floats:
        """A view (size, persons) of the mean abilities, and a row of ones."""
        size = len(self.moves) + 1
        return self.moments[-size:]

    def normals(self) -> Normals:
        """Return the posteriors, whose covariances are E[theta theta'] - E theta E theta'."""
        abilities = self.means[:-1]
        second_moments = self.moments[: -len(self.means)]
        return Normals(abilities, second_moments - matrices.outer(abilities))


def _padded_answers(codes: Codes, n_options: Counts) -> PaddedAnswers:
    """Lay out `codes` (persons, items) for the kernels."""
    answers = by_item(codes, n_options)
    n_places = np.diff(answers.first_place)
    width = n_places + -n_places % VECTOR_LENGTH
    return PaddedAnswers(
        first_option=answers.first_option,
        first_place=answers.first_place,
        first_cell=np.append(0, np.cumsum(width * n_options)),
        width=width,
        has_everyone=(n_places == len(codes)) & (width == len(codes)),
        person=answers.person,
        choice=answers.choice.astype(np.int8, copy=False),
    )


def _single(values: Floats) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float32)


@kernel
def _step(
    answers: PaddedAnswers, terms: ItemTerms, moments: Floats, moves: Floats, tilts: Floats
) -> PersonStep:
    """Give each person the normal that maximises their quadratic plus the prior N(0, I).

    Split the curvature as [[A, b], [b', c]], where b goes with the constant in x. The normal then has

        covariance S = inv(I + A),       mean = S (linear - b),

    except that a long move of the mean is cut short. The `moments`, `moves` and `tilts` change in place.
    """
    n_dims, n_persons = moves.shape
    cells = Cells(tilts, np.empty_like(tilts), np.empty_like(tilts), np.empty_like(tilts))
    quadratic = _Quadratic(zeros(n_dims + 1, n_persons), zeros(len(moments), n_persons))
    log_likelihood = _expand(answers, terms, moments, cells, quadratic)

    log_determinant = _solve(quadratic)
    solved = quadratic.curvature
    last_row = position(n_dims, 0)
    _move_means(moments[last_row:], solved[last_row:], moves)
    evidence = _store_moments(moments, solved, n_dims)
    return PersonStep(cells, log_likelihood, log_determinant, evidence)


# The first half of a step: from the answers to each person's quadratic.


@kernel
def _expand(
    answers: PaddedAnswers, terms: ItemTerms, moments: Floats, cells: Cells, quadratic: _Quadratic
) -> float:
    """Fill `cells` and `quadratic` from all answers, and return the posterior mean of the log-likelihood."""
    log_likelihood = 0.0
    for item in range(len(answers.width)):
        span = item_span(answers, item)
        if not span.width:
            continue
        persons = answers.person[span.places]
        if span.has_everyone:
            part = quadratic
        else:
            part = _Quadratic(zeros(len(quadratic.linear), span.width), zeros(len(moments), span.width))

        log_likelihood += _expand_item(
            choice=answers.choice[span.places],
            terms=_item_terms(terms, span),
            moments=moments if span.has_everyone else padded_columns(moments, persons, span.width),
            cells=item_cells(cells, span),
            quadratic=part,
        )
        if not span.has_everyone:
            _add_columns(part.linear, persons, quadratic.linear)
            _add_columns(part.curvature, persons, quadratic.curvature)
    return log_likelihood


@fast_kernel
def _expand_item(
    choice: Codes, terms: ItemTerms, moments: Floats, cells: Cells, quadratic: _Quadratic
) -> float:
    """Do `_expand` for one item. All arrays are cut to its options and its places."""
    n_options, width = cells.shares.shape
    size = terms.weights.shape[1]
    chosen = np.full(width, f32(-1))
    for s in range(len(choice)):
        chosen[s] = choice[s]

    tendencies = zeros(n_options, width)
    add_product(terms.weights, moments[len(moments) - size :], tendencies)
    log_sums = _tilted_softmax(tendencies, cells.tilts, cells.shares)
    log_likelihood = _log_likelihood_at_means(chosen, tendencies, log_sums, cells)

    deviations = _deviations(tendencies, cells.shares)
    mean_weights = zeros(size, width)
    add_product(terms.weights.T, cells.shares, mean_weights)
    variances = _tendency_variances(terms, moments, cells.shares, mean_weights, deviations)

    # For v = p . u, the softening is 1 / sqrt(1 + 4 v / C), and g(v) = softening * v / (1 + softening).
    spread = _mean_over_options(variances, cells.shares)
    softening = np.empty(width, np.float32)
    for s in range(width):
        answered = f32(chosen[s] >= 0)
        softening[s] = answered / np.sqrt(f32(1) + spread[s] * f32(4 / n_options))
        spread[s] *= softening[s]
        log_likelihood -= spread[s] / (f32(1) + softening[s])

    moved_shares = _improve_tilts(cells, variances, softening, spread)
    _set_targets(cells, chosen, moved_shares, softening, deviations)
    _add_quadratic(quadratic, terms, cells, softening, mean_weights)
    return log_likelihood


@kernel
def _tilted_softmax(tendencies: Floats, tilts: Floats, shares: Probabilities) -> Floats:
    """Set `shares` to softmax(tendencies + tilts), and return the logs of the normalisers, as (width,)."""
    n_options, width = shares.shape
    log_sums = np.empty(width, np.float32)
    for s in range(width):
        log_sums[s] = tendencies[0, s] + tilts[0, s]
    for c in range(1, n_options):
        for s in range(width):
            # This is a running maximum. Written as one, it would compile to a slow conditional store.
            log_sums[s] += max(tendencies[c, s] + tilts[c, s] - log_sums[s], f32(0))

    total = np.zeros(width, np.float32)
    for c in range(n_options):
        for s in range(width):
            shares[c, s] = exp(tendencies[c, s] + tilts[c, s] - log_sums[s])
            total[s] += shares[c, s]
    for s in range(width):
        log_sums[s] += log(total[s])
        total[s] = f32(1) / total[s]
    for c in range(n_options):
        for s in range(width):
            shares[c, s] *= total[s]
    return log_sums


@fast_kernel
def _log_likelihood_at_means(chosen: Floats, tendencies: Floats, log_sums: Floats, cells: Cells) -> f32:
    """Return the sum over answers of y . E t - p . E t - entropy(p) = y . E t - log_sum + p . tilts."""
    shares, tilts = cells.shares, cells.tilts
    n_options, width = shares.shape
    total = f32(0)
    for s in range(width):
        total -= f32(chosen[s] >= 0) * log_sums[s]
    for c in range(n_options):
        for s in range(width):
            total += f32(chosen[s] == f32(c)) * tendencies[c, s]
            total += f32(chosen[s] >= 0) * shares[c, s] * tilts[c, s]
    return total


@kernel
def _mean_over_options(values: Floats, shares: Probabilities) -> Floats:
    """Return p . values for each place, from (options, width) to (width,)."""
    n_options, width = shares.shape
    means = np.zeros(width, np.float32)
    for c in range(n_options):
        for s in range(width):
            means[s] += shares[c, s] * values[c, s]
    return means


@kernel
def _deviations(tendencies: Floats, shares: Probabilities) -> Floats:
    """Turn `tendencies` into E t_c - p . E t, in place, and return them."""
    centres = _mean_over_options(tendencies, shares)
    for c in range(len(shares)):
        for s in range(len(centres)):
            tendencies[c, s] -= centres[s]
    return tendencies


@kernel
def _tendency_variances(
    terms: ItemTerms, moments: Floats, shares: Probabilities, mean_weights: Floats, deviations: Floats
) -> Floats:
    """Return u, the posterior variance of t_c - p . t, as (options, width).

    u_c = E t_c^2 - 2 E[t_c (p . t)] + E (p . t)^2 - deviation_c^2,
    E t_c^2 = w_c' E[x x'] w_c + q_c,       E[t_c (p . t)] = w_c' E[x x'] m + p_c q_c,

    where q_c = E[x' cov(w_c) x] comes from the uncertainty of the option's weights.
    """
    n_options, width = shares.shape
    squares = zeros(n_options, width)
    add_product(terms.product_forms, moments, squares)
    cross_moments = zeros(n_options, width)
    add_product(terms.weights, symmetric_product(moments, mean_weights), cross_moments)

    from_weights = zeros(len(terms.covariances), width)
    add_product(terms.covariance_forms, moments, from_weights)
    for c in range(len(from_weights)):
        for s in range(width):
            squares[c, s] += from_weights[c, s]
            cross_moments[c, s] += shares[c, s] * from_weights[c, s]

    mean_square = _mean_over_options(cross_moments, shares)
    variances = squares
    for c in range(n_options):
        for s in range(width):
            second_moment = squares[c, s] - f32(2) * cross_moments[c, s] + mean_square[s]
            variances[c, s] = max(second_moment - deviations[c, s] * deviations[c, s], f32(0))
    return variances


@kernel
def _improve_tilts(cells: Cells, variances: Floats, softening: Floats, softened_spread: Floats) -> Floats:
    """Move the tilts toward softening * u / 2, and return the shares at the new tilts, not normalised.

    A wide posterior raises the curvature, which narrows the posterior again, so large tilts would swing. The
    move is therefore damped by the size of the tilts and by `softened_spread`, softening * p . u. The new
    shares are p (1 + move), which is right to first order.
    """
    shares, tilts = cells.shares, cells.tilts
    n_options, width = shares.shape
    moved_shares = np.empty((n_options, width), np.float32)
    for c in range(n_options):
        for s in range(width):
            goal = softening[s] * variances[c, s] * f32(0.5)
            damping = f32(1) + softened_spread[s] + goal + tilts[c, s]
            move = (goal - tilts[c, s]) / damping
            tilts[c, s] += move
            moved_shares[c, s] = shares[c, s] * (f32(1) + move)
    return moved_shares


@kernel
def _set_targets(
    cells: Cells, chosen: Floats, moved_shares: Floats, softening: Floats, deviations: Floats
) -> None:
    """Set the cells' softened shares, and their targets y - p + softening * p * deviation.

    The residual y - p takes the shares at the new tilts, which would otherwise count only in the next step.
    """
    shares, softened, targets = cells.shares, cells.softened, cells.targets
    n_options, width = shares.shape
    scale = np.zeros(width, np.float32)
    for c in range(n_options):
        for s in range(width):
            scale[s] += moved_shares[c, s]
    for s in range(width):
        scale[s] = f32(chosen[s] >= 0) / scale[s]
    for c in range(n_options):
        for s in range(width):
            residual = f32(chosen[s] == f32(c)) - moved_shares[c, s] * scale[s]
            softened[c, s] = softening[s] * shares[c, s]
            targets[c, s] = residual + softened[c, s] * deviations[c, s]


@fast_kernel
def _add_quadratic(
    quadratic: _Quadratic, terms: ItemTerms, cells: Cells, softening: Floats, mean_weights: Floats
) -> None:
    """Add one item's answers to the people's quadratics.

    linear    += sum_c targets_c w_c
    curvature += softening * (sum_c p_c w_c w_c' + sum_c p_c (1 - p_c) cov(w_c) - m m')
    """
    size, width = mean_weights.shape
    shares, softened, curvature = cells.shares, cells.softened, quadratic.curvature
    add_product(terms.weights.T, cells.targets, quadratic.linear)
    add_product(terms.products.T, softened, curvature)

    factors = np.empty((len(terms.covariances), width), np.float32)
    for c in range(len(factors)):
        for s in range(width):
            factors[c, s] = softened[c, s] * (f32(1) - shares[c, s])
    add_product(terms.covariances.T, factors, curvature)

    for d in range(size):
        for e in range(d + 1):
            entry = position(d, e)
            for s in range(width):
                curvature[entry, s] -= softening[s] * mean_weights[d, s] * mean_weights[e, s]


# The second half of a step: from each person's quadratic to their new normal.


@kernel
def _solve(quadratic: _Quadratic) -> float:
    """Overwrite the curvature with -S and, in its last row, the best mean. Return the sum of log det S."""
    linear, curvature = quadratic
    size, n_persons = linear.shape
    last_row = curvature[len(curvature) - size :]
    for d in range(size - 1):
        diagonal = position(d, d)
        for s in range(n_persons):
            curvature[diagonal, s] += f32(1)
            last_row[d, s] = linear[d, s] - last_row[d, s]
    return -sweep_operator(curvature, size, size - 1)


@kernel
def _move_means(means: Floats, goals: Floats, moves: Floats) -> None:
    """Move `means` toward `goals` as far as is safe, and replace the last `moves` (dims, persons)."""
    n_dims, n_persons = moves.shape
    squared_lengths, last_squared_lengths, agreements, fractions = zeros(4, n_persons)
    for d in range(n_dims):
        for s in range(n_persons):
            move = goals[d, s] - means[d, s]
            squared_lengths[s] += move * move
            last_squared_lengths[s] += moves[d, s] * moves[d, s]
            agreements[s] += move * moves[d, s]

    for s in range(n_persons):
        longest = _LONGEST_MOVE
        if agreements[s] < 0:
            longest = max(np.sqrt(last_squared_lengths[s]) / 2, _SAFE_MOVE)
        fractions[s] = longest / max(np.sqrt(squared_lengths[s]), longest)

    for d in range(n_dims):
        for s in range(n_persons):
            moves[d, s] = fractions[s] * (goals[d, s] - means[d, s])
            means[d, s] += moves[d, s]


@fast_kernel
def _store_moments(moments: Floats, solved: Floats, n_dims: int) -> Floats:
    """Set E theta theta' = mean mean' + S, where `solved` holds -S. Return the evidence of `PersonStep`."""
    evidence = np.empty(n_dims)
    n_persons = moments.shape[1]
    means = moments[position(n_dims, 0) :]
    for d in range(n_dims):
        diagonal = position(d, d)
        ratios = f32(0)
        for s in range(n_persons):
            variance = -solved[diagonal, s]
            ratios += means[d, s] * means[d, s] / variance + log(variance)
        evidence[d] = ratios / 2

        for e in range(d + 1):
            entry = position(d, e)
            for s in range(n_persons):
                moments[entry, s] = means[d, s] * means[e, s] - solved[entry, s]
    return evidence


# One item's part of a block's arrays.


@kernel
def item_span(answers: PaddedAnswers, item: int) -> ItemSpan:
    """Return where `item` lies in the arrays of the block that gave these `answers`."""
    return ItemSpan(
        slice(answers.first_option[item], answers.first_option[item + 1]),
        slice(answers.first_place[item], answers.first_place[item + 1]),
        slice(answers.first_cell[item], answers.first_cell[item + 1]),
        answers.width[item],
        answers.has_everyone[item],
    )


@kernel
def _item_terms(terms: ItemTerms, span: ItemSpan) -> ItemTerms:
    """Return the rows of `terms` that belong to one item's options."""
    return ItemTerms(
        terms.weights[span.options],
        terms.products[span.options],
        terms.covariances[span.options],
        terms.product_forms[span.options],
        terms.covariance_forms[span.options],
    )


@kernel
def item_cells(cells: Cells, span: ItemSpan) -> Cells:
    """Return views (options, width) of the part of a block's flat `cells` that lies in an item's `span`."""
    shape = (span.options.stop - span.options.start, span.width)
    return Cells(
        cells.tilts[span.cells].reshape(shape),
        cells.shares[span.cells].reshape(shape),
        cells.softened[span.cells].reshape(shape),
        cells.targets[span.cells].reshape(shape),
    )


@kernel
def padded_columns(values: Floats, persons: Indices, width: int) -> Floats:
    """Return values[:, persons], padded with zeros to `width`.

    With `core.compiled.gather`, which does not pad, a fit of booklets would take about a tenth longer.
    """
    columns = zeros(len(values), width)
    for row in range(len(values)):
        for s in range(len(persons)):
            columns[row, s] = values[row, persons[s]]
    return columns


@kernel
def _add_columns(part: Floats, persons: Indices, total: Floats) -> None:
    """Add `part`, without its padding, to total[:, persons]."""
    for row in range(len(part)):
        for s in range(len(persons)):
            total[row, persons[s]] += part[row, s]
