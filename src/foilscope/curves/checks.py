"""What the user should be told about a fit."""

from collections.abc import Iterator

import numpy as np

from foilscope.arrays import Mask
from foilscope.curves.estimate import Estimate
from foilscope.notes import Note, listing
from foilscope.responses import Responses

FEW_PEOPLE = 100
FEW_FOR_CYCLE = 1_000
SHORT_FOR_CYCLE = 20
# One-sided; with the division by the number of items, about one sound scale in a hundred gets a false note.
REVERSED_LEVEL = 0.01


def fit_notes(responses: Responses, estimate: Estimate, fitted: Mask, oriented: bool) -> Iterator[Note]:
    model, n_fitted = estimate.model, int(fitted.sum())
    if not estimate.converged:
        yield Note(
            "not_converged",
            f"The curves had not settled after {len(estimate.history)} cycles. Raise `cycles` before using them.",
        )
    if not oriented:
        yield Note(
            "no_key",
            "No key or weights say which answers are better. The index follows the main pattern in the answers, "
            "with its high end where people choose the more popular options. It may be upside down.",
        )
    if n_fitted < len(fitted):
        rows = listing(np.flatnonzero(~fitted) + 1)
        yield Note("no_answers", f"These rows chose no option, so they are not fitted or scored: {rows}.")
    if unseen := [
        item.name for item, seen in zip(model.items, model.seen[model.layout.starts], strict=True) if not seen
    ]:
        yield Note(
            "unanswered_items", f"Nobody answered these items, so they have no curves: {listing(unseen)}."
        )
    if model.method == "cycle":
        if n_fitted < FEW_FOR_CYCLE or responses.n_items < SHORT_FOR_CYCLE:
            yield Note(
                "cycle_overfits",
                "With so few people or items the cycle fits curves and scores to each other's noise: curves are "
                "too steep, scope too long and bands too narrow. The marginal method does not do this.",
            )
    elif n_fitted < FEW_PEOPLE:
        yield Note(
            "few_people",
            f"{n_fitted} people show little more than whether a curve rises or falls. Read the bands, not the lines.",
        )
