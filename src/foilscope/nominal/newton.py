"""The default engine: variational sweeps of Newton steps, which also choose the number of dimensions.

A sweep steps every person (`persons`), then every option (`items`), and then changes the basis so that the
abilities are standardised and the slopes lie on their principal axes. That change leaves the likelihood alone
and raises the prior, and it saves most of the sweeps (parameter expansion; Liu, Rubin and Wu, 1998).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.nominal import items, symmetric
from foilscope.nominal.persons import ItemTerms, Normals, Sums, Workers
from foilscope.nominal.posterior import Estimate, Posterior, principal_axes, square_root, weight_transform
from foilscope.nominal.start import Start
from foilscope.progress import Progress

# Stopping. A fit has converged when the moves still to come are estimated to add up to less than the
# tolerance, in posterior standard deviations.
TOLERANCE = 0.05
MAX_SWEEPS = 1000
# The moves are taken to shrink at a rate in this range, since a slow direction can hide behind a fast one.
_RATES = (0.7, 0.98)
# The rate compares two stretches of at least this many sweeps. Shorter ones take a lull for the end.
_SHORTEST_STRETCH = 3

# Dropping dimensions, for N persons and P free options. The start understates weak dimensions, so none is
# dropped in the first sweeps.
_WARM_UP = 5
# The bound treats persons and items as independent, and so understates each dimension's gain by a multiple of
# N P / (N + P) nats. A dimension may lose this multiple and stay.
_ALLOWED_LOSS = 0.1
# A dimension that loses anything goes at once if its signal is under this multiple of sqrt(N / P). At a
# multiple of one it would be level with the largest eigenvalue of pure noise, and far below that it can only
# fade.
_FADING_SIGNAL = 0.3
# A gain that is still changing may rise by this multiple of its range over the last three sweeps.
_POSSIBLE_RISE = 5
# Each dimension must gain this many nats a person, less one nat for each free option. Abilities with a
# reliability of 0.06 do. In a large sample the approximation's error alone could sustain a fainter one.
_LEAST_GAIN_A_PERSON = 0.001

# Acceleration. The items' step is lengthened by this many terms of the series in `items`. More save no
# sweeps.
_FOLLOWING_TERMS = 2
# The first sweeps correct the start, and their direction says nothing about the later ones.
_SWEEPS_WITHOUT_MOMENTUM = 2
# After k sweeps in one direction the momentum is k / (k + delay), up to the limit. Nesterov's delay of 3
# overshoots, because most fits need only a dozen sweeps.
_MOMENTUM_DELAY = 5
_MOST_MOMENTUM = 0.9
# Where answers are nearly determined, an accelerated fit can spiral outward. The sign is that the moves grow
# while the bound falls by this many nats. Steps are then no longer lengthened, and each time the limit on
# momentum is cut by this factor.
_FALL_IN_A_SPIRAL = 0.1
_MOMENTUM_CUT = 0.8

# With this many answers to every item, and this many persons for each free option, the items are so well
# known that the shortcut in `ItemTerms.of` shrinks the slopes by under 1%.
_MANY_ANSWERS = 5000
_MANY_PERSONS_AN_OPTION = 50


@dataclass(frozen=True, eq=False)
class State:
    """The items between two sweeps, in the principal basis. Here size = dims + 1.

    weights          (options, size) posterior means
    covariances      (options, packed) posterior covariances
    prior_variances  (size,)
    ability_map      (size, earlier size) takes the persons from the basis of their last step to this one
    velocity         (options, size) the weights' last move
    steady_sweeps    for how many sweeps the steps have kept their direction. Momentum grows with it.
    n_spirals        how often the fit has begun to spiral outward
    """

    weights: Floats
    covariances: Floats
    prior_variances: Floats
    ability_map: Floats
    velocity: Floats
    steady_sweeps: int = -_SWEEPS_WITHOUT_MOMENTUM
    n_spirals: int = 0

    @classmethod
    def at(cls, layout: Layout, weights: Floats) -> "State":
        """At rest, and certain of these weights."""
        weights = weights.astype(float)
        n_options, size = weights.shape
        return cls(
            weights=weights,
            covariances=np.zeros((n_options, size * (size + 1) // 2), np.float32),
            # The small addition keeps the prior proper for a column that starts at zero.
            prior_variances=(weights**2).sum(axis=0) / layout.n_free + 0.01,
            ability_map=np.eye(size),
            velocity=np.zeros(weights.shape),
        )

    @property
    def n_dims(self) -> int:
        return self.weights.shape[1] - 1

    def keeping(self, dims: Mask) -> "State":
        kept = np.append(dims, True)
        rows, columns = symmetric.triangle(len(kept))
        return replace(
            self,
            weights=self.weights[:, kept],
            covariances=self.covariances[:, kept[rows] & kept[columns]],
            prior_variances=self.prior_variances[kept],
            ability_map=self.ability_map[kept],
            velocity=self.velocity[:, kept],
        )

    def posterior(self, layout: Layout, persons: Normals) -> Posterior:
        """Join the items with the persons, who are still in the basis of their last step."""
        covariances = self.covariances[:, symmetric.places(self.n_dims + 1)].astype(float)
        posterior = Posterior.of(layout, self.weights, covariances, persons)
        return replace(posterior, basis=self.ability_map[:-1, :-1].T, offset=self.ability_map[:-1, -1])


class Measures(NamedTuple):
    """What the rules for dropping and stopping need to know of a sweep.

    gains       (dims,) the nats by which the bound beats the bound without that dimension
    signals     (dims,) the slopes' sum of squares over their summed posterior variance
    change      the root mean square move of the column that moved most, in posterior standard deviations
    divergence  Kullback-Leibler, of the new posterior from the prior; the next sweep's bound subtracts it
    """

    gains: Floats
    signals: Floats
    change: float
    divergence: float


class _Record(NamedTuple):
    """A row of a fit's `history`. The bound is unknown at the start and just after a drop."""

    dims: int
    bound: float
    change: float


