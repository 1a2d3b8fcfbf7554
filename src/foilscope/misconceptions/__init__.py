"""Sets of distractors that the same people choose, beyond what their general ability explains.

The modules, in the order that `find` uses them:
    prepare   known, categories, shortlist, sample; rotated, for the paper's candidates
    sample    sampler/
    read      posterior, variants, lookalikes, all run by discovery
    measure   estimates, listing, prevalence, power
    report    model, tables, notes, result
"""

from foilscope.misconceptions.comparison.compare import Comparison, compare_misconceptions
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
