"""Arrays to PNG."""

import imagecodecs
import numpy as np


def encode_mask(mask: np.ndarray) -> bytes:
    """A boolean mask, grey or RGB, as 8 bits of 0 and 255."""
    pixels = np.negative(mask.view(np.uint8))
    # Masks are long runs already: a filter would cost most of the time and save nothing.
    return bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.NONE))


def encode_image(pixels: np.ndarray) -> bytes:
    """Grey or RGB of 8 or 16 bits."""
    return bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.UP))
