"""DropBlock (Ghiasi and others, 2018)."""

import torch
from torch import nn


class DropBlock(nn.Module):
    """In training, zero random `size` x `size` blocks per channel, retaining a fraction `keep`.

    Block positions are sampled directly: a Bernoulli sample per pixel followed by max pooling
    costs more than the preceding convolution.
    """

    def __init__(self, size: int, keep: float) -> None:
        super().__init__()
        self.size = size
        self.keep = keep

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self.training or self.keep == 1:
            return features
        batch_size, channels, rows, columns = features.shape
        size = min(self.size, rows, columns)
        block_count = round((1 - self.keep) * features.numel() / size**2)
        image_index, channel_index, top, left = (
            torch.randint(limit, (block_count, 1, 1), device=features.device)
            for limit in (batch_size, channels, rows - size + 1, columns - size + 1)
        )
        offsets = torch.arange(size, device=features.device)
        mask = torch.ones_like(features)
        zero = mask.new_zeros(())  # A CUDA graph cannot copy a Python number from the host.
        mask[image_index, channel_index, top + offsets[:, None], left + offsets] = zero
        return features * (mask / mask.mean())
