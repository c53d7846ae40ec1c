"""Request and response models of the user routes."""

from typing import Annotated, NotRequired, TypedDict, cast

from fastapi import Path
from pydantic import with_config

from app import storage
from app.api.server.routing import FORBID_EXTRA
from app.field_types import AttributePatch, Attributes, Id, Interests

UserId = Annotated[Id, Path(description="Percent-encoded.", examples=["u1"])]


@with_config(FORBID_EXTRA)
class NewUser(TypedDict):
    """`interests` are values of the items' attributes that the user has ticked."""

    id: Id
    attributes: NotRequired[Attributes]
    interests: NotRequired[Interests]


@with_config(FORBID_EXTRA)
class UserPatch(TypedDict, total=False):
    attributes: AttributePatch | None
    interests: AttributePatch | None


UserMerge = TypedDict("UserMerge", {"from": Id})
with_config(FORBID_EXTRA)(UserMerge)


class User(TypedDict):
    """`interactions` are those of the `events` that have the type `interaction`."""

    id: str
    ratings: int
    interactions: int
    events: int
    attributes: Attributes
    interests: Interests


def serialize_user(user: storage.User) -> User:
    return cast(User, user._asdict())
