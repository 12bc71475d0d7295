"""Files that are either complete or absent."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replace_atomically(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A path to write to, which becomes `path` when the block ends without an error.

    It is in `scratch`, which must be on the same file system, or else beside `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | bytearray, scratch: Path | None = None) -> None:
    with replace_atomically(path, scratch) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2, default=str) + "\n").encode())
