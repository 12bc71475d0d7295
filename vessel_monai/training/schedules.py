"""Learning rate schedules, as torch's `LambdaLR` of the step alone.

`CosineAnnealingLR` and `SequentialLR` compute each rate from the previous one, so they could not
resume from a checkpoint that holds no scheduler state, as those of format 1 do.
"""

import math
from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

WARMUP_FRACTION = 0.01
DECAY_FRACTION = 0.7


def constant(step: int, step_count: int) -> float:
    return 1.0


def cosine(step: int, step_count: int) -> float:
    return (1 + math.cos(math.pi * step / step_count)) / 2


def trapezoid(step: int, step_count: int) -> float:
    warmup = (step + 1) / (WARMUP_FRACTION * step_count)
    return min(warmup, 1, (1 - step / step_count) / DECAY_FRACTION)


# By the setting's value: the learning rate's factor at a step, counted from 0.
SCHEDULES: dict[str, Callable[[int, int], float]] = {
    schedule.__name__: schedule for schedule in (constant, cosine, trapezoid)
}


def build_scheduler(
    name: str, optimizer: Optimizer, base_rates: list[float], first_step: int, step_count: int
) -> LambdaLR:
    for group, rate in zip(optimizer.param_groups, base_rates, strict=True):
        group["initial_lr"] = rate
    return LambdaLR(optimizer, lambda step: SCHEDULES[name](step, step_count), first_step - 1)
