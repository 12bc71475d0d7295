"""What the analysis stages of one case share."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from vessel_monai.core.case import Case
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.imaging.square_pixels import SquareGrid
from vessel_monai.inference.bundle import find_target_bundle
from vessel_monai.inference.prediction import Prediction
from vessel_monai.io.reader import read_image
from vessel_monai.morphometry.graph import VesselGraph
from vessel_monai.morphometry.lumen import Lumen
from vessel_monai.pipeline.routing import Segmenter

BLACK_LEVEL = 0.05


class StageContext:
    """The further models, and the case's geometry on square pixels, where it is measured.

    Attributes:
        segmenter: None where no model may run, as in `measure`.
        detects_lesions: false for a frame of a cine that is not among the well-filled ones.
    """

    def __init__(
        self, case: Case, segmenter: Segmenter | None, detects_lesions: bool = True
    ) -> None:
        self._case = case
        self.segmenter = segmenter
        self.detects_lesions = detects_lesions
        self.grid = SquareGrid(case.get_mask().shape, case.acquisition.pixel_aspect)

    @cached_property
    def mask(self) -> np.ndarray:
        return self.grid.apply(self._case.get_mask())

    @cached_property
    def field_of_view(self) -> np.ndarray | None:
        field_of_view = self._case.field_of_view
        return None if field_of_view is None else self.grid.apply(field_of_view)

    @cached_property
    def graph(self) -> VesselGraph:
        return VesselGraph.from_mask(self.mask)

    @cached_property
    def angiogram(self) -> np.ndarray | None:
        """The logarithm of the full-size image, with dark vessels and NaN outside the shutter."""
        if self._case.image is None:
            return None
        image = read_image(self._case.image, grey=True)
        if _has_bright_vessels(image.pixels, self._case.get_mask()):
            image = image.invert()
        # Absorption is exponential in a vessel's depth.
        pixels = np.log(to_unit_range(image.pixels) + np.float32(BLACK_LEVEL))
        if image.shutter is not None:
            pixels[~image.shutter] = np.nan
        return self.grid.apply(pixels)

    @cached_property
    def lumen(self) -> Lumen:
        return Lumen(self.graph, self.mask, self.angiogram)

    @property
    def runs_coronary_models(self) -> bool:
        is_heart = self._case.acquisition.is_heart is not False
        return self.segmenter is not None and self.detects_lesions and is_heart

    def resample_segment_map(self, case: Case) -> np.ndarray:
        """All 0 where the case has none. It is not cached, since the user may rename a segment."""
        if (segment_map := case.segment_map) is None:
            return np.zeros(self.grid.shape, np.uint8)
        return cv2.resize(segment_map, self.grid.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def predict(self, target: str) -> Prediction:
        """The output `target` of its shipped bundle on the case's image."""
        assert self.segmenter is not None
        predictor = self.segmenter.predictor(find_target_bundle(target))
        return predictor([self._case.image])[0].outputs[target]


type Stage = Callable[[Case, StageContext], None]


def _has_bright_vessels(pixels: np.ndarray, mask: np.ndarray) -> bool:
    """A restored case has its source's polarity, whichever the models saw."""
    inside = mask.astype(np.uint8)
    outside = cv2.dilate(inside, np.ones((5, 5), np.uint8)) - inside
    return cv2.mean(pixels, inside)[0] > cv2.mean(pixels, outside)[0]
