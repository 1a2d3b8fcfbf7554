"""The whole analysis of one set of responses: which fits run on what, and what they give together.

An *anchor* is a saved model on whose scale the scores are put. A *shareable* analysis runs on a `Disguise` of
the answers, so that its results give away neither the key nor any person.
"""

import os
import warnings
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from foilscope.curves import (
    CurveModel,
    Curves,
    aligned_with,
    extend_bank,
    fit_curves,
    match_anchors,
    saved_curves,
)
from foilscope.diagnostics import Diagnosis, check_reference, diagnose
from foilscope.disguise import Disguise
from foilscope.errors import ConvergenceWarning, InputError, NotApplicable
from foilscope.gains import Gains, measure_gains
from foilscope.groups import Cells, read_cells
from foilscope.misconceptions import (
    Comparison,
    Known,
    Misconceptions,
    compare_misconceptions,
    find_misconceptions,
    is_label,
    read_known,
)
from foilscope.nominal import Nominal, check_folds, fit_nominal
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.settings import Settings
from foilscope.storage import Model, Part, load, score_table
from foilscope.summary import Summarised
from foilscope.topics import Topics, fit_topics, read_topics, topic_scores

# The tables that have a row for a person, which a shareable analysis leaves out.
PERSON_TABLES = (
    "scores",
    "abilities",
    "people",
    "similar_sheets",
    "similar_pairs",
    "person_fit",
    "other_version",
)
# Notes of these kinds state facts about the answers, which the reader and every fit notice for themselves.
_SAID_ONCE = ("no_answers", "unanswered_items", "no_key")


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Summarised):
    """Every fit of one set of responses. A part that these responses do not allow is None.

    responses       the answers, relabelled if the analysis is shareable
    settings        the keywords of `analyze`
    curves          the option curves, and the scores on general ability
    lines           Bock's model, whose logits are straight, for comparison with the spline `curves`
    diagnosis       the items' statistics and flags
    misconceptions  the sets of distractors that go together
    comparison      how those differ between groups and change between occasions
    nominal         the multidimensional nominal model, on its principal axes
    rotated         the same after rotation
    notes           those of the reader and of all the fits
    topics          the curves and scores of each topic
    gains           the total score's change between occasions
    anchor          the saved model on whose scale the scores are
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
        """Whether every fit met its stopping rule."""
        return not any(note.kind == "not_converged" for note in self.notes)

    @property
    def model(self) -> Model:
        """What model.zip holds. With an anchor, that is the bank of its items and these."""
        if self.settings.shareable:
            raise InputError("A shareable analysis has no model, since a model holds the key.")
        parts = []
        for name, curves in self._curves_by_topic.items():
            topic_model = curves.model
            if len(curves.anchors):
                topic_model = extend_bank(_topic_anchors(self.anchor)[name], topic_model)
            parts.append(Part("topic", topic_model, topic_model.items, name))
        if self.misconceptions:
            parts.append(Part("misconceptions", self.misconceptions.model, self.responses.items))

        n_persons = int(self.responses.answered.sum())
        used_form_map = any(note.kind == "versions" for note in self.responses.notes)
        model = Model(self.curves.model, tuple(parts), n_persons, used_form_map)
        return self.anchor.extended(model) if self.anchor else model

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per person. A misconception that the anchor holds is scored by the anchor's model of it."""
        parts = [self.curves.scores]
        for name, curves in self._curves_by_topic.items():
            parts.append(topic_scores(name, curves.responses, curves.scores))
        if self.anchor and not self.settings.shareable:
            parts += [part.score(self.responses) for part in self.anchor.parts_of("misconceptions")]
        if self.misconceptions:
            parts.append(self.misconceptions.person_scores)
        return score_table(self.responses, *parts)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return what goes into the tables folder, by file stem."""
        notes = [(note.kind, note.message) for note in self.notes]
        tables = {
            "scores": self.scores.reset_index(),
            "notes": pd.DataFrame(notes, columns=["kind", "message"]),
        }
        fits = (
            self.diagnosis,
            self.curves,
            self.misconceptions,
            self.comparison,
            self.rotated,
            self.topics,
            self.gains,
        )
        for fit in fits:
            if fit:
                tables |= fit.tables()
        # The table of scores already has these columns.
        tables.pop("misconception_scores", None)

        if self.nominal:
            unrotated = self.nominal.tables()
            tables["principal_slopes"] = unrotated["slopes"]
            tables["principal_dimensions"] = unrotated["dimensions"]
        if len(self.responses.people.columns):
            persons = self.responses.persons.to_frame(index=False, name="person")
            person_columns = self.responses.people.reset_index(drop=True)
            tables["people"] = pd.concat([persons, person_columns], axis=1)
        if self.settings.shareable:
            return {name: table for name, table in tables.items() if name not in PERSON_TABLES}
        return tables

    @property
    def _curves_by_topic(self) -> dict[str, Curves]:
        return self.topics.curves if self.topics else {}

    def _summary(self) -> tuple[list[str], None]:
        """Return the lines that are printed: the size, each fit's heading, and the fits' notes."""
        lines = [f"Analysis of {self.responses.n_persons:,} people, {self.responses.n_items:,} items"]
        for fit in (self.diagnosis, self.misconceptions, self.rotated, self.curves):
            if fit:
                (heading, *_), _ = fit._summary()
                lines.append(heading)
        lines += [note.message for note in self.notes if note not in self.responses.notes]
        return lines, None


def analyze(responses: Responses, *, progress: Progress = silent, **keywords: Any) -> Analysis:
    """Fit the curves, diagnose the items, seek misconceptions and fit the nominal model.

    responses  the answers, as `read` gives them. A rating scale gets only the curves and the diagnosis.
    progress   is told of each stage
    keywords   the fields of `foilscope.settings.Settings`, whose help describes each

    Returns every fit, with the table of scores and the model to save.
    """
    if unknown := set(keywords) - {setting.name for setting in fields(Settings)}:
        raise InputError(f"There is no setting {listing(sorted(unknown))}.")
    settings = Settings(**keywords)

    # Whatever the user named or listed is checked before the first fit.
    cells = _read_cells(responses, settings)
    topics = None if settings.topics is None else read_topics(settings.topics, responses)
    known = read_known(settings.known, responses)
    _check_labels(settings.renamed_labels, known)
    check_folds(settings.folds, responses)
    check_reference(responses, settings.group, settings.reference)
    anchor = _read_anchor(settings.anchor)

    # An anchor may rename the items, and a shareable analysis relabels their options.
    aligned = aligned_with(responses, anchor.curves) if anchor else responses
    search_settings = _settings_of_search(settings, known, responses, aligned, anchor)
    disguise = Disguise.of(aligned) if settings.shareable else None
    shown = disguise.hidden if disguise else aligned
    saved_scale = anchor.curves if anchor else None
    if saved_scale and disguise:
        saved_scale = _disguised(saved_scale, disguise)

    curve_settings: dict[str, Any] = {
        "method": settings.curves,
        "blanks": settings.blanks,
        "seed": settings.seed,
        "group": settings.group,
        "progress": progress,
    }
    curves = fit_curves(shown, anchor=saved_scale, **curve_settings)
    lines = None
    if settings.curves != "nominal" and not anchor:
        lines = _fit_lines(shown, settings)
    by_topic = None
    if topics:
        topic_anchors = _topic_anchors(anchor) if anchor and not disguise else None
        by_topic = fit_topics(shown, topics, topic_anchors, **curve_settings)
    gains = measure_gains(shown, cells) if cells and shown.scored else None

    # The search comes before the diagnosis, so that items which share a misconception are not called linked.
    misconceptions, notes_if_skipped = _search(aligned, search_settings, disguise, progress)
    diagnosis = diagnose(
        shown,
        curves,
        settings.group,
        settings.thresholds,
        reference=settings.reference,
        together=_items_of_findings(misconceptions),
        progress=progress,
    )
    comparison = _compare(misconceptions, settings, progress)
    nominal, rotated = (None, None) if shown.scale else _fit_and_rotate(shown, settings, progress)

    notes: list[Note] = []
    for part in (shown, diagnosis, curves, by_topic, gains, misconceptions, comparison, rotated):
        notes += part.notes if part else ()
    return Analysis(
        responses=shown,
        settings=settings,
        curves=curves,
        lines=lines,
        diagnosis=diagnosis,
        misconceptions=misconceptions,
        comparison=comparison,
        nominal=nominal,
        rotated=rotated,
        notes=_without_repeats(notes + notes_if_skipped),
        topics=by_topic,
        gains=gains,
        anchor=anchor,
    )


def _read_cells(responses: Responses, settings: Settings) -> Cells | None:
    """Return who belongs to which group, occasion and cluster, or None if there are no occasions."""
    for name in (settings.group, settings.occasion, settings.cluster):
        if name:
            # This refuses a name that is no column.
            responses.person_column(name)
    if settings.occasion is None:
        if settings.order is not None:
            raise InputError("An order of occasions needs an occasion column.")
        return None
    return read_cells(responses, settings.group, settings.occasion, settings.cluster, settings.order)


def _check_labels(labels: list[str], known: Known) -> None:
    """Refuse to rename what could be neither a finding's label nor a known misconception."""
    if unknown := [label for label in labels if label not in known and not is_label(str(label))]:
        raise InputError(
            f"There is no misconception {listing(unknown)} to name. They are called M1, M2 and so on."
        )


