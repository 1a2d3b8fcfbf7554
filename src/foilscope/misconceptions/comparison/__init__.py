"""Groups and occasions compared on one set of misconceptions.

`compare` has the entry function and the result. `contrasts` computes the shares and their differences, and
`recurrence` tests each misconception again within each group.
"""

from foilscope.misconceptions.comparison.compare import Comparison, compare_misconceptions
from foilscope.misconceptions.comparison.contrasts import BANDS

__all__ = ["BANDS", "Comparison", "compare_misconceptions"]
