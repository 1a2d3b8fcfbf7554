"""The main job: which fits run on what."""

import importlib.util
import numbers
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from foilscope import rotation
from foilscope.curves import (
    CurveModel,
    Curves,
    aligned_with,
    check_settings,
    extend_bank,
    fit_curves,
    match_anchors,
    saved_curves,
)
from foilscope.diagnostics import Diagnosis, Thresholds, check_reference, diagnose
from foilscope.disguise import Disguise
from foilscope.errors import ConvergenceWarning, InputError, NotApplicable
from foilscope.gains import Gains, measure_gains
from foilscope.misconceptions import (
    METHODS,
    Cells,
    Comparison,
    Known,
    Misconceptions,
    compare_misconceptions,
    find_misconceptions,
    read_cells,
    read_known,
)
from foilscope.nominal import ENGINES, Nominal, check_folds, fit_nominal
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.storage import Model, Part, load, score_table
from foilscope.summary import Summarised
from foilscope.topics import Topics, fit_topics, read_topics, topic_scores

PERSON_TABLES = (
    "scores",
    "abilities",
    "people",
    "similar_sheets",
    "similar_pairs",
    "person_fit",
    "other_version",
)
# Facts about the answers, which the reader and every fit notice for themselves.
_SAID_ONCE = ("no_answers", "unanswered_items", "no_key")


@dataclass(frozen=True)
class Settings:
    """The keywords of `analyze`. Each goes to the function that does that part, where it is described.

    anchor  a saved model or its path, as for `fit_curves`
    topics  a file or frame with the columns item and topic, or a dict of item -> topic or of topic -> items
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
        """A mistyped setting is refused at once, and not after the fits that come before its own."""
        check_settings(self.curves, self.blanks, anchor=self.anchor)
        rotation.choose_criterion(self.rotation, self.oblique)
        for name, allowed in (("engine", ENGINES), ("misconceptions", METHODS)):
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"`{name}` must be one of {', '.join(allowed)}, not {value!r}.")
        for name, least in (("seed", 0), ("max_dims", 1), ("max_steps", 1)):
            value = getattr(self, name)
            is_whole = isinstance(value, numbers.Integral) and int(value) >= least
            if not is_whole and (value is not None or not least):
                raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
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


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Summarised):
    """Every fit of one set of responses. A part that these responses do not allow is None.

    `lines` is Bock's model, for comparison with the spline `curves`. `notes` are the reader's and the fits'.
    `anchor` is the saved model on whose scale the scores are.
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
    topics: Topics | None = None
    gains: Gains | None = None
    anchor: Model | None = None

    @property
    def converged(self) -> bool:
        return not any(note.kind == "not_converged" for note in self.notes)

    @property
    def model(self) -> Model:
        """What model.zip holds. With an anchor, that is the bank of its items and these."""
        if self.settings.shareable:
            raise InputError("A shareable analysis has no model, since a model holds the key.")
        parts, items = [], self.responses.items
        for name, curves in self.topics.curves.items() if self.topics else ():
            model = curves.model
            if len(curves.anchors):
                model = extend_bank(_topic_anchors(self.anchor)[name], model)
            parts.append(Part("topic", model, model.items, name))
        if self.misconceptions:
            parts.append(Part("misconceptions", self.misconceptions.model, items))
        form_map = any(note.kind == "versions" for note in self.responses.notes)
        own = Model(self.curves.model, tuple(parts), int(self.responses.answered.sum()), form_map)
        return self.anchor.extended(own) if self.anchor else own

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per person. A misconception that the anchor holds is scored by the anchor's model of it."""
        parts = [self.curves.scores]
        for name, curves in self.topics.curves.items() if self.topics else ():
            parts.append(topic_scores(name, curves.responses, curves.scores))
        if self.anchor and not self.settings.shareable:
            parts += [part.score(self.responses) for part in self.anchor.parts_of("misconceptions")]
        if self.misconceptions:
            parts.append(self.misconceptions.person_scores)
        return score_table(self.responses, *parts)

    def tables(self) -> dict[str, pd.DataFrame]:
        """What goes into the tables folder, by file stem."""
        notes = [(note.kind, note.message) for note in self.notes]
        tables = {
            "scores": self.scores.reset_index(),
            "notes": pd.DataFrame(notes, columns=["kind", "message"]),
        }
        for part in (
            self.diagnosis,
            self.curves,
            self.misconceptions,
            self.comparison,
            self.rotated,
            self.topics,
            self.gains,
        ):
            tables |= part.tables() if part else {}
        tables.pop("misconception_scores", None)
        if self.nominal:
            principal = self.nominal.tables()
            tables |= {f"principal_{name}": principal[name] for name in ("slopes", "dimensions")}
        if len(self.responses.people.columns):
            persons = self.responses.persons.to_frame(index=False, name="person")
            tables["people"] = pd.concat([persons, self.responses.people.reset_index(drop=True)], axis=1)
        left_out = PERSON_TABLES if self.settings.shareable else ()
        return {name: table for name, table in tables.items() if name not in left_out}

    def _summary(self) -> tuple[list[str], None]:
        from_parts = (self.diagnosis, self.misconceptions, self.rotated, self.curves)
        size = f"{self.responses.n_persons:,} people, {self.responses.n_items:,} items"
        lines = [f"Analysis of {size}", *(part._summary()[0][0] for part in from_parts if part)]
        return [*lines, *(note.message for note in self.notes if note not in self.responses.notes)], None