def fit(
    codes: Ints,
    layout: Layout,
    start: Start,
    *,
    workers: Workers,
    max_steps: int | None,
    progress: Progress,
) -> Estimate:
    """Sweep from `start` until the items settle and the answers support every dimension that is left.

    Args:
        codes: (persons, items) the answers; a negative code is no answer.
        layout: The options of those items.
        start: The first weights and abilities. It sets the number of dimensions allowed.
        workers: The threads or the cluster that hold the persons.
        max_steps: The most sweeps, or None for `MAX_SWEEPS`.
        progress: Is told of each sweep.
    """
    workers.load(codes, layout.n_options, start.abilities)
    state = State.at(layout, start.weights)
    n_answers = np.count_nonzero(codes >= 0, axis=0)
    shortcut = items_well_known(n_answers, len(codes), layout)
    other_shares: Floats | None = np.zeros(layout.n_rows) if shortcut else None
    history: list[_Record] = []
    since_drop: list[Measures] = []
    converged = False
    while not converged and len(history) < (max_steps or MAX_SWEEPS):
        terms = ItemTerms.of(state.weights, state.covariances, state.ability_map, other_shares)
        sums = workers.sweep(terms)
        other_shares = sums.other_shares if shortcut else None
        bound = sums.log_likelihood - since_drop[-1].divergence if since_drop else np.nan

        following_terms = 0 if state.n_spirals else _FOLLOWING_TERMS
        state, measures = advance(layout, state, sums, following_terms)
        if history and bound < history[-1].bound - _FALL_IN_A_SPIRAL and measures.change > history[-1].change:
            state = replace(state, n_spirals=state.n_spirals + 1)
        history.append(_Record(state.n_dims, bound, measures.change))
        since_drop.append(measures)
        progress("Nominal model", len(history), None)

        converged = _distance_left(since_drop) < TOLERANCE
        dropped = _unsupported(since_drop, len(codes), layout.n_free, settled=converged)
        if dropped.any() and len(history) >= _WARM_UP:
            state, since_drop, converged = state.keeping(~dropped), [], False

    persons = Normals.joined(workers.unload(), len(codes), state.ability_map.shape[1] - 1)
    steps = pd.RangeIndex(1, len(history) + 1, name="step")
    table = pd.DataFrame(history, steps)
    return Estimate(state.posterior(layout, persons), converged, table)


def items_well_known(n_answers: Ints, n_persons: int, layout: Layout) -> bool:
    """Whether the items' uncertainty is slight, given the number of answers (items,) to each."""
    fewest = n_answers[n_answers > 0].min()
    return bool(fewest >= _MANY_ANSWERS and n_persons >= _MANY_PERSONS_AN_OPTION * layout.n_free)


