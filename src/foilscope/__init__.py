"""What the wrong answers on a multiple-choice test reveal."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.1"

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "Item",
    "Responses",
    "Thresholds",
    "analyze",
    "compare_misconceptions",
    "diagnose",
    "find_misconceptions",
    "fit_curves",
    "fit_nominal",
    "item_dependence",
    "load",
    "plots",
    "read",
    "run_study",
    "simulate",
    "write_report",
]

if TYPE_CHECKING:
    from foilscope import plots, simulate
    from foilscope.analysis import analyze
    from foilscope.curves import fit_curves
    from foilscope.diagnostics import Thresholds, diagnose, item_dependence
    from foilscope.errors import ConvergenceWarning, InputError
    from foilscope.misconceptions import compare_misconceptions, find_misconceptions
    from foilscope.nominal import fit_nominal
    from foilscope.readers import read
    from foilscope.report import write_report
    from foilscope.responses import Item, Responses
    from foilscope.storage import load
    from foilscope.studies import run_study
else:
    # The same names load on first use, so that `foilscope --help` imports no numerics.
    _HOMES = {
        "analyze": "analysis",
        "fit_curves": "curves",
        "Thresholds": "diagnostics",
        "diagnose": "diagnostics",
        "item_dependence": "diagnostics",
        "ConvergenceWarning": "errors",
        "InputError": "errors",
        "compare_misconceptions": "misconceptions",
        "find_misconceptions": "misconceptions",
        "fit_nominal": "nominal",
        "read": "readers",
        "write_report": "report",
        "Item": "responses",
        "Responses": "responses",
        "load": "storage",
        "run_study": "studies",
    }

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
