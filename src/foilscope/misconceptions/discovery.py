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
from foilscope.misconceptions.sample import Searched
from foilscope.misconceptions.sampler import MOST_FACTORS, Chain, run_chains
from foilscope.misconceptions.variants import without_variants
from foilscope.progress import Progress
from foilscope.screening.copy_groups import copy_group, is_handful_alike
from foilscope.screening.copying import Pairs, components

# The chance that a sample in which nobody copied has any pair of sheets listed.
_FALSE_PAIR_RATE = 0.01
# The model is sampled at most this often: once, and once more without the copies that the first run showed.
_MOST_PASSES = 2
# A reader will not follow up more leads than this.
_MOST_LEADS = 5
# Where people copied, some copied in part. A pattern on more items than this is then what is left of those
# sheets, and not one idea.
_MOST_ITEMS_AMONG_COPIES = 11
# A sheet is suspected of copying if it has this share of a pattern's options. At least five sheets are.
_SUSPECT_SHARE, _FEWEST_SUSPECTS = 0.7, 5
# A pattern is put down to copying if this many of its suspects, and this share of them, are copies.
_FEWEST_COPIES, _SHARE_COPIES = 3, 0.25
# A sheet counts as filled from this probability up, and filling is reported from this share of the sheets.
_FILLED, _FEWEST_FILLED = 0.8, 0.01


@dataclass(frozen=True, eq=False)
class Discovery:
    """pairs, sheet_group  refer to the searched sheets; a group is numbered from 1, and 0 is none
    chain               where one chain ended, from which the listed sets are measured
    is_full             whether the model ran out of factors, so that there may be more patterns
    """

    findings: list[Pattern]
    leads: list[Pattern]
    lookalikes: list[Lookalike]
    pairs: Pairs
    sheet_group: Ints
    chain: Chain
    is_full: bool


def discover(
    searched: Searched, candidates: Sequence[Mask] | None, scheduler: str | None, progress: Progress
) -> Discovery:
    """Sample the model and read its posterior. With `candidates`, only sets that restate one are listed."""
    categories = searched.categories
    copy_groups: list[Ints] = []
    of_copies: list[Pattern] = []
    # Copies of one sheet show as a factor. They are then left out, and the model is sampled again.
    for _ in range(_MOST_PASSES):
        draws, chain = run_chains(searched.screened(copy_groups), candidates or (), scheduler, progress)
        patterns, slight, broad = distractor_sets(draws, categories)
        n_groups_before = len(copy_groups)
        copied = _copied_patterns([*patterns, *broad], searched, copy_groups)
        of_copies += _new_among(_probable(copied), of_copies)
        if len(copy_groups) == n_groups_before:
            break

    findings = without_variants([own for own in _probable(patterns) if own not in copied], categories.item)
    rest = patterns_beside([*findings, *copied, *broad], draws, categories)
    findings += _probable(rest)
    leads = [pattern for pattern in rest if pattern.probability < FINDING][:_MOST_LEADS]
    others = [
        lookalikes.of_options(Reason.SHEETS, own, categories) for own in _new_among(of_copies, findings)
    ]
    others += lookalikes.of_the_posterior(draws, categories)
    others += [lookalikes.of_options(Reason.SMALL, own, categories) for own in slight]
    others += [lookalikes.of_options(Reason.BROAD, own, categories) for own in broad if own not in copied]

    pairs = searched.pairs(_explained([*findings, *leads], others, searched), _FALSE_PAIR_RATE)
    alike = [*searched.repeats.groups, *copy_groups, *np.c_[pairs.first, pairs.second]]
    sheet_group = components(alike, len(searched.rows))
    n_filled = int(np.count_nonzero(draws.filling >= _FILLED))
    if n_filled < max(3, _FEWEST_FILLED * len(draws.filling)):
        n_filled = 0
    others += lookalikes.of_the_sheets(n_filled, sheet_group, len(categories.items))

    if candidates is not None:
        findings, leads = _restating(findings, candidates), _restating(leads, candidates)
    is_full = np.count_nonzero(chain.factors.span >= 2) >= MOST_FACTORS - 2
    return Discovery(findings, leads, others, pairs, sheet_group, chain, bool(is_full))


def _probable(patterns: list[Pattern]) -> list[Pattern]:
    return [pattern for pattern in patterns if pattern.probability >= FINDING]


def _new_among(patterns: list[Pattern], listed: list[Pattern]) -> list[Pattern]:
    return [own for own in patterns if not any(restates(own.members, other.members) for other in listed)]


def _restating(patterns: list[Pattern], candidates: Sequence[Mask]) -> list[Pattern]:
    return [own for own in patterns if any(restates(own.members, candidate) for candidate in candidates)]


def _copied_patterns(patterns: list[Pattern], searched: Searched, copy_groups: list[Ints]) -> list[Pattern]:
    """The patterns that come from copies of one sheet. Any new group of copies is added to `copy_groups`."""
    copied = []
    for pattern in patterns:
        suspects, items = _suspects(pattern.members, searched), items_of(pattern.members, searched.categories)
        copies = copy_group(searched.sheets, suspects, items, others_copied=bool(copy_groups))
        if not len(copies):
            continue
        if not copy_groups or not np.isin(copies, np.concatenate(copy_groups)).all():
            copy_groups.append(copies)
        # The source of a few copies may hold a real misconception, which its other holders then bear out.
        if np.isin(suspects, copies).sum() >= max(_FEWEST_COPIES, _SHARE_COPIES * len(suspects)):
            copied.append(pattern)
    for pattern in patterns if copy_groups else ():
        suspects, items = _suspects(pattern.members, searched), items_of(pattern.members, searched.categories)
        is_long = items.sum() > _MOST_ITEMS_AMONG_COPIES
        if pattern not in copied and (is_long or is_handful_alike(searched.sheets, suspects, items)):
            copied.append(pattern)
    return copied


def _explained(patterns: list[Pattern], others: list[Lookalike], searched: Searched) -> Mask:
    """(categories,) the answers that two people may share because they share an idea or a liking."""
    explained = np.zeros_like(searched.categories.is_key)
    for pattern in patterns:
        explained |= pattern.inclusion >= LEAD
    for other in others:
        if other.reason in (Reason.LETTER, Reason.WORDING):
            explained |= searched.categories.likings[str(other.options)]
    return explained


def _suspects(members: Mask, searched: Searched) -> Ints:
    """The sheets that have most of these categories, or else the few that have the most."""
    places, positions = searched.categories.place[members], searched.categories.position[members]
    counts = (searched.sheets.choices[:, places] == positions).sum(axis=1)
    least = min(_SUSPECT_SHARE * len(set(places)), np.sort(counts)[-_FEWEST_SUSPECTS:][0])
    return np.flatnonzero(counts >= least)
