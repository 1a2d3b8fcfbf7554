"""The paper's recipe: mean-field stochastic variational inference on NumPyro."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import SVI, TraceMeanField_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.nominal.persons import Normals
from foilscope.nominal.posterior import Estimate, Posterior
from foilscope.nominal.start import Start, one_hot
from foilscope.nominal.symmetric import places
from foilscope.progress import Progress

# The paper's settings: the steps, Adam's first rate, and the guide's first standard deviations.
STEPS = 30_000
_LEARNING_RATE = 0.05
_INITIAL_SCALE = 0.1
# The steps run in this many compiled chunks, each of which gives a row of the history.
_CHUNKS = 100
# Full runs settle to a few thousandths; a run cut short is still climbing by far more.
_SETTLED_NATS_PER_ANSWER = 2e-3


def fit(
    codes: Ints, layout: Layout, start: Start, *, max_steps: int | None, seed: int, progress: Progress
) -> Estimate:
    """Adam under a cosine schedule. The recipe has no stopping rule, so convergence is judged afterwards.

    Args:
        codes: (persons, items) the answers; a negative code is no answer.
        layout: The options of those items.
        start: The first means of the guide.
        max_steps: Where to cut the schedule of `STEPS` short, or None.
        seed: For the guide's draws.
        progress: Is told of each hundredth of the schedule.
    """
    steps = max_steps or STEPS
    # Options in this order reshape to (options, items, persons) for each group of items, without a copy.
    order = np.concatenate([group.rows.T.ravel() for group in layout.groups])
    model = _model(codes, layout, start.abilities.shape[1])
    initial_values = _initial_values(start.weights[order], start.abilities)
    guide = AutoNormal(model, init_loc_fn=init_to_value(values=initial_values), init_scale=_INITIAL_SCALE)
    optimiser = numpyro.optim.Adam(lambda step: _LEARNING_RATE * (1 + jnp.cos(jnp.pi * step / STEPS)) / 2)
    svi = SVI(model, guide, optimiser, TraceMeanField_ELBO())
    chosen = jnp.asarray(one_hot(codes, layout)[order])
    state = jax.jit(svi.init)(jax.random.PRNGKey(seed), chosen)

    chunk = max(1, min(steps, STEPS // _CHUNKS))
    advance = jax.jit(lambda s, data: jax.lax.scan(lambda s, _: svi.update(s, data), s, length=chunk))
    bounds = []
    for done in range(chunk, steps + 1, chunk):
        state, losses = advance(state, chosen)
        bounds.append(-float(losses.mean()))
        progress("Nominal model (SVI)", done, steps)

    history = pd.DataFrame(
        {"bound": bounds}, index=pd.Index(chunk * np.arange(1, len(bounds) + 1), name="step")
    )
    settled = steps >= STEPS and abs(bounds[-1] - bounds[-10]) < _SETTLED_NATS_PER_ANSWER * (codes >= 0).sum()
    return Estimate(_posterior(svi.get_params(state), layout, order), bool(settled), history)


def _model(codes: Ints, layout: Layout, n_dims: int) -> Callable[[Any], None]:
    """The NumPyro model. It takes the one-hot answers (options, persons), in the order of `layout.groups`."""
    answered = [jnp.asarray((codes[:, group.items] >= 0).T, dtype=jnp.float32) for group in layout.groups]

    def model(chosen: Any) -> None:
        alpha = numpyro.sample("alpha", dist.HalfCauchy(5.0).expand([n_dims]).to_event(1))
        beta = numpyro.sample("beta", dist.HalfCauchy(5.0))
        slopes = numpyro.sample("slopes", dist.Normal(0, alpha).expand([layout.n_rows, n_dims]).to_event(2))
        intercepts = numpyro.sample("intercepts", dist.Normal(0, beta).expand([layout.n_rows]).to_event(1))
        abilities = numpyro.sample("abilities", dist.Normal().expand([n_dims, len(codes)]).to_event(2))
        tendencies = slopes @ abilities + intercepts[:, None]
        numpyro.factor("answers", log_likelihood(tendencies, chosen))

    @jax.custom_vjp
    def log_likelihood(tendencies: Any, chosen: Any) -> Any:
        return forward(tendencies, chosen)[0]

    def forward(tendencies: Any, chosen: Any) -> tuple[Any, Any]:
        # With the gradient written out and the exponentials held, a step is several times faster.
        total, residuals, first = jnp.vdot(chosen, tendencies), [], 0
        for group, mask in zip(layout.groups, answered, strict=True):
            rows = slice(first, first := first + group.rows.size)
            options = tendencies[rows].reshape(*group.rows.T.shape, len(codes))
            top = reduce(jnp.maximum, list(options))
            powers = jax.lax.optimization_barrier(jnp.exp(options - top))
            normaliser = reduce(jnp.add, list(powers))
            total -= jnp.vdot(mask, top + jnp.log(normaliser))
            residuals.append(chosen[rows] - (powers * (mask / normaliser)).reshape(-1, len(codes)))
        return total, jnp.concatenate(residuals)

    log_likelihood.defvjp(forward, lambda residuals, cotangent: (cotangent * residuals, None))
    return model


def _initial_values(weights: Floats, abilities: Floats) -> dict[str, Any]:
    slopes, intercepts = weights[:, :-1], weights[:, -1]
    values = {
        "alpha": slopes.std(axis=0) + 1e-3,
        "beta": intercepts.std() + 1e-3,
        "slopes": slopes,
        "intercepts": intercepts,
        "abilities": abilities.T,
    }
    return {name: jnp.asarray(value, dtype=jnp.float32) for name, value in values.items()}


def _posterior(params: dict[str, Any], layout: Layout, order: Ints) -> Posterior:
    """The guide's independent normals, with the options put back from `order` into the layout's."""

    def of_weights(part: str) -> Floats:
        stacked = np.column_stack([params[f"slopes_auto_{part}"], params[f"intercepts_auto_{part}"]])
        return stacked.astype(float)[np.argsort(order)]

    means = np.array(params["abilities_auto_loc"], dtype=np.float32)
    n_dims, n_persons = means.shape
    ability_covariances = np.zeros((n_dims * (n_dims + 1) // 2, n_persons), dtype=np.float32)
    ability_covariances[places(n_dims).diagonal()] = np.asarray(params["abilities_auto_scale"]) ** 2

    weights = of_weights("loc")
    covariances = of_weights("scale")[:, :, None] ** 2 * np.eye(n_dims + 1)
    return Posterior.of(layout, weights, covariances, Normals(means, ability_covariances))
