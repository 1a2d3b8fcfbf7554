"""The populations' means, spreads and effect sizes, with errors that include those of the link between forms.

Two errors add. The people are a sample: their mean has variance sd² / n, and their log sd 1 / 2n. And their
place on the scale is known only through items, whose own places are estimates. For that part, let population
g and item i each move along the scale by a shift and a stretch, a + b theta. The answers tell the difference
between the two with the information

    W_gi = sum over nodes of (people of g on item i) * (the item's information) * [1, theta]' [1, theta]

which is a two-way layout. Eliminating the items leaves the populations' information.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtri

from foilscope.arrays import Floats
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.populations import Design

# A 95% interval reaches this many standard errors to each side.
CRITICAL_VALUE = float(ndtri(0.975))
# A smaller group is not reported. Its mean says little, and could give away one person's score.
FEWEST_REPORTED = 5


def line_information(information: Floats, nodes: Floats) -> Floats:
    """From information about theta (..., nodes) to that about a shift and a stretch, (..., 2, 2)."""
    line = np.stack([np.ones_like(nodes), nodes])
    return np.tensordot(information, line[:, None] * line, (-1, -1))


def population_table(
    likelihood: Likelihood,
    point: Expectation,
    design: Design,
    thetas: Floats,
    saved_takers: Floats | None,
    scatter: float,
) -> pd.DataFrame:
    """A row for each of the design's labels. Intervals are 95%.

    point         the last E step of `likelihood`
    thetas        (nodes,) where the quadrature's nodes lie on the final scale
    saved_takers  (items,) on how many people each anchor's curves were fitted, and 0 for the other items
    scatter       the variance of the anchors' true shifts, whose mean moves all populations alike
    """
    shares = point.people / point.people.sum(axis=1, keepdims=True)
    means = shares @ thetas
    log_sds = np.log((shares * (thetas - means[:, None]) ** 2).sum(axis=1)) / 2
    # (labels, populations): each population's size, in the row of the label under which it is reported.
    sizes = np.eye(len(design.labels))[design.reported].T * likelihood.populations.sizes
    counts = np.bincount(design.reported[design.members])
    is_reported = (counts >= FEWEST_REPORTED) | (len(counts) == 1)
    reference = int(is_reported.argmax()) if saved_takers is None else None

    def figures(moments: Floats) -> Floats:
        return _figures(moments[::2], moments[1::2], sizes, reference)

    moments = np.c_[means, log_sds].ravel()
    variances = np.zeros((3, len(design.labels)))
    if likelihood.populations.are_free:
        covariance = _covariance(likelihood, point, means, log_sds, saved_takers)
        if saved_takers is not None:
            covariance[::2, ::2] += scatter / np.count_nonzero(saved_takers)
        jacobian = _jacobian(figures, moments)
        variances = ((jacobian @ covariance) * jacobian).sum(axis=-1).clip(min=0)
    if saved_takers is not None:
        variances[2] += 1 / saved_takers.max()  # The saved model's people were a sample too.
    (mean, log_sd, effect), (mean_se, log_sd_se, effect_se) = figures(moments), np.sqrt(variances)
    columns = {
        "n": counts,
        "mean": mean,
        "mean_se": mean_se,
        "mean_low": mean - CRITICAL_VALUE * mean_se,
        "mean_high": mean + CRITICAL_VALUE * mean_se,
        "sd": np.exp(log_sd),
        "sd_se": np.exp(log_sd) * log_sd_se,
        "sd_low": np.exp(log_sd - CRITICAL_VALUE * log_sd_se),
        "sd_high": np.exp(log_sd + CRITICAL_VALUE * log_sd_se),
        "effect_size": effect,
        "effect_size_se": effect_se,
        "effect_size_low": effect - CRITICAL_VALUE * effect_se,
        "effect_size_high": effect + CRITICAL_VALUE * effect_se,
    }
    return pd.DataFrame(columns, index=pd.Index(design.labels, name="population"))[is_reported]


def _figures(means: Floats, log_sds: Floats, sizes: Floats, reference: int | None) -> Floats:
    """(3, labels): mean, log sd and effect size. `sizes` is (labels, populations).

    Effect sizes are against the `reference` label or, with None, against the anchor's standard normal people.
    """
    within = sizes / sizes.sum(axis=1, keepdims=True)
    mean = within @ means
    variance = within @ (np.exp(2 * log_sds) + means**2) - mean**2
    if reference is None:
        return np.stack([mean, np.log(variance) / 2, mean / np.sqrt((1 + variance) / 2)])
    shares = sizes.sum(axis=1) / sizes.sum()
    mean = mean - shares @ mean
    total = shares @ (variance + mean**2)
    effect = (mean - mean[reference]) / np.sqrt(shares @ variance)
    return np.stack([mean / np.sqrt(total), np.log(variance / total) / 2, effect])


def _jacobian(function: Callable[[Floats], Floats], at: Floats, step: float = 1e-5) -> Floats:
    """By central differences. The variables are in the last axis."""
    moves = step * np.eye(len(at))
    return np.stack([function(at + move) - function(at - move) for move in moves], axis=-1) / (2 * step)


def _covariance(
    likelihood: Likelihood, point: Expectation, means: Floats, log_sds: Floats, saved_takers: Floats | None
) -> Floats:
    """The covariance of the populations' (mean, log sd), one pair after another; see the module's formula."""
    answers, populations, nodes = likelihood.answers, likelihood.populations, likelihood.grid.nodes
    n_populations = len(populations.sizes)
    effective = populations.sizes**2 / np.bincount(populations.members, answers.weights**2)
    # (populations, items): the effective number of each population's people who count on each item.
    takers = answers.item_totals(answers.cross_table(populations.members, n_populations)).T
    takers *= (effective / populations.sizes)[:, None]

    slopes = np.gradient(point.probabilities, nodes, axis=1)
    fisher = point.layout.item_sums(slopes**2 / point.probabilities.clip(min=1e-12)) + 1e-9
    densities = np.exp(populations.log_weights(point.parameters, nodes))
    cells = np.stack([line_information(fisher * density, nodes) for density in densities])
    cells *= takers[:, :, None, None]  # The W of the formula: (populations, items, 2, 2).
    of_items = cells.sum(axis=0) + 1e-9 * np.eye(2)
    if saved_takers is not None:
        of_items += line_information(np.outer(saved_takers, likelihood.grid.weights) * fisher, nodes)
    eliminated = np.einsum("giab,ibc,hicd->gahd", cells, np.linalg.inv(of_items), cells, optimize=True)
    information = block_diag(*cells.sum(axis=1)) - eliminated.reshape(2 * n_populations, -1)

    # With no anchor, one common shift and stretch is undetermined. No reported figure depends on it.
    of_moves = np.linalg.inv(information + 1e-3 * np.eye(len(information)))
    to_moments = block_diag(*[[[1, mean], [0, 1]] for mean in means])
    sampling = np.c_[np.exp(2 * log_sds) / effective, 0.5 / effective].ravel()
    return to_moments @ of_moves @ to_moments.T + np.diag(sampling)
