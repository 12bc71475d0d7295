"""Random grey thumbnails of each class of the modality classifier. Pixels are float32 of 0..1."""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from vessel_monai.imaging.field_of_view import compute_field_of_view_mask, find_outline
from vessel_monai.imaging.intensity import to_bytes, to_unit_range
from vessel_monai.imaging.resampling import resize

SURROUND_SHADES = (0, 0, 0, 0, 20, 60, 128, 255)


def mix_channels(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """Grey, between the luma and a red-free image."""
    if pixels.ndim == 2:
        return pixels
    return cv2.transform(pixels, random.dirichlet([1.5, 3, 0.6])[None].astype(np.float32))


def augment(
    pixels: np.ndarray, random: Generator, max_angle: float = 180, aperture_fraction: float = 0.2
) -> np.ndarray:
    """Another view, exposure and surround. All classes share them, so that none is a cue."""
    side = int(random.integers(160, 300))
    aspect = random.choice([1, pixels.shape[1] / pixels.shape[0], random.uniform(1, 1.5)])
    shape = side, int(side * aspect)
    zoom = side / min(pixels.shape) * random.choice([1, 1, random.uniform(1, 2)])
    pixels = resize(pixels, (round(pixels.shape[0] * zoom), round(pixels.shape[1] * zoom)))
    shift = random.uniform(-0.5, 0.5, 2) * np.maximum(np.subtract(pixels.shape, shape), 0)
    angle = random.choice([0, 0, random.uniform(-max_angle, max_angle)])
    matrix = cv2.getRotationMatrix2D(np.divide(pixels.shape[::-1], 2).tolist(), angle, 1)
    matrix[:, 2] += np.round(np.subtract(shape, pixels.shape) / 2 + shift)[::-1]
    pixels = vary_exposure(cv2.warpAffine(pixels, matrix, shape[::-1]), random)
    return to_unit_range(_add_surround(to_bytes(pixels), random, aperture_fraction))


def vary_exposure(pixels: np.ndarray, random: Generator) -> np.ndarray:
    gamma, gain = np.exp(random.uniform(-0.5, 0.5)), random.uniform(0.4, 1.3)
    pixels = np.maximum(pixels, 0) ** np.float32(gamma) * np.float32(gain)
    if random.random() < 0.25:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1))
    if random.random() < 0.25:
        blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(1, 5))
        pixels = pixels + random.uniform(0.3, 2) * (pixels - blurred)
    if random.random() < 0.2:
        pixels = pixels * random.uniform(0.4, 0.7) + random.uniform(0.05, 0.3)
    sigma = max(random.uniform(-0.02, 0.03), 0) * float(pixels.mean())
    return np.clip(pixels + random.standard_normal(pixels.shape, np.float32) * sigma, 0, 1)


