"""The compiled sums and posteriors against brute force."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from foilscope.core.layout import Layout
from foilscope.core.quadrature import Choices, GridModel, sum_by_person
from foilscope.responses import Item


def some_answers(n_items, blank_option):
    """A layout, codes with every kind of missing answer, and the same answers as a dense 0/1 matrix."""
    sizes = 2 + np.arange(n_items) % 3
    layout = Layout(tuple(Item(f"Q{i}", tuple("ABCD"[:size])) for i, size in enumerate(sizes)), blank_option)
    codes = np.random.default_rng(0).integers(-5, sizes, (40, n_items)).astype(np.int8)
    codes[0] = -5
    chosen = np.zeros((len(codes), layout.n_rows))
    for (person, item), code in np.ndenumerate(codes):
        if code >= 0 or (blank_option and code >= -3):
            chosen[person, layout.starts[item] + (code if code >= 0 else sizes[item])] = 1
    return layout, codes, chosen


@pytest.mark.parametrize("blank_option", [False, True])
def test_sums_match_products_with_the_indicator_matrix(blank_option):
    layout, codes, chosen = some_answers(23, blank_option)
    rng = np.random.default_rng(1)
    table, values = rng.normal(size=(layout.n_rows, 37)), rng.normal(size=(len(codes), 37))
    assert sum_by_person(codes, layout.lookup, table) == pytest.approx(chosen @ table)
    sums = Choices(codes, layout.lookup).sum_by_option(layout.n_rows, values)
    assert sums == pytest.approx(chosen.T @ values, abs=1e-5)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-3), (np.float64, 1e-10)])
@pytest.mark.parametrize(("n_items", "n_nodes"), [(7, 9), (30, 64), (900, 201)])
def test_posteriors_match_brute_force(n_items, n_nodes, dtype, error):
    layout, codes, chosen = some_answers(n_items, True)
    nodes, populations = np.linspace(-5, 5, n_nodes), np.arange(len(codes)) % 2
    # Curves that are nearly even in theta give many posteriors two modes.
    shapes = np.random.default_rng(1).normal(size=(layout.n_rows, 2)) @ [0.02 * nodes, np.cos(nodes)]
    log_curves, log_priors = layout.log_softmax(shapes), -((nodes - [[0], [1]]) ** 2) / 2
    joint = chosen @ log_curves + log_priors[populations]

    found = GridModel(layout.lookup, log_curves.astype(dtype), log_priors).posterior(codes, populations)
    assert found.probabilities == pytest.approx(softmax(joint, axis=1), abs=error)
    assert found.log_likelihoods == pytest.approx(logsumexp(joint, axis=1), rel=error)
    counts = Choices(codes, layout.lookup).sum_by_option(layout.n_rows, found.probabilities, found.spans)
    assert np.abs(counts - chosen.T @ found.probabilities).max() < 1e-4
