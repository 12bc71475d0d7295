"""Masks, class maps and points drawn on their image."""

import colorsys
import itertools
from collections.abc import Iterable

import cv2
import numpy as np

from vessel_monai.imaging.intensity import to_bytes, to_rgb, to_unit_range

type Colour = tuple[int, int, int]

VESSEL_COLOUR = (0, 255, 170)
ARTERY_COLOUR, VEIN_COLOUR, LESION_COLOUR = (255, 20, 60), (40, 110, 255), (255, 40, 40)
OPACITY = 0.65
# Steps of this fraction of the hue circle keep any number of colours apart.
GOLDEN_RATIO_STEP = 0.381966


def get_label_colour(index: int) -> Colour:
    """Label 0 has the colour of vessels."""
    hue = colorsys.rgb_to_hsv(*VESSEL_COLOUR)[0] + index * GOLDEN_RATIO_STEP
    red, green, blue = (round(value) for value in colorsys.hsv_to_rgb(hue % 1, 1, 255))
    return red, green, blue


def draw_overlay(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """8-bit RGB with the vessels tinted green."""
    return draw_labels(pixels, [mask])


def draw_labels(
    pixels: np.ndarray,
    masks: Iterable[np.ndarray],
    points: Iterable[tuple[float, float] | None] = (),
) -> np.ndarray:
    """8-bit RGB. Each mask, and then each point, has the next colour; later ones are on top."""
    colours = map(get_label_colour, itertools.count())
    image = tint_masks(pixels, zip(masks, colours, strict=False))
    size = max(max(image.shape) // 30, 5)
    for point, colour in zip(points, colours, strict=False):
        if point:
            centre = round(point[0]), round(point[1])
            cv2.drawMarker(image, centre, colour, cv2.MARKER_CROSS, size, size // 12 + 1)
    return image


def tint_masks(
    pixels: np.ndarray, layers: Iterable[tuple[np.ndarray, Colour]], opacity: float = OPACITY
) -> np.ndarray:
    """8-bit RGB with each mask in its colour. A later mask replaces the tint of earlier ones."""
    source = to_rgb(pixels if pixels.dtype == np.uint8 else to_bytes(to_unit_range(pixels)))
    image = source.copy()
    for mask, colour in layers:
        image[mask] = (1 - opacity) * source[mask] + opacity * np.array(colour)
    return image
