"""The default engine: sweeps of Newton steps on one objective, the variational bound

    bound = E log P(answers | abilities, weights) - KL(posterior || prior),

where the posterior is an independent normal, with a full covariance, for each person and each option. An
option's weights are its slopes and its intercept, size = dims + 1 numbers in all. `fit` is the whole loop.
One sweep of it

1. steps every person (`persons`, on the threads or the cluster of `workers`);
2. steps every option (`items`);
3. changes the basis, so that the abilities are standardised and the slopes lie on their principal axes;
4. measures the bound and the move, and drops dimensions that the answers do not support (`dimensions`).

The change of basis leaves the likelihood alone and raises the prior, and it saves most of the sweeps
(parameter expansion; Liu, Rubin and Wu, 1998). Momentum saves more.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Codes, Counts, Floats, Mask
from foilscope.core.layout import Layout
from foilscope.nominal import dimensions, items, matrices
from foilscope.nominal.dimensions import Support
from foilscope.nominal.items import Sums
from foilscope.nominal.persons import BasisChange, ItemTerms
from foilscope.nominal.posterior import (
    Estimate,
    Normals,
    Posterior,
    principal_axes,
    square_root,
    weight_transform,
)
from foilscope.nominal.start import Start
from foilscope.nominal.workers import Workers
from foilscope.progress import Progress

# A fit has converged when the moves still to come are estimated to add up to less than this, in posterior
# standard deviations.
TOLERANCE = 0.05
MAX_SWEEPS = 1000
# The rate is the ratio of one sweep's move to the last. It is taken to be at least this, since a slow
# direction can hide behind a fast one.
_FASTEST_RATE = 0.7
# It is taken to be at most this, so that moves at the level of rounding error end the fit.
_SLOWEST_RATE = 0.98
# The rate compares two stretches of at least this many sweeps. Shorter ones take a lull for the end.
_SHORTEST_STRETCH = 3
# No dimension is dropped before this sweep, because the start understates the weak ones.
_WARM_UP = 5
# A dimension that explains no association between items is sought when the fit has settled, and also after
# every so many sweeps, because it can keep the fit from ever settling.
_SWEEPS_BETWEEN_CHECKS = 15

# The iterations by which `items.step` is lengthened. More save no sweeps.
_LENGTHENINGS = 2
# The first sweeps correct the start, and their direction says nothing about the later ones.
_SWEEPS_WITHOUT_MOMENTUM = 2
# After k sweeps in one direction the momentum is k / (k + delay). Nesterov's delay of 3 overshoots, because
# most fits need only a dozen sweeps.
_MOMENTUM_DELAY = 5
# A fit is diverging if its moves grow while the bound falls by this many nats. Acceleration can cause that
# where the answers are nearly determined, so from then on the item step is not lengthened.
_DIVERGING_FALL = 0.1
# Each such sweep also cuts the limit on momentum, which starts at one, by this factor.
_MOMENTUM_CUT = 0.8

# With this many answers to every item, and this many people for each free option, the items are so well
# known that the shortcut in `ItemTerms.from_normals` shrinks the slopes by under 1%.
_MANY_ANSWERS = 5000
_MANY_PERSONS_AN_OPTION = 50


@dataclass(frozen=True, eq=False)
class State:
    """The items between two sweeps, in the principal basis.

    weights          (options, size) posterior means
    covariances      (options, packed) posterior covariances
    information      (options,) as in `items.ItemStep`
    prior_variances  (size,) of each column of the weights
    ability_map      (size, earlier size) takes the people from the basis of their last step to this one
    velocity         (options, size) the weights' last move
    steady_sweeps    for how many sweeps the steps have kept their direction. Momentum grows with it.
    n_diverging      the sweeps so far in which the fit was diverging
    """

    weights: Floats
    covariances: Floats
    information: Floats
    prior_variances: Floats
    ability_map: Floats
    velocity: Floats
    steady_sweeps: int
    n_diverging: int

    @classmethod
    def at_rest(cls, layout: Layout, weights: Floats) -> "State":
        """Return a state that is certain of these `weights` (options, size), and has no momentum."""
        weights = weights.astype(float)
        n_options, size = weights.shape
        return cls(
            weights=weights,
            covariances=np.zeros((n_options, matrices.n_packed(size)), np.float32),
            information=np.zeros(n_options),
            # The small addition keeps the prior proper for a column that starts at zero.
            prior_variances=(weights**2).sum(axis=0) / layout.n_free + 0.01,
            ability_map=np.eye(size),
            velocity=np.zeros(weights.shape),
            steady_sweeps=-_SWEEPS_WITHOUT_MOMENTUM,
            n_diverging=0,
        )

    @property
    def n_dims(self) -> int:
        """The number of dimensions that are left."""
        return self.weights.shape[1] - 1

    def without(self, dropped: Mask) -> "State":
        """Return this state without the dimensions that are marked in `dropped` (dims,)."""
        kept = np.append(~dropped, True)
        rows, columns = matrices.triangle(len(kept))
        return replace(
            self,
            weights=self.weights[:, kept],
            covariances=self.covariances[:, kept[rows] & kept[columns]],
            prior_variances=self.prior_variances[kept],
            ability_map=self.ability_map[kept],
            velocity=self.velocity[:, kept],
        )

    def posterior(self, layout: Layout, persons: Normals) -> Posterior:
        """Join the items with the `persons`, who are still in the basis of their last step."""
        covariances = matrices.unpack(self.covariances).astype(float)
        posterior = Posterior.from_normals(layout, self.weights, covariances, persons)
        return replace(posterior, basis=self.ability_map[:-1, :-1].T, offset=self.ability_map[:-1, -1])


class Measures(NamedTuple):
    """What the rules for stopping and for dropping dimensions need to know of a sweep.

    support     of each dimension
    change      the root mean square move of the column that moved most, in posterior standard deviations
    divergence  KL(posterior || prior) after the sweep. The next person step gives the rest of that bound.
    """

    support: Support
    change: float
    divergence: float


class _HistoryRow(NamedTuple):
    """A row of a fit's `history`. The bound is unknown at the start and just after a drop."""

    dims: int
    bound: float
    change: float


