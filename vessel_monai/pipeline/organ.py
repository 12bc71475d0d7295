"""Whether an angiogram shows the heart."""

import numpy as np

from vessel_monai.io.acquisition import Acquisition
from vessel_monai.morphometry.graph import VesselGraph

# The maximum among 200 coronary frames of ARCADE's training split was 136.
MAX_TOTAL_TURNING_RADIANS = 160


def find_non_coronary_reason(acquisition: Acquisition, graph: VesselGraph) -> str | None:
    """Why the vessels may not be coronary arteries, or None."""
    if acquisition.is_heart is False:
        return "the header names another part of the body than the heart"
    if np.abs(graph.lines.turns).sum() > MAX_TOTAL_TURNING_RADIANS:
        return "the vessels are too many and too winding for coronary arteries"
    return None
