"""What the wrong answers on a multiple-choice test reveal."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, so that `foilscope --help` imports no numerics.
_HOMES = {
    "InputError": "errors",
    "Item": "responses",
    "Responses": "responses",
    "read": "readers",
    "fit_nominal": "nominal",
    "fit_curves": "curves",
    "find_misconceptions": "misconceptions",
    "compare_misconceptions": "misconceptions",
    "analyze": "analysis",
    "write_report": "report",
    "run_study": "studies",
    "load": "storage",
    "Thresholds": "diagnostics",
    "diagnose": "diagnostics",
    "item_dependence": "diagnostics.dependence",
}
_MODULES = ("plots", "simulate")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
