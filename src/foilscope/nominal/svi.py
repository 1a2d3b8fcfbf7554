"""The paper's engine: mean-field stochastic variational inference (SVI) on NumPyro (Segado et al., 2025).

Every slope, intercept and ability has a normal of its own. Adam climbs a one-draw estimate of the variational
bound, at the rate 0.05 (1 + cos(pi step / 30,000)) / 2.

Options are here in *grouped order*: for each group of items with equally many options, the first options of
all its items, then the second options, and so on. A group's tendencies then reshape to (options, items,
persons) without a copy.
"""

from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from numpyro.infer import SVI, TraceMeanField_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.svi import SVIState

from foilscope.arrays import Codes, Floats, Indices
from foilscope.core.layout import Layout
from foilscope.nominal import matrices
from foilscope.nominal.items import HYPERPRIOR_SCALE
from foilscope.nominal.posterior import Estimate, Normals, Posterior
from foilscope.nominal.start import Start, one_hot
from foilscope.progress import Progress

# The paper's number of steps.
STEPS = 30_000
# The paper's first learning rate.
_LEARNING_RATE = 0.05
# The paper's first standard deviation for every normal.
_INITIAL_SD = 0.1
# The steps run in this many compiled chunks, each of which gives a row of the history.
_CHUNKS = 100
# A run has converged if its last tenth moved the bound by fewer nats an answer than this. One that was cut
# short is still climbing by far more.
_SETTLED_NATS_AN_ANSWER = 2e-3


