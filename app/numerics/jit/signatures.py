"""The argument types of every kernel that the service calls from Python.

`make kernels` records them in `signatures.jsonl`, one kernel signature per line.
"""

import json
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from numba import types as numba_types

from app.numerics.jit.structs import StructType

types: Any = numba_types

type KernelGroup = Literal["fallback", "serving", "training"]  # "fallback" serves without a model
SIGNATURES_PATH = Path(__file__).with_name("signatures.jsonl")


class KernelSignature(NamedTuple):
    groups: list[KernelGroup]
    name: str  # "module:function"
    argument_types: list[Any]  # as `encode_type` returns them

    def compile_kernel(self) -> None:
        """Load the kernel from the cache, or else compile it.

        Errors are ignored, so that a stale line is harmless: the kernel then compiles at its first
        call, which also raises any real error.
        """
        with suppress(Exception):
            self.kernel.compile(tuple(map(_decode_type, self.argument_types)))

    @property
    def kernel(self) -> Any:
        return resolve_name(self.name)


def read_signatures(*groups: KernelGroup) -> list[KernelSignature]:
    """Return each signature once, in the order of `groups`.

    Within a group the longest lines come first, because they tend to take longest to compile.
    """
    lines = sorted(SIGNATURES_PATH.read_text().splitlines(), key=len, reverse=True)
    signatures = [KernelSignature(*json.loads(line)) for line in lines]
    matches = (entry for group in groups for entry in signatures if group in entry.groups)
    return list({id(signature): signature for signature in matches}.values())


def encode_type(numba_type: Any) -> Any:
    """Return a type as JSON: "float32", "float32 2 C", a list for a tuple, or {class: members}."""
    if isinstance(numba_type, StructType):
        fields = numba_type.field_dict.items()
        return {"struct": {name: encode_type(field_type) for name, field_type in fields}}
    if isinstance(numba_type, types.Array):
        suffix = "" if numba_type.mutable else " readonly"
        return f"{encode_type(numba_type.dtype)} {numba_type.ndim} {numba_type.layout}{suffix}"
    if isinstance(numba_type, types.BaseTuple):
        members = [encode_type(member) for member in numba_type.types]
    elif isinstance(numba_type, types.IntEnumMember):
        members = encode_type(numba_type.dtype)
    else:
        return "boolean" if numba_type == types.boolean else str(numba_type)
    cls = getattr(numba_type, "instance_class", None)
    return {f"{cls.__module__}:{cls.__qualname__}": members} if cls else members


def _decode_type(encoded: Any) -> Any:
    match encoded.split() if isinstance(encoded, str) else None:
        case [scalar]:
            return getattr(types, scalar)
        case [dtype, ndim, layout, *readonly]:
            return types.Array(_decode_type(dtype), int(ndim), layout, readonly=bool(readonly))
    if isinstance(encoded, list):
        return types.BaseTuple.from_types([*map(_decode_type, encoded)])
    [(name, members)] = encoded.items()
    if name == "struct":
        return StructType((field, _decode_type(member)) for field, member in members.items())
    if isinstance(members, str):
        return types.IntEnumMember(resolve_name(name), _decode_type(members))
    return types.BaseTuple.from_types([*map(_decode_type, members)], resolve_name(name))
