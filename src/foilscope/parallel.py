"""Work spread over cores and machines: threads within one fit, and processes or a cluster for many fits."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

from foilscope import __version__
from foilscope.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

Task = TypeVar("Task")
Result = TypeVar("Result")

# Beyond this many, threads mostly wait for the interpreter lock.
_MOST_THREADS = 8
# A scheduler, or its first worker, is waited for this long.
_PATIENCE_SECONDS = 5


@contextmanager
def block_threads() -> Iterator[Callable]:
    """Yield a `map` that spreads blocks of work over threads, and gives the results in order.

    It takes over the threads that BLAS was allowed, which OMP_NUM_THREADS limits, and leaves BLAS with one.
    """
    blas = ThreadpoolController().select(user_api="blas")
    allowed = max((library["num_threads"] for library in blas.info()), default=1)
    n_threads = min(allowed, _MOST_THREADS)

    def spread(work: Callable[[Task], Result], blocks: Sequence[Task]) -> Iterator[Result]:
        if n_threads > 1 and len(blocks) > 1:
            return pool.map(work, blocks)
        return map(work, blocks)

    with blas.limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        yield spread


def independent_fits(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[int, Result]]:
    """Yield each task's position and result as it completes, with every one computed on a single thread.

    work       is called with one task
    tasks      each must carry its own seed, so that its result does not depend on where or when it ran
    jobs       the number of local processes, by default one a core
    scheduler  the address of a Dask cluster to use instead
    """
    if jobs is not None and (jobs < 1 or scheduler is not None):
        raise InputError("`jobs` must be at least 1, and does not apply with a scheduler.")
    if scheduler is not None:
        return _on_cluster(work, tasks, scheduler)
    # joblib and Dask are imported where they are needed, since most runs use neither.
    from joblib import cpu_count

    jobs = min(jobs or cpu_count(), len(tasks))
    return _in_processes(work, tasks, jobs) if jobs > 1 else _in_turn(work, tasks)


@contextmanager
def cluster_client(address: str) -> Iterator["Client"]:
    """Yield a client of the Dask scheduler at `address`, once it has a worker with this version installed."""
    with _connect(address) as client:
        _check_cluster(client, address)
        try:
            yield client
        except CancelledError as error:
            raise ConnectionError(f"The connection to the scheduler at {address} was lost") from error


def _in_turn(work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[tuple[int, Result]]:
    """Run the tasks in this process. The caller has all its threads back between them."""
    libraries = ThreadpoolController()
    for position, task in enumerate(tasks):
        with libraries.limit(limits=1):
            result = work(task)
        yield position, result


def _in_processes(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[tuple[int, Result]]:
    """Run the tasks in `jobs` local processes."""
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    yield from pool(delayed(_on_worker)(work, position, task) for position, task in enumerate(tasks))


def _on_cluster(
    work: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[tuple[int, Result]]:
    """Run the tasks on the Dask cluster at `address`."""
    with cluster_client(address) as client:
        from distributed import as_completed

        # The work may hold much data, so it is sent once. Unlike scattered data, a task outlives its worker.
        shared = client.submit(partial, _on_worker, work, pure=False)
        futures = (
            client.submit(call, shared, position, task, pure=False) for position, task in enumerate(tasks)
        )
        for future in as_completed(futures, loop=client.loop):
            yield future.result()


def _on_worker(work: Callable[[Task], Result], position: int, task: Task) -> tuple[int, Result]:
    # The limit is left in force: it is the whole process's, and other tasks may be running there.
    threadpool_limits(1)
    return position, work(task)


def _connect(address: str) -> "Client":
    """Return a client of the scheduler at `address`, or say what keeps us from one."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise InputError(
            'A scheduler needs Dask. In the foilscope folder run: pip install ".[cluster]"'
        ) from error
    _, _, host_and_port = address.rpartition("://")
    host, _, port = host_and_port.rpartition(":")
    is_port = port.isdecimal() and 0 < int(port) < 2**16
    if not host or not is_port:
        raise InputError(f"{address!r} is no scheduler's address. It should read tcp://HOST:PORT.")
    try:
        return Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


def _check_cluster(client: "Client", address: str) -> None:
    """Refuse a cluster that has no worker, or in which any machine has another version of foilscope."""
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError as error:
        raise InputError(
            f"The scheduler at {address} has no workers. Start one with: dask worker {address}"
        ) from error
    versions: Any = client.get_versions(packages=["foilscope"])
    machines = {address: versions["scheduler"], **versions["workers"]}
    for machine, installed in machines.items():
        version = installed["packages"]["foilscope"]
        if version != __version__:
            has = f"version {version}" if version else "none"
            raise InputError(f"The whole cluster needs foilscope {__version__}, and {machine} has {has}.")
