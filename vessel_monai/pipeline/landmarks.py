"""The landmarks of a fundus photograph: the optic disc, its cup and the fovea."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from vessel_monai.core.case import Case
from vessel_monai.imaging.activations import locate_peak
from vessel_monai.inference.bundle import find_target_bundle
from vessel_monai.inference.flips import MIRROR_AXES, predict_with_flips
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.io.image import LoadedImage
from vessel_monai.io.reader import read_image
from vessel_monai.morphometry.disc import (
    TYPICAL_RADIUS,
    Disc,
    Point,
    compute_field_diameter,
    rescale_point,
)
from vessel_monai.pipeline.context import StageContext
from vessel_monai.pipeline.disc_outline import (
    DiscOutline,
    outline_disc,
)
from vessel_monai.pipeline.routing import Segmenter

# In disc radii. The cup model is trained on crops that are off by more.
CROP_TOLERANCE = 0.2
# A less confident outline often follows a reflection or atrophy.
RELIABLE_CONFIDENCE = 0.92
# The fovea's distance from the disc's centre, in disc radii.
TYPICAL_FOVEA_DISTANCE, PLAUSIBLE_FOVEA_DISTANCES = 5.2, (3.8, 9)
# A fovea just out of view gives a peak at the rim. This is a fraction of the field's diameter.
MIN_FOVEA_MARGIN = 0.05


class LandmarkDetector:
    """Runs the landmark models on one image. Results are in its square pixels at full size.

    The models get reduced copies as arrays, so that no output is enlarged to the full size.
    """

    def __init__(self, segmenter: Segmenter, image: LoadedImage, field_of_view: np.ndarray) -> None:
        self.segmenter = segmenter
        self.image = image
        self.field_of_view = field_of_view
        self.field_diameter = compute_field_diameter(field_of_view)
        self.points = self._locate_points()

    def outline_disc(self, estimate: Disc | None = None) -> DiscOutline | None:
        """Around `estimate`, or else the first reliable one around the models' estimates.

        Without any, the whole-field disc is taken if the fovea model agrees with it.
        """
        if estimate:
            return self._outline_estimate(estimate)
        outline = None
        for candidate in self._estimate_discs():
            outline = self._outline_estimate(candidate)
            if outline and outline.confidence >= RELIABLE_CONFIDENCE:
                return outline
        centre, disc = self.points["disc_centre"], self._whole_field_disc
        if not (centre and disc and math.dist(centre, disc[:2]) < disc.radius):
            return None
        if outline and math.dist(outline.disc, disc) < CROP_TOLERANCE * disc.radius:
            return outline
        return DiscOutline.from_estimate(disc)

    def locate_fovea(self, disc: Disc | None) -> Point | None:
        fovea = self.points["fovea"]
        if not fovea:
            return None
        surroundings = Disc(*fovea, MIN_FOVEA_MARGIN * self.field_diameter)
        if surroundings.compute_ring_coverage(self.field_of_view, 0, 1) < 1:
            return None
        if not disc:
            return fovea
        shortest, longest = PLAUSIBLE_FOVEA_DISTANCES
        return fovea if shortest <= math.dist(fovea, disc[:2]) / disc.radius <= longest else None

    def _outline_estimate(self, estimate: Disc) -> DiscOutline | None:
        pixels, reduction = self.image.square_grid.apply(self.image.pixels), self.image.reduction
        predictor = self._get_predictor("cup")
        outline = outline_disc(predictor, pixels, estimate.rescale(1 / reduction), CROP_TOLERANCE)
        if outline and outline.disc.has_plausible_size(self.field_diameter / reduction):
            return outline.enlarge(reduction)
        return None

    def _estimate_discs(self) -> Iterator[Disc]:
        """The whole-field disc model runs only if the first estimate gives no reliable outline."""
        centre, fovea = self.points["disc_centre"], self.points["fovea"]
        if centre:
            radius = TYPICAL_RADIUS * self.field_diameter
            if fovea and self.locate_fovea(Disc(*centre, radius)):
                radius = math.dist(centre, fovea) / TYPICAL_FOVEA_DISTANCE
            yield Disc(*centre, radius)
        if self._whole_field_disc:
            yield self._whole_field_disc

    @cached_property
    def _whole_field_disc(self) -> Disc | None:
        predictor = self._get_predictor("disc")
        pixels, reduction = self._reduce_image(predictor.min_side)
        disc = Disc.from_mask(predictor([pixels])[0].mask, self.field_diameter / reduction)
        return disc and disc.rescale(reduction)

    def _locate_points(self) -> dict[str, Point | None]:
        predictor = self._get_predictor("fovea")
        pixels, reduction = self._reduce_image(predictor.min_side)
        peaks = {
            name: locate_peak(heatmap, predictor.threshold)
            for name, heatmap in predict_with_flips(predictor, pixels, MIRROR_AXES).items()
        }
        return {name: peak and rescale_point(peak, reduction) for name, peak in peaks.items()}

    def _reduce_image(self, min_side: int | None) -> tuple[np.ndarray, int]:
        """Square pixels, and their reduction."""
        reduced = read_image(self.image, min_side=min_side)
        return reduced.square_grid.apply(reduced.pixels), reduced.reduction

    def _get_predictor(self, target: str) -> Predictor:
        return self.segmenter.predictor(find_target_bundle(target))


def detect_landmarks(case: Case, context: StageContext) -> None:
    """The user's disc is kept; the cup is then sought around it."""
    if not context.segmenter:
        return
    assert context.field_of_view is not None
    case.is_disc_searched = True
    y_zoom, x_zoom = context.grid.zoom
    detector = LandmarkDetector(context.segmenter, case.image, context.field_of_view)
    given = case.overrides.disc and Disc(*case.overrides.disc).rescale_centre(x_zoom, y_zoom)
    outline = detector.outline_disc(given)
    disc = outline and outline.disc
    if disc:
        case.disc = disc.rescale_centre(1 / x_zoom, 1 / y_zoom)
    if outline and not given and outline.confidence < RELIABLE_CONFIDENCE:
        case.warnings.append("the outline of the optic disc is unclear, so its size is unsure")
    if fovea := detector.locate_fovea(disc):
        case.fovea = rescale_point(fovea, 1 / x_zoom, 1 / y_zoom)
    case.values["cup_disc_ratio"] = outline and outline.cup_disc_ratio
    if (disc or given) and case.values["cup_disc_ratio"] is None:
        case.warnings.append("no cup_disc_ratio: no cup was found")
