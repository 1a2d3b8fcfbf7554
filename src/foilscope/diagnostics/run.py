"""`diagnose`: the order in which the figures and the checks are computed, and the tables that they fill."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.curves import Curves, fit_curves
from foilscope.diagnostics.classical import (
    Classical,
    ItemStatistics,
    ScoreDistribution,
    alpha_interval,
    case_weights,
    classical_statistics,
    figure_notes,
)
from foilscope.diagnostics.dependence import MAX_OPTIONS_IN_ALL, measure_dependence
from foilscope.diagnostics.fit import item_fit, person_fit
from foilscope.diagnostics.flags import (
    Flag,
    dependence_flags,
    flag_items,
    flag_table,
    group_flags,
    power_notes,
    sorted_by_urgency,
)
from foilscope.diagnostics.groups import compare_groups, read_groups, serious_dif
from foilscope.diagnostics.keys import KeyPosterior, key_posterior, mismatch_notes, slip_notes
from foilscope.diagnostics.result import Diagnosis
from foilscope.diagnostics.rewrite import rewrite_list
from foilscope.diagnostics.strata import OptionCurves, draw_sample, stratify
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.errors import InputError
from foilscope.jackknife import effective_size
from foilscope.notes import Note
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.screening import Routing, check_versions, find_routing

_STAGE = "Checking items"
_PAIRS_UNCHECKED = Note(
    "pairs_unchecked", f"Item pairs are not checked beyond {MAX_OPTIONS_IN_ALL:,} options."
)
_ROUTING_NOT_FOLLOWED = Note(
    "weak_trait",
    "Items were chosen to suit each person, but the fitted scores do not follow which items people were "
    "given. Do not rely on the curves or scores. Items that only some people saw could not be checked.",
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
    grouping = read_groups(responses, group, reference)
    group_column = group if isinstance(group, str) else None
    if curves:
        responses = _with_options_as_fitted(responses, curves)
    else:
        curves = fit_curves(responses, group=group_column, progress=progress)
    progress(_STAGE, 0, 3)
    classical = classical_statistics(responses)

    # The figures describe the test as it was graded, but the checks leave out the answers that belong to
    # another version. They also need curves over a normal ability, which the method "cycle" does not give.
    versions = check_versions(responses)
    usable = versions.usable(responses)
    usable_classical = classical if usable is responses else classical_statistics(usable)
    needs_refit = usable is not responses or curves.method == "cycle"
    usable_curves = fit_curves(usable, group=group_column) if needs_refit else curves
    option_curves = OptionCurves.from_fit(usable_curves)
    routing = find_routing(usable_curves)

    checks = _check_items(
        usable, usable_classical, option_curves, usable_curves.flexibility, routing, thresholds
    )
    persons = person_fit(option_curves, responses.codes).set_axis(responses.persons)
    raised = list(checks.flags)
    progress(_STAGE, 1, 3)

    dependence = None
    if responses.n_options.sum() <= MAX_OPTIONS_IN_ALL:
        dependence = measure_dependence(usable_curves, routing)
        raised += dependence_flags(
            dependence.pairs, thresholds, together, miskeyed=checks.new_keys, scale=responses.scale
        )
    progress(_STAGE, 2, 3)

    differences = bands = dif = None
    if grouping.names:
        differences, bands, dif = compare_groups(usable, option_curves, grouping, thresholds)
        raised += group_flags(differences, scale=responses.scale)
    progress(_STAGE, 3, 3)

    flags = flag_table(sorted_by_urgency(raised, responses.item_names))
    worth_a_look = flag_table(checks.worth_a_look)
    items = _item_table(responses, classical.items, checks, flags)
    graded = classical.graded
    scores = ScoreDistribution.of(responses)
    effective_people = effective_size(graded.weights)
    reliability = np.nan if routing and not routing.followed else _model_reliability(curves)
    return Diagnosis(
        questions=responses.items,
        items=items,
        options=_option_table(responses, classical.items, checks.keys),
        flags=flags,
        worth_a_look=worth_a_look,
        rewrite=rewrite_list(items, flags, worth_a_look, serious_dif(dif), together),
        person_fit=persons,
        other_version=versions.table(responses),
        n_persons=graded.n_persons,
        in_points=responses.marks is not None,
        mean=scores.mean,
        sd=scores.sd,
        alpha=graded.alpha,
        alpha_interval=alpha_interval(graded.alpha, effective_people, graded.mean_length),
        sem=graded.sem,
        reliability=reliability,
        reliability_interval=alpha_interval(reliability, effective_people, classical.totals.mean_length),
        forms_differ=classical.totals.forms_differ and not responses.scale,
        score_distribution=scores.people,
        percentiles=scores.percentiles,
        dependence=dependence,
        group_differences=differences,
        group_bands=bands,
        dif=dif,
        scale=responses.scale,
        thresholds=thresholds,
        notes=(
            *versions.notes,
            *checks.notes,
            *figure_notes(responses, graded),
            *grouping.notes,
            *(dependence.notes if dependence else [_PAIRS_UNCHECKED]),
        ),
    )


def _with_options_as_fitted(responses: Responses, curves: Curves) -> Responses:
    """Return the responses with the options of their curves, and refuse curves of any other responses.

    The options differ when the curves were anchored to a saved model that has options which nobody chose.
    """
    fitted = curves.responses
    if fitted.item_names == responses.item_names and (fitted.n_options >= responses.n_options).all():
        if not fitted.option_index.equals(responses.option_index):
            responses = responses.conform(fitted.items)
        if fitted.codes is responses.codes or np.array_equal(fitted.codes, responses.codes):
            return responses
    raise InputError("The curves were fitted to other responses. Leave them out, or fit them to these.")


class _ItemChecks(NamedTuple):
    """The outcome of the checks of single items.

    fit           a row per item, with the columns of `item_fit`
    keys          the posterior of the keys
    flags         the flags on keys, on discrimination and on distractors
    worth_a_look  the doubts about keys that miss the bar of a flag
    new_keys      item name -> the option proposed, for each item flagged `wrong_key`
    notes         warnings about the key as a whole, and what could not be checked
    """

    fit: pd.DataFrame
    keys: KeyPosterior
    flags: list[Flag]
    worth_a_look: list[Flag]
    new_keys: dict[str, str]
    notes: list[Note]


def _check_items(
    responses: Responses,
    classical: Classical,
    curves: OptionCurves,
    flexibility: float,
    routing: Routing | None,
    thresholds: Thresholds,
) -> _ItemChecks:
    """Check each item's fit to its curves, its key, its discrimination and its distractors."""
    sample = draw_sample(responses.codes, curves.layout.n_options)
    strata = stratify(curves, sample)
    fit = item_fit(curves, strata, flexibility)

    notes = mismatch_notes(responses, classical)
    if notes:
        # Under another test's key every item looks faulty, and none is to blame.
        keys = KeyPosterior.unjudged(strata)
        return _ItemChecks(fit, keys, flags=[], worth_a_look=[], new_keys={}, notes=notes)

    keys = key_posterior(curves, sample, strata)
    if routing and not routing.followed:
        keys = replace(keys, judged=keys.judged & ~routing.targeted)
        notes.append(_ROUTING_NOT_FOLLOWED)
    flags, worth_a_look = flag_items(responses, classical, keys, routing, thresholds)
    new_keys = {flag.item: flag.option for flag in flags if flag.flag == "wrong_key"}
    notes += slip_notes(responses.items, new_keys)
    notes += power_notes(responses, keys)
    return _ItemChecks(fit, keys, flags, worth_a_look, new_keys, notes)


