"""What the user should be told about a fit."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers
from foilscope.curves.estimate import Estimate
from foilscope.curves.model import CurveModel
from foilscope.curves.start import centred, centred_points, centred_sums, has_points
from foilscope.notes import Note, listing

# With fewer people than this, the curves are mostly their prior.
FEW_PEOPLE = 100
# The cycle overfits with fewer people than the first, or fewer answers per person than the second.
FEW_FOR_CYCLE, SHORT_FOR_CYCLE = 1_000, 20
# The least correlation between the sum score and the curves' own linear score.
LEAST_AGREEMENT = 0.5
# The significance level for reversed items on a whole scale, shared out among its items.
REVERSED_LEVEL = 0.01


def fit_notes(estimate: Estimate, answers: Answers, fitted: Mask) -> Iterator[Note]:
    """The notes on an `estimate` from `answers`. `fitted` marks the rows of the file that those hold."""
    model = estimate.model
    if not estimate.converged:
        yield Note(
            "not_converged",
            f"The curves had not settled after {len(estimate.history)} cycles, so scores may be off.",
        )
    if not has_points(answers) and estimate.anchors is None:
        yield Note(
            "direction_unknown",
            "No key or weights tell these people apart. The index follows the main pattern in the answers, "
            "with its high end where people choose the more popular options. It may be upside down.",
        )
    reversals = list(_reversal_notes(model, answers))
    yield from reversals
    if has_points(answers) and not reversals and not _follows_points(model, answers.pilot):
        yield Note(
            "weak_trait",
            "The items' scores hardly go together, or the index does not follow their sum. Curves, scope and "
            "scores may reflect chance, or something other than what the test is scored for.",
        )
    if not fitted.all():
        rows = listing(np.flatnonzero(~fitted) + 1)
        yield Note("no_answers", f"These rows chose no option, so they are not fitted or scored: {rows}.")
    if unseen := [model.items[place].name for place in np.flatnonzero(~model.seen_items)]:
        yield Note(
            "unanswered_items", f"Nobody answered these items, so they have no curves: {listing(unseen)}."
        )
    if estimate.tightened:
        yield Note(
            "stiffened",
            "The answers hold a second pattern, such as a misconception, a topic or a way of guessing. "
            "The score was held nearer to the plain sum, so that this pattern does not order the people.",
        )
    yield from _size_notes(model, answers)


def _follows_points(model: CurveModel, answers: Answers) -> bool:
    """Whether the sum score varies more than unrelated items would make it, and the curves point its way.

    Under unrelated items, the sums' squares add up to those of the items' points, with a relative standard
    error of sqrt(2 / n).
    """
    sums = centred_sums(answers)
    if_unrelated = answers.counts @ centred_points(answers) ** 2
    items_agree = answers.weights @ sums**2 > if_unrelated * (1 + 2 * np.sqrt(2 / answers.size))
    slopes = model.log_probabilities(model.nodes) @ _trend_weights(model)
    linear_scores = answers.person_sums(centred(answers, slopes))
    least_product = LEAST_AGREEMENT * np.linalg.norm(linear_scores) * np.linalg.norm(sums)
    return bool(items_agree and linear_scores @ sums > least_product)


def _trend_weights(model: CurveModel) -> Floats:
    """Weights on the nodes that give a function's covariance with the position."""
    return model.weights * (model.nodes - model.weights @ model.nodes)


def _size_notes(model: CurveModel, answers: Answers) -> Iterator[Note]:
    n_persons = answers.n_persons
    is_short = answers.counts.sum() < SHORT_FOR_CYCLE * answers.size
    if model.method == "cycle" and (n_persons < FEW_FOR_CYCLE or is_short):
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


def _reversal_notes(model: CurveModel, answers: Answers) -> Iterator[Note]:
    if not model.layout.is_rating.any():
        return
    backward = [model.items[place] for place in np.flatnonzero(_runs_backwards(model, answers))]
    if names := [item.name for item in backward if item.weights and not item.reversed]:
        yield Note(
            "undeclared_reversed",
            f"These items run against the rest of the scale: {listing(names, len(names))}. If they are "
            "worded the other way round, declare them as reversed. Until then they lower the sum scores "
            "that they should raise.",
        )
    if names := [item.name for item in backward if item.reversed]:
        yield Note(
            "wrongly_reversed",
            "These items were declared as reversed, and now run against the rest of the scale: "
            f"{listing(names, len(names))}. The file may hold them already turned round.",
        )


def _runs_backwards(model: CurveModel, answers: Answers) -> Mask:
    """(items,) whether an item's points fall with the index, and correlate negatively with the rest.

    The rest is the sum of the other items' points, each turned to rise with the index. The correlation has a
    one-sided t test.
    """
    layout, counts, points = answers.layout, answers.counts, centred_points(answers)
    trends = model.probabilities(model.nodes) @ _trend_weights(model)
    signs = np.sign(layout.item_sums(points * trends))
    upright = points * signs[layout.item_of]
    total = answers.person_sums(upright)

    # Sums of the rest score and of its square, over those who chose each option.
    total_sums = answers.option_sums(total)
    rest_sums = total_sums - upright * counts
    rest_squares = answers.option_sums(total**2) - 2 * upright * total_sums + upright**2 * counts

    people = np.maximum(layout.item_sums(counts), 3)
    of_item = layout.item_sums(counts * points**2)
    of_rest = layout.item_sums(rest_squares) - layout.item_sums(rest_sums) ** 2 / people
    correlation = layout.item_sums(points * rest_sums) / np.sqrt(np.maximum(of_item * of_rest, 1e-6))
    correlation = np.clip(correlation, -0.999, 0.999)
    p_values = stdtr(people - 2, correlation * np.sqrt((people - 2) / (1 - correlation**2)))
    return (signs < 0) & (p_values < REVERSED_LEVEL / len(signs))
