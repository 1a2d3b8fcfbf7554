"""Which dimensions the answers support, and which the default engine should drop.

Left alone, the prior variance of a dimension without support would shrink to zero, but only over thousands of
sweeps. The engine instead measures each dimension's *gain*, the nats by which the bound beats the bound
without it. For N people and P free options, which are the options less one for each item,

    gain = evidence - P / 2 * log(1 + signal).

The evidence is what the people gain from the dimension (`persons.PersonStep`). The signal is the slopes' sum
of squares over their summed posterior variance. The second term is then the slopes' divergence from their
prior, if that has its best variance.

That evidence has a flaw. Noise in the tendencies of a single item explains no association between items, so
the answers cannot show it. Yet the engine's approximation to the bound rewards such noise, by an amount that
grows with N and is largest in a short test. `explains_no_association` finds a dimension that lives on it.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.core.layout import Layout
from foilscope.nominal.items import ItemStep

# A dimension may lose this multiple of N P / (N + P) nats and stay. The bound treats people and items as
# independent, and so understates every gain by about that much.
_ALLOWED_LOSS = 0.1
# A dimension must also gain this many nats a person, less one nat for each free option. That takes abilities
# with a reliability of 0.06. In a large sample the approximation's error alone could sustain fainter ones.
_LEAST_GAIN_A_PERSON = 0.001
# A dimension with a negative gain is *fading*, and goes at once, if its signal is under this multiple of
# sqrt(N / P). At a multiple of one it would be level with the largest eigenvalue of pure noise.
_FADING_SIGNAL = 0.3
# A gain that is still changing may yet rise by this multiple of its range over this many recent sweeps.
_POSSIBLE_RISE = 5
_RECENT_SWEEPS = 3
# The allowed loss was set for ordinary dimensions, of whose evidence at least this share lies between items.
# The ten public data sets have 0.79 or more. A dimension with less is credited only with that share.
_ORDINARY_SHARE_BETWEEN = 2 / 3
# That share is found by iterations, which end when it falls by less than this.
_SHARE_TOLERANCE = 0.01
_MOST_ITERATIONS = 20


class Support(NamedTuple):
    """How well the answers support each dimension after one sweep. Both arrays are (dims,)."""

    gains: Floats
    signals: Floats


def measure_support(step: ItemStep, evidence: Floats, n_free: int) -> Support:
    """Return each dimension's gain and signal.

    step      the items after their step
    evidence  (dims,) summed over the people
    n_free    P
    """
    slope_squares = (step.weights[:, :-1] ** 2).sum(axis=0)
    signals = slope_squares / step.uncertainty.diagonal()[:-1]
    return Support(evidence - _slope_divergence(signals, n_free), signals)


def unsupported(sweeps: list[Support], n_persons: int, n_free: int, *, settled: bool) -> Mask:
    """Mark the dimensions to drop: all that are fading, and the weakest if its gain has stalled too low.

    sweeps     the support after each sweep since the last drop
    n_persons  N
    n_free     P
    settled    whether the sweeps have converged, so that no gain will rise any further
    """
    gains, signals = sweeps[-1]
    noise_signal = np.sqrt(n_persons / n_free)
    dropped = (gains < 0) & (signals < _FADING_SIGNAL * noise_signal)
    if len(sweeps) < _RECENT_SWEEPS or not len(gains):
        return dropped

    recent_gains = [sweep.gains.min() for sweep in sweeps[-_RECENT_SWEEPS:]]
    possible_rise = 0 if settled else _POSSIBLE_RISE * np.ptp(recent_gains)
    if gains.min() + possible_rise < _needed_gain(n_persons, n_free):
        dropped[gains.argmin()] = True
    return dropped


def explains_no_association(
    layout: Layout, slopes: Floats, information: Floats, support: Support, n_persons: int
) -> Mask:
    """Mark the least informative dimension, if it lacks support once only associations between items count.

    layout       the options
    slopes       (options, dims)
    information  (options,) as in `items.ItemStep`
    support      of the same dimensions
    n_persons    N
    """
    dropped = np.zeros(slopes.shape[1], dtype=bool)
    if not len(dropped):
        return dropped
    weakest, share = _share_between_items(_item_information(layout, slopes, information))
    if share < _ORDINARY_SHARE_BETWEEN:
        divergence = _slope_divergence(support.signals, layout.n_free)[weakest]
        evidence = support.gains[weakest] + divergence
        dropped[weakest] = share * evidence - divergence < _needed_gain(n_persons, layout.n_free)
    return dropped


def _item_information(layout: Layout, slopes: Floats, information: Floats) -> Floats:
    """Return each item's information about the abilities, summed over people, as (items, dims, dims).

    It is H_i = Z_i' Z_i. A row of Z_i is an option's slopes about the item's mean, weighted by `information`.
    """
    weights = information[:, None].astype(float)
    totals = np.maximum(layout.item_sums(weights), np.finfo(np.float32).tiny)
    means = layout.item_sums(weights * slopes) / totals
    rows = np.sqrt(weights) * (slopes - means[layout.item_of])
    return layout.item_sums(rows[:, :, None] * rows[:, None, :])


def _share_between_items(item_information: Floats) -> tuple[int, float]:
    """Return the least informative dimension, and the share of its evidence that lies between items.

    To first order, the answers to items i and j covary as Z_i Z_j', with Z as in `_item_information`. A weak
    direction with information h has evidence in proportion to h^2. That is the squared error of all those
    blocks, including i = j, when the direction is left out. The part that the answers can show is

        the minimum over Y of   sum over i != j of ||Z_i Z_j' - Y_i Y_j'||^2,

    where Y has one column less than Z. This is least-squares factor analysis with the diagonal blocks free.
    With Y_i = Z_i W_i, it needs only H_i, C_i = Z_i' Y_i = H_i W_i and G_i = Y_i' Y_i = W_i' H_i W_i.
    """
    values, directions = np.linalg.eigh(item_information.sum(axis=0))
    weakest = int(np.abs(directions[:, 0]).argmax())
    # Information counts in people, so adding one changes nothing but a division by zero.
    whole_error = values[0] ** 2 + 1
    ridge = np.eye(len(values) - 1)

    # The W_i start by leaving out the weakest direction.
    maps = directions[None, :, 1:]
    share = np.inf
    for _ in range(_MOST_ITERATIONS):
        cross = item_information @ maps
        gram = maps.mT @ cross
        error = _sum_over_pairs(item_information) - 2 * _sum_over_pairs(cross) + _sum_over_pairs(gram)
        if share - error / whole_error < _SHARE_TOLERANCE:
            break
        share = error / whole_error
        # Each item's best W_i with the others held. All items move at once, so each goes only half way.
        other_cross = cross.sum(axis=0) - cross
        other_gram = gram.sum(axis=0) - gram
        best = other_cross @ np.linalg.inv(other_gram + ridge)
        maps = (maps + best) / 2
    return weakest, share


def _sum_over_pairs(blocks: Floats) -> float:
    """Return the sum over i != j of trace(A_i A_j'), for `blocks` A (items, rows, columns)."""
    return float((blocks.sum(axis=0) ** 2).sum() - (blocks**2).sum())


def _slope_divergence(signals: Floats, n_free: int) -> Floats:
    """Return the second term of the module's formula, as (dims,)."""
    return n_free / 2 * np.log1p(signals)


def _needed_gain(n_persons: int, n_free: int) -> float:
    """Return the least gain, in nats, with which a dimension stays."""
    understatement = _ALLOWED_LOSS * (n_persons * n_free / (n_persons + n_free))
    return max(-understatement, _LEAST_GAIN_A_PERSON * n_persons - n_free)
