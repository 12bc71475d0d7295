"""The stage that names an angiogram's arteries."""

import cv2
import numpy as np

from vessel_monai.core.case import Case
from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.lumen import REFERENCE_SIDE
from vessel_monai.morphometry.naming import name_pixels
from vessel_monai.pipeline.context import StageContext

# A frame shows a filled artery if it meets one of these: a probability of being artery, the length
# of centre line that has it, in sides of the image, and a count of junctions. The network is unsure
# of a catheter or a balloon, and of an unusual view, but only the latter branches.
ARTERY_CRITERIA = ((0.8, 0.25, 0), (0.1, 0.5, 4))
# The mask omits an artery's faint edge, which the network's labels include. Pixels this near to the
# mask are named too, where they have this probability of being artery.
RIM_WIDTH_PX, MIN_RIM_PROBABILITY = 3, 0.1
# A connected set of named pixels needs this probability somewhere, which a piece of a lead lacks.
MIN_COMPONENT_PROBABILITY = 0.3


def name_arteries(case: Case, context: StageContext) -> None:
    if case.segment_map is not None or not context.runs_coronary_models:
        return
    mask = case.get_mask()
    case.segment_map = segment_map = np.zeros(mask.shape, np.uint8)
    if not context.lumen.courses:
        return
    # It covers the whole image. 26 channels at the input's size would take longer than the network.
    output = context.predict("segments").network_output
    foreground = cv2.resize(1 - output[0], mask.shape[::-1])
    side = REFERENCE_SIDE * context.lumen.zoom
    if not _shows_artery(context, foreground, side):
        return
    rim_size = (2 * round(RIM_WIDTH_PX * context.lumen.zoom) + 1,) * 2
    dilated = cv2.dilate(
        mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, rim_size)
    )
    region = mask | ((dilated > 0) & (foreground >= MIN_RIM_PROBABILITY))
    pixels = np.argwhere(region)[:, ::-1]
    scale = np.divide(output.shape[:0:-1], mask.shape[::-1])
    probabilities = sample_nearest(output, (pixels + 0.5) * scale - 0.5)
    segment_map[region] = name_pixels(
        context.lumen.all_courses, context.grid.apply_to_points(pixels), probabilities, side
    )
    components = cv2.connectedComponents(segment_map)[1]
    supported = np.unique(components[foreground >= MIN_COMPONENT_PROBABILITY])
    segment_map[region] *= np.isin(components[region], supported)


def _shows_artery(context: StageContext, foreground: np.ndarray, side: float) -> bool:
    on_centre_line = sample_nearest(
        foreground, context.grid.invert_points(context.graph.lines.points)
    )
    return any(
        np.count_nonzero(on_centre_line >= probability) >= length * side
        and len(context.graph.junctions) >= junction_count
        for probability, length, junction_count in ARTERY_CRITERIA
    )
