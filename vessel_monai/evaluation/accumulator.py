"""Scores for each label of each output, accumulated over images."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import UNLABELLED, OutputSpec, merge_foreground
from vessel_monai.datasets.annotations import Annotation, read_annotation
from vessel_monai.evaluation.metrics import Counts, count_matches
from vessel_monai.imaging.activations import locate_peak
from vessel_monai.inference.prediction import Prediction
from vessel_monai.inference.segmentation import Segmentation

# The label of the union of an output's classes.
FOREGROUND = "(foreground)"
DISTANCE = "distance_px"


class Key(NamedTuple):
    output: str
    label: str


class Estimate(NamedTuple):
    """What a model or a file says of one label.

    Attributes:
        value: a bool mask, a score's decision as a bool array of one element, or a point's (x, y).
        probability: of the same shape as a mask or a decision.
    """

    value: np.ndarray | tuple[float, float] | None
    probability: np.ndarray | None = None


# Estimates are made one at a time, since 25 classes of a large image take gigabytes.
type Estimates = Mapping[str, Callable[[], Estimate]]


@dataclass(frozen=True)
class Tally:
    """The counts of one label, which add up over images. A point counts as present or absent.

    Attributes:
        unranked: the part of `counts.confusion` that came without probabilities.
        distances: from each found point to its annotation; None for masks and scores.
    """

    counts: Counts
    unranked: np.ndarray
    distances: tuple[float, ...] | None = None
    image_count: int = 1

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.counts + other.counts,
            self.unranked + other.unranked,
            None if self.distances is None else self.distances + (other.distances or ()),
            self.image_count + other.image_count,
        )

    def compute_scores(self) -> dict[str, float]:
        counts = self.counts
        if self.unranked.any() and counts.ranks.any():
            # Among probability maps, a file of two values holds the probabilities 0 and 1.
            counts = replace(counts, ranks=counts.ranks.copy())
            counts.ranks[:, [0, -1]] += self.unranked
        if self.distances is None:
            return counts.scores()
        mean = float(np.mean(self.distances)) if self.distances else math.nan
        return counts.scores() | {DISTANCE: mean}


class ScoreAccumulator:
    """Pools the tallies of many images."""

    def __init__(self) -> None:
        self.tallies: dict[Key, Tally] = {}

    def add_tally(self, key: Key, tally: Tally) -> None:
        self.tallies[key] = self.tallies[key] + tally if key in self.tallies else tally

    def add_segmentation(
        self,
        segmentation: Segmentation,
        annotations: Mapping[str, Annotation],
        specs: Sequence[OutputSpec],
        shape: Sequence[int],
    ) -> None:
        """Compare each output that both have, without clDice and boundaries, which are slow.

        `specs` are the data set's outputs, and `shape` is the image's (rows, columns). An output
        of several classes gets no pixel AUC.
        """
        for spec in specs:
            if spec.name in annotations and spec.name in segmentation.outputs:
                with_auc = spec.channels == 1 or not spec.is_segmentation
                estimates = list_estimates(segmentation.outputs[spec.name], spec, None, with_auc)
                expected = read_annotation(annotations[spec.name], spec, shape)
                for key, tally in compare_output(spec, estimates, expected, shapes=False):
                    self.add_tally(key, tally)

    def compute_scores(self) -> dict[Key, dict[str, float]]:
        return {key: tally.compute_scores() for key, tally in self.tallies.items()}

    def compute_output_scores(self) -> dict[str, dict[str, float]]:
        """By output, each metric's mean over the labels for which it is defined."""
        values: dict[str, dict[str, list[float]]] = {}
        for key, scores in self.compute_scores().items():
            for metric, value in scores.items():
                if key.label != FOREGROUND and not math.isnan(value):
                    values.setdefault(key.output, {}).setdefault(metric, []).append(value)
        return {
            output: {metric: float(np.mean(found)) for metric, found in metrics.items()}
            for output, metrics in values.items()
        }


def get_foreground_labels(spec: OutputSpec) -> tuple[str, ...]:
    return spec.labels[spec.activation == "softmax" :]


