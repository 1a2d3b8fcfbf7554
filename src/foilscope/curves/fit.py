"""The one entry point to the three estimators."""

import warnings
from typing import Any

import numpy as np

from foilscope.core.layout import Layout, is_spoilt, person_blocks
from foilscope.curves.anchors import aligned_with, anchor_notes, match_anchors
from foilscope.curves.answers import encode
from foilscope.curves.cycle import fit_cycle, jittered_ranks
from foilscope.curves.marginal import Problem, fit_marginal, nominal_ranks
from foilscope.curves.model import CurveModel
from foilscope.curves.notes import fit_notes
from foilscope.curves.populations import find_design
from foilscope.curves.result import Curves
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.notes import Note
from foilscope.parallel import block_threads
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

# The most steps of each method, unless `cycles` is given. The cycle always runs all of its own.
CYCLES = {"marginal": 500, "nominal": 500, "cycle": 20}
FEWEST_PEOPLE = 2


def fit_curves(
    responses: Responses,
    method: str = "marginal",
    blanks: str = "option",
    seed: int = 0,
    *,
    group: str | None = None,
    anchor: Any = None,
    cycles: int | None = None,
    smoothing: float | None = None,
    start: str = "ranks",
    progress: Progress = silent,
) -> Curves:
    """Fit a curve to every option, over one score index from 0 to 100.

    responses  their `case_weights`, if any, weight the fit.
    method     "marginal": splines with the score integrated out. "cycle": the alternation of Ramsay, Li,
               Wallmark and Wiberg. "nominal": Bock's model.
    blanks     "option" gives blank and spoilt answers a curve of their own, and scores them as wrong (the
               cycle scores them by that curve); "ignore" leaves them out. Items not shown or not reached
               are always left out.
    seed       breaks ties at the start of the cycle. The other methods draw nothing.
    group      a person column, whose groups each get a mean and a spread in `populations`. Forms and pooled
               files get theirs without it. The cycle has no populations.
    anchor     a model from `load`, or earlier `Curves`. The fit is put on its scale, through the items of the
               same wording or name. For the marginal method only.
    cycles     how many the cycle runs (20), or the most that the other methods may take (500).
    smoothing  the weight of the marginal method's roughness penalty, if the data are not to choose it.
    start      the cycle's first scores: "ranks" of the sum score, or of the "nominal" model's scores.
    progress   is told of each cycle.
    """
    check_settings(method, blanks, cycles, smoothing, start, anchor)
    fitted = responses.answered
    if fitted.sum() < FEWEST_PEOPLE:
        raise InputError(
            f"Curves need answers from at least {FEWEST_PEOPLE} people; there are {fitted.sum()}."
        )
    anchors, notes = None, list[Note]()
    if anchor is not None:
        responses = aligned_with(responses, saved_curves(anchor))
        anchors, notes = match_anchors(responses, saved_curves(anchor))
    sample = responses if fitted.all() else responses.take(fitted)
    codes, weights = sample.codes, sample.case_weights
    cycles = cycles or CYCLES[method]
    # An anchor's blanks have curves, which need rows here even if nobody now left one.
    saved_blanks = anchors is not None and anchors.saved.layout.blank_option
    has_blanks = blanks == "option" and (
        saved_blanks or any(is_spoilt(codes[rows]).any() for rows in person_blocks(codes))
    )

    with block_threads() as mapper:
        # `full` has a row for each item's blank, and `real` only the options that can be chosen.
        full = real = encode(codes, Layout(responses.items, has_blanks), mapper, weights)
        if has_blanks:
            real = encode(codes, Layout(responses.items, False), mapper, weights, blank_is_wrong=True)
        if method == "cycle":
            index = jittered_ranks(full, seed) if start == "ranks" else nominal_ranks(real)
            estimate = fit_cycle(full, index, cycles, progress)
        else:
            design = find_design(sample, group, anchors.held if anchors else None)
            problem = Problem(method, real, full, blanks == "option", design, smoothing, cycles)
            estimate = fit_marginal(problem, anchors, progress)
            notes += design.notes
        notes = [*fit_notes(estimate, full, fitted), *notes]

    if estimate.anchors is not None:
        notes += anchor_notes(estimate.anchors)
    if not estimate.converged:
        warnings.warn(notes[0].message, ConvergenceWarning, stacklevel=2)
    return Curves(responses, estimate, tuple(notes))


def saved_curves(anchor: Any) -> CurveModel:
    """The curves in a saved model, in a result of `fit_curves` or `analyze`, or by themselves."""
    curves = getattr(anchor, "curves", anchor)
    curves = curves.model if isinstance(curves, Curves) else curves
    if not isinstance(curves, CurveModel):
        raise InputError("`anchor` must be a saved model, as `foilscope.load` gives it.")
    return curves


def check_settings(
    method: str,
    blanks: str,
    cycles: int | None = None,
    smoothing: float | None = None,
    start: str = "ranks",
    anchor: Any = None,
) -> None:
    """Refuse arguments that `fit_curves` cannot take, before any work is done. They are described there."""
    choices = [
        ("method", method, CYCLES),
        ("blanks", blanks, ("option", "ignore")),
        ("start", start, ("ranks", "nominal")),
    ]
    for name, value, allowed in choices:
        if value not in allowed:
            raise InputError(f"`{name}` must be one of {', '.join(allowed)}, not {value!r}.")
    if cycles is not None and cycles < 1:
        raise InputError(f"`cycles` must be at least 1, not {cycles}.")
    if smoothing is not None and (method != "marginal" or not 0 < smoothing < np.inf):
        raise InputError("`smoothing` must be a positive number, and applies to the marginal method only.")
    if start != "ranks" and method != "cycle":
        raise InputError("`start` applies to the cycle only.")
    if anchor is not None and method != "marginal":
        raise InputError(f"An anchor needs the marginal curves, not the {method} ones.")
