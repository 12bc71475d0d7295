"""An image in memory, whatever file it came from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from vessel_monai.core.errors import VesselError
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.imaging.square_pixels import SquareGrid

MAX_PIXELS = 120_000_000


class Frame(NamedTuple):
    """One frame of a cine or stack, from 0."""

    path: Path
    number: int


@dataclass(frozen=True)
class LoadedImage:
    """Decoded pixels with their relation to the file's upright pixel grid.

    Attributes:
        pixels: (rows, columns) or (rows, columns, RGB), in the file's own dtype.
        shape: the (rows, columns) of the file's grid.
        reduction: each pixel is the mean of this many by this many pixels of the file.
        origin: where to read the image again, in colour or at full size.
        lost_colour: the origin has colour and `pixels` has none.
        pixel_aspect: a pixel's height divided by its width.
        shutter: bool of `shape`, true inside a DICOM display shutter. `pixels` is black outside.
        inverted: `pixels` is the negative of the origin.
    """

    pixels: np.ndarray
    shape: tuple[int, int]
    reduction: int = 1
    origin: Source | None = None
    lost_colour: bool = False
    pixel_aspect: float = 1.0
    shutter: np.ndarray | None = field(default=None, repr=False)
    inverted: bool = False

    @classmethod
    def from_array(cls, array: np.ndarray) -> LoadedImage:
        has_channels = array.ndim == 3 and array.shape[2] in (1, 2, 3, 4)
        is_image = (array.ndim == 2 or has_channels) and array.dtype.kind in "buif"
        if not is_image or array.size == 0:
            raise VesselError(
                "expected numbers of shape (rows, columns) or (rows, columns, RGB), "
                f"got {array.dtype} of shape {array.shape}"
            )
        check_size(*array.shape[:2])
        if has_channels:
            array = array[..., :3] if array.shape[2] >= 3 else array[..., 0]
        if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        else:
            array = array.astype(np.float32, copy=False)
            if not np.isfinite(array).all():
                raise VesselError("some pixels are not finite numbers")
        return cls(np.ascontiguousarray(array), (array.shape[0], array.shape[1]))

    def can_give(self, grey: bool, min_side: int | None) -> bool:
        is_fine_enough = self.reduction <= get_reduction(self.shape, min_side)
        return is_fine_enough and (grey or not self.lost_colour)

    def simplified(self, grey: bool, min_side: int | None, origin: Source | None) -> LoadedImage:
        drops_colour = grey and self.pixels.ndim == 3
        pixels = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY) if drops_colour else self.pixels
        reduction = get_reduction(self.shape, min_side)
        pixels = downsample(pixels, reduction // self.reduction)
        lost_colour = self.lost_colour or drops_colour
        return replace(
            self, pixels=pixels, reduction=reduction, origin=origin, lost_colour=lost_colour
        )

    @property
    def square_grid(self) -> SquareGrid:
        """Its `apply(pixels)` is what a model must see, and its `invert` the way back."""
        return SquareGrid(self.pixels.shape[:2], self.pixel_aspect)

    def invert(self) -> LoadedImage:
        """The negative image. It stays black outside the shutter."""
        pixels = ~self.pixels if self.pixels.dtype == np.uint8 else 1 - to_unit_range(self.pixels)
        if self.shutter is not None:
            pixels[~self.shutter[:: self.reduction, :: self.reduction]] = 0
        return replace(self, pixels=pixels, inverted=not self.inverted)


type Source = str | os.PathLike[str] | Frame | np.ndarray | LoadedImage


def downsample(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Average squares of `factor` pixels, on the grid that a JPEG decoder uses."""
    if factor == 1:
        return pixels
    below, right = (-side % factor for side in pixels.shape[:2])
    if below or right:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def get_reduction(shape: tuple[int, int], min_side: int | None) -> int:
    if min_side is None:
        return 1
    min_side = max(min_side, 8)  # Below that, a JPEG decoder has several scales of one size.
    return next((factor for factor in (8, 4, 2) if min(shape) >= factor * min_side), 1)


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise VesselError(
            f"{columns} x {rows} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
