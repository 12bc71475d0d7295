"""FRD-Net (Huang, Shang and Yu): dilated blocks on a grid that keeps the full resolution."""

import torch
from torch import nn
from torch.nn import functional

from vessel_monai.networks.blocks import batch_norm, crop_like, pad_to_multiple
from vessel_monai.networks.dilated import DilatedConv
from vessel_monai.networks.drop_block import DropBlock

NEGATIVE_SLOPE = 0.1
DILATIONS = (1, 2, 3, 2, 1, 3)


def _add_norm_and_activation(
    layer: nn.Conv2d | nn.ConvTranspose2d, *regularizers: nn.Module
) -> nn.Sequential:
    return nn.Sequential(
        layer,
        batch_norm(layer.out_channels),
        *regularizers,
        nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True),
    )


def create_unit(in_channels: int, out_channels: int, dilation: int, keep: float) -> nn.Sequential:
    return _add_norm_and_activation(
        DilatedConv(in_channels, out_channels, dilation), DropBlock(7, keep)
    )


def create_pointwise(in_channels: int, out_channels: int) -> nn.Sequential:
    return _add_norm_and_activation(nn.Conv2d(in_channels, out_channels, 1, bias=False))


def create_downsampler(width: int) -> nn.Sequential:
    return _add_norm_and_activation(nn.Conv2d(width, 2 * width, 2, stride=2, bias=False))


def create_upsampler(width: int) -> nn.Sequential:
    return _add_norm_and_activation(nn.ConvTranspose2d(width, width // 2, 2, stride=2, bias=False))


class DilatedBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, dilation: int, keep: float) -> None:
        super().__init__()
        self.first = create_unit(in_channels, out_channels, dilation, keep)
        self.second = create_unit(out_channels, out_channels, dilation, keep)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        first = self.first(features)
        return functional.leaky_relu_(first + self.second(first), NEGATIVE_SLOPE)


class Node(nn.Module):
    """A block of the grid, with the resampling of its inputs from the adjacent levels."""

    def __init__(
        self,
        width: int,
        in_channels: int,
        has_above: bool,
        has_below: bool,
        dilation: int,
        keep: float,
    ) -> None:
        super().__init__()
        self.from_above = create_downsampler(width // 2) if has_above else None
        self.from_below = create_upsampler(2 * width) if has_below else None
        self.block = DilatedBlock(
            in_channels + width * (has_above + has_below), width, dilation, keep
        )

    def forward(
        self, above: torch.Tensor | None, previous: torch.Tensor | None, below: torch.Tensor | None
    ) -> torch.Tensor:
        parts = [] if self.from_above is None else [self.from_above(above)]
        parts += [] if previous is None else [previous]
        parts += [] if self.from_below is None else [self.from_below(below)]
        return self.block(torch.cat(parts, dim=1) if len(parts) > 1 else parts[0])


class MFFM(nn.Module):
    """Multi-scale feature fusion of each level's last block and the image."""

    def __init__(self, in_channels: int, width: int, levels: int, keep: float) -> None:
        super().__init__()
        widths = [width << level for level in range(levels)]
        self.up = nn.ModuleList(create_upsampler(coarse) for coarse in widths[1:])
        self.of_image = create_pointwise(in_channels, width)
        self.fuse = nn.ModuleList(
            [
                create_pointwise(3 * width, width),
                *(create_pointwise(2 * size, size) for size in widths[1:-1]),
            ]
        )
        self.scales = nn.ModuleList(
            [
                create_pointwise(width, width),
                *(create_unit(width, width, rate, keep) for rate in (1, 2, 3)),
            ]
        )

    def forward(self, image: torch.Tensor, levels: list[torch.Tensor]) -> torch.Tensor:
        features = levels[-1]
        for level in reversed(range(len(levels) - 1)):
            parts = [self.up[level](features), levels[level]]
            parts += [self.of_image(image)] if level == 0 else []
            features = self.fuse[level](torch.cat(parts, dim=1))
        first, *others = (scale(features) for scale in self.scales)
        return sum(others, first)


class FRDNet(nn.Module):
    """Level n (from 0) has half the size and twice the width of the one above, and 6 - n blocks.

    Args:
        width: channels at full resolution; the paper's size is 32.
        levels: 2 to 5.
        keep: the fraction of activations that DropBlock retains.
        dceu: use the dilation sequence; otherwise every dilation of the grid is 1.
        mffm: fuse all levels; otherwise the head reads the last full-resolution block.

    Shape:
        (batch, in_channels, rows, columns) of any size to (batch, out_channels, rows, columns)
        logits.
    """

    def __init__(
        self,
        in_channels: int = 1,
        width: int = 32,
        levels: int = 3,
        keep: float = 0.9,
        dceu: bool = True,
        mffm: bool = True,
        out_channels: int = 1,
    ) -> None:
        super().__init__()
        if not 2 <= levels <= 5:
            raise ValueError(f"levels must be between 2 and 5, got {levels}")
        self.levels = levels
        # A column holds the blocks of one dilation: level n starts in column n.
        self.columns = nn.ModuleList()
        for column, dilation in enumerate(DILATIONS if dceu else [1] * len(DILATIONS)):
            nodes = nn.ModuleList()
            # Without MFFM, the last blocks of the lower levels do not affect the output.
            level_count = levels if mffm else len(DILATIONS) - column
            for level in range(min(column + 1, levels, level_count)):
                in_width = width << level if level < column else in_channels * (column == 0)
                has_below = level + 1 < min(column, levels)
                nodes.append(Node(width << level, in_width, level > 0, has_below, dilation, keep))
            self.columns.append(nodes)
        self.mffm = MFFM(in_channels, width, levels, keep) if mffm else None
        self.head = nn.Sequential(
            nn.Conv2d(width, out_channels, 1, bias=False), batch_norm(out_channels)
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        padded = pad_to_multiple(image, 2 ** (self.levels - 1))
        by_level = {0: padded}
        for nodes in self.columns:
            by_level = {
                level: node(by_level.get(level - 1), by_level.get(level), by_level.get(level + 1))
                for level, node in enumerate(nodes.children())
            }
        features = by_level[0] if self.mffm is None else self.mffm(padded, list(by_level.values()))
        return crop_like(self.head(features), image)
