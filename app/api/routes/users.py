"""Routes for users."""

from typing import Annotated, cast

from fastapi import APIRouter, Body, Path, Query

from app import storage
from app.api.routes.writes import Counts, translate_invalid_record
from app.api.schemas.pagination import Page, SearchQuery, serialize_page
from app.api.schemas.users import NewUser, User, UserId, UserMerge, UserPatch, serialize_user
from app.api.server.routing import BATCH_LIMIT, Route, as_list
from app.api.server.service import Reader, Writer
from app.field_types import Id

router = APIRouter(route_class=Route, tags=["Users"])

EXAMPLE_PROFILE = {"attributes": {"country": "PT"}, "interests": {"genre": ["Crime", "Drama"]}}


@router.post("/users")
def add_users(
    service: Writer,
    body: Annotated[
        NewUser | Annotated[list[NewUser], BATCH_LIMIT],
        Body(examples=[{"id": "u1", **EXAMPLE_PROFILE}]),
    ],
) -> Counts:
    """Create or update one user or a list. A rating or an event creates its user too."""
    changes = cast(list[storage.UserChange], as_list(body))
    with translate_invalid_record(body):
        return cast(Counts, service.store.users.upsert_many(changes)._asdict())


@router.get("/users")
def list_users(service: Reader, query: Annotated[SearchQuery, Query()]) -> Page[User]:
    """Users in order of creation, or the closest to a search first."""
    page = service.store.users.get_page(query.cursor, query.limit, query.search)
    return serialize_page(page, serialize_user)


@router.get("/users/{user_id}")
def get_user(service: Reader, user_id: UserId) -> User:
    return serialize_user(service.store.users.get_by_id(user_id))


@router.patch("/users/{user_id}", operation_id="change_user")
def patch_user(
    service: Writer, user_id: UserId, body: Annotated[UserPatch, Body(examples=[EXAMPLE_PROFILE])]
) -> User:
    """Merge attributes and interests into the stored ones. `null` removes one."""
    change = cast(storage.UserChange, {**body, "id": user_id})
    with translate_invalid_record(body):
        return serialize_user(service.store.users.apply_patch(change))


@router.post("/users/{user_id}/merge")
def merge_user(
    service: Writer,
    user_id: Annotated[Id, Path(description="The account. Percent-encoded.", examples=["ana"])],
    body: Annotated[UserMerge, Body(examples=[{"from": "u1"}])],
) -> User:
    """Move a guest's history to the account that they signed in to, and delete the guest.

    Later writes under the guest's id go to the account.
    """
    service.recommender.flush_recorders()  # the guest may have only queued lists
    with translate_invalid_record(body):
        return serialize_user(service.store.users.merge_users(user_id, body["from"]))


@router.delete("/users/{user_id}")
def delete_user(service: Writer, user_id: UserId) -> User:
    """Delete the user, their ratings, events and impressions. No model holds anything of theirs.

    Ratings and events that are dated before the deletion are ignored from then on.
    """
    service.recommender.flush_recorders()  # the user may have only queued lists
    return serialize_user(service.store.users.delete_by_id(user_id))
