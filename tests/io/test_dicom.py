import gzip
import os

import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import convert_color_space
from support import (
    PRIVATE,
    compute_f1,
    read_mask_file,
    read_rows,
    read_rows_by_name,
    run_cli,
    write_dicom,
)

import vessel_monai
from vessel_monai.core.errors import NotAnImageError, VesselError
from vessel_monai.io.image import Frame
from vessel_monai.io.reader import read_image

ENCODINGS = {
    "J2KR": 0.99,
    "JLSL": 0.99,
    "JPLL": 0.99,
    "RLE": 0.99,
    "J2KI": 0.9,
    "JLSN": 0.9,
    "JPLY": 0.9,
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_mask_and_is_an_error_when_truncated(
    data, tmp_path, caplog, encoding
):
    path = data / f"DICOM/WG04/XA1_{encoding}"
    expected = vessel_monai.segment(data / "DICOM/WG04/XA1_UNC").mask
    assert compute_f1(vessel_monai.segment(path).mask, expected) >= ENCODINGS[encoding]
    assert "Traceback" not in caplog.text
    (tmp_path / "cut").write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(VesselError, match="cut off"):
        read_image(tmp_path / "cut")


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_frames_come_rows_first(tmp_path, retina, syntax):
    frames = np.stack([retina[:90, :140, 1], retina[200:290, :140, 1]])
    path = write_dicom(tmp_path / "run", frames, syntax=syntax)
    assert np.array_equal(read_image(Frame(path, 1)).pixels, frames[1])
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert np.array_equal(read_image(Frame(path, 1)).pixels, frames[1])


def test_photometric_interpretations_give_the_same_mask(tmp_path, retina, retina_mask):
    grey = cv2.cvtColor(retina, cv2.COLOR_RGB2GRAY)
    files = [
        write_dicom(tmp_path / "rgb", retina, "RGB", "OP"),
        write_dicom(
            tmp_path / "ybr", convert_color_space(retina, "RGB", "YBR_FULL"), "YBR_FULL", "OP"
        ),
        write_dicom(
            tmp_path / "inverse", 4095 - grey * np.uint16(16), "MONOCHROME1", "OP", bits=12
        ),
        write_dicom(tmp_path / "signed", grey * np.int16(4) - 500, modality="OP"),
    ]
    for path in files:
        assert compute_f1(vessel_monai.segment(path).mask, retina_mask) > 0.98, path.name


def test_a_file_without_preamble_is_read(tmp_path, retina):
    data = pydicom.dcmread(
        write_dicom(tmp_path / "a", retina[..., 1], syntax=uid.ImplicitVRLittleEndian)
    )
    pydicom.dcmwrite(tmp_path / "b", pydicom.Dataset(dict(data.items())), implicit_vr=True)
    assert np.array_equal(read_image(tmp_path / "b").pixels, retina[..., 1])


def test_a_report_is_no_image_but_a_truncated_header_is_damage(tmp_path, retina):
    report = pydicom.dcmread(write_dicom(tmp_path / "a", retina[..., 1]))
    del report[0x00280000:]
    report.SOPClassUID = uid.BasicTextSRStorage
    report.save_as(tmp_path / "report.dcm")
    with pytest.raises(NotAnImageError):
        read_image(tmp_path / "report.dcm")
    os.truncate(tmp_path / "a", 400)
    with pytest.raises(VesselError, match="cut off"):
        read_image(tmp_path / "a")


def test_nothing_from_a_header_is_written_and_burned_in_text_is_flagged(tmp_path, retina):
    (tmp_path / "in").mkdir()
    write_dicom(tmp_path / "in/eye.dcm", retina, "RGB", "OP", BurnedInAnnotation="YES")
    write_dicom(tmp_path / "in/chest.dcm", retina[..., 1], modality="DX")
    os.truncate(write_dicom(tmp_path / "in/cut.dcm", retina[..., 1]), 5000)
    process = run_cli("segment", tmp_path / "in", "-o", tmp_path / "out", "--nifti", "--overlay")
    table = read_rows_by_name(tmp_path / "out")
    assert "burned-in" in table["eye.dcm"]["warnings"]
    assert (table["chest.dcm"]["status"], table["cut.dcm"]["status"]) == ("skipped", "failed")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    written = [
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files
    ]
    for content in (*written, (process.stdout + process.stderr).encode()):
        assert not any(secret.encode() in content for secret in PRIVATE.values())


def test_a_cine_has_a_row_for_each_frame_and_starts_nearly_empty(data, tmp_path):
    assert run_cli("segment", data / "DICOM/0002.DCM", "-o", tmp_path).returncode == 0
    table = read_rows(tmp_path)
    assert [(r["frame"], r["status"], r["warnings"]) for r in table] == [
        (str(n), "ok", "") for n in range(96)
    ]
    empty, filled = (read_mask_file(tmp_path, table[frame]) for frame in (0, 48))
    assert empty.mean() < 0.01 < 0.03 < filled.mean()
    assert compute_f1(vessel_monai.segment(data / "DICOM/0002.DCM", frame=48).mask, filled) > 0.999
