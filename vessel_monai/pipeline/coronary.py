"""The stage that measures an angiogram."""

import math

import numpy as np

from vessel_monai.core.case import Case
from vessel_monai.core.measurements import Table
from vessel_monai.morphometry import coronary
from vessel_monai.morphometry.lumen import Lumen
from vessel_monai.morphometry.vessels import measure_vessels
from vessel_monai.pipeline.cine import refer_to_best_frame
from vessel_monai.pipeline.context import StageContext
from vessel_monai.pipeline.lesions import find_regions, measure_detections
from vessel_monai.pipeline.organ import find_non_coronary_reason
from vessel_monai.pipeline.stored import NOT_CORONARY

GEOMETRIC_RULE_NOTICE = (
    "lesions are narrowings of the mask by the geometric rule, and have no names or confidence: "
    "`analyze` detects them in the image"
)
NO_ARTERY = "no contrast-filled coronary artery was found"


def measure_angiogram(case: Case, context: StageContext) -> None:
    graph, acquisition = context.graph, case.acquisition
    is_other_organ = acquisition.is_heart is False
    is_best_frame = context.detects_lesions and case.best_frame in (None, case.frame)
    reason = find_non_coronary_reason(acquisition, graph)
    if is_other_organ:
        case.warnings.append(f"{NOT_CORONARY}: {reason}")
    elif reason and is_best_frame:
        case.warnings.append(f"stenosis figures may mean nothing: {reason}")
    if case.missing_image_reason:
        case.warnings.append(f"no vessel_density_pct: {case.missing_image_reason}")
    measure_vessels(case, graph, context.mask, context.field_of_view)
    case.values |= dict.fromkeys(coronary.STENOSIS_COLUMNS)
    case.values["primary_angle_deg"], case.values["secondary_angle_deg"] = acquisition.angles
    if not is_other_organ:
        if is_best_frame or case.segment_map is not None:
            case.tables["segments"] |= coronary.name_segments(
                graph, context.resample_segment_map(case)
            )
        if case.detections is not None:
            _report_detections(case, context, is_best_frame)
        elif is_best_frame:
            _report_narrowings(case, context)
    if case.best_frame is not None:
        refer_to_best_frame(case, case.best_frame)


def _report_detections(case: Case, context: StageContext, is_best_frame: bool) -> None:
    """Afterwards, the case's detections are in the order of the table's rows."""
    detections, lesions = case.detections or [], measure_detections(case, context)
    regions = find_regions(case, context, lesions)
    case.lesion_mask = np.any([np.zeros(case.get_mask().shape, bool), *regions], axis=0)
    if not (detections or is_best_frame):
        return
    on_square_grid = [
        detection._replace(x=x, y=y)
        for detection in detections
        for x, y in [context.grid.apply_to_points(detection[:2])]
    ]
    table = coronary.build_lesion_table(context.lumen, lesions, on_square_grid)
    order = np.argsort(-table["stenosis_pct"], kind="stable")
    case.detections = [detections[index] for index in order]
    case.tables["lesions"] = table = _select_rows(table, order)
    _report_profiles(case, context.lumen, table)
    if case.image is None:
        case.warnings.append("diameters are the mask's widths: the image is unavailable")
    if not all(lesions):
        case.warnings.append("a lesion has no diameters: no vessel is near it")
    if is_best_frame:
        summary = coronary.summarize_stenoses([*table["stenosis_pct"], *case.other_frame_stenoses])
        if not summary["lesions"] and case.segment_map is not None and not case.segment_map.any():
            summary["max_stenosis_pct"] = math.nan
        case.add_values(summary, nan_reason=NO_ARTERY)


def _report_narrowings(case: Case, context: StageContext) -> None:
    lumen = Lumen(context.graph, context.mask, image=None)
    if not lumen.courses:
        missing = dict.fromkeys(coronary.STENOSIS_COLUMNS, math.nan)
        case.add_values(missing, nan_reason="no vessel is long enough")
        return
    case.warnings.append(GEOMETRIC_RULE_NOTICE)
    table = coronary.build_lesion_table(lumen, coronary.find_geometric_lesions(lumen))
    table = _select_rows(table, np.argsort(-table["stenosis_pct"], kind="stable"))
    is_lesion = table["stenosis_pct"] >= coronary.MIN_LESION_PCT
    case.tables["lesions"] = _select_rows(table, is_lesion)
    _report_profiles(case, lumen, table)
    summary = coronary.summarize_stenoses(table["stenosis_pct"])
    case.add_values(summary | {"lesions": int(is_lesion.sum())})


def _report_profiles(case: Case, lumen: Lumen, narrowings: Table) -> None:
    if lumen.courses:
        profiles = [lumen.get_profile(vessel) for vessel in range(len(lumen.courses))]
        case.tables["profiles"] = table = coronary.build_profile_table(profiles)
        segments = case.tables["segments"]
        segments |= coronary.find_worst_narrowings(len(segments["segment"]), table, narrowings)


def _select_rows(table: Table, rows: np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}
