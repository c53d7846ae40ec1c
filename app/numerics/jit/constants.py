"""Makes a kernel unpickle each Python constant once. numba does it for every returned array."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.pythonapi import PythonAPI

_unserialize: Any = PythonAPI.unserialize
_cgutils: Any = cgutils


def cache_unpickled_constants() -> None:
    PythonAPI.unserialize = _generate_cached_unserialize  # type: ignore[method-assign]


def _generate_cached_unserialize(api: Any, pickled: Any) -> Any:
    """Keep the object in a global of the compiled module. Its callers hold the GIL."""
    if not isinstance(pickled, ir.GlobalVariable):
        return _unserialize(api, pickled)
    builder = api.builder
    cached = ir.GlobalVariable(api.module, api.pyobj, api.module.get_unique_name("constant"))
    cached.linkage, cached.initializer = "internal", api.pyobj(None)
    with builder.if_then(_cgutils.is_null(builder, builder.load(cached)), likely=False):
        builder.store(_unserialize(api, pickled), cached)
    api.incref(constant := builder.load(cached))
    return constant
