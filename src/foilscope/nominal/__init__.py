"""MNCM-Bayes: the multidimensional nominal categories model of Segado et al. (2025).

    P(person s chooses option c of item i) = softmax over c of (a[i, c] . theta[s] + b[i, c]),
    theta[s] ~ N(0, I),       a[i, c, d] ~ N(0, alpha[d]^2),       b[i, c] ~ N(0, beta^2).

The slopes a and the intercept b of an option are together called its weights. Each alpha[d] is estimated, so
a dimension that the answers do not support shrinks to nothing. One that does not is said to stay *alive*. An
*engine* is a way of finding the posterior, and a *sweep* is one iteration of the default engine.

start        the first weights and abilities, for either engine
newton       the default engine's loop, which is the place to begin reading
persons      its step for the people
items        its step for the items
dimensions   its rule for dropping dimensions
workers      the threads or the cluster on which it runs
matrices     its arithmetic on many small matrices
large        its sample and last pass, for very many people
svi          the paper's engine
posterior    what an engine returns, and the constraints that identify it
result       the posterior under the user's labels, rotated and signed with the help of `orient`
prediction   the scoring of new people, and cross-validation
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from foilscope.arrays import Codes
from foilscope.core.layout import Layout
from foilscope.errors import ConvergenceWarning, InputError
from foilscope.nominal import large, newton
from foilscope.nominal.posterior import Estimate
from foilscope.nominal.prediction import cross_validate
from foilscope.nominal.result import Nominal, modelled_codes
from foilscope.nominal.start import Start, starting_values
from foilscope.nominal.workers import workers_at
from foilscope.notes import Note, listing
from foilscope.progress import Progress, silent
from foilscope.responses import Responses

__all__ = ["ENGINES", "Nominal", "check_folds", "fit_nominal"]

ENGINES = ("newton", "svi")
# The paper allows 12 dimensions. If all stay alive, the fit is repeated with the next allowance.
DEFAULT_ALLOWANCES = (12, 24, 48)
# Every fold repeats the fit for each number of dimensions, and more folds than this add only time.
MAX_FOLDS = 20
# The most entries in all options' posterior covariances. A fit holds several copies of them.
MAX_COVARIANCE_ENTRIES = 20_000_000

# An engine with its settings given: from the answers, their layout and a start to an estimate.
Engine = Callable[[Codes, Layout, Start], Estimate]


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

    Returns the posterior in its principal basis. Its `rotate` turns it to simple structure.

    responses  the answers. Blanks are left out of the likelihood, and no key is needed.
    max_dims   the most dimensions. Left out, 12 are allowed, and twice as many whenever all stay alive.
    engine     "newton", or "svi" for the paper's recipe, which is far slower and needs NumPyro
    seed       for the recipe's draws, the folds, and a start that needs random numbers (see `start`)
    folds      with 2 or more, every number of dimensions is cross-validated, into the result's `held_out`
    max_steps  cuts either engine short
    scheduler  the address of a Dask cluster over which to spread the people
    progress   is called with the stage, the steps done, and their total if that is known
    """
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine}. Choose from {listing(ENGINES)}.")
    if any(limit is not None and limit < 1 for limit in (max_dims, max_steps)):
        raise InputError("max_dims and max_steps must be at least 1.")
    check_folds(folds, responses)
    if scheduler and engine == "svi":
        raise InputError("Only the newton engine spreads over a cluster.")

    layout, codes = _modelled_answers(responses)
    highest_rank = min(layout.n_free, len(codes) - 1)
    allowances = _allowances(layout, max_dims, highest_rank)

    if engine == "svi":
        run = partial(_import_svi(), seed=seed, max_steps=max_steps, progress=progress)
        estimate, allowed = _with_enough_dimensions(run, codes, layout, allowances, seed)
    else:
        n_answers = np.array([counts.sum() for counts in responses.counts if len(counts)])
        sample = large.sample_to_sweep(codes, n_answers, layout)
        with workers_at(scheduler) as workers:
            run = partial(newton.fit, workers=workers, max_steps=max_steps, progress=progress)
            estimate, allowed = _with_enough_dimensions(run, sample, layout, allowances, seed)
            if sample is not codes:
                everyone = large.extend_to_everyone(
                    estimate.posterior,
                    sample=sample,
                    codes=codes,
                    n_answers=n_answers,
                    workers=workers,
                    progress=progress,
                )
                estimate = replace(estimate, posterior=everyone)

    at_limit = estimate.posterior.n_dims == allowed and allowed < highest_rank
    notes = _notes(responses, estimate, at_limit=at_limit)
    estimate = replace(estimate, posterior=estimate.posterior.with_nonrespondents(responses.answered))
    fitted = Nominal.principal(responses, estimate, engine, notes)
    if not folds:
        return fitted

    # One dimension more than was kept shows that the gains have ended.
    most_dims = min(fitted.n_dims + 1, allowed)
    refit = partial(fit_nominal, engine=engine, seed=seed, max_steps=max_steps, scheduler=scheduler)
    table = cross_validate(responses, refit, most_dims=most_dims, folds=folds, seed=seed, progress=progress)
    return replace(fitted, held_out=table)


