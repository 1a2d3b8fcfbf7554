"""The posterior over each item's hypotheses, and the loop that learns its priors and people's abilities.

P(hypothesis | answers)  ∝  share of its kind / hypotheses of that kind
                            * sum over curves of P(curve) * P(right or wrong | curve)
                            * P(which wrong option) * P(which right option)
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from foilscope.arrays import Floats, Mask
from foilscope.core.layout import Layout
from foilscope.diagnostics.keys.hypotheses import Hypotheses, Kind
from foilscope.diagnostics.keys.likelihood import SLOPES, choice_evidence, curve_log_likelihoods, grid_curves
from foilscope.diagnostics.keys.priors import (
    NEAR_MISS,
    SPLIT_ABILITY,
    SPLITS,
    VAGUE_SDS,
    Beliefs,
    Priors,
    learn,
)
from foilscope.diagnostics.strata import NODES, Sample, Strata, stratify

# Abilities are estimated this many times, and for each the priors take this many steps.
_ROUNDS = 3
_STEPS = 2
# Better abilities do not revive a hypothesis this improbable, so later rounds save its cost.
_HOPELESS = 1e-7
# Real items that fit well reach this dispersion by chance, and through bends that the curves allow for.
_USUAL_DISPERSION = 2.0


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
        n_items, _, n_options = strata.counts.shape
        nothing = np.zeros((n_items, n_options))
        return cls(nothing, nothing, np.zeros(n_items, dtype=bool), np.nan, strata)

    def right(self, place: int, is_key: Mask) -> Floats:
        """(options,) that each of an item's options is a right answer, alone or with another."""
        if not self.judged[place]:
            return np.full(len(is_key), np.nan)
        others = (self.instead[place] + self.as_well[place])[: len(is_key)]
        return np.where(is_key, 1 - self.instead[place].sum(), others).clip(0, 1)

    @property
    def key_probability(self) -> Floats:
        """(items,) that the key is right as it stands. Missing where it could not be checked."""
        doubt = (self.instead + self.as_well).sum(axis=1)
        return np.where(self.judged, np.clip(1 - doubt, 0, 1), np.nan)


def key_posterior(layout: Layout, probabilities: Floats, sample: Sample, strata: Strata) -> KeyPosterior:
    """Weigh every item's key against its other options.

    probabilities  (rows, nodes) the fitted curves, which give the first abilities
    strata         the answers of `sample`, counted by those abilities
    """
    hypotheses = Hypotheses.about(layout.items, strata.counts.sum(axis=1))
    if not len(hypotheses.item):
        return KeyPosterior.unjudged(strata)

    priors = Priors()
    for done in range(_ROUNDS):
        evidence = _evidence(hypotheses, strata, priors)
        if not done:
            # The first priors take the key as given, so that a hard test is learnt to be hard.
            as_keyed = (hypotheses.kind == Kind.SOUND).astype(float)
            for _ in range(_STEPS):
                beliefs = replace(_beliefs(hypotheses, evidence, priors), weights=as_keyed)
                priors = replace(learn(hypotheses, beliefs), wrong_keys=priors.wrong_keys)
        for _ in range(_STEPS):
            beliefs = _beliefs(hypotheses, evidence, priors)
            priors = learn(hypotheses, beliefs)
        if done + 1 < _ROUNDS:
            probabilities = _rescored(layout, probabilities, hypotheses, beliefs, strata)
            strata = stratify(layout, probabilities, sample)
            hypotheses = hypotheses.keeping((beliefs.weights > _HOPELESS) | (hypotheses.kind == Kind.SOUND))

    instead, as_well = np.zeros((2, *hypotheses.categories.shape))
    faulty = beliefs.weights * beliefs.genuine * (hypotheses.kind != Kind.SOUND)
    key_is_wrong = (hypotheses.kind == Kind.OTHER_KEY) + beliefs.near_miss
    np.add.at(instead, (hypotheses.item, hypotheses.option), faulty * key_is_wrong)
    np.add.at(as_well, (hypotheses.item, hypotheses.option), faulty * (1 - key_is_wrong))
    judged = np.isin(np.arange(len(layout.items)), hypotheses.item)
    return KeyPosterior(instead, as_well, judged, priors.mastery, strata)


class _Evidence(NamedTuple):
    """Log-likelihoods, with a row per hypothesis.

    by_curve          (hypotheses, grid) of who was right
    plain, with_lure  of which wrong option was chosen; `moments` go with the first
    split             (hypotheses, splits) of which of two keys was chosen
    """

    by_curve: Floats
    plain: Floats
    with_lure: Floats
    split: Floats
    moments: Floats


def _evidence(hypotheses: Hypotheses, strata: Strata, priors: Priors) -> _Evidence:
    strata = _discounted(hypotheses, strata)
    counts, abilities = hypotheses.gather(strata.counts), strata.abilities[hypotheses.item]
    plain, with_lure = (
        choice_evidence(counts, hypotheses.wrong, abilities, priors.wrong_options(hypotheses, lure=lure))
        for lure in (False, True)
    )
    by_curve, split = _right_or_wrong(hypotheses, counts, strata), _split(hypotheses, counts, abilities)
    return _Evidence(by_curve, plain.evidence, with_lure.evidence, split, plain.moments)


