"""A dilated convolution with a faster weight gradient on a CPU."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional, grad


class DilatedConv(nn.Conv2d):
    """A 3 x 3 `Conv2d` without bias that preserves the spatial size.

    With AVX2, the weight gradient of a dilated kernel takes up to four times as long as that of
    an undilated one. There it is computed as the equal gradient of an undilated kernel over the
    interleaved subgrids of the feature map.
    """

    def __init__(self, in_channels: int, out_channels: int, dilation: int) -> None:
        super().__init__(
            in_channels, out_channels, 3, padding=dilation, dilation=dilation, bias=False
        )
        self.is_slow_on_cpu = dilation > 1 and torch.backends.cpu.get_cpu_capability() == "AVX2"

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        is_cpu_without_autocast = features.is_cpu and not torch.is_autocast_enabled("cpu")
        if self.training and self.is_slow_on_cpu and is_cpu_without_autocast:
            return _SubgridConvolution.apply(features, self.weight, self.dilation[0])
        return super().forward(features)


class _SubgridConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: torch.Tensor, kernel: torch.Tensor, dilation: int
    ) -> torch.Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.dilation = dilation
        return functional.conv2d(features, kernel, padding=dilation, dilation=dilation)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (features, kernel), dilation = ctx.saved_tensors, ctx.dilation
        return (
            functional.conv_transpose2d(gradient, kernel, padding=dilation, dilation=dilation),
            grad.conv2d_weight(
                _stack_subgrids(features, dilation),
                kernel.shape,
                _stack_subgrids(gradient, dilation),
                padding=1,
            ),
            None,
        )


def _stack_subgrids(features: torch.Tensor, dilation: int) -> torch.Tensor:
    """Stack the `dilation`**2 strided subgrids along the batch axis, in channels-last format."""
    rows, columns = features.shape[-2:]
    if rows % dilation or columns % dilation:
        features = functional.pad(features, (0, -columns % dilation, 0, -rows % dilation))
    split = features.unflatten(3, (-1, dilation)).unflatten(2, (-1, dilation))
    return split.permute(0, 3, 5, 2, 4, 1).flatten(0, 2).permute(0, 3, 1, 2)
