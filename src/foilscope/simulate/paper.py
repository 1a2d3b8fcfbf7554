"""The simulation design of Segado et al. (2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.responses import Item, Responses

SIMULATED = Note("simulated", "These answers are simulated.")


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated answers with the identified parameters behind them, labelled as in a fit."""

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

    Args:
        n_persons: The number of people.
        n_dims: The number of true dimensions.
        gamma: Dimension d has slopes with a standard deviation of gamma ** (d - 1).
        n_items: The number of items.
        n_options: The options of each item.
        intercept_sd: The standard deviation of the intercepts.
        seed: For all draws.
    """
    if n_options < 2 or not 1 <= n_dims <= min(n_persons - 1, n_items * (n_options - 1)):
        raise InputError("A simulation needs two options or more, and fewer dimensions than people or foils.")
    rng = np.random.default_rng(seed)
    slopes = _whiten(_centred_normal(rng, n_items, n_options, n_dims)) * gamma ** np.arange(n_dims)
    intercepts = _whiten(_centred_normal(rng, n_items, n_options, 1))[:, 0] * intercept_sd
    abilities = _whiten(_centred_normal(rng, 1, n_persons, n_dims))

    labels = tuple(chr(ord("A") + c) if n_options <= 26 else str(c + 1) for c in range(n_options))
    keys = slopes[:, 0].reshape(n_items, n_options).argmax(axis=1)
    items = [Item(f"Q{i + 1}", labels, (labels[key],)) for i, key in enumerate(keys)]
    responses = draw_responses(items, slopes, intercepts, abilities, rng)
    dims = [f"dim{d + 1}" for d in range(n_dims)]
    return Simulation(
        responses,
        pd.DataFrame(slopes, responses.option_index, dims),
        pd.Series(intercepts, responses.option_index, name="intercept"),
        pd.DataFrame(abilities, responses.persons, dims),
    )


def draw_responses(
    items: Sequence[Item], slopes: Floats, intercepts: Floats, abilities: Floats, rng: np.random.Generator
) -> Responses:
    """Simulated answers under the nominal model: the option whose tendency plus Gumbel noise is largest.

    Args:
        items: The items, with their options and keys.
        slopes: (all options, dims), item after item.
        intercepts: (all options,)
        abilities: (persons, dims)
        rng: For the noise.
    """
    codes = np.empty((len(abilities), len(items)), dtype=np.int8)
    start = 0
    for column, item in enumerate(items):
        rows = slice(start, start := start + len(item.options))
        tendencies = abilities @ slopes[rows].T + intercepts[rows]
        codes[:, column] = (tendencies + rng.gumbel(size=tendencies.shape)).argmax(axis=1)
    drawn = Responses.from_codes(codes, items)
    return Responses(drawn.codes, drawn.items, drawn.persons, notes=(SIMULATED,))


def _centred_normal(rng: np.random.Generator, n_sets: int, size: int, n_columns: int) -> Floats:
    """(n_sets * size, n_columns): normal draws that sum to zero within each set of rows."""
    draws = rng.standard_normal((n_sets, size, n_columns))
    return (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, n_columns)


def _whiten(matrix: Floats) -> Floats:
    """The nearest matrix whose columns are orthogonal and have a mean square of one."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right * np.sqrt(len(matrix))
