"""The posterior probability that each item's key is right, and that each of its other options is.

A *hypothesis* h says which of an item's options are right: the key, one other option instead, or one other as
well. The data are the item's answers, counted in strata of ability on the other items. Each answer is taken
in three parts, so that

    P(h | answers)  ∝  P(h) * L_right(h) * L_wrong(h) * L_split(h)

    P(h)        the share of items of h's kind, divided equally among the item's hypotheses of that kind
    L_right(h)  who was right:               sum over curves c of P(c) P(right or wrong | c)
    L_wrong(h)  which wrong option:          P(lure) P(choices | lure) + P(no lure) P(choices | no lure)
    L_split(h)  which of two right options:  the mean over `SPLITS` of P(choices | split); 1 if one is right

`likelihood` gives each P(answers | ...), and `priors` the rest.

On a hard test a misconception can gain with ability exactly as a key does. Such a *mimic* has the likelihood
of a fault, so it enters as a further share of P(h): the formula gives the probability that the item looks as
h says. The probability of a real fault is that, times the part of P(h) which is not a mimic's.

The priors and people's abilities are both learnt from the test. Each round weighs the hypotheses, takes steps
of EM on the priors, and places people anew by the curves averaged over the hypotheses. A wrong key then no
longer blurs the abilities by which the other keys are judged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from foilscope.arrays import Floats, Indices, LogProbabilities, Mask, Probabilities
from foilscope.diagnostics.keys.likelihood import (
    FLOORS,
    choice_evidence,
    curve_log_likelihoods,
    logistic_curves,
)
from foilscope.diagnostics.keys.priors import (
    LURES,
    NEAR_MISS,
    SPLIT_ABILITY,
    SPLITS,
    VAGUE_SDS,
    Hypotheses,
    HypothesisPosterior,
    Kind,
    Priors,
    learn_priors,
    list_hypotheses,
)
from foilscope.diagnostics.keys.wrong_rules import answers_by_rule
from foilscope.diagnostics.strata import NODES, OptionCurves, Sample, Strata, stratify
from foilscope.parallel import block_threads
from foilscope.responses import Missing

# The number of times that people's abilities are estimated and the hypotheses weighed.
_ROUNDS = 3
# The steps of EM that the priors take in each round.
_EM_STEPS = 2
# Later rounds drop a hypothesis with less than this probability, which better abilities would not revive.
_NEGLIGIBLE = 1e-7
# An item's counts are scaled down if their dispersion is above this. Real items that fit well come up to it,
# by chance and through bends that the model allows for.
_USUAL_DISPERSION = 2.0
# The floor under a curve's log-likelihood, in nats below the best curve's. Single precision still holds it.
_LIKELIHOOD_RANGE = 50
_HYPOTHESES_AT_ONCE = 500


@dataclass(frozen=True)
class KeyPosterior:
    """The posterior of all keys.

    instead  (items, options) the probability that an option is right in place of the key
    as_well  (items, options) the probability that it is right beside the key
    judged   (items,) whether the item's key could be checked
    mastery  the share of the test that the strongest people get right
    strata   the counts from which these come
    """

    instead: Probabilities
    as_well: Probabilities
    judged: Mask
    mastery: float
    strata: Strata

    @classmethod
    def unjudged(cls, strata: Strata) -> "KeyPosterior":
        """Return the posterior of a test with these `strata`, none of whose keys can be checked."""
        n_items, _, n_options = strata.counts.shape
        zeros = np.zeros((n_items, n_options))
        return cls(zeros, zeros, judged=np.zeros(n_items, dtype=bool), mastery=np.nan, strata=strata)

    @property
    def key_probability(self) -> Probabilities:
        """The probability that each item's key needs no change; NaN where it could not be checked."""
        faulty = (self.instead + self.as_well).sum(axis=1)
        return np.where(self.judged, np.clip(1 - faulty, 0, 1), np.nan)

    def right_probabilities(self, item: int, is_key: Mask) -> Probabilities:
        """Return the probability that each option of one item is right, alone or with another.

        item    the item's position
        is_key  (options,) which of its options are keyed
        """
        if not self.judged[item]:
            return np.full(len(is_key), np.nan)
        if_key = 1 - self.instead[item].sum()
        if_distractor = (self.instead[item] + self.as_well[item])[: len(is_key)]
        return np.where(is_key, if_key, if_distractor).clip(0, 1)


