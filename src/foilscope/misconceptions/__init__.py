"""Sets of distractors that the same people choose, beyond what their general ability explains.

find.py runs the steps, and each has its modules:

    choose the sheets    known, categories, shortlist, sample
    search               discovery, which samples the model (sampler/) and reads its draws (posterior,
                         variants, lookalikes), and keeps copied sheets out (likeness)
    measure the sets     refit, power
    score and count      tabulation, model, prevalence
    report               names, tables, result

comparison/ then compares groups and occasions.
"""

from foilscope.misconceptions.comparison import BANDS, Comparison, compare_misconceptions
from foilscope.misconceptions.find import METHODS, find_misconceptions
from foilscope.misconceptions.known import Known, read_known
from foilscope.misconceptions.lookalikes import Reason
from foilscope.misconceptions.model import MisconceptionModel
from foilscope.misconceptions.names import is_label, names_by_label
from foilscope.misconceptions.result import Misconceptions

__all__ = [
    "BANDS",
    "METHODS",
    "Comparison",
    "Known",
    "MisconceptionModel",
    "Misconceptions",
    "Reason",
    "compare_misconceptions",
    "find_misconceptions",
    "is_label",
    "names_by_label",
    "read_known",
]
