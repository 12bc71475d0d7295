"""The diameters of an angiogram's vessels, measured in the image along the mask's centre lines."""

import math
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial import KDTree

from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.courses import Course, interpolate_missing, trace_courses
from vessel_monai.morphometry.graph import VesselGraph
from vessel_monai.morphometry.stenosis import Profile, measure_mask_profile
from vessel_monai.morphometry.tube_fit import (
    MIN_STEP_PX,
    SAMPLE_POSITIONS,
    ShadowModel,
    TubeFit,
    crop_sections,
    fit_tubes,
    sample_cross_sections,
    select_shadow_model,
)

# The networks' working size, at which lengths and areas in pixels are stated.
REFERENCE_SIDE = 512
SAMPLES_ACROSS_WIDEST = 40
MAX_MASK_WIDTHS = 1.4
# The mask has a gap where the lumen is too narrow for it: about this much of its width nearby.
GAP_WIDTH_FRACTION = 0.2
# Gaussian sigmas along the vessel, in samples: of the image, and of the fitted diameters.
SECTION_SMOOTHING, DIAMETER_SMOOTHING = 3, 3
MODEL_SECTION_COUNT = 32
# A shadow is no lumen if it has less of the vessel's contrast, and explains less of its section.
MIN_CONTRAST_FRACTION, MIN_EXPLAINED_FRACTION = 0.15, 0.7
# In diameters: how far beyond a vessel's end an occlusion has no contrast.
STUMP_PROBE_DISTANCES = np.linspace(1, 2.5, 7)
STUMP_PROBE_ANGLES = np.radians([-50, -25, 0, 25, 50])


