"""The search: sample the model, and read findings, leads and look-alikes off its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Indices, Mask
from foilscope.misconceptions import lookalikes
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.likeness import Likeness
from foilscope.misconceptions.lookalikes import Lookalike, Reason
from foilscope.misconceptions.posterior import (
    FINDING,
    LEAD,
    Pattern,
    distractor_patterns,
    remaining_patterns,
)
from foilscope.misconceptions.sample import Searched
from foilscope.misconceptions.sampler import MOST_FACTORS, PAIR, Chain, run_chains
from foilscope.misconceptions.variants import join_variants
from foilscope.nominal import fit_nominal
from foilscope.progress import Progress
from foilscope.responses import Responses
from foilscope.screening.similar_pairs import Pairs

# The model is sampled at most this often: once, and once more without the copies that the first run showed.
_MOST_PASSES = 2
# A reader will not follow up more leads than this.
_MOST_LEADS = 5
# The model counts as full when no more than this many of its factors are left for new sets to grow in.
_SPARE_FACTORS = 2
# An option is prominent in a rotated vector if its slope exceeds this many posterior SDs, and this share of
# the vector's largest slope.
_PROMINENT_SDS = 2
_PROMINENT_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Discovery:
    """What the search found, by position and without names.

    findings      the patterns that are listed as misconceptions
    leads         the likeliest of those that miss the bar
    lookalikes    the other reasons why answers go together
    pairs         the pairs of searched sheets that are too alike
    sheet_groups  (sheets,) each searched sheet's group of similar ones, from 1; 0 for none
    chain         where one chain ended, from which the listed sets are measured
    is_full       whether the model ran out of factors, so that there may be more patterns
    """

    findings: list[Pattern]
    leads: list[Pattern]
    lookalikes: list[Lookalike]
    pairs: Pairs
    sheet_groups: Indices
    chain: Chain
    is_full: bool


def discover(
    searched: Searched, candidates: Sequence[Mask] | None, scheduler: str | None, progress: Progress
) -> Discovery:
    """Sample the model and read its posterior.

    searched    the sheets and their categories
    candidates  sets (categories,) to start from. If they are given, only patterns that restate one are listed
    scheduler   the address of a Dask scheduler for the chains, or None
    progress    is told as each chain ends
    """
    categories = searched.categories
    likeness = Likeness(searched)
    # A pattern of copies is reported even if it is gone once those sheets are left out.
    ever_copied: list[Pattern] = []
    for _ in range(_MOST_PASSES):
        n_groups_before = len(likeness.copy_groups)
        draws, chain = run_chains(likeness.independent_sample(), candidates or (), scheduler, progress)
        patterns = distractor_patterns(draws, categories)
        copied = likeness.find_copies(patterns.misconceptions + patterns.broad)
        ever_copied += _not_restating(_probable(copied), ever_copied)
        if len(likeness.copy_groups) == n_groups_before:
            break

    honest = [pattern for pattern in patterns.misconceptions if pattern not in copied]
    findings = join_variants(_probable(honest), categories.item)
    # Some draws merge two sets, of which the weaker shows only without the options of the stronger.
    remaining = remaining_patterns(findings + copied + patterns.broad, draws, categories)
    findings += _probable(remaining)
    leads = [pattern for pattern in remaining if pattern.probability < FINDING][:_MOST_LEADS]

    likings = lookalikes.likings(draws, categories)
    pairs = likeness.similar_pairs(_explained_answers(findings + leads, likings, categories))
    sheet_groups = likeness.sheet_groups(pairs)
    other_reasons = [
        *(Lookalike.of(Reason.SHEETS, pattern) for pattern in _not_restating(ever_copied, findings)),
        *lookalikes.topics(draws, categories),
        *lookalikes.item_pairs(draws, categories),
        *likings,
        *(Lookalike.of(Reason.SMALL, pattern) for pattern in patterns.small),
        *(Lookalike.of(Reason.BROAD, pattern) for pattern in patterns.broad if pattern not in copied),
        *lookalikes.filled_endings(draws, categories),
        *lookalikes.similar_sheets(sheet_groups, categories),
    ]

    if candidates is not None:
        findings = [pattern for pattern in findings if pattern.restates_any(candidates)]
        leads = [pattern for pattern in leads if pattern.restates_any(candidates)]
    n_factors = int(np.count_nonzero(chain.factors.span >= PAIR))
    is_full = n_factors >= MOST_FACTORS - _SPARE_FACTORS
    return Discovery(findings, leads, other_reasons, pairs, sheet_groups, chain, is_full)


def _probable(patterns: list[Pattern]) -> list[Pattern]:
    return [pattern for pattern in patterns if pattern.probability >= FINDING]


def _not_restating(patterns: list[Pattern], listed: list[Pattern]) -> list[Pattern]:
    listed_sets = [pattern.members for pattern in listed]
    return [pattern for pattern in patterns if not pattern.restates_any(listed_sets)]


def _explained_answers(patterns: list[Pattern], likings: list[Lookalike], categories: Categories) -> Mask:
    """Mark the categories that two people may share because they share an idea or a liking."""
    explained = np.zeros_like(categories.is_key)
    for pattern in patterns:
        explained |= pattern.inclusion >= LEAD
    for liking in likings:
        explained |= liking.members
    return explained


def rotated_candidates(
    responses: Responses, categories: Categories, seed: int, progress: Progress
) -> list[Mask]:
    """Propose sets the way of Segado et al.: fit the dense model, rotate it, and read each vector.

    responses   the searched rows
    categories  those that the sets refer to
    seed        for the fit and the rotation's starts
    progress    is told of the fit's sweeps

    Returns a (categories,) mask for each vector but the general one, if it spans two items or more.
    """
    dense = fit_nominal(responses, seed=seed, progress=progress)
    rotated = dense.rotate("bigeomin", oblique=True, seed=seed)
    is_distractor = categories.is_distractor
    if rotated.n_dims < 2 or not is_distractor.any():
        return []

    first_options = responses.n_options.cumsum() - responses.n_options
    rows = first_options[categories.item[is_distractor]] + categories.option[is_distractor]
    slopes = rotated.slopes.to_numpy()[rows, 1:]
    sds = rotated.slope_sds.to_numpy()[rows, 1:]
    sets = np.zeros((rotated.n_dims - 1, len(categories.item)), dtype=bool)
    sets[:, is_distractor] = _prominent(slopes, sds).T
    return [members for members in sets if categories.items_of(members).sum() >= 2]


def _prominent(slopes: Floats, sds: Floats) -> Mask:
    """Mark the large and credible `slopes` (options, vectors) with the sign of their vector's largest."""
    credible = slopes * (np.abs(slopes) > _PROMINENT_SDS * sds)
    vectors = np.arange(slopes.shape[1])
    largest = credible[np.abs(credible).argmax(axis=0), vectors]
    return credible * np.sign(largest) > _PROMINENT_SHARE * np.abs(largest)
