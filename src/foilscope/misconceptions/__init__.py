"""Sets of distractors that the same people choose, beyond what their general ability explains.

The modules, in the order that `find` uses them:
    prepare   known, slots, ability, sheets, sample
    measure   association, rivals
    propose   cores, factors, evidence, refine, search; or rotated
    decide    kinds, likelihood, judge, all run by discover
    describe  stability, prevalence, power, model, labels, result
`compare` uses cells, occasions, estimates, contrasts and recurrence.
"""

from foilscope.misconceptions.compare import Comparison, compare_misconceptions
from foilscope.misconceptions.find import find_misconceptions
from foilscope.misconceptions.model import MisconceptionModel
from foilscope.misconceptions.result import Misconceptions

__all__ = [
    "Comparison",
    "MisconceptionModel",
    "Misconceptions",
    "compare_misconceptions",
    "find_misconceptions",
]
