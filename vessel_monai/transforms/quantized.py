"""A float image stored in 8 bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from vessel_monai.transforms.layout import wrap_planes


class Quantized(NamedTuple):
    """Each value is `scale` x (byte - `zero_point`), so 0 is exact.

    Attributes:
        planes: uint8 of (stored channels, rows, columns), perhaps memory-mapped.
        channels: the index of each stored channel. The others are 0 everywhere, as most channels
            of a one-hot label are.
    """

    planes: np.ndarray
    channels: Sequence[int]
    channel_count: int
    scale: float
    zero_point: int

    @classmethod
    def from_planes(cls, values: np.ndarray) -> Quantized:
        """The range covers 0..1 at least, which keeps 8-bit images and labels exact."""
        lowest, highest = min(float(values.min()), 0), max(float(values.max()), 1)
        scale = (highest - lowest) / 255
        zero_point = round(-lowest / scale)
        channels = [index for index, plane in enumerate(values) if plane.any()] or [0]
        levels = np.rint(values[channels] * np.float32(1 / scale) + np.float32(zero_point))
        return cls(levels.clip(0, 255).astype(np.uint8), channels, len(values), scale, zero_point)

    def crop(self, rows: slice, columns: slice) -> Quantized:
        return self._replace(planes=self.planes[:, rows, columns])

    def to_tensor(self) -> torch.Tensor:
        values = np.zeros((self.channel_count, *self.planes.shape[1:]), np.float32)
        for channel, plane in zip(self.channels, self.planes, strict=True):
            np.multiply(plane, np.float32(self.scale), out=values[channel])
            if self.zero_point:
                values[channel] -= self.zero_point * np.float32(self.scale)
        return wrap_planes(values)
