"""Conversion between a tree of dicts, lists and arrays, and a flat mapping of named arrays."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_VERSION = 2
INDEX_ARRAY = "plain"  # the tree as JSON bytes, with each array replaced by its name

type ArrayTree = dict[str, Any]


class NewerFormatError(Exception):
    """The model was written by a later release. It is not corrupt."""


def read_format_version(arrays: Mapping[str, np.ndarray]) -> int:
    if "format" not in arrays:
        raise ValueError("model archive has no 'format' array")
    if (version := int(arrays["format"][0])) > FORMAT_VERSION:
        raise NewerFormatError(
            f"model archive has format {version}; this release reads up to {FORMAT_VERSION}"
        )
    return version


def flatten_tree(tree: ArrayTree) -> dict[str, np.ndarray]:
    """Return the tree's arrays, named by their dotted paths, with the version and the index."""
    arrays: dict[str, np.ndarray] = {}
    index = np.frombuffer(json.dumps(_extract_arrays(tree, "model", arrays)).encode(), np.uint8)
    return {"format": np.array([FORMAT_VERSION]), INDEX_ARRAY: index, **arrays}


def unflatten_tree(
    arrays: Mapping[str, np.ndarray], expected_version: int = FORMAT_VERSION
) -> ArrayTree:
    """Rebuild the tree, without copying `arrays`."""
    if (version := read_format_version(arrays)) != expected_version:
        raise ValueError(
            f"model archive has format {version}, and has not been upgraded to {expected_version}"
        )
    tree: ArrayTree = _insert_arrays(json.loads(arrays[INDEX_ARRAY].tobytes()), "model", arrays)
    return tree


# Not closures: a recursive closure is a reference cycle, which keeps a replaced model in memory.
def _extract_arrays(node: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, np.ndarray):
        arrays[path] = np.ascontiguousarray(node)
        return path
    if isinstance(node, dict):
        return {key: _extract_arrays(child, f"{path}.{key}", arrays) for key, child in node.items()}
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return [_extract_arrays(child, f"{path}.{i}", arrays) for i, child in enumerate(node)]
    return node


def _insert_arrays(node: Any, path: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if path in arrays:
        return np.asarray(arrays[path])
    if isinstance(node, dict):
        return {key: _insert_arrays(child, f"{path}.{key}", arrays) for key, child in node.items()}
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return [_insert_arrays(child, f"{path}.{i}", arrays) for i, child in enumerate(node)]
    return node
