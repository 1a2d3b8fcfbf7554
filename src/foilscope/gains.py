"""The total score and the items on each occasion, and their change since the first.

    gain             the mean after less the mean before, in points
    normalised gain  Hake's: the gain over the most that could be gained, from the mean shares of the maximum
    effect size      Cohen's d: the gain over the root mean square of the two standard deviations

A change rests on the people who sat both occasions if they are five or more, and at least half of the smaller
sitting. Otherwise it rests on everyone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.curves import item_points, sampling_weights
from foilscope.jackknife import ENDINGS, as_columns, jackknife
from foilscope.misconceptions import EVERYONE, Cells
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.summary import Summarised

# The fewest people for whom a figure is given. A mean of fewer says little, and could give away
# one person's score.
FEWEST_PEOPLE = 5
_CHANGES = ("gain", "normalised_gain", "effect_size")
_MEAN_COLUMNS = ["group", "occasion", "n", *(f"mean{end}" for end in ENDINGS), "sd", "share_of_maximum"]
_CHANGE_COLUMNS = [
    *("group", "from", "to", "students", "n_before", "n_after", "before", "after"),
    *(name + end for name in _CHANGES for end in ENDINGS),
]
_ITEM_COLUMNS = ["item", "occasion", "n", "difficulty", "item_rest", *(f"change{end}" for end in ENDINGS)]


@dataclass(frozen=True, eq=False, repr=False)
class Gains(Summarised):
    """The total score and the items by occasion.

    Intervals are 95%, and allow for case weights and for the column `clustered_by`. The group "(all)" is
    everyone.

    means    a row per group and occasion
    changes  a row per group and later occasion; `students` is "matched" or "all"
    items    a row per item and occasion: its mean as a share of its range, its correlation with the other
             items' sum, and the change of that mean since the first occasion
    """

    occasions: list[str]
    clustered_by: str | None
    means: pd.DataFrame
    changes: pd.DataFrame
    items: pd.DataFrame
    notes: tuple[Note, ...]

    def tables(self) -> dict[str, pd.DataFrame]:
        """What goes into the tables folder, by file stem."""
        return {"score_means": self.means, "score_gains": self.changes, "item_occasions": self.items}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        shown = self.changes[["group", "from", "to", "before", "after", *_CHANGES]].set_index("group")
        heading = f"Total score by occasion: {', '.join(self.occasions)}"
        return [heading, *(note.message for note in self.notes)], shown


def measure_gains(responses: Responses, cells: Cells) -> Gains:
    """The means on each occasion, and their changes since the first. Empty sheets count nowhere.

    responses  the answers of all occasions, with a key or weights
    cells      who belongs to which group, occasion and cluster
    """
    scores, shares = _totals(responses)
    weights = sampling_weights(responses)
    is_scored = responses.answered & np.isfinite(shares)
    means, changes = [], []
    for group, everyone_in_group in cells.members().items():
        members = everyone_in_group[is_scored[everyone_in_group]]
        clusters = cells.units(group)
        for place, occasion in enumerate(cells.occasions):
            rows = cells.at(members, place)
            if len(rows) >= FEWEST_PEOPLE:
                figures = _mean_and_spread(scores[rows], shares[rows], weights[rows], clusters[rows])
                means.append({"group": group, "occasion": occasion, "n": len(rows)} | figures)
        for later, students, before, after in _comparisons(cells, members, is_scored):
            rows = np.append(before, after)
            is_after = np.arange(len(rows)) >= len(before)
            figures = _change(scores[rows], shares[rows], is_after, weights[rows], clusters[rows])
            labels = {"group": group, "from": cells.occasions[0], "to": cells.occasions[later]}
            people = {"students": students, "n_before": len(before), "n_after": len(after)}
            changes.append(labels | people | figures)
    return Gains(
        cells.occasions,
        cells.clustered_by,
        pd.DataFrame(means, columns=_MEAN_COLUMNS),
        pd.DataFrame(changes, columns=_CHANGE_COLUMNS),
        pd.DataFrame(_item_rows(responses, cells, is_scored), columns=_ITEM_COLUMNS),
        tuple(_notes(responses, cells)),
    )


def _totals(responses: Responses) -> tuple[Floats, Floats]:
    """Each row's total score, and that as a share of the range that was open to it."""
    if responses.scale:
        rated = [item.points for item in responses.items if item.weights]
        lowest, span = sum(map(np.min, rated)), sum(map(np.ptp, rated))
        return responses.prorated_scores, (responses.prorated_scores - lowest) / max(span, 1e-9)
    if responses.marks:
        maximum = np.isfinite(responses.marks.earned) @ responses.marks.worth
    else:
        is_keyed = np.array([bool(item.key) for item in responses.items], np.float32)
        maximum = (responses.codes != Missing.NOT_SHOWN) @ is_keyed
    return responses.points, responses.points / np.where(maximum > 0, maximum, np.nan)


