"""A finished study, as tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from foilscope import __version__
from foilscope.notes import Note
from foilscope.studies.design import Fit, Plan
from foilscope.studies.replication import Outcome
from foilscope.summary import Summarised

# The paper's norms for r squared: single slopes can be read above the first, sets of slopes above the second.
PRECISE, USABLE = 0.9, 0.7
# Under this, a dimension is mostly noise.
SPURIOUS = 0.2
TABLES = ("by_size", "by_dimension", "fits", "recovery")
_CELL = ["design", "method", "people"]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Summarised):
    """How well the slopes of simulated tests were recovered. Columns `_low` and `_high` span 80% of fits."""

    plan: Plan
    _outcomes: Mapping[Fit, Outcome]
    first_version: str = __version__

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row per fit: the dimensions kept, and how many of them are precise, usable or spurious."""
        return pd.DataFrame({**fit._asdict(), **_counts(self._outcomes[fit])} for fit in self.plan.fits)

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """A row per dimension of each fit: r squared, and the slope of estimate on truth."""
        rows = [
            (*fit, dimension, *measures)
            for fit in self.plan.fits
            for outcome in [self._outcomes[fit]]
            for dimension, measures in enumerate(zip(outcome.r_squared, outcome.slope, strict=True), 1)
        ]
        frame = pd.DataFrame(rows, columns=[*Fit._fields, "dimension", "r_squared", "slope"])
        return frame.astype({"r_squared": float, "slope": float})

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """Per design, method and sample size: means over the fits."""
        cells = self.fits.groupby(_CELL, sort=False)
        kept = cells["kept"]
        columns = {
            "fits": cells.size(),
            "converged": cells["converged"].mean(),
            "kept": kept.mean(),
            "kept_low": kept.quantile(0.1, interpolation="nearest"),
            "kept_high": kept.quantile(0.9, interpolation="nearest"),
        }
        return pd.DataFrame(columns).join(cells[["precise", "usable", "spurious"]].mean()).reset_index()

    @cached_property
    def by_dimension(self) -> pd.DataFrame:
        """The same per dimension: the share of fits that kept it, and medians over those fits."""
        cells = self.recovery.groupby([*_CELL, "dimension"], sort=False)
        columns = {"share_kept": cells.size() / self.plan.replications}
        for measure in ("r_squared", "slope"):
            for suffix, share in (("", 0.5), ("_low", 0.1), ("_high", 0.9)):
                columns[measure + suffix] = cells[measure].quantile(share)
        return self.by_size[_CELL].merge(pd.DataFrame(columns).reset_index(), on=_CELL)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What a reader of the tables should know."""
        notes = [Note("simulated", "All data are simulated from the model that is fitted.")]
        if unconverged := (~self.fits["converged"]).sum():
            message = f"Fits that did not converge, and count with the rest: {unconverged:,}."
            notes.append(Note("not_converged", message))
        if self.first_version != __version__:
            message = (
                f"The study was begun with foilscope {self.first_version}, and keeps the fits made then."
            )
            notes.append(Note("other_version", message))
        return tuple(notes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The four tables by name."""
        return {name: getattr(self, name) for name in TABLES}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        heading = f"Study on the {self.plan.engine} engine; replications: {self.plan.replications:,}"
        table = self.by_size.set_index(_CELL)[["kept", "precise", "usable", "spurious"]]
        return [heading, *(note.message for note in self.notes)], table


def _counts(outcome: Outcome) -> dict[str, int]:
    return {
        "converged": outcome.converged,
        "kept": len(outcome.r_squared),
        "precise": sum(value >= PRECISE for value in outcome.r_squared),
        "usable": sum(value >= USABLE for value in outcome.r_squared),
        "spurious": sum(value < SPURIOUS for value in outcome.r_squared),
    }
