"""The sources of the predictions to score: a model, or files."""

import csv
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from vessel_monai.core.errors import VesselError
from vessel_monai.core.output_names import name_outputs
from vessel_monai.core.outputs import OutputSpec
from vessel_monai.datasets.annotations import LabelFiles, split_classes
from vessel_monai.datasets.labelled_set import LabelledDataset, Sample
from vessel_monai.datasets.manifest import SPLITS
from vessel_monai.evaluation.accumulator import (
    FOREGROUND,
    Estimate,
    Estimates,
    get_foreground_labels,
    list_estimates,
)
from vessel_monai.evaluation.matching import match_samples
from vessel_monai.inference.bundle import BUNDLE_OF_TARGET, Bundle, list_shipped_bundles
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.io.labels import Label, decode_label
from vessel_monai.io.names import has_image_suffix
from vessel_monai.io.reader import open_image
from vessel_monai.pipeline.routing import Segmenter

DEFAULT_THRESHOLD = 0.5


class PredictionSource(Protocol):
    title: str

    def prepare(self, dataset: LabelledDataset, samples: Sequence[Sample]) -> None:
        """Raise if the source has nothing for these samples."""

    def predict(self, sample: Sample, shape: tuple[int, int]) -> Mapping[str, Estimates]:
        """By the name of the data set's output."""

    def describe_threshold(self) -> str:
        """The threshold that was applied, once every sample is predicted."""


class ModelMasks:
    """`threshold` overrides those of the model's outputs."""

    def __init__(self, predictor: Predictor, threshold: float | None = None) -> None:
        self.predictor = predictor
        self.title = predictor.bundle.title
        self.threshold = threshold
        self._segmenter = Segmenter([predictor.bundle], "cpu", 1)
        self._pairs: list[tuple[OutputSpec, OutputSpec]] = []
        self._thresholds: dict[str, float] = {}
        self._lock = threading.Lock()

    def prepare(self, dataset: LabelledDataset, samples: Sequence[Sample]) -> None:
        self._pairs = pair_outputs(self.predictor.bundle.outputs, dataset.outputs)
        if not self._pairs:
            expected, found = (
                ", ".join(spec.name for spec in specs)
                for specs in (self.predictor.bundle.outputs, dataset.outputs)
            )
            raise VesselError(f"the labels of {dataset.manifest.name} show {found}, not {expected}")
        if self.threshold is not None and all(o.activation == "softmax" for o, _ in self._pairs):
            raise VesselError("--threshold does not apply to a softmax output")

    def predict(self, sample: Sample, shape: tuple[int, int]) -> Mapping[str, Estimates]:
        try:
            with open_image(sample.image) as file:
                image = file.read(0, self.predictor.grey, self.predictor.min_side)
                image = self._segmenter.choose([image], file).prepare(image)
        except VesselError as error:
            raise VesselError(f"{sample.image}: {error}") from error
        with self._lock:
            (segmentation,) = self.predictor([image])
        estimates = {}
        for own, spec in self._pairs:
            prediction = segmentation.outputs[own.name]
            estimates[spec.name] = list_estimates(prediction, spec, self.threshold)
            if own.activation != "softmax":
                self._thresholds[own.name] = prediction.spec.threshold
        return estimates

    def describe_threshold(self) -> str:
        if self.threshold is not None:
            return str(self.threshold)
        if len(set(self._thresholds.values())) > 1:
            return ", ".join(f"{name} {value}" for name, value in self._thresholds.items())
        return str(next(iter(self._thresholds.values()), "none (the likeliest class)"))


def choose_default_bundle(dataset: LabelledDataset) -> Bundle:
    """The shipped model for the set's first output, or else the default for its modality."""
    name, modality = dataset.outputs[0].name, dataset.manifest.kind
    default = Bundle.find(BUNDLE_OF_TARGET.get(name, modality))
    candidates = [default, *(b for b in list_shipped_bundles() if b.modality == modality)]
    return next((b for b in candidates if any(s.name == name for s in b.outputs)), default)


def pair_outputs(
    model_specs: Sequence[OutputSpec], dataset_specs: Sequence[OutputSpec]
) -> list[tuple[OutputSpec, OutputSpec]]:
    """Outputs of equal names or, without any, `vessels` and the union of a set's classes."""
    by_name = {spec.name: spec for spec in model_specs}
    pairs = [(by_name[spec.name], spec) for spec in dataset_specs if spec.name in by_name]
    first = dataset_specs[0]
    has_classes = first.is_segmentation and len(get_foreground_labels(first)) > 1
    if not pairs and has_classes and "vessels" in by_name:
        return [(by_name["vessels"], first)]
    return pairs


