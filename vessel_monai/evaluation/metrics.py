"""Counts for one image, which add up to the pooled counts of many."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields

import cv2
import numpy as np

from vessel_monai.imaging.outlines import extract_centre_lines, trace_boundary

METRICS = ("accuracy", "sensitivity", "specificity", "f1", "auc", "cldice", "boundary_f")
BOUNDARY_TOLERANCE_PX = 2
# Probabilities are ranked by their distance from 0 or 1, to 1 part in 1,024 of that distance.
_DROPPED_BITS = 13
_HALFWAY = int(np.float32(0.5).view(np.uint32)) >> _DROPPED_BITS
_LEVELS = 2 * _HALFWAY + 1


def _create_counters(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.int64)


@dataclass(frozen=True)
class Counts:
    """
    Attributes:
        confusion: pixels as [label][mask].
        ranks: pixels as [label][level of probability].
        centre_lines, boundaries: [matched, all] for the mask's pixels, then for the label's.
    """

    confusion: np.ndarray = field(default_factory=lambda: _create_counters(2, 2))
    ranks: np.ndarray = field(default_factory=lambda: _create_counters(2, _LEVELS))
    centre_lines: np.ndarray = field(default_factory=lambda: _create_counters(2, 2))
    boundaries: np.ndarray = field(default_factory=lambda: _create_counters(2, 2))

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def scores(self) -> dict[str, float]:
        """NaN where a score is undefined, such as the sensitivity on a label without vessels."""
        (true_negative, false_positive), (false_negative, true_positive) = self.confusion.tolist()
        background, vessel = self.ranks.astype(np.float64)
        outranked = vessel @ (np.cumsum(background) - background / 2)
        return {
            "accuracy": _divide(true_positive + true_negative, self.confusion.sum()),
            "sensitivity": _divide(true_positive, true_positive + false_negative),
            "specificity": _divide(true_negative, true_negative + false_positive),
            "f1": _divide(2 * true_positive, 2 * true_positive + false_positive + false_negative),
            "auc": _divide(outranked, vessel.sum() * background.sum()),
            "cldice": _compute_f_score(self.centre_lines),
            "boundary_f": _compute_f_score(self.boundaries),
        }


def count_matches(
    mask: np.ndarray,
    label: np.ndarray,
    probability: np.ndarray | None = None,
    region: np.ndarray | None = None,
    shapes: bool = True,
) -> Counts:
    """Compare boolean arrays within `region`. `shapes` adds the slow clDice and boundaries."""
    if region is not None:
        mask, label = mask & region, label & region
    area = mask.size if region is None else np.count_nonzero(region)
    both, predicted, labelled = map(np.count_nonzero, (mask & label, mask, label))
    neither = area - predicted - labelled + both
    counts = Counts(np.array([[neither, predicted - both], [labelled - both, both]]))
    if probability is not None:
        levels = _quantize_probability(probability)
        background = ~label if region is None else region & ~label
        counts.ranks[:] = [np.bincount(levels[p], minlength=_LEVELS) for p in (background, label)]
    if shapes:
        counts.centre_lines[:] = (
            _count_covered(_thin_mask(mask, label), label),
            _count_covered(extract_centre_lines(label), mask),
        )
        mask_boundary, label_boundary = trace_boundary(mask), trace_boundary(label)
        counts.boundaries[:] = (
            _count_covered(mask_boundary, _dilate_by_tolerance(label_boundary)),
            _count_covered(label_boundary, _dilate_by_tolerance(mask_boundary)),
        )
    return counts


def _thin_mask(mask: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The mask's skeleton, plus the interior of regions far thicker than anything in the label.

    Such a region thins to a few pixels, which would hide it from the skeleton's precision.
    """
    mask_depth, label_depth = (
        cv2.distanceTransform(pixels.astype(np.uint8), cv2.DIST_L2, 3) for pixels in (mask, label)
    )
    interior = mask_depth > max(3 * float(label_depth.max()), 0.05 * min(mask.shape))
    return interior if interior.all() else extract_centre_lines(mask) | interior


def _quantize_probability(probability: np.ndarray) -> np.ndarray:
    distance = np.abs(np.minimum(probability, 1 - probability).clip(0), dtype=np.float32)
    levels = distance.view(np.uint32) >> _DROPPED_BITS
    return np.where(probability > 0.5, 2 * _HALFWAY - levels, levels)


def _count_covered(pixels: np.ndarray, target: np.ndarray) -> tuple[int, int]:
    return int(np.count_nonzero(pixels & target)), int(np.count_nonzero(pixels))


def _dilate_by_tolerance(pixels: np.ndarray) -> np.ndarray:
    offsets = np.arange(-BOUNDARY_TOLERANCE_PX, BOUNDARY_TOLERANCE_PX + 1)
    disc = np.hypot(offsets[:, None], offsets) <= BOUNDARY_TOLERANCE_PX
    return np.asarray(cv2.dilate(pixels.view(np.uint8), disc.view(np.uint8)) > 0)


def _compute_f_score(matches: np.ndarray) -> float:
    if not matches[:, 1].any():
        return math.nan
    precision, recall = matches[:, 0] / np.maximum(matches[:, 1], 1)
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def _divide(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
