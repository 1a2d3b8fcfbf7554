"""The total score and the items on each occasion, and their change since the first.

With the means m and the standard deviations s of the total score, and its mean shares p of the maximum, on
the first occasion (0) and a later one (1):

    gain             m1 - m0, in points
    normalised gain  (p1 - p0) / (1 - p0), Hake's: the gain over the most that could be gained
    effect size      (m1 - m0) / sqrt((s0² + s1²) / 2), Cohen's d

All are weighted by the case weights, and their intervals are the jackknife's. `Cells.headline_sittings`
decides whether a change rests on the people who sat both occasions or on everyone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.groups import Cells, Sittings
from foilscope.jackknife import FEWEST_PEOPLE, jackknife, with_ends
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.summary import Summarised

_CHANGES = ("gain", "normalised_gain", "effect_size")
_MEAN_COLUMNS = ["group", "occasion", "n", *with_ends("mean"), "sd", "share_of_maximum"]
_CHANGE_COLUMNS = [
    *("group", "from", "to", "students", "n_before", "n_after", "before", "after"),
    *with_ends(*_CHANGES),
]
_ITEM_COLUMNS = ["item", "occasion", "n", "difficulty", "item_rest", *with_ends("change")]


@dataclass(frozen=True, eq=False, repr=False)
class Gains(Summarised):
    """The total score and the items by occasion.

    Intervals are 95%, and allow for case weights and clusters. The group "(all)" is everyone.

    occasions     their labels, in order of time
    clustered_by  the column whose units the intervals rest on, or None if they rest on the people
    means         a row per group and occasion
    changes       a row per group and later occasion; `students` is "matched" or "all"
    items         a row per item and occasion: its mean as a share of its range, its correlation with the
                  other items' sum, and the change of that mean since the first occasion
    notes         what the user should know about these figures
    """

    occasions: list[str]
    clustered_by: str | None
    means: pd.DataFrame
    changes: pd.DataFrame
    items: pd.DataFrame
    notes: tuple[Note, ...]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return what goes into the tables folder, by file stem."""
        return {"score_means": self.means, "score_gains": self.changes, "item_occasions": self.items}

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        shown = self.changes[["group", "from", "to", "before", "after", *_CHANGES]].set_index("group")
        heading = f"Total score by occasion: {', '.join(self.occasions)}"
        return [heading, *(note.message for note in self.notes)], shown


@dataclass(frozen=True)
class _Totals:
    """The total scores. Each array is (rows,).

    scores     the points, or a rating scale's prorated total
    shares     the scores as shares of the range that was open to each row
    weights    the sampling weights
    is_scored  whether the row counts, as an empty sheet does not
    """

    scores: Floats
    shares: Probabilities
    weights: Floats
    is_scored: Mask


def measure_gains(responses: Responses, cells: Cells) -> Gains:
    """Return the means on each occasion, and their changes since the first. Empty sheets count nowhere.

    responses  the answers of all occasions, with a key or a rating scale's weights
    cells      who belongs to which group, occasion and cluster
    """
    totals = _totals(responses)
    return Gains(
        occasions=cells.occasions,
        clustered_by=cells.clustered_by,
        means=pd.DataFrame(_mean_rows(totals, cells), columns=_MEAN_COLUMNS),
        changes=pd.DataFrame(_change_rows(totals, cells), columns=_CHANGE_COLUMNS),
        items=pd.DataFrame(_item_rows(responses, totals, cells), columns=_ITEM_COLUMNS),
        notes=tuple(_notes(responses, cells)),
    )


def _totals(responses: Responses) -> _Totals:
    """Total each row, and set that against the most that the row could have earned."""
    if responses.scale:
        ratings = [item.points for item in responses.items if item.weights]
        lowest = sum(points.min() for points in ratings)
        span = sum(np.ptp(points) for points in ratings)
        scores = responses.prorated_scores
        shares = (scores - lowest) / max(span, 1e-9)
    else:
        maximum = _points_on_offer(responses)
        scores = responses.points
        shares = scores / np.where(maximum > 0, maximum, np.nan)
    is_scored = responses.answered & np.isfinite(shares)
    return _Totals(scores, shares, responses.person_weights, is_scored)


