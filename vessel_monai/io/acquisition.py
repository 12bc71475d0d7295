"""What a header states about how an image was acquired."""

import math
from typing import NamedTuple

SQUARE_TOLERANCE = 0.01
# A larger ratio is a slice thickness or a corrupt value, not a pixel's shape.
MAX_PIXEL_ASPECT = 8

DETECTOR_SOURCE = "detector spacing"
UNCALIBRATED_SOURCE = "uncalibrated pixel spacing"
WARNING_BY_SOURCE = {
    DETECTOR_SOURCE: "the scale is the detector's, so sizes in the patient are smaller",
    UNCALIBRATED_SOURCE: "the pixel spacing is not known to be calibrated, "
    "so sizes in the patient may differ",
}


class Scale(NamedTuple):
    """The size of a pixel.

    Attributes:
        spacing_mm: between rows and between columns; None where the stated one is impossible.
        source: the value of the `scale_source` column.
        warning: why the spacing is missing, or may not be the spacing in the patient.
    """

    spacing_mm: tuple[float, float] | None = None
    source: str | None = None
    warning: str | None = None

    @classmethod
    def from_source(cls, spacing_mm: tuple[float, float], source: str) -> "Scale":
        return cls(spacing_mm, source, WARNING_BY_SOURCE.get(source))


class Acquisition(NamedTuple):
    """The geometry and anatomy of one frame. None is a value that the header does not state.

    Attributes:
        scale: as stated, not yet checked for plausibility.
        shape: the frame's (rows, columns).
        pixel_aspect: a pixel's height divided by its width; exactly 1 for square pixels.
        angles: the positioner's primary and secondary angle, in degrees.
        eye: `left` or `right`.
        centred_on: `macula` or `disc`.
        is_heart: whether the imaged body part is the heart.
    """

    scale: Scale = Scale()
    shape: tuple[int, int] | None = None
    pixel_aspect: float = 1.0
    angles: tuple[float | None, float | None] = (None, None)
    eye: str | None = None
    centred_on: str | None = None
    is_heart: bool | None = None


def compute_pixel_aspect(height: float, width: float) -> float:
    """`height / width`, or exactly 1 where that is nearly square or implausible."""
    aspect = height / width
    is_square = math.isclose(aspect, 1, rel_tol=SQUARE_TOLERANCE)
    return aspect if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT and not is_square else 1.0
