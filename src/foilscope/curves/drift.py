"""Whether the anchors still behave as they did in the saved model, and what the user is told of the link.

An anchor's *shift* is how much harder it is than its saved curves say, in units of theta. Its *drift* is that
shift less the other anchors' mean. The majority of anchors whose shifts lie closest together is taken to be
sound. Any other anchor is set free, and fitted like a new item, if its drift from them is beyond chance and
large enough to matter. Where most anchors move, none stands out, and their *scatter* widens the errors of the
link instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc, ndtri

from foilscope.arrays import Floats, Mask
from foilscope.curves.anchors import Anchors
from foilscope.curves.em import Solution
from foilscope.curves.populations import line_information
from foilscope.notes import Note, counted, listing

# The chance of calling any sound anchor drifted if the model were exact. Real items vary a little more than
# it allows, which takes the rate to about 1 test in 25.
DRIFT_LEVEL = 0.01
# The least drift that matters, in standard deviations of theta. A large sample would find smaller ones in
# nearly every real item.
LEAST_DRIFT = 0.3
# An item whose logit rises by less than this per unit of theta hardly has a place on the scale to drift from.
LEAST_SLOPE = 0.4
# With fewer anchors than this, a link rests on the quirks of single items, and their scatter cannot be told.
FEW_ANCHORS = 5
# The anchors' shifts count as scattered if their spread is this many times what chance explains. Among ten
# items the spread is a rough figure, so a smaller excess may be noise.
SCATTER_OVER_CHANCE = 2.0
# The least share of an anchor's wrong answers that must have gone to other distractors for that to matter.
LEAST_MOVED_SHARE = 0.2
# A distractor counts as expected to take at least this share, so that a few stray choices prove nothing.
RAREST_DISTRACTOR = 0.05


@dataclass(frozen=True)
class Shifts:
    """How much harder each item is than its curves say, in units of theta.

    sizes      (items,)
    variances  (items,) of their errors; infinite for an item whose shift cannot be measured
    """

    sizes: Floats
    variances: Floats

    def drifts(self, held: Mask) -> tuple[Floats, Floats]:
        """Return each shift less the mean of the other `held` anchors', and its standard error.

        All are (items,). The mean is weighted by the inverse variances. Where the item or all the others
        cannot be measured, both results are NaN.
        """
        weights = held / self.variances
        other_weights = (weights.sum() - weights).clip(min=1e-12)
        other_means = (weights @ self.sizes - weights * self.sizes) / other_weights
        errors = np.sqrt(self.variances + 1 / other_weights)
        is_known = np.isfinite(errors) & (other_weights > 1e-12)
        return np.where(is_known, self.sizes - other_means, np.nan), np.where(is_known, errors, np.nan)

    def closest(self, anchors: Mask, count: int) -> Mask:
        """Mark the `count` of the `anchors` (items,) whose shifts span the shortest interval."""
        by_size = np.flatnonzero(anchors)[self.sizes[anchors].argsort()]
        runs = sliding_window_view(by_size, count)
        spans = np.ptp(self.sizes[runs], axis=1)
        return np.isin(np.arange(len(anchors)), runs[spans.argmin()])

    def scatter(self, anchors: Mask, centre: float | None = None) -> float:
        """Return the variance of the true shifts of the `anchors` (items,), or 0 if they hardly vary.

        Anchors scatter between countries or curricula, for example. The spread comes from the median absolute
        deviation about the `centre`, by default the median shift. If it is t times what chance explains, then

            scatter = (t² - 1) * the median error variance
        """
        is_measured = anchors & np.isfinite(self.variances)
        if is_measured.sum() < FEW_ANCHORS:
            return 0.0
        sizes, variances = self.sizes[is_measured], self.variances[is_measured]
        if centre is None:
            centre = float(np.median(sizes))
        deviations = np.abs(sizes - centre) / np.sqrt(variances)
        times_chance = np.median(deviations) / ndtri(0.75)
        if times_chance <= SCATTER_OVER_CHANCE:
            return 0.0
        return float((times_chance**2 - 1) * np.median(variances))


def fit_without_drifted(
    run_em: Callable[[Anchors], Solution], anchors: Anchors, keying: Floats
) -> tuple[Solution, Anchors, pd.DataFrame]:
    """Fit, set free the anchors that have drifted, and repeat until none has.

    run_em   fits the curves with some anchors held
    anchors  all the shared items
    keying   (rows,) as in `Start`. It stands for the points of an item that has no key.

    Returns the last solution, the anchors that are still held, and the table of `Curves.anchors`. That gives
    each shared item's drift as of the last fit in which it was held.
    """
    shared = anchors.held
    drifts = np.zeros(len(shared))
    errors = np.zeros(len(shared))
    while True:
        solution = run_em(anchors)
        shifts = _measure_shifts(solution, anchors, keying)
        drifted = _find_drifted(shifts, anchors.held, n_shared=int(shared.sum()))
        new_drifts, new_errors = shifts.drifts(anchors.held & ~drifted)
        drifts = np.where(anchors.held, new_drifts, drifts)
        errors = np.where(anchors.held, new_errors, errors)
        if not drifted.any():
            break
        anchors = anchors.without(drifted)

    columns = {
        "drift": drifts,
        "drift_se": errors,
        "held": anchors.held,
        "distractors_moved": _distractors_moved(solution, anchors),
    }
    names = pd.Index([item.name for item in solution.e_step.layout.items], name="item")
    return solution, anchors, pd.DataFrame(columns, index=names)[shared]


def _measure_shifts(solution: Solution, anchors: Anchors, keying: Floats) -> Shifts:
    """Measure each item's shift, by one Newton step on the equation

        points earned = points expected at (theta - shift)

    The shift's variance comes from these people, and from the saved curves' error where these people are.
    """
    grid, e_step, layout = solution.likelihood.grid, solution.e_step, solution.e_step.layout
    points = np.where(layout.is_key | layout.is_wrong, layout.points, keying)
    means, variances = e_step.item_moments(points)
    slopes = np.gradient(means, grid.nodes, axis=1)

    earned = layout.item_sums(solution.likelihood.answers.counts * points)
    shortfall = (e_step.item_counts * means).sum(axis=1) - earned
    shortfall_variance = (e_step.item_counts * variances).sum(axis=1)
    # This is how fast the shortfall falls with the shift.
    derivative = (e_step.item_counts * slopes).sum(axis=1)
    derivative = np.where(np.abs(derivative) > 1e-6, derivative, 1e-6)
    sampling_variance = shortfall_variance / derivative**2

    # The saved curve may be off by a + b theta. That counts at the mean theta of these people, each weighted
    # by the item's information there.
    information = slopes**2 / variances.clip(min=1e-9) + 1e-12
    moments = line_information(e_step.item_counts * information + 1e-12, grid.nodes)[:, 0]
    centres = moments / moments[:, :1]
    saved_counts = np.outer(anchors.takers + 1e-3, grid.weights)
    saved_covariance = np.linalg.pinv(line_information(saved_counts * information, grid.nodes))
    curve_variance = np.einsum("ia,iab,ib->i", centres, saved_covariance, centres)

    # On a logistic curve, the expected score rises by the logit's slope times the score's variance.
    is_flat = np.abs(derivative) < LEAST_SLOPE * shortfall_variance
    error_variances = np.where(is_flat, np.inf, sampling_variance + curve_variance + 1e-9)
    return Shifts(sizes=shortfall / derivative, variances=error_variances)


def _find_drifted(shifts: Shifts, held: Mask, n_shared: int) -> Mask:
    """Mark the `held` anchors that have drifted, as (items,).

    Several that drift the same way would pull a mean or a median along, and so hide each other. Each anchor
    is therefore compared with the closest majority, which is always held. The test is a z test, with
    Bonferroni's correction for the `n_shared` items.
    """
    is_measured = held & np.isfinite(shifts.variances)
    n_freed = n_shared - held.sum()
    majority_size = (is_measured.sum() + n_freed) // 2 + 1
    if is_measured.sum() <= majority_size:
        return np.zeros_like(held)
    majority = shifts.closest(is_measured, majority_size)

    scatter = shifts.scatter(held, centre=shifts.sizes[majority].mean())
    shifts = replace(shifts, variances=shifts.variances + scatter)
    critical_value = -ndtri(DRIFT_LEVEL / n_shared / 2)

    def differs_from(anchors: Mask) -> Mask:
        drifts, errors = shifts.drifts(anchors)
        return np.abs(drifts) > np.maximum(critical_value * errors, LEAST_DRIFT)

    # The majority may lie to one side by chance, so a suspect must also differ from all that are not suspect.
    suspects = held & ~majority & differs_from(majority)
    return suspects & differs_from(held & ~suspects)


def _distractors_moved(solution: Solution, anchors: Anchors) -> Mask:
    """Mark the held anchors whose wrong answers divide among the distractors unlike their curves (items,).

    The number right cannot show that distractors were reordered or rewritten. Take an item's n wrong answers,
    with the observed shares o and the expected shares e. It has moved if sum |o - e| / 2 is large, and if

        Pearson's statistic = n sum (o - e)² / e

    is significant, once it is scaled down for the saved curves' own sampling error.
    """
    e_step, layout = solution.e_step, solution.e_step.layout

    def shares_of_wrong(counts: Floats) -> Floats:
        wrong = counts * layout.is_wrong
        return wrong / layout.item_sums(wrong).clip(min=1e-9)[layout.item_of]

    observed_counts = solution.likelihood.answers.counts
    expected_counts = (e_step.item_counts[layout.item_of] * e_step.probabilities).sum(axis=1)
    expected = shares_of_wrong(expected_counts)
    gaps = shares_of_wrong(observed_counts) - expected
    is_large = layout.item_sums(np.abs(gaps)) / 2 > LEAST_MOVED_SHARE

    n_wrong = layout.item_sums(observed_counts * layout.is_wrong)
    pearson = n_wrong * layout.item_sums(gaps**2 / expected.clip(min=RAREST_DISTRACTOR))
    inflation = 1 + e_step.takers / anchors.takers.clip(min=1)
    n_distractors = layout.item_sums(layout.is_wrong.astype(float))
    p_values = chdtrc(np.maximum(n_distractors - 1, 1), pearson / inflation)
    return anchors.held & is_large & (p_values < DRIFT_LEVEL / anchors.held.sum())


def link_scatter(table: pd.DataFrame) -> float:
    """Return the scatter of the shared items, as a variance, from the `table` of `Curves.anchors`.

    Those that were set free count too, or the choice of the closest ones would understate it.
    """
    drifts = Shifts(sizes=table["drift"].to_numpy(), variances=table["drift_se"].to_numpy() ** 2)
    return drifts.scatter(np.ones(len(table), dtype=bool))


def link_notes(table: pd.DataFrame) -> list[Note]:
    """Return what the user should know of the link, from the `table` of `Curves.anchors`."""
    held = table[table["held"]]
    n_held = len(held)
    message = f"Scores are on the anchor's scale, through {counted(n_held, 'shared item')}."
    notes = [Note("anchored", message)]

    drifted = table.index[~table["held"]]
    if len(drifted):
        message = (
            "These shared items have become easier or harder than the others, so they were fitted afresh and "
            f"do not carry the scale: {listing(drifted, len(drifted))}."
        )
        notes.append(Note("anchors_drifted", message))

    moved = table.index[table["distractors_moved"]]
    if len(moved):
        message = (
            f"On these shared items, people chose other wrong options than in the anchor: {listing(moved)}. "
            "If the options were reordered or rewritten, the saved curves and the scores credit the wrong "
            "ones. Restore their order with a form map, or give the items new names."
        )
        notes.append(Note("distractors_moved", message))

    more_may_have_drifted = len(drifted) and n_held <= len(table) // 2 + 1
    if n_held < FEW_ANCHORS or more_may_have_drifted:
        message = (
            f"The link to the anchor rests on only {n_held} of {counted(len(table), 'shared item')}. "
            "Scores may be off its scale by more than their errors say."
        )
        notes.append(Note("weak_link", message))

    # The scatter rests on a median, which would miss a few large drifts among the held. A mean counts them.
    excess_variances = held["drift"] ** 2 - held["drift_se"] ** 2
    spread = np.sqrt(np.maximum(excess_variances.mean(), 0))
    if link_scatter(table) > 0 and spread > LEAST_DRIFT:
        message = (
            f"The shared items disagree on the link to the anchor, by about {spread:.1f} standard deviations "
            "each. Other shared items would give another link; the intervals of the means allow for that."
        )
        notes.append(Note("weak_link", message))
    return notes
