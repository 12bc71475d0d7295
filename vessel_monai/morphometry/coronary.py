"""The lesions and the names of an angiogram, as columns and tables."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from vessel_monai.core.case import Detection
from vessel_monai.core.columns.coronary import RANGE_COLUMNS
from vessel_monai.core.measurements import Table
from vessel_monai.core.syntax import SYNTAX_SEGMENTS
from vessel_monai.imaging.resampling import sample_nearest
from vessel_monai.morphometry.graph import VesselGraph
from vessel_monai.morphometry.lesions import Lesion
from vessel_monai.morphometry.lumen import Lumen
from vessel_monai.morphometry.stenosis import Narrowing, Profile, find_narrowings

# The least stenosis that the geometric rule reports as a lesion.
MIN_LESION_PCT = 30
STENOSIS_COLUMNS = ("max_stenosis_pct", "lesions")
NARROWEST_COLUMNS = ("min_diameter_px", "reference_diameter_px", "stenosis_pct")
LESION_COLUMNS = (
    *("vessel", "segment", "x_px", "y_px", "along_px", "length_px"),
    *NARROWEST_COLUMNS,
    *RANGE_COLUMNS[1:],
    "confidence",
)


def find_geometric_lesions(lumen: Lumen) -> list[Lesion]:
    """Every narrowing of the profiles, however slight."""
    return [
        Lesion(vessel, narrowing)
        for vessel in range(len(lumen.courses))
        for narrowing in find_narrowings(lumen.get_profile(vessel), lumen.widest_px)
    ]


def summarize_stenoses(percents: Iterable[float]) -> dict[str, float]:
    """`STENOSIS_COLUMNS` from each lesion's `stenosis_pct`, which is NaN if it has none."""
    values = np.fromiter(percents, float)
    return {"max_stenosis_pct": float(np.nanmax(values, initial=0)), "lesions": len(values)}


def describe_narrowing(profile: Profile, narrowing: Narrowing) -> dict[str, float]:
    x, y = profile.points[narrowing.minimum_index].tolist()
    return {
        "x_px": x,
        "y_px": y,
        "along_px": float(profile.along[narrowing.minimum_index]),
        "length_px": narrowing.length,
        "min_diameter_px": narrowing.minimal,
        "reference_diameter_px": narrowing.reference,
        "stenosis_pct": narrowing.percent,
    }


def build_lesion_table(
    lumen: Lumen, lesions: Sequence[Lesion | None], detections: Sequence[Detection] = ()
) -> Table:
    """`detections` has one for each lesion, if a detector ran. None is one that has no vessel."""
    table = {name: np.full(len(lesions), math.nan) for name in LESION_COLUMNS}
    for index, lesion in enumerate(lesions):
        row: dict[str, float | None] = {}
        if detections:
            x, y, confidence, stenosis_range, _ = detections[index]
            row |= {"x_px": x, "y_px": y, "confidence": confidence}
        if lesion:
            profile = lumen.get_profile(lesion.vessel)
            segment = profile.segments[lesion.narrowing.minimum_index]
            row |= {"vessel": lesion.vessel, "segment": segment}
            row |= describe_narrowing(profile, lesion.narrowing)
            row |= dict.fromkeys(RANGE_COLUMNS, lesion.narrowing.percent)
        if detections and stenosis_range:
            row |= zip(RANGE_COLUMNS, stenosis_range, strict=True)
        for name, value in row.items():
            table[name][index] = value
    if all(lesions):
        table |= {name: table[name].astype(int) for name in ("vessel", "segment")}
    return table | build_name_columns([lesion.category_id if lesion else 0 for lesion in lesions])


def build_profile_table(profiles: Sequence[Profile]) -> Table:
    points, segments, along, diameters = map(np.concatenate, zip(*profiles, strict=True))
    return {
        "vessel": np.repeat(np.arange(len(profiles)), [len(each.along) for each in profiles]),
        "segment": segments,
        "x_px": points[:, 0],
        "y_px": points[:, 1],
        "along_px": along,
        "diameter_px": diameters,
    }


def build_name_columns(category_ids: Sequence[int] | np.ndarray) -> Table:
    names = np.array([("", ""), *((each.name, each.artery) for each in SYNTAX_SEGMENTS)])
    syntax_segment, artery = names[np.asarray(category_ids, int)].T
    return {"syntax_segment": syntax_segment, "artery": artery}


def name_segments(graph: VesselGraph, segment_map: np.ndarray) -> Table:
    """Each segment gets the name that most of its centre line has."""
    votes = np.zeros((len(graph.nodes), len(SYNTAX_SEGMENTS) + 1), int)
    np.add.at(votes, (graph.lines.line, sample_nearest(segment_map, graph.lines.points)), 1)
    return build_name_columns(votes.argmax(axis=1))


def find_worst_narrowings(segment_count: int, profiles: Table, narrowings: Table) -> Table:
    """`narrowings` has the worst first. A segment without any has only its minimal diameter."""
    columns = {name: np.full(segment_count, np.nan) for name in NARROWEST_COLUMNS}
    np.fmin.at(columns["min_diameter_px"], profiles["segment"], profiles["diameter_px"])
    measured = np.flatnonzero(~np.isnan(narrowings["segment"]))
    narrowed, worst = np.unique(narrowings["segment"][measured].astype(int), return_index=True)
    for name, column in columns.items():
        column[narrowed] = narrowings[name][measured[worst]]
    return columns
