"""A measured frame as the app's page takes it."""

import hashlib
import zlib
from typing import Any
from urllib.parse import urlencode

import numpy as np

from vessel_monai.batch.edit_journal import EditJournal
from vessel_monai.batch.edit_state import FileState
from vessel_monai.batch.editable_file import MeasuredFrame, get_stenoses
from vessel_monai.batch.fingerprints import get_stamp
from vessel_monai.core.case import CLASS_BY_NAME, Case
from vessel_monai.core.columns import COLUMNS_BY_TABLE, RESULTS
from vessel_monai.export.report.views import describe_view, list_layers
from vessel_monai.morphometry.calibre import RING
from vessel_monai.review.open_file import OpenFile
from vessel_monai.review.selection import get_segment_classes, label_vessels

# The distance between the points of a centre line, as a fraction of the image's longer side.
POINT_SPACING = 0.004
NAME_BY_CLASS = {value: name for name, value in CLASS_BY_NAME.items()}


def describe_case(opened: OpenFile, frame: str) -> dict[str, Any]:
    """`rows` has the row of `frame` and, in a cine, that of the best frame."""
    file, state = opened.file, opened.file.read_state()
    measured = opened.measure_frame(frame, state)
    rows = [file.format_row(measured.case, state)]
    best_frame = str(measured.case.best_frame)
    if state.frames and best_frame != frame and file.has_mask(best_frame):
        rows.append(file.format_row(opened.measure_frame(best_frame, state).case, state))
    return {
        "rows": rows,
        "measurementColumns": [name for name in rows[0] if name in COLUMNS_BY_TABLE[RESULTS]],
        "view": _describe_view(opened, frame, state, measured),
    }


def compute_version(journal: EditJournal, name: str) -> str:
    """It changes with the file's current revision."""
    return hashlib.sha256((journal.get_state(name) or "").encode()).hexdigest()


def _describe_view(
    opened: OpenFile, frame: str, state: FileState, measured: MeasuredFrame
) -> dict[str, Any]:
    file, case = opened.file, measured.case
    position = opened.journal.get_review(file.name).position

    def build_url(layer: str, version: object) -> str:
        query = {"name": file.name, "frame": frame, "layer": layer, "version": version}
        return f"/api/image?{urlencode(query)}"

    picture = file.read_stored_picture(frame, case)
    return describe_view(case) | {
        "picture": build_url("picture", get_stamp(file.source)) if case.image else picture,
        "layers": {
            name: build_url(name, [zlib.crc32(np.ascontiguousarray(a)) for a in arrays])
            for name, arrays in list_layers(case).items()
        },
        **_describe_centre_lines(measured),
        "stenoses": file.list_other_stenoses(frame, state) | {frame: get_stenoses(case)},
        "frameRate": file.open_source().frame_rate if frame and case.image else None,
        "toolset": _choose_toolset(case),
        "notice": opened.notices.get(frame),
        "automatic": file.rows[frame] if state.list_edits() else None,
        "history": {
            "canUndo": position > 0,
            "canRedo": position < opened.journal.count_revisions(file.name),
            "isEdited": bool(state.list_edits()),
            "version": compute_version(opened.journal, file.name),
        },
    }


def _choose_toolset(case: Case) -> str:
    is_complete = case.values and (case.modality == "coronary" or case.classes)
    return str(case.modality) if is_complete else "mask"


def _describe_centre_lines(measured: MeasuredFrame) -> dict[str, list[dict[str, Any]]]:
    """All segments, for the pointer to select, and the stretches that enter CRAE and CRVE."""
    case, context, _ = measured
    segments: list[dict[str, Any]] = []
    equivalents: list[dict[str, Any]] = []
    if case.error:
        return {"segments": segments, "equivalents": equivalents}
    lines, step = context.graph.lines, max(int(POINT_SPACING * max(case.get_mask().shape)), 1)
    points = context.grid.invert_points(lines.points).round(1)
    radii = (np.nan_to_num(context.graph.mean_widths, nan=1) / 2).round(1).tolist()
    classes, vessels = get_segment_classes(case, context), label_vessels(case, context).tolist()
    names = case.tables.get("segments", {}).get("equivalent", [""] * len(radii))
    for index, (first, last) in enumerate(lines.ends.tolist()):
        line = points[[*range(first, last, step), last]]
        segment = {"points": line.tolist(), "radius": radii[index], "vessel": vessels[index]}
        segments.append(segment | {"class": NAME_BY_CLASS[classes[index]]})
        if names[index] and case.disc:
            line = points[first : last + 1]
            distances = np.hypot(*(line - case.disc[:2]).T) / case.disc[2]
            in_ring = line[(distances >= RING[0]) & (distances <= RING[1])]
            equivalents.append({"name": str(names[index]), "points": in_ring[::2].tolist()})
    return {"segments": segments, "equivalents": equivalents}
