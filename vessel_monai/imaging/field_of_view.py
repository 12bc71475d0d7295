"""The part of an image that shows the patient."""

from collections.abc import Sequence

import cv2
import numpy as np

from vessel_monai.imaging.intensity import to_grey
from vessel_monai.imaging.resampling import CropTransform, get_working_shape

THUMBNAIL_SIDE = 160
GREY_LEVEL = 1 / 255
MAX_BLACK = 0.15
MIN_INSIDE_VALUE = np.float32(1e-4)
# An outline that fills this fraction of its bounding box is a photograph on a page.
MIN_RECTANGLE_FILL = 0.96
# As fractions of the retina's brightness: how far an uneven surround may depart from its corners,
# and the smallest step that counts as the rim of a camera's aperture.
SURROUND_TOLERANCES = (0.03, 0.07, 0.14, 0.25)
MIN_RIM_STEP = 0.06
# Corners that differ by more than this are not one surround.
MAX_SURROUND_RANGE = 0.07


def find_outline(pixels: np.ndarray) -> np.ndarray:
    """The field's convex outline as (x, y) points, for pixels of 0..1.

    The surround may have any shade, be uneven, hold text, and lie on a page of another shade.
    Without a surround, the outline is the frame.
    """
    rows, columns = pixels.shape[:2]
    frame = _get_corners(rows, columns)
    step = max(round((rows * columns) ** 0.5 / THUMBNAIL_SIDE), 1)
    if min(rows, columns) < 16 * step:
        return frame
    grey = to_grey(pixels)
    whole_cells = grey[: rows - rows % step, : columns - columns % step]
    thumbnail = cv2.resize(
        whole_cells, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA
    )
    last_cell = np.subtract(thumbnail.shape[::-1], 1)
    brightness = float(np.percentile(thumbnail, 90))
    hull = _find_hull(_threshold_foreground(thumbnail, brightness))
    if hull is None:
        hull = _get_corners(*last_cell[::-1]).astype(np.int32)
    if not _is_inset_rectangle(hull, thumbnail.size):
        hull = _refine_to_aperture(thumbnail, hull)
    if _is_inset_rectangle(hull, thumbnail.size):
        inner_outline = _find_outline_on_page(grey, cv2.boundingRect(hull), step)
        if inner_outline is not None:
            return inner_outline
    outline = (hull + 0.5) * step
    outline[hull == 0] = 0
    return np.where(hull == last_cell, frame[2], outline).astype(np.float32)


def compute_field_of_view_mask(
    pixels: np.ndarray, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """On a grid of `shape`, by default the pixels' own."""
    inside = np.zeros(shape or pixels.shape[:2], np.uint8)
    outline = find_outline(pixels) * len(inside) / len(pixels)
    return cv2.fillConvexPoly(inside, outline.round().astype(np.int32), 1).view(bool)


def crop_to_field_of_view(
    pixels: np.ndarray, size: int, max_zoom: float, max_size: int | None = None
) -> tuple[np.ndarray, CropTransform]:
    """The field's bounding box at its working shape: above 0 inside the field, 0 around it."""
    outline = find_outline(pixels)
    left, top = (int(value) for value in outline.min(axis=0))
    right, bottom = (int(value) for value in outline.max(axis=0))
    box = CropTransform(pixels.shape[0], pixels.shape[1], top, left, bottom - top, right - left)
    shape = get_working_shape(box.height, box.width, size, max_zoom, max_size)
    inside = np.zeros(shape, np.uint8)
    corners = (outline - (left, top)) * (shape[1] / box.width, shape[0] / box.height)
    cv2.fillConvexPoly(inside, corners.round().astype(np.int32), 1)
    field = np.maximum(box.apply(pixels, shape), MIN_INSIDE_VALUE)
    return cv2.copyTo(field, inside), box


def clear_surround(pixels: np.ndarray, level: float) -> np.ndarray:
    """Grey, with 0 only in what reaches the edge and is darker than `level` times the mean.

    Lossy compression leaves noise in a black surround, and a display window can blacken a vessel.
    """
    pixels = to_grey(pixels)
    dark = np.pad(pixels <= level * pixels.mean(), 1, constant_values=True).view(np.uint8)
    cv2.floodFill(dark, None, (0, 0), 2)
    return np.where(dark[1:-1, 1:-1] == 2, np.float32(0), np.maximum(pixels, MIN_INSIDE_VALUE))


def _get_corners(rows: int, columns: int) -> np.ndarray:
    return np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]], np.float32)


