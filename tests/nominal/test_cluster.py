# ruff: noqa: F811
import numpy as np
from cluster import doomed_cluster  # noqa: F401

import foilscope as fs
from foilscope import simulate


def test_a_fit_spread_over_a_cluster_survives_a_lost_worker(doomed_cluster, monkeypatch):
    monkeypatch.setattr("foilscope.nominal.large.FEWEST_PERSONS", 2500)
    monkeypatch.setattr("foilscope.nominal.large.PERSONS_AN_OPTION", 1)
    responses = simulate.nominal(4000, n_dims=3, seed=1).responses
    lost = []

    def lose_a_worker(stage, sweep, total):
        if sweep == 4 and not lost:
            doomed_cluster.end_worker()
            lost.append(sweep)

    spread = fs.fit_nominal(responses, scheduler=doomed_cluster.address, progress=lose_a_worker)
    local = fs.fit_nominal(responses)
    assert lost == [4]
    assert np.allclose(spread.slopes, local.slopes, rtol=0, atol=1e-9)
    assert np.allclose(spread.ability_sds, local.ability_sds, rtol=0, atol=1e-9)