class DirectoryMasks:
    """An output directory of `segment`, or files named like their images.

    Each sample has cells, as in `results.csv`; a plain file is the one cell `mask`.
    """

    def __init__(self, directory: Path, threshold: float | None = None) -> None:
        if not directory.is_dir():
            raise VesselError(f"there is no directory {directory}")
        self.title = f"masks in {directory}"
        self.directory = directory
        self.threshold = threshold
        self._is_output_directory = all(
            (directory / name).is_file() for name in ("results.csv", "run.json")
        )
        self._specs: tuple[OutputSpec, ...] = ()
        self._cells: dict[str, dict[str, str]] = {}
        self._has_thresholded = False

    def prepare(self, dataset: LabelledDataset, samples: Sequence[Sample]) -> None:
        others: list[Sample] = []
        for split in set(SPLITS) - {sample.split for sample in samples}:
            with suppress(VesselError):  # The user may have only the scored split.
                others += dataset.samples([split])
        self._specs = dataset.outputs
        self._cells = match_samples(self._list_entries(), samples, others)

    def predict(self, sample: Sample, shape: tuple[int, int]) -> Mapping[str, Estimates]:
        cells, result = self._cells[sample.name], {}
        for spec, names in zip(self._specs, name_outputs(self._specs), strict=True):
            if spec.name not in sample.annotations:
                continue
            estimates: dict[str, Callable[[], Estimate]] = {}
            for label, name in zip(spec.labels, names.channels, strict=True):
                if spec.activation == "score" and cells.get(name):
                    estimates[label] = partial(self._parse_score, cells[name])
                elif spec.activation == "heatmap" and f"{name}_x_px" in cells:
                    x, y = cells[f"{name}_x_px"], cells[f"{name}_y_px"]
                    estimates[label] = partial(Estimate, (float(x), float(y)) if x else None)
                elif spec.activation == "sigmoid" and cells.get(f"{name}_mask"):
                    estimates[label] = partial(self._read_mask, cells, f"{name}_", shape)
            if spec.is_segmentation and not estimates:
                estimates = self._read_segmentation(sample, spec, names.output, shape)
            result[spec.name] = estimates
        if not any(result.values()):
            raise VesselError(f"{self.directory} has no {', '.join(result)} for {sample.name}")
        return result

    def describe_threshold(self) -> str:
        if self._has_thresholded:
            return str(self._cutoff)
        if self.threshold is not None:
            raise VesselError(
                f"--threshold needs probability maps, but {self.directory} has only masks; "
                "`segment --probability` writes them"
            )
        return "none (masks as saved)"

    @property
    def _cutoff(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    def _list_entries(self) -> list[tuple[str, dict[str, str]]]:
        if self._is_output_directory:
            with (self.directory / "results.csv").open(encoding="utf-8-sig", newline="") as table:
                rows = csv.DictReader(table)
                return [(row["input"], row) for row in rows if row.get("status") == "ok"]
        root = self.directory
        masks, probabilities = root / "masks", root / "probabilities"
        if masks.is_dir() and probabilities.is_dir():
            root = masks if self.threshold is None else probabilities
        return [
            (path.relative_to(root).as_posix(), {"mask": str(path.relative_to(self.directory))})
            for path in sorted(root.rglob("*"))
            if has_image_suffix(path.name)
        ]

    def _parse_score(self, cell: str) -> Estimate:
        self._has_thresholded = True
        score = np.array([float(cell)], np.float32)
        return Estimate(score >= self._cutoff, score)

    def _read_segmentation(
        self, sample: Sample, spec: OutputSpec, name: str, shape: tuple[int, int]
    ) -> dict[str, Callable[[], Estimate]]:
        """An output from one file. A binary mask stands for the union of several classes."""
        cells, labels = self._cells[sample.name], get_foreground_labels(spec)
        column = "av_mask" if spec.name == "arteries" else f"{name}_mask"
        if not cells.get(column):
            column = "mask"
            if spec is not self._specs[0] or not cells.get(column):
                return {}
        prefix = column.removesuffix("mask")
        if len(labels) == 1:
            return {labels[0]: partial(self._read_mask, cells, prefix, shape, spec.name)}
        path = self.directory / cells[column]
        label = _decode_file(path, shape)
        estimates = {FOREGROUND: partial(self._read_mask, cells, prefix, shape)}
        if label.probability is not None:
            return {**estimates}
        annotation = sample.annotations[spec.name]
        encodings = [LabelFiles(())]  # Classes numbered from 1, as `segment` writes them.
        if isinstance(annotation, LabelFiles) and not self._is_output_directory:
            encodings.insert(0, annotation)
        errors = []
        for encoding in encodings:
            try:
                layers = split_classes(label, encoding, range(len(labels)))
            except VesselError as error:
                errors.append(error)
                continue
            by_label = {
                class_name: partial(_merge_layers, layers, index)
                for index, class_name in enumerate(labels)
            }
            return {**by_label, **estimates}
        if label.encoding == "classes":
            raise VesselError(f"{path}: {errors[0]}")
        return {**estimates}

    def _read_mask(
        self, cells: Mapping[str, str], prefix: str, shape: tuple[int, int], output: str = ""
    ) -> Estimate:
        path = self.directory / cells[f"{prefix}mask"]
        label = _decode_file(path, shape)
        mask, probability = label.foreground, label.probability
        if output == "arteries" and label.pixels.ndim == 3:
            mask = label.split_artery_vein()[0]
        if cell := cells.get(f"{prefix}probability"):
            pixels = _decode_file(self.directory / cell, shape).pixels
            probability = pixels / np.float32(np.iinfo(pixels.dtype).max)
        is_map = label.encoding in ("probability", "photograph")
        if probability is not None and (is_map or self.threshold is not None):
            self._has_thresholded = True
            return Estimate(probability >= self._cutoff, probability)
        if label.is_inverted and not mask.all() and mask[[0, 0, -1, -1], [0, -1, 0, -1]].all():
            raise VesselError(f"{path} is inverted: expected white vessels on black")
        return Estimate(mask, probability)


def _merge_layers(layers: Sequence[tuple[int, np.ndarray]], channel: int) -> Estimate:
    return Estimate(np.any([mask for index, mask in layers if index == channel], axis=0))


def _decode_file(path: Path, shape: tuple[int, int]) -> Label:
    try:
        label = decode_label(path)
        # An uncertain model's map has a photograph's midtones, but a darker background.
        if label.encoding == "photograph" and (
            label.probability is None or (label.pixels.dtype == np.uint8 and label.is_inverted)
        ):
            label.require_mask()
    except VesselError as error:
        raise VesselError(f"{path}: {error}") from error
    rows, columns = label.foreground.shape
    if (rows, columns) != shape:
        raise VesselError(
            f"{path} has {columns} x {rows} pixels, its image {shape[1]} x {shape[0]}"
        )
    return label
