"""What the user should be told about a fit, and the checks behind it. Notes on anchors are in drift.py."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers
from foilscope.curves.estimate import Estimate
from foilscope.curves.model import CurveModel
from foilscope.curves.start import centre_within_items, centred_points, centred_sums, has_points
from foilscope.notes import Note, listing

# With fewer people than this, the curves are mostly their prior.
FEW_PEOPLE = 100
# The cycle overfits with fewer people than this, or with fewer answers per person than this, since it then
# fits curves and scores to each other's noise.
FEW_PEOPLE_FOR_CYCLE = 1_000
FEW_ANSWERS_FOR_CYCLE = 20
# The sum score must vary more than unrelated items would make it, by this many standard errors.
LEAST_EXCESS_VARIANCE = 2
# The least correlation between the sum score and the curves' own linear score. Below it, the two share under
# a quarter of their variance.
LEAST_AGREEMENT = 0.5
# The chance of calling any item of a sound rating scale reversed. It is shared out among the items.
REVERSED_LEVEL = 0.01


def fit_notes(estimate: Estimate, answers: Answers, is_fitted: Mask) -> Iterator[Note]:
    """Yield the notes on a fit. If it did not converge, the first says so.

    estimate   the fit
    answers    on which it was made, with rows for blanks if they count
    is_fitted  (persons of the file,) the people whom `answers` holds
    """
    model = estimate.model
    if not estimate.converged:
        yield Note(
            "not_converged",
            f"The curves had not settled after {len(estimate.history)} cycles, so scores may be off.",
        )
    yield from _direction_notes(estimate, answers)
    if not is_fitted.all():
        rows = listing(np.flatnonzero(~is_fitted) + 1)
        yield Note("no_answers", f"These rows chose no option, so they are not fitted or scored: {rows}.")
    if not model.seen_items.all():
        names = listing(model.items[item].name for item in np.flatnonzero(~model.seen_items))
        yield Note("unanswered_items", f"Nobody answered these items, so they have no curves: {names}.")
    if estimate.tightened:
        yield Note(
            "stiffened",
            "The answers hold a second pattern, such as a misconception, a topic or a way of guessing. "
            "The score was held nearer to the plain sum, so that this pattern does not order the people.",
        )
    yield from _size_notes(model, answers)


def _direction_notes(estimate: Estimate, answers: Answers) -> Iterator[Note]:
    """Yield the notes on whether the index rises with what the test is scored for."""
    if not has_points(answers):
        if estimate.anchors is None:
            yield Note(
                "direction_unknown",
                "No key or weights tell these people apart. The index follows the main pattern in the "
                "answers, with its high end where people choose the more popular options. It may be upside "
                "down.",
            )
        return
    reversals = list(_reversal_notes(estimate.model, answers))
    yield from reversals
    # Reversed items weaken the sum, and their note already names the cause.
    if not reversals and not (_items_agree(answers.pilot) and _follows_sum(estimate.model, answers.pilot)):
        yield Note(
            "weak_trait",
            "The items' scores hardly go together, or the index does not follow their sum. Curves, scope and "
            "scores may reflect chance, or something other than what the test is scored for.",
        )


def _items_agree(answers: Answers) -> bool:
    """Return whether the sum score varies more than unrelated items would make it.

    Under unrelated items, the n people's squared sums add up to the squares of the items' points, with a
    relative standard error of sqrt(2 / n).
    """
    observed = answers.weights @ centred_sums(answers) ** 2
    if_unrelated = answers.counts @ centred_points(answers) ** 2
    relative_error = np.sqrt(2 / answers.effective_size)
    return bool(observed > if_unrelated * (1 + LEAST_EXCESS_VARIANCE * relative_error))


def _follows_sum(model: CurveModel, answers: Answers) -> bool:
    """Return whether the sum score correlates with the summed slopes of the options chosen."""
    sums = centred_sums(answers)
    slopes = _trends(model, model.log_probabilities(model.nodes))
    linear_scores = answers.sum_over_choices(centre_within_items(answers, slopes))
    norms = np.linalg.norm(linear_scores) * np.linalg.norm(sums)
    return bool(linear_scores @ sums > LEAST_AGREEMENT * norms)


def _trends(model: CurveModel, curves: Floats) -> Floats:
    """Return the covariance of each of `curves` (rows, nodes) with the position, over the model's people."""
    centred = model.nodes - model.weights @ model.nodes
    return curves @ (model.weights * centred)


def _reversal_notes(model: CurveModel, answers: Answers) -> Iterator[Note]:
    """Yield the notes on the items of a rating scale that run against the others."""
    if not model.layout.is_rating.any():
        return
    backward = [model.items[item] for item in np.flatnonzero(_runs_backwards(model, answers))]
    undeclared = [item.name for item in backward if item.weights and not item.reversed]
    if undeclared:
        yield Note(
            "undeclared_reversed",
            f"These items run against the rest of the scale: {listing(undeclared, len(undeclared))}. If they "
            "are worded the other way round, declare them as reversed. Until then they lower the sum scores "
            "that they should raise.",
        )
    declared = [item.name for item in backward if item.reversed]
    if declared:
        yield Note(
            "wrongly_reversed",
            "These items were declared as reversed, and now run against the rest of the scale: "
            f"{listing(declared, len(declared))}. The file may hold them already turned round.",
        )


def _runs_backwards(model: CurveModel, answers: Answers) -> Mask:
    """Mark the items (items,) whose points correlate negatively with the rest score.

    The rest score is the sum of the other items' points, each turned to rise with the index. Its correlation
    r among an item's n takers has a one-sided test, on t = r sqrt((n - 2) / (1 - r²)).
    """
    layout, counts = answers.layout, answers.counts
    points = centred_points(answers)
    trends = _trends(model, model.probabilities(model.nodes))
    signs = np.sign(layout.item_sums(points * trends))
    upright_points = points * signs[layout.item_of]
    totals = answers.sum_over_choices(upright_points)

    # The sums of the rest score and of its square, over those who chose each option.
    total_sums = answers.sum_over_choosers(totals)
    total_squares = answers.sum_over_choosers(totals**2)
    rest_sums = total_sums - upright_points * counts
    rest_squares = total_squares - 2 * upright_points * total_sums + upright_points**2 * counts

    takers = np.maximum(layout.item_sums(counts), 3)
    item_variation = layout.item_sums(counts * points**2)
    rest_variation = layout.item_sums(rest_squares) - layout.item_sums(rest_sums) ** 2 / takers
    products = layout.item_sums(points * rest_sums)
    correlations = products / np.sqrt(np.maximum(item_variation * rest_variation, 1e-6))
    correlations = np.clip(correlations, -0.999, 0.999)

    t_values = correlations * np.sqrt((takers - 2) / (1 - correlations**2))
    return stdtr(takers - 2, t_values) < REVERSED_LEVEL / len(signs)


def _size_notes(model: CurveModel, answers: Answers) -> Iterator[Note]:
    """Yield a note if there are too few people or answers for the method."""
    n_persons = answers.n_persons
    is_small_for_cycle = (
        n_persons < FEW_PEOPLE_FOR_CYCLE or answers.answers_per_person < FEW_ANSWERS_FOR_CYCLE
    )
    if model.method == "cycle" and is_small_for_cycle:
        yield Note(
            "cycle_overfits",
            "With so few people or items the cycle fits curves and scores to each other's noise: curves are "
            "too steep, scope too long and bands too narrow. The marginal method avoids this.",
        )
    elif n_persons < FEW_PEOPLE:
        yield Note(
            "few_people",
            f"{n_persons} people show little more than whether a curve rises or falls; see its shaded band.",
        )
