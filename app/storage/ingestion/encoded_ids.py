"""Dictionary-encoded id columns, so that a large batch processes each distinct string once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.numerics.types import Ints


@dataclass(frozen=True, eq=False)
class EncodedIds(Sequence[str]):
    """A sequence whose element `i` is `names[codes[i]]`."""

    names: list[str]  # distinct, and each is referenced by a code
    codes: Ints

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str]:
        return map(self.names.__getitem__, self.codes.tolist())

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index] if isinstance(index, slice) else self.names[self.codes[index]]


def get_distinct_ids(ids: Sequence[str]) -> list[str]:
    return ids.names if isinstance(ids, EncodedIds) else list(dict.fromkeys(ids))


def map_ids(mapping: Mapping[str, int], ids: Sequence[str]) -> NDArray[np.int64]:
    """Look up every id in `mapping`. Returns `[len(ids)]`."""
    if isinstance(ids, EncodedIds):
        return map_ids(mapping, ids.names)[ids.codes]
    return np.fromiter(map(mapping.__getitem__, ids), np.int64, len(ids))
