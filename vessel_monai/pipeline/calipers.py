"""Measurements at points that the user chooses in an angiogram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vessel_monai.core.case import Case
from vessel_monai.core.errors import VesselError
from vessel_monai.core.measurements import Measurements, Table, Value
from vessel_monai.morphometry.catheter import measure_outer_diameter
from vessel_monai.morphometry.coronary import build_profile_table, describe_narrowing
from vessel_monai.morphometry.lesions import measure_path
from vessel_monai.pipeline.context import StageContext
from vessel_monai.pipeline.scale import restore_coordinates

type Point = tuple[float, float]


class CaliperResult(NamedTuple):
    """
    Attributes:
        profile: the columns of profiles.csv, from `start` to `end`.
        values: the narrowest point, with the position and diameter columns of lesions.csv.
        reference_points: where the reference diameter was taken.
    """

    profile: Table
    values: dict[str, Value]
    reference_points: list[Point]


def measure_between(
    case: Case,
    start: Point,
    end: Point,
    reference_points: Sequence[Point] = (),
    context: StageContext | None = None,
) -> CaliperResult:
    """The diameter profile and the stenosis of the artery between two points of x and y.

    Args:
        reference_points: by default, the healthy stretches between `start` and `end`.
        context: that of an earlier analysis of this mask and image, whose graph is then reused.

    Raises:
        VesselError: no vessel is near a point, none joins the two, or they are too close.
    """
    context = context or StageContext(case, None)
    points = context.grid.apply_to_points([start, end, *reference_points])
    profile, narrowing = measure_path(context.lumen, points)
    result = Measurements(
        dict(describe_narrowing(profile, narrowing)), {"profiles": build_profile_table([profile])}
    )
    restore_coordinates(result, context.grid)
    indices = np.rint(narrowing.reference_indices).astype(int).clip(0, len(profile.along) - 1)
    used_points = [(x, y) for x, y in context.grid.invert_points(profile.points[indices]).tolist()]
    return CaliperResult(result.tables["profiles"], result.values, used_points)


def measure_catheter_diameter(
    case: Case, point: Point, context: StageContext | None = None
) -> float:
    """The outer diameter in pixels of the catheter at `point`, which the mask need not cover.

    Raises:
        VesselError: the image is unavailable, or shows no straight tube there.
    """
    context = context or StageContext(case, None)
    if context.angiogram is None:
        raise VesselError("a catheter is measured in the image, which is unavailable")
    diameter = measure_outer_diameter(context.angiogram, context.grid.apply_to_points(point))
    if diameter is None:
        raise VesselError(
            f"no catheter was found at x = {point[0]:.0f}, y = {point[1]:.0f}: "
            "choose a straight part that nothing overlaps"
        )
    return diameter
