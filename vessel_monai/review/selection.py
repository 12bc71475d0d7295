"""The vessel that a click selects."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from vessel_monai.core.case import Case
from vessel_monai.core.errors import VesselError
from vessel_monai.pipeline.context import StageContext

type Point = tuple[float, float]

# How far a click may be from a vessel's wall, as a fraction of the image's longer side.
CLICK_TOLERANCE = 0.02


def get_segment_classes(case: Case, context: StageContext) -> np.ndarray:
    """0 for each segment of a case that has no arteries and veins."""
    classes = case.classes.segment_classes if case.classes else None
    segment_count = len(context.graph.nodes)
    is_known = classes is not None and len(classes) == segment_count
    return np.asarray(classes) if is_known else np.zeros(segment_count, int)


def label_vessels(case: Case, context: StageContext) -> np.ndarray:
    """For each segment, the index of its vessel: the segments of one class that continue it."""
    classes = get_segment_classes(case, context)
    continuations = list(context.graph.find_continuations().items())
    first, second = np.array(continuations, int).reshape(-1, 2).T // 2
    is_linked = classes[first] == classes[second]
    if case.disc:  # Vessels overlap on the disc, so a continuation there means nothing.
        ends = context.graph.lines.points[context.graph.lines.ends.ravel()]
        junctions = context.grid.invert_points(ends[[end for end, _ in continuations]])
        is_linked &= np.hypot(*(junctions - case.disc[:2]).T) > case.disc[2]
    coordinates = first[is_linked], second[is_linked]
    links = sparse.coo_array((np.ones(is_linked.sum()), coordinates), (len(classes),) * 2)
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def select_pixels(case: Case, context: StageContext, point: Point, whole: bool) -> np.ndarray:
    """The pixels of the vessel at `point` or, unless `whole`, of its segment.

    A pixel belongs to the segment whose wall it lies deepest inside.
    """
    graph, mask = context.graph, case.get_mask()
    radii = np.nan_to_num(graph.mean_widths, nan=1)[graph.lines.line] / 2
    distances = np.hypot(*(graph.lines.points - context.grid.apply_to_points(point)).T) - radii
    if distances.min(initial=np.inf) > CLICK_TOLERANCE * max(mask.shape):
        raise VesselError(f"there is no vessel at x = {point[0]:.0f}, y = {point[1]:.0f}")
    groups = label_vessels(case, context) if whole else np.arange(len(graph.nodes))
    point_groups = groups[graph.lines.line]
    is_selected = point_groups == point_groups[distances.argmin()]
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    pixels = context.grid.apply_to_points(np.c_[columns, rows])

    def compute_depths(is_member: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        limit, member_radii = 3 * radii[is_selected].max() + 3, np.r_[radii[is_member], 0]
        tree = KDTree(graph.lines.points[is_member])
        offsets, indices = tree.query(candidates, distance_upper_bound=limit)
        return np.asarray(member_radii[indices] - offsets)

    depths = compute_depths(is_selected, pixels)
    near = np.flatnonzero(np.isfinite(depths))
    inside = near[depths[near] >= compute_depths(~is_selected, pixels[near])]
    selection = np.zeros(mask.shape, bool)
    selection[rows[inside], columns[inside]] = True
    return selection