def check_folds(folds: int, responses: Responses) -> None:
    """Refuse `folds` that would leave a fold with under two of the people in `responses`."""
    if folds == 0:
        return
    n_persons = responses.persons[responses.answered].nunique()
    most = min(MAX_FOLDS, n_persons // 2)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        raise InputError(f"`folds` must be 0, or a whole number from 2 to {most}, not {folds!r}.")


def _modelled_answers(responses: Responses) -> tuple[Layout, Codes]:
    """Return the layout of the items that have options, and the codes of the people who answered any."""
    layout = Layout(tuple(item for item in responses.items if item.options), blank_option=False)
    answered = responses.answered
    if answered.sum() < 2 or not layout.items or not layout.n_free:
        raise InputError(
            "The nominal model needs answers from two people or more, and an item with two options."
        )
    codes = modelled_codes(responses)
    return layout, codes if answered.all() else codes[answered]


def _allowances(layout: Layout, max_dims: int | None, highest_rank: int) -> list[int]:
    """Return the numbers of dimensions to allow in turn, as far as `highest_rank` and the memory permit."""
    asked = [max_dims] if max_dims else DEFAULT_ALLOWANCES
    wanted = [min(dims, highest_rank) for dims in asked]
    most = int(np.sqrt(MAX_COVARIANCE_ENTRIES / layout.n_rows)) - 1
    if most < 1 or (max_dims and wanted[0] > most):
        raise InputError(f"With this many items and options the nominal model's limit is {most} dimensions.")
    return sorted({min(dims, most) for dims in wanted})


def _with_enough_dimensions(
    run: Engine, codes: Codes, layout: Layout, allowances: list[int], seed: int
) -> tuple[Estimate, int]:
    """Fit with each allowance in turn until one is not used up. Return the fit and its allowance."""
    for allowed in allowances:
        start = starting_values(codes, layout, allowed, np.random.default_rng(seed))
        estimate = run(codes, layout, start)
        estimate = replace(estimate, posterior=estimate.posterior.identified())
        if estimate.posterior.n_dims < allowed or not estimate.converged:
            break
    return estimate, allowed


def _import_svi() -> Callable[..., Estimate]:
    """Return the paper's engine. It is imported only on request, since JAX is optional and slow to load."""
    try:
        from foilscope.nominal import svi
    except ModuleNotFoundError as error:
        raise InputError(
            'The svi engine needs NumPyro. In the foilscope folder run: pip install ".[svi]"'
        ) from error
    return svi.fit


def _notes(responses: Responses, estimate: Estimate, *, at_limit: bool) -> tuple[Note, ...]:
    """Return what the user should know of the fit, and warn if it has not converged."""
    notes = []
    if not estimate.converged:
        message = f"The nominal model had not converged after {estimate.history.index[-1]:,} steps."
        notes.append(Note("not_converged", f"{message} Do not rely on its dimensions."))
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif at_limit:
        notes.append(Note("dimension_limit", "Every allowed dimension stayed alive, so there may be more."))

    item_counts = zip(responses.item_names, responses.counts, strict=True)
    unanswered = [name for name, counts in item_counts if not counts.any()]
    if unanswered:
        message = f"Nobody answered {listing(unanswered)}; the slopes there are zero."
        notes.append(Note("unanswered_items", message))
    return tuple(notes)
