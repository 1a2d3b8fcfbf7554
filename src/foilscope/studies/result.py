"""A finished study, as tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from foilscope import __version__
from foilscope.notes import Note
from foilscope.studies.design import Fit, Outcome, Plan
from foilscope.summary import Summarised

# The paper's norm for the r squared above which single slopes can be read.
PRECISE = 0.9
# Its norm for reading sets of slopes.
USABLE = 0.7
# Under this r squared, a dimension is mostly noise.
SPURIOUS = 0.2
# The quantiles over fits in the columns that end in `_low` and `_high`.
_LOW = 0.1
_HIGH = 0.9

TABLES = ("by_size", "by_dimension", "fits", "recovery")
# The columns that the replications of one condition share.
_CONDITION = ["design", "method", "people"]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Summarised):
    """How well the slopes of simulated tests were recovered. Columns `_low` and `_high` span 80% of fits.

    plan           the study's settings
    _outcomes      of each of its fits
    first_version  the release of foilscope that began it
    """

    plan: Plan
    _outcomes: Mapping[Fit, Outcome]
    first_version: str = __version__

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row per fit: the dimensions kept, and how many of them are precise, usable or spurious."""
        rows = [fit._asdict() | _counts(self._outcomes[fit]) for fit in self.plan.fits]
        return pd.DataFrame(rows)

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """A row per dimension of each fit: r squared, and the slope of estimate on truth."""
        rows = []
        for fit in self.plan.fits:
            outcome = self._outcomes[fit]
            for d, r_squared in enumerate(outcome.r_squared):
                rows.append((*fit, d + 1, r_squared, outcome.slope[d]))
        frame = pd.DataFrame(rows, columns=[*Fit._fields, "dimension", "r_squared", "slope"])
        return frame.astype({"r_squared": float, "slope": float})

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """A row per design, method and sample size, with means over its fits."""
        conditions = self.fits.groupby(_CONDITION, sort=False)
        kept = conditions["kept"]
        columns = {
            "fits": conditions.size(),
            "converged": conditions["converged"].mean(),
            "kept": kept.mean(),
            "kept_low": kept.quantile(_LOW, interpolation="nearest"),
            "kept_high": kept.quantile(_HIGH, interpolation="nearest"),
            "precise": conditions["precise"].mean(),
            "usable": conditions["usable"].mean(),
            "spurious": conditions["spurious"].mean(),
        }
        return pd.DataFrame(columns).reset_index()

    @cached_property
    def by_dimension(self) -> pd.DataFrame:
        """A row per dimension of each row of `by_size`: the share of fits that kept it, and their medians."""
        dimensions = self.recovery.groupby([*_CONDITION, "dimension"], sort=False)
        columns = {"share_kept": dimensions.size() / self.plan.replications}
        for measure in ("r_squared", "slope"):
            columns[measure] = dimensions[measure].quantile(0.5)
            columns[f"{measure}_low"] = dimensions[measure].quantile(_LOW)
            columns[f"{measure}_high"] = dimensions[measure].quantile(_HIGH)
        # The merge puts the rows in the order of `by_size`.
        return self.by_size[_CONDITION].merge(pd.DataFrame(columns).reset_index(), on=_CONDITION)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a reader of the tables should know."""
        notes = [Note("simulated", "All data are simulated from the model that is fitted.")]
        n_unconverged = (~self.fits["converged"]).sum()
        if n_unconverged:
            message = f"Fits that did not converge, and count with the rest: {n_unconverged:,}."
            notes.append(Note("not_converged", message))
        if self.first_version != __version__:
            message = (
                f"The study was begun with foilscope {self.first_version}, and keeps the fits made then."
            )
            notes.append(Note("other_version", message))
        return tuple(notes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the four tables by name."""
        return {name: getattr(self, name) for name in TABLES}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        heading = f"Study on the {self.plan.engine} engine; replications: {self.plan.replications:,}"
        table = self.by_size.set_index(_CONDITION)[["kept", "precise", "usable", "spurious"]]
        return [heading, *(note.message for note in self.notes)], table


def _counts(outcome: Outcome) -> dict[str, int]:
    """Return the columns of `Study.fits` that describe the `outcome`."""
    return {
        "converged": outcome.converged,
        "kept": len(outcome.r_squared),
        "precise": sum(value >= PRECISE for value in outcome.r_squared),
        "usable": sum(value >= USABLE for value in outcome.r_squared),
        "spurious": sum(value < SPURIOUS for value in outcome.r_squared),
    }
