"""Sets of distractors that the same people choose, beyond what their general ability explains.

These terms are used throughout:

    sheet       one row of answers; someone who sat the test twice has two *sittings*, and so two sheets
    set         some options, as a mask over the `Categories`
    pattern     a cluster of like sets in the sampler's draws, with the share of the draws that have one
    finding     a pattern that is probable enough to be listed as a misconception
    lead        a less probable one, which is still worth a look
    known       named by the user beforehand; the *listed* sets are the known ones and the findings
    look-alike  any other reason why answers go together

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
