"""Which windows of a prepared image a network sees, and their blending in NumPy."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Windows(NamedTuple):
    """The fields are a stored format.

    Attributes:
        tile: the side of the windows that slide over a large image.
        overlap: their overlap, as a fraction of the side.
        whole_up_to: an image with no longer side than this is one window.
        square_multiple: pad that one window with zeros, right and bottom, to a square whose side
            is a multiple of this.
    """

    tile: int
    overlap: float
    whole_up_to: int
    square_multiple: int | None

    def get_padded_shape(self, rows: int, columns: int) -> tuple[int, int]:
        side = max(rows, columns)
        if self.square_multiple is None or side > self.whole_up_to:
            return rows, columns
        side += -side % self.square_multiple
        return side, side

    def get_window_shape(self, rows: int, columns: int) -> tuple[int, int]:
        if max(rows, columns) <= self.whole_up_to:
            return self.get_padded_shape(rows, columns)
        return min(rows, self.tile), min(columns, self.tile)

    def slide(self, image: np.ndarray, network: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(channel, row, column) to logits, as MONAI's Gaussian sliding window gives them."""
        rows, columns = image.shape[1:]
        height, width = self.get_window_shape(rows, columns)
        if (height, width) == (rows, columns):
            return network(image)
        if height >= rows and width >= columns:
            padding = (0, 0), (0, height - rows), (0, width - columns)
            return network(np.pad(image, padding))[:, :rows, :columns]
        weight = np.maximum(
            np.outer(_compute_gaussian(height), _compute_gaussian(width)), np.float32(1e-3)
        )
        total, weights = None, np.zeros((rows, columns), np.float32)
        for top, left in itertools.product(
            self._list_starts(rows, height), self._list_starts(columns, width)
        ):
            window = np.s_[top : top + height, left : left + width]
            logits = network(image[:, *window])
            if total is None:
                total = np.zeros((len(logits), rows, columns), np.float32)
            total[:, *window] += weight * logits
            weights[window] += weight
        return np.asarray(total / weights)

    def _list_starts(self, length: int, window: int) -> list[int]:
        return [
            *range(0, length - window, max(int(window * (1 - self.overlap)), 1)),
            length - window,
        ]


def _compute_gaussian(length: int) -> np.ndarray:
    distance = np.arange(length, dtype=np.float32) - (length - 1) / 2
    return np.exp(distance**2 / (-2 * (length / 8) ** 2))
