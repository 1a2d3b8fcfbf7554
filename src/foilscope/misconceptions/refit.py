"""The model again, with the listed sets held fixed and one factor each: their slopes and their evidence.

In the search a set's members change from draw to draw, and a rule can be spread over several factors. The
reported figures come from this second, short run instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit, logsumexp

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.core.compiled import seed_kernels
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.discovery import Discovery
from foilscope.misconceptions.lookalikes import Lookalike, Reason
from foilscope.misconceptions.posterior import Pattern, restates
from foilscope.misconceptions.sampler import (
    BARRED,
    FEWEST_ITEMS,
    LEAST_SLOPE,
    MOST_FACTORS,
    PAIR,
    REQUIRED,
    USUAL_SHARING,
    Chain,
    log_bayes_factor,
    log_prior_odds,
    start_factor,
)

# A set that was named beforehand is borne out from this log Bayes factor, which is odds of 20 to 1.
STRONG_EVIDENCE = 3.0
# The search's few hundred draws cannot tell a higher probability than this from certainty.
MOST_BY_DRAWS = 0.97
# A known set that the search did not find is given a normal holding.
_NORMAL_SHAPE = np.array([0.0, 0.0, 0.0, USUAL_SHARING])
# Every set starts with this slope, a typical one, and so needs only a few sweeps to settle.
_FIRST_SLOPE = 1.2
_SWEEPS_TO_SETTLE = 4
# The number of draws is this budget over the people times the options, within these bounds. A large
# sample's posterior is narrow, and needs fewer.
_BUDGET = 6e6
_FEWEST_DRAWS = 12
_MOST_DRAWS = 60
# A Bayes factor costs as much as several sweeps, and is taken at about this many of the draws.
_DRAWS_OF_EVIDENCE = 4


@dataclass(frozen=True, eq=False)
class Estimates:
    """Posterior means. The listed sets are the first factors, in their order, and the look-alikes follow.

    slopes, slope_errors  (factors, categories) the mean and SD of each slope
    shapes                (factors, 4) the parameters of each holding's distribution
    coefficients          (categories, 4) those of the curves over ability
    guessing              the chance that an answer is a blind guess
    mean_slopes           (draws, sets) the mean of each listed set's slopes, weighted by their precision
    log_bayes_factors     (sets,) against the model without the set
    """

    slopes: Floats
    slope_errors: Floats
    shapes: Floats
    coefficients: Floats
    guessing: float
    mean_slopes: Floats
    log_bayes_factors: Floats

    def reordered(self, order: list[int]) -> "Estimates":
        """Return the same estimates with the listed sets in this `order`."""
        factors = [*order, *range(len(order), len(self.slopes))]
        return replace(
            self,
            slopes=self.slopes[factors],
            slope_errors=self.slope_errors[factors],
            shapes=self.shapes[factors],
            mean_slopes=self.mean_slopes[:, order],
            log_bayes_factors=self.log_bayes_factors[order],
        )


@dataclass(frozen=True, eq=False)
class Listed:
    """A set as it is reported.

    members               (categories,) its options
    slopes, slope_errors  (categories,) the mean and SD of each one's slope
    inclusion             (categories,) the probability, by the search, that each belongs
    slope                 the weighted mean of its slopes
    evidence              its log odds; for a known set, its log Bayes factor
    stability             the probability, by the search, of a nearly equal set
    suggested             (categories,) further options that the search put with a known set; else None
    resembles             for a known set that the search did not find, the kind of look-alike that covers it
    """

    members: Mask
    slopes: Floats
    slope_errors: Floats
    inclusion: Probabilities
    slope: float
    evidence: float
    stability: float
    suggested: Mask | None = None
    resembles: str = ""

    @property
    def is_known(self) -> bool:
        """Whether the user named it beforehand."""
        return self.suggested is not None

    @property
    def supported(self) -> bool:
        """Whether the answers bear it out, as they always do one that the search found."""
        return not self.is_known or is_supported(self.evidence, self.slope)


def is_supported(log_bayes_factor: float, slope: float) -> bool:
    """Whether a set that was named beforehand is borne out by its `log_bayes_factor` and its mean `slope`."""
    return bool(log_bayes_factor >= STRONG_EVIDENCE and slope >= LEAST_SLOPE)


def measure(
    discovery: Discovery, known: list[Mask], categories: Categories
) -> tuple[list[Listed], Estimates, list[Lookalike]]:
    """Refit the model with the known sets and the new findings, and decide which are listed.

    discovery   the search's result, whose chain is carried on
    known       a (categories,) mask for each set that the user named
    categories  those that the sets refer to

    Returns the listed sets, with the known first and then from the strongest evidence down; the estimates in
    that order; and the findings whose slopes turn out too small to list.
    """
    new = [finding for finding in discovery.findings if not finding.restates_any(known)]
    new = new[: MOST_FACTORS - len(known)]
    # The refit replaces the prior of the search, so the findings' prior odds are taken first.
    log_priors = []
    for finding in new:
        n_items = categories.items_of(finding.members).sum()
        log_priors.append(log_prior_odds(discovery.chain.prior, finding.members, n_items, len(new) - 1))

    sets = known + [finding.members for finding in new]
    shapes = [_shape_of_known(members, discovery) for members in known] + [finding.shape for finding in new]
    estimates = estimate(discovery.chain, sets, shapes)

    # Both dicts go by the set's position in the estimates.
    listed = {k: _listed_known(members, discovery, estimates, k) for k, members in enumerate(known)}
    small = {}
    for k, (finding, log_prior) in enumerate(zip(new, log_priors, strict=True), start=len(known)):
        measured = _listed_finding(finding, log_prior, estimates, k)
        if measured.slope >= LEAST_SLOPE:
            listed[k] = measured
        else:
            small[k] = Lookalike.of(Reason.SMALL, replace(finding, slope=measured.slope))

    findings = [k for k in listed if k >= len(known)]
    strongest_first = sorted(findings, key=lambda k: -listed[k].evidence)
    order = [*range(len(known)), *strongest_first]
    return [listed[k] for k in order], estimates.reordered([*order, *small]), list(small.values())


def _shape_of_known(members: Mask, discovery: Discovery) -> Floats:
    shapes = (finding.shape for finding in discovery.findings if restates(finding.members, members))
    return next(shapes, _NORMAL_SHAPE)


def _listed_known(members: Mask, discovery: Discovery, estimates: Estimates, k: int) -> Listed:
    """Describe the known set that is factor `k` of the `estimates`, and what the search saw of it."""
    findings = [finding for finding in discovery.findings if restates(finding.members, members)]
    leads = [lead for lead in discovery.leads if restates(lead.members, members)]
    inclusion = np.zeros(len(members))
    stability = 0.0
    for pattern in findings + leads:
        inclusion = np.maximum(inclusion, pattern.inclusion)
        stability = max(stability, pattern.stability)

    suggested = np.zeros_like(members)
    for finding in findings:
        suggested |= finding.members & ~members
    covering = [lookalike.reason.value for lookalike in discovery.lookalikes if lookalike.covers(members)]
    return Listed(
        members=members,
        slopes=estimates.slopes[k],
        slope_errors=estimates.slope_errors[k],
        inclusion=inclusion,
        slope=estimates.mean_slopes[:, k].mean(),
        evidence=estimates.log_bayes_factors[k],
        stability=stability,
        suggested=suggested,
        resembles=covering[0] if covering and not findings else "",
    )


def _listed_finding(finding: Pattern, log_prior: float, estimates: Estimates, k: int) -> Listed:
    """Describe the finding that is factor `k` of the `estimates`, with the prior log odds `log_prior`."""
    evidence = logit(min(finding.probability, MOST_BY_DRAWS))
    if finding.probability >= MOST_BY_DRAWS:
        # Beyond what the draws can resolve, the posterior odds of this very set take over.
        evidence = max(evidence, estimates.log_bayes_factors[k] + log_prior)
    return Listed(
        members=finding.members,
        slopes=estimates.slopes[k],
        slope_errors=estimates.slope_errors[k],
        inclusion=finding.inclusion,
        slope=estimates.mean_slopes[:, k].mean(),
        evidence=evidence,
        stability=finding.stability,
    )


def estimate(chain: Chain, sets: Sequence[Mask], shapes: Sequence[Floats]) -> Estimates:
    """Carry a chain on with fixed sets, and average its draws.

    Each draw's Bayes factor B is conditional on unknowns that were drawn with the set in the model. They
    therefore combine by their harmonic mean, 1 / mean(1 / B).

    chain   is changed
    sets    a (categories,) mask for each
    shapes  (4,) for each, the distribution of its holding, which stays fixed
    """
    seed_kernels(0)
    order = _fix_sets(chain, sets, shapes)
    listed = order[: len(sets)]
    # Without sets only the curves are wanted, for which a few draws do.
    n_draws = _DRAWS_OF_EVIDENCE
    if sets:
        n_draws = int(np.clip(_BUDGET / chain.sample.n_cells, _FEWEST_DRAWS, _MOST_DRAWS))
        for _ in range(_SWEEPS_TO_SETTLE):
            chain.sweep(shape_steps=0)

    slopes, coefficients, guessing, evidence = [], [], [], []
    for draw in range(1, n_draws + 1):
        chain.sweep(shape_steps=0)
        slopes.append(chain.factors.slopes[order])
        coefficients.append(chain.state.coefficients.copy())
        guessing.append(chain.habits.guessing)
        if draw % (n_draws // _DRAWS_OF_EVIDENCE) == 0:
            evidence.append([log_bayes_factor(chain.answers, chain.state, chain.factors, k) for k in listed])

    drawn = np.array(slopes)
    errors = drawn.std(axis=0, ddof=1)
    precisions = np.divide(1, errors**2, out=np.zeros_like(errors), where=errors > 0)[: len(sets)]
    weighted_sums = (drawn[:, : len(sets)] * precisions).sum(axis=2)
    return Estimates(
        slopes=drawn.mean(axis=0),
        slope_errors=errors,
        shapes=chain.factors.shape[order],
        coefficients=np.mean(coefficients, axis=0),
        guessing=float(np.mean(guessing)),
        mean_slopes=weighted_sums / precisions.sum(axis=1),
        log_bayes_factors=np.log(len(evidence)) - logsumexp(-np.array(evidence), axis=0),
    )


def _fix_sets(chain: Chain, sets: Sequence[Mask], shapes: Sequence[Floats]) -> Indices:
    """Put the `sets` in place of the factors that resemble them, and let no option join or leave any factor.

    A factor resembles a set that has half of its distractors, and two at least.

    Returns the factors that now exist: those of the sets, then the look-alikes.
    """
    factors = chain.factors
    for k in np.flatnonzero(factors.span).tolist():
        distractors = (factors.slopes[k] > 0) & chain.sample.categories.is_distractor
        half = max(distractors.sum(), FEWEST_ITEMS) / 2
        is_replaced = any((distractors & members).sum() >= half for members in sets)
        if is_replaced or factors.span[k] < PAIR:
            chain.remove(k)
    chain.stop_searching(room=len(sets))

    lookalikes = np.flatnonzero(factors.span).tolist()
    listed = []
    for members, shape in zip(sets, shapes, strict=True):
        listed.append(start_factor(chain, members, kind=0, strength=_FIRST_SLOPE, shape=shape))
    factors.constraint[:] = np.where(factors.slopes != 0, REQUIRED, BARRED)
    return np.array(listed + lookalikes, dtype=int)
