"""Which sets are listed, in what order, and with what evidence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from foilscope.arrays import Floats, Mask
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.discovery import Discovery
from foilscope.misconceptions.estimates import NORMAL_SHAPE, Estimates, estimate, is_supported
from foilscope.misconceptions.known import restates
from foilscope.misconceptions.lookalikes import Lookalike, Reason, of_options
from foilscope.misconceptions.posterior import items_of
from foilscope.misconceptions.sampler import LEAST_SLOPE, MOST_FACTORS, log_prior_odds

# The draws cannot tell a higher probability from certainty.
MOST_BY_DRAWS = 0.97


@dataclass(frozen=True, eq=False)
class Listed:
    """A set as it is reported.

    members, slopes, slope_errors, inclusion  (categories,)
    evidence  log odds; for a known set, the log Bayes factor
    """

    members: Mask
    slopes: Floats
    slope_errors: Floats
    inclusion: Floats
    slope: float
    evidence: float
    stability: float
    is_known: bool = False
    supported: bool = True
    resembles: str = ""
    suggested: Mask | None = None


def measure(
    found: Discovery, known: list[Mask], categories: Categories
) -> tuple[list[Listed], Estimates, list[Lookalike]]:
    """The known sets, then the new ones from the strongest evidence down; their estimates in that order;
    and the findings that turn out too slight to list.
    """
    new = [own for own in found.findings if not any(restates(own.members, members) for members in known)]
    new = new[: MOST_FACTORS - len(known)]
    restating = [[own for own in found.findings if restates(own.members, members)] for members in known]
    log_priors = [
        log_prior_odds(found.chain.prior, own.members, items_of(own.members, categories).sum(), len(new) - 1)
        for own in new
    ]
    shapes = [alike[0].shape if alike else NORMAL_SHAPE for alike in restating] + [own.shape for own in new]
    fit = estimate(found.chain, known + [own.members for own in new], shapes)

    sets = []
    for k, (members, alike) in enumerate(zip(known, restating, strict=True)):
        slope, evidence = fit.mean_slopes[:, k].mean(), fit.log_bayes_factors[k]
        patterns = [own for own in (*found.findings, *found.leads) if restates(own.members, members)]
        inclusion = np.max([np.zeros(len(members)), *(own.inclusion for own in patterns)], axis=0)
        stability = max((own.stability for own in patterns), default=0.0)
        unlisted = np.any([members, *(own.members for own in alike)], axis=0) & ~members
        resembles = "" if alike else _resemblance(members, found, categories)
        measured = Listed(members, fit.slopes[k], fit.slope_errors[k], inclusion, slope, evidence, stability)
        supported = is_supported(evidence, slope)
        sets.append(
            replace(measured, is_known=True, supported=supported, resembles=resembles, suggested=unlisted)
        )
    for k, (own, log_prior) in enumerate(zip(new, log_priors, strict=True), len(known)):
        # Beyond what the draws can resolve, the odds of this very set take over.
        evidence = logit(min(own.probability, MOST_BY_DRAWS))
        if own.probability >= MOST_BY_DRAWS:
            evidence = max(evidence, fit.log_bayes_factors[k] + log_prior)
        slopes = fit.slopes[k], fit.slope_errors[k]
        sets.append(
            Listed(own.members, *slopes, own.inclusion, fit.mean_slopes[:, k].mean(), evidence, own.stability)
        )

    # The refit has the last word on whether a set is strong enough to be read as a misconception.
    slight = [k for k in range(len(known), len(sets)) if sets[k].slope < LEAST_SLOPE]
    strong = sorted(set(range(len(known), len(sets))) - set(slight), key=lambda k: -sets[k].evidence)
    order = [*range(len(known)), *strong]
    small = [
        of_options(Reason.SMALL, replace(new[k - len(known)], slope=sets[k].slope), categories)
        for k in slight
    ]
    return [sets[k] for k in order], fit.reordered(order + slight), small


def _resemblance(members: Mask, found: Discovery, categories: Categories) -> str:
    """The kind of the look-alike that covers most of a known set, if any."""
    for other in found.lookalikes:
        covered = other.items[categories.place]
        if not isinstance(other.options, str):
            covered = other.options
        elif other.options in categories.likings:
            covered = categories.likings[other.options]
        if (covered & members).sum() > 2 / 3 * members.sum():
            return other.reason.value
    return ""
