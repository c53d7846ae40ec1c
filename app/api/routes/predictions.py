"""Routes for predicted ratings."""

from functools import partial
from typing import Annotated, TypedDict

from fastapi import APIRouter, Body
from pydantic import with_config

from app.api.schemas.items import ItemId
from app.api.schemas.users import UserId
from app.api.server.routing import BATCH_LIMIT, FORBID_EXTRA, Route, use_executor, use_fast_path
from app.api.server.service import Reader
from app.field_types import Id
from app.serving.schemas.responses import Prediction, Predictions

router = APIRouter(route_class=Route, tags=["Predictions"])

# Above either limit, a batch takes many milliseconds.
HEAVY_PAIR_COUNT = 2_000
HEAVY_USER_COUNT = 20


@with_config(FORBID_EXTRA)
class Pair(TypedDict):
    user_id: Id
    item_id: Id


@with_config(FORBID_EXTRA)
class Pairs(TypedDict):
    pairs: Annotated[list[Pair], BATCH_LIMIT]


@router.get("/users/{user_id}/predictions/{item_id}", operation_id="predict")
@use_fast_path
@use_executor("ranking")
def predict_rating(service: Reader, user_id: UserId, item_id: ItemId) -> Prediction:
    """The rating that the user would give, its 80% interval, and what it rests on."""
    return service.recommender.predict_rating(user_id, item_id)


@router.post("/predictions", operation_id="predict_many")
@use_fast_path
async def predict_ratings(
    service: Reader,
    body: Annotated[Pairs, Body(examples=[{"pairs": [{"user_id": "u1", "item_id": "heat"}]}])],
) -> Predictions:
    """Predictions in the order asked. An unknown item gets a null rating, and is no error."""
    pairs = [(pair["user_id"], pair["item_id"]) for pair in body["pairs"]]
    is_heavy = len(pairs) > HEAVY_PAIR_COUNT or len(dict(pairs)) > HEAVY_USER_COUNT
    predict_batch = partial(service.recommender.predict_ratings, pairs)
    return await service.executors.run("bulk" if is_heavy else "ranking", predict_batch)
