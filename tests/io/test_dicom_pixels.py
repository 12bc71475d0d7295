import os

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom_files import build_groups, build_item, edit_dicom, encapsulate_frames
from pydicom import uid
from pydicom.pixels import convert_color_space
from support import write_dicom

from vessel_monai.core.errors import VesselError
from vessel_monai.io.image import Frame
from vessel_monai.io.reader import open_image, read_image

RECTANGLE = {
    "ShutterLeftVerticalEdge": 11,
    "ShutterRightVerticalEdge": 50,
    "ShutterUpperHorizontalEdge": 21,
    "ShutterLowerHorizontalEdge": 40,
}
CIRCLE = {"CenterOfCircularShutter": [31, 41], "RadiusOfCircularShutter": 20}
ROW, COLUMN = np.mgrid[:60, :80]
IN_RECTANGLE = (ROW >= 20) & (ROW < 40) & (COLUMN >= 10) & (COLUMN < 50)
IN_CIRCLE = np.hypot(ROW - 30, COLUMN - 40) <= 20


@pytest.fixture
def frames(retina):
    return np.stack([retina[top : top + 60, 200:280, 0] for top in (200, 260, 320)])


def read_frames(path):
    with open_image(path) as file:
        return np.stack([file.read(frame).pixels for frame in range(file.frames)])


@pytest.mark.parametrize(
    ("photometric", "attributes", "is_inverted"),
    [
        ("MONOCHROME2", {"PresentationLUTShape": "IDENTITY"}, False),
        ("MONOCHROME2", {"PresentationLUTShape": "INVERSE"}, True),
        ("MONOCHROME1", {"PresentationLUTShape": "INVERSE"}, True),
        ("MONOCHROME2", {"RescaleSlope": -1, "RescaleIntercept": 255}, True),
        ("MONOCHROME1", {"RescaleSlope": -0.5, "RescaleIntercept": 0}, False),
        (
            "MONOCHROME2",
            {
                "SharedFunctionalGroupsSequence": [
                    build_groups(PixelValueTransformationSequence={"RescaleSlope": -1})
                ]
            },
            True,
        ),
    ],
)
def test_polarity_follows_the_header(tmp_path, frames, photometric, attributes, is_inverted):
    stored = 255 - frames if is_inverted else frames
    path = write_dicom(tmp_path / "a", stored, photometric, **attributes)
    assert np.array_equal(read_frames(path), frames)


@pytest.mark.parametrize("sequence", ["ModalityLUTSequence", "VOILUTSequence"])
def test_a_descending_lookup_table_inverts(tmp_path, frames, sequence):
    table = build_item()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "OW", np.arange(256, dtype="<u2")[::-1].tobytes())
    path = write_dicom(tmp_path / "a", 255 - frames, **{sequence: [table]})
    assert np.array_equal(read_frames(path), frames)


def test_inversion_ignores_unused_high_bits(tmp_path, frames):
    upright = frames[0] * np.uint16(8)
    path = write_dicom(tmp_path / "a", 4095 - upright, "MONOCHROME1", bits=16)
    assert np.array_equal(read_image(path).pixels, upright)


@pytest.mark.parametrize("declared_count", [None, "", 0, 1, 2])
@pytest.mark.parametrize("encoding", ["native", "deflated", "rle", "offset table", "fragments"])
def test_every_stored_frame_is_read(tmp_path, frames, encoding, declared_count):
    syntax = {"deflated": uid.DeflatedExplicitVRLittleEndian, "rle": uid.RLELossless}.get(encoding)
    path = write_dicom(tmp_path / "a", frames, syntax=syntax)
    if encoding in ("offset table", "fragments"):
        streams = [imagecodecs.jpeg2k_encode(f, codecformat="j2k", reversible=True) for f in frames]
        has_bot = encoding == "offset table"
        encapsulate_frames(
            path, streams, uid.JPEG2000Lossless, has_bot=has_bot, fragments_per_frame=2
        )
    assert np.array_equal(read_frames(edit_dicom(path, NumberOfFrames=declared_count)), frames)


