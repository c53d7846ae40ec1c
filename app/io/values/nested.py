"""Parsing and flattening of nested values into attributes: scalars and lists of scalars."""

import ast
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

_NAME_KEYS = ("name", "title", "label")
_MAX_LITERAL_LENGTH = 2**18
# NumPy prints ['a' 'b'], which Python would concatenate. Group 3 matches where a comma is missing.
_STRING_LITERAL = re.compile(r"""((['"])(?:\\.|(?!\2)[^\\])*+(?:\2|$))(\s+(?=['"]))?""")
_BRACKETED = re.compile(r"""(?s)\[.*\]|\{.*\}|\(['"].*\)""")
_SQL_ARRAY = re.compile(r"\{(?!\w{8}-\w{4}-)[^{}:\r\n]+\}")  # {a,"b c"}, but not a GUID


def parse_nested(value: Any) -> Any:
    """Parse a list or object in JSON, Python, NumPy or SQL syntax. Other values are unchanged."""
    if type(value) is not str or not _BRACKETED.fullmatch(value):
        return value
    with suppress(ValueError):
        return from_json(value)
    if len(value) > _MAX_LITERAL_LENGTH:
        return value
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        source = _STRING_LITERAL.sub(lambda match: match[1] + "," * bool(match[3]), value)
        literal = ast.literal_eval(source)
        if isinstance(literal, list | tuple | set):
            return sorted(literal) if isinstance(literal, set) else list(literal)
        return literal if isinstance(literal, dict) else value
    if _SQL_ARRAY.fullmatch(value):
        return next(csv.reader([value[1:-1]], skipinitialspace=True, escapechar="\\"))
    return value


def flatten_value(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield (attribute name, value) pairs.

    An object yields `name.key` for each key. A list of objects yields the list of their names, or,
    for objects with no name, one list per key.
    """
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten_value(f"{name}.{key}", child)
    elif isinstance(value, list) and any(isinstance(child, list | dict | None) for child in value):
        distinct_values: dict[str, dict[Any, None]] = {}
        for element in value:
            for key, child in flatten_value(name, _reduce_to_name(element)):
                scalars = filter(_is_scalar, child if isinstance(child, list) else [child])
                distinct_values.setdefault(key, {}).update(dict.fromkeys(scalars))
        yield from ((key, list(values)) for key, values in distinct_values.items())
    else:
        yield name, value


def _reduce_to_name(element: Any) -> Any:
    if isinstance(element, dict):
        return next((element[key] for key in _NAME_KEYS if key in element), element)
    return element


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)
