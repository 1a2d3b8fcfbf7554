"""The steps from responses to a list of misconceptions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.core.compiled import announcing_compilation
from foilscope.core.quadrature import NODES
from foilscope.errors import InputError, NotApplicable
from foilscope.misconceptions.categories import Categories, categorise, recode
from foilscope.misconceptions.discovery import Discovery, discover
from foilscope.misconceptions.estimates import Estimates, tabulate
from foilscope.misconceptions.known import known_members, read_known, restates
from foilscope.misconceptions.labels import Labeller, choose_names
from foilscope.misconceptions.listing import Listed, measure
from foilscope.misconceptions.model import MisconceptionModel, expected_by_score
from foilscope.misconceptions.notes import finding_notes, sample_notes
from foilscope.misconceptions.power import detectable
from foilscope.misconceptions.prevalence import (
    common_errors,
    person_weights,
    prevalence,
    prevalence_by_chance,
)
from foilscope.misconceptions.result import Misconceptions
from foilscope.misconceptions.rotated import rotated_candidates
from foilscope.misconceptions.sample import Drawn, usable_rows, with_curves
from foilscope.misconceptions.sampler.chain import MOST_FACTORS
from foilscope.notes import listing
from foilscope.parallel import block_threads
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.screening.sheets import Sheets
from foilscope.screening.versions import check_versions

METHODS = ("sparse", "rotation")
# The starts come from square matrices with a row for each option.
MOST_OPTIONS = 7_000


def find_misconceptions(
    responses: Responses,
    method: str = "sparse",
    seed: int = 0,
    *,
    known: Any = None,
    names: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Misconceptions:
    """Find sets of distractors that the same people choose, beyond what general ability explains.

    responses  answers with a key
    method     "sparse" lists whatever the model finds. "rotation" takes its candidates the paper's way, and
               lists those that the same model bears out.
    seed       affects only the rotation; the sparse method gives one result
    known      misconceptions to test and score as given: a file or frame with columns name, item and option,
               or a dict of name -> (item, option) pairs
    names      replaces labels, as in {"M1": "Impetus"}, or names the finding that has most of some options,
               as in {"Impetus": [("Q2", "D"), ("Q7", "B"), ("Q12", "E")]}
    scheduler  the address of a Dask scheduler, to run the chains there
    progress   is told as each chain ends
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method}. Choose from {listing(METHODS)}.")
    if not responses.key:
        raise NotApplicable(
            "Finding misconceptions needs a key: without one, no option is known to be wrong."
        )
    listed = read_known(known, responses)
    categories = categorise(responses, set().union(*listed.values()))
    progress("Searching for misconceptions", 0, None)
    drawn, n_drawn = _draw(responses, categories)
    candidates = None
    if method == "rotation":
        candidates = rotated_candidates(responses.take(drawn.rows), categories, seed, progress)
    with announcing_compilation(progress):
        found = discover(drawn, candidates, scheduler, progress)
    is_full = int(np.count_nonzero(found.chain.factors.span >= 2)) >= MOST_FACTORS - 2

    progress("Measuring the misconceptions", 0, None)
    with block_threads():
        sets, fit, slight = measure(found, known_members(listed, categories), categories)
    labeller = Labeller(responses, categories)
    labels = choose_names(
        list(listed), [labeller.pairs(own.members) for own in sets[len(listed) :]], names or {}
    )
    model = _model(responses, drawn, labels, sets, fit)
    scores = model.score(responses)
    summary = labeller.summary(
        labels, sets, _held_by(responses, scores, labels), _counts(responses, drawn, model)
    )
    leads = [lead for lead in found.leads if not any(restates(lead.members, own.members) for own in sets)]
    limits, sheet_group = detectable(drawn), np.zeros(responses.n_persons, dtype=int)
    sheet_group[drawn.rows] = found.sheet_group
    notes = (*sample_notes(responses, n_drawn, is_full), *finding_notes(summary, len(leads), limits))
    return Misconceptions(
        responses=responses,
        method=method,
        summary=summary,
        options=labeller.options(labels, sets),
        leads=labeller.leads(leads),
        common_errors=common_errors(responses),
        lookalikes=labeller.lookalikes(found.lookalikes + slight),
        detectable=limits,
        person_scores=scores,
        similar_pairs=_pair_table(responses, drawn, found),
        sheet_groups=pd.Series(sheet_group, responses.persons, name="similar_sheet_group"),
        model=model,
        notes=notes,
        _shapes=fit.shapes[: len(sets)],
    )


def _draw(responses: Responses, categories: Categories) -> tuple[Drawn, int | None]:
    if len(categories.item) > MOST_OPTIONS:
        raise NotApplicable(
            f"The items have {len(categories.item):,} options in all; the search's limit is {MOST_OPTIONS:,}."
        )
    # People who sat another version would make a misconception of that version's key.
    choices = categories.recode(check_versions(responses).usable(responses).codes)
    rows, n_drawn = usable_rows(choices, responses.persons)
    if len(rows) < 2:
        raise NotApplicable(
            "Finding misconceptions needs two people or more, and two keyed items that have wrong answers."
        )
    return with_curves(categories, rows, choices, responses.persons), n_drawn


def _model(
    responses: Responses, drawn: Drawn, names: list[str], sets: list[Listed], fit: Estimates
) -> MisconceptionModel:
    categories, tables = drawn.categories, tabulate(fit, len(sets), drawn.categories)
    log_curves = np.zeros((responses.n_items, categories.n_options.max(), len(NODES)))
    log_curves[categories.items] = categories.by_item(np.log(tables.curves), -40.0)
    places = [
        (k, categories.item[c], categories.option[c])
        for k, own in enumerate(sets)
        for c in np.flatnonzero(own.members)
    ]
    members = np.array(places, dtype=np.int32).reshape(-1, 3)
    return MisconceptionModel(
        names=np.array(names, dtype=str),
        categories=categories.of_option,
        log_curves=log_curves,
        members=members,
        levels=tables.levels,
        prior=tables.prior,
        ratios=tables.ratios,
        expected=expected_by_score(responses.take(drawn.rows), members),
    )


def _held_by(responses: Responses, scores: pd.DataFrame, names: list[str]) -> Floats:
    """The mean chance of holding each, among the people who answered any of its items."""
    chances, weights = scores[[f"{name}_holds" for name in names]].to_numpy(), person_weights(responses)
    return weights @ np.nan_to_num(chances) / np.maximum(weights @ ~np.isnan(chances), 1e-300)


def _counts(responses: Responses, drawn: Drawn, model: MisconceptionModel) -> Floats:
    sheets = Sheets(
        recode(responses.codes[drawn.rows], model.categories), drawn.sheets.person, model.log_curves
    )
    weights, counts = person_weights(responses)[drawn.rows], np.empty((len(model.names), 4))
    for k, row in enumerate(counts):
        _, items, options = model.members[model.members[:, 0] == k].T
        row[:] = *prevalence(responses, items, options), prevalence_by_chance(model, k, sheets, weights)
    return counts


def _pair_table(responses: Responses, drawn: Drawn, found: Discovery) -> pd.DataFrame:
    pairs = found.pairs
    first, second = np.sort(drawn.rows[np.c_[pairs.first, pairs.second]], axis=1).T
    columns = {
        "person": responses.persons[first],
        "other_person": responses.persons[second],
        "shared_wrong_answers": pairs.n_shared,
        "p_value": pairs.p_value,
        "adjusted_p_value": pairs.p_value * drawn.n_pairs,
    }
    return pd.DataFrame(columns).sort_values("p_value", kind="stable", ignore_index=True)
