"""Cache the serving model in a local file, so that a host's workers memory-map one copy."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.storage.model_registry.array_file import Arrays, decode_arrays, map_arrays

logger = logging.getLogger(__name__)


class ModelCache:
    """One file for each database. Replacing or unlinking it leaves existing mappings valid."""

    def __init__(self, directory: Path, database_url: str) -> None:
        self._directory = directory
        self._path = directory / f"{hashlib.sha256(database_url.encode()).hexdigest()[:16]}.model"
        self._was_used = False

    def load_arrays(self, checksum: str, download: Callable[[], Iterable[bytes]]) -> Arrays:
        """Map the file, downloading it on a miss. Falls back to a private copy on an I/O error."""
        self._was_used = True
        try:
            with self._lock_directory():
                with suppress(FileNotFoundError), self._path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == checksum:
                        return map_arrays(file)
                self._path.unlink(missing_ok=True)
                with self._path.open("x+b") as file:
                    file.writelines(download())
                    return map_arrays(file)
        except OSError as error:
            logger.warning("the model cannot be shared through CIMF_CACHE_DIR: %s", error)
            self.close()
            return decode_arrays(download())

    def close(self) -> None:
        if self._was_used:
            with suppress(OSError):
                self._path.unlink()

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        self._directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._directory, os.O_RDONLY)
        try:
            if os.fstat(descriptor).st_uid not in (0, os.getuid()):
                raise PermissionError(f"{self._directory} belongs to another user")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
