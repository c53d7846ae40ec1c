"""Validation of the `identify` and `alias` messages in a Segment archive."""

from pydantic_core import to_json

from app.io.mappings.mapped_files import MappedFile
from app.io.report import BadRow, BadRows
from app.io.segment.identities import IDENTITY_TYPES, Identity, read_identity
from app.io.segment.message_fields import InvalidMessageError, MessageFields


class IdentityLog:
    """Holds only the latest of equal messages, because a site repeats one on every page."""

    def __init__(self) -> None:
        self.message_count = 0
        self._latest: dict[bytes, Identity] = {}

    def add_file(self, file: MappedFile, bad_rows: BadRows) -> int:
        """Return the number of such messages in `file`. Invalid ones are added to `bad_rows`."""
        row_count = 0
        for line, values, _ in file.source_reader.iter_records():
            if values.get("type") not in IDENTITY_TYPES:
                continue
            row_count += 1
            try:
                identity = read_identity(MessageFields(values, values["type"]))
            except InvalidMessageError as error:
                bad_rows.add(1, [BadRow(file.name, line, str(error))])
                continue
            self.message_count += 1
            key = to_json([identity.change, identity.previous_id])
            earlier = self._latest.pop(key, identity)
            self._latest[key] = identity._replace(time=max(identity.time, earlier.time))
        return row_count

    def list_in_time_order(self) -> list[Identity]:
        return sorted(self._latest.values(), key=lambda identity: identity.time)
