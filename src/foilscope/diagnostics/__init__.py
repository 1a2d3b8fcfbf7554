"""Classical statistics, and flags on the items that need a look."""

from foilscope.diagnostics.flags import FLAGS
from foilscope.diagnostics.result import Diagnosis
from foilscope.diagnostics.run import diagnose
from foilscope.diagnostics.thresholds import Thresholds

__all__ = ["FLAGS", "Diagnosis", "Thresholds", "diagnose"]
