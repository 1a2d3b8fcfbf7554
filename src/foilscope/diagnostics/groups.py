"""Differential item functioning (DIF): which groups are compared, and where they differ at equal ability.

There are two comparisons, both by the methods of `mantel_haenszel`:

options  each group against all others on every option, with people matched on their estimated ability
items    each focal group against the reference on right and wrong, with people matched on the total score.
         This is the delta and its class, as testing agencies report them
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Counts, Floats, Indices
from foilscope.diagnostics.mantel_haenszel import (
    N_BANDS,
    GroupedAnswers,
    Matched,
    compare_options,
    deltas,
    match_on_ability,
    match_on_total,
    right_and_wrong,
)
from foilscope.diagnostics.strata import OptionCurves
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Item, Missing, Responses

# The fewest people in a group that is compared.
_SMALLEST_GROUP = 10
# The most groups that are compared. A column with more is likelier to name classes or people.
_MOST_GROUPS = 100
# The share of the items that always stay in the matching, however many differ between the groups.
_LEAST_ANCHOR_SHARE = 2 / 3
# The fewest of a group's people in a band of ability for which a figure shows their shares.
_FEWEST_IN_A_BAND = 5


@dataclass(frozen=True)
class Grouping:
    """The groups that are compared.

    names      their labels; empty if no groups are compared
    members    (persons,) each row's position in `names`, or -1 if it has no group or one that is too small
    reference  the position of the group that deltas are measured against
    notes      what was left out, or why nothing is compared
    """

    names: tuple[str, ...]
    members: Indices
    reference: int = 0
    notes: tuple[Note, ...] = ()


def read_groups(responses: Responses, group: str | ArrayLike | None, reference: str | None) -> Grouping:
    """Return the groups that are large enough to compare.

    responses  the answers, with their person columns
    group      a person column's name, a label for each row, or None for no groups
    reference  the label of the group that deltas are measured against; by default the largest
    """
    nobody = np.empty(0, dtype=int)
    if group is None:
        if reference is not None:
            raise InputError("A reference group needs a column of groups.")
        return Grouping((), nobody)

    labels = _group_labels(responses, group)
    sizes = labels[responses.answered].value_counts()
    names = tuple(sorted(sizes.index[sizes >= _SMALLEST_GROUP]))
    if len(names) > _MOST_GROUPS:
        raise InputError(f"There are {len(names):,} groups; the limit is {_MOST_GROUPS}.")
    if len(names) < 2:
        message = f"Groups were not compared: that needs two groups of at least {_SMALLEST_GROUP} people."
        return Grouping((), nobody, notes=(Note("groups_not_compared", message),))

    reference = max(names, key=sizes.get) if reference is None else str(reference)
    if reference not in names:
        raise InputError(f"The reference group {reference} is none of those compared: {listing(names)}.")
    members = pd.Index(names).get_indexer(labels)
    n_left_out = int((members < 0).sum())
    message = (
        f"Left out of the comparison of groups, for having no group or one of under {_SMALLEST_GROUP} "
        f"people: {n_left_out:,} of {len(members):,} rows."
    )
    notes = (Note("ungrouped_rows", message),) if n_left_out else ()
    return Grouping(names, members, names.index(reference), notes)


def check_reference(responses: Responses, group: str | ArrayLike | None, reference: str | None) -> None:
    """Refuse a reference that is not among the groups. The arguments are those of `read_groups`."""
    if reference is not None:
        read_groups(responses, group, reference)


def _group_labels(responses: Responses, group: str | ArrayLike) -> pd.Series:
    """Return each row's group as text, missing where it has none."""
    if isinstance(group, str):
        group = responses.person_column(group)
    values = np.asarray(group, dtype=object)
    if values.shape != (responses.n_persons,):
        raise InputError(f"The groups need one label for each of the {responses.n_persons:,} rows.")
    labels = pd.Series(values).astype("string")
    return labels.mask(labels.fillna("") == "")


class GroupTables(NamedTuple):
    """The tables that `Diagnosis` calls `group_differences`, `group_bands` and `dif`."""

    differences: pd.DataFrame
    bands: pd.DataFrame
    dif: pd.DataFrame | None