def _comparisons(cells: Cells, members: Ints, is_scored: Mask) -> Iterator[tuple[int, str, Ints, Ints]]:
    """For each later occasion: its place, whom the change rests on, and their rows before and after."""
    for later in range(1, len(cells.occasions)):
        if pairs := cells.pairs(members, later):
            complete = is_scored[pairs[1]]
            students, before, after = "matched", pairs[0][complete], pairs[1][complete]
        else:
            students, before, after = "all", cells.at(members, 0), cells.at(members, later)
        if min(len(before), len(after)) >= FEWEST_PEOPLE:
            yield later, students, before, after


def _mean_and_spread(scores: Floats, shares: Floats, weights: Floats, clusters: Ints) -> dict[str, float]:
    mean = jackknife(lambda sums: sums[1:] / sums[0], np.c_[np.ones(len(scores)), scores], weights, clusters)
    spread = float(np.sqrt(np.cov(scores, aweights=weights)))
    share = float(np.average(shares, weights=weights))
    return as_columns(("mean",), mean) | {"sd": spread, "share_of_maximum": share}


def _change(
    scores: Floats, shares: Floats, is_after: Mask, weights: Floats, clusters: Ints
) -> dict[str, float]:
    """The means before and after, and the three measures of their change, with intervals.

    All arguments have one value for each sitting. A student's two sittings share a cluster, which is how the
    intervals allow for pairing.
    """
    terms = np.c_[np.ones(len(scores)), weights, scores, scores**2, shares]

    def figures(sums: Floats) -> Floats:
        # Each of these is (2, samples): before, then after.
        size, squared_weights, total, squares, total_share = sums.reshape(2, terms.shape[1], -1).swapaxes(
            0, 1
        )
        means = total / size
        variances = (squares - size * means**2) / (size - squared_weights / size)
        share_before, share_after = total_share / size
        gain = means[1] - means[0]
        normalised_gain = (share_after - share_before) / (1 - share_before)
        effect_size = gain / np.sqrt(variances.mean(axis=0))
        return np.stack([gain, normalised_gain, effect_size, *means])

    by_occasion = np.c_[terms * ~is_after[:, None], terms * is_after[:, None]]
    found = jackknife(figures, by_occasion, weights, clusters)
    return {"before": found[0, 3], "after": found[0, 4]} | as_columns(_CHANGES, found[:, :3])


def _item_rows(responses: Responses, cells: Cells, scored: Mask) -> Iterator[dict]:
    """The rows of `Gains.items`. Items on which every option earns the same are left out."""
    members = np.flatnonzero(scored)
    weights, clusters, sums = sampling_weights(responses), cells.units(EVERYONE), responses.sum_scores
    compared = {later: (before, after) for later, _, before, after in _comparisons(cells, members, scored)}
    for place, item in enumerate(responses.items):
        if not np.ptp(item.points if item.options else [0]):
            continue
        points = item_points(responses, place)
        shares = (points - item.points.min()) / np.ptp(item.points)
        has_points = np.isfinite(points)
        for at, occasion in enumerate(cells.occasions):
            rows = cells.at(members[has_points[members]], at)
            if len(rows) < FEWEST_PEOPLE:
                continue
            covariance = np.cov(points[rows], sums[rows] - points[rows], aweights=weights[rows])
            spread = np.sqrt(covariance.diagonal().prod())
            row = {
                "item": item.name,
                "occasion": occasion,
                "n": len(rows),
                "difficulty": np.average(shares[rows], weights=weights[rows]),
                "item_rest": covariance[0, 1] / spread if spread > 1e-12 else np.nan,
            }
            if at in compared:
                before, after = (sittings[has_points[sittings]] for sittings in compared[at])
                if min(len(before), len(after)) >= FEWEST_PEOPLE:
                    row |= _difference(shares, before, after, weights, clusters)
            yield row


def _difference(
    values: Floats, before: Ints, after: Ints, weights: Floats, clusters: Ints
) -> dict[str, float]:
    """The mean of `values` in the rows `after`, less that in the rows `before`, with its interval."""
    rows = np.append(before, after)
    occasions = np.repeat(np.eye(2), [len(before), len(after)], axis=0)
    terms = np.c_[occasions, occasions * values[rows, None]]
    change = jackknife(
        lambda sums: np.diff(sums[2:] / sums[:2], axis=0), terms, weights[rows], clusters[rows]
    )
    return as_columns(("change",), change)


def _notes(responses: Responses, cells: Cells) -> Iterator[Note]:
    shown = responses.codes != Missing.NOT_SHOWN
    items = np.array([shown[cells.occasion == at].any(axis=0) for at in range(len(cells.occasions))])
    if (items != items[0]).any():
        yield Note(
            "occasions_differ",
            "The occasions did not have the same items, so a gain in the total score also reflects how "
            "hard each form was. The forms' means on the common scale allow for that.",
        )
