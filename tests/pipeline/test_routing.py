import io
from contextlib import suppress

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw
from pydicom import uid
from support import compute_f1, write_dicom

import vessel_monai
from vessel_monai.core.errors import UnsuitableError
from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.imaging.field_of_view import compute_field_of_view_mask
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.inference.bundle import find_bundles
from vessel_monai.io.image import Frame
from vessel_monai.io.reader import read_image
from vessel_monai.pipeline.routing import Segmenter


def draw_screenshot():
    page = Image.new("RGB", (1280, 720), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 1280, 40), "navy")
    draw.rectangle((0, 40, 220, 720), "lightgrey")
    for line in range(25):
        draw.text(
            (250, 60 + 25 * line), "Export the study to a directory " * 4, "black", font_size=16
        )
    return np.asarray(page)


def halve_rows(pixels):
    return cv2.resize(pixels, None, fx=1, fy=0.5, interpolation=cv2.INTER_AREA)


def compress_as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return np.asarray(Image.open(file))


OTHERS = {
    "screenshot": lambda mask: draw_screenshot(),
    "blank": lambda mask: np.full((512, 512), 90, np.uint8),
    "noise": lambda mask: np.random.default_rng(0).normal(90, 9, (512, 512)).astype(np.uint8),
    "label": lambda mask: mask,
    "label as JPEG": lambda mask: compress_as_jpeg(mask.astype(np.uint8) * 255),
    "cat": lambda mask: skimage.data.chelsea(),
    "icon": lambda mask: skimage.data.chelsea()[:16, :16],
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_images_are_skipped_unless_a_model_is_named(retina_mask, name):
    image = OTHERS[name](retina_mask)
    with pytest.raises(UnsuitableError, match="neither a fundus photograph nor an angiogram"):
        vessel_monai.segment(image)
    forced = vessel_monai.segment(image, "fundus")
    assert forced.mask.shape == image.shape[:2]
    assert "may not be a fundus photograph" in forced.warnings[0]


def test_every_labelled_test_image_goes_to_its_model_also_red_free(data):
    segmenter = Segmenter(find_bundles(None), "cpu", 1)
    for name in ("CHASE_DB1", "STARE", "HRF", "DCA1", "ICA_NJ"):
        dataset = LabelledDataset(name, data)
        for sample in dataset.samples(["test"]):
            pixels = read_image(sample.image, min_side=500).pixels
            for view in [pixels, pixels[..., 1]] if pixels.ndim == 3 else [pixels]:
                choice = segmenter.choose([read_image(view, grey=True)])
                assert choice.bundle.modality == dataset.manifest.kind, sample.name


def test_a_cine_without_a_header_is_classified_as_a_whole(data, tmp_path):
    frames = [read_image(Frame(data / "DICOM/0002.DCM", n)).pixels for n in (0, 1, 2, 40, 48)]
    first = vessel_monai.segment(
        write_dicom(tmp_path / "run", np.stack(frames), modality="OT"), frame=0
    )
    assert (first.model.split()[0], first.warnings) == ("coronary", [])


def test_the_wrong_model_gets_a_warning(retina):
    assert "may not be an angiogram" in vessel_monai.segment(retina, "coronary").warnings[0]


@pytest.fixture(scope="module")
def angiogram(data):
    return read_image(LabelledDataset("ICA_NJ", data).samples(["test"])[0].image, grey=True).pixels


def test_every_inverted_test_angiogram_is_recognized_and_no_upright_one(data):
    segmenter = Segmenter(find_bundles(None), "cpu", 1)
    for name in ("DCA1", "ICA_NJ"):
        for sample in LabelledDataset(name, data).samples(["test"]):
            image = read_image(sample.image, grey=True)
            choices = [segmenter.choose([read_image(p)]) for p in (image.pixels, ~image.pixels)]
            outcomes = [(choice.bundle.modality, choice.invert) for choice in choices]
            assert outcomes == [("coronary", False), ("coronary", True)], sample.name


@pytest.mark.parametrize("model", [None, "coronary"])
def test_an_inverted_angiogram_gives_the_upright_mask(tmp_path, angiogram, model):
    expected = vessel_monai.segment(angiogram).mask
    for source in (
        ~angiogram,
        np.dstack([~angiogram] * 3),
        ~angiogram * np.uint16(16),
        write_dicom(tmp_path / "a.dcm", ~angiogram),
    ):
        result = vessel_monai.segment(source, model)
        assert compute_f1(result.mask, expected) > 0.99
        assert not result.warnings


def test_inversion_survives_reading_again_in_colour(retina):
    negative = read_image(retina, grey=True, min_side=100).invert()
    assert np.array_equal(read_image(negative).pixels, 255 - retina)


@pytest.mark.parametrize("modality", ["DS", "OT", "ANGIO"])
def test_an_uninformative_dicom_modality_leaves_it_to_the_content(tmp_path, angiogram, modality):
    result = vessel_monai.segment(write_dicom(tmp_path / "a", angiogram, modality=modality))
    assert (result.model.split()[0], result.warnings) == ("coronary", [])


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"SOPClassUID": uid.XRay3DAngiographicImageStorage}, "3-D volume"),
        ({"modality": "OP", "ImageType": ["ORIGINAL", "PRIMARY", "", "FA"]}, "fluorescein"),
        ({"modality": "OP", "ImageType": ["ORIGINAL", "PRIMARY", "", "ICG"]}, "indocyanine"),
        ({"modality": "OP", "ImageType": ["DERIVED", "PRIMARY", "MONTAGE"]}, "montage"),
    ],
)
def test_a_header_can_name_an_unsupported_type(tmp_path, retina, attributes, reason):
    path = write_dicom(tmp_path / "a", retina[..., 1], **attributes)
    with pytest.raises(UnsuitableError, match=reason):
        vessel_monai.segment(path)
    assert vessel_monai.segment(path, "fundus").warnings


