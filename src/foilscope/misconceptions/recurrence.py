"""Whether a misconception's options still go together within one group on one occasion."""

import numpy as np

from foilscope.arrays import Ints
from foilscope.misconceptions.judge import KNOWN_THRESHOLD, LEAST_SLOPE
from foilscope.misconceptions.likelihood import SetFit, fit_set
from foilscope.misconceptions.result import Misconceptions
from foilscope.misconceptions.sample import fit_sample
from foilscope.misconceptions.slots import to_slots

_FEWEST_ROWS, _MOST_ROWS = 30, 5_000


def recurrence(found: Misconceptions, rows: Ints, person: Ints) -> list[tuple[float, float, str]]:
    """Slope, log Bayes factor and verdict for each misconception, with ability fitted to these rows alone."""
    sheets = found.sheet_groups.to_numpy()[rows]
    rows = rows[(sheets == 0) | np.isin(np.arange(len(rows)), np.unique(sheets, return_index=True)[1])]
    answers = to_slots(found.responses.codes[rows], found.model.slots)
    if len(rows) < _FEWEST_ROWS:
        return [(np.nan, np.nan, "cannot tell")] * len(found.names)
    if len(rows) > _MOST_ROWS:
        by_answers = np.lexsort(answers.T)
        kept = np.random.default_rng(0).choice(by_answers, _MOST_ROWS, replace=False)
        rows, answers = rows[kept], answers[kept]
    sample = fit_sample(rows, answers, person[rows], found.model.log_curves.shape[1])
    sets = map(found.model.of, range(len(found.names)))
    fits = [fit_set(answers, sample.ability, own.items, own.slots, sample.design_effect) for own in sets]
    return [(fit.typical_slope, fit.log_bayes_factor, _verdict(fit)) for fit in fits]


def _verdict(fit: SetFit) -> str:
    if fit.log_bayes_factor >= KNOWN_THRESHOLD:
        return "recurs" if fit.typical_slope >= LEAST_SLOPE else "faint"
    return "absent" if fit.log_bayes_factor <= -KNOWN_THRESHOLD else "cannot tell"
