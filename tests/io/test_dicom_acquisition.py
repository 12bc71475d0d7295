import numpy as np
import pytest
from dicom_files import build_code, build_groups
from support import write_dicom

from vessel_monai.io.image_file import IMAGE_AFFINE
from vessel_monai.io.reader import open_image

FRAMES = np.zeros((3, 8, 10), np.uint8)
DETECTOR = {"ImagerPixelSpacing": [0.3, 0.3]}
DISTANCES = {"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 750}
CORRECTED = "detector spacing and magnification"
UNCALIBRATED = "uncalibrated pixel spacing"


@pytest.fixture
def read_acquisitions(tmp_path):
    def read(**attributes):
        with open_image(write_dicom(tmp_path / "a", FRAMES, **attributes)) as file:
            return [file.acquisition(frame) for frame in range(file.frames)]

    return read


def share_groups(**macros):
    return {"SharedFunctionalGroupsSequence": [build_groups(**macros)]}


@pytest.mark.parametrize(
    ("attributes", "spacing", "source"),
    [
        (DETECTOR, 0.3, "detector spacing"),
        (DETECTOR | DISTANCES, 0.225, CORRECTED),
        (DETECTOR | DISTANCES | {"EstimatedRadiographicMagnificationFactor": 1.5}, 0.2, CORRECTED),
        (DETECTOR | DISTANCES | {"EstimatedRadiographicMagnificationFactor": 1}, 0.225, CORRECTED),
        (DETECTOR | DISTANCES | {"DistanceSourceToPatient": 75}, 0.3, "detector spacing"),
        (DETECTOR | DISTANCES | {"DistanceSourceToPatient": 1200}, 0.3, "detector spacing"),
        (DETECTOR | DISTANCES | {"PixelSpacing": [0.29999, 0.29999]}, 0.225, CORRECTED),
        (DETECTOR | DISTANCES | {"PixelSpacing": [0.21, 0.21]}, 0.21, "pixel spacing"),
        (DISTANCES | {"PixelSpacing": [0.3, 0.3]}, 0.3, UNCALIBRATED),
        ({"PixelSpacing": [0.3, 0.3], "NominalScannedPixelSpacing": [0.3, 0.3]}, 0.3, UNCALIBRATED),
        (
            {"PixelSpacing": [0.2, 0.2], "NominalScannedPixelSpacing": [0.3, 0.3]},
            0.2,
            "pixel spacing",
        ),
        (
            {"PixelSpacing": [0.2, 0.2], "PixelSpacingCalibrationType": "FIDUCIAL"},
            0.2,
            "pixel spacing",
        ),
        (
            {"modality": "OP"} | share_groups(PixelMeasuresSequence={"PixelSpacing": [0.014] * 2}),
            0.014,
            "pixel spacing",
        ),
        (
            share_groups(
                FramePixelDataPropertiesSequence=DETECTOR,
                XRayGeometrySequence={
                    "DistanceSourceToDetector": 1000,
                    "DistanceSourceToIsocenter": 750,
                },
            ),
            0.225,
            CORRECTED,
        ),
        (
            DETECTOR
            | share_groups(
                ProjectionPixelCalibrationSequence={"ObjectPixelSpacingInCenterOfBeam": [0.21] * 2}
            ),
            0.21,
            "object pixel spacing",
        ),
    ],
)
def test_the_scale_and_its_source(read_acquisitions, attributes, spacing, source):
    scale = read_acquisitions(**attributes)[0].scale
    assert scale.spacing_mm == pytest.approx((spacing, spacing), rel=1e-12)
    assert scale.source == source
    assert bool(scale.warning) == (source in ("detector spacing", UNCALIBRATED))


def test_a_frames_own_groups_outrank_the_shared_ones(read_acquisitions):
    def build_position(angle):
        return {"PositionerPositionSequence": {"PositionerPrimaryAngle": angle}}

    per_frame = [
        build_groups(**build_position(10)),
        build_groups(),
        build_groups(**build_position(0)),
    ]
    acquisitions = read_acquisitions(
        PerFrameFunctionalGroupsSequence=per_frame, **share_groups(**build_position(-5))
    )
    assert [acquisition.angles[0] for acquisition in acquisitions] == [10, -5, 0]


@pytest.mark.parametrize(
    ("motion", "start", "increments", "expected"),
    [
        ("DYNAMIC", 0, [-40, 0, 40], [-40, 0, 40]),
        ("DYNAMIC", 30, [0, 2, 5], [30, 32, 35]),
        ("DYNAMIC", 30, [-1.5], [30, 28.5, 27]),
        ("DYNAMIC", 170, [8], [170, 178, -174]),
        ("DYNAMIC", 30, [0, 2], [30, None, None]),
        ("DYNAMIC", 30, None, [30, None, None]),
        ("STATIC", 30, [5], [30, 30, 30]),
    ],
)
def test_angle_increments(read_acquisitions, motion, start, increments, expected):
    acquisitions = read_acquisitions(
        PositionerMotion=motion,
        PositionerPrimaryAngle=start,
        PositionerPrimaryAngleIncrement=increments,
    )
    assert [acquisition.angles for acquisition in acquisitions] == [(a, None) for a in expected]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PixelAspectRatio": [2, 1]}, 2),
        ({"PixelAspectRatio": [3, 4]}, 0.75),
        ({"PixelAspectRatio": [0, 0]}, 1),
        ({"PixelAspectRatio": [1000, 1]}, 1),
        ({"PixelAspectRatio": [2, 1], "PixelSpacing": [1, 1]}, 2),
        ({"ImagerPixelSpacing": [0.6, 0.3]}, 2),
        ({"ImagerPixelSpacing": [0.301, 0.3]}, 1),
    ],
)
def test_the_pixel_aspect(read_acquisitions, attributes, expected):
    assert read_acquisitions(**attributes)[0].pixel_aspect == expected


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, None),
        ({"BodyPartExamined": "CHEST"}, None),
        ({"BodyPartExamined": "UNKNOWN"}, None),
        ({"BodyPartExamined": "CORONARYARTERY"}, True),
        ({"BodyPartExamined": "HERZ"}, True),
        ({"BodyPartExamined": "LEG"}, False),
        ({"AnatomicRegionSequence": build_code("64033007", "Kidney")}, False),
        ({"AnatomicRegionSequence": build_code("T-32000", "Serce", "SRT")}, True),
        ({"AnatomicRegionSequence": build_code("816094009", "Brustkorb")}, None),
        ({"AnatomicRegionSequence": build_code("3227004", "Left Main Coronary Artery")}, True),
        (
            share_groups(
                FrameAnatomySequence={"AnatomicRegionSequence": build_code("12738006", "Brain")}
            ),
            False,
        ),
    ],
)
def test_the_body_part(read_acquisitions, attributes, expected):
    assert read_acquisitions(**attributes)[0].is_heart is expected


@pytest.mark.parametrize("orientation", [[1, 0, 0], [0] * 6, [1, 0, 0, 1, 0, 0]])
def test_a_malformed_orientation_or_position_is_ignored(tmp_path, orientation):
    attributes = {"ImageOrientationPatient": orientation, "ImagePositionPatient": [5]}
    with open_image(write_dicom(tmp_path / "a", FRAMES, **attributes)) as file:
        assert np.array_equal(file.affine, IMAGE_AFFINE)
