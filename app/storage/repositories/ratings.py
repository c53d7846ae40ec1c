"""Ratings, and the `interaction` events that the API presents as ratings with `rating: null`."""

import sqlalchemy as sa

from app.storage.engine.database import LockMode
from app.storage.errors import NotFoundError
from app.storage.ingestion.deletion import delete_interactions
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.ingestion.writer import InteractionWriter
from app.storage.interaction_columns import InteractionColumns
from app.storage.records import INTERACTION_CODE, Page, Rating, RatingRows, to_display_time
from app.storage.repositories.items import get_item
from app.storage.repositories.users import get_user_key
from app.storage.schema.tables import events, items, ratings

_ITEM_TITLES = sa.select(*items.c["key", "id", "title"])
_RATINGS = sa.select(*ratings.c["item_key", "rating", "time"])
_NULL_RATINGS = (
    sa.select(events.c.item_key, sa.null(), sa.func.max(events.c.time))
    .where(events.c.type == INTERACTION_CODE)
    .group_by(events.c.item_key)
)


class RatingRepository(InteractionWriter[RatingRows]):
    def delete_pair(self, user_id: str, item_id: str) -> None:
        """Delete the user's rating and `interaction` events for the item, but no other events."""
        with self._database.begin_write(LockMode.ROWS) as tx:
            locked = LockedUsers.from_ids(tx, [user_id])
            user_key, item_key = locked.get_existing_key(user_id), get_item(tx, item_id).key
            pair = {"user_key": user_key, "item_key": item_key}
            removed = InteractionColumns.concatenate(
                delete_interactions(tx, ratings, **pair),
                delete_interactions(tx, events, **pair, type=INTERACTION_CODE),
            )
            if not removed.row_count:
                raise NotFoundError(f"user {user_id!r} has no rating of item {item_id!r}")
            locked.apply_changes(removed=removed)

    def get_page(self, user_id: str, cursor: int | None, limit: int) -> Page[Rating]:
        """Return each item's rating, or else its latest `interaction` event, by item key."""
        with self._database.begin_read() as tx:
            user_key = get_user_key(tx, user_id)
            ratings_by_item: dict[int, tuple[float | None, int]] = {}
            # Ratings come last, so that they overwrite the null ratings of the same items.
            for select, table in ((_NULL_RATINGS, events), (_RATINGS, ratings)):
                query = select.where(table.c.user_key == user_key, table.c.item_key > (cursor or 0))
                rows = tx.connection.execute(query.order_by(table.c.item_key).limit(limit + 1))
                ratings_by_item |= {item_key: (rating, time) for item_key, rating, time in rows}
            item_keys = sorted(ratings_by_item)[:limit]
            titles = tx.fetch_rows(_ITEM_TITLES, {items.c.key: item_keys})
            entries = []
            for item_key, item_id, title in sorted(titles):
                rating, time = ratings_by_item[item_key]
                entries.append(Rating(item_id, title, rating, to_display_time(time, tx.timestamp)))
        return Page(entries, item_keys[-1] if len(ratings_by_item) > limit else None)
