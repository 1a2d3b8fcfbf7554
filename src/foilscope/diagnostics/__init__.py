"""Classical statistics, and flags on the items that need a look. docs/flags.md describes the methods.

run                      `diagnose`, which runs all that follows; `result` holds what it returns
classical                the classical figures of the test, its items and their options
strata                   each item's answers counted by ability, which the next two work from
keys/                    the posterior probability that each key is right
fit                      item fit and person fit
dependence               what pairs of items share beyond ability
groups, mantel_haenszel  differential item functioning: the comparison of groups, and its statistics
thresholds, flags        what it takes to raise each flag, and what the flag says
rewrite                  the ranked list of questions to rewrite
"""

from foilscope.diagnostics.classical import ScoreDistribution
from foilscope.diagnostics.dependence import Dependence, item_dependence
from foilscope.diagnostics.flags import FLAGS
from foilscope.diagnostics.groups import check_reference
from foilscope.diagnostics.result import Diagnosis
from foilscope.diagnostics.run import diagnose
from foilscope.diagnostics.thresholds import Thresholds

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
