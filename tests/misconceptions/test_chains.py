# ruff: noqa: F811
import pandas as pd
from cluster import cluster  # noqa: F401
from threadpoolctl import threadpool_limits

import foilscope as fs


def test_neither_the_seed_nor_threads_nor_a_cluster_change_anything(truth, cluster):
    from distributed import Client

    responses = truth.responses.take(slice(220))
    with threadpool_limits(1):
        in_turn = fs.find_misconceptions(responses)
    assert in_turn.options["stability"].nunique() > 3
    with threadpool_limits(2):
        in_threads = fs.find_misconceptions(responses)
    on_cluster = fs.find_misconceptions(responses, seed=1, scheduler=cluster.address)
    with Client(cluster.address, set_as_default=False) as client:
        n_run = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(n_run.values()) >= 4
    for other in (in_threads, on_cluster):
        pd.testing.assert_frame_equal(other.options, in_turn.options, check_exact=True)
        pd.testing.assert_frame_equal(other.summary, in_turn.summary, check_exact=True)