def _read_anchor(anchor: Any) -> Model | None:
    """Return the model of an `anchor` that is a model, its path, an analysis or curves."""
    if anchor is None or isinstance(anchor, Model):
        return anchor
    if isinstance(anchor, str | os.PathLike):
        return load(anchor)
    if isinstance(anchor, Analysis):
        return anchor.model
    curves = saved_curves(anchor)
    return Model(curves, (), round(curves.takers.max()))


def _topic_anchors(anchor: Model | None) -> dict[str, CurveModel]:
    return {part.name: part.model for part in anchor.parts_of("topic")} if anchor else {}


def _settings_of_search(
    settings: Settings, known: Known, as_read: Responses, aligned: Responses, anchor: Model | None
) -> Settings:
    """Return the settings with the `known` misconceptions under the items' new names, and the anchor's names.

    The anchor's misconceptions become names that follow their options. So one that is found again is called
    as before, and a new one never takes a saved one's name.
    """
    known_labels = {}
    for name, members in known.items():
        known_labels[name] = [
            (aligned.items[item].name, as_read.items[item].options[option]) for item, option in members
        ]
    saved: dict[str, Any] = {}
    if anchor:
        for part in anchor.parts_of("misconceptions"):
            saved = part.model.options(part.items) | saved
    names = {name: options for name, options in saved.items() if name not in known}
    names.update(settings.names or {})
    return replace(settings, known=known_labels or None, names=names)


