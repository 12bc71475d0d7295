import nibabel
import numpy as np
import pytest
from support import write_dicom

from vessel_monai.core.measurements import Measurements
from vessel_monai.core.overrides import UserOverrides
from vessel_monai.imaging.square_pixels import SquareGrid
from vessel_monai.io.acquisition import Acquisition, Scale
from vessel_monai.io.nifti import open_mask_stack
from vessel_monai.io.reader import open_image
from vessel_monai.pipeline.scale import add_scale, resolve_scale, restore_coordinates


def measure_with_scale(modality, spacing, side, **overrides):
    measurements = Measurements({"mean_width_px": 100.0})
    scale = Scale((spacing, spacing), "pixel spacing") if spacing else Scale()
    add_scale(measurements, modality, UserOverrides(**overrides), Acquisition(scale, (side, side)))
    return measurements


@pytest.mark.parametrize(
    ("modality", "spacing", "side", "overrides", "reason"),
    [
        ("fundus", 0.39, 640, {}, "250 mm across"),
        ("fundus", 0.05, 2000, {}, "100 mm across"),
        ("fundus", 14e-6, 640, {}, "impossible"),
        ("fundus", 25.4 / 300, 500, {}, "300 dpi"),
        ("fundus", 0.014, 640, {"mm_per_px": 0.3}, "user"),
        ("fundus", None, 640, {"um_per_px": 0.014}, "user"),
        ("coronary", 25.4 / 72, 512, {}, "72 dpi"),
        ("coronary", 1, 300, {}, "placeholder"),
        ("coronary", 225, 512, {}, "impossible"),
        ("coronary", 0.000225, 512, {}, "impossible"),
    ],
)
def test_an_impossible_scale_gives_no_physical_units(modality, spacing, side, overrides, reason):
    measurements = measure_with_scale(modality, spacing, side, **overrides)
    assert measurements.values == {"mean_width_px": 100}
    assert reason in measurements.warnings[0]


@pytest.mark.parametrize(
    ("modality", "spacing", "side", "overrides", "column", "expected"),
    [
        ("fundus", 0.003, 4000, {}, "mean_width_um", 300),
        ("fundus", 0.012, 3072, {}, "mean_width_um", 1200),
        ("fundus", 0.39, 640, {"um_per_px": 14}, "mean_width_um", 1400),
        ("coronary", 0.07, 2048, {}, "mean_width_mm", 7),
        ("coronary", 0.74, 512, {}, "mean_width_mm", 74),
        ("coronary", None, 512, {"mm_per_px": 1}, "mean_width_mm", 100),
    ],
)
def test_a_possible_scale_is_used(modality, spacing, side, overrides, column, expected):
    measurements = measure_with_scale(modality, spacing, side, **overrides)
    assert (measurements.values[column], measurements.warnings) == (pytest.approx(expected), [])


@pytest.mark.parametrize(
    ("attributes", "overrides", "zooms"),
    [
        ({"ImagerPixelSpacing": [0.3, 0.3]}, {}, (0.3, 0.3)),
        (
            {"ImagerPixelSpacing": [0.6, 0.3], "EstimatedRadiographicMagnificationFactor": 1.5},
            {},
            (0.2, 0.4),
        ),
        ({"PixelSpacing": [0.3, 0.3]}, {}, (0.3, 0.3)),
        ({"PixelSpacing": [0.3, 0.3]}, {"mm_per_px": 0.25}, (0.25, 0.25)),
        ({"PixelSpacing": [30, 30]}, {}, (1, 1)),
        ({"PixelAspectRatio": [2, 1]}, {}, (1, 2)),
    ],
)
def test_the_nifti_mask_carries_the_scale_of_the_table(tmp_path, attributes, overrides, zooms):
    pixels = np.zeros((20, 30), np.uint8)
    with open_image(write_dicom(tmp_path / "a", pixels, **attributes)) as file:
        acquisition = file.acquisition()
        scale = resolve_scale("coronary", UserOverrides(**overrides), acquisition)
        with open_mask_stack(tmp_path / "a.nii.gz", file, pixels.shape, scale) as stream:
            stream.write(pixels.tobytes())
    assert nibabel.load(tmp_path / "a.nii.gz").header.get_zooms()[:2] == pytest.approx(zooms)
    with open_image(tmp_path / "a.nii.gz") as file:
        stored = file.acquisition()
    assert (stored.shape, stored.pixel_aspect) == (pixels.shape, acquisition.pixel_aspect)
    assert stored.scale.spacing_mm == pytest.approx(scale.spacing_mm)
    assert stored.scale.warning == (scale.warning if scale.spacing_mm else None)


def test_coordinates_return_to_the_input_grid():
    mask = np.zeros((10, 12), bool)
    mask[3:6, 7] = True
    grid = SquareGrid(mask.shape, 2)
    square = grid.apply(mask)
    y, x = np.argwhere(square).mean(axis=0)
    measurements = Measurements(
        {"disc_x_px": x, "disc_y_px": y, "mean_width_px": 6}, {"lesions": {"y_px": np.array([y])}}
    )
    restore_coordinates(measurements, grid)
    assert measurements.values == {"disc_x_px": 7, "disc_y_px": 4, "mean_width_px": 6}
    assert measurements.tables["lesions"]["y_px"] == [4]
    assert square.shape == (20, 12)
    assert np.array_equal(grid.invert(square), mask)
