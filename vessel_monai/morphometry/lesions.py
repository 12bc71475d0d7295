"""The measurement of a lesion at a given point, or between two."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from vessel_monai.core.errors import VesselError
from vessel_monai.core.syntax import SEGMENT_BY_ID
from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.courses import find_shortest_course
from vessel_monai.morphometry.lumen import Lumen
from vessel_monai.morphometry.stenosis import (
    Narrowing,
    Profile,
    descend_to_minimum,
    get_min_reference,
    measure_narrowing,
    replace_reference,
)

MAX_SNAP_DISTANCE_PX = 20
# In diameters: how near to a vessel's abrupt end a lesion is its occlusion.
MAX_STUMP_DISTANCE = 2


class Lesion(NamedTuple):
    """`vessel` is an index into `Lumen.courses`, and `category_id` 0 for no name."""

    vessel: int
    narrowing: Narrowing
    category_id: int = 0


def measure_lesion(
    lumen: Lumen, segment_map: np.ndarray, point: np.ndarray, seeks_minimum: bool = False
) -> Lesion | None:
    """At the centre line's point that is nearest to `point`; None where no vessel is near."""
    distance, vessel, index = lumen.find_nearest_point(*point)
    if distance > MAX_SNAP_DISTANCE_PX * lumen.zoom:
        return None
    profile = lumen.get_profile(vessel)
    if seeks_minimum:
        index = descend_to_minimum(profile, index)
    narrowing = measure_narrowing(profile, index)
    category_ids = sample_nearest(segment_map, profile.points)
    if _is_occlusion(lumen, vessel, narrowing, category_ids):
        narrowing = narrowing._replace(minimal=0.0)
    # A gap in the mask has no name of its own.
    named = narrowing.start + np.flatnonzero(category_ids[narrowing.start : narrowing.end + 1])
    category_id = category_ids[named[abs(named - index).argmin()]] if len(named) else 0
    return Lesion(vessel, narrowing, int(category_id))


def measure_path(lumen: Lumen, points: np.ndarray) -> tuple[Profile, Narrowing]:
    """The artery between the first two of `points`, and its narrowest point.

    Any further points are where the reference diameter is taken.
    """
    distances = cdist(points[:2], lumen.graph.lines.points)
    if distances.min(axis=1, initial=np.inf).max() > MAX_SNAP_DISTANCE_PX * lumen.zoom:
        raise VesselError("one of the two points is on no vessel of the mask")
    course = find_shortest_course(lumen.graph, *distances.argmin(axis=1))
    if course is None:
        raise VesselError("no vessel of the mask joins the two points")
    if not course.measured_span:
        raise VesselError("the two points are too close to each other or to a junction")
    profile = lumen.measure_profile(course)
    narrowing = measure_narrowing(profile, int(profile.diameters.argmin()))
    if len(points) > 2:
        indices = cdist(points[2:], profile.points).argmin(axis=1).tolist()
        narrowing = replace_reference(profile, narrowing, indices)
    return profile, narrowing


def measure_caliper_lesion(
    lumen: Lumen, segment_map: np.ndarray, points: np.ndarray
) -> Lesion | None:
    """The figures of `measure_path`, at their position on a whole vessel's profile."""
    try:
        profile, measured = measure_path(lumen, points)
    except VesselError:  # The mask has been edited since.
        return None
    lesion = measure_lesion(lumen, segment_map, profile.points[measured.minimum_index])
    if lesion is None:
        return None
    narrowing = lesion.narrowing._replace(
        length=measured.length, minimal=measured.minimal, reference=measured.reference
    )
    return lesion._replace(narrowing=narrowing)


def _is_occlusion(
    lumen: Lumen, vessel: int, narrowing: Narrowing, category_ids: np.ndarray
) -> bool:
    """Whether a large artery ends abruptly here, with no further branch, and not at its ostium."""
    is_last_end = 2 * narrowing.minimum_index > len(category_ids)
    distance = abs(is_last_end * (len(category_ids) - 1) - narrowing.minimum_index)
    named = category_ids[category_ids > 0][:: -1 if is_last_end else 1]
    segments = lumen.get_profile(vessel).segments
    return bool(
        segments[narrowing.minimum_index] == segments[-1 if is_last_end else 0]
        and distance <= MAX_STUMP_DISTANCE * narrowing.reference
        and narrowing.reference >= get_min_reference(lumen.widest_px)
        and len(named)
        and (SEGMENT_BY_ID[named[0]].parents or (named == named[0]).all())
        and lumen.is_stump(vessel, is_last_end)
    )
