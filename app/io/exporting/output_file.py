"""Atomic replacement of an output file, which keeps the old file's access rights."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory


def create_scratch_directory(path: Path) -> TemporaryDirectory[str]:
    """Return a directory that only its owner can read, on the file system of the output `path`."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file.")
    if not target.parent.is_dir():
        raise OSError(f"The directory {target.parent} does not exist.")
    return TemporaryDirectory(prefix=".cimf-", dir=target.parent)


def replace_file(temporary_path: Path, path: Path) -> None:
    """Move a file from the scratch directory to `path` or, if that is a symlink, to its target."""
    target = path.resolve()
    if target.exists():
        _copy_access_rights(target, temporary_path)
    temporary_path.replace(target)


def _copy_access_rights(source: Path, destination: Path) -> None:
    """Copy the mode and the ACL, and the group and owner as far as this process may set them."""
    status = source.stat()
    with suppress(OSError):
        os.chown(destination, -1, status.st_gid)
    shutil.copystat(source, destination)
    os.utime(destination)  # `copystat` also copied the modification time
    if destination.stat().st_gid != status.st_gid:  # another group must not gain these rights
        destination.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
    with suppress(OSError):
        os.chown(destination, status.st_uid, -1)
