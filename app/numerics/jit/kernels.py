"""The `kernel` decorator, which compiles a numeric loop, and two primitives that kernels share.

The decorator depends on numba's internals, so `pyproject.toml` bounds numba's version.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import binding

from app.numerics.jit.constants import cache_unpickled_constants
from app.numerics.jit.kernel_cache import SharedCache, SourceLocator
from app.numerics.types import Floats

vars(numba.config)["CACHE_LOCATOR_CLASSES"] = f"{SourceLocator.__module__}.{SourceLocator.__name__}"
vars(numba.config)["SLP_VECTORIZE"] = 1  # merges similar adjacent statements into one instruction
binding.set_option("", "-unroll-runtime=false")  # it slows compilation and speeds up no kernel
cache_unpickled_constants()
# One target for all recent x86 processors, so that a cache built on one of them serves the others.
if all(map(binding.get_host_cpu_features().get, ("avx2", "bmi2", "fma"))):
    vars(numba.config).update(CPU_NAME="x86-64-v3", CPU_FEATURES="")

# These flags allow sums to be vectorized, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_unliteral: Any = numba.types.unliteral
_SQRT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)
_LOG_2, _THIRD, _FIFTH, _SEVENTH = np.array([np.log(2), 1 / 3, 1 / 5, 1 / 7], np.float32)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that releases the GIL, so that both threads and Dask can run it.

    numba cannot type a global that is still a lazy import, so import a kernel's globals eagerly.
    """
    options: dict[str, Any] = {"fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    get_template = dispatcher.get_call_template
    # Otherwise numba compiles the kernel again for each constant that another kernel passes to it.
    dispatcher.get_call_template = lambda args, kws: get_template([*map(_unliteral, args)], kws)
    dispatcher._cache = SharedCache(function)  # type: ignore[no-untyped-call]
    # Pickle by name, so that a Dask worker uses its own cache. By default numba sends the code.
    dispatcher.__reduce_ex__ = lambda _: function.__qualname__
    return cast(Function, dispatcher)


@kernel
def dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel
def asinh(value: np.float32) -> np.float32:
    """Approximate asinh to within 1e-6. Unlike libm's version, this one vectorizes in a loop."""
    one = np.float32(1)
    bits = np.float32(abs(value) + np.sqrt(value * value + one)).view(np.int32)
    # The logarithm, from an exponent and a mantissa between sqrt(1/2) and sqrt(2).
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    tanh = (mantissa - one) / (mantissa + one)
    square = tanh * tanh
    series = one + square * (_THIRD + square * (_FIFTH + square * _SEVENTH))
    return np.float32(np.copysign(np.float32(exponent) * _LOG_2 + (tanh + tanh) * series, value))