def fit(
    codes: Codes, layout: Layout, start: Start, *, workers: Workers, max_steps: int | None, progress: Progress
) -> Estimate:
    """Sweep from `start` until the items settle and the answers support every dimension that is left.

    codes      (persons, items) the answers; a negative code is no answer
    layout     the options of those items
    start      the first weights and abilities, which set the number of dimensions allowed
    workers    the threads or the cluster that hold the people
    max_steps  the most sweeps, or None for `MAX_SWEEPS`
    progress   is told of each sweep
    """
    n_persons = len(codes)
    workers.load(codes, layout.n_options, start.abilities)
    state = State.at_rest(layout, start.weights)
    # Well-known items let everyone share one value of 1 - p_c; see `ItemTerms.from_normals`.
    use_shortcut = items_well_known(np.count_nonzero(codes >= 0, axis=0), n_persons, layout)
    complements: Floats | None = np.zeros(layout.n_rows) if use_shortcut else None

    history: list[_HistoryRow] = []
    since_drop: list[Measures] = []
    converged = False
    while not converged and len(history) < (max_steps or MAX_SWEEPS):
        # Update the people, and then the items.
        terms = ItemTerms.from_normals(state.weights, state.covariances, complements)
        sums = workers.step_persons(BasisChange.from_map(state.ability_map), terms)
        lengthenings = 0 if state.n_diverging else _LENGTHENINGS
        state, measures = update_items(layout, state, sums, lengthenings)
        if use_shortcut:
            complements = sums.complements

        # Measure the sweep.
        bound = sums.log_likelihood - since_drop[-1].divergence if since_drop else np.nan
        history.append(_HistoryRow(state.n_dims, bound, measures.change))
        since_drop.append(measures)
        if _is_diverging(history):
            state = replace(state, n_diverging=state.n_diverging + 1)
        progress("Nominal model", len(history), None)

        # Stop, or go on without the dimensions that have no support.
        converged = _distance_left([sweep.change for sweep in since_drop]) < TOLERANCE
        dropped = _dimensions_to_drop(layout, state, since_drop, n_persons, settled=converged)
        if dropped.any() and len(history) >= _WARM_UP:
            state = state.without(dropped)
            since_drop = []
            converged = False

    persons = Normals.joined(workers.unload(), n_persons, n_dims=state.ability_map.shape[1] - 1)
    steps = pd.RangeIndex(1, len(history) + 1, name="step")
    return Estimate(state.posterior(layout, persons), converged, pd.DataFrame(history, steps))


def items_well_known(n_answers: Counts, n_persons: int, layout: Layout) -> bool:
    """Return whether the items' uncertainty is slight, given the number of answers (items,) to each."""
    fewest = n_answers[n_answers > 0].min()
    return bool(fewest >= _MANY_ANSWERS and n_persons >= _MANY_PERSONS_AN_OPTION * layout.n_free)


