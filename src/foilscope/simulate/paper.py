"""The simulation design of Segado et al. (2025), and its measure of how well a fit recovers the truth.

Answers follow the multidimensional nominal model, P(option c) = softmax over c of (a_c . theta + b_c). A fit
comes in a basis of its own, so the true slopes are turned into that basis before they are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats, Indices
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Item, Responses

SIMULATED = Note("simulated", "These answers are simulated.")


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated answers with the identified parameters behind them, labelled as in a fit.

    responses   the answers
    slopes      a row for each item and option, and a column for each dimension
    intercepts  by item and option
    abilities   a row for each person, and a column for each dimension
    """

    responses: Responses
    slopes: pd.DataFrame
    intercepts: pd.Series
    abilities: pd.DataFrame


def nominal(
    n_persons: int,
    *,
    n_dims: int = 9,
    gamma: float = 0.8,
    n_items: int = 30,
    n_options: int = 5,
    intercept_sd: float = 1.5,
    seed: int = 0,
) -> Simulation:
    """Draw simulated answers from the multidimensional nominal model.

    The true parameters meet the model's constraints exactly. An item's key is its option with the steepest
    slope on the first dimension.

    n_persons     the number of people
    n_dims        the number of true dimensions
    gamma         dimension d has slopes with a standard deviation of gamma ** (d - 1)
    n_items       the number of items
    n_options     the options of each item
    intercept_sd  the standard deviation of the intercepts
    seed          for all draws
    """
    highest_rank = min(n_persons - 1, n_items * (n_options - 1))
    if n_options < 2 or not 1 <= n_dims <= highest_rank:
        raise InputError("A simulation needs two options or more, and fewer dimensions than people or foils.")
    rng = np.random.default_rng(seed)
    slopes = _standardised_draws((n_items, n_options, n_dims), rng) * gamma ** np.arange(n_dims)
    intercepts = _standardised_draws((n_items, n_options, 1), rng)[:, 0] * intercept_sd
    abilities = _standardised_draws((1, n_persons, n_dims), rng)

    keys = slopes[:, 0].reshape(n_items, n_options).argmax(axis=1)
    responses = draw_responses(lettered_items(keys, n_options), slopes, intercepts, abilities, rng)
    dims = [f"dim{d + 1}" for d in range(n_dims)]
    return Simulation(
        responses=responses,
        slopes=pd.DataFrame(slopes, responses.option_index, dims),
        intercepts=pd.Series(intercepts, responses.option_index, name="intercept"),
        abilities=pd.DataFrame(abilities, responses.persons, dims),
    )


def _standardised_draws(shape: tuple[int, int, int], rng: np.random.Generator) -> Floats:
    """Draw normals of the `shape` (sets, rows, columns), and return them as (sets * rows, columns).

    They are centred within each set. The matrix U diag(s) V' then becomes U V', scaled, which is the nearest
    one whose columns are orthogonal and have a mean square of one.
    """
    draws = rng.standard_normal(shape)
    draws -= draws.mean(axis=1, keepdims=True)
    left, _, right = np.linalg.svd(draws.reshape(-1, shape[2]), full_matrices=False)
    return left @ right * np.sqrt(len(left))


def draw_responses(
    items: Sequence[Item], slopes: Floats, intercepts: Floats, abilities: Floats, rng: np.random.Generator
) -> Responses:
    """Draw simulated answers under the nominal model with these parameters.

    items       the items, with their options and keys
    slopes      (all options, dims) item after item
    intercepts  (all options,)
    abilities   (persons, dims)
    rng         for the choices
    """
    codes = np.empty((len(abilities), len(items)), dtype=np.int8)
    start = 0
    for column, item in enumerate(items):
        rows = slice(start, start + len(item.options))
        codes[:, column] = draw_choices(abilities @ slopes[rows].T + intercepts[rows], rng)
        start = rows.stop
    return replace(Responses.from_codes(codes, items), notes=(SIMULATED,))


def draw_choices(tendencies: Floats, rng: np.random.Generator) -> Indices:
    """Draw an option for each row of `tendencies` (..., options), with the chances softmax(tendencies).

    The option whose tendency plus Gumbel noise is largest has exactly those chances.
    """
    return (tendencies + rng.gumbel(size=tendencies.shape)).argmax(axis=-1)


def lettered_items(keys: Indices, n_options: int) -> list[Item]:
    """Return items Q1, Q2, ... with these `keys` (items,), and `n_options` named A, B, ... or 1, 2, ...."""
    if n_options <= len(ascii_uppercase):
        labels = tuple(ascii_uppercase[:n_options])
    else:
        labels = tuple(str(number) for number in range(1, n_options + 1))
    return [Item(f"Q{number}", labels, (labels[key],)) for number, key in enumerate(keys, 1)]


class Parameters(Protocol):
    """A simulation or an unrotated fit."""

    @property
    def slopes(self) -> pd.DataFrame:
        """Options by dimensions."""

    @property
    def abilities(self) -> pd.DataFrame:
        """Persons by dimensions."""


def recovery(truth: Parameters, fit: Parameters) -> pd.DataFrame:
    """Compare the slopes of an unrotated `fit` with those of the simulation `truth`.

    The result has a row for each fitted dimension, and these columns:

    r_squared  the squared correlation of the estimated with the true slopes
    slope      the regression slope of estimate on truth, which is under one where the fit shrinks
    """
    aligned = align(truth, fit)
    estimate = fit.slopes.loc[aligned.index]
    slope = (aligned * estimate).sum() / (aligned**2).sum()
    return pd.DataFrame({"r_squared": r_squared(aligned, estimate), "slope": slope})


def align(truth: Parameters, fit: Parameters) -> pd.DataFrame:
    """Return the slopes of `truth` in the basis of `fit`, by the turn that best matches their abilities."""
    turn = procrustes(truth.abilities, fit.abilities)
    return pd.DataFrame(truth.slopes.to_numpy() @ turn, truth.slopes.index, fit.slopes.columns)


def procrustes(source: ArrayLike, target: ArrayLike) -> Floats:
    """Return the orthogonal Q that minimises ||source Q - target||.

    It is U V', where source' target = U S V'. SciPy's `orthogonal_procrustes` would need equal widths.

    source  (rows, columns) the matrix to turn
    target  (rows, other columns). The narrower of the two counts as padded with zeros.
    """
    left, _, right = np.linalg.svd(np.asarray(source).T @ np.asarray(target), full_matrices=False)
    return left @ right


def r_squared(truth: ArrayLike, estimate: ArrayLike) -> Floats:
    """Return the squared correlation of each column of `truth` with the same column of `estimate`."""
    x = np.asarray(truth)
    y = np.asarray(estimate)
    x = x - x.mean(axis=0)
    y = y - y.mean(axis=0)
    return (x * y).sum(axis=0) ** 2 / ((x * x).sum(axis=0) * (y * y).sum(axis=0))