def list_estimates(
    prediction: Prediction, spec: OutputSpec, threshold: float | None = None, with_auc: bool = True
) -> Estimates:
    """A model's output under the labels of the data set's `spec`. `threshold` overrides its own."""
    own = prediction.spec
    cutoff = own.threshold if threshold is None else threshold
    labels, own_labels = get_foreground_labels(spec), get_foreground_labels(own)
    is_compatible = own.activation == spec.activation or own.is_segmentation & spec.is_segmentation
    if len(labels) == len(own_labels) == 1:
        labels_by_own = {own_labels[0]: labels[0]}
    else:
        labels_by_own = {label: label for label in own_labels if label in labels}
    if not is_compatible or not (labels_by_own or (spec.is_segmentation and len(own_labels) == 1)):
        raise VesselError(
            f"the model's output {own.name} is {own.activation} of {', '.join(own_labels)}, "
            f"but the set's is {spec.activation} of {', '.join(labels)}"
        )

    def estimate_channel(channel: int) -> Estimate:
        if own.activation == "score":
            score = np.array([prediction.scores[own.labels[channel]]], np.float32)
            return Estimate(score >= cutoff, score)
        if own.activation == "heatmap":
            point = prediction.points[own.labels[channel]]
            if cutoff != own.threshold:
                point = locate_peak(prediction.probabilities[channel], cutoff)
            return Estimate(point)
        probability = prediction.probabilities[channel] if with_auc else None
        if own.activation == "softmax":
            return Estimate(prediction.class_map == channel, probability)
        if cutoff != own.threshold:
            return Estimate(prediction.probabilities[channel] >= cutoff, probability)
        return Estimate(prediction.masks[channel], probability)

    def estimate_foreground() -> Estimate:
        probability = merge_foreground(prediction.probabilities, own) if with_auc else None
        if own.activation == "sigmoid" and cutoff != own.threshold:
            return Estimate(prediction.probabilities.max(axis=0) >= cutoff, probability)
        return Estimate(prediction.foreground_mask, probability)

    estimates: dict[str, Callable[[], Estimate]] = {
        label: partial(estimate_channel, own.labels.index(own_label))
        for own_label, label in labels_by_own.items()
    }
    if spec.is_segmentation and len(labels) > 1:
        estimates[FOREGROUND] = estimate_foreground
    return estimates


def compare_output(
    spec: OutputSpec,
    estimates: Estimates,
    expected: np.ndarray,
    region: np.ndarray | None = None,
    shapes: bool = True,
) -> Iterator[tuple[Key, Tally]]:
    """Compare with the result of `read_annotation`. Unlabelled pixels are left out."""
    if spec.activation == "softmax" and (expected == UNLABELLED).any():
        region = (expected != UNLABELLED) & (True if region is None else region)
    for label, make_estimate in estimates.items():
        value, probability = make_estimate()
        truth = _select_label(expected, spec, label)
        distances = None
        if spec.activation == "heatmap":
            is_present = not np.isnan(truth).any()
            distances = (math.dist(value, truth),) if value is not None and is_present else ()
            value, truth = np.array([value is not None]), np.array([is_present])
        mask = np.asarray(value)
        if spec.is_segmentation:
            has_shapes = shapes and bool(mask.any() or truth.any())
            counts = count_matches(mask, truth, probability, region, has_shapes)
        else:
            counts = count_matches(mask, truth, probability, shapes=False)
        unranked = counts.confusion * (probability is None)
        if probability is None:  # Adding 4 MB of zeros would take most of the time.
            counts = replace(counts, ranks=np.zeros((2, 1), np.int64))
        yield Key(spec.name, label), Tally(counts, unranked, distances)


def _select_label(expected: np.ndarray, spec: OutputSpec, label: str) -> np.ndarray:
    if label == FOREGROUND:
        return np.asarray(expected > 0 if spec.activation == "softmax" else expected.any(axis=0))
    channel = spec.labels.index(label)
    if spec.activation == "softmax":
        return np.asarray(expected == channel)
    return expected[[channel]] >= 0.5 if spec.activation == "score" else expected[channel]