def key_posterior(curves: OptionCurves, sample: Sample, strata: Strata) -> KeyPosterior:
    """Weigh every item's key against its other options.

    curves  the fitted curves, which give the first abilities
    sample  the answers
    strata  those answers, counted by the first abilities
    """
    items = curves.layout.items
    follows_rule = answers_by_rule(items, sample.codes, strata.counts.sum(axis=1))
    if follows_rule.any():
        sample = replace(sample, codes=np.where(follows_rule, np.int8(Missing.NOT_SHOWN), sample.codes))
        # The fitted curves of a rule's items follow the rule, so the first abilities do without them.
        curves = curves.ignoring(follows_rule.sum(axis=0) > 0)
        strata = stratify(curves, sample)

    hypotheses = list_hypotheses(items, strata.counts.sum(axis=1))
    if not len(hypotheses.item):
        return KeyPosterior.unjudged(strata)

    evidence = _weigh(hypotheses, strata, Priors())
    priors = _priors_as_keyed(hypotheses, evidence)
    posterior, priors = _em(hypotheses, evidence, priors)
    for _ in range(_ROUNDS - 1):
        curves = _averaged_curves(curves, hypotheses, posterior, strata)
        strata = stratify(curves, sample)
        hypotheses = hypotheses.take((posterior.weights > _NEGLIGIBLE) | hypotheses.is_sound)
        evidence = _weigh(hypotheses, strata, priors)
        posterior, priors = _em(hypotheses, evidence, priors)

    instead, as_well = _fault_probabilities(hypotheses, posterior)
    judged = np.isin(np.arange(len(items)), hypotheses.item)
    return KeyPosterior(instead, as_well, judged, priors.mastery, strata)


# The likelihoods


class _Evidence(NamedTuple):
    """The likelihoods in the module's formula. Each array has a row per hypothesis.

    best_curve    log P(right or wrong | c) under the curve c that explains it best
    by_curve      (hypotheses, curves) each curve's likelihood, as a share of that best one's
    without_lure  log P(which wrong option | no lure)
    with_lure     log P(which wrong option | lure)
    by_split      (hypotheses, splits) log P(which of two right options | split); zero if one is right
    moments       (hypotheses, categories, 3, 3) `ChoiceFit.moments` of the wrong options, without a lure
    """

    best_curve: LogProbabilities
    by_curve: Floats
    without_lure: LogProbabilities
    with_lure: LogProbabilities
    by_split: LogProbabilities
    moments: Floats


def _weigh(hypotheses: Hypotheses, strata: Strata, priors: Priors) -> _Evidence:
    """Return the likelihoods of all hypotheses. Of the `priors`, only that of the distractors enters."""
    counts_by_item = _discounted_counts(hypotheses, strata)

    def weigh_block(start: int) -> _Evidence:
        """Return the likelihoods of one block of hypotheses."""
        block = hypotheses.take(slice(start, start + _HYPOTHESES_AT_ONCE))
        counts = counts_by_item[block.item]
        abilities = strata.abilities[block.item]
        without_lure = choice_evidence(counts, block.wrong, abilities, priors.precisions(block, lure=False))
        with_lure = choice_evidence(counts, block.wrong, abilities, priors.precisions(block, lure=True))

        log_likelihoods = _right_or_wrong(block, counts_by_item, strata)
        best_curve = log_likelihoods.max(axis=1)
        below_best = np.maximum(log_likelihoods - best_curve[:, None], -_LIKELIHOOD_RANGE)
        return _Evidence(
            best_curve=best_curve,
            by_curve=np.exp(below_best, dtype=np.float32),
            without_lure=without_lure.evidence,
            with_lure=with_lure.evidence,
            by_split=_which_right_option(block, counts, abilities),
            moments=without_lure.moments,
        )

    with block_threads() as mapper:
        blocks = mapper(weigh_block, range(0, len(hypotheses.item), _HYPOTHESES_AT_ONCE))
        return _Evidence(*map(np.concatenate, zip(*blocks, strict=True)))


def _discounted_counts(hypotheses: Hypotheses, strata: Strata) -> Floats:
    """Return the counts (items, strata, categories), scaled down where they scatter more than curves allow.

    Copied sheets do that, and so does a second trait in a large sample. Each hypothesis would
    misfit in its own way, and the verdict would follow the misfit. Dividing the counts by their dispersion,
    here about a smooth model that assumes no key, is the usual remedy of quasi-likelihood.
    """
    counts = hypotheses.by_category(strata.counts)
    one_per_item = hypotheses.take(hypotheses.is_sound)
    items = one_per_item.item
    keyless_fit = choice_evidence(
        counts[items],
        among=one_per_item.right | one_per_item.wrong,
        abilities=strata.abilities[items],
        precisions=np.diag(VAGUE_SDS**-2),
    )
    divisors = np.maximum(keyless_fit.dispersion / _USUAL_DISPERSION, 1)
    counts[items] /= divisors[:, None, None]
    return counts