def _discounted(hypotheses: Hypotheses, strata: Strata) -> Strata:
    """Count for less the answers to an item whose shares jump about more than any smooth curves allow.

    Copied sheets do that, and so does a second trait in a large sample. Each hypothesis would misfit in its
    own way, and the verdict would follow the misfit. This is the usual remedy of quasi-likelihood.
    """
    own = hypotheses.kind == Kind.SOUND
    places, among = hypotheses.item[own], (hypotheses.right | hypotheses.wrong)[own]
    vague = np.broadcast_to(np.diag(VAGUE_SDS**2), (*among.shape, 3, 3))
    free = choice_evidence(hypotheses.gather(strata.counts)[own], among, strata.abilities[places], vague)
    counts = strata.counts.copy()
    counts[places] /= np.maximum(free.dispersion / _USUAL_DISPERSION, 1)[:, None, None]
    return replace(strata, counts=counts)


def _right_or_wrong(hypotheses: Hypotheses, counts: Floats, strata: Strata) -> Floats:
    right = np.einsum("hkc,hc->hk", counts, hypotheses.right)
    logs = np.empty((len(right), len(SLOPES)))
    for place, own in hypotheses.by_item.items():
        sizes, abilities = strata.sizes[place], strata.abilities[place]
        densities = strata.densities[place].astype(np.float32)
        for chance in set(hypotheses.chance[own]):
            alike = own[hypotheses.chance[own] == chance]
            expected = densities @ grid_curves(strata.centres[place], chance)
            logs[alike] = curve_log_likelihoods(right[alike], sizes, abilities, expected)
    return logs


def _split(hypotheses: Hypotheses, counts: Floats, abilities: Floats) -> Floats:
    logs, two = np.zeros((len(counts), len(SPLITS))), np.flatnonzero(hypotheses.kind == Kind.TWO_KEYS)
    second = hypotheses.categories[hypotheses.item[two], hypotheses.option[two]]
    pairs = np.stack([counts[two, :, 0], counts[two, :, second]], axis=2)
    both, from_able = np.ones((len(two), 2), dtype=bool), abilities[two] - SPLIT_ABILITY
    for way, split in enumerate(SPLITS if len(two) else ()):
        covariance = np.broadcast_to(np.diag(split.sds) ** 2, (len(two), 2, 3, 3))
        logs[two, way] = choice_evidence(
            pairs, both, from_able, covariance, np.array([0, split.lead])
        ).evidence
    return logs


def _beliefs(hypotheses: Hypotheses, evidence: _Evidence, priors: Priors) -> Beliefs:
    """Bayes' rule."""
    apparent = priors.kinds[:, None] + priors.mimics()
    joint = evidence.by_curve + np.log(priors.curves * apparent)[hypotheses.kind]
    peaks = joint.max(axis=1)
    curves = np.exp(np.maximum(joint - peaks[:, None], -50))
    totals = curves.sum(axis=1)
    curves /= totals[:, None]
    genuine = np.einsum("hg,hg->h", curves, (priors.kinds[:, None] / apparent)[hypotheses.kind])

    with_lure = np.log(priors.lures) + evidence.with_lure
    wrong = np.logaddexp(with_lure, np.log(1 - priors.lures) + evidence.plain)

    split = logsumexp(evidence.split, axis=1, b=1 / len(SPLITS))
    near_miss = softmax(evidence.split, axis=1)[:, NEAR_MISS] * (hypotheses.kind == Kind.TWO_KEYS)

    logs = peaks + np.log(totals * hypotheses.share) + wrong + split
    _, starts, which = np.unique(hypotheses.item, return_index=True, return_inverse=True)
    weights = np.exp(logs - np.logaddexp.reduceat(logs, starts)[which])
    return Beliefs(weights, genuine, np.exp(with_lure - wrong), near_miss, curves, evidence.moments)


def _rescored(
    layout: Layout,
    probabilities: Floats,
    hypotheses: Hypotheses,
    beliefs: Beliefs,
    strata: Strata,
) -> Floats:
    """(rows, nodes): what each option says of ability, averaged over the hypotheses, up to a factor.

    A wrong key then no longer blurs the abilities by which the other keys are judged.
    """
    probabilities = probabilities.copy()
    for place, own in hypotheses.by_item.items():
        centre = strata.centres[place]
        grids = {chance: grid_curves(centre, chance) for chance in set(hypotheses.chance[own])}
        right = np.array([grids[hypotheses.chance[h]] @ beliefs.curves[h].astype(np.float32) for h in own])
        is_right = hypotheses.right[own][:, hypotheses.categories[place, : layout.n_options[place]]]
        by_option = np.where(is_right[:, :, None], right[:, None], 1 - right[:, None])
        # All hypotheses must agree on how popular an option is, so each is divided by its own average.
        by_option /= (by_option @ softmax(-((NODES - centre) ** 2) / 2))[:, :, None]
        probabilities[layout.rows(place)] = np.einsum("h,hcq->cq", beliefs.weights[own], by_option)
    return probabilities
