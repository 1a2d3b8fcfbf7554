"""The search for factors: start from tight cores of associated options, refine all jointly, and repeat."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from foilscope.arrays import Floats, Mask
from foilscope.misconceptions.association import Association, per_indicator
from foilscope.misconceptions.factors import (
    MIN_SLOPE,
    Factors,
    fit_covariance,
    items_spanned,
    mean_slopes,
    select_loadings,
    unexplained,
    with_general,
)

MAX_FACTORS = 40
_FACTOR_SLOPE = 0.42
_CORES_A_ROUND, _MOST_CORES, _FAILURES = 8, 80, 2
_MOST_DIVISIONS = 10
_SWEEPS = 12
_CORE_SIZE = 5
# Cores and factors are kept on weak evidence, since they may grow; the test for a report comes later.
_CORE_EVIDENCE = -4.0
_FACTOR_EVIDENCE = -3.5


def search(data: Association, weights: Floats, seeds: list[Mask]) -> Factors:
    """`seeds` are sets of members, (items, slots), to start from."""
    factors = refine(data, starting_loadings(data, seeds), weights)
    tried: set[bytes] = set()
    failures = 0
    while failures < _FAILURES and len(tried) < _MOST_CORES:
        left = unexplained(data, with_general(data, factors.loadings), factors.covariance)
        cores = _cores(data, left, weights, tried)[: min(_CORES_A_ROUND, MAX_FACTORS - len(factors))]
        if not cores:
            break
        tried.update(core.tobytes() for core in cores)
        start = np.concatenate([factors.loadings, starting_loadings(data, cores)], axis=2)
        trial = refine(data, start, weights)
        if _merit(trial, weights) > _merit(factors, weights) + 1:
            factors = trial
        else:
            failures += 1
    return _untangled(data, factors, weights)


def _untangled(data: Association, factors: Factors, weights: Floats) -> Factors:
    """Overlapping or correlated misconceptions can settle as one factor. Try other ways to divide them."""
    tried: set[bytes] = set()
    while len(tried) < _MOST_DIVISIONS:
        start = next(
            (start for start in _divisions(data, factors) if (start > 0).tobytes() not in tried), None
        )
        if start is None:
            break
        tried.add((start > 0).tobytes())
        trial = refine(data, start, weights)
        # The fit is known only roughly, so of two that are about as good the sparser wins.
        margin = -0.003 * factors.fit if trial.members.sum() < factors.members.sum() else 1
        if _merit(trial, weights) > _merit(factors, weights) + margin:
            factors = trial
    return factors


def _divisions(data: Association, factors: Factors) -> Iterator[Floats]:
    """Loadings to start from: a factor less a smaller one that lies mostly inside it, or cut in two."""
    members = np.moveaxis(factors.members, 2, 0)
    shared = np.einsum("kic,mic->km", members, members, dtype=int)
    sizes = shared.diagonal()
    for k, inner in np.argwhere((shared >= np.maximum(2, sizes / 2)) & (sizes[:, None] >= shared + 2)):
        start = factors.loadings.copy()
        start[members[inner], k] = 0
        yield start
    left = unexplained(data, with_general(data, factors.loadings), factors.covariance)
    for k, own in enumerate(members):
        if halves := _halves(data, left, own):
            yield np.dstack([np.delete(factors.loadings, k, axis=2), starting_loadings(data, halves)])


def _halves(data: Association, left: Floats, members: Mask) -> list[Mask]:
    """The two ends of the strongest contrast left among a factor's members, if it is beyond chance."""
    flat = np.flatnonzero(members)
    if not 4 <= len(flat) <= 30:
        return []
    items = flat // members.shape[1]
    values, vectors = np.linalg.eigh(left[np.ix_(flat, flat)] / np.sqrt(data.pairs[np.ix_(items, items)] + 1))
    if values[-1] < 2 * np.sqrt(len(flat)):
        return []
    contrast = np.zeros(members.shape)
    contrast[members] = vectors[:, -1] * np.sqrt(len(flat))
    return [contrast > 0.4, contrast < -0.4]


