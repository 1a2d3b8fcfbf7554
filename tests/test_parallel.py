# ruff: noqa: F811
import os
import socket
import subprocess
import sys
import time
from functools import partial
from operator import truediv

import numpy as np
import pytest
from cluster import cluster, doomed_cluster, running_cluster, wait_until  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

import foilscope as fs
from foilscope import parallel
from foilscope.parallel import cluster_client, independent_fits

SEEDS = range(6)


def seeded_fit():
    """Defined inside a function, the work travels by value: workers cannot import a test module."""

    def work(seed):
        answers = fs.simulate.nominal(150, n_dims=2, n_items=8, seed=seed).responses
        slopes = fs.fit_nominal(answers, max_dims=3, seed=seed).slopes.to_numpy()
        return slopes, os.getpid(), max(library["num_threads"] for library in threadpool_info())

    return work


def first_to(mark):
    """Tasks start in any order, so they race for their roles. The call is true in the winner alone."""

    def wins():
        try:
            mark.mkdir()
        except FileExistsError:
            return False
        return True

    return wins


def assert_as_in_turn(results):
    expected = dict(independent_fits(seeded_fit(), SEEDS, jobs=1))
    assert sorted(place for place, _ in results) == list(SEEDS)
    for place, (slopes, pid, n_threads) in results:
        np.testing.assert_array_equal(slopes, expected[place][0])
        assert pid != os.getpid()
        assert n_threads == 1


def test_processes_give_the_same_results_on_one_thread_each(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert_as_in_turn(list(independent_fits(seeded_fit(), SEEDS, jobs=2)))


def test_one_job_takes_one_thread_and_gives_the_others_back():
    with threadpool_limits(2):
        before = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
        for _, (_, pid, n_threads) in independent_fits(seeded_fit(), [0], jobs=1):
            assert (pid, n_threads) == (os.getpid(), 1)
            assert (
                before.items()
                <= {each["filepath"]: each["num_threads"] for each in threadpool_info()}.items()
            )


def test_a_cluster_gives_the_same_results(cluster):
    assert_as_in_turn(list(independent_fits(seeded_fit(), SEEDS, scheduler=cluster.address)))


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_results_come_as_they_complete(where, request, tmp_path):
    wins = first_to(tmp_path / "start")

    def work(task):
        if wins():
            return "quick"
        while not (tmp_path / "go").exists():
            time.sleep(0.02)
        return "held"

    place = {"jobs": 2} if where == "processes" else {"scheduler": request.getfixturevalue("cluster").address}
    results = independent_fits(work, [0, 1], **place)
    assert next(results)[1] == "quick"
    (tmp_path / "go").touch()
    assert [result for _, result in results] == ["held"]


def test_a_failing_task_raises_its_own_error(cluster):
    for place in ({"jobs": 1}, {"jobs": 2}, {"scheduler": cluster.address}):
        with pytest.raises(ZeroDivisionError):
            list(independent_fits(partial(truediv, 1), [1, 0], **place))
        assert list(independent_fits(abs, [], **place)) == []


def test_losing_a_worker_loses_no_result(doomed_cluster, tmp_path):
    fit, is_first, is_second = seeded_fit(), first_to(tmp_path / "first"), first_to(tmp_path / "second")

    def work(seed):
        # The second task to start holds its worker until that is killed.
        if not is_first() and is_second():
            (tmp_path / f"{os.getpid()}.pid").touch()
            time.sleep(120)
        return fit(seed)

    coming = independent_fits(work, SEEDS, scheduler=doomed_cluster.address)
    first = next(coming)
    wait_until(lambda: list(tmp_path.glob("*.pid")))
    doomed_cluster.end_worker(int(next(tmp_path.glob("*.pid")).stem))
    assert_as_in_turn([first, *coming])


def test_a_cluster_without_workers_is_refused_and_a_lost_scheduler_is_named(tmp_path, monkeypatch):
    wins = first_to(tmp_path / "start")

    def work(task):
        time.sleep(0 if wins() else 120)

    with running_cluster(tmp_path, n_workers=0) as started:
        monkeypatch.setattr(parallel, "_PATIENCE_SECONDS", 2)
        with pytest.raises(fs.InputError, match="has no workers"):
            list(independent_fits(abs, [1], scheduler=started.address))
        started.start_workers(1)
        coming = independent_fits(work, [0, 1], scheduler=started.address)
        next(coming)
        started.scheduler.kill()
        with pytest.raises(ConnectionError, match="was lost"):
            list(coming)


def test_another_version_on_the_cluster_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(parallel, "__version__", "99")
    with pytest.raises(fs.InputError, match="needs foilscope 99"), cluster_client(cluster.address):
        pass


def test_silence_at_the_address_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_PATIENCE_SECONDS", 0.5)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        with pytest.raises(fs.InputError, match="No Dask scheduler answers"), cluster_client(address):
            pass


@pytest.mark.parametrize("address", ["", "cluster", "tcp://", "tcp://:1", "tcp://127.0.0.1:99999"])
def test_a_malformed_address_is_refused_before_connecting(address, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", None)
    with pytest.raises(fs.InputError, match="tcp://HOST:PORT"), cluster_client(address):
        pass


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(fs.InputError, match=r"\[cluster\]"), cluster_client("unused"):
        pass


@pytest.mark.parametrize("settings", [{"jobs": 0}, {"jobs": 2, "scheduler": "unused"}])
def test_senseless_job_counts_are_refused(settings):
    with pytest.raises(fs.InputError, match="jobs"):
        independent_fits(abs, [1], **settings)


def test_dask_is_not_even_imported_without_an_address():
    script = (
        "import sys; from foilscope.parallel import independent_fits;"
        "list(independent_fits(abs, [1])); sys.exit('distributed' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
