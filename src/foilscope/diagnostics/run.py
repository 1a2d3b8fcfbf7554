"""The one entry point to the classical statistics and the flags."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves import Curves, fit_curves
from foilscope.diagnostics import notes, tables
from foilscope.diagnostics.classical import Classical, classical_statistics
from foilscope.diagnostics.dependence import MAX_OPTIONS_IN_ALL, measure_pairs
from foilscope.diagnostics.dif import serious_dif
from foilscope.diagnostics.fit import item_fit, person_fit
from foilscope.diagnostics.flags import dependence_flags, group_flags
from foilscope.diagnostics.groups import NO_GROUPS, check_reference, compare, read_groups
from foilscope.diagnostics.keys import KeyPosterior, key_mismatch, key_posterior
from foilscope.diagnostics.result import Diagnosis
from foilscope.diagnostics.rewrite import rewrite_list
from foilscope.diagnostics.strata import NODES, Sample, stratify
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.diagnostics.totals import ScoreDistribution, alpha_interval, case_weights, effective_size
from foilscope.diagnostics.verdicts import Verdicts, judge_items
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.screening import Routing, check_versions, find_routing

_STAGE = "Checking items"
_PAIRS_UNCHECKED = Note(
    "pairs_unchecked", f"Item pairs are not checked beyond {MAX_OPTIONS_IN_ALL:,} options."
)


def diagnose(
    responses: Responses,
    curves: Curves | None = None,
    group: str | ArrayLike | None = None,
    thresholds: Thresholds = Thresholds(),  # noqa: B008 (frozen)
    *,
    reference: str | None = None,
    together: Sequence[Collection[str]] = (),
    progress: Progress = silent,
) -> Diagnosis:
    """Compute the classical statistics and flag the items that need a look. No key is ever changed.

    responses   the answers
    curves      a fit to these same responses, if one is at hand; otherwise it is made here
    group       a person column's name, or a label for each row, to compare groups at equal ability
    thresholds  what it takes to raise each flag
    reference   the group that the others' deltas are measured against; by default the largest
    together    the item names of each known misconception, whose items are not flagged for going together
    progress    called with the stage, the steps done and their number
    """
    check_reference(responses, group, reference)
    grouping = NO_GROUPS if group is None else read_groups(responses, group, reference)
    if curves:
        responses = _as_fitted(responses, curves)
    column = group if isinstance(group, str) else None
    curves = curves or fit_curves(responses, group=column, progress=progress)
    progress(_STAGE, 0, 3)
    classical = classical_statistics(responses)

    # The figures describe the test as it was graded. The checks leave out answers to some other question.
    versions = check_versions(responses)
    checked = versions.usable(responses)
    checked_classical = classical if checked is responses else classical_statistics(checked)
    # The cycle's curves do not run over a normal ability, which the checks need.
    fitted = (
        curves if checked is responses and curves.method != "cycle" else fit_curves(checked, group=column)
    )

    routing = find_routing(fitted)
    layout, probabilities = _curves_on_the_grid(checked, fitted)
    keys, verdicts, fit, item_notes = _check_items(
        checked, checked_classical, layout, probabilities, fitted.flexibility, routing, thresholds
    )
    persons = person_fit(layout, probabilities, responses.codes).set_axis(responses.persons)
    progress(_STAGE, 1, 3)

    dependence = measure_pairs(fitted, routing) if responses.n_options.sum() <= MAX_OPTIONS_IN_ALL else None
    progress(_STAGE, 2, 3)
    comparison = compare(checked, layout, probabilities, grouping, thresholds) if grouping.names else None
    progress(_STAGE, 3, 3)

    raised = list(verdicts.flags)
    if dependence:
        raised += dependence_flags(
            dependence.pairs, thresholds, together, verdicts.flags, scale=responses.scale
        )
    if comparison:
        raised += group_flags(comparison.differences, scale=responses.scale)
    flags = tables.flag_table(tables.by_urgency(responses, raised))
    worth_a_look = tables.flag_table(verdicts.worth_a_look)
    items = tables.item_table(responses, classical.items, keys, fit, flags)
    dif = comparison.dif if comparison else None

    graded, scores = classical.graded, ScoreDistribution.of(responses)
    size = effective_size(graded.weights)
    reliability = np.nan if routing and not routing.followed else _model_reliability(curves)
    return Diagnosis(
        questions=responses.items,
        items=items,
        options=tables.option_table(responses, classical.items, keys),
        flags=flags,
        worth_a_look=worth_a_look,
        rewrite=rewrite_list(items, flags, worth_a_look, serious_dif(dif), together),
        person_fit=persons,
        other_version=versions.table(responses),
        n_persons=len(graded.counts),
        in_points=responses.marks is not None,
        mean=scores.mean,
        sd=scores.sd,
        alpha=graded.alpha,
        alpha_interval=alpha_interval(graded.alpha, size, graded.counts.mean()),
        sem=graded.sem,
        reliability=reliability,
        reliability_interval=alpha_interval(reliability, size, classical.totals.counts.mean()),
        forms_differ=classical.totals.forms_differ and not responses.scale,
        score_distribution=scores.people,
        percentiles=scores.percentiles,
        dependence=dependence,
        group_differences=comparison.differences if comparison else None,
        group_bands=comparison.bands if comparison else None,
        dif=dif,
        scale=responses.scale,
        thresholds=thresholds,
        notes=(
            *versions.notes,
            *item_notes,
            *notes.figure_notes(responses, graded),
            *grouping.notes,
            *(dependence.notes if dependence else [_PAIRS_UNCHECKED]),
        ),
    )


def _curves_on_the_grid(responses: Responses, curves: Curves) -> tuple[Layout, Floats]:
    """The options' layout, and their curves (rows, nodes) given that an option was chosen.

    Blanks are left out, since people differ in how readily they skip. The nodes are centred on these
    people, who may stand anywhere on the scale of an earlier year.
    """
    centre = np.nan_to_num(curves.scores["theta"].mean()).round(1)
    probabilities = curves.model.without_blanks().probabilities(centre + NODES)
    return Layout(responses.items, blank_option=False), probabilities


class _ItemChecks(NamedTuple):
    keys: KeyPosterior
    verdicts: Verdicts
    fit: pd.DataFrame
    notes: list[Note]


def _check_items(
    responses: Responses,
    classical: Classical,
    layout: Layout,
    probabilities: Floats,
    flexibility: float,
    routing: Routing | None,
    thresholds: Thresholds,
) -> _ItemChecks:
    """The checks of single items: their fit to the curves (rows, nodes), their keys and their weaknesses."""
    sample = Sample.of(responses.codes, layout.n_options)
    strata = stratify(layout, probabilities, sample)
    fit = item_fit(layout, probabilities, strata, flexibility)
    if mismatch := key_mismatch(responses, classical):
        # Under another test's key every item looks faulty, and none is to blame.
        doubts = list(notes.mismatch_notes(mismatch))
        return _ItemChecks(KeyPosterior.unjudged(strata), Verdicts([], []), fit, doubts)

    keys, warnings = key_posterior(layout, probabilities, sample, strata), []
    if routing and not routing.followed:
        keys = replace(keys, judged=keys.judged & ~routing.targeted)
        warnings = [notes.ROUTING_LOST]
    verdicts = judge_items(responses, classical, keys, routing, thresholds)
    warnings += notes.slip_notes(responses, verdicts.flags)
    return _ItemChecks(keys, verdicts, fit, [*warnings, *notes.power_notes(responses, keys)])


def _as_fitted(responses: Responses, curves: Curves) -> Responses:
    """The responses with the options of their curves, to which an anchor may have added unchosen ones."""
    fitted = curves.responses
    if fitted.item_names == responses.item_names and (fitted.n_options >= responses.n_options).all():
        if not fitted.option_index.equals(responses.option_index):
            responses = responses.conform(fitted.items)
        if fitted.codes is responses.codes or np.array_equal(fitted.codes, responses.codes):
            return responses
    raise InputError("The curves were fitted to other responses. Leave them out, or fit them to these.")


def _model_reliability(curves: Curves) -> float:
    """The share of the variance in ability that the scores carry: signal over signal plus error."""
    name = curves.model.position_name
    position, error = (curves.scores[column].to_numpy(dtype=float) for column in (name, f"{name}_se"))
    scored = np.isfinite(position + error)
    weights = case_weights(curves.responses)[scored]
    signal = np.cov(position[scored], aweights=weights)
    return float(signal / (signal + np.average(error[scored] ** 2, weights=weights)))
