"""JPEG, through libjpeg-turbo. Pillow ignores its reports of corrupt data."""

import io

import numpy as np
import simplejpeg
from PIL import Image

DATA_LOSS_MESSAGES = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")


def decode_jpeg(
    content: bytes, shape: tuple[int, int], grey: bool, reduction: int
) -> tuple[np.ndarray, bool]:
    """The pixels at 1 / `reduction` of `shape`, and whether the data was free of stray bytes."""
    rows, columns = (-(-side // reduction) for side in shape)
    try:
        pixels = simplejpeg.decode_jpeg(
            content, "GRAY" if grey else "RGB", min_height=rows, min_width=columns
        )
    except ValueError as error:
        message = str(error).lower()
        if any(phrase in message for phrase in DATA_LOSS_MESSAGES):
            raise
        # Cameras write harmless non-standard markers too, which Pillow tolerates.
        image = Image.open(io.BytesIO(content), formats=["JPEG"])
        image.draft("L" if grey else "RGB", (shape[1] // reduction, shape[0] // reduction))
        return np.asarray(image.convert("L" if grey else "RGB")), "corrupt" not in message
    return (pixels[..., 0] if grey else pixels), True


def apply_exif_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels as a viewer displays them."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::row_step, ::column_step])
