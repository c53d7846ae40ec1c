"""Software prefetching. A list request reads many short rows that are far apart in memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from app.numerics.jit.kernels import kernel

CACHE_LINE_LENGTH = 16  # in 4-byte elements
PREFETCH_ROW_COUNT = 4  # about this many rows are processed while one is fetched from memory


def _define_prefetch(_: Any, array_type: Any, offset_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array_type)(context, builder, arguments[0]).data
        address, int32 = builder.gep(data, [arguments[1]]), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        # The flags mean: for reading, with maximum locality, into the data cache.
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array_type, types.int64), generate_code


_prefetch: Any = intrinsic(_define_prefetch)


@kernel
def prefetch_range(array: np.ndarray, start: int, count: int) -> None:
    """Prefetch `count` elements from the flat offset `start`. The range may exceed the array."""
    for offset in range(start, start + count, CACHE_LINE_LENGTH):
        _prefetch(array, offset)
