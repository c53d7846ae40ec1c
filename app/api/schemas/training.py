"""Request and response models of the routes for training runs and models."""

from datetime import datetime
from typing import Annotated, Any, TypedDict, cast

from fastapi import Path

from app.serving.schemas.controls import MAX_COUNT
from app.storage import ModelInfo

SerialNumber = Annotated[int, Path(ge=0, le=MAX_COUNT, examples=[1])]


class Model(TypedDict):
    """`pinned` marks a rollback, which the schedule leaves in place."""

    version: int
    run_id: int
    created_at: datetime
    events: int
    size_bytes: int
    serving: bool
    pinned: bool
    damaged: bool
    report: dict[str, Any]
    choices: dict[str, Any]


class ModelList(TypedDict):
    items: list[Model]


def serialize_model(info: ModelInfo) -> Model:
    return cast(Model, {name: getattr(info, name) for name in Model.__annotations__})
