"""The same lesion in several frames of a cine."""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from vessel_monai.core.case import StenosisRange
from vessel_monai.imaging.resampling import sample_nearest

# Masks are registered at this size, which the two lengths below are also in.
FLOW_SIDE = 128
FLOW_SMOOTHING_PX = 1.5
MAX_MATCH_DISTANCE_PX = 8
# A lesion must be detected in this fraction of the frames.
MIN_PERSISTENCE = 0.4
# The frame that shows a lesion best is within this many points of its median stenosis.
MEDIAN_TOLERANCE_PCT = 5


class Observation(NamedTuple):
    """One detection.

    Attributes:
        frame_index: which of the examined frames it is in.
        detection_index: which of that frame's detections it is.
        point: its position, from `register_point`.
    """

    frame_index: int
    detection_index: int
    point: np.ndarray
    confidence: float
    percent: float
    category_id: int


class Track(NamedTuple):
    best: Observation
    confidence: float
    stenosis_range: StenosisRange


def compute_flow(mask: np.ndarray, reference_mask: np.ndarray) -> np.ndarray:
    """(FLOW_SIDE, FLOW_SIDE, 2): the motion of the vessels from `mask` to `reference_mask`."""
    source, target = (
        cv2.GaussianBlur(_reduce_mask(each), (0, 0), FLOW_SMOOTHING_PX)
        for each in (mask, reference_mask)
    )
    return np.asarray(
        cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(source, target, None)
    )


def register_point(x: float, y: float, shape: tuple[int, ...], flow: np.ndarray) -> np.ndarray:
    """Where a point of an image of `shape` lies in the reference frame, on the grid of `flow`."""
    point = (np.array([x, y]) + 0.5) * FLOW_SIDE / shape[::-1] - 0.5
    return np.asarray(point + sample_nearest(np.moveaxis(flow, -1, 0), point))


def track_lesions(observations: Sequence[Observation], frame_count: int) -> list[Track]:
    """The lesions that persist through the `frame_count` examined frames."""
    groups = _group_observations(observations)
    return [
        _summarize_track(group)
        for group in groups
        if len({each.frame_index for each in group}) >= MIN_PERSISTENCE * frame_count
    ]


def _reduce_mask(mask: np.ndarray) -> np.ndarray:
    return cv2.resize(mask * np.uint8(255), (FLOW_SIDE, FLOW_SIDE), interpolation=cv2.INTER_AREA)


def _group_observations(observations: Sequence[Observation]) -> list[list[Observation]]:
    """By position and not by region, since one frame's region may cover another frame's two."""
    if len(observations) < 2:
        return [[each] for each in observations]
    tree = linkage([each.point for each in observations], "average")
    labels = fcluster(tree, MAX_MATCH_DISTANCE_PX, "distance")
    return [list(itertools.compress(observations, labels == label)) for label in np.unique(labels)]


def _summarize_track(group: Sequence[Observation]) -> Track:
    worst_by_frame = {each.frame_index: each for each in sorted(group, key=lambda o: o.percent)}
    observations = list(worst_by_frame.values())
    percents = [each.percent for each in observations]
    median = float(np.median(percents))
    usual_name = statistics.mode(each.category_id for each in observations)
    best = min(
        observations,
        key=lambda each: (
            max(abs(each.percent - median), MEDIAN_TOLERANCE_PCT),
            each.category_id != usual_name,
            -each.confidence,
        ),
    )
    confidence = float(np.median([each.confidence for each in observations]))
    return Track(best, confidence, StenosisRange(median, min(percents), max(percents)))
