"""One orientation for a mask, however it was mirrored or rotated: thinning is not symmetric."""

from collections.abc import Callable

import cv2
import numpy as np


def normalize_orientation(
    mask: np.ndarray,
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The mask's bounding box as uint8 with a border of zeros, and the inverse map of points."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    view = np.pad(mask[top : top + height, left : left + width].view(np.uint8), 1)
    x_profile, y_profile = (view.sum(axis, dtype=np.int32).tolist() for axis in (0, 1))
    mirrored = np.array([x_profile < x_profile[::-1], y_profile < y_profile[::-1]])
    for code in np.array([1, 0])[mirrored]:
        view = cv2.flip(view, int(code))
    corner = np.array([left, top])
    is_transposed = max(x_profile, x_profile[::-1]) < max(y_profile, y_profile[::-1])

    def restore_points(points: np.ndarray) -> np.ndarray:
        points = points[:, ::-1] if is_transposed else points
        return np.asarray(np.where(mirrored, (width, height) - points, points - 1) + corner)

    return cv2.transpose(view) if is_transposed else view, restore_points
