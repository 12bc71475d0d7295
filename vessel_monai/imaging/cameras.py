"""A labelled image as another device might have taken it. For training.

Images are float32 of 0..1, labels float32 of 0..1 on the same grid.
"""

import cv2
import numpy as np
from numpy.random import RandomState

from vessel_monai.imaging.intensity import to_bytes, to_grey, to_unit_range
from vessel_monai.imaging.outlines import extract_centre_lines
from vessel_monai.imaging.resampling import get_working_shape, resize


def simulate_fundus_camera(
    pixels: np.ndarray, label: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """A grey image with other filters, resolution, light, lesions, focus and noise."""
    if pixels.ndim == 3 and random.rand() < 0.6:
        filters = random.dirichlet([1.2, 3, 0.6]) if random.rand() < 0.7 else np.array([0, 1, 0])
        pixels = cv2.transform(pixels, filters[None].astype(np.float32))
    pixels = to_grey(pixels)
    if random.rand() < 0.3:
        pixels, label = downsample_with_label(pixels, label, random.randint(480, 680))
    else:
        pixels, label = _limit_size(pixels, label, 1400)
    if random.rand() < 0.4:
        pixels = pixels * generate_lesions(pixels.shape, random)
    return _degrade(pixels, random, strength=1), label


def simulate_colour_camera(
    pixels: np.ndarray, label: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """A photograph with other filters, exposure, resolution, lesions, focus and noise."""
    pixels, label = _limit_size(pixels, label, random.randint(560, 1000))
    return _vary_colour(pixels, random), label


def simulate_colour_fundus_camera(
    pixels: np.ndarray, label: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """As `simulate_colour_camera`, over the whole range of resolutions that cameras have."""
    draw = random.rand()
    if draw < 0.25:
        pixels, label = downsample_with_label(pixels, label, random.randint(480, 680))
    else:
        size = random.randint(850, 1300) if draw < 0.45 else 1600
        pixels, label = _limit_size(pixels, label, size)
    return _vary_colour(pixels, random), label


def simulate_angiograph(
    pixels: np.ndarray, label: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """A frame with other bones, shutters, contrast filling, focus, noise and compression."""
    pixels = to_grey(pixels)
    draw = random.rand() if label.ndim == 2 else 1
    if draw < 0.08:
        pixels, label = inpaint_vessels(pixels, label, random), np.zeros_like(label)
    elif draw < 0.25:
        pixels = pixels + random.uniform(0, 0.5) * (inpaint_vessels(pixels, label, random) - pixels)
    return simulate_xray_detector(pixels, label, random)


def simulate_xray_detector(
    pixels: np.ndarray, label: np.ndarray, random: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """As `simulate_angiograph` with the filling unchanged, for labels that are not all vessels."""
    pixels = to_grey(pixels)
    if random.rand() < 0.4:
        pixels = pixels * generate_bone_shadows(pixels.shape, random)
    if random.rand() < 0.3:
        opening = generate_shutter(pixels.shape, random)
        pixels, label = (
            pixels * opening + (1 - opening) * random.uniform(0, 0.15),
            _apply_gain(label, opening),
        )
    return _degrade(pixels, random, strength=2), label


def draw_catheters(pixels: np.ndarray, random: RandomState) -> np.ndarray:
    """A grey frame crossed by tubes of even width: catheters, leads and sternal wires."""
    unit = len(pixels) / 512
    along = np.linspace(0, 1, 60)[:, None]
    for _ in range(random.randint(1, 3)):
        angle = random.uniform(0, 2 * np.pi)
        direction = np.array([np.cos(angle), np.sin(angle)]) * len(pixels)
        middle = random.uniform(0.1, 0.9, 2) * pixels.shape[::-1]
        start, end = middle - direction, middle + direction * random.uniform(0.1, 1)
        bend = middle + random.randn(2) * 150 * unit
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        if random.rand() < 0.25:
            curve = _generate_wire_loop(middle, unit, random)
        points, width = [(16 * curve).astype(np.int32)], random.randint(1, 10)
        tube = cv2.polylines(
            np.zeros(pixels.shape, np.uint8), points, False, 255, width, cv2.LINE_AA, 4
        )
        if width > 4 and random.rand() < 0.5:
            cv2.polylines(tube, points, False, random.randint(120, 230), width - 3, cv2.LINE_AA, 4)
        shadow = cv2.GaussianBlur(to_unit_range(tube), (0, 0), random.uniform(0.6, 1.6))
        pixels = pixels * (1 - np.float32(np.exp(random.uniform(-3.2, -0.6))) * shadow)
    return pixels


def _generate_wire_loop(centre: np.ndarray, unit: float, random: RandomState) -> np.ndarray:
    """A closed, twisted curve of (x, y) points."""
    angles = np.linspace(0, 2 * np.pi, 60)[:, None, None] * np.arange(1, 4)[:, None]
    amplitudes = random.randn(3, 2) * [[35], [10], [4]] * unit
    return np.asarray(centre + (amplitudes * np.cos(angles + random.uniform(0, 7, (3, 2)))).sum(1))


def downsample_with_label(
    pixels: np.ndarray, label: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    pixels, label = _limit_size(pixels, label, size)
    # Annotators of a coarse image mark partly covered pixels, and the finest vessel too.
    widened = np.minimum(np.float32(np.interp(size, (500, 680), (2.6, 1.6))) * label, 1)
    vessels = np.atleast_3d(widened)[..., 0]
    np.maximum(vessels, extract_centre_lines(vessels > 0.4), out=vessels)
    return pixels, widened


def _limit_size(pixels: np.ndarray, label: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    shape = get_working_shape(pixels.shape[0], pixels.shape[1], size, max_zoom=1)
    return resize(pixels, shape), resize(label, shape)


def _vary_colour(pixels: np.ndarray, random: RandomState) -> np.ndarray:
    if pixels.ndim == 3:
        mixing = np.eye(3) + random.uniform(0, 0.3) * random.rand(3, 3)
        gains = np.exp(0.2 * random.randn(3, 1)) / mixing.sum(axis=1, keepdims=True)
        pixels = cv2.transform(pixels, (gains * mixing).astype(np.float32))
    if random.rand() < 0.4:
        pixels = _apply_gain(pixels, generate_lesions(pixels.shape[:2], random))
    if random.rand() < 0.1:
        pixels = to_grey(pixels)
    return _degrade(pixels, random, strength=1)


def _degrade(pixels: np.ndarray, random: RandomState, strength: float) -> np.ndarray:
    if random.rand() < 0.3:
        return np.clip(pixels, 0, 1)
    light = np.exp(0.2 * _generate_smooth_noise(pixels.shape[:2], 4, random)) * random.uniform(
        0.55, 1.1
    )
    pixels = np.clip(_apply_gain(pixels, light), 0, 1) ** np.float32(
        np.exp(random.uniform(-0.35, 0.35))
    )
    scale = len(pixels) / 700
    if random.rand() < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1.3) * max(scale, 1))
    elif random.rand() < 0.3:
        detail = pixels - cv2.GaussianBlur(pixels, (0, 0), random.uniform(1, 3))
        pixels = pixels + random.uniform(0.3, 1.5) * detail
    if random.rand() < 0.5:
        level = strength * random.uniform(0.003, 0.025) * float(pixels.mean())
        pixels = pixels + level * _generate_noise(pixels.shape, random)
    stored = to_bytes(pixels)
    if random.rand() < 0.3:
        _, packed = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, random.randint(55, 95)])
        stored = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
    return to_unit_range(stored)


def _apply_gain(pixels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return np.asarray(pixels * (gain if pixels.ndim == 2 else gain[..., None]))


def generate_lesions(shape: tuple[int, ...], random: RandomState) -> np.ndarray:
    """A gain map with clusters of bleeds, exudates and laser scars."""
    gain: np.ndarray = np.zeros(shape, np.float32)
    unit = shape[0] / 700
    for _ in range(random.randint(3, 12)):
        cluster = random.rand(2) * shape[::-1]
        radius = unit * np.exp(random.uniform(0.5, 2.6))
        depth = random.uniform(0.06, 0.3) * random.choice([-1, -1, 1])
        is_scar = radius > 5 * unit and random.rand() < 0.25
        for _ in range(random.randint(1, 12)):
            centre = cluster + random.randn(2) * 40 * unit
            angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
            outline = (
                radius * random.uniform(0.6, 1.3, (10, 1)) * np.c_[np.cos(angles), np.sin(angles)]
            )
            cv2.fillPoly(
                gain, [(centre + outline).astype(np.int32)], abs(depth) if is_scar else depth
            )
            if is_scar:
                cv2.fillPoly(gain, [(centre + outline / 2).astype(np.int32)], -abs(depth))
    gain = cv2.GaussianBlur(gain, (0, 0), unit * random.uniform(0.7, 2))
    return np.asarray(1 + gain * (1 + 0.3 * _generate_smooth_noise(shape, 100, random)))


def inpaint_vessels(pixels: np.ndarray, label: np.ndarray, random: RandomState) -> np.ndarray:
    """The frame before the contrast arrives: the vessels painted over with their surroundings."""
    hole = cv2.dilate((label > 0).astype(np.float32), np.ones((7, 7), np.uint8))
    outside = 1 - hole
    filling = np.full_like(pixels, pixels.mean())
    for sigma in (12, 4):
        total, weight = (
            cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (pixels * outside, outside)
        )
        filling = (total + 0.01 * filling) / (weight + 0.01)
    grain = pixels - cv2.GaussianBlur(pixels, (0, 0), 1.5)
    filling += np.roll(grain * outside, random.randint(30, 100, 2), axis=(0, 1))
    blend = cv2.GaussianBlur(hole, (0, 0), 1)
    return np.asarray(pixels + blend * (filling - pixels))


def generate_bone_shadows(shape: tuple[int, ...], random: RandomState) -> np.ndarray:
    """A gain map with broad arcs like ribs and domes like the diaphragm."""
    shadow = np.zeros(shape, np.float32)
    for _ in range(random.randint(1, 5)):
        arc = np.zeros(shape, np.float32)
        centre = (random.uniform(-0.5, 1.5, 2) * shape[0]).astype(int).tolist()
        thickness = (
            int(random.uniform(0.07, 0.14) * shape[0]) if random.rand() < 0.7 else cv2.FILLED
        )
        radius = int(random.uniform(0.4, 1.2) * shape[0])
        shadow += cv2.circle(arc, centre, radius, random.uniform(0.04, 0.22), thickness)
    return np.asarray(np.exp(-cv2.GaussianBlur(shadow, (0, 0), random.uniform(1, 4))))


def generate_shutter(shape: tuple[int, ...], random: RandomState) -> np.ndarray:
    """1 where a collimator, or a round detector, lets the image through."""
    opening = np.zeros(shape, np.float32)
    top, left, bottom, right = (random.uniform(0, 0.12, 4) * shape[0]).astype(int)
    if random.rand() < 0.3:
        cv2.circle(opening, (shape[1] // 2, shape[0] // 2), int(shape[0] // 2 + top), 1, cv2.FILLED)
    else:
        opening[top : shape[0] - bottom, left : shape[1] - right] = 1
    return cv2.GaussianBlur(opening, (0, 0), random.uniform(0.3, 3))


def _generate_noise(shape: tuple[int, ...], random: RandomState) -> np.ndarray:
    return np.random.default_rng(random.randint(2**31)).standard_normal(shape, np.float32)


def _generate_smooth_noise(shape: tuple[int, ...], cells: int, random: RandomState) -> np.ndarray:
    return cv2.resize(
        _generate_noise((cells, cells), random), shape[::-1], interpolation=cv2.INTER_CUBIC
    )