def advance(layout: Layout, state: State, sums: Sums, following_terms: int) -> tuple[State, Measures]:
    """Step the items, standardise the abilities, add momentum, and turn to the principal axes.

    Args:
        layout: The options.
        state: The items as the persons' step saw them.
        sums: What that step gave.
        following_terms: How far to lengthen the items' step; see `items.newton_step`.
    """
    step = items.newton_step(layout, state.weights, sums, state.prior_variances, following_terms)
    slope_squares = (step.weights[:, :-1] ** 2).sum(axis=0)
    signals = slope_squares / step.uncertainty.diagonal()[:-1]
    # The second term is the slopes' divergence from their prior, if that has its best variance.
    gains = sums.evidence - layout.n_free / 2 * np.log1p(signals)

    standardise = _standardising(sums.moments / sums.n_persons, step.weights, state.weights)
    uncertainty = standardise.T @ step.uncertainty @ standardise
    move = step.weights @ standardise - state.weights
    velocity, steady_sweeps = _with_momentum(state, move, uncertainty.diagonal())
    weights = state.weights + velocity

    moments = weights.T @ weights + uncertainty
    turn = weight_transform(principal_axes(moments[:-1, :-1]))
    prior_variances = items.prior_variances((turn.T @ moments @ turn).diagonal(), layout.n_free)
    transform = standardise @ turn
    advanced = replace(
        state,
        weights=weights @ turn,
        covariances=step.covariances @ symmetric.congruence(transform.T).T.astype(np.float32),
        prior_variances=prior_variances,
        ability_map=np.linalg.inv(transform),
        velocity=velocity @ turn,
        steady_sweeps=steady_sweeps,
    )

    # Second moments now equal the priors' variances, so only log determinants remain of the divergence.
    of_basis = (sums.n_persons - layout.n_free) * np.linalg.slogdet(transform)[1]
    of_posterior = (sums.log_determinant + step.log_determinant) / 2
    of_prior = layout.n_free / 2 * np.log(prior_variances).sum()
    divergence = of_basis - of_posterior + of_prior
    change = np.sqrt(((velocity**2).sum(axis=0) / uncertainty.diagonal()).max())
    # Each new axis takes over the measures of the old axis that is nearest to it.
    nearest = np.abs(transform).argmax(axis=0)[:-1].clip(max=state.n_dims - 1)
    return advanced, Measures(gains[nearest], signals[nearest], float(change), float(divergence))


def _standardising(packed_moments: Floats, weights: Floats, previous: Floats) -> Floats:
    """The matrix on weights that goes with standardising abilities of these mean second moments."""
    moments = packed_moments[symmetric.places(weights.shape[1])]
    origin = moments[-1, :-1]
    whitening = square_root(moments[:-1, :-1] - np.outer(origin, origin))
    # Of all whitenings take the one nearest the previous weights, or a harmless turn would count as movement.
    left, _, right = np.linalg.svd(whitening @ weights[:, :-1].T @ previous[:, :-1])
    return weight_transform(whitening @ left @ right, origin)


def _with_momentum(state: State, move: Floats, variances: Floats) -> tuple[Floats, int]:
    """The velocity (options, size), which is the move plus a part of the last one, and the steady sweeps.

    A move that turns back shows an overshoot. It is halved, and the momentum restarts from zero (O'Donoghue
    and Candes, 2015). Angles are measured in units of the `variances` (size,).
    """
    agreement = (move * state.velocity / variances).sum()
    if agreement < 0 and state.steady_sweeps >= 0:
        return move / 2, 0
    steady_sweeps = state.steady_sweeps + 1
    counted = max(steady_sweeps, 0)
    limit = _MOST_MOMENTUM * _MOMENTUM_CUT**state.n_spirals
    momentum = min(counted / (counted + _MOMENTUM_DELAY), limit)
    return move + momentum * state.velocity, steady_sweeps


def _distance_left(sweeps: list[Measures]) -> float:
    """The sum of all moves to come, if they go on shrinking geometrically as the last few did.

    With a present move m that shrinks by a factor r each sweep, that is m r / (1 - r).
    """
    # A loss of momentum brings a lull, so a slow fit is judged over a longer stretch.
    window = max(_SHORTEST_STRETCH, len(sweeps) // 3)
    changes = [sweep.change for sweep in sweeps[-2 * window :]]
    if len(changes) < 2 * window:
        return np.inf
    latest, earlier = max(changes[window:]), max(changes[:window])
    rate = np.clip((latest / earlier) ** (1 / window), *_RATES) if earlier else 0
    pace = max(change * rate**age for age, change in enumerate(reversed(changes[window:])))
    return float(pace * rate / (1 - rate))


def _unsupported(sweeps: list[Measures], n_persons: int, n_free: int, *, settled: bool) -> Mask:
    """(dims,): those that are fading away, and the weakest if its gain has stalled below what it needs."""
    gains, signals = sweeps[-1].gains, sweeps[-1].signals
    unit = n_persons * n_free / (n_persons + n_free)
    dropped = (gains < 0) & (signals < _FADING_SIGNAL * np.sqrt(n_persons / n_free))
    if len(sweeps) >= 3 and len(gains):
        needed = max(-_ALLOWED_LOSS * unit, _LEAST_GAIN_A_PERSON * n_persons - n_free)
        recent_range = np.ptp([sweep.gains.min() for sweep in sweeps[-3:]])
        possible_rise = 0 if settled else _POSSIBLE_RISE * recent_range
        dropped[gains.argmin()] |= gains.min() + possible_rise < needed
    return dropped
