"""Layers and padding shared by the networks."""

import torch
from torch import nn
from torch.nn import functional


def batch_norm(width: int) -> nn.BatchNorm2d:
    # Batches of a few small patches have noisy statistics, so momentum is below torch's 0.1.
    return nn.BatchNorm2d(width, momentum=0.02)


def conv_norm_relu(
    in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        batch_norm(out_channels),
        nn.ReLU(inplace=True),
    )


def pad_to_multiple(image: torch.Tensor, multiple: int) -> torch.Tensor:
    """Zero-pad the bottom and right edges until both sides are divisible by `multiple`."""
    rows, columns = image.shape[-2:]
    bottom = (rows + multiple - 1) // multiple * multiple - rows
    right = (columns + multiple - 1) // multiple * multiple - columns
    return functional.pad(image, (0, right, 0, bottom))


def crop_like(logits: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
    """Undo `pad_to_multiple`."""
    return logits[..., : image.shape[-2], : image.shape[-1]]
