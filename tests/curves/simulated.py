"""Simulated tests with known curves over a standard normal theta, written without the package's models."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri, softmax

from foilscope.responses import Item, Missing, Responses

THETA = np.linspace(-6, 6, 1201)
SHAPES = ("lines", "guessing", "bumps", "skewed", "ratings")


@dataclass(frozen=True)
class Truth:
    """`table` is (items, options, THETA). Option A is right, or the options are a rating scale."""

    table: np.ndarray
    scale: bool = False

    def at(self, theta):
        return self.table[:, :, np.searchsorted(THETA, np.clip(theta, -6, 6) - 0.005)]

    def scope(self, low, high):
        """Arc length in M-bits between two shares of the population."""
        inside = np.abs(THETA - ndtri([low, high]).mean()) <= np.ptp(ndtri([low, high])) / 2
        surprisals = -np.log(self.table[:, :, inside]) / np.log(self.table.shape[1])
        return np.sqrt((np.diff(surprisals) ** 2).sum(axis=(0, 1))).sum()

    def draw(self, n_persons, seed):
        """Responses, and the people's true theta."""
        rng = np.random.default_rng([seed, 1])
        theta = rng.normal(size=n_persons)
        n_items, n_options, _ = self.table.shape
        codes = (self.at(theta).cumsum(axis=1)[:, :-1] < rng.random((n_items, 1, n_persons))).sum(axis=1)
        options = tuple("ABCDEFGHIJ"[:n_options])
        scoring = {"weights": tuple(range(1, n_options + 1))} if self.scale else {"key": ("A",)}
        items = [Item(f"Q{number + 1}", options, **scoring) for number in range(n_items)]
        return Responses.from_codes(codes.T, items, scale=self.scale), theta


def truth(shape, seed, n_items=30, n_options=4):
    """
    lines     Bock's model
    guessing  a three-parameter logistic key, with Bock's model among the distractors
    bumps     lines plus a smooth wave in every logit
    skewed    lines in a skewed ability
    ratings   Samejima's graded model
    credit    Muraki's partial credit model, a rating scale with straight logits
    """
    rng = np.random.default_rng([seed, 0])
    per_item, per_option = (n_items, 1, 1), (n_items, n_options, 1)
    steepness = rng.uniform(0.7, 1.8, per_item)
    if shape in ("ratings", "credit"):
        cuts = np.linspace(-1.3, 1.3, n_options - 1)[:, None] + rng.normal(0, 0.5, per_item)
        if shape == "credit":
            logits = np.pad((steepness * (THETA - cuts)).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
            return Truth(softmax(logits, axis=1), scale=True)
        above = np.pad(expit(1.3 * steepness * (THETA - cuts)), ((0, 0), (1, 1), (0, 0)))
        above[:, 0] = 1
        return Truth(-np.diff(above, axis=1), scale=True)
    ability = (np.exp(0.3 * THETA) - 1) / 0.3 if shape == "skewed" else THETA
    logits = rng.normal(-1.2, 0.6, per_option) + rng.normal(0, 0.5, per_item)
    logits = logits - steepness * rng.uniform(0.6, 1.3, per_option) * ability
    logits[:, 0] = 0
    if shape == "bumps":
        waves = np.sin(2 * np.pi * (rng.uniform(0.5, 1.3, per_option) * ndtr(THETA) + rng.random(per_option)))
        logits += rng.normal(0, 0.45, per_option) * waves
    if shape == "guessing":
        floor = rng.uniform(0.1, 0.3, per_item)
        right = floor + (1 - floor) * expit(1.3 * steepness * (THETA - rng.normal(0.2, 0.8, per_item)))
        return Truth(np.concatenate([right, (1 - right) * softmax(logits[:, 1:], axis=1)], axis=1))
    return Truth(softmax(logits, axis=1))


def band_coverage(curves, true):
    """The share of true probabilities inside the 95% bands, at the percentiles 5, 15, ..., 95."""
    theta = ndtri(np.arange(5, 100, 10) / 100)
    index = curves.model.index_at(theta)
    bands = [curves.bands(item, index) for item in curves.responses.item_names]
    return np.mean(
        [
            (b["low"] <= p.ravel()) & (p.ravel() <= b["high"])
            for b, p in zip(bands, true.at(theta), strict=True)
        ]
    )


def columns(responses, places):
    return replace(
        responses, codes=responses.codes[:, places], items=tuple(responses.items[p] for p in places)
    )


def cohort(true, n_persons, mean, seed, drifts=None):
    """People of that mean and a standard deviation of 1. `drifts` makes items, by place, that much harder."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(mean, 1, n_persons)
    chances = true.at(theta)
    for place, drift in (drifts or {}).items():
        chances[place] = true.at(theta - drift)[place]
    codes = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1, n_persons))).sum(axis=1)
    return Responses.from_codes(codes.T, true.draw(1, 0)[0].items, scale=true.scale)


def two_forms(first, second, n_shared):
    """The first cohort's answers to the early items, the second's to the late ones, both pooled, and all."""
    length = (first.n_items + n_shared) // 2
    whole = Responses.from_codes(np.vstack([first.codes, second.codes]), first.items, scale=first.scale)
    whole = replace(
        whole, people=pd.DataFrame({"cohort": ["1"] * first.n_persons + ["2"] * second.n_persons})
    )
    codes = whole.codes.copy()
    codes[: first.n_persons, length:] = codes[first.n_persons :, :-length] = Missing.NOT_SHOWN
    early, late = range(length), range(first.n_items - length, first.n_items)
    return columns(first, early), columns(second, late), replace(whole, codes=codes), whole


def with_omitters(n_persons, seed):
    """Three people in ten, of any ability, leave blank most of what they would get wrong."""
    responses, theta = truth("lines", seed).draw(n_persons, seed)
    rng = np.random.default_rng([seed, 2])
    skips = (rng.random((n_persons, 1)) < 0.3) & (rng.random(responses.codes.shape) < 0.8)
    responses.codes[skips & (responses.codes > 0)] = Missing.BLANK
    return responses, theta


def with_a_rule(n_persons, seed, n_items=12):
    """A quarter of the people, of any ability, mostly choose C on the first `n_items` of 30."""
    responses, theta = truth("guessing", seed).draw(n_persons, seed)
    rng = np.random.default_rng([seed, 2])
    follows = (rng.random((n_persons, 1)) < 0.25) & (rng.random((n_persons, n_items)) < 0.85)
    responses.codes[:, :n_items][follows] = 2
    return responses, theta


def adaptive(n_persons, seed, n_items=60, length=15):
    """Each person sees the `length` items whose difficulty suits a rough first guess of their ability."""
    rng = np.random.default_rng([seed, 3])
    theta, difficulty = rng.normal(size=n_persons), np.linspace(-2.5, 2.5, n_items)
    is_right = rng.random((n_persons, n_items)) < expit(1.3 * (theta[:, None] - difficulty))
    codes = np.where(is_right, 0, rng.integers(1, 4, is_right.shape))
    guesses = theta + rng.normal(0, 0.3, n_persons)
    suitability = np.abs(guesses[:, None] - difficulty + rng.normal(0, 0.2, codes.shape))
    codes[suitability.argsort(axis=1).argsort(axis=1) >= length] = Missing.NOT_SHOWN
    items = [Item(f"Q{number + 1}", tuple("ABCD"), ("A",)) for number in range(n_items)]
    return Responses.from_codes(codes, items), theta


def kinds(curves):
    return [note.kind for note in curves.notes]
