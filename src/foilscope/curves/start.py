"""Where a fit starts: first scores, first curves, and which options are expected to rise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from foilscope.arrays import Floats
from foilscope.curves.answers import Answers
from foilscope.curves.prior import Prior

POWER_STEPS = 12
LINKING_STEPS = 20
# Items count as targeted once their audiences' level makes up this share of the variance in ability.
TARGETED = 0.1
# The share of keys that are taken to be wrong before the answers are seen.
WRONG_KEY_CHANCE = 0.03


@dataclass(frozen=True)
class Start:
    """`lines` (rows, 2) are rough intercepts and slopes, and `keying` is that of `choose_keying`."""

    lines: Floats
    keying: Floats

    @classmethod
    def of(cls, real: Answers, full: Answers) -> "Start":
        """For the rows of `real`. `full` is the same answers, perhaps with rows for blanks."""
        scores = first_scores(full)
        return cls(first_lines(real, scores), choose_keying(full, scores)[full.layout.without_blanks])

    def coefficients(self, prior: Prior) -> Floats:
        """Bock's lines start from the data's slopes, and the splines from the key's: as the sum score."""
        if not prior.has_bends:
            return self.lines
        coefficients = prior.offset.copy()
        coefficients[~prior.fixed, 0] = self.lines[~prior.fixed, 0]
        return coefficients


def percent_ranks(values: Floats, weights: Floats | None = None) -> Floats:
    """Ranks scaled into (0, 1); ties share their mean rank."""
    group = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(group, weights)
    return (counts.cumsum() - counts / 2)[group] / counts.sum()


def _shares(answers: Answers) -> Floats:
    layout = answers.layout
    return answers.counts / np.maximum(layout.item_sums(answers.counts), 1e-9)[layout.item_of]


def centred(answers: Answers, values: Floats) -> Floats:
    """Values of options, less their mean over the people who answered the item."""
    layout = answers.layout
    return values - layout.item_sums(values * _shares(answers))[layout.item_of]


def centred_points(answers: Answers) -> Floats:
    """Each row's points above its item's mean. A blank is wrong on a test, but says nothing on a scale."""
    layout = answers.layout
    counts = np.where(layout.is_rating & layout.is_blank, 0, answers.counts)
    means = layout.item_sums(counts * layout.points) / np.maximum(layout.item_sums(counts), 1e-9)
    return np.where(counts > 0, layout.points - means[layout.item_of], 0)


def has_points(answers: Answers) -> bool:
    """Whether a key or weights tell any of these people apart."""
    return bool(np.abs(centred_points(answers)).max() > 1e-9)


def merit(answers: Answers) -> Floats:
    """Each person's points above the items' means. With no key, popular options stand in for right ones."""
    scored = has_points(answers)
    return answers.person_sums(centred_points(answers) if scored else centred(answers, _shares(answers)))


def routed_merit(answers: Answers) -> Floats | None:
    """Mean points plus the level of the items' audiences; None unless items were chosen to suit people.

    In an adaptive test everyone gets about as many right, and ability shows in which items they were given.
    """
    layout = answers.layout
    audiences, lengths = layout.item_sums(answers.counts), answers.person_sums(np.ones(layout.n_rows))
    if not has_points(answers) or lengths.mean() > 0.9 * np.count_nonzero(audiences):
        return None
    abilities = own = merit(answers) / np.maximum(lengths, 1)
    for _ in range(LINKING_STEPS):
        levels = layout.item_sums(answers.option_sums(abilities)) / np.maximum(audiences, 1e-9)
        abilities = own + answers.person_sums(levels[layout.item_of]) / np.maximum(lengths, 1)
    return abilities if (abilities - own).var() > TARGETED * abilities.var() else None


def first_scores(answers: Answers) -> Floats:
    """Normal scores of the number right or, where there is no key, of the first principal component.

    That is the component of a rating scale's points, which survives reversed items, or else of the options
    chosen. In a small class it follows chance, and would turn sound keys over.
    """
    layout, scored = answers.layout, has_points(answers)
    if (routed := routed_merit(answers)) is not None:
        return ndtri(percent_ranks(routed.round(4), answers.weights))
    points, scores = centred_points(answers), merit(answers)
    is_keyed = scored and not layout.is_rating.any()
    for _ in range(0 if is_keyed else POWER_STEPS):
        sums = answers.option_sums(scores)
        if scored:
            loadings = points * layout.item_sums(points * sums)[layout.item_of]
        else:
            loadings = centred(answers, sums - _shares(answers) * layout.item_sums(sums)[layout.item_of])
        scores = answers.person_sums(loadings / max(np.abs(loadings).max(), 1e-12))
    return ndtri(percent_ranks(scores.round(4), answers.weights))


def first_lines(answers: Answers, scores: Floats) -> Floats:
    """Intercepts and slopes (rows, 2) from the mean of `scores` among those who chose each option."""
    layout = answers.layout
    slopes = centred(answers, answers.option_sums(scores) / (answers.counts + 3))
    lines = np.stack([np.log(answers.counts + 0.1) - slopes**2 / 2, slopes], axis=1)
    return lines - (layout.item_sums(lines) / layout.n_options[:, None])[layout.item_of]


def choose_keying(answers: Answers, scores: Floats) -> Floats:
    """(rows,) from 0 to 1: how far each option is expected to rise with ability, before any curve is fitted.

    It is 1 for the key and 0 for the distractors, and on a rating scale it follows the weights. The key can
    be wrong, though, and a rating can be reversed. So each keying k of an item is weighed by its prior odds
    and, under a logistic curve of slope 1 in the standard normal `scores` t, by its log-likelihood to second
    order:

        sum over people of (k - mean k) t  -  n var(k) / 2
    """
    layout, item_of = answers.layout, answers.layout.item_of
    shares, sums = _shares(answers), answers.option_sums(scores)
    covariances = sums - shares * layout.item_sums(sums)[item_of]
    evidence = covariances - answers.counts * (1 - shares) / 2
    evidence += np.where(layout.is_wrong, np.log(WRONG_KEY_CHANCE / layout.n_options[item_of]), 0)
    evidence = np.where(layout.is_blank, -np.inf, evidence.round(3))
    best = (evidence == layout.item_maxima(evidence)[item_of]) & ~layout.is_blank
    key_stands = layout.item_maxima(best & layout.is_key)[item_of]
    keying = np.where(key_stands, layout.is_key, best)

    points = np.where(layout.is_blank, np.nan, layout.points)
    lowest, highest = (ufunc.reduceat(points, layout.starts)[item_of] for ufunc in (np.fmin, np.fmax))
    rising = np.nan_to_num((points - lowest) / np.maximum(highest - lowest, 1e-9))
    falls = layout.item_sums(centred_points(answers) * sums)[item_of] < 0
    return np.where(layout.is_rating, np.where(falls, 1 - rising, rising), keying)