def fit(
    codes: Codes, layout: Layout, start: Start, *, max_steps: int | None, seed: int, progress: Progress
) -> Estimate:
    """Run the paper's schedule of steps. It has no stopping rule, so convergence is judged afterwards.

    codes      (persons, items) the answers; a negative code is no answer
    layout     the options of those items
    start      the first means of the normals
    max_steps  where to cut the schedule of `STEPS` short, or None
    seed       for the draws
    progress   is told of each hundredth of the schedule
    """
    order = np.concatenate([group.rows.T.ravel() for group in layout.groups])
    chosen = jnp.asarray(one_hot(codes, layout)[order])
    model = _model(codes, layout, n_dims=start.abilities.shape[1])
    initial_values = _initial_values(start.weights[order], start.abilities)
    guide = AutoNormal(model, init_loc_fn=init_to_value(values=initial_values), init_scale=_INITIAL_SD)
    svi = SVI(model, guide, numpyro.optim.Adam(_learning_rate), TraceMeanField_ELBO())
    state = jax.jit(svi.init)(jax.random.PRNGKey(seed), chosen)

    n_steps = max_steps or STEPS
    chunk = min(n_steps, STEPS // _CHUNKS)

    @jax.jit
    def run_chunk(state: SVIState, chosen: Array) -> tuple[SVIState, Array]:
        return jax.lax.scan(lambda current, _: svi.update(current, chosen), state, length=chunk)

    steps = pd.Index(np.arange(chunk, n_steps + 1, chunk), name="step")
    bounds = []
    for done in steps:
        state, losses = run_chunk(state, chosen)
        bounds.append(-float(losses.mean()))
        progress("Nominal model (SVI)", done, n_steps)

    tolerance = _SETTLED_NATS_AN_ANSWER * (codes >= 0).sum()
    last_tenth = _CHUNKS // 10
    converged = n_steps >= STEPS and abs(bounds[-1] - bounds[-last_tenth]) < tolerance
    posterior = _posterior(svi.get_params(state), layout, order)
    return Estimate(posterior, bool(converged), pd.DataFrame({"bound": bounds}, steps))


def _learning_rate(step: Array) -> Array:
    return _LEARNING_RATE * (1 + jnp.cos(jnp.pi * step / STEPS)) / 2


def _model(codes: Codes, layout: Layout, n_dims: int) -> Callable[[Array], None]:
    """Return the NumPyro model. It takes the one-hot answers (options, persons), in grouped order."""
    log_likelihood = _log_likelihood_function(codes, layout)

    def sample(name: str, distribution: dist.Distribution, *shape: int) -> Array:
        return numpyro.sample(name, distribution.expand(shape).to_event(len(shape)))

    def model(chosen: Array) -> None:
        alpha = sample("alpha", dist.HalfCauchy(HYPERPRIOR_SCALE), n_dims)
        beta = sample("beta", dist.HalfCauchy(HYPERPRIOR_SCALE))
        slopes = sample("slopes", dist.Normal(0, alpha), layout.n_rows, n_dims)
        intercepts = sample("intercepts", dist.Normal(0, beta), layout.n_rows)
        abilities = sample("abilities", dist.Normal(), n_dims, len(codes))
        tendencies = slopes @ abilities + intercepts[:, None]
        numpyro.factor("answers", log_likelihood(tendencies, chosen))

    return model


def _log_likelihood_function(codes: Codes, layout: Layout) -> Callable[[Array, Array], Array]:
    """Return the log-likelihood as a function of the tendencies t and the answers y, both (options, persons).

    It is the sum over answers of y . t - log sum_c exp(t_c), and its gradient in t is y - softmax(t). With
    that gradient written out and the exponentials computed once, a step is several times faster.
    """
    n_persons = len(codes)
    answered = [jnp.asarray(codes[:, group.items].T >= 0, dtype=jnp.float32) for group in layout.groups]

    def value_and_gradient(tendencies: Array, chosen: Array) -> tuple[Array, Array]:
        total = jnp.vdot(chosen, tendencies)
        residuals = []
        start = 0
        for group, group_answered in zip(layout.groups, answered, strict=True):
            rows = slice(start, start + group.rows.size)
            start = rows.stop
            options = tendencies[rows].reshape(*group.rows.T.shape, n_persons)
            top = reduce(jnp.maximum, list(options))
            exponentials = jax.lax.optimization_barrier(jnp.exp(options - top))
            normaliser = reduce(jnp.add, list(exponentials))
            total -= jnp.vdot(group_answered, top + jnp.log(normaliser))
            chances = exponentials * (group_answered / normaliser)
            residuals.append(chosen[rows] - chances.reshape(-1, n_persons))
        return total, jnp.concatenate(residuals)

    @jax.custom_vjp
    def log_likelihood(tendencies: Array, chosen: Array) -> Array:
        return value_and_gradient(tendencies, chosen)[0]

    log_likelihood.defvjp(value_and_gradient, lambda gradient, cotangent: (cotangent * gradient, None))
    return log_likelihood


def _initial_values(weights: Floats, abilities: Floats) -> dict[str, Array]:
    """Return the start under the model's names. The small additions keep the priors' scales positive."""
    slopes = weights[:, :-1]
    intercepts = weights[:, -1]
    values = {
        "alpha": slopes.std(axis=0) + 1e-3,
        "beta": intercepts.std() + 1e-3,
        "slopes": slopes,
        "intercepts": intercepts,
        "abilities": abilities.T,
    }
    return {name: jnp.asarray(value, dtype=jnp.float32) for name, value in values.items()}


def _posterior(params: dict[str, Array], layout: Layout, order: Indices) -> Posterior:
    """Return the fitted normals, with the options put back from the grouped `order` into the layout's."""
    layout_order = np.argsort(order)
    means = np.column_stack([params["slopes_auto_loc"], params["intercepts_auto_loc"]])
    sds = np.column_stack([params["slopes_auto_scale"], params["intercepts_auto_scale"]])
    weights = means.astype(float)[layout_order]
    variances = sds.astype(float)[layout_order] ** 2
    covariances = variances[:, :, None] * np.eye(weights.shape[1])

    abilities = np.array(params["abilities_auto_loc"], dtype=np.float32)
    n_dims, n_persons = abilities.shape
    ability_covariances = np.zeros((matrices.n_packed(n_dims), n_persons), dtype=np.float32)
    diagonal = matrices.positions(n_dims).diagonal()
    ability_covariances[diagonal] = np.asarray(params["abilities_auto_scale"]) ** 2
    return Posterior.from_normals(layout, weights, covariances, Normals(abilities, ability_covariances))
