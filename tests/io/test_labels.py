import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import compute_f1, save_image

from vessel_monai.core.errors import UnsuitableError, VesselError
from vessel_monai.io.labels import decode_label, read_artery_vein, read_label
from vessel_monai.io.reader import read_image

RED_BLUE = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)


def draw_classes(class_count, thickness=5):
    classes = np.zeros((240, 320), np.uint8)
    for index in range(class_count):
        x = 10 + index * 280 // class_count
        cv2.line(classes, (x, 10), (x + 25, 220), index + 1, thickness)
    return classes


CLASSES = draw_classes(2, thickness=9)
MASK = CLASSES > 0
WHITE = MASK * np.uint8(255)


@given(
    st.lists(st.integers(1, 255), min_size=2, max_size=25, unique=True),
    st.integers(1, 6),
    st.sampled_from([np.uint8, np.uint16, np.int32, np.float32]),
)
def test_every_class_of_a_class_map_is_read(values, thickness, dtype):
    classes = draw_classes(len(values), thickness)
    label = decode_label(np.array([0, *values], dtype)[classes])
    assert (label.encoding, label.class_values) == ("classes", tuple(sorted(values)))
    assert np.array_equal(label.foreground, classes > 0)
    assert np.array_equal(label.map_classes(values), classes)


@pytest.mark.parametrize("background", [(0, 0, 0), (68, 1, 84), (255, 255, 255)])
def test_a_palette_image_is_read_by_colour_or_index(tmp_path, background):
    image = Image.fromarray(CLASSES, "P")
    image.putpalette([*background, 100, 0, 0, 250, 230, 30])
    image.save(tmp_path / "a.png")
    label = decode_label(tmp_path / "a.png").require_mask()
    assert label.class_values == ("#640000", "#fae61e")
    assert np.array_equal(label.map_classes(label.class_values), CLASSES)
    assert np.array_equal(label.map_classes([1, 2]), CLASSES)


def test_a_palette_of_one_colour_is_read_by_index(tmp_path):
    image = Image.fromarray(CLASSES, "P")
    image.putpalette([0] * 9)
    image.save(tmp_path / "a.png")
    assert np.array_equal(decode_label(tmp_path / "a.png").map_classes([1, 2]), CLASSES)


def test_an_unlisted_value_is_named():
    with pytest.raises(VesselError, match="value #0000ff, expected only #ff0000"):
        decode_label(RED_BLUE[CLASSES]).map_classes(["#ff0000"])


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_red_and_blue_are_arteries_and_veins(tmp_path, name):
    path = save_image(tmp_path / name, RED_BLUE[CLASSES])
    arteries, veins, crossings = read_artery_vein(path)
    assert min(compute_f1(arteries, CLASSES == 1), compute_f1(veins, CLASSES == 2)) > 0.97
    assert not crossings.any()
    label = decode_label(path)
    assert (label.class_values, label.probability) == (("#0000ff", "#ff0000"), None)
    assert compute_f1(label.map_classes(["#ff0000", "#0000ff"]) == 2, CLASSES == 2) > 0.97


@pytest.mark.parametrize("quality", [50, 75, 95, 100])
@pytest.mark.parametrize("levels", [(0, 255, 255), (0, 128, 255)])
def test_jpeg_noise_is_no_class(tmp_path, quality, levels):
    pixels = np.array(levels, np.uint8)[CLASSES]
    label = decode_label(save_image(tmp_path / "a.jpg", pixels, quality=quality))
    assert label.encoding == "soft"
    assert compute_f1(label.foreground, MASK) > 0.99


@pytest.mark.parametrize("highest", [100, 255])
def test_a_soft_edge_is_cut_in_its_middle(highest):
    pixels = MASK * np.uint8(highest)
    for soft in (cv2.GaussianBlur(pixels, (0, 0), 1), cv2.blur(pixels, (3, 3))):
        label = decode_label(soft)
        assert label.encoding == "soft"
        assert compute_f1(label.foreground, MASK) > 0.99


@pytest.mark.parametrize(("stroke", "hidden"), [(0, 0), (255, 255), (0, 255), (255, 0)])
def test_a_transparent_background_is_background(tmp_path, stroke, hidden):
    grey = np.where(MASK, stroke, hidden).astype(np.uint8)
    for pixels in (np.dstack([grey, WHITE]), np.dstack([grey, grey, grey, WHITE])):
        path = save_image(tmp_path / "a.png", pixels)
        for source in (path, read_image(path), pixels):
            assert np.array_equal(read_label(source), MASK)


@pytest.mark.parametrize("peak", [0.1, 0.4, 0.95])
@pytest.mark.parametrize("scale", [np.uint8(255), np.uint16(65535), np.float32(1)])
def test_a_probability_map_is_cut_at_one_half(peak, scale):
    probability = cv2.GaussianBlur(MASK * np.linspace(0, peak, 320), (0, 0), 2)
    label = decode_label((probability * scale).astype(scale.dtype))
    assert label.encoding == "probability"
    assert label.probability == pytest.approx(probability, abs=1 / 255)
    assert np.array_equal(label.foreground, label.probability >= 0.5)


def test_a_photograph_and_an_inverted_label_are_named(retina):
    for photograph in (retina, retina[..., 1]):
        with pytest.raises(UnsuitableError, match="not a mask"):
            decode_label(photograph).require_mask()
    for inverted in (~WHITE, cv2.blur(~WHITE, (3, 3)), np.array([255, 0, 128], np.uint8)[CLASSES]):
        with pytest.raises(VesselError, match="inverted"):
            decode_label(inverted).require_mask()
    assert not decode_label(0 * WHITE).require_mask().foreground.any()
