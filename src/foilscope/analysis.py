"""The main job: which fits run on what."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from foilscope import rotation
from foilscope.curves import Curves, fit_curves
from foilscope.diagnostics import Diagnosis, Thresholds, diagnose
from foilscope.disguise import Disguise
from foilscope.errors import ConvergenceWarning, InputError, NotApplicable
from foilscope.misconceptions import Comparison, Misconceptions, compare_misconceptions, find_misconceptions
from foilscope.nominal import Nominal, fit_nominal
from foilscope.notes import Note
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.storage import Model, score_table
from foilscope.summary import Summarised

_PERSON_TABLES = ("scores", "abilities", "people", "similar_sheets", "person_fit", "other_version")
# Facts about the answers, which the reader and every fit notice for themselves.
_SAID_ONCE = ("no_answers", "unanswered_items", "no_key")


@dataclass(frozen=True)
class Settings:
    """The keywords of `analyze`. Each goes to the function that does that part, where it is described."""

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
    names: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    occasion: str | None = None
    cluster: str | None = None
    order: Sequence[str] | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    shareable: bool = False
    scheduler: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Summarised):
    """Every fit of one set of responses. A part that these responses do not allow is None.

    `lines` is Bock's model, for comparison with the spline `curves`. `notes` are the reader's and the fits'.
    """

    responses: Responses
    settings: Settings
    curves: Curves
    lines: Curves | None
    diagnosis: Diagnosis
    misconceptions: Misconceptions | None
    comparison: Comparison | None
    nominal: Nominal | None
    rotated: Nominal | None
    notes: tuple[Note, ...]

    @property
    def converged(self) -> bool:
        return not any(note.kind == "not_converged" for note in self.notes)

    @property
    def model(self) -> Model:
        if self.settings.shareable:
            raise InputError("A shareable analysis has no model, since a model holds the key.")
        held = self.misconceptions.model if self.misconceptions else None
        form_map = any(note.kind == "versions" for note in self.responses.notes)
        return Model(self.curves.model, held, int(self.responses.answered.sum()), form_map)

    @cached_property
    def scores(self) -> pd.DataFrame:
        held = [self.misconceptions.person_scores] if self.misconceptions else []
        return score_table(self.responses, self.curves.scores, *held)

    def tables(self) -> dict[str, pd.DataFrame]:
        """What goes into the tables folder, by file stem."""
        notes = [(note.kind, note.message) for note in self.notes]
        tables = {
            "scores": self.scores.reset_index(),
            "notes": pd.DataFrame(notes, columns=["kind", "message"]),
        }
        for part in (self.diagnosis, self.curves, self.misconceptions, self.comparison, self.rotated):
            tables |= part.tables() if part else {}
        tables.pop("misconception_scores", None)
        if self.nominal:
            principal = self.nominal.tables()
            tables |= {f"principal_{name}": principal[name] for name in ("slopes", "dimensions")}
        if len(self.responses.people.columns):
            persons = self.responses.persons.to_frame(index=False, name="person")
            tables["people"] = pd.concat([persons, self.responses.people.reset_index(drop=True)], axis=1)
        left_out = _PERSON_TABLES if self.settings.shareable else ()
        return {name: table for name, table in tables.items() if name not in left_out}

    def _summary(self) -> tuple[list[str], None]:
        from_parts = (self.diagnosis, self.misconceptions, self.rotated, self.curves)
        size = f"{self.responses.n_persons:,} people, {self.responses.n_items:,} items"
        lines = [f"Analysis of {size}", *(part._summary()[0][0] for part in from_parts if part)]
        return [*lines, *(note.message for note in self.notes if note not in self.responses.notes)], None


def analyze(responses: Responses, *, progress: Progress = silent, **keywords: Any) -> Analysis:
    """Fit the curves, diagnose the items, seek misconceptions and fit the nominal model.

    The keywords are the fields of `Settings`. A rating scale has no wrong answers, so it gets the first two.
    """
    settings = Settings(**keywords)
    rotation.choose_criterion(settings.rotation, settings.oblique)
    disguise = Disguise.of(responses) if settings.shareable else None
    shown = disguise.hidden if disguise else responses

    curves = fit_curves(shown, settings.curves, settings.blanks, settings.seed, progress=progress)
    lines = None if settings.curves == "nominal" else _lines(shown, settings)
    diagnosis = diagnose(shown, curves, settings.group, settings.thresholds, progress=progress)
    found, skipped = _find(responses, settings, disguise, progress)
    comparison = _compare(found, settings, progress)
    nominal = rotated = None
    if not responses.scale:
        nominal = fit_nominal(
            shown,
            settings.max_dims,
            settings.engine,
            settings.seed,
            max_steps=settings.max_steps,
            scheduler=settings.scheduler,
            progress=progress,
        )
        progress("Rotating", 0, None)
        rotated = nominal.rotate(settings.rotation, settings.oblique)

    parts = (shown, diagnosis, curves, found, comparison, rotated)
    notes = _without_repeats([*(note for part in parts if part for note in part.notes), *skipped])
    return Analysis(shown, settings, curves, lines, diagnosis, found, comparison, nominal, rotated, notes)


def _without_repeats(notes: list[Note]) -> tuple[Note, ...]:
    first: dict[str, Note] = {}
    for note in notes:
        first.setdefault(note.kind if note.kind in _SAID_ONCE else note.message, note)
    return tuple(first.values())


def _lines(responses: Responses, settings: Settings) -> Curves | None:
    """It serves only as a comparison, which is left out rather than shown unconverged."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lines = fit_curves(responses, "nominal", settings.blanks)
    return lines if lines.converged else None


def _find(
    responses: Responses, settings: Settings, disguise: Disguise | None, progress: Progress
) -> tuple[Misconceptions | None, list[Note]]:
    """A test too small or too bare for the search is analysed without it, unless the user asked for more."""
    known = disguise.known(settings.known) if disguise else settings.known
    searched = disguise.lettered if disguise else responses
    try:
        found = find_misconceptions(
            searched,
            settings.misconceptions,
            settings.seed,
            known=known,
            names=settings.names,
            scheduler=settings.scheduler,
            progress=progress,
        )
    except NotApplicable as reason:
        if settings.known is not None or settings.names:
            raise
        return None, [Note("not_searched", str(reason))] if responses.key else []
    return (disguise.hide(found) if disguise else found), []


def _compare(found: Misconceptions | None, settings: Settings, progress: Progress) -> Comparison | None:
    if not found or not (settings.group or settings.occasion):
        return None
    columns = {"group": settings.group, "occasion": settings.occasion, "cluster": settings.cluster}
    return compare_misconceptions(found, **columns, order=settings.order, progress=progress)
