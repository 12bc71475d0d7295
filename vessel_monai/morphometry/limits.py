"""The limits past which a mask is refused, each checked before the step that it would slow."""

import math

import cv2
import numpy as np

from vessel_monai.core.errors import VesselError

# Thinning takes one pass over the vessels for each pixel of the largest radius.
MAX_WIDTH_PX, MAX_WIDTH_FRACTION = 400, 0.1
# Pixel edges between vessel and background. An HRF label, of 8 megapixels, has up to 0.25 million.
MAX_OUTLINE_LENGTH = 1_500_000
# Regions and holes together. Published labels have a few hundred.
MAX_REGION_COUNT = 20_000
# Past this count, a mask must also look like a vessel tree: sparse, and partly connected.
SPECKLED_REGION_COUNT = 1000
MAX_FOREGROUND_FRACTION, MAX_EDGE_FRACTION, MIN_LARGEST_REGION_FRACTION = 0.45, 0.25, 0.01
NOISE = "the mask is noise, not vessels"


def get_max_width(shape: tuple[int, ...]) -> int:
    return max(MAX_WIDTH_PX, round(MAX_WIDTH_FRACTION * math.sqrt(math.prod(shape))))


def check_not_noise(mask: np.ndarray) -> None:
    """`mask` is uint8 of 0 and 1, cropped to its bounding box, with a border of zeros."""
    shifted_pairs = (mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1])
    outline_length = sum(np.count_nonzero(first != second) for first, second in shifted_pairs)
    if outline_length > MAX_OUTLINE_LENGTH:
        raise VesselError(
            f"{NOISE}: its outline is {outline_length:,} pixels long "
            f"(the limit is {MAX_OUTLINE_LENGTH:,})"
        )
    count = len(cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])
    if count <= SPECKLED_REGION_COUNT:
        return
    description = f"{NOISE}: it has {count:,} regions and holes"
    if count > MAX_REGION_COUNT:
        raise VesselError(f"{description} (the limit is {MAX_REGION_COUNT:,})")
    if (fraction := outline_length / (2 * mask.size)) > MAX_EDGE_FRACTION:
        raise VesselError(f"{description}, and {fraction:.0%} of adjacent pixels differ")
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    if (fraction := areas.sum() / mask.size) > MAX_FOREGROUND_FRACTION:
        raise VesselError(f"{description}, and {fraction:.0%} of it is foreground")
    if areas.max() < MIN_LARGEST_REGION_FRACTION * areas.sum():
        raise VesselError(f"{description}, and its largest region has {areas.max():,} pixels")
