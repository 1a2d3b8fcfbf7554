import numpy as np
import pytest
from scipy import stats

from foilscope.jackknife import jackknife, mean


def ratio(sums):
    return sums[1:] / sums[0]


def test_the_interval_is_that_of_leaving_each_cluster_out_by_hand():
    rng = np.random.default_rng(0)
    clusters, weights, values = rng.choice([3, 5, 8, 9], 30), rng.random(30), rng.random(30)
    left_out = [np.average(values[clusters != c], weights=weights[clusters != c]) for c in (3, 5, 8, 9)]
    sizes = np.bincount(clusters, weights)
    value, error = np.average(values, weights=weights), np.sqrt(3 * np.var(left_out))
    low, high = stats.t.interval(0.95, sizes.sum() ** 2 / (sizes @ sizes) - 1, value, error)
    estimate = jackknife(ratio, np.c_[np.ones(30), values], weights, clusters)
    assert estimate.columns("m") == pytest.approx({"m": value, "m_low": low, "m_high": high})


def test_values_that_do_not_vary_have_no_interval():
    value, *ends = mean(np.full((9, 1), 0.1), np.arange(9)).interval()
    assert value == pytest.approx(0.1)
    assert np.isnan(ends).all()


def test_cluster_intervals_cover_where_plain_ones_do_not():
    rng = np.random.default_rng(0)
    cluster = rng.choice(10, size=400, p=np.arange(1, 11) / 55)
    values = rng.standard_normal((400, 2000)) + 0.5 * rng.standard_normal((10, 2000))[cluster]
    coverage = [
        (np.prod(mean(values, by).interval()[1:], axis=0) < 0).mean() for by in (cluster, np.arange(400))
    ]
    assert 0.94 < coverage[0] < 0.98
    assert coverage[1] < 0.6
