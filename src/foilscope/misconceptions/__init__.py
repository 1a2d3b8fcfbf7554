"""Sets of distractors that the same people choose, beyond what their general ability explains.

The modules, in the order that `find` uses them:
    prepare   known, categories, shortlist, sample; rotated, for the paper's candidates
    sample    sampler/
    read      posterior, variants, lookalikes, all run by discovery
    measure   estimates, listing, prevalence, power
    report    model, tables, notes, result
"""

from foilscope.misconceptions.comparison import (
    BANDS,
    EVERYONE,
    Cells,
    Comparison,
    compare_misconceptions,
    read_cells,
)
from foilscope.misconceptions.find import METHODS, find_misconceptions
from foilscope.misconceptions.known import Known, read_known
from foilscope.misconceptions.lookalikes import Reason
from foilscope.misconceptions.model import MisconceptionModel
from foilscope.misconceptions.result import Misconceptions

__all__ = [
    "BANDS",
    "EVERYONE",
    "METHODS",
    "Cells",
    "Comparison",
    "Known",
    "MisconceptionModel",
    "Misconceptions",
    "Reason",
    "compare_misconceptions",
    "find_misconceptions",
    "read_cells",
    "read_known",
]
