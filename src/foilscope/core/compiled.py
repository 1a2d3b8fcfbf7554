"""Compilation with Numba, and the elementary functions that let its loops use vector registers."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import is_jitted

from foilscope.arrays import Floats, Ints

f32 = np.float32


class _Announcer(event.Listener):
    """Says once in a process that kernels are being compiled, since the wait would otherwise be a riddle."""

    has_spoken = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.has_spoken and compiling.data["dispatcher"].__module__.startswith("foilscope."):
            self.has_spoken = True
            logging.getLogger(__name__).warning(
                "Preparing foilscope for this computer, which happens once and takes about a minute"
            )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any], *, exact: bool = True) -> Any:
    """Compile on first use, keep the result on disk, and release the interpreter's lock while running.

    Arithmetic follows the source exactly, because a sampler turns a change in the last digit into other
    draws, and the compiler would reorder it differently in a cached kernel than in a fresh one. Long sums
    therefore go through `dot`. `fast_kernel` lifts that.

    Numba notices a change in a kernel's own file, but not in a kernel that it calls from another. The name
    under which it is cached therefore carries a digest of its file and of the kernels imported there.
    """
    imported = [
        value.py_func.__qualname__
        for value in function.__globals__.values()
        if is_jitted(value) and value.__module__ != function.__module__
    ]
    source = Path(function.__code__.co_filename).read_bytes() + "".join(imported).encode()
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:8]
    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": False if exact else {"reassoc", "contract", "nsz", "arcp"},
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
    }
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        # Neither the installation nor the user's home can be written to, so every process compiles anew.
        return njit(**options)(function)


def fast_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered and fused with products, since its last digits decide nothing."""
    return kernel(function, exact=False)


@kernel
def clip(x: Any, low: Any, high: Any) -> Any:
    x = x if x > low else low
    return x if x < high else high


@kernel
def exp(x: Any) -> Any:
    """e to the x in single precision, for x clipped to +-25. Unlike the C library's, it vectorises.

    With x = k log 2 + r for a whole k, this is 2^k times the Taylor series of e^r.
    """
    x = clip(x, f32(-25), f32(25))
    k = np.int32(x * f32(1.442695) + f32(127.5))
    # Subtracting as whole numbers would widen k to 64 bits, whose conversion does not vectorise.
    r = x - (f32(k) - f32(127)) * f32(0.6931472)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * series))
    return series * np.int32(k << 23).view(np.float32)


@kernel
def log(x: Any) -> Any:
    """The logarithm of a positive number in single precision. Unlike the C library's, it vectorises.

    With x = 2^k m for m near one, this is k log 2 plus the series of 2 artanh((m - 1) / (m + 1)).
    """
    bits = f32(x).view(np.int32)
    k = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    m = np.int32(bits - (k << 23)).view(np.float32)
    z = (m - f32(1)) / (m + f32(1))
    square = z * z
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(k) * f32(0.6931472) + z * series


@kernel
def dot(first: Floats, second: Floats) -> float:
    return float(np.dot(first, second))


@kernel
def gather(values: Floats, rows: Ints) -> Floats:
    """values[:, rows] for increasing rows. If those are all the rows, it is `values` itself and no copy."""
    if len(rows) == values.shape[1]:
        return values
    taken = np.empty((len(values), len(rows)), values.dtype)
    for j in range(len(values)):
        for s in range(len(rows)):
            taken[j, s] = values[j, rows[s]]
    return taken


@kernel
def scatter(taken: Floats, rows: Ints, values: Floats) -> None:
    """Put back what `gather` took from `values`."""
    if len(rows) < values.shape[1]:
        for j in range(len(values)):
            for s in range(len(rows)):
                values[j, rows[s]] = taken[j, s]


@kernel
def seed_kernels(seed: int) -> None:
    """Start the random numbers of all kernels on this thread."""
    np.random.seed(seed)  # noqa: NPY002


@kernel
def uniform() -> float:
    """Numba keeps this generator for each thread. Passing one into each kernel would be far slower."""
    return np.random.random()  # noqa: NPY002


@kernel
def uniforms(n: int) -> Floats:
    """(n,) in single precision, ten times as fast as one by one: a hash of a counter with a random start."""
    u32, start = np.uint32, np.uint32(uniform() * 2.0**32)
    values = np.empty(n, f32)
    for s in range(n):
        bits = u32(start + u32(s))
        bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x7FEB352D))
        bits = u32(u32(bits ^ (bits >> u32(15))) * u32(0x846CA68B))
        values[s] = f32(np.int32(bits >> u32(8))) * f32(2.0**-24)
    return values


@kernel
def normal() -> float:
    return np.random.standard_normal()  # noqa: NPY002


@kernel
def logistic() -> float:
    return np.random.logistic()  # noqa: NPY002


@kernel
def draw_index(log_weights: Floats) -> int:
    """Draw a position with a chance proportional to exp(log_weights)."""
    top = -np.inf
    for value in log_weights:
        top = max(top, value)
    total, chosen = 0.0, 0
    for j in range(len(log_weights)):
        if log_weights[j] > top - 30:
            weight = np.exp(log_weights[j] - top)
            total += weight
            if uniform() * total <= weight:
                chosen = j
    return chosen
