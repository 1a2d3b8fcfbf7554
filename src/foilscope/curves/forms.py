"""Which population each person belongs to: one for each form, file or group.

People who met different items are seldom equally able. If all were drawn from one distribution, the model
would pull their means together and blame the items that they share for the difference.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from foilscope.arrays import Floats, Ints, Mask, row_patterns
from foilscope.core.layout import person_blocks
from foilscope.curves.answers import item_points, nearest_forms
from foilscope.errors import InputError
from foilscope.notes import Note, listing
from foilscope.responses import Missing, Responses

EVERYONE, NO_GROUP = "(all)", "(none)"
MAX_GROUPS, MAX_POPULATIONS = 100, 300
# A set of items is a form if this many people were shown just those. A test has forms if most people are on
# one.
FEWEST_ON_A_FORM, SHARE_ON_FORMS = 8, 0.8
# The chance that someone on one form outscores someone on another, on the items that they share. Cohorts
# reach this only when some 3 standard deviations apart, while routing on those items makes it 1.
ROUTED_SEPARATION, FEWEST_TO_SHOW_ROUTING = 0.98, 20


@dataclass(frozen=True)
class Design:
    """
    members   (persons,) each person's population in the fit, which crosses forms with groups
    reported  (populations,) the place among `labels` under which each is reported
    """

    members: Ints
    reported: Ints
    labels: list[str]
    notes: tuple[Note, ...] = ()


def find_design(responses: Responses, group: str | None, anchors: Mask | None) -> Design:
    """The finest division whose populations are all linked by common items, or by `anchors` (items,).

    Results are reported by `group`; without one by file, and failing that by form.
    """
    shown = responses.codes != Missing.NOT_SHOWN
    forms, nobody = _find_forms(responses, shown), np.zeros(responses.n_persons, dtype=int)
    if group is None and "file" in responses.people and responses.people["file"].nunique() <= MAX_GROUPS:
        groups, labels = _read_groups(responses, "file")
    elif group is None:
        groups, labels = forms, _form_labels(responses, forms)
    else:
        groups, labels = _read_groups(responses, group)

    notes: tuple[Note, ...] = ()
    for inner in (forms, nobody):
        cells, members = np.unique(groups * (inner.max() + 1) + inner, return_inverse=True)
        if len(cells) > MAX_POPULATIONS:
            continue
        if len(cells) == 1 or _are_linked(shown, members, anchors):
            return Design(members, cells // (inner.max() + 1), labels, notes)
        message = (
            "Some forms or groups share no items with the rest, so their people are taken to be equally "
            "able. Scores compare across them only if that is so."
        )
        notes = (Note("unlinked", message),)
    return Design(nobody, np.zeros(1, dtype=int), [EVERYONE], notes)


def _read_groups(responses: Responses, name: str) -> tuple[Ints, list[str]]:
    if name not in responses.people:
        known = listing(responses.people.columns) or "none"
        raise InputError(f"There is no person column {name}. The person columns are: {known}.")
    column = responses.people[name].astype("string").fillna("")
    labels = list(column.unique())
    if len(labels) > MAX_GROUPS + ("" in labels):
        raise InputError(f"Column {name} has {len(labels):,} different values; the limit is {MAX_GROUPS}.")
    if name != "file":
        # Numbers go in their own order, so that grade 10 follows grade 9.
        labels.sort(key=lambda label: (not label, label.zfill(20) if label.isdigit() else label))
    return pd.Index(labels).get_indexer(column), [label or NO_GROUP for label in labels]


def _find_forms(responses: Responses, shown: Mask) -> Ints:
    """Each person's form, in order of appearance. All are 0 if there are no forms, or answers chose them."""
    none = np.zeros(responses.n_persons, dtype=int)
    if shown.all():
        return none
    patterns, which = row_patterns(shown)
    sizes = np.bincount(which)
    common = sizes >= FEWEST_ON_A_FORM
    if not 1 < common.sum() <= MAX_GROUPS or sizes[common].sum() < SHARE_ON_FORMS * responses.n_persons:
        return none
    nearest = np.concatenate(
        [nearest_forms(patterns[rows], patterns[common]) for rows in person_blocks(patterns)]
    )
    forms, order = pd.factorize(nearest[which])
    return none if _is_routed(responses, forms, patterns[common][order]) else forms


def _is_routed(responses: Responses, forms: Ints, items: Mask) -> bool:
    """Whether the answers to shared items decided who got which of two forms, as in a multistage test.

    The likelihood already allows for such routing. A population for each route would count it twice.
    """
    rows = [np.flatnonzero(forms == form)[:500] for form in range(len(items))]
    points = [_points(responses.take(own)) for own in rows]
    large = [form for form, own in enumerate(rows) if len(own) >= FEWEST_TO_SHOW_ROUTING]
    for place, first in enumerate(large):
        for second in large[:place]:
            shared = items[first] & items[second]
            ours, theirs = points[first] @ shared, np.sort(points[second] @ shared)
            below = np.mean([np.searchsorted(theirs, ours, side) for side in ("left", "right")]) / len(theirs)
            if max(below, 1 - below) > ROUTED_SEPARATION:
                return True
    return False


def _points(responses: Responses) -> Floats:
    """(persons, items)"""
    return np.nan_to_num([item_points(responses, place) for place in range(responses.n_items)]).T


def _form_labels(responses: Responses, forms: Ints) -> list[str]:
    """The values of a person column that tells the forms apart, or else numbers."""
    if not forms.any():
        return [EVERYONE]
    for name in responses.people:
        values, labels = pd.factorize(responses.people[name])
        if np.array_equal(values, forms):
            return [str(label) for label in labels]
    return [f"form {number}" for number in range(1, forms.max() + 2)]


def _are_linked(shown: Mask, members: Ints, anchors: Mask | None) -> bool:
    """Whether a chain of common items joins all populations. The anchors are joined by the saved model."""
    items = pd.DataFrame(shown).groupby(members).any().to_numpy(dtype=np.float32)
    if anchors is not None:
        items = np.vstack([items, anchors])
    return connected_components(items @ items.T, directed=False, return_labels=False) == 1
