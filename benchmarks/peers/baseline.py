"""The server that a team would wire together instead: FastAPI, SQLAlchemy, SQLite and implicit.

It stores ratings, fits ALS, and solves a user from their stored history on each request. It has no
attributes, filters, checks or predicted ratings. GLUE_DB names its database, a new file.
"""

import os
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from fastapi import FastAPI
from implicit.als import AlternatingLeastSquares
from pydantic import BaseModel
from scipy.sparse import csr_matrix

SCHEMA = """CREATE TABLE ratings (
    user_id TEXT, item_id TEXT, rating REAL, PRIMARY KEY (user_id, item_id)) WITHOUT ROWID"""
SAVE = sa.text("""INSERT INTO ratings VALUES (:user_id, :item_id, :rating)
    ON CONFLICT DO UPDATE SET rating = excluded.rating""")
SEEN = sa.text("SELECT item_id FROM ratings WHERE user_id = :user_id")


class Rating(BaseModel):
    user_id: str
    item_id: str
    rating: float


class Scored(BaseModel):
    item_id: str
    score: float


class ListResponse(BaseModel):
    items: list[Scored]


class Fitted(NamedTuple):
    als: AlternatingLeastSquares
    item_ids: list[str]
    columns: dict[str, int]


app = FastAPI()
database = sa.create_engine(f"sqlite:///{os.environ['GLUE_DB']}", pool_size=40)
with database.begin() as connection:
    for statement in ("PRAGMA journal_mode = WAL", SCHEMA):
        connection.exec_driver_sql(statement)


@app.post("/ratings")
def add_ratings(body: Rating | list[Rating]) -> dict[str, int]:
    rows = [vars(rating) for rating in ([body] if isinstance(body, Rating) else body)]
    with database.begin() as connection:
        connection.execute(SAVE, rows)
    return {"stored": len(rows)}


@app.post("/admin/retrain")
def retrain() -> dict[str, str]:
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    with database.connect() as connection:
        pairs = [
            (users.setdefault(user, len(users)), items.setdefault(item, len(items)))
            for user, item in connection.exec_driver_sql("SELECT user_id, item_id FROM ratings")
        ]
    als = AlternatingLeastSquares(factors=64, regularization=60, alpha=3, random_state=0)
    seen = csr_matrix((np.ones(len(pairs), np.float32), tuple(np.transpose(pairs))))
    als.fit(seen, show_progress=False)
    app.state.fitted = Fitted(als, list(items), items)
    return {"status": "succeeded"}


@app.get("/users/{user_id}/recommendations")
def recommend_items(user_id: str, n: int = 10) -> ListResponse:
    als, item_ids, columns = app.state.fitted
    with database.connect() as connection:
        history = connection.scalars(SEEN, {"user_id": user_id}).all()
    indices = [columns[item] for item in history if item in columns]
    ones = np.ones(len(indices), np.float32)
    seen = csr_matrix((ones, indices, [0, len(indices)]), shape=(1, len(item_ids)))
    best = zip(*als.recommend(0, seen, N=n, recalculate_user=True), strict=True)
    return ListResponse(
        items=[Scored(item_id=item_ids[column], score=score) for column, score in best]
    )
