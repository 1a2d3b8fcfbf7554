"""The steps from responses to a list of misconceptions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError, NotApplicable
from foilscope.misconceptions.discovery import discover, rotated_candidates
from foilscope.misconceptions.known import all_options, read_known
from foilscope.misconceptions.names import choose_names
from foilscope.misconceptions.power import detectable, what_could_show
from foilscope.misconceptions.prevalence import common_errors, prevalences
from foilscope.misconceptions.refit import measure
from foilscope.misconceptions.result import Misconceptions
from foilscope.misconceptions.sample import Searched, sheets_to_search
from foilscope.misconceptions.sampler import MOST_FACTORS
from foilscope.misconceptions.tables import Labeller
from foilscope.misconceptions.tabulation import scoring_model
from foilscope.notes import Note, counted, listing
from foilscope.parallel import block_threads
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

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

    Returns the findings with their options, the leads and look-alikes, and each person's scores.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method}. Choose from {listing(METHODS)}.")
    if not responses.key:
        raise NotApplicable(
            "Finding misconceptions needs a key: without one, no option is known to be wrong."
        )
    known_options = read_known(known, responses)

    progress("Searching for misconceptions", 0, None)
    searched = sheets_to_search(responses, all_options(known_options))
    searched_responses = responses.take(searched.rows)
    categories = searched.categories
    candidates = None
    if method == "rotation":
        candidates = rotated_candidates(searched_responses, categories, seed, progress)
    discovery = discover(searched, candidates, scheduler, progress)

    progress("Measuring the misconceptions", 0, None)
    known_sets = [categories.mask_of(options) for options in known_options.values()]
    # BLAS gets one thread, since a product's last digits, and hence the draws, may depend on their number.
    with block_threads():
        sets, estimates, small_effects = measure(discovery, known_sets, categories)
    members = [listed.members for listed in sets]
    leads = [lead for lead in discovery.leads if not lead.restates_any(members)]

    labeller = Labeller(responses, searched)
    findings = [labeller.labels(listed.members) for listed in sets if not listed.is_known]
    set_names = choose_names(list(known_options), findings, names or {})
    model = scoring_model(set_names, members, estimates, categories, searched_responses)
    scores = model.score(responses)

    summary = labeller.summary(set_names, sets, prevalences(responses, searched, model, scores))
    limits = detectable(searched)
    notes = _notes_on_search(responses, searched, discovery.is_full)
    notes += _notes_on_findings(summary, len(leads), limits)
    sheet_groups = np.zeros(responses.n_persons, dtype=int)
    sheet_groups[searched.rows] = discovery.sheet_groups
    return Misconceptions(
        responses=responses,
        method=method,
        summary=summary,
        options=labeller.options(set_names, sets),
        leads=labeller.leads(leads),
        common_errors=common_errors(responses),
        lookalikes=labeller.lookalikes(discovery.lookalikes + small_effects),
        detectable=limits,
        person_scores=scores,
        similar_pairs=labeller.similar_pairs(discovery.pairs),
        sheet_groups=pd.Series(sheet_groups, responses.persons, name="similar_sheet_group"),
        model=model,
        notes=tuple(notes),
        holding_shapes=estimates.shapes[: len(sets)],
    )


def _notes_on_search(responses: Responses, searched: Searched, is_full: bool) -> list[Note]:
    """Say what the search left out: people, items, or patterns for which it had no factor left."""
    notes = []
    categories = searched.categories
    if n_drawn := searched.n_drawn:
        message = (
            f"Misconceptions and similar sheets were sought in a random {n_drawn:,} people; all are scored."
        )
        notes.append(Note("sampled", message))
    if categories.share_searched < 1:
        message = (
            f"Misconceptions and similar sheets were sought on the {len(categories.items)} items, of "
            f"{categories.n_usable:,}, whose wrong answers go together most."
        )
        notes.append(Note("items_shortlisted", message))
    if unkeyed := [item.name for item in responses.items if not item.key]:
        notes.append(Note("not_searched", f"Without a key, {listing(unkeyed)} took no part in the search."))
    if is_full:
        message = f"The search stopped at {MOST_FACTORS} patterns; there may be more."
        notes.append(Note("factor_limit", message))
    return notes


def _notes_on_findings(summary: pd.DataFrame, n_leads: int, limits: pd.DataFrame) -> list[Note]:
    """Name the known sets that are not borne out and, if nothing was found, say what would have been."""
    notes = []
    if unsupported := summary["misconception"][~summary["supported"]].tolist():
        message = f"These answers do not show that the options of {listing(unsupported)} belong together."
        notes.append(Note("known_unsupported", f"{message} The scores are given, but may mean little."))
    if not (summary["kind"] == "misconception").any():
        opening = "No further misconception" if len(summary) else "No misconception"
        instead = f"{counted(n_leads, 'lead')} and the" if n_leads else "The"
        message = f"{opening} was found. {instead} commonest errors are listed. {what_could_show(limits)}"
        notes.append(Note("nothing_found", message))
    return notes