def _item_table(
    responses: Responses, statistics: Sequence[ItemStatistics], checks: _ItemChecks, flags: pd.DataFrame
) -> pd.DataFrame:
    """Return `Diagnosis.items`: each item's key, classical figures, flags, key probability and fit."""
    columns: dict[str, list] = {}
    if responses.scale:
        columns["mean"] = [stats.mean for stats in statistics]
    else:
        columns["key"] = [", ".join(item.key) for item in responses.items]
    for name in ("shown", "difficulty", "item_rest", "alpha_if_dropped", "omitted", "not_reached", "spoilt"):
        columns[name] = [getattr(stats, name) for stats in statistics]
    table = pd.DataFrame(columns, index=pd.Index(responses.item_names, name="item"))

    distinct_flags = flags.drop_duplicates(["item", "flag"])
    flag_names = distinct_flags.groupby("item")["flag"].agg(", ".join)
    table["flags"] = flag_names.reindex(table.index, fill_value="")
    table["key_probability"] = checks.keys.key_probability
    return table.join(checks.fit.set_axis(table.index))


def _option_table(
    responses: Responses, statistics: Sequence[ItemStatistics], keys: KeyPosterior
) -> pd.DataFrame:
    """Return `Diagnosis.options`: each option's classical figures, and the probability that it is right."""
    is_key = [item.is_key for item in responses.items]
    by_item: dict[str, list[np.ndarray]] = {
        "is_key": is_key,
        "count": [stats.counts for stats in statistics],
        "share": [stats.shares for stats in statistics],
        "item_rest": [stats.option_rest for stats in statistics],
        "lower_share": [stats.lower_shares for stats in statistics],
        "upper_share": [stats.upper_shares for stats in statistics],
        "right_probability": [keys.right_probabilities(index, mask) for index, mask in enumerate(is_key)],
    }
    columns = {name: np.concatenate(arrays) for name, arrays in by_item.items()}
    return pd.DataFrame(columns, index=responses.option_index)


def _model_reliability(curves: Curves) -> float:
    """Return the reliability of the fitted scores: var(score) / (var(score) + mean(standard error²))."""
    name = curves.model.position_name
    scores = curves.scores[name].to_numpy(dtype=float)
    errors = curves.scores[f"{name}_se"].to_numpy(dtype=float)
    is_scored = np.isfinite(scores + errors)
    weights = case_weights(curves.responses)[is_scored]
    score_variance = np.cov(scores[is_scored], aweights=weights)
    error_variance = np.average(errors[is_scored] ** 2, weights=weights)
    return float(score_variance / (score_variance + error_variance))
