"""A pydicom decoder plug-in for 12-bit JPEG and HTJ2K, which its installed decoders refuse."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

PLUGIN_NAME = "imagecodecs"
END_OF_IMAGE = b"\xff\xd9"
HTJ2K_SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
# This name and `is_available` are pydicom's plug-in interface.
DECODER_DEPENDENCIES = dict.fromkeys((uid.JPEGExtended12Bit, *HTJ2K_SYNTAXES), ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def select_plugin(syntax: str, bits_stored: int) -> str:
    """Empty for pydicom's own choice. It logs a traceback for each decoder that fails."""
    is_deep_jpeg = syntax == uid.JPEGExtended12Bit and bits_stored > 8
    return PLUGIN_NAME if is_deep_jpeg or syntax in HTJ2K_SYNTAXES else ""


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    if END_OF_IMAGE not in encoded[-64:]:
        raise EOFError  # The decoders would fill the rest with grey.
    is_jpeg = runner.transfer_syntax == uid.JPEGExtended12Bit
    pixels = imagecodecs.jpeg8_decode(encoded) if is_jpeg else imagecodecs.jpeg2k_decode(encoded)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return np.asarray(pixels).astype(runner.pixel_dtype, copy=False).tobytes()


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(PLUGIN_NAME, (__name__, "decode_frame"))
