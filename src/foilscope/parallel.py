"""Threads over blocks of people. NumPy releases the interpreter lock, so they share the cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

# Beyond this many, threads mostly wait for the interpreter lock.
_MOST_THREADS = 8


@contextmanager
def block_threads() -> Iterator[Callable]:
    """Yield an ordered `map` that takes over the threads BLAS was allowed, which OMP_NUM_THREADS limits."""
    blas = ThreadpoolController().select(user_api="blas")
    allowed = max((library["num_threads"] for library in blas.info()), default=1)
    n_threads = min(allowed, _MOST_THREADS)
    with blas.limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        yield lambda work, blocks: (pool.map if min(n_threads, len(blocks)) > 1 else map)(work, blocks)
