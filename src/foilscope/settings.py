"""The settings of a whole analysis, which are checked before any fit starts."""

import importlib.util
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from foilscope import rotation
from foilscope.curves import check_settings
from foilscope.diagnostics import Thresholds
from foilscope.errors import InputError
from foilscope.misconceptions import METHODS
from foilscope.nominal import ENGINES


@dataclass(frozen=True)
class Settings:
    """The keywords of `analyze`. Each goes to the function that does that part, which says more about it.

    seed            for all random draws, except the fixed ones of the default search for misconceptions
    max_dims        the most dimensions that the nominal model may have
    engine          "newton" or "svi": how the nominal model is fitted
    max_steps       the most steps that the engine may take
    rotation        the criterion by which the nominal model is rotated
    oblique         whether the rotated dimensions may correlate; by default, if the criterion allows
    curves          "marginal", "cycle" or "nominal": how the option curves are estimated
    blanks          "option" or "ignore": whether a blank has a curve of its own
    misconceptions  "sparse" or "rotation", the method of the search
    known           misconceptions to test and score as given, as for `find_misconceptions`
    names           names for the findings, likewise
    group           the person column of groups to compare
    occasion        the person column of occasions, such as before and after teaching
    cluster         the person column of units that were taught together, or "" for none
    order           the occasions, earliest first
    thresholds      what it takes to raise each flag
    shareable       whether to leave out the key, the options' own labels and the people
    scheduler       the address of a Dask scheduler
    anchor          a saved model or its path, on whose scale to put the scores
    topics          a file or frame of item and topic, or a dict of item -> topic or topic -> items
    reference       the group that the others are set against, by default the largest
    folds           the number of folds in which to cross-validate the nominal model's dimensions, or 0
    """

    seed: int = 0
    max_dims: int | None = None
    engine: str = "newton"
    max_steps: int | None = None
    rotation: str = "bigeomin"
    oblique: bool | None = None
    curves: str = "marginal"
    blanks: str = "option"
    misconceptions: str = "sparse"
    known: Any = None
    names: Mapping[str, Any] = field(default_factory=dict)
    group: str | None = None
    occasion: str | None = None
    cluster: str | None = None
    order: Sequence[str] | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    shareable: bool = False
    scheduler: str | None = None
    anchor: Any = None
    topics: Any = None
    reference: str | None = None
    folds: int = 0

    def __post_init__(self) -> None:
        """Refuse a mistyped setting at once, and not after the fits that come before its own."""
        check_settings(self.curves, self.blanks, anchor=self.anchor)
        rotation.choose_criterion(self.rotation, self.oblique)
        _check_choice("engine", self.engine, ENGINES)
        _check_choice("misconceptions", self.misconceptions, METHODS)
        _check_whole("seed", self.seed, least=0)
        if self.max_dims is not None:
            _check_whole("max_dims", self.max_dims, least=1)
        if self.max_steps is not None:
            _check_whole("max_steps", self.max_steps, least=1)
        if not isinstance(self.thresholds, Thresholds):
            raise InputError("`thresholds` must be a foilscope.Thresholds.")
        if not isinstance(self.names or {}, Mapping):
            raise InputError('`names` must be a dict, as in {"M1": "Impetus"}.')
        if self.engine == "svi" and self.scheduler:
            raise InputError("Only the newton engine spreads over a cluster.")
        if self.engine == "svi" and not importlib.util.find_spec("numpyro"):
            raise InputError(
                'The svi engine needs NumPyro. In the foilscope folder run: pip install ".[svi]"'
            )

    @property
    def renamed_labels(self) -> list[str]:
        """The labels, such as M1, that `names` gives another name."""
        return [label for label, name in (self.names or {}).items() if isinstance(name, str)]


def _check_choice(name: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise InputError(f"`{name}` must be one of {', '.join(allowed)}, not {value!r}.")


def _check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
