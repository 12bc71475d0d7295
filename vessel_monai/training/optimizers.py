"""The optimisers of the shipped models."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from vessel_monai.training.precision import has_native_bfloat16

MOMENTUM = 0.95


class ConvMuon(torch.optim.Adam):
    """Muon for convolution kernels and Adam for the rest, under one learning rate.

    Muon steps along the momentum with all its singular values set to about 1. `torch.optim.Muon`
    takes matrices only, and a trainer takes one optimiser. With `bfloat16`, that step uses it
    on hardware that has it.
    """

    def __init__(
        self, params: Iterable[torch.Tensor], lr: float, weight_decay: float, bfloat16: bool = False
    ) -> None:
        self.bfloat16 = bfloat16
        parameters = list(params)
        kernels = [weights for weights in parameters if self._uses_muon(weights)]
        others = [weights for weights in parameters if not self._uses_muon(weights)]
        super().__init__([{"params": others}], lr, betas=(0.9, 0.99))
        self.add_param_group({"params": kernels, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        by_outputs = defaultdict(list)
        for weights in group["params"]:
            if weights.grad is not None:
                by_outputs[len(weights)].append(weights)
        # A GPU takes as long for one small matrix as for a batch of them.
        for kernels in by_outputs.values():
            matrices = [self._take_gradient(weights) for weights in kernels]
            if self.bfloat16 and has_native_bfloat16(matrices[0]):
                matrices = [matrix.bfloat16() for matrix in matrices]
            directions = _orthogonalize(matrices)
            for weights, direction in zip(kernels, directions, strict=True):
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                adam_step_norm = 0.2 * max(direction.shape) ** 0.5
                # In a CUDA graph the rate is a tensor, which `alpha` cannot be.
                weights.sub_(direction.reshape_as(weights) * group["lr"], alpha=adam_step_norm)
        super().step()

    @staticmethod
    def _uses_muon(weights: torch.Tensor) -> bool:
        return weights.ndim == 4 and min(weights.shape[:2]) > 4

    def _take_gradient(self, weights: torch.Tensor) -> torch.Tensor:
        """Nesterov's momentum as a matrix. Adam then finds no gradient, and leaves the kernel."""
        gradient, weights.grad = weights.grad, None
        assert gradient is not None
        state = self.state[weights]
        if not state:
            # Adam expects a step in whatever state it loads.
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(gradient))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)


class AllKernelMuon(ConvMuon):
    """Muon and weight decay for every 2-D kernel, for ablations.

    `ConvMuon` leaves kernels of at most 4 input or output channels to Adam, so the fraction of a
    network that Muon trains depends on its architecture.
    """

    @staticmethod
    def _uses_muon(weights: torch.Tensor) -> bool:
        return weights.ndim == 4


def _orthogonalize(matrices: list[torch.Tensor]) -> list[torch.Tensor]:
    """Newton-Schulz, with the coefficients of Jordan and others (2024). Zero columns stay zero."""
    batch = pad_sequence([matrix.T for matrix in matrices], batch_first=True).mT
    batch = batch / (batch.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = batch @ batch.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        batch = torch.baddbmm(batch, polynomial, batch, beta=3.4445)
    return [padded[:, : matrix.shape[1]] for padded, matrix in zip(batch, matrices, strict=True)]
