"""The bundles' inferer."""

import math
from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import SlidingWindowInferer
from torch.nn import functional

from vessel_monai.inference.windows import Windows

# With one small window at a time, calling each layer takes longer than computing it.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 2**16, 2**19


class WindowInferer(SlidingWindowInferer):
    """A Gaussian `SlidingWindowInferer` whose window fits the image; see `Windows`.

    The stock one pads every small image up to its window, which wastes time and shifts the
    global pooling of a network.
    """

    def __init__(
        self,
        roi_size: int,
        overlap: float = 0.25,
        whole_up_to: int = 0,
        square_multiple: int | None = None,
    ) -> None:
        super().__init__(roi_size, overlap=overlap, mode="gaussian")
        self.windows = Windows(roi_size, overlap, whole_up_to, square_multiple)

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        rows, columns = inputs.shape[-2:]
        height, width = self.windows.get_padded_shape(rows, columns)
        # Plain tensors: MONAI would copy the metadata in every layer.
        plain = inputs.as_subclass(torch.Tensor)
        self.roi_size = self.windows.get_window_shape(rows, columns)
        batch_pixels = GPU_BATCH_PIXELS if inputs.is_cuda else CPU_BATCH_PIXELS
        self.sw_batch_size = max(batch_pixels // math.prod(self.roi_size), 1)
        padded = functional.pad(plain, (0, width - columns, 0, height - rows))
        logits: Any = super().__call__(padded, network, *args, **kwargs)
        return torch.as_tensor(logits[..., :rows, :columns])
