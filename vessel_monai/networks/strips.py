"""Convolutions along a line of pixels, in four directions."""

import torch
from torch import nn
from torch.nn import functional

LENGTH = 9
RADIUS = LENGTH // 2


class DiagonalStrip(nn.Conv2d):
    """Nine taps on a diagonal: down to the right for `slope` 1, down to the left for -1.

    The feature map is flattened and reshaped with rows one pixel longer or shorter. This shear
    turns diagonals into columns, so a 9 x 1 convolution applies.
    """

    def __init__(self, in_channels: int, out_channels: int, slope: int) -> None:
        super().__init__(in_channels, out_channels, (LENGTH, 1), padding=(RADIUS, 0), bias=False)
        self.slope = slope

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        rows, columns = features.shape[-2:]
        # Zero padding on the right prevents a strip from wrapping into the next row.
        width = columns + RADIUS
        extra_rows = (rows + width - 2) // (width - 1)
        padded = functional.pad(features, (0, RADIUS, 0, extra_rows + 2))
        sheared_rows = rows + (extra_rows if self.slope < 0 else 1)
        sheared = _reshape_rows(padded, sheared_rows, width + self.slope)
        return _reshape_rows(super().forward(sheared), rows, width)[..., :columns]


def _reshape_rows(features: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """Return a view of the first `rows` x `columns` pixels in row-major order."""
    return features.flatten(2).narrow(2, 0, rows * columns).unflatten(2, (rows, columns))


class FourStrips(nn.Module):
    """FSC (equation 1): strips at 0, 45, 90 and 135 degrees, each `branch_channels` wide."""

    def __init__(self, in_channels: int, branch_channels: int) -> None:
        super().__init__()
        self.strips = nn.ModuleList(
            [
                nn.Conv2d(
                    in_channels, branch_channels, (1, LENGTH), padding=(0, RADIUS), bias=False
                ),
                DiagonalStrip(in_channels, branch_channels, slope=-1),
                nn.Conv2d(
                    in_channels, branch_channels, (LENGTH, 1), padding=(RADIUS, 0), bias=False
                ),
                DiagonalStrip(in_channels, branch_channels, slope=1),
            ]
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.cat([strip(features) for strip in self.strips], dim=1)
