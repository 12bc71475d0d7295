"""Names output files, and writes them without overwriting an existing file."""

import filecmp
import itertools
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from vessel_monai.io.atomic import PARTIAL_SUFFIX
from vessel_monai.io.names import strip_image_suffix

MAX_NAME_BYTES = 200


def generate_output_names(relative: PurePath) -> Iterator[str]:
    """Names for the outputs of the input at `relative`, by preference. None contains `~`."""
    # A directory must not have a name that another input's output file can have.
    directories = [
        re.sub(r"(?i)\.(png|gz|js|frames)$", r"\g<0>_", _sanitize_name(part))
        for part in relative.parts[:-1]
    ]
    plain = _sanitize_name(strip_image_suffix(relative.name))
    numbered = (f"{plain}-{number}" for number in itertools.count(2))
    for name in itertools.chain([plain, _sanitize_name(relative.name)], numbered):
        yield "/".join([*directories, name])


def _sanitize_name(part: str) -> str:
    truncated = part.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
    return re.sub(r'[\x00-\x1f<>:"\\|?*~]', "_", truncated) or "_"


def generate_alternative_paths(relative_path: str) -> Iterator[str]:
    """`masks/a.png`, then `masks/a~2.png` and so on. A number in `relative_path` is ignored."""
    match = re.fullmatch(r"(.*?)(?:~\d+)?(\.nii\.gz|\.\w+)?", relative_path, re.DOTALL)
    assert match
    stem, suffix = match[1], match[2] or ""
    yield f"{stem}{suffix}"
    for number in itertools.count(2):
        yield f"{stem}~{number}{suffix}"


def get_frame_path(directory: str, name: str, frame: int | None) -> str:
    return f"{directory}/{name}" if frame is None else f"{directory}/{name}.frames/{frame:04}"


class OutputFiles:
    """Writes each file atomically. `written` has the size and mtime by relative path."""

    def __init__(self, out: Path, scratch: Path) -> None:
        self.out = out
        self.scratch = scratch
        self.written: dict[str, tuple[int, int]] = {}

    def write(self, name: str, suffix: str, content: bytes) -> str:
        with self.draft() as draft:
            draft.write_bytes(content)
            return self.publish(draft, name, suffix)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        draft = self.scratch / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def publish(self, draft: Path, name: str, suffix: str) -> str:
        """Adds `~2` if another file has the name. An identical one is reused, as after a kill."""
        for number in itertools.count(1):
            relative = f"{name}{f'~{number}' if number > 1 else ''}{suffix}"
            path = self.out / relative
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)
                break
            if path.is_file() and filecmp.cmp(draft, path, shallow=False):
                break
        status = path.stat()
        self.written[relative] = status.st_size, status.st_mtime_ns
        return relative
