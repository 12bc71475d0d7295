"""Lesions from a detector's probability map. Lengths and areas are those in an image of 512."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.lesions import measure_lesion
from vessel_monai.morphometry.lumen import Lumen

REGION_PROBABILITY = 0.7
MIN_AREA_PX = 50
PROBABILITY_SMOOTHING_PX = 3
# A lesion lies at the narrowest point that has this much of its region's peak probability.
CORE_FRACTION = 0.95
# A region holds a further lesion in a branch that it covers for this length, and at a minimum
# that is this far from the others and parted from them by a widening of this many diameters.
MIN_SEPARATION_PX, MIN_WIDENING = 40, 0.25
# Of 1, the logarithm of the summed probability of its region, and the percent stenosis.
# `benchmarks/coronary.py calibrate` fits them.
CONFIDENCE_WEIGHTS = np.array([-4.1007, 0.4767, 0.0442])
MAX_EVIDENCE_PCT = 60
MIN_CONFIDENCE = 0.4


class Candidate(NamedTuple):
    """
    Attributes:
        point: x and y, on a centre line.
        region: bool of the image's shape. No two candidates' regions touch.
        features: what `CONFIDENCE_WEIGHTS` multiplies.
    """

    point: np.ndarray
    region: np.ndarray
    features: np.ndarray

    @property
    def confidence(self) -> float:
        return float(expit(self.features @ CONFIDENCE_WEIGHTS))


def find_candidates(
    probability: np.ndarray, lumen: Lumen, segment_map: np.ndarray
) -> Iterator[Candidate]:
    """A region that holds no named artery is on a device or on the background."""
    smoothed = cv2.GaussianBlur(probability, (0, 0), PROBABILITY_SMOOTHING_PX * lumen.zoom)
    is_region = (probability >= REGION_PROBABILITY).view(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_region)
    is_large = statistics[1:, cv2.CC_STAT_AREA] >= MIN_AREA_PX * lumen.zoom**2
    for label in np.flatnonzero(is_large) + 1:
        region = labels == label
        if not segment_map[region].any():
            continue
        points = _locate_minima(lumen, region, smoothed)
        for point, part in zip(points, _split_region(region, points), strict=True):
            lesion = measure_lesion(lumen, segment_map, point)
            assert lesion is not None
            features = (
                1,
                np.log1p(probability[part].sum() / lumen.zoom**2),
                min(lesion.narrowing.percent, MAX_EVIDENCE_PCT),
            )
            yield Candidate(point, part, np.array(features))


def _locate_minima(lumen: Lumen, region: np.ndarray, probability: np.ndarray) -> list[np.ndarray]:
    """The lesions' points in `region`."""
    points: list[np.ndarray] = []
    separation = MIN_SEPARATION_PX * lumen.zoom
    for vessel, indices in sorted(lumen.list_points_in(region), key=lambda pair: -len(pair[1])):
        if points and len(indices) < separation:
            break
        profile = lumen.get_profile(vessel)
        values, diameters = sample_nearest(probability, profile.points[indices]), profile.diameters
        core = indices[values >= CORE_FRACTION * values.max()]
        widening = MIN_WIDENING * profile.calibre
        chosen: list[int] = []
        for index in core[np.argsort(diameters[core], kind="stable")].tolist():
            if all(_is_separate(diameters, index, other, separation, widening) for other in chosen):
                chosen.append(index)
        points += list(profile.points[chosen])
    return points


def _is_separate(
    diameters: np.ndarray, index: int, narrower_index: int, separation: float, widening: float
) -> bool:
    start, end = sorted((index, narrower_index))
    return bool(
        end - start > separation
        and diameters[index] <= diameters[max(index - 1, 0) : index + 2].min()
        and diameters[start:end].max() >= diameters[index] + widening
    )


def _split_region(region: np.ndarray, points: list[np.ndarray]) -> list[np.ndarray]:
    """Each pixel goes to the nearest of `points`, except a line of pixels between two parts."""
    if len(points) < 2:
        return [region] * len(points)
    parts = np.zeros(region.shape, np.uint16)
    parts[region] = cdist(np.argwhere(region)[:, ::-1], points).argmin(axis=1) + 1
    parts[cv2.dilate(parts, np.ones((3, 3), np.uint8)) > parts] = 0
    return [parts == index + 1 for index in range(len(points))]
