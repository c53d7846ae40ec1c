"""Codecs between records (dataclasses or named tuples) and dicts with the stored names."""

from collections.abc import Callable
from typing import Any

from app.model.serialization.array_tree import ArrayTree


class RecordCodec:
    """Encodes a record, or a list of records, of one type.

    `names` has a word for each field: `stored_name:field_name`, or one name if they are equal.
    A word that ends with `?` is absent from older archives, which get the field's default.
    `nested` gives, by stored name, the codecs of the fields that are records themselves.
    """

    def __init__(
        self, record_type: Callable[..., Any], names: str, **nested: RecordCodec | MappingCodec
    ) -> None:
        self._record_type, self._nested = record_type, nested
        words = names.replace("?", "").split()
        self._fields = {word.split(":")[0]: word.split(":")[-1] for word in words}
        self._required = [word.split(":")[0] for word in names.split() if not word.endswith("?")]

    def encode_record(self, record: Any) -> Any:
        if isinstance(record, list):
            return [self.encode_record(element) for element in record]
        tree = {name: getattr(record, field) for name, field in self._fields.items()}
        return tree | {
            name: codec.encode_record(tree[name]) for name, codec in self._nested.items()
        }

    def decode_record(self, tree: ArrayTree | list[ArrayTree]) -> Any:
        if isinstance(tree, list):
            return [self.decode_record(element) for element in tree]
        if missing := [name for name in self._required if name not in tree]:
            raise ValueError(f"model archive has no {missing[0]!r} entry")
        tree = tree | {
            name: codec.decode_record(tree[name])
            for name, codec in self._nested.items()
            if name in tree
        }
        fields = {field: tree[name] for name, field in self._fields.items() if name in tree}
        return self._record_type(**fields)


class MappingCodec:
    """Encodes a dict whose values are records of one type."""

    def __init__(self, codec: RecordCodec) -> None:
        self._codec = codec

    def encode_record(self, records: dict[str, Any]) -> ArrayTree:
        return {name: self._codec.encode_record(record) for name, record in records.items()}

    def decode_record(self, tree: ArrayTree) -> dict[str, Any]:
        return {name: self._codec.decode_record(subtree) for name, subtree in tree.items()}
