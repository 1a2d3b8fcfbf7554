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
_MOST_PASSES, _MOST_LEADS = 2, 5
# Where people copied, some copied in part. A pattern on more items than this is then what is left of those
# sheets, and not one idea.
_MOST_ITEMS = 11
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
    categories, crowds, others = drawn.categories, list[Ints](), list[Lookalike]()
    # Copies of one sheet show as a factor. They are then left out, and the model is sampled again.
    for _ in range(_MOST_PASSES):
        draws, chain = run_chains(drawn.screened(crowds), candidates or (), scheduler, progress)
        patterns, slight, broad = distractor_sets(draws, categories)
        n_crowds, copied = len(crowds), _of_copies([*patterns, *broad], drawn, crowds)
        others += [
            lookalikes.of_options(Reason.SHEETS, own, categories)
            for own in copied
            if own.probability >= FINDING
        ]
        if len(crowds) == n_crowds:
            break

    findings = [own for own in patterns if own not in copied and own.probability >= FINDING]
    findings = without_variants(findings, categories.item)
    rest = patterns_beside([*findings, *copied, *broad], draws, categories)
    findings += [own for own in rest if own.probability >= FINDING]
    leads = [own for own in rest if own.probability < FINDING][:_MOST_LEADS]
    others += lookalikes.of_the_posterior(draws, categories)
    others += [lookalikes.of_options(Reason.SMALL, own, categories) for own in slight]
    others += [lookalikes.of_options(Reason.BROAD, own, categories) for own in broad if own not in copied]

    pairs = drawn.pairs(_explained([*findings, *leads], others, drawn), _FALSE_PAIR_RATE)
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


def _of_copies(patterns: list[Pattern], drawn: Drawn, crowds: list[Ints]) -> list[Pattern]:
    """The patterns that are copies of one sheet. Any new crowd of copies is added to `crowds`."""
    copied = []
    for pattern in patterns:
        suspects, items = _showing(pattern.members, drawn), items_of(pattern.members, drawn.categories)
        crowd = crowd_of_copies(drawn.sheets, suspects, items, others_copied=bool(crowds))
        if len(crowd) and not np.isin(crowd, np.concatenate([crowd[:0], *crowds])).all():
            crowds.append(crowd)
        if len(crowd) and 2 * np.isin(suspects, crowd).sum() >= min(len(suspects), 2 * len(crowd)):
            copied.append(pattern)
    long = [own for own in patterns if crowds and items_of(own.members, drawn.categories).sum() > _MOST_ITEMS]
    return list(dict.fromkeys(copied + long))


def _explained(patterns: list[Pattern], others: list[Lookalike], drawn: Drawn) -> Mask:
    """(categories,) the answers that two people may share because they share an idea or a liking."""
    explained = np.zeros_like(drawn.categories.is_key)
    for pattern in patterns:
        explained |= pattern.inclusion >= LEAD
    for other in others:
        if other.reason in (Reason.LETTER, Reason.WORDING):
            explained |= drawn.categories.likings[str(other.options)]
    return explained


def _showing(members: Mask, drawn: Drawn) -> Ints:
    """The sheets that have most of these categories, or else the five that have the most."""
    places, positions = drawn.categories.place[members], drawn.categories.position[members]
    counts = (drawn.sheets.choices[:, places] == positions).sum(axis=1)
    return np.flatnonzero(counts >= min(0.7 * len(set(places)), np.sort(counts)[-5:][0]))
