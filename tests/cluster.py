"""A real Dask scheduler with two worker processes, on the loopback interface alone.

Import the fixtures by name: `from cluster import cluster, doomed_cluster`.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# Even without a dashboard, Dask serves a few HTTP routes at the dashboard's address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """`address` is the scheduler's. `workers` maps each living worker's process id to its process."""

    def __init__(self, folder):
        self.folder, self.started, self.workers = folder, [], {}

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_workers(self, count):
        """Without a nanny, a worker is one process and stays dead once ended."""
        from distributed import Client

        options = ["--no-nanny", "--nthreads", "1", "--local-directory", str(self.folder)]
        for _ in range(count):
            worker = self._start("worker", self.address, *options)
            self.workers[worker.pid] = worker
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(len(self.workers), timeout=120)

    def end_worker(self, pid=None):
        """Kill a worker outright, by default the first, and return its process id."""
        worker = self.workers.pop(pid or next(iter(self.workers)))
        worker.kill()
        worker.wait()
        return worker.pid

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
        with (self.folder / f"{role}-{len(self.started)}.log").open("w") as log:
            # Started here, the cluster can import the tests' helper modules.
            self.started.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=Path(__file__).parent))
        return self.started[-1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@contextmanager
def running_cluster(folder, n_workers=2):
    pytest.importorskip("distributed")
    started = Cluster(folder)
    try:
        started.start_scheduler()
        if n_workers:
            started.start_workers(n_workers)
        yield started
    finally:
        for process in reversed(started.started):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Shared by a module's tests, which must leave it whole."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def doomed_cluster(tmp_path_factory):
    """One test's own, whose processes it may end."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started
