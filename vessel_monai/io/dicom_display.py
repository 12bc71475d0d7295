"""Stored DICOM pixels to what a viewer shows: colour space, polarity and display shutter."""

import cv2
import numpy as np
from pydicom.pixels import convert_color_space

from vessel_monai.io.dicom_header import FrameHeader

LUT_SEQUENCES = ("ModalityLUTSequence", "VOILUTSequence", "PresentationLUTSequence")
YBR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
# Lossy compression and chroma subsampling push true YBR this far out of the RGB cube.
GAMUT_MARGIN = 24


def convert_to_rgb(pixels: np.ndarray, is_declared_ybr: bool) -> np.ndarray:
    """Transcoders often change the colour space and keep the declaration, so check the pixels."""
    is_ybr = _is_ybr(pixels, is_declared_ybr) if pixels.dtype == np.uint8 else is_declared_ybr
    return convert_color_space(pixels, "YBR_FULL", "RGB") if is_ybr else pixels


def is_stored_inverted(header: FrameHeader) -> bool:
    """Whether higher stored values are displayed darker."""
    # Presentation LUT Shape INVERSE restates MONOCHROME1; the two do not cancel (PS3.3 C.7.6.1).
    inversions = [
        header.get_string("PhotometricInterpretation") == "MONOCHROME1"
        or header.get_string("PresentationLUTShape") == "INVERSE",
        (header.get_number("RescaleSlope") or 1) < 0,
        *(_is_descending(lut) for name in LUT_SEQUENCES for lut in header.get_items(name)[:1]),
    ]
    return sum(inversions) % 2 == 1


def invert_stored_values(pixels: np.ndarray, bits_stored: int) -> np.ndarray:
    if pixels.dtype.kind == "f":
        return np.asarray(pixels.max() - pixels)
    if pixels.dtype.kind == "i":
        return ~pixels
    # Subtracting 12-bit data from a declared 16-bit maximum would leave it nearly white.
    used_bits = max(8, 2 * -(-int(pixels.max()).bit_length() // 2))
    return np.asarray(2 ** min(bits_stored, used_bits) - 1 - pixels)


def read_shutter(
    header: FrameHeader, shape: tuple[int, int], pixel_aspect: float
) -> np.ndarray | None:
    """True inside all shapes of the display shutter (PS3.3 C.7.6.11); None if it hides nothing.

    Coordinates start at 1. A shape that is incomplete or would hide everything is ignored.
    """
    names = header.get_strings("ShutterShape")
    if not names:
        return None
    row, column = np.ogrid[1 : shape[0] + 1, 1 : shape[1] + 1]
    openings = []
    sides = ("UpperHorizontal", "LowerHorizontal", "LeftVertical", "RightVertical")
    edges = [edge for side in sides for edge in header.get_numbers(f"Shutter{side}Edge", 1)]
    if "RECTANGULAR" in names and len(edges) == 4:
        top, bottom, left, right = edges
        openings.append(((top <= row) & (row <= bottom)) & ((left <= column) & (column <= right)))
    centre = header.get_numbers("CenterOfCircularShutter", 2)
    radius = header.get_number("RadiusOfCircularShutter")
    if "CIRCULAR" in names and centre and radius:
        # The radius is in pixels along a row.
        half_chords = radius**2 - ((row - centre[0]) * pixel_aspect) ** 2
        openings.append((column - centre[1]) ** 2 <= half_chords)
    vertices = header.get_numbers("VerticesOfThePolygonalShutter")
    if "POLYGONAL" in names and len(vertices) >= 6 and len(vertices) % 2 == 0:
        points = np.clip(np.reshape(vertices, (-1, 2))[:, ::-1] - 1, -(2**17), 2**17)
        polygon = cv2.fillPoly(np.zeros(shape, np.uint8), [points.astype(np.int32)], 1)
        openings.append(polygon.view(bool))
    inside = np.ones(shape, bool)
    for opening in openings:
        if np.count_nonzero(opening) > 1:
            inside &= opening
    return None if inside.all() or not inside.any() else inside


def _is_ybr(pixels: np.ndarray, is_declared_ybr: bool) -> bool:
    step = max(min(pixels.shape[:2]) // 48, 1)
    sample = pixels[::step, ::step].reshape(-1, 3).astype(np.float32)
    as_rgb = (sample - (0, 128, 128)) @ YBR_TO_RGB.T
    out_of_gamut = (np.abs(as_rgb - 127.5) > 127.5 + GAMUT_MARGIN).any(axis=1).mean()
    if is_declared_ybr:
        return bool(out_of_gamut < 0.1)
    # A grey or red image has a Cb of at most 128 and a Cr of at least 128. As RGB it would be
    # teal where it is dark and purple where it is bright.
    luma, blue, red = sample.T
    is_grey_or_red = ((blue < 140) & (red > 116) & (red > blue - 8)).mean() > 0.95
    return bool(out_of_gamut < 0.01 and is_grey_or_red and np.abs(luma - blue).mean() > 8)


def _is_descending(lut: FrameHeader) -> bool:
    entries = lut.get_values("LUTData")
    if entries and isinstance(entries[0], bytes):
        entries = np.frombuffer(entries[0], "<u2", len(entries[0]) // 2).tolist()
    return len(entries) > 1 and bool(entries[0] > entries[-1])
