"""Random loss of image quality, on a prepared patch."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform, Randomizable

from vessel_monai.transforms.base import Item
from vessel_monai.transforms.layout import to_planes, wrap_planes

NOISE_SAMPLES = 1 << 22


class RandDegraded(Randomizable, MapTransform):
    """Change the focus, noise, contrast and colour balance of a flattened patch. 0 stays 0.

    Flattening removes illumination and gamma, so these are what tells cameras apart after it.

    Args:
        blur: the greatest sigma, in pixels. A quarter of the patches are blurred.
        noise: the greatest standard deviation. The median contrast of a flattened image is 0.25.
        gain: the greatest natural logarithm of the change in contrast, either way.
    """

    def __init__(self, keys: str, blur: float, noise: float, gain: float) -> None:
        MapTransform.__init__(self, keys)
        self.blur = blur
        self.noise = noise
        self.gain = gain

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        (key,) = self.keys
        planes = to_planes(data[key])
        is_inside = planes.any(axis=0)
        if len(planes) > 1:
            planes = np.tensordot(self._draw_mixing(len(planes)), planes, axes=1)
        if self.R.rand() < 0.25:
            sigma = self.R.uniform(0.4, self.blur)
            planes = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])
        if self.R.rand() < 0.3:
            planes = planes + self._draw_noise(planes.shape) * self.R.uniform(0, self.noise)
        gain = np.float32(np.exp(self.R.uniform(-self.gain, self.gain)))
        return dict(data) | {key: wrap_planes(planes * (gain * is_inside), data[key])}

    def _draw_mixing(self, channel_count: int) -> np.ndarray:
        mixing = np.eye(channel_count) + self.R.rand(channel_count, channel_count) * (
            0.5 * self.R.rand() ** 2
        )
        gains = np.exp(self.R.uniform(-self.gain, self.gain, (channel_count, 1)))
        return np.asarray(gains * mixing / mixing.sum(axis=1, keepdims=True), np.float32)

    def _draw_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Of a random grain, cut from a table: drawing it would take longer than the patch."""
        size = int(np.prod(shape))
        table = _generate_noise(max(NOISE_SAMPLES, 2 * size))
        start = self.R.randint(len(table) - size)
        noise = table[start : start + size].reshape(-1, shape[-1])
        if (sigma := self.R.uniform(0, 1.5)) > 0.5:
            noise = cv2.GaussianBlur(noise, (0, 0), sigma) * np.float32(2.5 * sigma)
        return np.asarray(noise.reshape(shape))


@cache
def _generate_noise(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size, np.float32)