def crop_retina(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """A part of a photograph, of a twelfth to a half of its height."""
    side = int(len(pixels) * np.exp(random.uniform(np.log(1 / 12), np.log(1 / 2))))
    centre = np.divide(pixels.shape, 2) + random.uniform(-0.22, 0.22, 2) * len(pixels)
    top, left = np.maximum(centre - side / 2, 0).astype(int)
    crop = pixels[top : top + side, left : left + side]
    return resize(crop, (min(side, int(random.integers(80, 260))),) * 2)


def simulate_fluorescein(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """A photograph with bright vessels: its negative, or with the local contrast reversed."""
    field = compute_field_of_view_mask(pixels)
    if random.random() < 0.5:
        top = 1 if random.random() < 0.5 else float(np.percentile(pixels, 99.5))
        return np.clip(top - pixels, 0, 1) * (field | (random.random() < 0.15))
    weight = field.astype(np.float32)
    sigma = len(pixels) * random.uniform(0.01, 0.03)
    total, coverage = (cv2.GaussianBlur(p, (0, 0), sigma) for p in (pixels * weight, weight))
    background = total / np.maximum(coverage, 1e-3)
    vessels = np.maximum(background - pixels, -0.01) * random.uniform(2, 8)
    return np.asarray(np.clip(background * random.uniform(0.4, 1) + vessels, 0, 1) * weight)


def simulate_subtraction(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """An angiogram without its background, as after digital subtraction."""
    background = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    vessels = (pixels - cv2.blur(background, (9, 9))) * random.uniform(1, 3)
    return np.asarray(np.clip(random.uniform(0.5, 0.9) + vessels, 0, 1))


def simulate_intensifier(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """An angiogram in an image intensifier's round, vignetted field, perhaps before contrast."""
    side = int(random.integers(180, 260))
    pixels = resize(pixels, (side, side))
    if random.random() < 0.35:
        pixels = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
        # A catheter: a quadratic curve from the top edge.
        start, bend, end = random.uniform(0, side, (3, 2)) * [[1, 0], [1, 1], [1, 1]]
        t = np.linspace(0, 1, 30)[:, None]
        curve = ((1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end).astype(np.int32)
        catheter = cv2.polylines(
            np.zeros_like(pixels), [curve], False, 1, int(random.integers(1, 3))
        )
        pixels = pixels * (1 - random.uniform(0.1, 0.4) * cv2.GaussianBlur(catheter, (0, 0), 0.7))
        pixels += random.standard_normal(pixels.shape, np.float32) * random.uniform(0.002, 0.012)
    y, x = (np.indices(pixels.shape) - side / 2) / (side * random.uniform(0.44, 0.56))
    squared_radius, (y_slope, x_slope) = x**2 + y**2, random.normal(0, 0.3, 2)
    shading = (1 - random.uniform(0, 0.7) * squared_radius) * np.exp(y_slope * y + x_slope * x)
    pixels = (pixels.clip(0, 1) ** random.uniform(1, 2.5) * shading).clip(0).astype(np.float32)
    pixels *= random.uniform(0.3, 1) / max(float(np.percentile(pixels, 99)), 0.01)
    aperture = cv2.GaussianBlur((squared_radius < 1).astype(np.float32), (0, 0), 0.7)
    return np.asarray(vary_exposure(pixels, random) * aperture)


def compose_views(views: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    """A stereo pair, a grid or an overlapping mosaic of some of the photographs `views`."""
    layouts = [(1, 2), (1, 2), (1, 2), (1, 2), (2, 1), (1, 3), (2, 2), (2, 2), (2, 3), (3, 3)]
    rows, columns = layouts[random.integers(len(layouts))]
    if random.random() < 0.15:
        return _compose_mosaic([_crop_to_field(view) for view in views], random)
    if random.random() < 0.4:
        views = [views[0]]
    style = random.choice(["whole", "field", "half", "crop"], p=[0.4, 0.3, 0.15, 0.15])
    size = 200, int(200 * (views[0].shape[1] / len(views[0]) if style == "whole" else 1))
    gap, shade = int(random.choice([0, 0, random.integers(20)])), random.choice([0, 0, 1])
    tiles = []
    for index in range(rows * columns):
        view = views[index % len(views)]
        tile = resize(view if style == "whole" else _crop_to_field(view), size)
        left = int(random.integers(34, 46))
        tile = {"half": tile[:, left : left + 120], "crop": tile[40:160, left : left + 120]}.get(
            style, tile
        )
        tiles.append(np.pad(tile * random.uniform(0.85, 1.1), gap, constant_values=shade))
    return np.block([tiles[row * columns : (row + 1) * columns] for row in range(rows)])


def generate_screenshot(random: Generator) -> np.ndarray:
    """Panels, text and line plots."""
    page = np.full((480, 640), random.choice([255, 240, 30, random.integers(256)]), np.uint8)
    for _ in range(random.integers(0, 8)):
        first, second = random.integers(0, 640, (2, 2)).tolist()
        thickness = int(random.choice([-1, -1, 1, 2]))
        cv2.rectangle(page, first, second, int(random.integers(256)), thickness)
    size, shade = random.uniform(0.3, 1.5), int(random.integers(256))
    for top in range(20, int(random.integers(0, 600)), int(40 * size)):
        _draw_text(page, (int(random.integers(10, 60)), top), size, shade, random, max_length=70)
    for _ in range(random.choice([0, 0, 1, 4])):
        line = np.c_[np.linspace(20, 620, 30), 240 + np.cumsum(random.normal(0, 20, 30))]
        shade = int(random.integers(256))
        cv2.polylines(page, [line.astype(np.int32)], False, shade, 2, cv2.LINE_AA)
    return to_unit_range(page)


def generate_noise(random: Generator) -> np.ndarray:
    """Noise of any grain, from white noise to a smooth gradient."""
    cell_count = int(np.exp(random.uniform(0.7, 5.7)))
    cells = random.random((cell_count, cell_count), np.float32)
    grain = cv2.resize(cells, (300, 300), interpolation=cv2.INTER_CUBIC)
    return np.clip(0.4 + (grain - 0.5) * np.float32(random.random() ** 2), 0, 1)


def _crop_to_field(pixels: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(find_outline(pixels))
    return pixels[top : top + height, left : left + width]


def _compose_mosaic(views: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    canvas = np.zeros((400, 400), np.float32)
    aperture = cv2.circle(np.zeros((160, 160), np.uint8), (80, 80), 76, 1, -1).view(bool)
    count, start = int(random.integers(2, 7)), random.uniform(0, 2 * np.pi)
    centres = [start + 2 * np.pi * index / max(count, 4) for index in range(count)]
    offsets = random.uniform(85, 120) * np.c_[np.sin(centres), np.cos(centres)]
    for index, (top, left) in enumerate((120 + np.r_[offsets, [[0, 0]]]).astype(int)):
        view = resize(views[index % len(views)], (160, 160))
        view = view * (random.uniform(0.3, 0.4) / max(float(view.mean()), 0.02))
        np.copyto(canvas[top : top + 160, left : left + 160], view, where=aperture)
    return canvas


def _add_surround(pixels: np.ndarray, random: Generator, aperture_fraction: float) -> np.ndarray:
    rows, columns = pixels.shape
    shade = int(random.choice(SURROUND_SHADES))
    if random.random() < aperture_fraction:
        radius = int(rows * random.uniform(0.45, 0.62))
        aperture = cv2.circle(np.zeros_like(pixels), (columns // 2, rows // 2), radius, 1, -1)
        pixels = np.where(aperture, pixels, np.uint8(shade))
    elif random.random() < 0.2:
        top, bottom, left, right = random.integers(0, rows // 6, 4).tolist()
        pixels = np.pad(pixels, [(top, bottom), (left, right)], constant_values=shade)
    elif shade > 20 and random.random() < 0.5:
        pixels = np.where(pixels < 0.08 * pixels.max(), np.uint8(shade), pixels)
    if random.random() < 0.2:
        position = 3, int(random.choice([10, rows - 4]))
        _draw_text(pixels, position, 0.25, 255 - shade, random, max_length=12)
    return pixels


def _draw_text(
    page: np.ndarray,
    position: tuple[int, int],
    size: float,
    shade: int,
    random: Generator,
    max_length: int,
) -> None:
    letters = random.choice(list(string.ascii_letters + " " * 10), random.integers(3, max_length))
    cv2.putText(
        page, "".join(letters), position, cv2.FONT_HERSHEY_SIMPLEX, size, shade, 1, cv2.LINE_AA
    )
