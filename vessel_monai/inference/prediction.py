"""One output of a network, on the input's upright pixel grid."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from vessel_monai.core.outputs import OutputSpec
from vessel_monai.imaging.activations import locate_peak


class Prediction:
    """Every array is computed on first use: most callers need one of them, and they are large.

    Args:
        network_output: probabilities of (channels, rows, columns) on the network's own grid.
        shape: the input's rows and columns.
        get_probability: one channel's probability on the input's grid.
        get_mask: one channel's mask on the input's grid, for a `sigmoid` output.
    """

    def __init__(
        self,
        spec: OutputSpec,
        network_output: np.ndarray,
        shape: tuple[int, ...],
        get_probability: Callable[[int], np.ndarray],
        get_mask: Callable[[int], np.ndarray],
    ) -> None:
        self.spec = spec
        self.network_output = network_output
        self.shape = shape
        self._get_probability = get_probability
        self._get_mask = get_mask

    @cached_property
    def probabilities(self) -> np.ndarray:
        """float32 of (channels, rows, columns). Outside the network's crop is background."""
        planes = [self._get_probability(channel) for channel in range(self.spec.channels)]
        if self.spec.activation == "softmax":
            planes[0] = np.maximum(1 - sum(planes[1:]), np.float32(0))
        return _stack(planes)

    @cached_property
    def masks(self) -> np.ndarray:
        """bool of (channels, rows, columns)."""
        channels = range(self.spec.channels)
        if self.spec.activation == "softmax":
            return _stack([self.class_map == channel for channel in channels])
        return _stack([self._get_mask(channel) for channel in channels])

    @cached_property
    def class_map(self) -> np.ndarray:
        """uint8 of (rows, columns): the index of the likeliest label of a `softmax` output."""
        highest = self._get_probability(0)
        class_map = np.zeros(highest.shape, np.uint8)
        # One channel at a time, so that many classes on a large image need little memory.
        for channel in range(1, self.spec.channels):
            probability = self._get_probability(channel)
            class_map[probability > highest] = channel
            highest = np.maximum(highest, probability)
        return class_map

    @cached_property
    def foreground_mask(self) -> np.ndarray:
        """bool of (rows, columns): true where any label but the background is."""
        if self.spec.activation == "softmax":
            return np.asarray(self.class_map > 0)
        return np.asarray(self.masks[0] if self.spec.channels == 1 else self.masks.any(axis=0))

    @cached_property
    def points(self) -> dict[str, tuple[float, float] | None]:
        """The (x, y) of each `heatmap` label; None where its peak is below the threshold."""
        return {
            label: locate_peak(self._get_probability(channel), self.spec.threshold)
            for channel, label in enumerate(self.spec.labels)
        }

    @cached_property
    def scores(self) -> dict[str, float]:
        """The probability of each `score` label."""
        return dict(zip(self.spec.labels, self.network_output[:, 0, 0].tolist(), strict=True))


def _stack(planes: list[np.ndarray]) -> np.ndarray:
    return planes[0][None] if len(planes) == 1 else np.stack(planes)
