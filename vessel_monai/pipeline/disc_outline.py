"""The outlines of the optic disc and its cup, from a crop around an estimate of the disc."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.imaging.resampling import resize
from vessel_monai.inference.flips import predict_with_flips
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.morphometry.disc import Disc, fill_largest_region

# A crop's side in disc radii, and in the pixels of the `optic_cup` bundle.
CROP_RADII, CROP_SIDE = 5, 160
MAX_PASS_COUNT = 3


class SquareCrop(NamedTuple):
    """A square on an image's grid. It may overhang any edge."""

    left: int
    top: int
    side: int

    @classmethod
    def from_disc(cls, disc: Disc) -> "SquareCrop":
        side = max(round(CROP_RADII * disc.radius), 1)
        return cls(round(disc.x - (side - 1) / 2), round(disc.y - (side - 1) / 2), side)

    def apply(self, pixels: np.ndarray, side: int) -> np.ndarray:
        """The content as float32 of `side` x `side`, with 0 beyond the image."""
        shift = np.array([[1, 0, -self.left], [0, 1, -self.top]], float)
        square = cv2.warpAffine(pixels, shift, (self.side,) * 2, flags=cv2.INTER_NEAREST)
        return resize(to_unit_range(square), (side, side)).clip(0, 1)


class DiscOutline(NamedTuple):
    """
    Attributes:
        disc_mask, cup_mask: bool of `CROP_SIDE` x `CROP_SIDE`, which cover `crop`.
        confidence: the Dice coefficient of `disc_mask` with its probabilities.
    """

    disc: Disc
    crop: SquareCrop
    disc_mask: np.ndarray
    cup_mask: np.ndarray
    confidence: float

    @classmethod
    def from_estimate(cls, disc: Disc) -> "DiscOutline":
        """A circle without a cup, for a disc that the cup model cannot outline."""
        rows, columns = np.indices((CROP_SIDE, CROP_SIDE)) - (CROP_SIDE - 1) / 2
        circle = np.hypot(rows, columns) <= CROP_SIDE / CROP_RADII
        return cls(disc, SquareCrop.from_disc(disc), circle, np.zeros_like(circle), 0)

    @property
    def cup_disc_ratio(self) -> float | None:
        return compute_cup_disc_ratio(self.cup_mask, self.disc_mask)

    def enlarge(self, factor: int) -> "DiscOutline":
        """On a grid that is `factor` times as fine."""
        crop = SquareCrop(*(factor * value for value in self.crop))
        return self._replace(disc=self.disc.rescale(factor), crop=crop)

    def restore_mask(self, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """`disc_mask` or `cup_mask` on the image's grid of `shape`."""
        left, top, side = self.crop
        zoom = side / CROP_SIDE
        matrix = np.array([[zoom, 0, left + (zoom - 1) / 2], [0, zoom, top + (zoom - 1) / 2]])
        return np.asarray(cv2.warpAffine(mask * np.uint8(255), matrix, shape[1::-1]) > 127)


def compute_cup_disc_ratio(cup_mask: np.ndarray, disc_mask: np.ndarray) -> float | None:
    """The ratio of the vertical extents; None without a cup."""
    return float(cup_mask.any(axis=1).sum() / disc_mask.any(axis=1).sum()) or None


def outline_disc(
    predictor: Predictor, pixels: np.ndarray, estimate: Disc, tolerance: float
) -> DiscOutline | None:
    """None if the crop around `estimate`, which is on the grid of `pixels`, shows no disc.

    The crop is cut again while the disc departs from its estimate by over `tolerance` radii.
    """
    for _ in range(MAX_PASS_COUNT):
        outline = _outline_crop(predictor, pixels, SquareCrop.from_disc(estimate))
        if not outline or math.dist(outline.disc, estimate) < tolerance * estimate.radius:
            break
        estimate = outline.disc
    return outline


def _outline_crop(predictor: Predictor, pixels: np.ndarray, crop: SquareCrop) -> DiscOutline | None:
    probabilities = predict_with_flips(predictor, crop.apply(pixels, CROP_SIDE))
    disc_mask = fill_largest_region(probabilities["disc"] >= predictor.threshold)
    if not (disc := Disc.from_mask(disc_mask)):
        return None
    cup_mask = fill_largest_region((probabilities["cup"] >= predictor.threshold) & disc_mask)
    x, y, radius = disc.rescale(crop.side / CROP_SIDE)
    probability = probabilities["disc"]
    confidence = 2 * float(probability[disc_mask].sum() / (probability.sum() + disc_mask.sum()))
    disc = Disc(crop.left + x, crop.top + y, radius)
    return DiscOutline(disc, crop, disc_mask, cup_mask, confidence)
