"""The one reader of images. A file's format is detected from its content, never by its name."""

import gzip
import io
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from vessel_monai.core.errors import NotAnImageError, VesselError
from vessel_monai.io.image import Frame, LoadedImage, Source
from vessel_monai.io.image_file import ImageFile
from vessel_monai.io.names import has_image_suffix
from vessel_monai.io.raster import RasterFile

# Old DICOM has no preamble, and starts with one of the first few elements of group 2 or 8.
BARE_DICOM_SIGNATURES = (
    b"\x02\0\0\0",
    b"\x08\0\0\0",
    b"\x08\0\x05\0",
    b"\x08\0\x08\0",
    b"\x08\0\x16\0",
)


class _GzipStream(gzip.GzipFile):
    def fileno(self) -> int:
        """Given a descriptor, a decoder would read the compressed bytes from it."""
        raise io.UnsupportedOperation


def read_image(source: Source, grey: bool = False, min_side: int | None = None) -> LoadedImage:
    """Read a file or a frame, or take an array, upright and without its alpha channel.

    With `min_side`, a large image is halved up to three times while its shorter side stays
    that long. A JPEG is decoded at that size, which is much quicker.
    """
    if isinstance(source, LoadedImage):
        if source.can_give(grey, min_side) or source.origin is None:
            return source.simplified(grey, min_side, source.origin)
        reread = read_image(source.origin, grey, min_side)
        return reread.invert() if source.inverted else reread
    if isinstance(source, np.ndarray):
        return LoadedImage.from_array(source).simplified(grey, min_side, source)
    if isinstance(source, Frame):
        with open_image(source.path) as file:
            return file.read(source.number, grey, min_side)
    with open_image(Path(source)) as file:
        if file.frames > 1:
            raise VesselError(f"the file has {file.frames} frames; choose one")
        return file.read(0, grey, min_side)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile]:
    with ExitStack() as stack:
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise NotAnImageError("not a regular file")
            file: Any = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(_GzipStream(fileobj=file))
            start = file.read(352)
            file.seek(0)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise VesselError("the compressed file is cut off or damaged") from error
        except OSError as error:
            raise VesselError(f"cannot be opened: {error.strerror}") from error
        yield _open_format(path, file, start)


def _open_format(path: Path, file: IO[bytes], start: bytes) -> ImageFile:
    """pydicom and nibabel take longer to import than a photograph takes to segment."""
    if not start:
        raise VesselError("the file is empty")
    if start[128:132] == b"DICM" or start.startswith(BARE_DICOM_SIGNATURES):
        from vessel_monai.io.dicom import DicomFile

        return DicomFile(path, file)
    if (is_version_1 := start[344:348] == b"n+1\0") or start[4:8] == b"n+2\0":
        from vessel_monai.io.nifti import NiftiFile

        return NiftiFile(path, file, version=1 if is_version_1 else 2)
    try:
        return RasterFile(path, file)
    except NotAnImageError as error:
        if has_image_suffix(path.name):
            raise VesselError("damaged: named like an image, but its content is none") from error
        raise
