"""The comparison of groups, under the user's labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.diagnostics.dif import dif_table
from foilscope.diagnostics.option_differences import MIN_GROUP, Contrast, compare_options
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Responses

MAX_GROUPS = 100
# A figure leaves out a group's share in a band of ability that has fewer of its people than this.
FEWEST_IN_A_BAND = 5


@dataclass(frozen=True)
class Grouping:
    """The groups that are compared.

    members    (persons,) each row's place among `names`, or -1 if it has no group or one too small to compare
    reference  the place of the group that deltas are measured against
    """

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
    contrasts, flagged = compare_options(
        layout, probabilities, codes, members, len(grouping.names), thresholds
    )
    differences = responses.option_index.repeat(len(grouping.names)).to_frame(index=False)
    differences["group"] = np.tile(grouping.names, len(responses.option_index))
    people = [one.band_counts.sum(axis=(0, 2))[:, None] + np.zeros_like(one.share, int) for one in contrasts]
    differences["people"] = _stacked(people)
    for name in ("share", "others_share", "gap", "odds_ratio", "p_value"):
        differences[name] = _stacked([getattr(contrast, name) for contrast in contrasts])
    differences["flagged"] = _stacked(flagged)
    dif = None
    if responses.key:
        dif = dif_table(
            responses.items, codes, members, grouping.names, grouping.reference, contrasts, thresholds
        )
    return Comparison(differences, _band_table(responses, grouping.names, contrasts), dif)


def _labels(responses: Responses, group: str | ArrayLike) -> pd.Series:
    """Each row's group as text, missing where it has none."""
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
    """The items' (groups, options) arrays as one column, by item, then option, then group."""
    return np.concatenate([array.T.ravel() for array in arrays])


def _band_table(responses: Responses, names: tuple[str, ...], contrasts: list[Contrast]) -> pd.DataFrame:
    """A row per option, group and band of ability. The arrays have those three axes."""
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
