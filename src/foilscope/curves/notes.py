"""What the user should be told about a fit."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from foilscope.arrays import Floats, Mask
from foilscope.curves.answers import Answers
from foilscope.curves.estimate import Estimate
from foilscope.curves.model import CurveModel
from foilscope.curves.start import centred, centred_points, has_points, merit
from foilscope.notes import Note, listing

FEW_PEOPLE = 100
FEW_FOR_CYCLE = 1_000
SHORT_FOR_CYCLE = 20
LEAST_AGREEMENT = 0.5
# The significance level for a whole scale, shared out among its items.
REVERSED_LEVEL = 0.01


def fit_notes(estimate: Estimate, answers: Answers, fitted: Mask) -> Iterator[Note]:
    """`fitted` marks the rows of the file that `answers` holds."""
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
    if has_points(answers) and not reversals and not _follows_points(model, answers):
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
    """Whether the sum score varies more than unrelated items would make it, and the curves point its way."""
    sums = merit(answers)
    unrelated = answers.counts @ centred_points(answers) ** 2
    slopes = model.log_probabilities(model.nodes) @ _trend_weights(model)
    linear = answers.person_sums(centred(answers, slopes))
    together = answers.weights @ sums**2 > unrelated * (1 + 2 * np.sqrt(2 / answers.size))
    return bool(together and linear @ sums > LEAST_AGREEMENT * np.linalg.norm(linear) * np.linalg.norm(sums))


def _trend_weights(model: CurveModel) -> Floats:
    """Weights on the nodes that give a function's covariance with the position."""
    return model.weights * (model.nodes - model.weights @ model.nodes)


def _size_notes(model: CurveModel, answers: Answers) -> Iterator[Note]:
    n_persons = answers.n_persons
    if model.method == "cycle" and (
        n_persons < FEW_FOR_CYCLE or answers.counts.sum() < SHORT_FOR_CYCLE * answers.size
    ):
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
    """Items whose points fall with the index, and beyond chance with the other items' upright points."""
    layout, points = answers.layout, centred_points(answers)
    trends = model.probabilities(model.nodes) @ _trend_weights(model)
    signs = np.sign(layout.item_sums(points * trends))
    upright = points * signs[layout.item_of]
    total = answers.person_sums(upright)
    # Sums of the rest score and of its square, over those who chose each option.
    counts, sums = answers.counts, answers.option_sums(total)
    rest = sums - upright * counts
    rest_squares = answers.option_sums(total**2) - 2 * upright * sums + upright**2 * counts
    people = np.maximum(layout.item_sums(counts), 3)
    spreads = layout.item_sums(counts * points**2) * (
        layout.item_sums(rest_squares) - layout.item_sums(rest) ** 2 / people
    )
    correlation = np.clip(layout.item_sums(points * rest) / np.sqrt(np.maximum(spreads, 1e-6)), -0.999, 0.999)
    chance = stdtr(people - 2, correlation * np.sqrt((people - 2) / (1 - correlation**2)))
    return (signs < 0) & (chance < REVERSED_LEVEL / len(signs))