def _right_or_wrong(hypotheses: Hypotheses, counts: Floats, strata: Strata) -> LogProbabilities:
    """Return log P(right or wrong | curve) as (hypotheses, curves). `counts` is by item and category."""
    items, item_of_hypothesis = np.unique(hypotheses.item, return_inverse=True)
    densities = strata.densities[items].astype(np.float32)
    shares_knowing = np.empty((*densities.shape[:2], len(FLOORS)), dtype=np.float32)
    for rows, knowing in _curves_by_centre(strata.centres[items]):
        shares_knowing[rows] = densities[rows] @ knowing
    return curve_log_likelihoods(
        n_right=np.einsum("hsc,hc->hs", counts[hypotheses.item], hypotheses.right),
        item=item_of_hypothesis,
        chance=hypotheses.chance,
        sizes=counts[items].sum(axis=2),
        abilities=strata.abilities[items],
        shares_knowing=shares_knowing,
    )


def _curves_by_centre(centres: Floats) -> Iterator[tuple[Indices, Probabilities]]:
    """Yield the positions of the `centres` that agree to a tenth, with the `logistic_curves` around them."""
    rounded = centres.round(1)
    for centre in np.unique(rounded).tolist():
        yield np.flatnonzero(rounded == centre), logistic_curves(centre)


def _which_right_option(hypotheses: Hypotheses, counts: Floats, abilities: Floats) -> LogProbabilities:
    """Return log P(which of two right options | split) as (hypotheses, splits); zero where one is right.

    counts     (hypotheses, strata, categories) the answers to each hypothesis's item
    abilities  (hypotheses, strata) the mean ability of each stratum
    """
    two_keys = np.flatnonzero(hypotheses.kind == Kind.TWO_KEYS)
    second_category = hypotheses.categories[hypotheses.item[two_keys], hypotheses.option[two_keys]]
    key_counts = counts[two_keys, :, 0]
    second_counts = counts[two_keys, :, second_category]
    pair_counts = np.stack([key_counts, second_counts], axis=2)

    log_likelihoods = np.zeros((len(counts), len(SPLITS)))
    for column, split in enumerate(SPLITS):
        fit = choice_evidence(
            pair_counts,
            among=np.ones((len(two_keys), 2), dtype=bool),
            abilities=abilities[two_keys] - SPLIT_ABILITY,
            precisions=np.diag(np.array(split.sds) ** -2),
            offsets=np.array([0, split.lead]),
        )
        log_likelihoods[two_keys, column] = fit.evidence
    return log_likelihoods


# The posterior, and what is learnt from it


def _bayes_rule(hypotheses: Hypotheses, evidence: _Evidence, priors: Priors) -> HypothesisPosterior:
    """Return the posterior by the formula at the top of this module."""
    kind = hypotheses.kind
    # The share of items that look like each kind, be it truly or through a mimic. A mimic's share depends on
    # the curve, so these are (kinds, curves), and the kind's part of P(h) enters the sum over the curves.
    true_shares = priors.kind_shares[:, None]
    apparent_shares = true_shares + priors.mimic_shares
    curves = evidence.by_curve * (priors.curves * apparent_shares).astype(np.float32)[kind]
    curve_totals = curves.sum(axis=1)
    curves /= curve_totals[:, None]
    right_or_wrong = evidence.best_curve + np.log(curve_totals)
    genuine_by_kind = curves @ (true_shares / apparent_shares).astype(np.float32).T
    genuine = genuine_by_kind[np.arange(len(kind)), kind]

    with_lure = np.log(LURES) + evidence.with_lure
    without_lure = np.log(1 - LURES) + evidence.without_lure
    which_wrong = np.logaddexp(with_lure, without_lure)

    which_right = logsumexp(evidence.by_split, axis=1, b=1 / len(SPLITS))
    near_miss = softmax(evidence.by_split, axis=1)[:, NEAR_MISS]

    log_weights = np.log(hypotheses.share) + right_or_wrong + which_wrong + which_right
    _, item_starts, item_of_hypothesis = np.unique(hypotheses.item, return_index=True, return_inverse=True)
    item_totals = np.logaddexp.reduceat(log_weights, item_starts)
    return HypothesisPosterior(
        weights=np.exp(log_weights - item_totals[item_of_hypothesis]),
        genuine=genuine,
        lure=np.exp(with_lure - which_wrong),
        near_miss=near_miss * (kind == Kind.TWO_KEYS),
        curves=curves,
        moments=evidence.moments,
    )


