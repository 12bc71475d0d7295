import cv2
import numpy as np
import pytest
from support import compute_f1

import vessel_monai
from vessel_monai.imaging.field_of_view import clear_surround, compute_field_of_view_mask
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.io.reader import read_image


def replace_surround(pixels, shade):
    return np.where(pixels.max(axis=2, keepdims=True) < 30, np.uint8(shade), pixels)


APPEARANCES = {
    "dark": lambda p: p // 4,
    "washed out": lambda p: np.where(p.max(axis=2, keepdims=True) < 30, p, p // 2 + 110),
    "white surround": lambda p: replace_surround(p, 255),
    "grey surround": lambda p: replace_surround(p, 128),
    "text": lambda p: cv2.putText(p.copy(), "OD 45", (4, 22), 0, 0.7, (255, 255, 255), 2),
}


@pytest.mark.parametrize("appearance", APPEARANCES)
def test_other_light_and_surrounds_give_nearly_the_same_mask(retina, retina_mask, appearance):
    result = vessel_monai.segment(APPEARANCES[appearance](retina))
    assert compute_f1(result.mask, retina_mask) > 0.88
    assert result.mask[retina.max(axis=2) < 10].mean() < 0.002
    assert not result.warnings


@pytest.mark.parametrize("part", [np.s_[130:480, 150:550], np.s_[:, 250:], np.s_[:350]])
def test_a_field_that_is_cut_off_or_fills_the_frame(retina, retina_mask, part):
    assert compute_f1(vessel_monai.segment(retina[part]).mask, retina_mask[part]) > 0.88


def test_a_field_far_off_centre(retina, retina_mask):
    mask = vessel_monai.segment(np.pad(retina, [(300, 10), (0, 700), (0, 0)])).mask
    assert compute_f1(mask, np.pad(retina_mask, [(300, 10), (0, 700)])) > 0.92


@pytest.mark.parametrize("width", [500, 6000])
def test_any_size(retina, retina_mask, width):
    zoom = width / retina.shape[1]
    mask = vessel_monai.segment(cv2.resize(retina, None, fx=zoom, fy=zoom)).mask
    back = cv2.resize(mask.astype(np.float32), retina_mask.shape[::-1]) > 0.5
    assert compute_f1(back, retina_mask) > 0.8


def test_a_noisy_surround_is_cleared_and_a_black_vessel_is_not():
    frame = np.random.default_rng(0).uniform(0, 0.01, (60, 80)).astype(np.float32)
    field = np.zeros(frame.shape, bool)
    field[5:50, 10:] = True
    frame[field] = 0.5
    frame[20:24, 30:70] = 0
    assert np.array_equal(clear_surround(frame, 0.15) > 0, field)


def test_the_field_of_view_is_found_as_hrf_publishes_it(data):
    field = compute_field_of_view_mask(
        to_unit_range(read_image(data / "HRF/images/01_h.jpg").pixels)
    )
    assert (
        compute_f1(field, read_image(data / "HRF/mask/01_h_mask.tif", grey=True).pixels > 127)
        > 0.99
    )


def find_field(pixels):
    return compute_field_of_view_mask(to_unit_range(read_image(pixels, grey=True).pixels))


def add_noise(pixels, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, pixels.shape)
    return np.clip(pixels + noise, 0, 255).astype(np.uint8)


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("colour", [(240, 240, 235), (128, 128, 128), (70, 40, 25)])
def test_the_field_of_view_with_a_white_grey_or_brown_surround(retina, colour, noise):
    pixels = add_noise(replace_surround(retina, colour), noise)
    assert compute_f1(find_field(pixels), find_field(retina)) > 0.98


@pytest.mark.parametrize("shade", [255, 128])
@pytest.mark.parametrize(
    "margins",
    [
        [(12, 12)] * 2,
        [(200, 200)] * 2,
        [(50, 1400), (300, 400)],
        [(0, 0), (150, 150)],
        [(0, 90), (0, 0)],
    ],
)
def test_the_field_of_view_of_a_photograph_on_a_page(retina, margins, shade):
    page = np.pad(retina, [*margins, (0, 0)], constant_values=shade)
    assert compute_f1(find_field(page), np.pad(find_field(retina), margins)) > 0.98


def test_the_field_of_view_of_scanned_film(data):
    fractions = [find_field(path).mean() for path in (data / "STARE/stare-images").iterdir()]
    assert np.median(fractions) == pytest.approx(0.73, abs=0.02)
    assert max(fractions) < 0.82
