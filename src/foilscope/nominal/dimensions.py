"""Which dimensions the answers support, and which the default engine should drop.

Left alone, the prior variance of a dimension without support would shrink to zero, but only over thousands of
sweeps. The engine instead measures each dimension's *gain*, the nats by which the bound beats the bound
without it. For N people and P free options, which are the options less one for each item,

    gain = evidence - P / 2 * log(1 + signal).

The evidence is what the people gain from the dimension (`persons.PersonStep`). The signal is the slopes' sum
of squares over their summed posterior variance. The second term is then the slopes' divergence from their
prior, if that has its best variance.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Indices, Mask
from foilscope.nominal.items import ItemStep

# A dimension may lose this multiple of N P / (N + P) nats and stay. The bound treats people and items as
# independent, and so understates every gain by about that much.
_ALLOWED_LOSS = 0.1
# A dimension must also gain this many nats a person, less one nat for each free option. That takes abilities
# with a reliability of 0.06. In a large sample the approximation's error alone could sustain fainter ones.
_LEAST_GAIN_A_PERSON = 0.001
# A dimension that loses anything goes at once if its signal is under this multiple of sqrt(N / P). At a
# multiple of one it would be level with the largest eigenvalue of pure noise, and far below that it can only
# fade.
_FADING_SIGNAL = 0.3
# A gain that is still changing may yet rise by this multiple of its range over this many recent sweeps.
_POSSIBLE_RISE = 5
_RECENT_SWEEPS = 3


class Support(NamedTuple):
    """How well the answers support each dimension after one sweep. Both arrays are (dims,)."""

    gains: Floats
    signals: Floats

    def reordered(self, dims: Indices) -> "Support":
        return Support(self.gains[dims], self.signals[dims])


def measure_support(step: ItemStep, evidence: Floats, n_free: int) -> Support:
    """Return each dimension's gain and signal.

    step      the items after their step
    evidence  (dims,) summed over the people
    n_free    P
    """
    slope_squares = (step.weights[:, :-1] ** 2).sum(axis=0)
    signals = slope_squares / step.uncertainty.diagonal()[:-1]
    return Support(evidence - n_free / 2 * np.log1p(signals), signals)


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

    understatement = _ALLOWED_LOSS * (n_persons * n_free / (n_persons + n_free))
    needed_gain = max(-understatement, _LEAST_GAIN_A_PERSON * n_persons - n_free)
    recent_gains = [sweep.gains.min() for sweep in sweeps[-_RECENT_SWEEPS:]]
    possible_rise = 0 if settled else _POSSIBLE_RISE * np.ptp(recent_gains)
    if gains.min() + possible_rise < needed_gain:
        dropped[gains.argmin()] = True
    return dropped