def _em(hypotheses: Hypotheses, evidence: _Evidence, priors: Priors) -> tuple[HypothesisPosterior, Priors]:
    """Take steps of EM from these `priors`, and return the last posterior and the priors learnt from it."""
    for _ in range(_EM_STEPS):
        posterior = _bayes_rule(hypotheses, evidence, priors)
        priors = learn_priors(hypotheses, posterior)
    return posterior, priors


def _priors_as_keyed(hypotheses: Hypotheses, evidence: _Evidence) -> Priors:
    """Learn the first priors with every key taken as right, so that a hard test is learnt to be hard."""
    usual = priors = Priors()
    for _ in range(_EM_STEPS):
        posterior = _bayes_rule(hypotheses, evidence, priors)
        as_keyed = replace(posterior, weights=hypotheses.is_sound.astype(float))
        priors = replace(learn_priors(hypotheses, as_keyed), wrong_keys=usual.wrong_keys)
    return priors


def _averaged_curves(
    curves: OptionCurves, hypotheses: Hypotheses, posterior: HypothesisPosterior, strata: Strata
) -> OptionCurves:
    """Return what each option says of ability, averaged over the hypotheses. Unjudged items keep `curves`.

    Under one hypothesis an option says only that the answer is right, or that it is wrong. So its curve is

        sum over h of P(h | answers) * P(right or wrong | theta, h) / P(right or wrong | h)

    Dividing by the mean over the answerers lets the hypotheses differ on the curve's shape alone, and not on
    how popular the option is. The result is a curve only up to a factor, which no posterior depends on.
    """
    # The chance of a wrong answer is that of not knowing, times that of an unlucky guess. With the grid of
    # curves summed out, it is (hypotheses, nodes).
    centres = strata.centres[hypotheses.item]
    guess_is_wrong = 1 - hypotheses.chance[:, None] * FLOORS
    curve_weights = posterior.curves * guess_is_wrong.astype(np.float32)
    wrong = np.empty((len(centres), len(NODES)))
    for rows, knowing in _curves_by_centre(centres):
        wrong[rows] = curve_weights[rows] @ (1 - knowing).T
    right = 1 - wrong
    answerers = softmax(-((NODES - centres[:, None]) ** 2) / 2, axis=1)
    if_right = right / (right * answerers).sum(axis=1, keepdims=True)
    if_wrong = wrong / (wrong * answerers).sum(axis=1, keepdims=True)

    # These are (hypotheses or items, categories, nodes).
    layout = curves.layout
    by_hypothesis = np.where(hypotheses.right[:, :, None], if_right[:, None], if_wrong[:, None])
    by_item = np.zeros((len(layout.items), *by_hypothesis.shape[1:]))
    items, item_starts = np.unique(hypotheses.item, return_index=True)
    by_item[items] = np.add.reduceat(posterior.weights[:, None, None] * by_hypothesis, item_starts)

    category_of_row = hypotheses.categories[layout.item_of, layout.option_of]
    averaged = by_item[layout.item_of, category_of_row]
    is_judged = category_of_row[:, None] >= 0
    return OptionCurves(layout, np.where(is_judged, averaged, curves.probabilities))


def _fault_probabilities(
    hypotheses: Hypotheses, posterior: HypothesisPosterior
) -> tuple[Probabilities, Probabilities]:
    """Return `KeyPosterior.instead` and `as_well`. A key that is a near miss counts as wrong."""
    faulty = posterior.weights * posterior.genuine * ~hypotheses.is_sound
    key_is_wrong = (hypotheses.kind == Kind.OTHER_KEY) + posterior.near_miss
    instead, as_well = np.zeros((2, *hypotheses.categories.shape))
    proposed = (hypotheses.item, hypotheses.option)
    np.add.at(instead, proposed, faulty * key_is_wrong)
    np.add.at(as_well, proposed, faulty * (1 - key_is_wrong))
    return instead, as_well