def _points_on_offer(responses: Responses) -> Floats:
    """Return what the questions that each row was shown are worth together, as (rows,)."""
    if responses.marks:
        return np.isfinite(responses.marks.earned) @ responses.marks.worth
    is_keyed = np.array([bool(item.key) for item in responses.items], np.float32)
    return (responses.codes != Missing.NOT_SHOWN) @ is_keyed


def _mean_rows(totals: _Totals, cells: Cells) -> Iterator[dict[str, object]]:
    """Yield the rows of `Gains.means`."""
    for group, members in cells.members().items():
        scored = members[totals.is_scored[members]]
        for position, occasion in enumerate(cells.occasions):
            rows = cells.at(scored, position)
            if len(rows) < FEWEST_PEOPLE:
                continue
            scores = totals.scores[rows]
            weights = totals.weights[rows]
            terms = np.c_[np.ones(len(rows)), scores]
            mean = jackknife(_mean_from_sums, terms, weights, cells.clusters_for(group)[rows])
            yield {
                "group": group,
                "occasion": occasion,
                "n": len(rows),
                **mean.columns("mean"),
                "sd": float(np.sqrt(np.cov(scores, aweights=weights))),
                "share_of_maximum": np.average(totals.shares[rows], weights=weights),
            }


def _mean_from_sums(sums: Floats) -> Floats:
    """Return the mean as (1, samples), from the weighted sums (2, samples) of 1 and of the values."""
    size, total = sums
    return (total / size)[None]


def _change_rows(totals: _Totals, cells: Cells) -> Iterator[dict[str, object]]:
    """Yield the rows of `Gains.changes`."""
    for group, members in cells.members().items():
        for later in cells.later_occasions:
            sittings = _scored_sittings(totals, cells, members, later)
            if _is_too_few(sittings):
                continue
            rows = np.append(sittings.before, sittings.after)
            scores = totals.scores[rows]
            weights = totals.weights[rows]
            terms = np.c_[np.ones(len(rows)), weights, scores, scores**2, totals.shares[rows]]
            # A student's two sittings share a cluster, which is how the intervals allow for pairing.
            clusters = cells.clusters_for(group)[rows]
            change = jackknife(_changes_from_sums, _by_occasion(terms, sittings), weights, clusters)
            yield {
                "group": group,
                "from": cells.occasions[0],
                "to": cells.occasions[later],
                "students": sittings.students,
                "n_before": len(sittings.before),
                "n_after": len(sittings.after),
                **change.columns("before", "after", *_CHANGES),
            }


def _changes_from_sums(sums: Floats) -> Floats:
    """Return the means before and after and the module's three measures of change, as (5, samples).

    `sums` (10, samples) holds the weighted sums of 1, the weight, the score, its square and its share of the
    maximum: first before, then after. With the weights w, a variance is the unbiased

        (sum w x² - m² sum w) / (sum w - sum w² / sum w)
    """
    by_occasion = np.stack(np.split(sums, 2), axis=1)
    size, squared_weights, total, squares, total_share = by_occasion
    means = total / size
    variances = (squares - size * means**2) / (size - squared_weights / size)
    mean_before, mean_after = means
    share_before, share_after = total_share / size

    gain = mean_after - mean_before
    normalised_gain = (share_after - share_before) / (1 - share_before)
    effect_size = gain / np.sqrt(variances.mean(axis=0))
    return np.stack([mean_before, mean_after, gain, normalised_gain, effect_size])


