"""EM accelerated by limited-memory BFGS.

With no memory a step is EM's: one Newton step on the expected counts. EM is slow along the few directions
that shift or stretch the score scale, and the remembered steps learn exactly those.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.answers import Expectation
from foilscope.curves.curvature import ItemBlocks

MEMORY = 20
LONGEST_STEP = 3.0
ROUNDING = 2e-8


class Ascent:
    """Climbs the log-likelihood less half of `precision` times the squared coefficients.

    The memory holds changes in the likelihood's gradient alone, so it outlives a change of prior.
    `reach` (functions, nodes) turns a step into logits at places where its length is to be capped.
    """

    def __init__(self, evaluate: Callable[[Floats], Expectation], start: Floats, reach: Floats) -> None:
        self._evaluate = evaluate
        self._reach = reach
        self._memory: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        self.point = evaluate(start)

    def step(self, precision: Floats, inverse: ItemBlocks) -> float:
        """Move uphill, and return the gain that the quadratic model promised for a full step."""
        here = self.point
        gradient = here.gradient - precision * here.coefficients
        direction = self._direction(gradient, precision, inverse)
        slope = float(np.vdot(gradient, direction))
        length = LONGEST_STEP / max(np.abs(direction @ self._reach).max(), LONGEST_STEP)
        floor = _objective(here, precision) - ROUNDING * abs(here.log_likelihood) - 1e-5
        for _ in range(8):
            there = self._evaluate(here.coefficients + length * direction)
            if _objective(there, precision) >= floor + 1e-4 * length * slope:
                self._memory.append((length * direction, here.gradient - there.gradient))
                self.point = there
                break
            length /= 3
        else:
            self._memory.clear()
        return slope / 2

    def _direction(self, gradient: Floats, precision: Floats, inverse: ItemBlocks) -> Floats:
        pairs = [(move, change + precision * move) for move, change in self._memory]
        curved = [(move, change, bend) for move, change in pairs if (bend := np.vdot(move, change)) > 1e-12]
        direction, shares = gradient.copy(), []
        for move, change, bend in reversed(curved):
            shares.append(np.vdot(move, direction) / bend)
            direction -= shares[-1] * change
        direction = inverse @ direction
        for (move, change, bend), share in zip(curved, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / bend) * move
        return direction


def _objective(point: Expectation, precision: Floats) -> float:
    return point.log_likelihood - float((precision * point.coefficients**2).sum()) / 2
