"""The stages that detect an angiogram's lesions, and follow them through a cine."""

from collections.abc import Sequence

import cv2
import numpy as np

from vessel_monai.core.case import Case, Detection
from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry import detection, tracking
from vessel_monai.morphometry.lesions import (
    Lesion,
    measure_caliper_lesion,
    measure_lesion,
)
from vessel_monai.pipeline.context import StageContext


def detect_lesions(case: Case, context: StageContext) -> None:
    if case.detections is not None or not context.runs_coronary_models:
        return
    case.detections, regions = [], np.zeros(context.grid.shape, bool)
    if (segment_map := context.resample_segment_map(case)).any():
        probability = context.grid.apply(context.predict("stenosis").probabilities[0])
        for candidate in detection.find_candidates(probability, context.lumen, segment_map):
            if candidate.confidence >= detection.MIN_CONFIDENCE:
                x, y = context.grid.invert_points(candidate.point).tolist()
                case.detections.append(Detection(x, y, candidate.confidence))
                regions |= candidate.region
    case.lesion_mask = context.grid.invert(regions)


def measure_detections(case: Case, context: StageContext) -> list[Lesion | None]:
    """One for each of the case's detections; None where no vessel is near."""
    segment_map = context.resample_segment_map(case)
    lesions = []
    for x, y, confidence, _, calipers in case.detections or ():
        points = context.grid.apply_to_points(np.reshape(calipers or (x, y), (-1, 2)))
        lesions.append(
            measure_caliper_lesion(context.lumen, segment_map, points)
            if calipers
            else measure_lesion(context.lumen, segment_map, points[0], confidence is None)
        )
    return lesions


def find_regions(
    case: Case, context: StageContext, lesions: Sequence[Lesion | None]
) -> list[np.ndarray]:
    """For each lesion, its region of `case.lesion_mask`, or else the lumen along its length."""
    if not lesions:
        return []
    known = np.zeros(case.get_mask().shape, bool) if case.lesion_mask is None else case.lesion_mask
    labels = cv2.connectedComponents(known.astype(np.uint8))[1]
    regions = []
    for (x, y, *_), lesion in zip(case.detections or (), lesions, strict=True):
        point = np.array((x, y))
        if lesion:
            profile = context.lumen.get_profile(lesion.vessel)
            point = context.grid.invert_points(profile.points[lesion.narrowing.minimum_index])
        label = sample_nearest(labels, point)
        regions.append(labels == label if label else _draw_region(context, lesion, point))
    return regions


def follow_lesions(frames: Sequence[Case], contexts: Sequence[StageContext]) -> None:
    """Keep each lesion that persists, in the frame that shows it best. The best-filled is first."""
    observations = []
    for frame_index, (case, context) in enumerate(zip(frames, contexts, strict=True)):
        if not case.detections:
            continue
        lesions = measure_detections(case, context)
        flow = tracking.compute_flow(case.get_mask(), frames[0].get_mask())
        for index, lesion in enumerate(lesions):
            x, y, confidence, *_ = case.detections[index]
            assert lesion and confidence is not None
            point = tracking.register_point(x, y, case.get_mask().shape, flow)
            observations.append(
                tracking.Observation(
                    frame_index,
                    index,
                    point,
                    confidence,
                    lesion.narrowing.percent,
                    lesion.category_id,
                )
            )
    tracks = tracking.track_lesions(observations, len(frames))
    for frame_index, case in enumerate(frames):
        if case.detections:
            case.detections = [
                case.detections[best.detection_index]._replace(
                    confidence=confidence, stenosis_range=stenosis_range
                )
                for best, confidence, stenosis_range in tracks
                if best.frame_index == frame_index
            ]


def _draw_region(context: StageContext, lesion: Lesion | None, point: np.ndarray) -> np.ndarray:
    canvas = np.zeros(context.grid.shape, np.uint8)
    points, width = context.grid.apply_to_points(point)[None], 3.0
    if lesion:
        narrowing, width = lesion.narrowing, lesion.narrowing.reference
        points = context.lumen.get_points(lesion.vessel)[narrowing.start : narrowing.end + 1]
    polyline = np.rint(np.r_[points[:1], points]).astype(np.int32)
    cv2.polylines(canvas, [polyline], False, 1, max(round(width), 3))
    return context.grid.invert(canvas.view(bool))
