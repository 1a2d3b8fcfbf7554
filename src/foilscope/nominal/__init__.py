"""MNCM-Bayes: the multidimensional nominal categories model of Segado et al. (2025)."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.nominal import newton
from foilscope.nominal.crowd import assemble
from foilscope.nominal.held_out import cross_validate
from foilscope.nominal.identification import identify, prune
from foilscope.nominal.layout import Layout
from foilscope.nominal.posterior import Estimate, Posterior
from foilscope.nominal.result import Nominal
from foilscope.nominal.start import Start, starting_values
from foilscope.nominal.symmetric import triangle
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

__all__ = ["Nominal", "fit_nominal"]

ENGINES = ("newton", "svi")
DEFAULT_ALLOWANCES = (12, 24, 48)
MAX_FOLDS = 20
# Entries in all items' posterior covariances, of which a fit holds several copies.
MAX_COVARIANCE_ENTRIES = 100_000_000


def fit_nominal(
    responses: Responses,
    max_dims: int | None = None,
    engine: str = "newton",
    seed: int = 0,
    *,
    folds: int = 0,
    max_steps: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Nominal:
    """Fit a slope vector and an intercept to every option; the fit chooses the number of dimensions.

    `max_dims` caps them. Left out, 12 are allowed, and twice as many whenever all stay alive.
    `engine="svi"` is the paper's recipe. `max_steps` cuts either engine short.
    `folds` of 2 or more also cross-validates every number of dimensions, into the result's `held_out`.
    `scheduler` is the address of a Dask cluster over which to spread the people.
    """
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine}. Choose from {listing(ENGINES)}.")
    if (max_dims is not None and max_dims < 1) or (max_steps is not None and max_steps < 1):
        raise InputError("max_dims and max_steps must be at least 1.")
    check_folds(folds, responses)
    if scheduler and engine == "svi":
        raise InputError("Only the newton engine spreads over a cluster.")
    run: Callable[..., Estimate]
    run = partial(_by_sweeps, scheduler=scheduler) if engine == "newton" else partial(_recipe(), seed=seed)
    answered = responses.answered
    layout = Layout.of(
        responses.n_options, np.array([n.sum() for n in responses.counts]) / max(answered.sum(), 1)
    )
    if answered.sum() < 2 or not layout.n_rows:
        raise InputError(
            "The nominal model needs answers from two people or more, and an item with two options."
        )
    codes = responses.codes if answered.all() else responses.codes[answered]

    possible = min(layout.n_free, len(codes) - 1)
    for allowed in _allowances(layout, max_dims, possible):
        start = starting_values(codes, layout, allowed, np.random.default_rng(seed))
        estimate = run(codes, layout, start, max_steps=max_steps, progress=progress)
        posterior = prune(identify(estimate.posterior))
        if posterior.n_dims < allowed or not estimate.converged:
            break

    notes = _notes(responses, estimate, crowded=posterior.n_dims == allowed < possible)
    estimate = replace(estimate, posterior=_with_silent_persons(posterior, answered))
    fitted = Nominal.principal(responses, estimate, engine, notes)
    if not folds:
        return fitted

    def refit(training: Responses, dims: int) -> Nominal:
        return fit_nominal(training, dims, engine, seed, max_steps=max_steps, scheduler=scheduler)

    # One dimension more than was kept shows that the gains have ended.
    most_dims = min(fitted.n_dims + 1, allowed)
    return replace(fitted, held_out=cross_validate(responses, refit, most_dims, folds, seed, progress))


def check_folds(folds: int, responses: Responses) -> None:
    if folds == 0:
        return
    most = min(MAX_FOLDS, responses.persons[responses.answered].nunique() // 2)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        raise InputError(f"`folds` must be 0, or a whole number from 2 to {most}, not {folds!r}.")


def _allowances(layout: Layout, max_dims: int | None, possible: int) -> list[int]:
    wanted = sorted({min(dims, possible) for dims in ([max_dims] if max_dims else DEFAULT_ALLOWANCES)})
    most = int(np.sqrt(MAX_COVARIANCE_ENTRIES / (layout.n_options**2).sum())) - 1
    if most < 1 or (max_dims and wanted[0] > most):
        raise InputError(f"With this many items and options the nominal model's limit is {most} dimensions.")
    return sorted({min(dims, most) for dims in wanted})


def _by_sweeps(codes: Ints, layout: Layout, start: Start, *, scheduler: str | None, **rest: Any) -> Estimate:
    with assemble(codes, layout, start.abilities, scheduler) as crowd:
        return newton.fit(crowd, start.weights, **rest)


def _recipe() -> Callable[..., Estimate]:
    try:
        from foilscope.nominal import svi
    except ModuleNotFoundError as error:
        raise InputError(
            'The svi engine needs NumPyro. In the foilscope folder run: pip install ".[svi]"'
        ) from error
    return svi.fit


def _notes(responses: Responses, estimate: Estimate, *, crowded: bool) -> tuple[Note, ...]:
    notes = []
    if not estimate.converged:
        message = f"The nominal model had not converged after {estimate.history.index[-1]:,} steps."
        notes.append(Note("not_converged", f"{message} Do not rely on its dimensions."))
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif crowded:
        notes.append(Note("dimension_limit", "Every allowed dimension stayed alive, so there may be more."))
    if unseen := [
        name for name, n in zip(responses.item_names, responses.counts, strict=True) if not n.any()
    ]:
        notes.append(
            Note("unanswered_items", f"Nobody answered {listing(unseen)}; the slopes there are zero.")
        )
    return tuple(notes)


def _with_silent_persons(posterior: Posterior, answered: Mask) -> Posterior:
    """People with no answers took no part in the fit, and keep the prior."""
    if answered.all():
        return posterior
    abilities = np.zeros((len(answered), posterior.n_dims))
    abilities[answered] = posterior.abilities
    back = np.linalg.pinv(posterior.basis)
    prior = (back.T @ back)[triangle(len(posterior.basis))].astype(np.float32)
    covariances = np.repeat(prior[:, None], len(answered), axis=1)
    covariances[:, answered] = posterior.packed_covariances
    return replace(posterior, abilities=abilities, packed_covariances=covariances)
