"""The network of the default models."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from vessel_monai.core.errors import VesselError
from vessel_monai.networks.blocks import batch_norm, conv_norm_relu, crop_like, pad_to_multiple


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = batch_norm(width)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu_(features + self.norm(self.conv(features)))


def _build_stem(in_channels: int, width: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, width, stride + 4, stride, padding=2, bias=False)
    return nn.Sequential(convolution, batch_norm(width), nn.ReLU(inplace=True))


class HalfResUNet(nn.Module):
    """A U-Net whose finest level is half the image's size; a pixel shuffle restores the rest.

    Narrow layers at full size leave a CPU waiting on memory. Every layer here folds into one
    ONNX Runtime convolution, and skips are sums for the same reason.

    Args:
        widths: channels at 1/2, 1/4, ... of the image's size; multiples of 16 run fastest.
        depths: residual layers of each level, on the way down and again on the way up.
        bias: the logit that an untrained network gives.
        stride: 4 puts the finest level at a quarter of the image's size, and so on down.

    Shape:
        (batch, in_channels, rows, columns) of any size to (batch, out_channels, rows, columns).
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (16, 32, 48, 64),
        depths: Sequence[int] = (1, 1, 1, 1),
        bias: float = -2.5,
        out_channels: int = 1,
        stride: int = 2,
    ) -> None:
        super().__init__()
        if len(widths) != len(depths):
            raise VesselError(f"widths {widths} and depths {depths} must have the same length")
        self.stride = stride
        self.multiple = stride * 2 ** (len(widths) - 1)
        halvings = [_build_stem(in_channels, widths[0], stride)]
        halvings += [conv_norm_relu(fine, coarse, stride=2) for fine, coarse in pairwise(widths)]
        self.down = nn.ModuleList(
            nn.Sequential(halve, *(Residual(width) for _ in range(depth)))
            for halve, width, depth in zip(halvings, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(
            nn.Sequential(*(Residual(width) for _ in range(depth)))
            for width, depth in zip(widths[:-1], depths, strict=False)
        )
        self.head = nn.Conv2d(widths[0], out_channels * stride**2, 3, padding=1)
        nn.init.constant_(self.head.bias, bias)  # type: ignore[arg-type]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = pad_to_multiple(image, self.multiple)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for index in reversed(range(len(self.up))):
            coarse = functional.interpolate(self.narrow[index](features), scale_factor=2)
            features = self.up[index](skips[index] + coarse)
        return crop_like(functional.pixel_shuffle(self.head(features), self.stride), image)
