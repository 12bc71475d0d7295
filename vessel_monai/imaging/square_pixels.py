"""Resampling between a grid of non-square pixels and one of square pixels."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike


class SquareGrid(NamedTuple):
    """The grid of square pixels that covers an image. Its pixel side is the image's shorter one.

    Attributes:
        source_shape: the image's (rows, columns).
        pixel_aspect: the height of the image's pixels divided by their width.
    """

    source_shape: tuple[int, ...]
    pixel_aspect: float

    @property
    def zoom(self) -> tuple[float, float]:
        """The number of square pixels per source pixel along (y, x)."""
        return max(self.pixel_aspect, 1), max(1 / self.pixel_aspect, 1)

    @property
    def shape(self) -> tuple[int, int]:
        return round(self.source_shape[0] * self.zoom[0]), round(
            self.source_shape[1] * self.zoom[1]
        )

    def apply(self, array: np.ndarray) -> np.ndarray:
        """Resample an image or a boolean mask. A class map must be resampled class by class."""
        if self.pixel_aspect == 1:
            return array
        size = self.shape[::-1]
        if array.dtype != bool:
            return cv2.resize(array, size, interpolation=cv2.INTER_LINEAR)
        smooth = cv2.resize(array.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        return np.asarray(smooth >= 0.5)

    def apply_to_points(self, points: ArrayLike) -> np.ndarray:
        """`points` is (..., 2) of x and y. Pixel centres are integers on both grids."""
        return np.asarray(np.add(points, 0.5) * self.zoom[::-1] - 0.5)

    def invert_points(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(np.add(points, 0.5) / self.zoom[::-1] - 0.5)

    def invert(self, array: np.ndarray) -> np.ndarray:
        """Resample to the source grid: floats by their mean, masks and class maps by nearest."""
        if self.pixel_aspect == 1:
            return array
        size = self.source_shape[1::-1]
        if array.dtype.kind == "f":
            return cv2.resize(array, size, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(array.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return labels.view(array.dtype)
