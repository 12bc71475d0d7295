"""Conversion between MONAI's (channel, row, column) tensors and the package's arrays."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from monai.data import MetaTensor, get_track_meta


def to_planes(tensor: torch.Tensor | np.ndarray) -> np.ndarray:
    """The (channel, row, column) array, without a copy where it is on the CPU."""
    if isinstance(tensor, MetaTensor):
        tensor = tensor.as_tensor()
    return tensor.numpy(force=True) if isinstance(tensor, torch.Tensor) else tensor


def to_pixels(tensor: torch.Tensor | np.ndarray) -> np.ndarray:
    """(channel, row, column) to float32 (row, column), or (row, column, channel) for several."""
    planes = np.ascontiguousarray(to_planes(tensor), np.float32)
    # OpenCV interleaves channels several times faster than NumPy.
    return planes[0] if len(planes) == 1 else cv2.merge(list(planes))


def wrap_planes(planes: np.ndarray, like: Any = None) -> torch.Tensor:
    """The reverse of `to_planes`, as float32 with the metadata and history of `like`."""
    tensor = torch.from_numpy(np.ascontiguousarray(planes, np.float32))
    if isinstance(like, MetaTensor):
        return MetaTensor(tensor).copy_meta_from(like)
    return MetaTensor(tensor) if get_track_meta() else tensor


def to_tensor(pixels: np.ndarray, like: Any = None) -> torch.Tensor:
    """The reverse of `to_pixels`."""
    return wrap_planes(pixels[None] if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0), like)


def map_planes(function: Callable[[np.ndarray], np.ndarray], tensor: torch.Tensor) -> torch.Tensor:
    """Apply `function` to each channel: several of OpenCV's operations take four at most."""
    return wrap_planes(np.stack([function(plane) for plane in to_planes(tensor)]), tensor)