def _disguised(saved: CurveModel, disguise: Disguise) -> CurveModel:
    """Return the saved curves with the anchor items under the disguise's names, and no other item named."""
    items = [replace(item, name=f"saved item {number}", stem="") for number, item in enumerate(saved.items)]
    positions = match_anchors(disguise.original, saved)[0].saved_positions
    matched = zip(disguise.original.items, disguise.relabelled.items, positions, strict=True)
    for original, relabelled, position in matched:
        if position < 0:
            continue
        item = items[position]
        new_labels = dict(zip(original.options, relabelled.options, strict=True))
        options = tuple(new_labels[label] for label in item.options)
        items[position] = replace(
            item, name=relabelled.name, options=options, key=relabelled.key, texts=(), pooled=""
        )
    layout = replace(saved.layout, items=tuple(items))
    return replace(saved, layout=layout)


def _fit_lines(responses: Responses, settings: Settings) -> Curves | None:
    """Fit Bock's model. It serves only as a comparison, and so is left out rather than shown unconverged."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lines = fit_curves(responses, "nominal", settings.blanks, group=settings.group)
    return lines if lines.converged else None


def _search(
    responses: Responses, settings: Settings, disguise: Disguise | None, progress: Progress
) -> tuple[Misconceptions | None, list[Note]]:
    """Return the misconceptions, or else a note on why none were sought.

    A test too small or too bare for the search is analysed without it, unless the user listed or named some.
    """
    try:
        misconceptions = find_misconceptions(
            disguise.lettered if disguise else responses,
            settings.misconceptions,
            settings.seed,
            known=disguise.known(settings.known) if disguise else settings.known,
            names=settings.names,
            scheduler=settings.scheduler,
            progress=progress,
        )
    except NotApplicable as reason:
        if settings.known is not None or settings.renamed_labels:
            raise
        # The reader has already said so if there is no key.
        notes = [Note("not_searched", str(reason))] if responses.key else []
        return None, notes
    if disguise:
        misconceptions = disguise.hide(misconceptions)
    return misconceptions, []


def _items_of_findings(misconceptions: Misconceptions | None) -> list[set[str]]:
    """Return the names of the items of each misconception that the answers bear out."""
    if not misconceptions:
        return []
    summary = misconceptions.summary
    items_by_name = misconceptions.options.groupby("misconception")["item"]
    return [set(items_by_name.get_group(name)) for name in summary["misconception"][summary["supported"]]]


def _compare(
    misconceptions: Misconceptions | None, settings: Settings, progress: Progress
) -> Comparison | None:
    """Compare the groups and occasions, if there are any."""
    if not misconceptions or not (settings.group or settings.occasion):
        return None
    return compare_misconceptions(
        misconceptions,
        group=settings.group,
        occasion=settings.occasion,
        cluster=settings.cluster,
        order=settings.order,
        progress=progress,
    )


def _fit_and_rotate(responses: Responses, settings: Settings, progress: Progress) -> tuple[Nominal, Nominal]:
    """Return the multidimensional nominal model, as fitted and as rotated."""
    nominal = fit_nominal(
        responses,
        settings.max_dims,
        settings.engine,
        settings.seed,
        folds=settings.folds,
        max_steps=settings.max_steps,
        scheduler=settings.scheduler,
        progress=progress,
    )
    progress("Rotating", 0, None)
    return nominal, nominal.rotate(settings.rotation, settings.oblique)


def _without_repeats(notes: list[Note]) -> tuple[Note, ...]:
    """Keep the first of the notes that say the same."""
    distinct: dict[str, Note] = {}
    for note in notes:
        subject = note.kind if note.kind in _SAID_ONCE else note.message
        distinct.setdefault(subject, note)
    return tuple(distinct.values())
