"""The steps from responses to a list of misconceptions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.core.quadrature import NODES
from foilscope.errors import InputError, NotApplicable
from foilscope.misconceptions.categories import recode
from foilscope.misconceptions.discovery import discover
from foilscope.misconceptions.estimates import Estimates, tabulate
from foilscope.misconceptions.known import known_members, read_known, restates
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
from foilscope.misconceptions.sample import IMPOSSIBLE, Searched, sheets_to_search
from foilscope.misconceptions.tables import Labeller, choose_names, pair_table
from foilscope.notes import listing
from foilscope.parallel import block_threads
from foilscope.progress import Progress, silent
from foilscope.responses import Responses
from foilscope.screening.sheets import Sheets

METHODS = ("sparse", "rotation")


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
    given = read_known(known, responses)

    progress("Searching for misconceptions", 0, None)
    searched = sheets_to_search(responses, set().union(*given.values()))
    categories, candidates = searched.categories, None
    if method == "rotation":
        candidates = rotated_candidates(responses.take(searched.rows), categories, seed, progress)
    found = discover(searched, candidates, scheduler, progress)

    progress("Measuring the misconceptions", 0, None)
    # One thread, since a product's last digits, and hence the draws, may depend on their number.
    with block_threads():
        sets, estimates, slight = measure(found, known_members(given, categories), categories)
    labeller = Labeller(responses, categories)
    new_sets = [labeller.pairs(listed.members) for listed in sets[len(given) :]]
    labels = choose_names(list(given), new_sets, names or {})
    model = _scoring_model(responses, searched, labels, sets, estimates)
    scores = model.score(responses)

    holders = _mean_holders(responses, scores, labels)
    summary = labeller.summary(labels, sets, holders, _prevalences(responses, searched, model))
    leads = [lead for lead in found.leads if not any(restates(lead.members, own.members) for own in sets)]
    limits = detectable(searched)
    notes = sample_notes(responses, searched, found.is_full) + finding_notes(summary, len(leads), limits)
    sheet_group = np.zeros(responses.n_persons, dtype=int)
    sheet_group[searched.rows] = found.sheet_group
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
        similar_pairs=pair_table(responses, searched, found.pairs),
        sheet_groups=pd.Series(sheet_group, responses.persons, name="similar_sheet_group"),
        model=model,
        notes=tuple(notes),
        _shapes=estimates.shapes[: len(sets)],
    )


def _scoring_model(
    responses: Responses, searched: Searched, names: list[str], sets: list[Listed], estimates: Estimates
) -> MisconceptionModel:
    categories = searched.categories
    tables = tabulate(estimates, len(sets), categories)
    log_curves = np.zeros((responses.n_items, categories.n_options.max(), len(NODES)))
    log_curves[categories.items] = categories.by_item(np.log(tables.curves), IMPOSSIBLE)
    positions = [
        (k, categories.item[category], categories.option[category])
        for k, listed in enumerate(sets)
        for category in np.flatnonzero(listed.members)
    ]
    members = np.array(positions, dtype=np.int32).reshape(-1, 3)
    return MisconceptionModel(
        names=np.array(names, dtype=str),
        categories=categories.of_option,
        log_curves=log_curves,
        members=members,
        levels=tables.levels,
        prior=tables.prior,
        ratios=tables.ratios,
        expected=expected_by_score(responses.take(searched.rows), members),
    )


def _mean_holders(responses: Responses, scores: pd.DataFrame, names: list[str]) -> list[float]:
    """The mean chance of holding each, among the people who answered any of its items."""
    weights, means = person_weights(responses), []
    for name in names:
        chances = scores[f"{name}_holds"].to_numpy(float)
        means.append(float(weights @ np.nan_to_num(chances) / max(weights @ ~np.isnan(chances), 1e-300)))
    return means


def _prevalences(responses: Responses, searched: Searched, model: MisconceptionModel) -> Floats:
    """(misconceptions, 4): the prevalence, the ends of its interval, and what ability alone would give."""
    choices = recode(responses.codes[searched.rows], model.categories)
    sheets = Sheets(choices, searched.sheets.person, model.log_curves)
    weights = person_weights(responses)[searched.rows]
    table = np.empty((len(model.names), 4))
    for k, row in enumerate(table):
        row[:3] = prevalence(responses, *model.options_of(k))
        row[3] = prevalence_by_chance(model, k, sheets, weights)
    return table
