"""Groups and occasions compared on one set of misconceptions.

`compare` has the entry function and the result, and `contrasts` computes the figures of its tables.
"""

from foilscope.groups import EVERYONE, Cells, read_cells
from foilscope.misconceptions.comparison.compare import Comparison, compare_misconceptions
from foilscope.misconceptions.comparison.contrasts import BANDS

__all__ = ["BANDS", "EVERYONE", "Cells", "Comparison", "compare_misconceptions", "read_cells"]