def test_a_declared_frame_that_is_missing_is_an_error(tmp_path, frames):
    path = write_dicom(tmp_path / "a", frames, DataSetTrailingPadding=bytes(9000))
    edit_dicom(path, NumberOfFrames=4)
    assert np.array_equal(read_image(Frame(path, 2)).pixels, frames[2])
    with pytest.raises(VesselError, match="cut off"):
        read_image(Frame(path, 3))


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
@pytest.mark.parametrize("layout", ["uint8", "uint16", "int16", "RGB", "YBR_RCT"])
def test_high_throughput_jpeg_2000(tmp_path, retina, syntax, layout):
    pixels = np.ascontiguousarray(retina[200:300, 200:330])
    is_colour = layout.isupper()
    if not is_colour:
        gain, offset = {"uint8": (1, 0), "uint16": (16, 0), "int16": (16, 2000)}[layout]
        pixels = pixels[..., 1].astype(layout) * gain - offset
    path = write_dicom(tmp_path / "a", pixels, "RGB" if is_colour else "MONOCHROME2")
    stream = imagecodecs.htj2k_encode(pixels, reversible=True, rgb=layout == "YBR_RCT")
    encapsulate_frames(path, [stream], syntax)
    if is_colour:
        edit_dicom(path, PhotometricInterpretation=layout)
    assert np.array_equal(read_image(path).pixels, pixels)
    os.truncate(path, path.stat().st_size - 500)
    with pytest.raises(VesselError, match="cut off"):
        read_image(path)


@pytest.mark.parametrize("is_declared_implicit", [False, True])
def test_a_body_in_another_vr_encoding_than_declared(tmp_path, frames, is_declared_implicit):
    syntax = uid.ImplicitVRLittleEndian if is_declared_implicit else uid.ExplicitVRLittleEndian
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", frames, syntax=syntax))
    options = {"little_endian": True, "force_encoding": True}
    pydicom.dcmwrite(tmp_path / "b", dataset, implicit_vr=not is_declared_implicit, **options)
    assert np.array_equal(read_frames(tmp_path / "b"), frames)


def test_compressed_frames_in_an_implicit_body(tmp_path, frames):
    streams = [imagecodecs.jpeg8_encode(frame, level=100) for frame in frames]
    path = write_dicom(tmp_path / "a", frames)
    encapsulate_frames(path, streams, uid.JPEGBaseline8Bit, implicit_vr=True)
    assert np.abs(read_frames(path) - frames.astype(int)).max() <= 2


def test_big_endian(tmp_path, frames):
    pixels = frames * np.uint16(16)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", pixels.byteswap()))
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    options = {"implicit_vr": False, "little_endian": False, "force_encoding": True}
    pydicom.dcmwrite(tmp_path / "b", dataset, **options)
    assert np.array_equal(read_frames(tmp_path / "b"), pixels)


@pytest.mark.parametrize("declared", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("stored", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("view", ["whole", "crop", "grey"])
def test_the_colour_space_is_checked_against_the_pixels(tmp_path, retina, view, stored, declared):
    views = {"whole": retina, "crop": retina[150:450, 200:500], "grey": retina[..., [1, 1, 1]]}
    pixels = np.ascontiguousarray(views[view][::4, ::4])
    path = write_dicom(tmp_path / "a", convert_color_space(pixels, "RGB", stored), "RGB", "OP")
    edit_dicom(path, PhotometricInterpretation=declared)
    assert np.abs(read_image(path).pixels - pixels.astype(int)).max() <= 2


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"ShutterShape": "RECTANGULAR", **RECTANGLE}, IN_RECTANGLE),
        ({"ShutterShape": "CIRCULAR", **CIRCLE}, IN_CIRCLE),
        (
            {"ShutterShape": "CIRCULAR", "PixelAspectRatio": [2, 1], **CIRCLE},
            np.hypot(2 * (ROW - 30), COLUMN - 40) <= 20,
        ),
        (
            {"ShutterShape": ["CIRCULAR", "RECTANGULAR"], **CIRCLE, **RECTANGLE},
            IN_CIRCLE & IN_RECTANGLE,
        ),
        (
            {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 11, 41, 11, 41, 51]},
            (COLUMN >= 10) & (ROW <= 40) & (COLUMN - 10 <= ROW),
        ),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    build_groups(FrameDisplayShutterSequence={"ShutterShape": "CIRCULAR", **CIRCLE})
                ]
            },
            IN_CIRCLE,
        ),
    ],
)
def test_pixels_outside_the_shutter_are_black(tmp_path, frames, attributes, expected):
    image = read_image(write_dicom(tmp_path / "a", 255 - frames[0], "MONOCHROME1", **attributes))
    assert np.array_equal(image.shutter, expected)
    assert np.array_equal(image.pixels, frames[0] * expected)
    assert np.array_equal(image.invert().pixels, (255 - frames[0]) * expected)


@pytest.mark.parametrize("edges", [{}, dict.fromkeys(RECTANGLE, 0), dict.fromkeys(RECTANGLE, 1)])
def test_an_incomplete_or_closed_shutter_is_ignored(tmp_path, frames, edges):
    image = read_image(write_dicom(tmp_path / "a", frames[0], ShutterShape="RECTANGULAR", **edges))
    assert image.shutter is None
    assert np.array_equal(image.pixels, frames[0])
