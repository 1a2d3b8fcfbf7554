"""The one entry point to the three methods: it checks the settings, prepares the answers and runs a fit."""

import warnings
from collections.abc import Callable

import numpy as np

from foilscope.arrays import Codes
from foilscope.core.layout import Layout, is_spoilt, person_blocks
from foilscope.curves.anchors import Anchors, aligned_with, match_anchors
from foilscope.curves.answers import Answers, encode_answers
from foilscope.curves.cycle import fit_cycle, jittered_ranks
from foilscope.curves.drift import link_notes
from foilscope.curves.marginal import Problem, fit_marginal, nominal_ranks
from foilscope.curves.model import CurveModel
from foilscope.curves.notes import fit_notes
from foilscope.curves.populations import find_membership
from foilscope.curves.result import Curves
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.notes import Note
from foilscope.parallel import block_threads
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

# The most steps of each method, unless `cycles` is given. The cycle always runs all 20, as in its paper.
DEFAULT_CYCLES = {"marginal": 500, "nominal": 500, "cycle": 20}
# The fewest people who can be put in any order.
FEWEST_PEOPLE = 2


def fit_curves(
    responses: Responses,
    method: str = "marginal",
    blanks: str = "option",
    seed: int = 0,
    *,
    group: str | None = None,
    anchor: object = None,
    cycles: int | None = None,
    smoothing: float | None = None,
    start: str = "ranks",
    progress: Progress = silent,
) -> Curves:
    """Fit a curve to every option, over one score index from 0 to 100.

    responses  the answers. Their `case_weights`, if any, weight the fit.
    method     "marginal": splines with the score integrated out. "cycle": the alternation of Ramsay, Li,
               Wallmark and Wiberg. "nominal": Bock's model.
    blanks     "option" gives blank and spoilt answers a curve of their own, and scores them as wrong (the
               cycle scores them by that curve); "ignore" leaves them out. Items not shown or not reached
               are always left out.
    seed       breaks ties at the start of the cycle. The other methods do not use it.
    group      a person column, whose groups each get a mean and a spread in `populations`. Forms and pooled
               files get theirs without it. The cycle has no populations.
    anchor     a model from `load`, or earlier `Curves`. The fit is put on its scale, through the items of the
               same wording or name. For the marginal method only.
    cycles     how many the cycle runs (20), or the most that the other methods may take (500).
    smoothing  the weight of the marginal method's roughness penalty, if the data are not to choose it.
    start      the cycle's first scores: "ranks" of the sum score, or of the "nominal" model's scores.
    progress   is told of each cycle.

    Returns the `Curves`, with a `ConvergenceWarning` if the cycles ran out.
    """
    check_settings(method, blanks, cycles, smoothing, start, anchor)
    cycles = cycles or DEFAULT_CYCLES[method]
    is_fitted = responses.answered
    if is_fitted.sum() < FEWEST_PEOPLE:
        raise InputError(
            f"Curves need answers from at least {FEWEST_PEOPLE} people; there are {is_fitted.sum()}."
        )
    anchors = None
    notes: list[Note] = []
    if anchor is not None:
        saved = saved_curves(anchor)
        responses = aligned_with(responses, saved)
        anchors, notes = match_anchors(responses, saved)
    sample = responses if is_fitted.all() else responses.take(is_fitted)

    blanks_count = blanks == "option"
    with block_threads() as mapper:
        answers, with_blanks = _encode_answers(sample, blanks_count, anchors, mapper)
        if method == "cycle":
            index = jittered_ranks(with_blanks, seed) if start == "ranks" else nominal_ranks(answers)
            estimate = fit_cycle(with_blanks, index, cycles, progress)
        else:
            problem = Problem(
                method=method,
                answers=answers,
                with_blanks=with_blanks,
                blank_is_wrong=blanks_count,
                membership=find_membership(sample, group, anchors.held if anchors else None),
                smoothing=smoothing,
                max_steps=cycles,
            )
            estimate = fit_marginal(problem, anchors, progress)
            notes += problem.membership.notes
        notes = [*fit_notes(estimate, with_blanks, is_fitted), *notes]

    if estimate.anchors is not None:
        notes += link_notes(estimate.anchors)
    if not estimate.converged:
        warnings.warn(notes[0].message, ConvergenceWarning, stacklevel=2)
    return Curves(responses, estimate, tuple(notes))


def _encode_answers(
    responses: Responses, blanks_count: bool, anchors: Anchors | None, mapper: Callable
) -> tuple[Answers, Answers]:
    """Return the answers on the real options alone, and with a row for each item's blank.

    In the first a blank is a wrong answer of unknown kind, and in the second it is an option. If blanks do
    not count or there are none, the two are one object.
    """
    codes, weights = responses.codes, responses.case_weights
    # An anchor's blanks have curves, which need rows here even if nobody left one this time.
    anchor_has_blanks = anchors is not None and anchors.saved.layout.blank_option
    has_blanks = blanks_count and (anchor_has_blanks or _has_blanks(codes))
    real_options = Layout(responses.items, blank_option=False)
    answers = encode_answers(codes, real_options, mapper, weights, blank_is_wrong=has_blanks)
    if not has_blanks:
        return answers, answers
    return answers, encode_answers(codes, Layout(responses.items, blank_option=True), mapper, weights)


def _has_blanks(codes: Codes) -> bool:
    return any(is_spoilt(codes[block]).any() for block in person_blocks(codes))


def saved_curves(anchor: object) -> CurveModel:
    """Return the curves in `anchor`: a saved model, a result of `fit_curves` or `analyze`, or bare curves."""
    curves = getattr(anchor, "curves", anchor)
    if isinstance(curves, Curves):
        return curves.model
    if isinstance(curves, CurveModel):
        return curves
    raise InputError("`anchor` must be a saved model, as `foilscope.load` gives it.")


def check_settings(
    method: str,
    blanks: str,
    cycles: int | None = None,
    smoothing: float | None = None,
    start: str = "ranks",
    anchor: object = None,
) -> None:
    """Refuse arguments that `fit_curves` cannot take, before any work is done. They are described there."""
    choices = [
        ("method", method, DEFAULT_CYCLES),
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
