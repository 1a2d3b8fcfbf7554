"""The comparison of groups, under the user's labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.diagnostics import dif
from foilscope.diagnostics.mantel_haenszel import MIN_GROUP, MOST_STRATA, Contrast, compare_groups
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Missing, Responses

MAX_GROUPS = 100
FEWEST_IN_A_BAND = 5


@dataclass(frozen=True)
class Grouping:
    """Each row's place among `names`, or -1 if it has no group or one too small to compare."""

    members: Ints
    names: tuple[str, ...]
    notes: tuple[Note, ...]
    reference: int = 0


NO_GROUPS = Grouping(np.empty(0, dtype=int), (), ())


def read_groups(responses: Responses, group: str | ArrayLike, reference: str | None) -> Grouping:
    """`group` is a person column's name, or a label for each row. The default `reference` is the largest."""
    labels = _labels(responses, group)
    sizes = labels[responses.answered].value_counts()
    names = tuple(sorted(sizes.index[sizes >= MIN_GROUP]))
    if len(names) > MAX_GROUPS:
        raise InputError(f"There are {len(names):,} groups; the limit is {MAX_GROUPS}.")
    if len(names) < 2:
        message = f"Groups were not compared: that needs two groups of at least {MIN_GROUP} people."
        return replace(NO_GROUPS, notes=(Note("groups_not_compared", message),))
    reference = max(names, key=sizes.__getitem__) if reference is None else str(reference)
    if reference not in names:
        raise InputError(f"The reference group {reference} is none of those compared: {listing(names)}.")
    members = pd.Index(names).get_indexer(labels)
    left_out = int((members < 0).sum())
    message = (
        f"Left out of the comparison of groups, for having no group or one of under {MIN_GROUP} people: "
        f"{left_out:,} of {len(members):,} rows."
    )
    notes = (Note("ungrouped_rows", message),) if left_out else ()
    return Grouping(members, names, notes, names.index(reference))


def check_reference(responses: Responses, group: str | ArrayLike | None, reference: str | None) -> None:
    """Refuse a reference that is not among the groups, before anything is fitted."""
    if reference is None:
        return
    if group is None:
        raise InputError("A reference group needs a column of groups.")
    read_groups(responses, group, reference)


@dataclass(frozen=True)
class Comparison:
    """The tables that `Diagnosis` calls `group_differences`, `group_bands` and `dif`."""

    differences: pd.DataFrame
    bands: pd.DataFrame
    dif: pd.DataFrame | None


def compare(
    responses: Responses, layout: Layout, probabilities: Floats, grouping: Grouping, thresholds: Thresholds
) -> Comparison:
    """Compare the groups on every option, and on every keyed item. The curves are (rows, nodes)."""
    kept = (grouping.members >= 0) & responses.answered
    codes, members = responses.codes[kept], grouping.members[kept]
    contrasts, flagged = compare_groups(
        layout, probabilities, codes, members, len(grouping.names), thresholds
    )
    differences = responses.option_index.repeat(len(grouping.names)).to_frame(index=False)
    differences["group"] = np.tile(grouping.names, len(responses.option_index))
    people = [one.band_counts.sum(axis=(0, 2))[:, None] + np.zeros_like(one.share, int) for one in contrasts]
    differences["people"] = _stacked(people)
    for name in ("share", "others_share", "gap", "odds_ratio", "p_value"):
        differences[name] = _stacked([getattr(contrast, name) for contrast in contrasts])
    differences["flagged"] = _stacked(flagged)
    table = _dif_table(responses, codes, members, grouping, contrasts, thresholds) if responses.key else None
    return Comparison(differences, _band_table(responses, grouping.names, contrasts), table)


def serious_dif(table: pd.DataFrame | None) -> pd.DataFrame:
    """The serious rows of a table of deltas, the largest first, each with a sentence as `detail`."""
    if table is None:
        return pd.DataFrame(columns=["item", "group", "reference", "delta", "detail"])
    serious = table[table["serious"]].sort_values("delta", key=abs, ascending=False, ignore_index=True)
    return serious.assign(detail=[dif.describe(row) for _, row in serious.iterrows()])


def _dif_table(
    responses: Responses,
    codes: Ints,
    members: Ints,
    grouping: Grouping,
    contrasts: list[Contrast],
    thresholds: Thresholds,
) -> pd.DataFrame:
    """A row per keyed item and focal group.

    Matching on the total score is the field's standard, but on a short test it overstates the DIF of good
    items between unequal groups, and among many items some reach class C by chance. So C is `serious` only
    if matching on estimated ability gives at least B the same way, after Bonferroni's correction.
    """
    keyed = [place for place, item in enumerate(responses.items) if item.key]
    names, n_groups = np.array(grouping.names, dtype=object), len(grouping.names)
    by_ability = np.zeros((len(keyed), MOST_STRATA, n_groups, 2))
    for table, place in zip(by_ability, keyed, strict=True):
        counts, is_key = contrasts[place].counts, responses.items[place].is_key
        table[: len(counts)] = counts @ np.column_stack([~is_key, is_key])
    # Totals on different forms cannot be compared.
    by_total = by_ability
    if (codes[:, keyed] != Missing.NOT_SHOWN).all():
        right = [np.isin(codes[:, place], np.flatnonzero(responses.items[place].is_key)) for place in keyed]
        by_total = dif.tables_by_total(np.array(right).T, members, n_groups)

    # On an item that the reference group did not meet, the largest group that did takes its place.
    sizes = by_ability.sum(axis=(1, 3))
    references = np.where(sizes[:, grouping.reference] > 0, grouping.reference, sizes.argmax(axis=1))
    item, focal = np.nonzero(np.arange(n_groups) != references[:, None])
    reference = references[item]
    found, check = (dif.deltas(t[item, :, reference], t[item, :, focal]) for t in (by_total, by_ability))
    significant = check["p_value"] * check["p_value"].count() < thresholds.group_significance
    confirmed = significant & (check["class"] != "A") & (check["delta"] * found["delta"] > 0)

    items = np.array(responses.item_names, dtype=object)[keyed]
    labels = pd.DataFrame({"item": items[item], "group": names[focal], "reference": names[reference]})
    return labels.join(found).assign(serious=(found["class"] == "C") & confirmed)


def _labels(responses: Responses, group: str | ArrayLike) -> pd.Series:
    if isinstance(group, str):
        if group not in responses.people.columns:
            known = listing(responses.people.columns) or "none"
            raise InputError(f"There is no person column {group}. The person columns are: {known}.")
        group = responses.people[group]
    values = np.asarray(group, dtype=object)
    if values.shape != (responses.n_persons,):
        raise InputError(f"The groups need one label for each of the {responses.n_persons:,} rows.")
    labels = pd.Series(values).astype("string")
    return labels.mask(labels.fillna("") == "")


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.T.ravel() for array in arrays])


def _band_table(responses: Responses, names: tuple[str, ...], contrasts: list[Contrast]) -> pd.DataFrame:
    counts = np.concatenate([one.band_counts for one in contrasts], axis=2).T
    by_option = [one for one, size in zip(contrasts, responses.n_options, strict=True) for _ in range(size)]
    people = np.array([one.band_counts.sum(axis=2).T for one in by_option])
    centres = np.array([one.band_percentiles.T for one in by_option])
    options, groups, bands = np.nonzero(people >= FEWEST_IN_A_BAND)
    table = responses.option_index[options].to_frame(index=False)
    table["group"] = np.array(names, dtype=object)[groups]
    table["percentile"] = centres[options, groups, bands]
    table["people"] = people[options, groups, bands]
    table["share"] = counts[options, groups, bands] / table["people"]
    return table