class Lumen:
    """Each vessel's profile is measured on first use.

    Args:
        image: float32 with dark vessels, and NaN outside the field of view. Without one, the
            diameters are the mask's widths, and a vessel ends at a gap in the mask.

    Attributes:
        zoom: the image's size over `REFERENCE_SIDE`.
        courses: the vessels that are long enough to have a profile, the largest first.
        all_courses: those and the shorter ones.
    """

    def __init__(self, graph: VesselGraph, mask: np.ndarray, image: np.ndarray | None) -> None:
        self.graph, self._mask, self._image = graph, mask.astype(np.float32), image
        self.zoom = get_zoom(mask.shape)
        self._profiles: dict[int, Profile] = {}
        self.all_courses = trace_courses(graph, bridges_gaps=image is not None)
        self.courses = [course for course in self.all_courses if course.measured_span]

    @cached_property
    def widest_px(self) -> float:
        return float(np.nanpercentile(self.graph.widths, 95))

    def get_points(self, vessel: int) -> np.ndarray:
        """The points of the vessel's profile, without measuring it."""
        return self.courses[vessel].points[self.courses[vessel].measured_span]

    def get_profile(self, vessel: int) -> Profile:
        if vessel not in self._profiles:
            self._profiles[vessel] = self.measure_profile(self.courses[vessel])
        return self._profiles[vessel]

    def find_nearest_point(self, x: float, y: float) -> tuple[float, int, int]:
        """The distance to the nearest point of a profile, its vessel, and its index there."""
        if not self.courses:
            return math.inf, 0, 0
        tree, starts = self._point_index
        distance, index = tree.query((x, y))
        vessel = int(np.searchsorted(starts, index, "right")) - 1
        return float(distance), vessel, int(index - starts[vessel])

    def list_points_in(self, region: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each vessel that passes through `region`, with the indices of its profile there."""
        if not self.courses:
            return []
        tree, starts = self._point_index
        parts = np.split(sample_nearest(region, tree.data), starts[1:-1])
        return [(vessel, np.flatnonzero(part)) for vessel, part in enumerate(parts) if part.any()]

    def measure_profile(self, course: Course) -> Profile:
        """`course` must have a `measured_span`."""
        profile = measure_mask_profile(course)
        if self._image is None:
            return profile
        span = course.measured_span
        is_gap = course.is_gap[span]
        expected = profile.diameters * np.where(is_gap, GAP_WIDTH_FRACTION, 1)
        fit = self._fit_sections(profile.points, course.tangents[span], profile.diameters, expected)
        diameters = median_filter(fit.diameters * self._step_px, 5, mode="nearest")
        # At a junction the fit includes the branch, so it counts only where it is narrower.
        is_clear = ~np.isnan(course.mask_widths[span])
        interpolated = interpolate_missing(np.where(is_clear, diameters, np.nan))
        diameters = np.minimum(diameters, interpolated)
        contrasts = median_filter(fit.contrasts, 5, mode="nearest")
        is_faint = contrasts < MIN_CONTRAST_FRACTION * np.median(contrasts[is_clear])
        is_noise = (
            median_filter(fit.explained_fractions, 9, mode="nearest") < MIN_EXPLAINED_FRACTION
        )
        is_closed = is_gap & is_faint & is_noise
        diameters = gaussian_filter1d(diameters, DIAMETER_SMOOTHING * self._step_px, mode="nearest")
        return profile._replace(diameters=np.where(is_closed, 0, diameters))

    def is_stump(self, vessel: int, is_last_end: bool) -> bool:
        """Whether the vessel's contrast stops abruptly at that end, within the field of view."""
        course, profile = self.courses[vessel], self.get_profile(vessel)
        if self._image is None or not course.has_free_ends[is_last_end]:
            return False
        inward = np.s_[:: -1 if is_last_end else 1]
        near = np.s_[: round(4 * self.widest_px)]
        widths = profile.diameters[inward][near]
        tangents = course.tangents[course.measured_span][inward][near]
        inside = self._fit_sections(profile.points[inward][near], tangents, widths, widths)
        diameter = float(np.percentile(widths, 75))
        vessel_level = sample_nearest(self._image, profile.points[inward][near]).mean()
        heading = tangents[0] @ (1, 1j) * (1 if is_last_end else -1)
        for direction in heading * np.exp(1j * STUMP_PROBE_ANGLES):
            tangent = np.array([direction.real, direction.imag])
            points = course.points[inward][0] + diameter * STUMP_PROBE_DISTANCES[:, None] * tangent
            sections = sample_cross_sections(self._image, points, tangent[None], self._step_px)
            mean_section = self._crop_sections(sections.mean(axis=0)[None], np.array([diameter]))
            # NaN is outside the image, and what is darker than the vessel is a collimator.
            if not mean_section[0, len(SAMPLE_POSITIONS) // 2] > vessel_level:
                return False
            beyond = fit_tubes(mean_section, np.array([diameter / self._step_px]), self._model)
            if beyond.contrasts[0] > MIN_CONTRAST_FRACTION * np.percentile(inside.contrasts, 75):
                return False
        return True

    @cached_property
    def _step_px(self) -> float:
        return max(MIN_STEP_PX, self.widest_px / SAMPLES_ACROSS_WIDEST)

    @cached_property
    def _point_index(self) -> tuple[KDTree, np.ndarray]:
        points = [self.get_points(vessel) for vessel in range(len(self.courses))]
        return KDTree(np.vstack(points)), np.cumsum([0, *map(len, points)])

    @cached_property
    def _model(self) -> ShadowModel:
        """Blur belongs to the image, and only a wide vessel tells it from the diameter."""
        lines, widths = self.graph.lines, self.graph.widths
        wide = np.flatnonzero(widths >= np.nanpercentile(widths, 60))
        index = wide[:: max(len(wide) // MODEL_SECTION_COUNT, 1)]
        sections = self._sample_sections(lines.points[index], lines.tangents[index])
        return select_shadow_model(
            self._crop_sections(sections, widths[index]),
            MAX_MASK_WIDTHS * widths[index] / self._step_px,
            ("cylinder", "flat"),
        )

    def _fit_sections(
        self, points: np.ndarray, tangents: np.ndarray, widths: np.ndarray, expected: np.ndarray
    ) -> TubeFit:
        """`widths` bounds each section, and `expected` is the diameter that a poor fit tends to."""
        sections = self._sample_sections(points, tangents)
        is_valid, sigma = ~np.isnan(sections), SECTION_SMOOTHING * self._step_px
        total, weight = (
            gaussian_filter1d(values, sigma, axis=0, output=np.float32)
            for values in (np.nan_to_num(sections), is_valid)
        )
        smoothed = np.divide(total, weight, out=sections, where=is_valid)
        max_diameters = MAX_MASK_WIDTHS * widths / self._step_px + 2
        sections = self._crop_sections(smoothed, widths)
        return fit_tubes(sections, max_diameters, self._model, expected / self._step_px)

    def _sample_sections(self, points: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        """NaN on neighbouring vessels: the mask beyond the first background on each side."""
        assert self._image is not None
        sections = sample_cross_sections(self._image, points, tangents, self._step_px)
        in_mask = sample_cross_sections(self._mask, points, tangents, self._step_px) > 0.5
        centre = len(SAMPLE_POSITIONS) // 2
        for side in (np.s_[:, centre:], np.s_[:, centre::-1]):
            is_beyond_wall = np.logical_or.accumulate(~in_mask[side], axis=1)
            sections[side][is_beyond_wall & in_mask[side] & in_mask[:, [centre]]] = np.nan
        return sections

    def _crop_sections(self, sections: np.ndarray, widths: np.ndarray) -> np.ndarray:
        return crop_sections(sections, widths / self._step_px)


def get_zoom(shape: tuple[int, ...]) -> float:
    return math.sqrt(shape[0] * shape[1]) / REFERENCE_SIDE