def compare_groups(
    responses: Responses, curves: OptionCurves, grouping: Grouping, thresholds: Thresholds
) -> GroupTables:
    """Compare the groups on every option, and on every keyed item.

    responses   the answers
    curves      their fitted curves, by which people are matched
    grouping    the groups, of which there are at least two
    thresholds  what it takes to flag a difference
    """
    answers = _grouped_answers(responses, grouping)
    matched = match_on_ability(curves, answers)
    differences = _difference_table(responses, grouping.names, matched, thresholds)

    # Items that differ distort the matching, so it is purified: repeated without the worst of them.
    flagged_gaps = differences["gap"].abs().where(differences["flagged"], 0)
    worst_gaps = flagged_gaps.groupby(differences["item"]).max()
    worst_gaps = worst_gaps.reindex(responses.item_names, fill_value=0).to_numpy()
    is_dropped = worst_gaps > np.quantile(worst_gaps, _LEAST_ANCHOR_SHARE, method="higher")
    if is_dropped.any():
        matched = match_on_ability(curves.ignoring(is_dropped), answers)
        differences = _difference_table(responses, grouping.names, matched, thresholds)

    bands = _band_table(responses, grouping.names, matched)
    dif = _dif_table(responses.items, answers, grouping, matched, thresholds) if responses.key else None
    return GroupTables(differences, bands, dif)


def _grouped_answers(responses: Responses, grouping: Grouping) -> GroupedAnswers:
    """Return the rows that have a group and an answer. Rows with the same id are one person's sittings."""
    is_compared = (grouping.members >= 0) & responses.answered
    groups = grouping.members[is_compared]
    n_groups = len(grouping.names)
    clusters = None
    if not responses.persons.is_unique:
        # Sittings in different groups, as when the groups are the occasions, stay apart. Their likeness
        # narrows the gap between the groups, so ignoring it errs on the safe side.
        persons, _ = pd.factorize(responses.persons[is_compared])
        clusters, _ = pd.factorize(persons * n_groups + groups)
    return GroupedAnswers(responses.codes[is_compared], groups, n_groups, clusters)


def _difference_table(
    responses: Responses, groups: Sequence[str], matched: Sequence[Matched], thresholds: Thresholds
) -> pd.DataFrame:
    """Return a row per item, option and group, from each item's `matched` answers.

    A row is flagged if it is significant after Bonferroni's correction, and large both as a gap and as odds.
    """
    tests = [compare_options(answers.counts, answers.design_effects) for answers in matched]

    def column(by_item: Sequence[np.ndarray]) -> np.ndarray:
        """Join the items' arrays (groups, options) in the order of the table's rows."""
        return np.concatenate(by_item, axis=1).T.ravel()

    group_sizes = np.array([answers.counts.sum(axis=(0, 2)) for answers in matched])
    table = responses.option_index.repeat(len(groups)).to_frame(index=False)
    table["group"] = np.tile(groups, len(responses.option_index))
    table["people"] = group_sizes.repeat(responses.n_options, axis=0).ravel()
    table["share"] = column([test.share for test in tests])
    table["others_share"] = column([test.others_share for test in tests])
    table["gap"] = table["share"] - table["others_share"]
    table["odds_ratio"] = column([test.odds_ratio for test in tests])
    table["p_value"] = column([test.p_value for test in tests])

    n_tests = table["p_value"].count()
    if len(groups) == 2:
        # Two groups make each comparison twice.
        n_tests //= 2
    is_significant = table["p_value"] * n_tests < thresholds.group_significance
    gap_is_large = table["gap"].abs() >= thresholds.group_gap
    odds = thresholds.group_odds
    odds_are_large = (table["odds_ratio"] >= odds) | (table["odds_ratio"] <= 1 / odds)
    table["flagged"] = is_significant & gap_is_large & odds_are_large
    return table


def _band_table(responses: Responses, groups: Sequence[str], matched: Sequence[Matched]) -> pd.DataFrame:
    """Return each group's share of each option in a few bands of ability, for the figures to draw."""
    by_item = [_in_bands(answers.counts) for answers in matched]
    band_counts, band_percentiles = zip(*by_item, strict=True)
    band_sizes = [counts.sum(axis=0) for counts in band_counts]
    # These are (all options, groups, bands).
    choosers = np.concatenate(band_counts)
    people = np.repeat(band_sizes, responses.n_options, axis=0)
    percentiles = np.repeat(band_percentiles, responses.n_options, axis=0)

    is_shown = people >= _FEWEST_IN_A_BAND
    option_of_row, group_of_row, _ = np.nonzero(is_shown)
    table = responses.option_index[option_of_row].to_frame(index=False)
    table["group"] = np.array(groups, dtype=object)[group_of_row]
    table["percentile"] = percentiles[is_shown]
    table["people"] = people[is_shown]
    table["share"] = choosers[is_shown] / table["people"]
    return table