def analyze(responses: Responses, *, progress: Progress = silent, **keywords: Any) -> Analysis:
    """Fit the curves, diagnose the items, seek misconceptions and fit the nominal model.

    responses  the answers, as `read` gives them. A rating scale has no wrong ones, and gets the first two.
    progress   is told of each stage
    keywords   the fields of `Settings`
    """
    if unknown := set(keywords) - {setting.name for setting in fields(Settings)}:
        raise InputError(f"There is no setting {listing(sorted(unknown))}.")
    settings = Settings(**keywords)

    # Whatever the user named or listed is checked before the first fit. An anchor may then rename the items.
    cells = _read_cells(responses, settings)
    topics = None if settings.topics is None else read_topics(settings.topics, responses)
    known = read_known(settings.known, responses)
    _check_names(settings.names or {}, known)
    check_folds(settings.folds, responses)
    check_reference(responses, settings.group, settings.reference)
    anchor = _read_anchor(settings.anchor)
    as_read = responses
    if anchor:
        responses = aligned_with(responses, anchor.curves)
    searching = _for_the_search(settings, known, as_read, responses, anchor)
    disguise = Disguise.of(responses) if settings.shareable else None
    shown = disguise.hidden if disguise else responses

    fitting: dict[str, Any] = {"blanks": settings.blanks, "group": settings.group, "progress": progress}
    saved = anchor.curves if anchor else None
    if saved and disguise:
        saved = _disguised(saved, disguise)
    curves = fit_curves(shown, settings.curves, seed=settings.seed, anchor=saved, **fitting)
    lines = None if settings.curves == "nominal" or anchor else _lines(shown, settings)
    by_topic = None
    if topics:
        anchors = _topic_anchors(anchor) if anchor and not disguise else None
        by_topic = fit_topics(shown, topics, anchors, method=settings.curves, seed=settings.seed, **fitting)
    gains = measure_gains(shown, cells) if cells and shown.scored else None
    found, skipped = _find(responses, searching, disguise, progress)
    diagnosis = diagnose(
        shown,
        curves,
        settings.group,
        settings.thresholds,
        reference=settings.reference,
        together=_items_of_findings(found),
        progress=progress,
    )
    comparison = _compare(found, settings, progress)
    nominal = rotated = None
    if not responses.scale:
        nominal = fit_nominal(
            shown,
            settings.max_dims,
            settings.engine,
            settings.seed,
            folds=settings.folds,
            max_steps=settings.max_steps,
            scheduler=settings.scheduler,
            progress=progress,
        )
        progress("Rotating", 0, None)
        rotated = nominal.rotate(settings.rotation, settings.oblique)

    parts = (shown, diagnosis, curves, by_topic, gains, found, comparison, rotated)
    notes = _without_repeats([*(note for part in parts if part for note in part.notes), *skipped])
    return Analysis(
        shown,
        settings,
        curves,
        lines,
        diagnosis,
        found,
        comparison,
        nominal,
        rotated,
        notes,
        by_topic,
        gains,
        anchor,
    )


