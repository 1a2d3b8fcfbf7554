"""The posterior over each item's hypotheses, and the loop that learns its priors and people's abilities.

P(hypothesis | answers)  ∝  share of its kind / hypotheses of that kind
                            * sum over curves of P(curve) * P(right or wrong | curve)
                            * P(which wrong option) * P(which right option)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout
from foilscope.diagnostics.keys.hypotheses import Hypotheses, Kind
from foilscope.diagnostics.keys.likelihood import (
    FLOORS,
    choice_evidence,
    curve_log_likelihoods,
    logistic_curves,
)
from foilscope.diagnostics.keys.priors import (
    NEAR_MISS,
    SPLIT_ABILITY,
    SPLITS,
    VAGUE_SDS,
    Posterior,
    Priors,
    learn,
)
from foilscope.diagnostics.keys.wrong_rules import answers_by_rule
from foilscope.diagnostics.strata import NODES, Sample, Strata, stratify
from foilscope.parallel import block_threads
from foilscope.responses import Missing

# Abilities are estimated this many times, and each time the priors take this many steps of EM.
_ROUNDS = 3
_STEPS = 2
# Later rounds leave out a hypothesis with less than this probability, which better abilities do not revive.
_NEGLIGIBLE = 1e-7
# An item's counts are scaled down from this dispersion. Real items that fit well reach it by chance, and
# through bends that the curves allow for.
_USUAL_DISPERSION = 2.0
# A curve's likelihood is floored at this many nats under the best, which single precision still holds.
_LIKELIHOOD_RANGE = 50
# The hypotheses that one thread weighs at a time.
_HYPOTHESES_AT_ONCE = 500


@dataclass(frozen=True)
class KeyPosterior:
    """The verdicts on all keys.

    instead, as_well  (items, options) the probability that an option is right in place of the key, or too
    judged            (items,) whether the key could be checked
    mastery           the share of the test that the strongest people get right
    strata            the counts behind the verdicts
    """

    instead: Floats
    as_well: Floats
    judged: Mask
    mastery: float
    strata: Strata

    @classmethod
    def unjudged(cls, strata: Strata) -> "KeyPosterior":
        """For a test none of whose keys can be checked."""
        n_items, _, n_options = strata.counts.shape
        nothing = np.zeros((n_items, n_options))
        return cls(nothing, nothing, np.zeros(n_items, dtype=bool), np.nan, strata)

    def right(self, place: int, is_key: Mask) -> Floats:
        """(options,) the probability that each of an item's options is right, alone or with another."""
        if not self.judged[place]:
            return np.full(len(is_key), np.nan)
        others = (self.instead[place] + self.as_well[place])[: len(is_key)]
        return np.where(is_key, 1 - self.instead[place].sum(), others).clip(0, 1)

    @property
    def key_probability(self) -> Floats:
        """(items,) the probability that the key needs no change. NaN where it could not be checked."""
        faulty = (self.instead + self.as_well).sum(axis=1)
        return np.where(self.judged, np.clip(1 - faulty, 0, 1), np.nan)


def key_posterior(layout: Layout, probabilities: Floats, sample: Sample, strata: Strata) -> KeyPosterior:
    """Weigh every item's key against its other options.

    layout         the items' options
    probabilities  (rows, nodes) their fitted curves, which give the first abilities
    sample         the answers
    strata         those answers, counted by the first abilities
    """
    by_rule = answers_by_rule(layout.items, sample.codes, strata.counts.sum(axis=1))
    if by_rule.any():
        sample = replace(sample, codes=np.where(by_rule, np.int8(Missing.NOT_SHOWN), sample.codes))
        is_rule_item = by_rule.sum(axis=0) > 0
        # The fitted curves of a rule's items follow the rule, so the first abilities do without them.
        probabilities = np.where(is_rule_item[layout.item_of, None], 1, probabilities)
        strata = stratify(layout, probabilities, sample)
    hypotheses = Hypotheses.about(layout.items, strata.counts.sum(axis=1))
    if not len(hypotheses.item):
        return KeyPosterior.unjudged(strata)

    priors = Priors()
    for done in range(_ROUNDS):
        evidence = _evidence(hypotheses, strata, priors)
        if not done:
            priors = _priors_as_keyed(hypotheses, evidence, priors)
        for _ in range(_STEPS):
            posterior = _posterior(hypotheses, evidence, priors)
            priors = learn(hypotheses, posterior)
        if done + 1 < _ROUNDS:
            probabilities = _averaged_curves(layout, probabilities, hypotheses, posterior, strata)
            strata = stratify(layout, probabilities, sample)
            hypotheses = hypotheses.keeping(
                (posterior.weights > _NEGLIGIBLE) | (hypotheses.kind == Kind.SOUND)
            )

    instead, as_well = np.zeros((2, *hypotheses.categories.shape))
    faulty = posterior.weights * posterior.genuine * (hypotheses.kind != Kind.SOUND)
    key_is_wrong = (hypotheses.kind == Kind.OTHER_KEY) + posterior.near_miss
    np.add.at(instead, (hypotheses.item, hypotheses.option), faulty * key_is_wrong)
    np.add.at(as_well, (hypotheses.item, hypotheses.option), faulty * (1 - key_is_wrong))
    judged = np.isin(np.arange(len(layout.items)), hypotheses.item)
    return KeyPosterior(instead, as_well, judged, priors.mastery, strata)


