import os

import nibabel
import numpy as np
import pytest
import SimpleITK
from support import compute_f1, read_mask_file, read_rows, read_rows_by_name, run_cli, write_dicom

from vessel_monai.core.errors import NotAnImageError, VesselError
from vessel_monai.io.reader import read_image

AFFINE = np.array([[0, -0.2, 0, 5], [0.3, 0, 0, -7], [0, 0, 1.5, 2], [0, 0, 0, 1]])


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("axes", [(), (2,), (1,), (2, 3)])
def test_the_first_axis_is_the_column(tmp_path, retina, image_class, axes):
    image_class(np.expand_dims(retina[..., 1].T, axes), AFFINE).to_filename(tmp_path / "a.nii.gz")
    assert np.array_equal(read_image(tmp_path / "a.nii.gz").pixels, retina[..., 1])


def test_colour_as_itk_and_nibabel_write_it(tmp_path, retina):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(retina, isVector=True), tmp_path / "a.nii")
    packed = np.ascontiguousarray(retina.swapaxes(0, 1)).view([(c, "u1") for c in "RGB"])
    nibabel.Nifti1Image(packed, AFFINE).to_filename(tmp_path / "b.nii")
    for name in ("a.nii", "b.nii"):
        assert np.array_equal(read_image(tmp_path / name).pixels, retina)


def test_a_time_series_of_volumes_and_a_truncated_file_are_refused(tmp_path):
    nibabel.Nifti1Image(np.ones((9, 8, 7, 6), "u1"), AFFINE).to_filename(tmp_path / "a.nii")
    with pytest.raises(NotAnImageError, match="9 x 8 x 7 x 6"):
        read_image(tmp_path / "a.nii")
    nibabel.Nifti1Image(np.ones((90, 80), "u1"), AFFINE).to_filename(tmp_path / "b.nii")
    os.truncate(tmp_path / "b.nii", 2000)
    with pytest.raises(VesselError, match="cut off"):
        read_image(tmp_path / "b.nii")


def test_the_mask_of_a_stack_has_its_geometry(tmp_path, retina, retina_mask):
    frames = np.stack([retina[..., 1].T, retina[::-1, :, 1].T], axis=2).astype(np.float32)
    nibabel.Nifti1Image(frames, AFFINE).to_filename(tmp_path / "a.nii.gz")
    run_cli("segment", tmp_path / "a.nii.gz", "-o", tmp_path / "out", "--nifti")
    table = read_rows(tmp_path / "out")
    written = nibabel.load(tmp_path / "out" / table[0]["nifti"])
    assert np.allclose(written.affine, AFFINE)
    masks = np.stack([read_mask_file(tmp_path / "out", row).T for row in table], axis=2)
    assert np.array_equal(written.get_fdata(), masks)
    assert compute_f1(masks[..., 1].T, retina_mask[::-1]) > 0.85


def test_the_mask_of_a_dicom_file_has_the_geometry_that_itk_reads(tmp_path, retina):
    storage = "1.2.840.10008.5.1.4.1.1.77.1.5.1"
    path = write_dicom(
        tmp_path / "a.dcm", retina, "RGB", "OP", PixelSpacing=[0.01, 0.02], SOPClassUID=storage
    )
    run_cli("segment", path, "-o", tmp_path / "out", "--nifti")
    row = read_rows_by_name(tmp_path / "out")["a.dcm"]
    image, mask = (SimpleITK.ReadImage(p) for p in (path, tmp_path / "out" / row["nifti"]))
    assert mask.GetSpacing()[:2] == pytest.approx((0.02, 0.01))
    assert (mask.GetSize(), mask.GetOrigin()) == (image.GetSize(), image.GetOrigin())
    assert mask.GetDirection() == pytest.approx(image.GetDirection())
    assert np.array_equal(
        SimpleITK.GetArrayFromImage(mask)[0], read_mask_file(tmp_path / "out", row)
    )
