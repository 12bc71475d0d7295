"""Mixed precision on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import SimpleInferer


def has_native_bfloat16(tensor: torch.Tensor) -> bool:
    """Whether the tensor's device computes bfloat16 in hardware."""
    if tensor.is_cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return tensor.is_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16", False))


class Bfloat16Inferer(SimpleInferer):
    """A training step's forward pass, in bfloat16 on a CPU that computes it in hardware."""

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., torch.Tensor], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        enabled = inputs.is_cpu and has_native_bfloat16(inputs)
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            return network(inputs, *args, **kwargs)