class _Evidence(NamedTuple):
    """What the answers say, with a row per hypothesis. All but the second are log-likelihoods.

    best_curve        of who was right, under the curve that explains it best
    by_curve          (hypotheses, grid) each curve's likelihood, as a share of the best one's
    plain, with_lure  of which wrong option was chosen; `moments` go with the first
    split             (hypotheses, splits) of which of two keys was chosen
    """

    best_curve: Floats
    by_curve: Floats
    plain: Floats
    with_lure: Floats
    split: Floats
    moments: Floats


def _evidence(hypotheses: Hypotheses, strata: Strata, priors: Priors) -> _Evidence:
    """The likelihood of each hypothesis, part by part."""
    counts = _discounted(hypotheses, strata)

    def weigh(start: int) -> _Evidence:
        some = hypotheses.keeping(slice(start, start + _HYPOTHESES_AT_ONCE))
        own_counts, abilities = counts[some.item], strata.abilities[some.item]
        plain = choice_evidence(own_counts, some.wrong, abilities, priors.wrong_options(some, lure=False))
        with_lure = choice_evidence(own_counts, some.wrong, abilities, priors.wrong_options(some, lure=True))
        logs = _right_or_wrong(some, counts, strata)
        best = logs.max(axis=1)
        by_curve = np.exp(np.maximum(logs - best[:, None], -_LIKELIHOOD_RANGE), dtype=np.float32)
        split = _which_key(some, own_counts, abilities)
        return _Evidence(best, by_curve, plain.evidence, with_lure.evidence, split, plain.moments)

    with block_threads() as mapper:
        parts = mapper(weigh, range(0, len(hypotheses.item), _HYPOTHESES_AT_ONCE))
        return _Evidence(*map(np.concatenate, zip(*parts, strict=True)))


def _discounted(hypotheses: Hypotheses, strata: Strata) -> Floats:
    """The counts (items, strata, categories), scaled down where they scatter more than smooth curves allow.

    Copied sheets do that, and so does a second trait in a large sample. Each hypothesis would misfit in its
    own way, and the verdict would follow the misfit. This is the usual remedy of quasi-likelihood.
    """
    counts = hypotheses.by_category(strata.counts)
    each_item = hypotheses.keeping(hypotheses.kind == Kind.SOUND)
    places, among = each_item.item, each_item.right | each_item.wrong
    free = choice_evidence(counts[places], among, strata.abilities[places], np.diag(VAGUE_SDS**-2))
    counts[places] /= np.maximum(free.dispersion / _USUAL_DISPERSION, 1)[:, None, None]
    return counts


def _by_centre(centres: Floats, compute: Callable[[Ints, Floats], Floats]) -> Floats:
    """Stack `compute(rows, logistic curves)` over rows whose `centres` agree to a tenth, in row order."""
    rounded = centres.round(1)
    groups = {centre: np.flatnonzero(rounded == centre) for centre in np.unique(rounded).tolist()}
    results = [compute(rows, logistic_curves(centre)) for centre, rows in groups.items()]
    return np.concatenate(results)[np.concatenate(list(groups.values())).argsort()]


def _right_or_wrong(hypotheses: Hypotheses, counts: Floats, strata: Strata) -> Floats:
    """(hypotheses, grid) the log-likelihood of who was right, from `counts` (items, strata, categories)."""
    right = np.einsum("hkc,hc->hk", counts[hypotheses.item], hypotheses.right)
    places, item = np.unique(hypotheses.item, return_inverse=True)
    densities = strata.densities[places].astype(np.float32)
    known = _by_centre(strata.centres[places], lambda rows, curves: densities[rows] @ curves)
    sizes = counts[places].sum(axis=2)
    return curve_log_likelihoods(right, item, hypotheses.chance, sizes, strata.abilities[places], known)


