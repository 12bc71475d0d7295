"""A training step as one CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.optim import Optimizer

# Eager steps create the optimizer's state and run cuDNN's algorithm search.
WARMUP_STEP_COUNT = 3


class GraphedStep:
    """Records the forward pass, backward pass and update once, and replays them for each batch.

    A small network's step is thousands of short kernels, and launching them from Python takes
    longer than running them. Every batch must have one shape, and `compute_loss` must not read a
    tensor's value on the host.
    """

    def __init__(
        self,
        compute_loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        optimizer: Optimizer,
        device: torch.device,
    ) -> None:
        self.compute_loss = compute_loss
        self.optimizer = optimizer
        self.device = device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._rates = [torch.zeros((), device=device) for _ in optimizer.param_groups]
        self._step_count = 0

    def __call__(self, image: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        """One update. Returns the batch's loss."""
        if not self._step_count:
            self._inputs = [torch.empty_like(t, device=self.device) for t in (image, label)]
        self._step_count += 1
        for buffer, tensor in zip(self._inputs, (image, label), strict=True):
            buffer.copy_(tensor, non_blocking=True)
        if self._step_count <= WARMUP_STEP_COUNT:
            return self._run_warmup_step()
        if self._step_count == WARMUP_STEP_COUNT + 1:
            # The loader's thread pins memory meanwhile, which the default mode rejects.
            capture = torch.cuda.graph(self._graph, None, self._stream, "thread_local")
            with self._use_device_rates(), capture:
                self._loss = self._run_step()
        for rate, group in zip(self._rates, self.optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        self._graph.replay()
        return self._loss.clone()

    def _run_step(self) -> torch.Tensor:
        loss = self.compute_loss(*self._inputs)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def _run_warmup_step(self) -> torch.Tensor:
        """On the capture's stream, as torch requires."""
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self._stream):
            loss = self._run_step()
        torch.cuda.synchronize(self.device)
        return loss.clone()

    @contextmanager
    def _use_device_rates(self) -> Iterator[None]:
        """Only during the capture, so that a checkpoint still resumes on any device."""
        groups = self.optimizer.param_groups
        settings = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
        for state in self.optimizer.state.values():
            state["step"] = state["step"].to(self.device)
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        yield
        for group, original in zip(groups, settings, strict=True):
            group.update(original)