def starting_loadings(data: Association, sets: list[Mask]) -> Floats:
    members = np.stack(sets, axis=2) if sets else np.zeros((*data.unit.shape, 0))
    return 0.8 * members * data.unit[:, :, None]


def refine(data: Association, loadings: Floats, weights: Floats, prune: bool = True) -> Factors:
    """Alternate between covariance and loadings, dropping and merging factors, until the members settle."""
    factors = _simplified(data, loadings, weights, prune=False)
    visited = []
    for sweep in range(_SWEEPS):
        if not len(factors):
            break
        before = factors
        loadings = _cautious_step(data, before.loadings, select_loadings(data, before, weights))
        factors = _simplified(data, loadings, weights, prune=prune and sweep > 0)
        visited += [factors] * (sweep > 0)
        same = np.array_equal(before.members, factors.members)
        if sweep and same and np.abs(before.loadings - factors.loadings).max() < 0.02:
            break
    # Steps need not go uphill, and on data with much fine structure they can lose a good solution.
    best = max(visited, key=lambda state: _merit(state, weights), default=factors)
    return best if _merit(best, weights) > _merit(factors, weights) + 10 + 0.01 * best.fit else factors


def most_items(data: Association) -> int:
    """A factor on nearly all items could not be told from general ability."""
    n_items = int(np.count_nonzero(data.counts))
    return max(3, min(n_items - 2, max(14, round(0.6 * n_items))))


def log_prior(members: Mask, weights: Floats) -> float:
    """The prior chance of exactly this set: the price of having searched for it."""
    whole, single = members[:, 0].sum(), members[:, 1:].sum()
    orders = gammaln(whole + 1) + gammaln(single + 1)
    size = np.log(0.3) + np.log(0.7) * max(whole + single - 3, 0)
    return float(np.log(weights[members] + 1e-12).sum() + orders + size - min(whole, single))


def log_likelihood_ratios(factors: Factors) -> Floats:
    """Roughly, for each factor given the others. The support overstates it, the more the stronger it is."""
    return factors.support / (1 + 0.4 * (factors.loadings**2).sum(axis=(0, 1)))


def search_evidence(factors: Factors, weights: Floats) -> Floats:
    """Rough log posterior odds for each factor, given the others."""
    return log_likelihood_ratios(factors) + _prices(factors, weights)


def _prices(factors: Factors, weights: Floats) -> Floats:
    return np.array([log_prior(own, weights) - own.sum() / 2 for own in np.moveaxis(factors.members, 2, 0)])


def _merit(factors: Factors, weights: Floats) -> float:
    return factors.fit / 1.3 + float((_prices(factors, weights) + 2).sum())


