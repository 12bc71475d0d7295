import cv2
import nibabel
import numpy as np
import pytest
import shapes
from support import read_rows, read_rows_by_name, run_cli, save_image, write_dicom

import vessel_monai
from vessel_monai import VesselError
from vessel_monai.core.overrides import UserOverrides

TUBE = shapes.draw_stenosis(20, 14, 60)[60:-30]
WHITE = TUBE * np.uint8(255)


def test_a_mask_measures_the_same_however_it_was_saved(tmp_path):
    saved = {
        "bit.png": TUBE,
        "ones.png": TUBE.view(np.uint8),
        "deep.tif": TUBE * np.uint16(65535),
        "green.png": np.dstack([0 * WHITE, WHITE, 0 * WHITE]),
        "soft.png": cv2.GaussianBlur(WHITE, (0, 0), 0.8),
        "lossy.jpg": WHITE,
        "classes.png": (TUBE * (1 + np.arange(shapes.SIDE) // 200)).astype(np.uint8),
        "above-zero.png": TUBE + np.uint8(1),
    }
    for name, pixels in saved.items():
        save_image(tmp_path / "in" / name, pixels)
    assert run_cli("measure", tmp_path / "in", "-o", tmp_path / "out").returncode == 0
    expected = vessel_monai.measure(TUBE).values
    for name, row in read_rows_by_name(tmp_path / "out").items():
        for column in ("vessel_length_px", "mean_width_px", "vessel_density_pct"):
            assert float(row[column]) == pytest.approx(expected[column], rel=0.005), name
        assert (row["avr"], "no disc was given" in row["warnings"]) == ("", True)
        assert not any(column.endswith(("_um", "_mm")) for column in row)


def test_a_file_that_is_no_mask_gets_a_reason(tmp_path, retina):
    for name, pixels in {"photo": retina, "inverted": ~TUBE, "empty": 0 * WHITE}.items():
        save_image(tmp_path / f"in/{name}.png", pixels)
    assert run_cli("measure", tmp_path / "in", "-o", tmp_path / "out").returncode == 1
    result = read_rows_by_name(tmp_path / "out")
    assert "not a mask" in result["photo.png"]["reason"]
    assert "white vessels on black" in result["inverted.png"]["reason"]
    empty = result["empty.png"]
    assert (empty["status"], empty["vessel_length_px"], empty["tortuosity"]) == ("ok", "0", "")
    assert "no vessel was found" in empty["warnings"]


def test_a_list_gives_scales_and_discs(tmp_path):
    image, (x, y, radius) = shapes.draw_radial_vessels([7, 6, 5], [9, 8, 8])
    for name in "abcd":
        save_image(tmp_path / f"{name}.png", image)
    list_file = tmp_path / "list.csv"
    lines = [
        "file;\u00b5m/pixel;disc_x_px;disc_y_px;disc_radius_px",
        f"a.png;6,5;{x};{y};{radius}",
        "b.png;;;;",
        "c.png;six;;;",
        "d.png;1;5;;",
        "a.png;7;;;",
    ]
    list_file.write_text("\n".join(lines), "utf-8")
    run_cli("measure", list_file, "-o", tmp_path / "out", "--mm-per-px", 0.002)
    listed_row, default_row, *invalid_rows = read_rows(tmp_path / "out")
    assert float(listed_row["crae_um"]) == pytest.approx(
        6.5 * float(listed_row["crae_px"]), rel=1e-4
    )
    assert (default_row["um_per_px"], default_row["scale_source"], default_row["crae_um"]) == (
        "2",
        "user",
        "",
    )
    assert "disc_x_um" not in listed_row
    for row, cause in zip(
        invalid_rows, ("plain number", "disc_y_px", "another scale"), strict=True
    ):
        assert (row["status"], cause in row["reason"]) == ("failed", True)

    list_file.write_text("file,um_per_px\na.png,3\nb.png,\n")
    run_cli("measure", list_file, "-o", tmp_path / "out", "--redo")
    assert [row["um_per_px"] for row in read_rows(tmp_path / "out")] == ["3", ""]
    segments = read_rows(tmp_path / "out", "segments.csv")
    assert [(row["input"], row["length_um"] != "") for row in segments] == (
        6 * [("a.png", True)] + 6 * [("b.png", False)]
    )
    assert sorted(row["class"] for row in segments) == 6 * ["artery"] + 6 * ["vein"]


@pytest.mark.parametrize(
    ("fields", "scale", "source"),
    [
        ({}, None, None),
        ({"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [0.3, 0.3]}, 0.2, "pixel spacing"),
        ({"PixelSpacing": [0.3, 0.3], "ImagerPixelSpacing": [0.3, 0.3]}, 0.3, "detector spacing"),
        (
            {
                "ImagerPixelSpacing": [0.3, 0.3],
                "DistanceSourceToDetector": 1200,
                "DistanceSourceToPatient": 800,
            },
            0.2,
            "detector spacing and magnification",
        ),
        ({"PixelSpacing": [0, 0]}, None, None),
    ],
)
def test_a_header_gives_the_scale(tmp_path, fields, scale, source):
    path = write_dicom(tmp_path / "a.dcm", WHITE, PositionerPrimaryAngle=-30, **fields)
    result = vessel_monai.measure(path, "coronary")
    assert result.values.get("mm_per_px") == pytest.approx(scale)
    assert (result.values.get("scale_source"), result.values["primary_angle_deg"]) == (source, -30)
    assert any("detector's" in text for text in result.warnings) == (source == "detector spacing")
    by_user = vessel_monai.measure(path, "coronary", mm_per_px=0.25).tables["lesions"]
    assert by_user["reference_diameter_mm"] == pytest.approx([3.5], abs=0.05)


@pytest.mark.parametrize(
    ("spacing", "unit", "scale"), [(1, "mm", None), (0.2, "unknown", None), (200, "micron", 0.2)]
)
def test_a_stack_is_measured_on_its_best_filled_frame(tmp_path, spacing, unit, scale):
    frames = [
        WHITE * (np.arange(shapes.SIDE) < filled_width) for filled_width in (0, 200, 999, 300)
    ]
    image = nibabel.Nifti1Image(np.transpose(frames), np.diag([spacing, spacing, 1, 1]))
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "run.nii.gz")
    run_cli("measure", tmp_path / "run.nii.gz", "-o", tmp_path / "out", "--kind", "coronary")
    result = read_rows(tmp_path / "out")
    assert [(row["best_frame"], row["lesions"]) for row in result] == [
        ("2", n) for n in ("", "", "1", "")
    ]
    assert "best-filled frame, 2" in result[3]["warnings"]
    assert result[2].get("mm_per_px") == (scale and str(scale))
    (lesion,) = read_rows(tmp_path / "out", "lesions.csv")
    assert (lesion["frame"], float(lesion["stenosis_pct"])) == ("2", pytest.approx(60, abs=3))
    least = min(float(row["diameter_px"]) for row in read_rows(tmp_path / "out", "profiles.csv"))
    assert least == float(lesion["min_diameter_px"])


def test_a_users_own_tables_and_another_commands_results_stay(tmp_path):
    mask, out = save_image(tmp_path / "=a.png", TUBE), tmp_path / "out"
    out.mkdir()
    (out / "lesions.csv").write_text("mine")
    assert "lesions.csv" in run_cli("measure", mask, "-o", out).stderr
    assert (out / "lesions.csv").read_text() == "mine"
    (out / "lesions.csv").unlink()
    run_cli("measure", mask.name, "-o", out, cwd=tmp_path)
    assert read_rows(out, "segments.csv")[0]["input"] == "./=a.png"
    assert "--redo" in run_cli("segment", mask, "-o", out, "--model", "optic_disc").stderr
    run_cli("segment", mask, "-o", out, "--model", "optic_disc", "--redo")
    assert not [*out.glob("report/*")] and read_rows(out, "segments.csv") == []


@pytest.mark.parametrize(
    "arguments", [{"um_per_px": 0}, {"mm_per_px": np.nan}, {"disc": (1, 2, -3)}, {"kind": "liver"}]
)
def test_an_invalid_argument_is_explained(arguments):
    with pytest.raises(VesselError, match=r"above 0|no kind"):
        vessel_monai.measure(TUBE, **arguments)


@pytest.mark.parametrize("cell", ["", " ", "NA", "NaN", "#N/A"])
def test_a_missing_scale_in_a_list_falls_back_to_the_option(cell):
    assert UserOverrides(um_per_px=4).with_cells({"um_per_px": cell}) == UserOverrides(um_per_px=4)


def test_non_square_pixels_are_measured_in_proportion(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", WHITE[::2].copy(), PixelSpacing=[0.4, 0.2])
    result, expected = (
        vessel_monai.measure(path, "coronary"),
        vessel_monai.measure(TUBE, "coronary"),
    )
    assert (result.values["mm_per_px"], result.values["pixel_aspect"]) == pytest.approx((0.2, 2))
    for name in ("vessel_length_px", "mean_width_px"):
        assert result.values[name] == pytest.approx(expected.values[name], rel=0.02)
    lesion, expected_lesion = result.tables["lesions"], expected.tables["lesions"]
    assert lesion["x_px"] == pytest.approx(expected_lesion["x_px"], abs=4)
    assert lesion["y_px"] == pytest.approx(expected_lesion["y_px"] / 2, abs=2)


@pytest.mark.parametrize(
    "generate_noise",
    [
        lambda: np.indices((1000, 1000)).sum(axis=0) % 2 > 0,
        lambda: (np.indices((512, 512)) // 8).sum(axis=0) % 2 > 0,
        lambda: np.indices((2000, 2000))[0] % 4 == 0,
        lambda: np.random.default_rng(0).random((256, 256)) < 0.4,
        lambda: np.random.default_rng(0).random((512, 512)) < 0.02,
        lambda: np.random.default_rng(0).random((2000, 2000)) < 0.01,
    ],
    ids=["checkerboard", "coarse checkerboard", "stripes", "dense", "sparse", "large sparse"],
)
def test_noise_is_refused(generate_noise):
    with pytest.raises(VesselError, match="the mask is noise"):
        vessel_monai.measure(generate_noise())


def test_a_vessel_among_specks_is_measured():
    specks = np.random.default_rng(0).random(TUBE.shape) < 0.01
    length = vessel_monai.measure(TUBE | specks).values["vessel_length_px"]
    assert length == pytest.approx(400, rel=0.02)


def test_the_width_limit_follows_the_image_size():
    mask = np.zeros((4500, 4500), bool)
    mask[100:520, 100:700] = True
    assert vessel_monai.measure(mask).values["vessel_density_pct"] > 1
    with pytest.raises(VesselError, match="over 400 pixels wide"):
        vessel_monai.measure(mask[:1000, :1000])
