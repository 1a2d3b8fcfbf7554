"""MNCM-Bayes: the multidimensional nominal categories model of Segado et al. (2025).

    P(person s chooses option c of item i) = softmax over c of (a[i, c] . theta[s] + b[i, c]),
    theta[s] ~ N(0, I),       a[i, c, d] ~ N(0, alpha[d]^2),       b[i, c] ~ N(0, beta^2).

The slopes a and the intercept b of an option are together called its weights. Each alpha[d] is estimated, so
a dimension that the answers do not support shrinks to nothing. `newton` is the default engine and `svi` the
paper's. Both begin at `start` and give a `posterior`, which `result` labels and rotates.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from foilscope.arrays import Ints
from foilscope.core.layout import Layout
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.nominal import large, newton
from foilscope.nominal.held_out import cross_validate
from foilscope.nominal.persons import workers_at
from foilscope.nominal.posterior import Estimate
from foilscope.nominal.result import Nominal, modelled_codes
from foilscope.nominal.start import starting_values
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

__all__ = ["Nominal", "fit_nominal"]

ENGINES = ("newton", "svi")
# The paper allows 12 dimensions. If all stay alive, the fit is repeated with the next allowance.
DEFAULT_ALLOWANCES = (12, 24, 48)
MAX_FOLDS = 20
# Entries in all options' posterior covariances, of which a fit holds several copies.
MAX_COVARIANCE_ENTRIES = 20_000_000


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

    Args:
        responses: The answers. Blanks are left out of the likelihood, and no key is needed.
        max_dims: The most dimensions. Left out, 12 are allowed, and twice as many whenever all stay alive.
        engine: "newton", or "svi" for the paper's recipe, which is far slower and needs NumPyro.
        seed: For the recipe's draws, the folds, and the start of tests with very many options.
        folds: With 2 or more, every number of dimensions is cross-validated, into the result's `held_out`.
        max_steps: Cuts either engine short.
        scheduler: The address of a Dask cluster over which to spread the people.
        progress: Is called with the stage, the steps done, and their total if that is known.

    Returns:
        The posterior in its principal basis. Its `rotate` turns it to simple structure.
    """
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine}. Choose from {listing(ENGINES)}.")
    if (max_dims is not None and max_dims < 1) or (max_steps is not None and max_steps < 1):
        raise InputError("max_dims and max_steps must be at least 1.")
    check_folds(folds, responses)
    if scheduler and engine == "svi":
        raise InputError("Only the newton engine spreads over a cluster.")

    layout = Layout(tuple(item for item in responses.items if item.options), blank_option=False)
    answered = responses.answered
    if answered.sum() < 2 or not layout.items or not layout.n_free:
        raise InputError(
            "The nominal model needs answers from two people or more, and an item with two options."
        )
    codes = modelled_codes(responses)
    if not answered.all():
        codes = codes[answered]
    possible = min(layout.n_free, len(codes) - 1)
    allowances = _allowances(layout, max_dims, possible)

    if engine == "svi":
        run = partial(_recipe(), seed=seed, max_steps=max_steps, progress=progress)
        estimate, allowed = _with_enough_dimensions(run, codes, layout, allowances, seed)
    else:
        n_answers = np.array([counts.sum() for counts in responses.counts if len(counts)])
        sample = large.sample_of(codes, n_answers, layout)
        with workers_at(scheduler) as workers:
            run = partial(newton.fit, workers=workers, max_steps=max_steps, progress=progress)
            estimate, allowed = _with_enough_dimensions(run, sample, layout, allowances, seed)
            if sample is not codes:
                everyone = large.extend(codes, n_answers, sample, estimate.posterior, workers, progress)
                estimate = replace(estimate, posterior=everyone)

    notes = _notes(responses, estimate, at_limit=estimate.posterior.n_dims == allowed < possible)
    estimate = replace(estimate, posterior=estimate.posterior.with_silent_persons(answered))
    fitted = Nominal.principal(responses, estimate, engine, notes)
    if not folds:
        return fitted

    def refit(training: Responses, dims: int) -> Nominal:
        return fit_nominal(training, dims, engine, seed, max_steps=max_steps, scheduler=scheduler)

    # One dimension more than was kept shows that the gains have ended.
    most_dims = min(fitted.n_dims + 1, allowed)
    return replace(fitted, held_out=cross_validate(responses, refit, most_dims, folds, seed, progress))


def check_folds(folds: int, responses: Responses) -> None:
    """Refuse `folds` that would leave a fold with under two of the people in `responses`."""
    if folds == 0:
        return
    most = min(MAX_FOLDS, responses.persons[responses.answered].nunique() // 2)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        raise InputError(f"`folds` must be 0, or a whole number from 2 to {most}, not {folds!r}.")


def _allowances(layout: Layout, max_dims: int | None, possible: int) -> list[int]:
    """The numbers of dimensions to allow in turn, within the `possible` rank and the memory."""
    asked = [max_dims] if max_dims else DEFAULT_ALLOWANCES
    wanted = [min(dims, possible) for dims in asked]
    most = int(np.sqrt(MAX_COVARIANCE_ENTRIES / layout.n_rows)) - 1
    if most < 1 or (max_dims and wanted[0] > most):
        raise InputError(f"With this many items and options the nominal model's limit is {most} dimensions.")
    return sorted({min(dims, most) for dims in wanted})


def _with_enough_dimensions(
    run: Callable[..., Estimate], codes: Ints, layout: Layout, allowances: list[int], seed: int
) -> tuple[Estimate, int]:
    """Fit with each allowance of dimensions until one is not used up. Returns that fit and its allowance."""
    for allowed in allowances:
        start = starting_values(codes, layout, allowed, np.random.default_rng(seed))
        estimate = run(codes, layout, start)
        estimate = replace(estimate, posterior=estimate.posterior.identified())
        if estimate.posterior.n_dims < allowed or not estimate.converged:
            break
    return estimate, allowed


def _recipe() -> Callable[..., Estimate]:
    """The SVI engine, which is imported only on request because JAX is optional and slow to load."""
    try:
        from foilscope.nominal import svi
    except ModuleNotFoundError as error:
        raise InputError(
            'The svi engine needs NumPyro. In the foilscope folder run: pip install ".[svi]"'
        ) from error
    return svi.fit


def _notes(responses: Responses, estimate: Estimate, *, at_limit: bool) -> tuple[Note, ...]:
    notes = []
    if not estimate.converged:
        message = f"The nominal model had not converged after {estimate.history.index[-1]:,} steps."
        notes.append(Note("not_converged", f"{message} Do not rely on its dimensions."))
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif at_limit:
        notes.append(Note("dimension_limit", "Every allowed dimension stayed alive, so there may be more."))
    counted_items = zip(responses.item_names, responses.counts, strict=True)
    unseen = [name for name, counts in counted_items if not counts.any()]
    if unseen:
        notes.append(
            Note("unanswered_items", f"Nobody answered {listing(unseen)}; the slopes there are zero.")
        )
    return tuple(notes)
