"""One class for each segment, consistent along the vessels."""

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from vessel_monai.core.case import ARTERY, VEIN, VesselClasses
from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.graph import VesselGraph

# A continuation weighs as much as this many widths of a segment's own certain evidence.
COUPLING = 8.0
BRANCH_COUPLING = 0.25
# Above one half, since the errors are unequal: a vein that is taken for an artery enters CRAE as
# its widest vessel, and an artery that is taken for a vein enters CRVE as a narrow one.
ARTERY_THRESHOLD = 0.6


def vote_classes(graph: VesselGraph, arteries: np.ndarray, veins: np.ndarray) -> np.ndarray:
    """For each segment, the class of most of its centre line, or 0 for a tie."""
    points = graph.lines.points
    votes = sample_nearest(arteries, points).astype(int) - sample_nearest(veins, points)
    return np.asarray(np.sign(graph.lines.sum_by_line(votes)), int)


def classify_from_probability(
    graph: VesselGraph, mask: np.ndarray, probability: np.ndarray
) -> VesselClasses:
    """`probability` is above one half on arteries and below it on veins."""
    point_evidence = 2 * (sample_nearest(probability, graph.lines.points) - ARTERY_THRESHOLD)
    evidence = _propagate_evidence(graph, point_evidence)
    return paint_classes(graph, mask, np.where(evidence > 0, ARTERY, VEIN), probability)


def paint_classes(
    graph: VesselGraph, mask: np.ndarray, segment_classes: np.ndarray, probability: np.ndarray
) -> VesselClasses:
    """A pixel gets the class of the segments near it; `probability` decides where they differ."""
    pixels = np.flatnonzero(mask)
    near_artery, near_vein = (
        _draw_segments(graph, segment_classes == value, mask.shape).ravel()[pixels]
        for value in (ARTERY, VEIN)
    )
    is_artery = np.where(near_artery != near_vein, near_artery, probability.ravel()[pixels] > 0.5)
    arteries = np.zeros(mask.shape, bool)
    arteries.ravel()[pixels[is_artery]] = True
    crossings = _draw_crossings(graph, segment_classes, mask.shape) & mask
    return VesselClasses(arteries | crossings, (mask ^ arteries) | crossings, segment_classes)


def _propagate_evidence(graph: VesselGraph, evidence: np.ndarray) -> np.ndarray:
    """Each segment's value is pulled to its own evidence, and to the segments that it continues."""
    segment_count = len(graph.nodes)
    if not segment_count:
        return np.empty(0)
    evidence = evidence * np.where(np.isnan(graph.widths), 0.2, 1)
    pairs = {(a, b): graph.compute_continuity(a, b) for a, b in graph.find_continuations().items()}
    for ends in graph.junctions:
        if len(ends) == 3:
            pairs = {(a, b): BRANCH_COUPLING for a in ends for b in ends if a != b} | pairs
    first, second = np.array(list(pairs), int).reshape(-1, 2).T // 2
    mean_width = np.nanmean([*graph.mean_widths, 1])
    strengths = COUPLING * mean_width * np.array(list(pairs.values()))
    links = sparse.coo_array((strengths, (first, second)), (segment_count, segment_count))
    confidence = sparse.diags_array(graph.lines.sum_by_line(np.abs(evidence)) + 1e-3)
    system = (sparse.csgraph.laplacian(links) + confidence).tocsc()
    return np.atleast_1d(spsolve(system, graph.lines.sum_by_line(evidence)))


def _draw_segments(graph: VesselGraph, segments: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    canvas, lines = np.zeros(shape, np.uint8), graph.lines
    points = lines.points.round().astype(np.int32)
    widths = np.nan_to_num(graph.mean_widths, nan=1)
    for (first, last), width in zip(lines.ends[segments], widths[segments], strict=True):
        corners = np.r_[points[first : last : int(width) + 1], points[[last]]]
        cv2.polylines(canvas, [corners], False, 1, int(1.3 * width) + 2)
    return canvas.view(bool)


def _draw_crossings(
    graph: VesselGraph, segment_classes: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    for ends in graph.junctions:
        segments = np.array(ends) // 2
        if len(ends) == 4 and segment_classes[segments].sum() == 0:
            x, y = graph.lines.points[graph.lines.ends.ravel()[ends]].mean(axis=0)
            radius = np.nan_to_num(graph.mean_widths[segments], nan=2).min() / 2
            cv2.circle(canvas, (round(x), round(y)), round(radius), 1, cv2.FILLED)
    return canvas.view(bool)
