"""Moving between an image's own pixel grid and the cropped, scaled grid that a network sees."""

from typing import NamedTuple

import cv2
import numpy as np

BAND_ROWS = 32


class CropTransform(NamedTuple):
    """A box on a grid of `rows` by `columns`. It may overhang the bottom and the right."""

    rows: int
    columns: int
    top: int
    left: int
    height: int
    width: int

    def apply(self, pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The box's content, scaled to `shape`."""
        box = pixels[self.top : self.top + self.height, self.left : self.left + self.width]
        return resize(box, shape)

    def invert(self, values: np.ndarray) -> np.ndarray:
        """Scale `values` back into the box, with zeros around it."""
        box = values
        if values.shape[:2] != (self.height, self.width):
            box = cv2.resize(values, (self.width, self.height), interpolation=cv2.INTER_LINEAR)
        box = box[: self.rows - self.top, : self.columns - self.left]
        if box.shape[:2] == (self.rows, self.columns):
            return box
        below, right = self.rows - self.top - box.shape[0], self.columns - self.left - box.shape[1]
        return cv2.copyMakeBorder(box, self.top, below, self.left, right, cv2.BORDER_CONSTANT)

    def invert_to_mask(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """`invert(values) >= threshold` for the placement of a reduction.

        It works in bands that stay in the processor's cache, and never holds the full-size floats.
        """
        factor = self.height // len(values)
        if factor == 1:
            return np.asarray(values >= threshold)
        mask = np.empty((self.rows, self.columns), bool)
        for top in range(0, len(values), BAND_ROWS):
            margin = min(top, 1)
            band = cv2.resize(
                values[top - margin : top + BAND_ROWS + 1], None, fx=factor, fy=factor
            )
            target = mask[top * factor : (top + BAND_ROWS) * factor]
            np.greater_equal(
                band[margin * factor :][: len(target), : self.columns], threshold, target
            )
        return mask


def get_reduction_transform(shape: tuple[int, int], factor: int) -> CropTransform:
    """Where an image of `shape` that was read at 1 / `factor` of its size lies on its own grid."""
    rows, columns = shape
    return CropTransform(rows, columns, 0, 0, rows + -rows % factor, columns + -columns % factor)


def resize(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Average when shrinking, so that no thin line is dropped; interpolate when enlarging."""
    method = cv2.INTER_AREA if shape[0] < pixels.shape[0] else cv2.INTER_CUBIC
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # OpenCV averages four channels at most.
        return np.dstack([resize(plane, shape) for plane in cv2.split(pixels)])
    return cv2.resize(pixels, shape[::-1], interpolation=method)


def get_working_shape(
    rows: int, columns: int, size: int, max_zoom: float, max_size: int | None = None
) -> tuple[int, int]:
    """The shape with the area of `size` x `size`, unless that enlarges by more than `max_zoom`.

    With `max_size`, a larger image keeps its own size up to that.
    """
    side = (rows * columns) ** 0.5
    zoom = min(max(size, min(side, max_size or size)) / side, max_zoom)
    return max(round(rows * zoom), 1), max(round(columns * zoom), 1)


def scale_to_size(
    pixels: np.ndarray, size: int, max_zoom: float, max_size: int | None = None
) -> tuple[np.ndarray, CropTransform]:
    """The whole image at its working shape."""
    rows, columns = pixels.shape[:2]
    whole = CropTransform(rows, columns, 0, 0, rows, columns)
    return whole.apply(pixels, get_working_shape(rows, columns, size, max_zoom, max_size)), whole


def sample_nearest(array: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values of (..., rows, columns) at the pixels nearest to `points` of x and y."""
    rows, columns = array.shape[-2:]
    x, y = np.rint(points).astype(int).clip(0, (columns - 1, rows - 1)).T
    return np.asarray(array[..., y, x])
