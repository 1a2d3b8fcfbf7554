"""What the answers show, by position: findings, leads, look-alikes and sheets that are too alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.misconceptions import lookalikes
from foilscope.misconceptions.known import restates
from foilscope.misconceptions.lookalikes import Lookalike, Reason
from foilscope.misconceptions.posterior import (
    FINDING,
    LEAD,
    Pattern,
    distractor_sets,
    items_of,
    patterns_beside,
)
from foilscope.misconceptions.sample import Drawn
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.search import run_chains
from foilscope.misconceptions.variants import without_variants
from foilscope.progress import Progress
from foilscope.screening.copying import Pairs, components
from foilscope.screening.crowds import crowd_of_copies

# The chance that a sample in which nobody copied has any pair of sheets listed.
_FALSE_PAIR_RATE = 0.01
_MOST_PASSES, _MOST_LEADS, _MOST_ITEMS = 2, 5, 11
# A sheet counts as filled from this probability up, and filling is reported from this share of the sheets.
_FILLED, _FEWEST_FILLED = 0.8, 0.01


@dataclass(frozen=True, eq=False)
class Discovery:
    """`pairs` and `sheet_group` (sheets,) refer to the drawn sheets. `chain` is where one chain ended."""

    findings: list[Pattern]
    leads: list[Pattern]
    lookalikes: list[Lookalike]
    pairs: Pairs
    sheet_group: Ints
    chain: Chain


def discover(
    drawn: Drawn, candidates: Sequence[Mask] | None, scheduler: str | None, progress: Progress
) -> Discovery:
    """Sample the model and read its posterior. With `candidates`, only sets that restate one are listed."""
    categories, sheets = drawn.categories, drawn.sheets
    others, crowds = [], list[Ints]()
    # Copies of one sheet show as a factor. They are then left out, and the model is sampled again.
    for _ in range(_MOST_PASSES):
        draws, chain = run_chains(drawn.screened(crowds), candidates or (), scheduler, progress)
        patterns, slight, broad = distractor_sets(draws, categories)
        n_crowds, copied = len(crowds), []
        for pattern in (*patterns, *broad):
            suspects = _showing(pattern.members, drawn)
            applies = items_of(pattern.members, categories)
            crowd = crowd_of_copies(sheets, suspects, applies, others_copied=bool(crowds))
            if len(crowd) and not np.isin(crowd, np.concatenate([crowd[:0], *crowds])).all():
                crowds.append(crowd)
            if len(crowd) and 2 * np.isin(suspects, crowd).sum() >= min(len(suspects), 2 * len(crowd)):
                copied.append(pattern)
        others += [
            lookalikes.of_options(Reason.SHEETS, own, categories)
            for own in copied
            if own.probability >= FINDING
        ]
        if len(crowds) == n_crowds:
            break
    # Where people copied, some copied in part. What is left of those sheets is too long to be one idea.
    copied += [own for own in patterns if crowds and items_of(own.members, categories).sum() > _MOST_ITEMS]
    others += lookalikes.of_the_posterior(draws, categories)
    others += [lookalikes.of_options(Reason.SMALL, own, categories) for own in slight]
    others += [lookalikes.of_options(Reason.BROAD, own, categories) for own in broad if own not in copied]
    ideas = [own for own in patterns if own not in copied]
    findings = without_variants([own for own in ideas if own.probability >= FINDING], categories.item)
    rest = patterns_beside([*findings, *copied, *broad], draws, categories)
    findings += [own for own in rest if own.probability >= FINDING]
    leads = [own for own in rest if own.probability < FINDING][:_MOST_LEADS]

    liked = [
        categories.likings[str(other.options)]
        for other in others
        if other.reason in (Reason.LETTER, Reason.WORDING)
    ]
    explained = np.any(
        [np.zeros_like(categories.is_key), *liked, *(own.inclusion >= LEAD for own in (*findings, *leads))],
        axis=0,
    )
    pairs = drawn.pairs(explained, _FALSE_PAIR_RATE)
    groups = components([*drawn.repeats.groups, *crowds, *np.c_[pairs.first, pairs.second]], len(drawn.rows))
    n_filled = int(np.count_nonzero(draws.filling >= _FILLED))
    n_filled *= n_filled >= max(3, _FEWEST_FILLED * len(draws.filling))
    others += lookalikes.of_the_sheets(n_filled, groups, len(categories.items))

    if candidates is not None:
        findings, leads = (
            [own for own in patterns if any(restates(own.members, candidate) for candidate in candidates)]
            for patterns in (findings, leads)
        )
    return Discovery(findings, leads, others, pairs, groups, chain)


def _showing(members: Mask, drawn: Drawn) -> Ints:
    """The sheets that have most of these categories, or else the five that have the most."""
    places, positions = drawn.categories.place[members], drawn.categories.position[members]
    counts = (drawn.sheets.choices[:, places] == positions).sum(axis=1)
    return np.flatnonzero(counts >= min(0.7 * len(set(places)), np.sort(counts)[-5:][0]))
