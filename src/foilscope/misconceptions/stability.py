"""Whether a finding comes back when people are resampled and the factors fitted again."""

from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.misconceptions.association import residuals
from foilscope.misconceptions.discover import Discovery
from foilscope.misconceptions.factors import Factors
from foilscope.misconceptions.judge import KNOWN_THRESHOLD, Finding
from foilscope.misconceptions.kinds import Kind, singled_out
from foilscope.misconceptions.sample import Sample
from foilscope.misconceptions.search import log_likelihood_ratios, refine, search_evidence, starting_loadings
from foilscope.misconceptions.slots import blocks
from foilscope.progress import Progress

RESAMPLES = 50
_PARTS = 32


@dataclass(frozen=True)
class Stability:
    """Shares of the resamples: `of_set` is (findings,), `of_member` is (items, slots, findings)."""

    of_set: Floats
    of_member: Floats


def beside_neighbours(found: Discovery, findings: list[Finding]) -> Floats:
    """Loadings for the findings, then for the other factors that share an item with one."""
    own = starting_loadings(found.data, [finding.members for finding in findings])
    shared = np.einsum("ick,icm->km", found.factors.members, own > 0, dtype=int)
    smaller = np.minimum.outer(found.factors.members.sum(axis=(0, 1)), (own > 0).sum(axis=(0, 1)))
    near = found.factors.members[own.any(axis=(1, 2))].any(axis=(0, 1))
    return np.dstack([own, found.factors.loadings[:, :, near & (2 * shared <= smaller).all(axis=1)]])


def resample(
    found: Discovery, findings: list[Finding], rng: np.random.Generator, progress: Progress
) -> Stability:
    """People are dealt into parts, and each resample is a random half of the parts.

    A half's correlations vary about the whole's as the whole's do about the truth.
    """
    of_set, of_member = np.zeros(len(findings)), np.zeros((*found.weights.shape, len(findings)))
    if not findings:
        return Stability(of_set, of_member)
    start = beside_neighbours(found, findings)
    items = np.flatnonzero(start.any(axis=(1, 2)))
    data, weights = found.data.of_items(items), found.weights[items]
    parts = _products_by_part(found.sample, items, rng) * data.scale
    for draw in range(RESAMPLES):
        progress("Resampling", draw, RESAMPLES)
        signs = rng.permutation(np.tile(np.array([1, -1], dtype=np.float32), _PARTS // 2))
        varied = replace(data, cross=data.cross + np.tensordot(signs, parts, 1))
        factors = refine(varied, start[items], weights, prune=False)
        sets = [singled_out(data, loadings) for loadings in np.moveaxis(factors.loadings, 2, 0)]
        for k, finding in enumerate(findings):
            members, stands = _counterpart(finding.members[items], finding.kind, sets, factors, weights)
            of_set[k] += stands
            of_member[items, :, k] += members
    progress("Resampling", RESAMPLES, RESAMPLES)
    return Stability(of_set / RESAMPLES, of_member / RESAMPLES)


def _counterpart(
    own: Mask, kind: Kind, sets: list[Mask], factors: Factors, weights: Floats
) -> tuple[Mask, bool]:
    """The likest set of a resample, and whether it is like enough and has evidence enough."""
    # A user's list is not faulted for options that it leaves out.
    overlaps = [(own & other).sum() / (own if kind == Kind.KNOWN else own | other).sum() for other in sets]
    if max(overlaps, default=0) < 0.3:
        return np.zeros_like(own), False
    k = int(np.argmax(overlaps))
    if kind == Kind.KNOWN:
        evidence = log_likelihood_ratios(factors)[k] - own.sum() / 2 - KNOWN_THRESHOLD
    else:
        evidence = search_evidence(factors, weights)[k]
    return sets[k], overlaps[k] >= 0.6 and evidence > 0


def _products_by_part(sample: Sample, items: Ints, rng: np.random.Generator) -> Floats:
    width = len(items) * sample.ability.log_curves.shape[1]
    part_of = rng.permutation(sample.person.max() + 1)[sample.person] % _PARTS
    products = np.zeros((_PARTS, width, width), dtype=np.float32)
    for part in range(_PARTS):
        rows = np.flatnonzero(part_of == part)
        for block in blocks(len(rows), width):
            answers, posterior = (
                sample.answers[np.ix_(rows[block], items)],
                sample.ability.posterior[rows[block]],
            )
            products[part] += residuals(answers, sample.ability.log_curves[items], posterior).products()
    # Parts differ a little in size, and that must not pass for a difference in correlation.
    sizes = np.bincount(part_of, minlength=_PARTS).astype(np.float32)
    return products - sizes[:, None, None] * (products.sum(axis=0) / sizes.sum())
