"""Sets of distractors that the same people choose, beyond what their general ability explains.

In order of use: slots, ability, sheets and sample prepare the answers; association and rivals measure what
goes together; factors and search (or rotated) propose sets; kinds, likelihood and judge decide on them;
stability, prevalence and power describe them; model scores people; compare sets groups side by side.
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
