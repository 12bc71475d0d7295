"""A viewer's label file as a class map on its image's pixel grid."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import UNLABELLED
from vessel_monai.io.labels import decode_label
from vessel_monai.label_app.label_map import NamedClassMap, read_png_names
from vessel_monai.label_app.viewer_files import VOLUME_SUFFIXES, map_corners, read_grid, read_volume

# Segments of 3D Slicer's plug-in that are no classes.
AUXILIARY_SEGMENTS = ("background", "foreground_scribbles", "background_scribbles")
GRID_TOLERANCE_PX = 0.1


def read_submitted_label(
    path: Path,
    viewable: Path,
    shape: tuple[int, int],
    default_names: Sequence[str],
    parameters: Mapping[str, Any],
) -> NamedClassMap:
    """The label of an image of `shape`, which the viewer shows as the file `viewable`.

    The classes are named by the file, else by the request's `parameters`, else by `default_names`.
    """
    segments: list[tuple[str, int, int]] = []
    if path.name.lower().endswith(VOLUME_SUFFIXES):
        volume = read_volume(path)
        segments = _list_segments(volume)
        layers = _align_volume(volume, read_grid(viewable, shape), shape, bool(segments))
        if not segments and layers.shape[2] not in (1, 3):
            raise VesselError(f"the label has {layers.shape[2]} layers, expected 1")
        label = decode_label(_merge_segments(layers, segments) if segments else layers)
    else:
        label = decode_label(path)
        _require_size(label.foreground.shape[::-1], shape)
    if len(segments) >= UNLABELLED:
        raise VesselError(f"the label has {len(segments)} segments, expected under {UNLABELLED}")
    names = (
        [name for name, _, _ in segments]
        or _parse_label_info(parameters, float(label.pixels.max()))
        or read_png_names(path)
        or default_names
    )
    return NamedClassMap.from_label(label, names)


def _parse_label_info(parameters: Mapping[str, Any], highest_value: float) -> list[str]:
    """The names of the values from 1.

    Slicer's `idx` also counts the segments that it leaves out, while its values are consecutive.
    """
    try:
        entries = [(str(e["name"]), int(e.get("idx", 0))) for e in parameters.get("label_info", [])]
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        raise VesselError("label_info: expected a list of objects with name and idx") from error
    entries = [entry for entry in entries if entry[0] not in AUXILIARY_SEGMENTS]
    by_value = {value: name for name, value in entries}
    if len(entries) < highest_value <= max(by_value, default=0) < UNLABELLED:
        return [by_value.get(value, f"class_{value}") for value in range(1, max(by_value) + 1)]
    return [name for name, _ in entries]


def _list_segments(volume: SimpleITK.Image) -> list[tuple[str, int, int]]:
    """The name, layer and value of each segment in the header of a `.seg.nrrd` file."""
    header = {key: volume.GetMetaData(key) for key in volume.GetMetaDataKeys()}
    prefixes = (f"Segment{index}_" for index in itertools.count())
    try:
        return [
            (
                header[f"{prefix}Name"],
                int(header.get(f"{prefix}Layer", index)),
                int(header.get(f"{prefix}LabelValue", 1)),
            )
            for index, prefix in enumerate(
                itertools.takewhile(lambda prefix: f"{prefix}Name" in header, prefixes)
            )
            if header[f"{prefix}Name"] not in AUXILIARY_SEGMENTS
        ]
    except ValueError as error:
        raise VesselError(f"the segmentation's header is damaged: {error}") from error


def _merge_segments(layers: np.ndarray, segments: Sequence[tuple[str, int, int]]) -> np.ndarray:
    classes = np.zeros(layers.shape[:2], np.uint16)
    for number, (_, layer, value) in enumerate(segments, 1):
        if 0 <= layer < layers.shape[2]:
            classes[layers[..., layer] == value] = number
    return classes


def _align_volume(
    volume: SimpleITK.Image, grid: SimpleITK.Image, shape: tuple[int, int], may_be_cropped: bool
) -> np.ndarray:
    """(rows, columns, layers), by the label's geometry if that lies on `grid`, else as stored."""
    corners = map_corners(volume, grid)
    lengths = np.abs(corners[1:] - corners[0])
    last = np.subtract(grid.GetSize(), 1)
    is_on_grid = (
        np.allclose(corners, np.clip(corners.round(), 0, last), atol=GRID_TOLERANCE_PX)
        and np.allclose(lengths.sum(axis=1), lengths.max(axis=1), atol=GRID_TOLERANCE_PX)
        and np.allclose(lengths.max(axis=1) + 1, volume.GetSize(), atol=GRID_TOLERANCE_PX)
    )
    if is_on_grid and (may_be_cropped or volume.GetNumberOfPixels() == grid.GetNumberOfPixels()):
        volume = SimpleITK.Resample(volume, grid, interpolator=SimpleITK.sitkNearestNeighbor)
    else:
        _require_size([side for side in volume.GetSize() if side != 1], shape)
        direction = np.reshape(volume.GetDirection(), (3, 3))[:2, :2]
        # A tool that knows no geometry writes ITK's or NIfTI's identity.
        has_no_geometry = not any(volume.GetOrigin()) and any(
            np.allclose(direction, sign * np.eye(2)) for sign in (1, -1)
        )
        is_parallel = np.allclose(volume.GetDirection(), grid.GetDirection(), atol=1e-3)
        if not (has_no_geometry or is_parallel):
            raise VesselError(
                "the label's axes differ from its image's, and its origin and spacing do not "
                "place it on the image; export it with the image as reference volume"
            )
    return np.asarray(SimpleITK.GetArrayFromImage(volume).reshape(*shape, -1))


def _require_size(size: Sequence[int], shape: tuple[int, int]) -> None:
    if tuple(size) != shape[::-1]:
        found = " x ".join(map(str, size))
        raise VesselError(f"the label has {found} pixels, its image {shape[1]} x {shape[0]}")