def _which_key(hypotheses: Hypotheses, counts: Floats, abilities: Floats) -> Floats:
    """(hypotheses, splits) the log-likelihood of which of two keys was chosen; zero where there is one."""
    logs = np.zeros((len(counts), len(SPLITS)))
    two = np.flatnonzero(hypotheses.kind == Kind.TWO_KEYS)
    second = hypotheses.categories[hypotheses.item[two], hypotheses.option[two]]
    pairs = np.stack([counts[two, :, 0], counts[two, :, second]], axis=2)
    both, from_able = np.ones((len(two), 2), dtype=bool), abilities[two] - SPLIT_ABILITY
    for way, split in enumerate(SPLITS):
        precision = np.diag(np.array(split.sds) ** -2)
        logs[two, way] = choice_evidence(
            pairs, both, from_able, precision, np.array([0, split.lead])
        ).evidence
    return logs


def _priors_as_keyed(hypotheses: Hypotheses, evidence: _Evidence, priors: Priors) -> Priors:
    """The first priors take every key as given, so that a hard test is learnt to be hard."""
    as_keyed = (hypotheses.kind == Kind.SOUND).astype(float)
    for _ in range(_STEPS):
        posterior = replace(_posterior(hypotheses, evidence, priors), weights=as_keyed)
        priors = replace(learn(hypotheses, posterior), wrong_keys=priors.wrong_keys)
    return priors


def _posterior(hypotheses: Hypotheses, evidence: _Evidence, priors: Priors) -> Posterior:
    """Bayes' rule, as at the top of this module."""
    kind = hypotheses.kind
    # (kinds, grid): the share of items that look like each kind, be it through a fault or through a mimic.
    apparent = priors.kinds[:, None] + priors.mimics()
    curves = evidence.by_curve * (priors.curves * apparent).astype(np.float32)[kind]
    curve_totals = curves.sum(axis=1)
    curves /= curve_totals[:, None]
    genuine_shares = (priors.kinds[:, None] / apparent).astype(np.float32)
    genuine = (curves @ genuine_shares.T)[np.arange(len(kind)), kind]
    right_or_wrong = evidence.best_curve + np.log(curve_totals)

    with_lure = np.log(priors.lures) + evidence.with_lure
    which_wrong = np.logaddexp(with_lure, np.log(1 - priors.lures) + evidence.plain)
    lure = np.exp(with_lure - which_wrong)

    which_key = logsumexp(evidence.split, axis=1, b=1 / len(SPLITS))
    near_miss = softmax(evidence.split, axis=1)[:, NEAR_MISS] * (kind == Kind.TWO_KEYS)

    logs = np.log(hypotheses.share) + right_or_wrong + which_wrong + which_key
    _, starts, which_item = np.unique(hypotheses.item, return_index=True, return_inverse=True)
    weights = np.exp(logs - np.logaddexp.reduceat(logs, starts)[which_item])
    return Posterior(weights, genuine, lure, near_miss, curves, evidence.moments)


def _averaged_curves(
    layout: Layout, probabilities: Floats, hypotheses: Hypotheses, posterior: Posterior, strata: Strata
) -> Floats:
    """(rows, nodes): what each option says of ability, averaged over the hypotheses, up to a factor.

    A wrong key then no longer blurs the abilities by which the other keys are judged. Items that are not
    judged keep their `probabilities`.
    """
    centres = strata.centres[hypotheses.item]
    above_floor = posterior.curves * (1 - hypotheses.chance[:, None] * FLOORS).astype(np.float32)
    wrong = _by_centre(centres, lambda rows, curves: above_floor[rows] @ (1 - curves).T).astype(float)
    # All hypotheses must agree on how popular an option is, so each curve is divided by its own average.
    audience = softmax(-((NODES - centres[:, None]) ** 2) / 2, axis=1)
    if_right, if_wrong = (
        curve / (curve * audience).sum(axis=1, keepdims=True) for curve in (1 - wrong, wrong)
    )
    by_category = np.where(hypotheses.right[:, :, None], if_right[:, None], if_wrong[:, None])

    averaged = np.zeros((len(layout.items), *by_category.shape[1:]))
    places, starts = np.unique(hypotheses.item, return_index=True)
    averaged[places] = np.add.reduceat(posterior.weights[:, None, None] * by_category, starts)
    positions = np.arange(layout.n_rows) - layout.starts[layout.item_of]
    categories = hypotheses.categories[layout.item_of, positions]
    return np.where(categories[:, None] >= 0, averaged[layout.item_of, categories], probabilities)