@pytest.mark.parametrize("tiles", [(1, 2), (2, 1), (1, 3), (2, 2)])
def test_stereo_pairs_and_montages_are_skipped_by_name(tmp_path, retina, tiles):
    montage = np.tile(retina, (*tiles, 1))
    for source in (montage, write_dicom(tmp_path / "a", montage, "RGB", "OP")):
        with pytest.raises(UnsuitableError, match="stereo pair or a montage"):
            vessel_monai.segment(source)


def test_bright_retinal_vessels_are_skipped_or_inverted_for_a_named_model(retina, retina_mask):
    grey = read_image(retina, grey=True).pixels
    bright = ~grey * compute_field_of_view_mask(to_unit_range(grey))
    with pytest.raises(UnsuitableError, match="fluorescein"):
        vessel_monai.segment(bright)
    result = vessel_monai.segment(bright, "fundus")
    assert compute_f1(result.mask, retina_mask) > 0.88
    assert "fluorescein" in result.warnings[0]


def test_a_retinal_crop_is_never_an_angiogram():
    segmenter, random = Segmenter(find_bundles(None), "cpu", 1), np.random.default_rng(0)
    photograph, crops = skimage.data.retina(), [skimage.data.microaneurysms()]
    for side in (100, 200, 400):
        for top, left in random.integers(250, 1150 - side, (10, 2)):
            crop = photograph[top : top + side, left : left + side]
            crops += [crop, crop[..., 1]]
    for crop in crops:
        with suppress(UnsuitableError):
            assert segmenter.choose([read_image(crop, grey=True)]).bundle.modality == "fundus"


def test_nothing_is_segmented_outside_the_shutter(tmp_path, angiogram):
    circle = {"CenterOfCircularShutter": [257, 257], "RadiusOfCircularShutter": 180}
    path = write_dicom(tmp_path / "a", angiogram, ShutterShape="CIRCULAR", **circle)
    radius = np.hypot(*(np.indices(angiogram.shape) - 256))
    mask = vessel_monai.segment(path).mask
    assert not mask[radius > 180].any()
    # A vessel that the shutter cuts lengthwise has only one edge, so leave out a vessel's width.
    interior = radius < 160
    assert compute_f1(mask[interior], vessel_monai.segment(angiogram).mask[interior]) > 0.9


def test_non_square_pixels_give_the_square_images_mask_on_their_own_grid(tmp_path, angiogram):
    path = write_dicom(tmp_path / "a", halve_rows(angiogram), PixelAspectRatio=[2, 1])
    expected = halve_rows(vessel_monai.segment(angiogram).probability) >= 0.5
    assert compute_f1(vessel_monai.segment(path).mask, expected) > 0.9
