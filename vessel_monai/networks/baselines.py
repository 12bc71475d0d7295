"""MONAI's U-Nets, wrapped to accept any image size and return one tensor."""

import torch
from monai.networks import nets
from torch import nn

from vessel_monai.networks.blocks import crop_like, pad_to_multiple


class Baseline(nn.Module):
    """U-Net, U-Net++ or Attention U-Net, with five levels, the first `width` channels wide."""

    def __init__(self, name: str, width: int, in_channels: int = 1, out_channels: int = 1) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 16)]
        self.network: nn.Module
        if name == "monai-attention-unet":
            self.network = nets.AttentionUnet(
                2, in_channels, out_channels, widths, strides=(2, 2, 2, 2)
            )
        else:
            network_class = {"monai-unet": nets.BasicUNet, "monai-unet++": nets.BasicUNetPlusPlus}[
                name
            ]
            self.network = network_class(
                2, in_channels, out_channels, [*widths, width], norm="batch", bias=False
            )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits = self.network(pad_to_multiple(image, 16))
        return crop_like(logits[0] if isinstance(logits, list) else logits, image)
