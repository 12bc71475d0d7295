"""Scale, angles and position in the patient, from a DICOM header. Sections are those of PS3.3."""

import math

import numpy as np

from vessel_monai.io.acquisition import (
    DETECTOR_SOURCE,
    UNCALIBRATED_SOURCE,
    Acquisition,
    Scale,
    compute_pixel_aspect,
)
from vessel_monai.io.dicom_anatomy import read_centring, read_eye, read_is_heart
from vessel_monai.io.dicom_header import FrameHeader
from vessel_monai.io.image_file import IMAGE_AFFINE

# Spacings that are closer than this differ by rounding, not by a magnification.
ROUNDING_TOLERANCE = 0.03
MAX_MAGNIFICATION = 4

type Spacing = tuple[float, float]


def read_acquisition(header: FrameHeader, frame: int, frame_count: int) -> Acquisition:
    primary, secondary = (
        _read_angle(header, axis, frame, frame_count) for axis in ("Primary", "Secondary")
    )
    return Acquisition(
        scale=_read_scale(header),
        shape=(header.get_values("Rows")[0], header.get_values("Columns")[0]),
        pixel_aspect=read_pixel_aspect(header),
        angles=(primary, secondary),
        eye=read_eye(header),
        centred_on=read_centring(header),
        is_heart=read_is_heart(header),
    )


def read_pixel_aspect(header: FrameHeader) -> float:
    """Pixel Aspect Ratio counts only where there is no spacing (C.7.6.3.1.7), or a placeholder."""
    spacing = _read_scale(header).spacing_mm or _read_spacing(header, "NominalScannedPixelSpacing")
    if spacing in (None, (1, 1)):
        spacing = _read_spacing(header, "PixelAspectRatio")
    return compute_pixel_aspect(*spacing) if spacing else 1.0


def read_affine(header: FrameHeader) -> np.ndarray:
    """From (column, row, frame) to NIfTI's millimetres, where a viewer places the image."""
    spacing = _read_spacing(header, "PixelSpacing") or _read_spacing(header, "ImagerPixelSpacing")
    row_spacing, column_spacing = spacing or (1, 1)
    directions = np.reshape(header.get_numbers("ImageOrientationPatient", 6) or [0] * 6, (2, 3))
    if not np.allclose(directions @ directions.T, np.eye(2), atol=0.01):
        directions = np.eye(2, 3)
    across, down = directions
    origin = header.get_numbers("ImagePositionPatient", 3) or [0, 0, 0]
    axes = np.c_[across * column_spacing, down * row_spacing, np.cross(across, down), origin]
    return np.asarray(IMAGE_AFFINE @ np.r_[axes, [[0, 0, 0, 1]]])


def _read_scale(header: FrameHeader) -> Scale:
    if at_object := _read_spacing(header, "ObjectPixelSpacingInCenterOfBeam"):
        return Scale(at_object, "object pixel spacing")
    spacing = _read_spacing(header, "PixelSpacing")
    detector = _read_spacing(header, "ImagerPixelSpacing")
    if spacing and _is_calibrated(header, spacing, detector):
        return Scale(spacing, "pixel spacing")
    if detector and (magnification := _read_magnification(header)):
        corrected = detector[0] / magnification, detector[1] / magnification
        return Scale(corrected, "detector spacing and magnification")
    if detector:
        return Scale.from_source(detector, DETECTOR_SOURCE)
    return Scale.from_source(spacing, UNCALIBRATED_SOURCE) if spacing else Scale()


def _is_calibrated(header: FrameHeader, spacing: Spacing, detector: Spacing | None) -> bool:
    """Whether Pixel Spacing is a distance in the patient (10.7.1.1)."""
    if header.get_string("PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL"):
        return True
    references = [r for r in (detector, _read_spacing(header, "NominalScannedPixelSpacing")) if r]
    if references:
        return not any(
            math.isclose(spacing[0], r[0], rel_tol=ROUNDING_TOLERANCE) for r in references
        )
    # An ophthalmic photograph's is defined at the retina (C.8.17.2).
    return header.get_string("Modality") == "OP"


def _read_magnification(header: FrameHeader) -> float | None:
    """A factor of 1 or less is a placeholder: the patient is in front of the detector."""
    to_detector = header.get_number("DistanceSourceToDetector") or 0
    distances = (header.get_number(f"DistanceSourceTo{end}") for end in ("Patient", "Isocenter"))
    factors = [header.get_number("EstimatedRadiographicMagnificationFactor") or 0]
    factors += [to_detector / distance for distance in distances if distance]
    return next((factor for factor in factors if 1 < factor <= MAX_MAGNIFICATION), None)


def _read_angle(header: FrameHeader, axis: str, frame: int, frame_count: int) -> float | None:
    """The increments are one change per frame, or each frame's offset (C.8.7.5.1.3)."""
    angle = header.get_number(f"Positioner{axis}Angle")
    increments = header.get_numbers(f"Positioner{axis}AngleIncrement")
    motion = header.get_string("PositionerMotion")
    if angle is None or motion == "STATIC":
        return angle
    if len(increments) == 1:
        return math.remainder(angle + frame * increments[0], 360)
    if len(increments) >= frame_count:
        return math.remainder(angle + increments[frame], 360)
    is_moving = any(increments) or (motion == "DYNAMIC" and not increments)
    is_per_frame = bool(header.get_values("PerFrameFunctionalGroupsSequence"))
    return None if is_moving and frame and not is_per_frame else angle


def _read_spacing(header: FrameHeader, keyword: str) -> Spacing | None:
    """Between rows and between columns. A single value is taken for both."""
    values = header.get_numbers(keyword)
    if len(values) not in (1, 2) or min(values) <= 0:
        return None
    # Seven digits are all that a 32-bit float holds.
    return float(f"{values[0]:.7g}"), float(f"{values[-1]:.7g}")
