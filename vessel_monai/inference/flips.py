"""Predictions averaged over flipped copies of an image."""

from collections.abc import Sequence

import numpy as np

from vessel_monai.inference.segmentation import Predictor

# Averaging over these makes the result independent of mirroring and of half turns.
FLIP_AXES = ((), (0,), (1,), (0, 1))
MIRROR_AXES = ((), (1,))
HALF_TURN_AXES = ((), (0, 1))


def predict_with_flips(
    predictor: Predictor, pixels: np.ndarray, flip_axes: Sequence[tuple[int, ...]] = FLIP_AXES
) -> dict[str, np.ndarray]:
    """By output, the mean probability of its first channel over `flip_axes`."""
    results = predictor([np.flip(pixels, axes) for axes in flip_axes])
    return {
        name: np.mean(
            [
                np.flip(result.outputs[name].probabilities[0], axes)
                for result, axes in zip(results, flip_axes, strict=True)
            ],
            axis=0,
        )
        for name in results[0].outputs
    }
