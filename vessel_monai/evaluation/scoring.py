"""A model, or a directory of masks, against a labelled set."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np

from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.annotations import read_annotation
from vessel_monai.datasets.labelled_set import LabelledDataset, Sample, read_shape
from vessel_monai.evaluation.accumulator import (
    DISTANCE,
    FOREGROUND,
    Key,
    ScoreAccumulator,
    Tally,
    compare_output,
)
from vessel_monai.evaluation.metrics import BOUNDARY_TOLERANCE_PX, METRICS
from vessel_monai.evaluation.sources import PredictionSource
from vessel_monai.imaging.field_of_view import compute_field_of_view_mask
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.io.atomic import replace_atomically
from vessel_monai.io.labels import read_label
from vessel_monai.io.reader import read_image
from vessel_monai.io.tables import write_table

POOLED = "pooled"
MAX_THREAD_COUNT = 4


@dataclass(frozen=True)
class Report:
    """`scores` has each image's by its name, and last those of all images pooled."""

    protocol: dict[str, str]
    scores: dict[str, dict[Key, dict[str, float]]]

    @property
    def columns(self) -> list[str]:
        """`output` and `label` appear unless one label alone is scored."""
        pooled = self.scores[POOLED]
        has_labels = len(pooled) > 1 or any(key.label == FOREGROUND for key in pooled)
        has_points = any(DISTANCE in scores for scores in pooled.values())
        return ["image", *Key._fields * has_labels, *METRICS, *[DISTANCE] * has_points]

    def iterate_rows(self) -> Iterator[dict[str, str]]:
        for name, by_key in self.scores.items():
            for key, scores in by_key.items():
                cells = {
                    m: "" if math.isnan(value) else f"{value:.4f}" for m, value in scores.items()
                }
                yield {"image": name, **key._asdict(), **cells}

    def __str__(self) -> str:
        columns = self.columns
        rows = [dict(zip(columns, columns, strict=True)), *self.iterate_rows()]
        names = columns[: columns.index(METRICS[0])]
        widths = {name: max(len(row[name]) for row in rows) for name in names}
        table = [
            "  ".join(row[name].ljust(width) for name, width in widths.items())
            + "".join(f"{row.get(metric) or '-':>13}" for metric in columns[len(names) :])
            for row in rows
        ]
        return "\n".join([*(f"{k}: {value}" for k, value in self.protocol.items()), "", *table])

    def write(self, path: Path) -> None:
        rows = (row | self.protocol for row in self.iterate_rows())
        with replace_atomically(path) as partial:
            write_table(partial, [*self.columns, *self.protocol], rows)


def score_dataset(
    dataset: LabelledDataset,
    source: PredictionSource,
    split: str = "test",
    observer: int = 1,
    inside_field_of_view: bool = False,
) -> Report:
    manifest = dataset.manifest
    samples = _select_samples(dataset, split, observer, inside_field_of_view)
    source.prepare(dataset, samples)
    dataset.require(samples)

    def compare_sample(sample: Sample) -> dict[Key, Tally]:
        shape = read_shape(sample.image)
        estimates = source.predict(sample, shape)
        region = _read_field_of_view(sample) if inside_field_of_view else None
        tallies: dict[Key, Tally] = {}
        for spec in dataset.outputs:
            if spec.name in estimates and spec.name in sample.annotations:
                expected = read_annotation(sample.annotations[spec.name], spec, shape)
                tallies |= compare_output(spec, estimates[spec.name], expected, region)
        return tallies

    scores, pooled = {}, ScoreAccumulator()
    thread_count = min(count_usable_cores(), MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count) as pool:
        # In batches, since the tallies of one image with many classes take 100 MB.
        for batch in batched(samples, 2 * thread_count):
            for sample, tallies in zip(batch, pool.map(compare_sample, batch), strict=True):
                scores[sample.name] = {key: t.compute_scores() for key, t in tallies.items()}
                for key, tally in tallies.items():
                    pooled.add_tally(key, tally)
    if not pooled.tallies:
        raise VesselError(f"no image of the {split} split labels an output of {source.title}")
    scores[POOLED] = pooled.compute_scores()
    # Binary masks give the foreground alone, except that an empty one also passes for a class map.
    for key, tally in pooled.tallies.items():
        if tally.image_count < pooled.tallies.get(Key(key.output, FOREGROUND), tally).image_count:
            for by_key in scores.values():
                by_key.pop(key, None)

    region = "whole image"
    if inside_field_of_view:
        are_given = all(sample.field_of_view for sample in samples)
        region = "field of view, " + ("as published" if are_given else "as found in the image")
    observers = manifest.observers
    protocol = {
        "data set": manifest.name,
        "split": f"{split} ({len(samples)} images, each at its own size)",
        "observer": observers[observer - 1] if observer <= len(observers) else str(observer),
        "scored": source.title,
        "threshold": source.describe_threshold(),
        "region": region,
        "boundary tolerance": f"{BOUNDARY_TOLERANCE_PX} pixels",
    }
    return Report(protocol, scores)


def _select_samples(
    dataset: LabelledDataset, split: str, observer: int, inside_field_of_view: bool
) -> list[Sample]:
    """The labelled samples, without the files that this evaluation does not read."""
    name = dataset.manifest.name
    samples = [sample for sample in dataset.samples([split]) if sample.annotations]
    if not samples:
        raise VesselError(f"{name} has no labelled image in the split {split}; see --split")
    if observer > 1 and any(observer > len(sample.labels) for sample in samples):
        raise VesselError(f"the {split} split of {name} has no observer {observer}")
    return [
        replace(
            dataset.select_observer(sample, observer),
            labels=(),
            field_of_view=sample.field_of_view if inside_field_of_view else None,
        )
        for sample in samples
    ]


def _read_field_of_view(sample: Sample) -> np.ndarray:
    if sample.field_of_view:
        return read_label(sample.field_of_view)
    return compute_field_of_view_mask(to_unit_range(read_image(sample.image, grey=True).pixels))