def _item_rows(responses: Responses, totals: _Totals, cells: Cells) -> Iterator[dict[str, object]]:
    """Yield the rows of `Gains.items`. Items on which every option earns the same are left out."""
    scored = np.flatnonzero(totals.is_scored)
    sittings_up_to = {
        later: _scored_sittings(totals, cells, scored, later) for later in cells.later_occasions
    }
    for column, item in enumerate(responses.items):
        if len(set(item.points)) < 2:
            continue
        points = responses.item_points(column)
        shares = (points - item.points.min()) / np.ptp(item.points)
        with_points = scored[np.isfinite(points[scored])]
        for position, occasion in enumerate(cells.occasions):
            rows = cells.at(with_points, position)
            if len(rows) < FEWEST_PEOPLE:
                continue
            weights = totals.weights[rows]
            rest_scores = responses.sum_scores[rows] - points[rows]
            row = {
                "item": item.name,
                "occasion": occasion,
                "n": len(rows),
                "difficulty": np.average(shares[rows], weights=weights),
                "item_rest": _correlation(points[rows], rest_scores, weights),
            }
            if position in sittings_up_to:
                row |= _item_change(shares, sittings_up_to[position], totals.weights, cells.cluster)
            yield row


def _correlation(x: Floats, y: Floats, weights: Floats) -> float:
    """Return the weighted correlation, or NaN if `x` or `y` does not vary."""
    covariance = np.cov(x, y, aweights=weights)
    spread = np.sqrt(covariance.diagonal().prod())
    return covariance[0, 1] / spread if spread > 1e-12 else np.nan


def _item_change(
    shares: Probabilities, sittings: Sittings, weights: Floats, clusters: Indices
) -> dict[str, float]:
    """Return the columns of the change in an item's mean, or none if too few people have points on it.

    `shares`, `weights` and `clusters` are (rows,). A share is NaN where the item does not count.
    """
    has_share = np.isfinite(shares)
    before = sittings.before[has_share[sittings.before]]
    after = sittings.after[has_share[sittings.after]]
    counted = Sittings(before, after, are_matched=False)
    if _is_too_few(counted):
        return {}
    rows = np.append(before, after)
    terms = np.c_[np.ones(len(rows)), shares[rows]]
    change = jackknife(_difference_from_sums, _by_occasion(terms, counted), weights[rows], clusters[rows])
    return change.columns("change")


def _difference_from_sums(sums: Floats) -> Floats:
    """Return the mean after less the mean before, from the sums (4, samples) for the two means."""
    before, after = np.split(sums, 2)
    return _mean_from_sums(after) - _mean_from_sums(before)


def _scored_sittings(totals: _Totals, cells: Cells, members: Indices, later: int) -> Sittings:
    """Return the sittings on which the change of these `members` rests, without the empty sheets."""
    sittings = cells.headline_sittings(members[totals.is_scored[members]], later)
    if not sittings.are_matched:
        return sittings
    # People are matched by their first sheet, so their second may still be empty.
    is_complete = totals.is_scored[sittings.after]
    return Sittings(sittings.before[is_complete], sittings.after[is_complete], are_matched=True)


def _is_too_few(sittings: Sittings) -> bool:
    return min(len(sittings.before), len(sittings.after)) < FEWEST_PEOPLE


def _by_occasion(terms: Floats, sittings: Sittings) -> Floats:
    """Give each occasion columns of its own, so that the two are summed apart.

    `terms` (rows, terms) has the rows before and then those after. The result is (rows, 2 terms).
    """
    n_before = len(sittings.before)
    return block_diag(terms[:n_before], terms[n_before:])


def _notes(responses: Responses, cells: Cells) -> Iterator[Note]:
    """Warn if an item was shown on one occasion and not on another."""
    was_shown = responses.codes != Missing.NOT_SHOWN
    forms = [was_shown[cells.occasion == position].any(axis=0) for position in range(len(cells.occasions))]
    if any((form != forms[0]).any() for form in forms):
        yield Note(
            "occasions_differ",
            "The occasions did not have the same items, so a gain in the total score also reflects how "
            "hard each form was. The forms' means on the common scale allow for that.",
        )