def _cautious_step(data: Association, old: Floats, new: Floats) -> Floats:
    """Items are updated side by side, so a full step would overshoot. Factors also grow only gradually."""
    loadings = np.where((old > 0) & (new > 0), (old + 2 * new) / 3, new)
    limit = np.minimum(items_spanned(old) * 3 // 2 + 2, most_items(data))
    rank = np.argsort(np.argsort(-(loadings**2).sum(axis=1), axis=0, kind="stable"), axis=0)
    return loadings * (rank < limit)[:, None]


def _simplified(data: Association, loadings: Floats, weights: Floats, prune: bool) -> Factors:
    """Fit the covariance, until no factor is empty or alike to another; with `prune`, nor weak or faint."""
    factors = fit_covariance(data, loadings[:, :, items_spanned(loadings) >= 2])
    while len(factors):
        close = factors.correlations - np.eye(len(factors))
        alike = (close > 0.8) | ((close > 0.55) & (factors.apart < 6))
        evidence = np.where(factors.support < 2, -np.inf, search_evidence(factors, weights))
        faint = mean_slopes(data, factors.loadings) < _FACTOR_SLOPE
        weak = (factors.support < 2) | (prune & (faint | (evidence < _FACTOR_EVIDENCE)))
        if not (weak.any() or alike.any()):
            break
        loadings, touched, kept = factors.loadings.copy(), np.zeros_like(weak), np.ones_like(weak)
        for k in np.argsort(evidence):
            # Two factors that share members each look weak beside the other: change one at a time.
            if touched[k] or not (weak[k] or alike[k].any()):
                continue
            if alike[k].any() and factors.support[k] >= 2:
                into = close[k].argmax()
                if touched[into]:
                    continue
                loadings[:, :, into] = np.maximum(loadings[:, :, into], loadings[:, :, k])
                touched[into] = True
            touched |= factors.members[factors.members[:, :, k]].any(axis=0)
            kept[k] = False
        factors = fit_covariance(data, loadings[:, :, kept])
    return factors


def _cores(data: Association, cross: Floats, weights: Floats, tried: set[bytes]) -> list[Mask]:
    """The best sets that share no member, among those grown from each indicator's strongest partner."""
    grown = _grow(data, cross, weights)
    cores, used = [], np.zeros(weights.shape, dtype=bool)
    for members in grown:
        if not (members & used).any() and members.tobytes() not in tried:
            cores.append(members)
            used |= members
    return cores


def _grow(data: Association, cross: Floats, weights: Floats) -> list[Mask]:
    """Grow sets of one common slope, a member at a time; return the promising ones, best first."""
    n_items, n_slots = weights.shape
    unit = (data.unit * (weights > 0)).ravel().astype(np.float32)
    price = np.log(weights.ravel() + 1e-300).astype(np.float32)
    # Per pair, the log-likelihood of a squared slope v is v * pull - v ** 2 * hold / 2.
    pull = cross * unit * unit[:, None]
    hold = per_indicator(data.pairs.astype(np.float32), n_slots) * unit**2 * unit[:, None] ** 2
    whole = np.arange(len(unit)) % n_slots == 0
    starts = np.flatnonzero(unit > 0)
    rows = np.arange(len(starts))
    barred = (whole != whole[starts, None]) | (unit == 0)
    with_pull, with_hold = np.zeros((2, len(starts), len(unit)), dtype=np.float32)
    own_pull, own_hold = np.zeros((2, len(starts), 1), dtype=np.float32)
    path, paid, values = [starts], price[starts, None], []
    for size in range(2, _CORE_SIZE + 1):
        barred.reshape(len(starts), n_items, n_slots)[rows, path[-1] // n_slots] = True
        with_pull += pull[path[-1]]
        with_hold += hold[path[-1]]
        total_pull, total_hold = own_pull + with_pull, own_hold + with_hold
        squared = ((total_pull + 1) / (total_hold + 2)).clip(0, 3)
        value = squared * total_pull - squared**2 * total_hold / 2 + paid + price
        # A member must be as close to the core as its members are to each other, or factors would fuse.
        loose = with_pull * own_hold < 0.6 * own_pull * with_hold
        value[barred | loose | (squared < (1.3 * MIN_SLOPE) ** 2)] = -np.inf
        best = value.argmax(axis=1)
        values.append(value[rows, best] + gammaln(size + 1) + np.log(0.3) - size / 2)
        barred[np.isinf(values[-1])] = True
        own_pull, own_hold = total_pull[rows, best, None], total_hold[rows, best, None]
        paid = paid + price[best, None]
        path.append(best)
    sizes, evidence = np.argmax(values, axis=0) + 2, np.max(values, axis=0)
    grown = []
    for row in np.argsort(-evidence, kind="stable")[: (evidence > _CORE_EVIDENCE).sum()]:
        members = np.zeros(len(unit), dtype=bool)
        members[[step[row] for step in path[: sizes[row]]]] = True
        grown.append(members.reshape(weights.shape))
    return grown