def _in_bands(counts: Counts) -> tuple[Counts, Floats]:
    """Join one item's strata into bands, from its `counts` (strata, groups, options).

    Returns the counts (options, groups, bands), and the mean percentile (groups, bands) of a group's people.
    """
    people = counts.sum(axis=2)
    sizes = people.sum(axis=1)
    stratum_percentiles = 100 * (sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1)

    band_starts = np.arange(0, len(counts), len(counts) // N_BANDS)
    band_people = np.add.reduceat(people, band_starts)
    percentile_sums = np.add.reduceat(people * stratum_percentiles[:, None], band_starts)
    percentiles = percentile_sums / np.maximum(band_people, 1)
    return np.add.reduceat(counts, band_starts).T, percentiles.T


def _dif_table(
    items: Sequence[Item],
    answers: GroupedAnswers,
    grouping: Grouping,
    matched: Sequence[Matched],
    thresholds: Thresholds,
) -> pd.DataFrame:
    """Return a row per keyed item and focal group, with its delta and class.

    Matching on the total score is the field's standard, but on a short test it overstates the DIF of good
    items between unequal groups, and among many items some reach class C by chance. So C is `serious` only
    if the answers `matched` on ability give at least B, after Bonferroni's correction.
    """
    keyed = [index for index, item in enumerate(items) if item.key]
    by_ability = right_and_wrong(items, matched)
    # Totals on different forms cannot be compared.
    all_saw_all = (answers.codes.min(axis=0)[keyed] > Missing.NOT_SHOWN).all()
    by_total = match_on_total(items, answers) if all_saw_all else by_ability

    # On an item that the reference group did not meet, the largest group that did takes its place.
    sizes = by_ability.counts.sum(axis=(1, 3))
    reference_met_item = sizes[:, grouping.reference] > 0
    reference_of_item = np.where(reference_met_item, grouping.reference, sizes.argmax(axis=1))
    # These have an entry for each row of the result.
    item, focal = np.nonzero(np.arange(answers.n_groups) != reference_of_item[:, None])
    reference = reference_of_item[item]

    def compare(tables: Matched) -> pd.DataFrame:
        """Return the delta of each row, under one way of matching."""
        return deltas(
            reference=tables.counts[item, :, reference],
            focal=tables.counts[item, :, focal],
            reference_effect=tables.design_effects[item, reference, 1],
            focal_effect=tables.design_effects[item, focal, 1],
        )

    standard = compare(by_total)
    check = compare(by_ability)
    is_significant = check["p_value"] * check["p_value"].count() < thresholds.group_significance
    is_confirmed = is_significant & (check["class"] != "A")

    item_names = np.array([items[index].name for index in keyed], dtype=object)
    group_names = np.array(grouping.names, dtype=object)
    labels = {"item": item_names[item], "group": group_names[focal], "reference": group_names[reference]}
    return pd.DataFrame(labels).join(standard).assign(serious=(standard["class"] == "C") & is_confirmed)


def serious_dif(dif: pd.DataFrame | None) -> pd.DataFrame:
    """Return the serious rows of the table `dif`, the largest first, each with a sentence as `detail`."""
    if dif is None:
        return pd.DataFrame(columns=["item", "group", "reference", "delta", "detail"])
    serious = dif[dif["serious"]].sort_values("delta", key=abs, ascending=False, ignore_index=True)
    details = []
    for row in serious.itertuples():
        direction = "harder" if row.delta < 0 else "easier"
        details.append(
            f"At equal ability it is much {direction} for group {row.group} than for group {row.reference} "
            f"(Mantel-Haenszel delta {row.delta:+.2f}, from {row.delta_low:+.2f} to {row.delta_high:+.2f}: "
            "class C). Have it reviewed for fairness."
        )
    return serious.assign(detail=details)
