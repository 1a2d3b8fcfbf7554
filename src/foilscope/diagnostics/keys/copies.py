"""Sheets that repeat another, because they were copied or were entered again.

The key model takes people to be independent. Forty copies of one good sheet would pass for forty able people
who agree on its few errors, and those would look like the right answers. So the copies are left out.

The sheets are taken in a random order. Each is the person's own work, or with a chance r it copies one of the
earlier sheets, which are equally likely to be its *source*. A copy repeats each answer of its source with a
chance f, and otherwise chooses as people do in general:

    P(sheet) = (1 - r) P(sheet | own work) + r * mean over sources of P(sheet | source)
    P(sheet | source) = product over its answers of  f [the source gave it] + (1 - f) P(answer)

So the first sheet of a group stays, and so do equal sheets that ability accounts for, as on a short or an
easy test. Own work follows the Rasch model, since the fitted curves bend to a large group and then expect it.

That model needs the right answers. Under a wrong key, able people who agree on the true one look like copies,
and they are the best witnesses. So the sheets are judged again once the others have shown which keys are
surely wrong.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from foilscope.arrays import Codes, Floats, LogProbabilities, Mask, Probabilities
from foilscope.core.layout import Layout, person_blocks
from foilscope.core.quadrature import Choices
from foilscope.diagnostics.keys.posterior import key_posterior
from foilscope.diagnostics.keys.priors import distractors
from foilscope.diagnostics.strata import NODES, OptionCurves, Sample, stratify

# The chance f that a copy repeats an answer. Exact repeats fit it nearly as well as looser copies do.
_FIDELITY = 0.93
# Only the first so many sheets serve as sources, which bounds the time. They hold one from a group of a
# hundredth of the people in 24 cases of 25, and a smaller group cannot sway a key.
_MOST_SOURCES = 320
# The chances r that are compared with zero.
_RATES = np.geomspace(0.001, 0.5, 10)
# The log-likelihood that one of them must gain before any sheet is a copy. A few honest sheets match by luck.
_LEAST_GAIN = 6.0
# A sheet is then left out if it is this many times as likely to come from a source as from the person's own
# work. A lower ratio would take in many of the people who merely share a wrong idea.
_LEAST_RATIO = 10.0
# The probability from which a distractor counts as right when the sheets are judged again. It is high, or a
# doubt raised by copies that escaped would bring the other copies back, and grow into a certainty.
_SURELY_RIGHT = 0.9
# The slope of every item in the Rasch model, in logits per standard deviation. It is that of a typical item.
_SLOPE = 1.3
# Log ratios are kept within this distance of zero, so that single precision holds the ratios.
_LOG_RATIO_RANGE = 40


def copied_sheets(curves: OptionCurves, sample: Sample) -> Mask:
    """Return whether each sheet repeats an earlier one, as (persons,). None does if no key can be judged.

    curves  the fitted curves
    sample  the answers
    """
    layout = curves.layout
    if not any(item.key and distractors(item) for item in layout.items):
        return np.zeros(len(sample.codes), dtype=bool)
    is_copy = _look_like_copies(curves, sample.codes, is_right=layout.is_key)
    if not is_copy.any():
        return is_copy

    others = replace(sample, codes=sample.codes[~is_copy])
    keys = key_posterior(curves, others, stratify(curves, others))
    by_item = [keys.right_probabilities(index, item.is_key) for index, item in enumerate(layout.items)]
    is_right = layout.is_key | (np.concatenate(by_item) > _SURELY_RIGHT)
    return is_copy & _look_like_copies(curves, sample.codes, is_right)


def _look_like_copies(curves: OptionCurves, codes: Codes, is_right: Mask) -> Mask:
    """Apply the module's model to `codes` (persons, items), with these options (rows,) as the right ones."""
    own_work = _rasch_curves(curves.layout, curves.shares, is_right)
    ratios = _likelihood_ratios(own_work, curves.shares, codes)
    # The log-likelihood at each rate, less that at a rate of zero.
    gains = np.log1p(np.outer(_RATES, ratios - 1)).sum(axis=1)
    return (ratios > _LEAST_RATIO) & (gains.max() > _LEAST_GAIN)


def _likelihood_ratios(own_work: OptionCurves, shares: Probabilities, codes: Codes) -> Floats:
    """Return each sheet's mean P(sheet | source), divided by P(sheet | own work). `shares` is P(answer)."""
    layout = own_work.layout
    ability_model = own_work.ability_model()
    sources = codes[:_MOST_SOURCES]
    log_chances = _log_chances_in_a_copy(layout, shares, sources)
    positions = np.arange(len(codes))
    sums = np.zeros(len(codes))
    for block in person_blocks(codes):
        choices = Choices(codes[block], layout.lookup)
        if_own_work = ability_model.posterior(choices).log_likelihoods.astype(np.float32)
        # These are (sheets, sources).
        log_ratios = choices.sum_by_person(log_chances) - if_own_work[:, None]
        ratios = np.exp(log_ratios.clip(-_LOG_RATIO_RANGE, _LOG_RATIO_RANGE))
        is_earlier = np.arange(len(sources)) < positions[block, None]
        sums[block] = (ratios * is_earlier).sum(axis=1)
    n_sources = positions.clip(1, len(sources))
    return sums / n_sources


def _rasch_curves(layout: Layout, shares: Probabilities, is_right: Mask) -> OptionCurves:
    """Return curves of one slope a that give the options these `shares` (rows,).

    With a share p right, P(right | theta) = logistic(a theta + logit(p) sqrt(1 + 0.346 a²)), whose mean over
    a standard normal theta is nearly p. The wrong options divide the rest alike at every ability.
    """
    shares_right = layout.item_sums(shares * is_right).clip(1e-4, 1 - 1e-4)
    share_right = shares_right[layout.item_of, None]
    right = expit(_SLOPE * NODES + logit(share_right) * np.sqrt(1 + 0.346 * _SLOPE**2))
    relative = np.where(is_right[:, None], right / share_right, (1 - right) / (1 - share_right))
    return OptionCurves(layout, shares[:, None] * relative)


def _log_chances_in_a_copy(layout: Layout, shares: Probabilities, sources: Codes) -> LogProbabilities:
    """Return the log chance of each option in a copy of each of the `sources`, as (rows, sources)."""
    answers = sources.T[layout.item_of]
    source_gave_it = answers == layout.option_of[:, None]
    # Where the source has no answer, there is nothing to copy.
    fidelity = _FIDELITY * (answers >= 0)
    chances = fidelity * source_gave_it + (1 - fidelity) * shares[:, None]
    return np.log(chances).astype(np.float32)
