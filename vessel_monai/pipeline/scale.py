"""Micrometres and millimetres, where the user or the file gives a possible scale."""

import math
from typing import Any, NamedTuple

from vessel_monai.core.measurements import Measurements
from vessel_monai.core.overrides import UserOverrides
from vessel_monai.imaging.square_pixels import SquareGrid
from vessel_monai.io.acquisition import MAX_PIXEL_ASPECT, Acquisition, Scale

UNITS = {"fundus": "um", "coronary": "mm"}
UNITS_PER_MM = {"um": 1000, "mm": 1}
USER_SOURCE = "user"
# Converters copy an image's print resolution into the spacing.
PRINT_RESOLUTIONS_DPI = (72, 96, 300)


class ScaleLimits(NamedTuple):
    """Bounds on a pixel's side and on the image's shorter side, in millimetres."""

    min_pixel_mm: float
    max_pixel_mm: float
    max_image_mm: float


# The retina spans about 50 mm, and adaptive optics samples it at about 1 µm. The largest X-ray
# detectors are 43 cm wide, and the finest have pixels of about 0.07 mm before magnification.
LIMITS = {"fundus": ScaleLimits(0.0005, 0.1, 50), "coronary": ScaleLimits(0.02, 2, 500)}
# A user may have padded or resampled the image, so only an error of units is refused.
USER_TOLERANCE = 2.5


def resolve_scale(modality: str, overrides: UserOverrides, acquisition: Acquisition) -> Scale:
    """The scale of a row and of its NIfTI mask: the user's, or else the file's, if possible.

    Of non-square pixels, the user's scale is the shorter side.
    """
    stated = {"um": overrides.um_per_px, "mm": overrides.mm_per_px}
    user_mm = [value / UNITS_PER_MM[u] for u in (UNITS[modality], *stated) if (value := stated[u])]
    scale = acquisition.scale
    if user_mm:
        y_zoom, x_zoom = SquareGrid((1, 1), acquisition.pixel_aspect).zoom
        scale = Scale((user_mm[0] * y_zoom, user_mm[0] * x_zoom), USER_SOURCE)
    if scale.spacing_mm and (reason := _find_impossibility(modality, scale, acquisition.shape)):
        stated_scale = f"{min(scale.spacing_mm):.4g} mm per pixel ({scale.source})"
        return Scale(warning=f"no _{UNITS[modality]} columns: the scale of {stated_scale} {reason}")
    return scale


def add_scale(
    measurements: Measurements, modality: str, overrides: UserOverrides, acquisition: Acquisition
) -> None:
    """Add physical units to `measurements` that were taken on square pixels."""
    scale = resolve_scale(modality, overrides, acquisition)
    if scale.warning:
        measurements.warnings.append(scale.warning)
    if not scale.spacing_mm:
        return
    is_square = acquisition.pixel_aspect == 1
    mm_per_px = sum(scale.spacing_mm) / 2 if is_square else min(scale.spacing_mm)
    unit = UNITS[modality]
    units_per_px = mm_per_px * UNITS_PER_MM[unit]
    measurements.add_unit(unit, units_per_px)
    measurements.values |= {f"{unit}_per_px": units_per_px, "scale_source": scale.source}


def restore_coordinates(measurements: Measurements, grid: SquareGrid) -> None:
    """Move the `x_px` and `y_px` columns from `grid` to the input's own pixel grid."""
    if grid.pixel_aspect == 1:
        return
    all_columns: list[dict[str, Any]] = [measurements.values, *measurements.tables.values()]
    for columns in all_columns:
        for name, value in columns.items():
            for suffix, zoom in zip(("_y_px", "_x_px"), grid.zoom, strict=True):
                if f"_{name}".endswith(suffix) and value is not None:
                    columns[name] = (value + 0.5) / zoom - 0.5


def _find_impossibility(modality: str, scale: Scale, shape: tuple[int, int] | None) -> str | None:
    assert scale.spacing_mm is not None
    limits, pixel_mm = LIMITS[modality], min(scale.spacing_mm)
    tolerance = USER_TOLERANCE if scale.source == USER_SOURCE else 1
    if shape:
        image_mm = min(side * mm for side, mm in zip(shape, scale.spacing_mm, strict=True))
        if image_mm > limits.max_image_mm * tolerance:
            return f"is impossible, since the image would be {image_mm:.0f} mm across"
    if not limits.min_pixel_mm / tolerance <= pixel_mm <= limits.max_pixel_mm * tolerance:
        return f"is impossible (expected {limits.min_pixel_mm:g} to {limits.max_pixel_mm:g} mm)"
    if max(scale.spacing_mm) > MAX_PIXEL_ASPECT * pixel_mm:
        return f"is impossible, since the pixel's other side is {max(scale.spacing_mm):.4g} mm"
    if scale.source != USER_SOURCE:
        if pixel_mm == 1:
            return "is a placeholder"
        for dpi in PRINT_RESOLUTIONS_DPI:
            if math.isclose(pixel_mm, 25.4 / dpi, rel_tol=2e-5):
                return f"is a print resolution of {dpi} dpi"
    return None