def update_items(layout: Layout, state: State, sums: Sums, lengthenings: int) -> tuple[State, Measures]:
    """Step the items, standardise the abilities, add momentum, and turn to the principal axes.

    Returns the new state, and the measures of the sweep that this completes.

    layout        the options
    state         the items as the person step saw them
    sums          what that step gave
    lengthenings  as for `items.step`
    """
    step = items.step(layout, state.weights, sums, state.prior_variances, lengthenings)

    standardise = _standardising_transform(sums, step.weights, state.weights)
    uncertainty = standardise.T @ step.uncertainty @ standardise
    move = step.weights @ standardise - state.weights

    velocity, steady_sweeps = _with_momentum(state, move, uncertainty.diagonal())
    weights = state.weights + velocity

    moments = weights.T @ weights + uncertainty
    turn = weight_transform(principal_axes(moments[:-1, :-1]))
    prior_variances = items.prior_variances((turn.T @ moments @ turn).diagonal(), layout.n_free)
    transform = standardise @ turn
    on_covariances = matrices.congruence(transform.T).T.astype(np.float32)
    updated = replace(
        state,
        weights=weights @ turn,
        covariances=step.covariances @ on_covariances,
        information=step.information,
        prior_variances=prior_variances,
        ability_map=np.linalg.inv(transform),
        velocity=velocity @ turn,
        steady_sweeps=steady_sweeps,
    )

    # The support was measured on the old axes, and each new axis takes that of the old one nearest to it.
    nearest = np.abs(transform[:, :-1]).argmax(axis=0).clip(max=state.n_dims - 1)
    gains, signals = dimensions.measure_support(step, sums.evidence, layout.n_free)
    support = Support(gains[nearest], signals[nearest])
    squared_moves = (velocity**2).sum(axis=0) / uncertainty.diagonal()

    # Second moments now equal the priors' variances, so only log determinants remain of the divergence.
    log_det_basis = (sums.n_persons - layout.n_free) * np.linalg.slogdet(transform).logabsdet
    log_det_posterior = sums.log_determinant + step.log_determinant
    log_det_prior = layout.n_free * np.log(prior_variances).sum()
    divergence = log_det_basis - log_det_posterior / 2 + log_det_prior / 2
    return updated, Measures(support, float(np.sqrt(squared_moves.max())), float(divergence))


def _standardising_transform(sums: Sums, weights: Floats, previous: Floats) -> Floats:
    """Return the matrix (size, size) on weights that goes with giving the abilities mean 0 and covariance I.

    Any rotation of such a matrix would serve. This is the one that takes the slopes in `weights` nearest to
    those in `previous`, or a harmless turn would count as movement.
    """
    moments = matrices.unpack(sums.moments / sums.n_persons)
    mean = moments[-1, :-1]
    covariance = moments[:-1, :-1] - np.outer(mean, mean)
    root = square_root(covariance)
    left, _, right = np.linalg.svd(root @ weights[:, :-1].T @ previous[:, :-1])
    return weight_transform(root @ left @ right, origin=mean)


def _with_momentum(state: State, move: Floats, variances: Floats) -> tuple[Floats, int]:
    """Return the velocity, which is `move` plus a part of the last velocity, and the new `steady_sweeps`.

    A move that turns back shows an overshoot. It is halved, and the momentum restarts from zero (O'Donoghue
    and Candes, 2015). Angles are measured in units of the weights' posterior `variances` (size,).
    """
    agreement = (move * state.velocity / variances).sum()
    if agreement < 0 and state.steady_sweeps >= 0:
        return move / 2, 0
    steady_sweeps = state.steady_sweeps + 1
    counted = max(steady_sweeps, 0)
    limit = _MOMENTUM_CUT**state.n_diverging
    momentum = min(counted / (counted + _MOMENTUM_DELAY), limit)
    return move + momentum * state.velocity, steady_sweeps


def _dimensions_to_drop(
    layout: Layout, state: State, since_drop: list[Measures], n_persons: int, *, settled: bool
) -> Mask:
    """Mark the dimensions (dims,) that have no support, or else one that explains no association."""
    support = [sweep.support for sweep in since_drop]
    dropped = dimensions.unsupported(support, n_persons, layout.n_free, settled=settled)
    check_is_due = settled or len(since_drop) % _SWEEPS_BETWEEN_CHECKS == 0
    if dropped.any() or not check_is_due:
        return dropped
    slopes = state.weights[:, :-1]
    return dimensions.explains_no_association(layout, slopes, state.information, support[-1], n_persons)


def _is_diverging(history: list[_HistoryRow]) -> bool:
    """Return whether the last sweep lowered the bound, and also moved further than the one before."""
    if len(history) < 2:
        return False
    before, last = history[-2:]
    return last.bound < before.bound - _DIVERGING_FALL and last.change > before.change


def _distance_left(changes: list[float]) -> float:
    """Estimate the sum of all moves to come, from the `changes` of the sweeps since the last drop.

    If a move m goes on shrinking by a factor r in each sweep, that sum is m r / (1 - r). The factor compares
    the largest move of the latest stretch of sweeps with that of the stretch before.
    """
    # A loss of momentum brings a lull, so a slow fit is judged over longer stretches.
    stretch = max(_SHORTEST_STRETCH, len(changes) // 3)
    if len(changes) < 2 * stretch:
        return np.inf
    latest = changes[-stretch:]
    earlier = changes[-2 * stretch : -stretch]
    if not max(earlier):
        return 0.0
    rate = (max(latest) / max(earlier)) ** (1 / stretch)
    rate = np.clip(rate, _FASTEST_RATE, _SLOWEST_RATE)
    # The last move may be a lull too, so m is the largest that any of the latest would have shrunk to by now.
    move = max(change * rate**age for age, change in enumerate(reversed(latest)))
    return float(move * rate / (1 - rate))
