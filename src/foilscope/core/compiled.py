"""Compilation with Numba, and the small functions that compiled loops share.

A *kernel* is a function that Numba compiles. A loop *vectorises* if the compiler can make one instruction
work on several numbers, which a call of the C library's exp or log prevents.
"""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import register_jitable

from foilscope.arrays import Floats, Indices, LogProbabilities, Probabilities

f32 = np.float32

# An exponent is clipped to this, which keeps a product of three such powers within single precision.
_MOST_EXPONENT = f32(25)
_LOG_2 = f32(0.6931472)
_INVERSE_LOG_2 = f32(1.442695)
# A single-precision number has this many bits below its exponent, which is stored with the next offset.
_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
# The bits of the square root of one half.
_ROOT_HALF_BITS = 0x3F3504F3
# A weight this many nats below the largest is never drawn, which saves its exponential.
_NEGLIGIBLE_LOG_WEIGHT = 30

# The names of all kernels and their steps so far, each of which ends in its digest.
_DIGESTED_NAMES: set[str] = set()


class _Announcer(event.Listener):
    """Says once in a process that kernels are being compiled, so that users know why they wait."""

    has_spoken = False

    def on_start(self, compiling: event.Event) -> None:
        """Speak if this is the first of our own functions to be compiled."""
        if not self.has_spoken and compiling.data["dispatcher"].__module__.startswith("foilscope."):
            self.has_spoken = True
            logging.getLogger(__name__).warning(
                "Preparing foilscope for this computer, which happens once and takes about a minute"
            )

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method."""


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any], *, exact: bool = True) -> Any:
    """Compile a `function` on first use, keep it on disk, and release the interpreter's lock while it runs.

    With `exact`, arithmetic follows the source exactly. A sampler turns a change in the last digit into other
    draws, and the compiler would reorder sums differently in a cached kernel than in a fresh one. Long sums
    therefore go through `dot`.
    """
    _add_digest_to_name(function)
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
    """Compile a `function` whose last digits decide nothing, so that its sums may be reordered and fused."""
    return kernel(function, exact=False)


def kernel_step(function: Callable[..., Any]) -> Any:
    """Mark a `function` as a step of kernels, which is compiled as a part of each one that calls it.

    That is faster than compiling a kernel, which needs a way in from Python. Called from there, a step runs
    as plain Python.
    """
    _add_digest_to_name(function)
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def _add_digest_to_name(function: Callable[..., Any]) -> None:
    """End a function's name in a digest of its file, and of the kernels and steps that are imported there.

    The cache goes by that name. Numba notices a change in a kernel's own file, but not in what it calls from
    another.
    """
    digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
    for value in function.__globals__.values():
        name = getattr(value, "__qualname__", "")
        if name in _DIGESTED_NAMES and value.__module__ != function.__module__:
            digest.update(name.encode())
    function.__qualname__ += "_" + digest.hexdigest()[:8]
    _DIGESTED_NAMES.add(function.__qualname__)


@kernel
def clip(x: Any, low: Any, high: Any) -> Any:
    """Return the number `x`, or `low` or `high` if it lies beyond that."""
    x = x if x > low else low
    return x if x < high else high


@kernel
def exp(x: Any) -> Any:
    """Return e to the `x` in single precision, for x clipped to +-25. It vectorises.

    With x = k log 2 + r for a whole k, this is 2^k times the Taylor series of e^r.
    """
    x = clip(x, -_MOST_EXPONENT, _MOST_EXPONENT)
    biased_k = np.int32(x * _INVERSE_LOG_2 + f32(_EXPONENT_BIAS + 0.5))
    # Subtracting as whole numbers would widen k to 64 bits, whose conversion does not vectorise.
    k = f32(biased_k) - f32(_EXPONENT_BIAS)
    r = x - k * _LOG_2
    series = f32(1 / 120) + r * f32(1 / 720)
    series = f32(1 / 24) + r * series
    series = f32(1 / 6) + r * series
    series = f32(1 / 2) + r * series
    series = f32(1) + r * series
    series = f32(1) + r * series
    power_of_two = np.int32(biased_k << _FRACTION_BITS).view(np.float32)
    return series * power_of_two


@kernel
def log(x: Any) -> Any:
    """Return the logarithm of a positive `x` in single precision. It vectorises.

    With x = 2^k m for m between sqrt(1/2) and sqrt(2), this is k log 2 plus the series of 2 artanh(z), where
    z = (m - 1) / (m + 1).
    """
    bits = f32(x).view(np.int32)
    k = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> _FRACTION_BITS)
    m = np.int32(bits - (k << _FRACTION_BITS)).view(np.float32)
    z = (m - f32(1)) / (m + f32(1))
    square = z * z
    series = f32(2 / 5) + square * f32(2 / 7)
    series = f32(2 / 3) + square * series
    series = f32(2) + square * series
    return f32(k) * _LOG_2 + z * series


@kernel
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product of `first` and `second`, by BLAS, which sums fast and in a fixed order."""
    return float(np.dot(first, second))