def _read_cells(responses: Responses, settings: Settings) -> Cells | None:
    """Who belongs to which group, occasion and cluster; None without occasions."""
    for name in (settings.group, settings.occasion, settings.cluster or None):
        if name and name not in responses.people.columns:
            columns = listing(responses.people.columns) or "none"
            raise InputError(f"There is no person column {name}. The person columns are: {columns}.")
    if settings.occasion is None:
        if settings.order is not None:
            raise InputError("An order of occasions needs an occasion column.")
        return None
    return read_cells(responses, settings.group, settings.occasion, settings.cluster, settings.order)


def _check_names(names: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    labels = [label for label, name in names.items() if isinstance(name, str)]
    if unknown := [label for label in labels if label not in known and not re.fullmatch(r"M\d+", str(label))]:
        raise InputError(
            f"There is no misconception {listing(unknown)} to name. They are called M1, M2 and so on."
        )


def _read_anchor(anchor: Any) -> Model | None:
    if anchor is None or isinstance(anchor, Model):
        return anchor
    if isinstance(anchor, str | os.PathLike):
        return load(anchor)
    if isinstance(anchor, Analysis):
        return anchor.model
    curves = saved_curves(anchor)
    return Model(curves, (), round(curves.takers.max()))


def _for_the_search(
    settings: Settings, known: Known, as_read: Responses, aligned: Responses, anchor: Model | None
) -> Settings:
    """The known misconceptions under the items' new names; the anchor's as names that follow their options.

    So a misconception that is found again is called as before, and a new one never takes a saved one's name.
    """
    pairs = {
        name: [(aligned.items[place].name, as_read.items[place].options[option]) for place, option in members]
        for name, members in known.items()
    }
    saved: dict[str, Any] = {}
    for part in anchor.parts_of("misconceptions") if anchor else ():
        saved = part.model.options(part.items) | saved
    names = {name: options for name, options in saved.items() if name not in known} | dict(
        settings.names or {}
    )
    return replace(settings, known=pairs or None, names=names)


def _topic_anchors(anchor: Model | None) -> dict[str, CurveModel]:
    return {part.name: part.model for part in anchor.parts_of("topic")} if anchor else {}


def _disguised(saved: CurveModel, disguise: Disguise) -> CurveModel:
    """The saved curves with their anchors under the disguise's names and labels, and no other item named."""
    items = [replace(item, name=f"saved item {place}", stem="") for place, item in enumerate(saved.items)]
    places = match_anchors(disguise.original, saved)[0].places
    for original, relabelled, place in zip(
        disguise.original.items, disguise.relabelled.items, places, strict=True
    ):
        if place >= 0:
            labels = dict(zip(original.options, relabelled.options, strict=True))
            options = tuple(labels[label] for label in items[place].options)
            items[place] = replace(
                items[place], name=relabelled.name, options=options, key=relabelled.key, texts=(), pooled=""
            )
    return replace(saved, layout=replace(saved.layout, items=tuple(items)))


def _without_repeats(notes: list[Note]) -> tuple[Note, ...]:
    first: dict[str, Note] = {}
    for note in notes:
        first.setdefault(note.kind if note.kind in _SAID_ONCE else note.message, note)
    return tuple(first.values())


def _lines(responses: Responses, settings: Settings) -> Curves | None:
    """It serves only as a comparison, which is left out rather than shown unconverged."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lines = fit_curves(responses, "nominal", settings.blanks, group=settings.group)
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
        if settings.known is not None or any(
            isinstance(name, str) for name in (settings.names or {}).values()
        ):
            raise
        return None, [Note("not_searched", str(reason))] if responses.key else []
    return (disguise.hide(found) if disguise else found), []


def _items_of_findings(found: Misconceptions | None) -> list[set[str]]:
    if not found:
        return []
    supported = found.summary["misconception"][found.summary["supported"]]
    return [set(found.options["item"][found.options["misconception"] == name]) for name in supported]


def _compare(found: Misconceptions | None, settings: Settings, progress: Progress) -> Comparison | None:
    if not found or not (settings.group or settings.occasion):
        return None
    columns = {"group": settings.group, "occasion": settings.occasion, "cluster": settings.cluster}
    return compare_misconceptions(found, **columns, order=settings.order, progress=progress)
