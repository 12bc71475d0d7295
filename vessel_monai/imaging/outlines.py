"""Boundaries and centre lines of vessel masks."""

import cv2
import numpy as np


def trace_boundary(mask: np.ndarray) -> np.ndarray:
    """The vessel pixels on a contour that OpenCV's `findContours` traces, holes included."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    traced = np.zeros(mask.shape, bool)
    if contours:
        columns, rows = np.concatenate(contours)[:, 0].T
        traced[rows, columns] = True
    return traced


def extract_centre_lines(mask: np.ndarray) -> np.ndarray:
    """The mask thinned to one pixel."""
    from skimage.morphology import skeletonize  # Slower to import than a mask is to make.

    return np.asarray(skeletonize(np.ascontiguousarray(mask, bool)))


def scale_width(mask: np.ndarray, factor: float) -> np.ndarray:
    """A float32 mask of `factor` times the area, by peeling whole or partial layers of pixels."""
    core = mask.astype(np.uint8)
    excess = (1 - factor) * cv2.countNonZero(core)
    while True:
        eroded = cv2.erode(core, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        layer = core - eroded
        layer_area = cv2.countNonZero(layer)
        if layer_area >= excess or not layer_area:
            return np.asarray(core - layer * np.float32(excess / max(layer_area, 1)))
        core, excess = eroded, excess - layer_area