def _get_corner_patches(thumbnail: np.ndarray) -> list[np.ndarray]:
    ends = (slice(1, 7), slice(-7, -1))
    return [thumbnail[rows, columns] for rows in ends for columns in ends]


def _threshold_foreground(thumbnail: np.ndarray, brightness: float) -> np.ndarray:
    """True where `thumbnail` differs from a dark or flat surround."""
    corners = _get_corner_patches(thumbnail)
    levels = np.median(corners, axis=(1, 2))
    darkest = float(levels.min())
    border = np.concatenate([thumbnail[0], thumbnail[-1], thumbnail[:, 0], thumbnail[:, -1]])
    if border.min() > np.min(corners) + 0.1 and np.ptp(border) < 0.05:
        # A bright margin that is narrower than the corner patches.
        return np.asarray(thumbnail < border.min() - 2 * GREY_LEVEL)
    noise = np.sort(np.abs(corners - levels[:, None, None]).reshape(4, -1))[:, 27]  # Upper quartile
    is_uniform = np.ptp(levels) < 1.5 * GREY_LEVEL and noise.max() < 2.5 * GREY_LEVEL
    if darkest < 0.35 * brightness and (darkest < MAX_BLACK or not is_uniform):
        # A camera's own surround: dark, but with noise and stray light.
        tolerance = max(0.07 * (brightness - darkest), GREY_LEVEL)
        return np.asarray(np.abs(_clip_black(thumbnail, darkest) - darkest) > tolerance)
    flat_levels = np.sort(levels[is_uniform | (noise < 0.3 * GREY_LEVEL)])
    if not len(flat_levels):
        return np.ones(thumbnail.shape, bool)
    difference = np.abs(thumbnail - flat_levels[len(flat_levels) // 2])
    differs = difference > 1.5 * GREY_LEVEL + 2 * noise.min()
    if differs.any():
        # JPEG ringing around the rim grows with the rim's contrast.
        differs &= difference > 0.2 * np.percentile(difference[differs], 20)
    # Where the retina has the surround's shade, only its texture differs.
    closed = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return closed.view(bool)


def _clip_black(thumbnail: np.ndarray, surround_level: float) -> np.ndarray:
    """What is darker than a nearly black surround, such as a film's border, is surround too."""
    return np.maximum(thumbnail, surround_level) if surround_level < MAX_BLACK else thumbnail


def _find_hull(foreground: np.ndarray) -> np.ndarray | None:
    """The convex hull of the large components, as (x, y) cells. Text and specks are left out."""
    opened = cv2.morphologyEx(foreground.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    if sum(areas) < 0.03 * opened.size:
        return None
    large = [c for c, area in zip(contours, areas, strict=True) if area > 0.1 * max(areas)]
    return np.asarray(cv2.convexHull(np.concatenate(large))[:, 0])


def _is_inset_rectangle(hull: np.ndarray, frame_area: int) -> bool:
    _, _, width, height = cv2.boundingRect(hull)
    is_rectangle = cv2.contourArea(hull) > MIN_RECTANGLE_FILL * (width - 1) * (height - 1)
    return is_rectangle and width * height < frame_area


def _find_outline_on_page(grey: np.ndarray, box: Sequence[int], step: int) -> np.ndarray | None:
    """The outline within a photograph whose (x, y, width, height) in thumbnail cells is `box`."""
    x, y, width, height = (value * step for value in box)
    top, bottom = _find_edges(grey[:, x : x + width : step].mean(axis=1), y, y + height, step)
    left, right = _find_edges(grey[y : y + height : step].mean(axis=0), x, x + width, step)
    photograph = grey[top:bottom, left:right]
    if not 0 < photograph.size < grey.size:
        return None
    return find_outline(photograph) + np.array([left, top], np.float32)


def _find_edges(profile: np.ndarray, start: int, stop: int, step: int) -> tuple[int, int]:
    """`start` and `stop`, each moved inwards to the largest step of `profile` within two cells."""
    reach = 2 * step + 1
    jumps = np.abs(np.diff(profile, prepend=profile[0], append=profile[-1]))
    if stop + step > len(profile):
        stop = len(profile)
    else:
        stop -= int(jumps[stop - reach : stop + 1][::-1].argmax())
    return start and start + int(jumps[start : start + reach].argmax()), stop


def _refine_to_aperture(thumbnail: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """A sharp rim inside `hull`, if an uneven or two-tone surround was taken for the field."""
    x, y, width, height = cv2.boundingRect(hull)
    corners = _get_corners(height - 1, width - 1) + np.array([x, y], np.float32)
    gap = min(-cv2.pointPolygonTest(hull, corner.tolist(), True) for corner in corners)
    if gap > 0.06 * min(width, height) or min(width, height) < 16:
        return hull
    inside = cv2.fillConvexPoly(np.zeros(thumbnail.shape, np.uint8), hull, 1).view(bool)
    cropped = thumbnail[y : y + height, x : x + width]
    levels = np.median(_get_corner_patches(cropped), axis=(1, 2))
    if inside.all() and np.ptp(levels) > MAX_SURROUND_RANGE:
        return hull  # An angiogram or a crop, which fills its frame.
    brightness = float(np.median(cropped[height // 4 : -height // 4, width // 4 : -width // 4]))
    clipped = _clip_black(thumbnail, float(levels.min()))
    difference = np.abs(clipped - levels[:, None, None]).min(axis=0) * inside
    best_step, best_hull = max(MIN_RIM_STEP * brightness, 2 * GREY_LEVEL), hull
    for tolerance in SURROUND_TOLERANCES:
        candidate = _find_hull(difference > max(tolerance * brightness, 2 * GREY_LEVEL))
        if candidate is None or not 0.3 < cv2.contourArea(candidate) / inside.sum() < 0.97:
            continue
        # A larger tolerance erodes the dim parts of the retina, so it must be clearly better.
        if (rim_step := _measure_rim_step(thumbnail, candidate, inside)) > best_step:
            best_step, best_hull = 1.05 * rim_step, candidate
        elif best_hull is not hull:
            break
    return best_hull


def _measure_rim_step(thumbnail: np.ndarray, hull: np.ndarray, region: np.ndarray) -> float:
    """The mean step in brightness across the part of `hull` in `region`; 0 for a gradual one."""
    line = cv2.polylines(np.zeros(thumbnail.shape, np.uint8), [hull], True, 1)
    points = np.argwhere(line)
    outwards = points - points.mean(axis=0)
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True) + 1e-6
    inner, outer, beyond = (
        tuple(
            np.clip(np.rint(points + cells * outwards), 0, np.subtract(line.shape, 1)).T.astype(int)
        )
        for cells in (-1.5, 2, 5.5)
    )
    interior = cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0)
    is_new = interior[beyond] > 0
    if is_new.mean() < 0.15:
        return 0
    steps = np.abs(thumbnail[inner] - thumbnail[outer])[is_new]
    slopes = np.abs(thumbnail[outer] - thumbnail[beyond])[is_new]
    return float(steps.mean()) if np.percentile(steps, 40) > 4 * np.median(slopes) else 0
