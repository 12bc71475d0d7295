"""Brightness and contrast, on float32 pixels of (rows, columns) or (rows, columns, RGB)."""

import cv2
import numpy as np


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    """Scale to 0..1 by the fewest bits (8, 10, 12, ...) that hold the brightest pixel."""
    if pixels.dtype == np.uint8:
        return np.multiply(pixels, np.float32(1 / 255), dtype=np.float32)
    values = pixels.astype(np.float32)
    values -= min(float(values.min()), 0)
    brightest = float(values.max())
    if brightest <= 1:
        return values
    bits = max(8, 2 * int(np.ceil(np.log2(brightest + 1) / 2)))
    return values * np.float32(1 / (2**bits - 1))


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """0..1 to 0..255."""
    return cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Luma: 0.299 red + 0.587 green + 0.114 blue."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """A grey image gives three equal channels."""
    return pixels if pixels.ndim == 3 else cv2.merge([pixels] * 3)


def normalize(pixels: np.ndarray) -> np.ndarray:
    """Stretch so that the darkest value is 0 and the brightest 1."""
    darkest, brightest = pixels.min(), pixels.max()
    return np.asarray((pixels - darkest) / max(brightest - darkest, np.float32(1e-6)))


def clahe(pixels: np.ndarray, clip_limit: float, tiles: int) -> np.ndarray:
    """Contrast-limited histogram equalisation of each channel (0..1) on `tiles` x `tiles` tiles."""
    equalizer = cv2.createCLAHE(clip_limit, (tiles, tiles))
    return to_unit_range(cv2.merge([equalizer.apply(c) for c in cv2.split(to_bytes(pixels))]))


def adjust_gamma(pixels: np.ndarray, gamma: float) -> np.ndarray:
    """Raise 0..1 to the power 1 / `gamma`: above 1 brightens."""
    return pixels if gamma == 1 else np.power(np.maximum(pixels, 0), np.float32(1 / gamma))


def flatten_background(pixels: np.ndarray, sigma: float, min_contrast: float) -> np.ndarray:
    """Each grey pixel's contrast to its surroundings, in units of the image's median contrast.

    The surroundings are a Gaussian of `sigma` pixels. Pixels of exactly 0 lie outside the field of
    view: they take no part and stay 0. An image with less contrast than `min_contrast` is not
    amplified further, so that a blank one stays blank.
    """
    pixels = to_grey(pixels)
    inside = pixels > 0
    if not inside.any():
        return np.zeros_like(pixels)
    weight = inside.astype(np.float32)
    rows, columns = pixels.shape
    small = (max(columns // 8, 1), max(rows // 8, 1))
    total, coverage = (
        cv2.GaussianBlur(cv2.resize(plane, small, interpolation=cv2.INTER_AREA), (0, 0), sigma / 8)
        for plane in (pixels, weight)
    )
    background = cv2.resize(total / np.maximum(coverage, 1e-6), (columns, rows))
    # Without this floor, the noise of the darkest parts would outweigh the vessels.
    floor = 0.15 * float(total.sum() / coverage.sum())
    contrast = pixels - background
    contrast *= weight
    background += floor
    contrast /= background
    # The median is insensitive to lesions and to the edge of the field of view.
    sample = np.abs(contrast[::4, ::4][inside[::4, ::4]])
    median_contrast = max(float(np.median(sample)) if sample.size else 0, min_contrast)
    contrast *= 0.25 / median_contrast
    # arcsinh, which NumPy computes five times slower without AVX-512.
    return cv2.log(cv2.sqrt(contrast * contrast + 1) + contrast)


def flatten_colours(pixels: np.ndarray, sigma: float, min_contrast: float) -> np.ndarray:
    """`flatten_background` of red, green and blue apart. A grey image gives three alike."""
    planes = [flatten_background(plane, sigma, min_contrast) for plane in cv2.split(pixels)]
    return to_rgb(cv2.merge(planes))