@kernel
def gather(values: Floats, columns: Indices) -> Floats:
    """Return `values`[:, `columns`] for increasing columns. If those are all, it is `values` and no copy."""
    if len(columns) == values.shape[1]:
        return values
    taken = np.empty((len(values), len(columns)), values.dtype)
    for row in range(len(values)):
        for position in range(len(columns)):
            taken[row, position] = values[row, columns[position]]
    return taken


@kernel
def scatter(taken: Floats, columns: Indices, values: Floats) -> None:
    """Put back what `gather` has `taken` from these `columns` of `values`."""
    if len(columns) < values.shape[1]:
        for row in range(len(values)):
            for position in range(len(columns)):
                values[row, columns[position]] = taken[row, position]


@kernel
def seed_kernels(seed: int) -> None:
    """Start the random numbers of all kernels on this thread from a `seed`.

    Numba keeps one generator for each thread. Passing one into each kernel would be far slower.
    """
    np.random.seed(seed)  # noqa: NPY002


@kernel
def uniform() -> float:
    """Draw a number between 0 and 1."""
    return np.random.random()  # noqa: NPY002


@kernel
def uniforms(n: int) -> Probabilities:
    """Draw `n` numbers between 0 and 1 in single precision, ten times as fast as one by one.

    Each is a hash, by shifts and products, of a counter with a random start. Its top 24 bits are the
    fraction.
    """
    u32 = np.uint32
    start = u32(uniform() * 2.0**32)
    values = np.empty(n, f32)
    for counter in range(n):
        bits = u32(start + u32(counter))
        bits = u32(bits ^ (bits >> u32(16)))
        bits = u32(bits * u32(0x7FEB352D))
        bits = u32(bits ^ (bits >> u32(15)))
        bits = u32(bits * u32(0x846CA68B))
        top_bits = np.int32(bits >> u32(8))
        values[counter] = f32(top_bits) * f32(2.0**-24)
    return values


@kernel
def normal() -> float:
    """Draw from the standard normal distribution."""
    return np.random.standard_normal()  # noqa: NPY002


@kernel
def logistic() -> float:
    """Draw from the standard logistic distribution, which falls below x with the log odds x."""
    return np.random.logistic()  # noqa: NPY002


@kernel
def draw_index(log_weights: LogProbabilities) -> int:
    """Draw a position with a chance proportional to exp(`log_weights`).

    Each position in turn replaces the one chosen so far, with its share of the weight seen so far.
    """
    largest = -np.inf
    for log_weight in log_weights:
        largest = max(largest, log_weight)
    total = 0.0
    chosen = 0
    for position in range(len(log_weights)):
        if log_weights[position] > largest - _NEGLIGIBLE_LOG_WEIGHT:
            weight = np.exp(log_weights[position] - largest)
            total += weight
            if uniform() * total <= weight:
                chosen = position
    return chosen
