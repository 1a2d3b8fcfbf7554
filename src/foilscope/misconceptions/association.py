"""How answers to different items go together once general ability is allowed for.

An item has one indicator per slot. Slot 0 indicates any wrong answer, so that a topic loads there, while a
misconception loads on single distractors.
"""

from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.misconceptions.ability import GRID, Ability
from foilscope.misconceptions.slots import blocks

_TINY = 1e-9
_MOST_SITTINGS = 12


@dataclass(frozen=True)
class Association:
    """cross    (indicators, indicators): residual correlation times the pair's count; 0 within an item
    pairs    (items, items): people who answered both; 0 on the diagonal
    counts   (items,): people who answered
    within   (items, slots, slots): residual correlations inside an item
    unit     (items, slots): the loading that a slope of 1 gives
    general  (items, slots, columns): fixed loadings, of general ability and then of any liking for a letter
    shares   (items, slots): how often each indicator is on
    scale    turns sums of residual products into `cross`
    """

    cross: Floats
    pairs: Floats
    counts: Floats
    within: Floats
    unit: Floats
    general: Floats
    shares: Floats
    scale: Floats

    def discounted(self, by: float) -> "Association":
        """As if there were fewer people."""
        return replace(
            self, cross=self.cross / by, pairs=self.pairs / by, counts=self.counts / by, scale=self.scale / by
        )

    def of_items(self, items: Ints) -> "Association":
        n_slots = self.unit.shape[1]
        flat = np.ix_(*[(items[:, None] * n_slots + np.arange(n_slots)).ravel()] * 2)
        by_item = {
            name: getattr(self, name)[items] for name in ("counts", "within", "unit", "general", "shares")
        }
        return Association(
            self.cross[flat], self.pairs[np.ix_(items, items)], scale=self.scale[flat], **by_item
        )


@dataclass(frozen=True)
class Residuals:
    """Each is (persons, indicators), and 0 where the item has no answer.

    `drift` is how far the chance moves over one SD of the person's ability posterior.
    """

    residual: Floats
    drift: Floats
    chance: Floats

    def products(self) -> Floats:
        """Residual products summed over people, averaged over each one's posterior."""
        return self.residual.T @ self.residual + self.drift.T @ self.drift


def residuals(answers: Ints, log_curves: Floats, posterior: Floats) -> Residuals:
    curves = _indicator_curves(log_curves).reshape(-1, len(GRID)).T.astype(np.float32)
    centred = GRID - (posterior @ GRID)[:, None]
    tilt = posterior * centred / np.sqrt((posterior * centred**2).sum(axis=1, keepdims=True) + _TINY)
    given = np.repeat(answers >= 0, log_curves.shape[1], axis=1)
    on = answers[:, :, None] == np.arange(log_curves.shape[1], dtype=np.int8)
    on[:, :, 0] = answers > 0
    chance = posterior.astype(np.float32) @ curves * given
    return Residuals(on.reshape(given.shape) - chance, tilt.astype(np.float32) @ curves * given, chance)


def associate(answers: Ints, ability: Ability) -> Association:
    n_items, n_slots, _ = ability.log_curves.shape
    products, variance, third = np.zeros((3, n_items * n_slots, n_items * n_slots), dtype=np.float32)
    pairs, at_level = np.zeros((n_items, n_items)), np.zeros((n_items, len(GRID)))
    # Adding to the large sums costs the same for a short block as for a long one.
    for rows in blocks(len(answers), min(n_items * n_slots, 1000)):
        part = residuals(answers[rows], ability.log_curves, ability.posterior[rows])
        products += part.products()
        spread = part.chance * (1 - part.chance)
        variance += spread.T @ spread
        skew = spread * (1 - 2 * part.chance)
        third += skew.T @ skew
        given = (answers[rows] >= 0).astype(np.float32)
        pairs += given.T @ given
        at_level += given.T @ ability.posterior[rows]
    counts = pairs.diagonal().copy()
    np.fill_diagonal(pairs, 0)
    unit = (variance.diagonal().reshape(n_items, n_slots) / np.maximum(counts, 1)[:, None]) ** 0.25
    # Products of rare choices have a long upper tail. This is Bernstein's correction for it.
    variance += 1e-3
    variance += np.maximum(products, 0) * np.maximum(third, 0) / (3 * variance)
    scale = np.sqrt(per_indicator(pairs.astype(np.float32), n_slots) / variance)
    within, general, shares = _item_moments(ability.log_curves, at_level / np.maximum(counts, 1)[:, None])
    return Association(products * scale, pairs, counts, within, unit, general, shares, scale)


def per_indicator(by_item: Floats, n_slots: int) -> Floats:
    return by_item.repeat(n_slots, axis=0).repeat(n_slots, axis=1)


def design_effect(answers: Ints, ability: Ability, person: Ints) -> float:
    """The variance of residual products with a person's sittings summed, over that with the rows apart."""
    if len(np.unique(person)) == len(person):
        return 1.0
    order = np.argsort(person, kind="stable")
    apart = _overlap(answers, ability, order, order)
    together = apart
    for lag in range(1, min(np.bincount(person).max(), _MOST_SITTINGS)):
        same = person[order[lag:]] == person[order[:-lag]]
        together += 2 * _overlap(answers, ability, order[lag:][same], order[:-lag][same])
    return max(1.0, float(together / (apart + _TINY)))


def _overlap(answers: Ints, ability: Ability, first: Ints, second: Ints) -> float:
    """Inner products of two rows' matrices of between-item residual products, summed over pairs of rows."""
    n_items, n_slots, _ = ability.log_curves.shape
    total = 0.0
    for part in blocks(len(first), n_items * n_slots):
        one, other = (
            residuals(answers[rows], ability.log_curves, ability.posterior[rows]).residual
            for rows in (first[part], second[part])
        )
        by_item = (one * other).reshape(-1, n_items, n_slots)[:, :, 1:].sum(axis=2, dtype=float)
        total += (by_item.sum(axis=1) ** 2).sum() - (by_item**2).sum()
    return total


def _indicator_curves(log_curves: Floats) -> Floats:
    curves = np.exp(log_curves)
    curves[:, 0] = 1 - curves[:, 0]
    return np.where(curves < 1e-12, 0, curves)  # denormal numbers would slow every product


def _item_moments(log_curves: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    curves, n_slots = np.exp(log_curves), log_curves.shape[1]
    weighted = curves * weights[:, None]
    covariance = weighted.sum(axis=2)[:, :, None] * np.eye(n_slots) - weighted @ curves.transpose(0, 2, 1)
    sign = np.r_[-1, np.ones(n_slots - 1)]
    sds = np.sqrt(np.einsum("icc->ic", covariance).clip(0) + _TINY)
    within = covariance * np.outer(sign, sign) / (sds[:, :, None] * sds[:, None])
    slopes = np.gradient(log_curves - log_curves[:, :1], GRID, axis=2)
    general = (slopes * weighted).sum(axis=2) / (weighted.sum(axis=2) + _TINY) * sds
    return within, general[:, :, None], (_indicator_curves(log_curves) * weights[:, None]).sum(axis=2)
