"""The validated options of `cimf evaluate`."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from app.splitting.errors import EvaluationError
from app.splitting.folds import FoldSplitKind
from app.splitting.temporal import TemporalSplitKind

# These are not `type` statements, because `get_args` must see the flattened literals.
FactorizationName = Literal["cimf", "pmf", "rsvd", "ismf", "psmf", "csmf", "jsmf"]
ItemBasedName = Literal["item-cosine", "item-pearson", "item-adjusted", "item-coupled"]
TemporalBaselineName = Literal[
    "trending", "sequential-rules", "frequency", "item-knn", "ease", "tfidf", "tifu-knn"
]
FoldMethodName = Literal[
    FactorizationName, "ubcf", "ibcf", ItemBasedName, "mean", "biases", "popular", "served"
]
MethodName = Literal[FoldMethodName, TemporalBaselineName]
SplitKind = Literal[FoldSplitKind, TemporalSplitKind]

FOLD_METHODS: tuple[MethodName, ...] = get_args(FoldMethodName)
FACTORIZATIONS: tuple[MethodName, ...] = get_args(FactorizationName)
METHOD_GROUPS = {"paper": (*FACTORIZATIONS, "ubcf", "ibcf"), "item-based": get_args(ItemBasedName)}


def _split_commas(value: object) -> object:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def _expand_method_groups(value: object) -> object:
    if not isinstance(value, str):
        return value
    words = [word.strip() for word in value.lower().split(",")]
    return [name for word in words for name in METHOD_GROUPS.get(word, [word])]


CommaSeparated = BeforeValidator(_split_commas)
Distinct = AfterValidator(lambda values: list(dict.fromkeys(values)))
Dimension = Annotated[int, Field(ge=1, le=1000)]


class EvaluationConfig(BaseModel):
    """Field names are the command's options. None selects all applicable methods or attributes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    methods: Annotated[list[MethodName], BeforeValidator(_expand_method_groups), Distinct] | None
    dims: Annotated[list[Dimension], CommaSeparated, Distinct, AfterValidator(sorted)]
    attributes: Annotated[list[str], CommaSeparated, Distinct] | None
    split: SplitKind
    folds: int = Field(ge=2, le=100)
    given: int = Field(ge=0, le=10**9)
    seed: int = Field(ge=0, lt=2**32)
    ranked_users: int = Field(ge=0)
    lists: int = Field(ge=1)
    neighbours: int = Field(ge=1, le=2000)
    min_common: int = Field(ge=1, le=10**9)
    shrinkage: float = Field(ge=0, le=10**6)

    @property
    def is_temporal(self) -> bool:
        return self.split in get_args(TemporalSplitKind)

    def select_methods(self, supported: Sequence[MethodName], reason: str) -> Sequence[MethodName]:
        """Return the methods to compare. `reason` is the error text for an unsupported one."""
        if unsupported := [name for name in self.methods or () if name not in supported]:
            raise EvaluationError(f"{unsupported[0]} {reason}. Choose from {', '.join(supported)}.")
        return self.methods or supported
