"""Classical statistics, and flags on the items that need a look. docs/flags.md gives the methods.

run                              `diagnose`, which calls the rest; `result` and `tables` hold what it returns
totals, classical                alpha and the other classical figures
strata                           each item's answers by ability, which the next two need
keys/                            the model of which options are right
fit                              item fit and person fit
pairs, dependence                what pairs of items share
groups, option_differences, dif  the comparison of groups
thresholds, verdicts             which items get a flag
flags, notes, rewrite            what is said of them
"""

from foilscope.diagnostics.dependence import Dependence, item_dependence
from foilscope.diagnostics.flags import FLAGS
from foilscope.diagnostics.groups import check_reference
from foilscope.diagnostics.result import Diagnosis
from foilscope.diagnostics.run import diagnose
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.diagnostics.totals import ScoreDistribution

__all__ = [
    "FLAGS",
    "Dependence",
    "Diagnosis",
    "ScoreDistribution",
    "Thresholds",
    "check_reference",
    "diagnose",
    "item_dependence",
]
