"""Values that tell whether a file has changed."""

import hashlib
import os
from pathlib import Path


def get_stamp(path: Path) -> str | None:
    """Size, mtime and ctime, or None if `path` cannot be reached."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def compute_digest(path: Path) -> str | None:
    """SHA-256, or None if `path` is not a readable regular file."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
