"""The derived data sets that the `optic_cup`, `optic_disc` and `fovea` bundles train on.

python -m vessel_monai.training.disc_sets crop|label MANIFEST DATA_DIR
"""

import itertools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from PIL import Image

from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.annotations import read_annotation
from vessel_monai.datasets.labelled_set import LabelledDataset, Sample
from vessel_monai.imaging.activations import locate_peak
from vessel_monai.imaging.field_of_view import compute_field_of_view_mask
from vessel_monai.imaging.intensity import to_bytes, to_unit_range
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.flips import predict_with_flips
from vessel_monai.inference.predictors import load_predictor
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.io.atomic import replace_atomically, write_json
from vessel_monai.io.image import downsample
from vessel_monai.io.reader import read_image
from vessel_monai.morphometry.disc import (
    TYPICAL_RADIUS,
    Disc,
    Point,
    compute_field_diameter,
    rescale_point,
)
from vessel_monai.pipeline.disc_outline import (
    CROP_SIDE,
    DiscOutline,
    SquareCrop,
    outline_disc,
)
from vessel_monai.pipeline.segmenting import COLOUR_MIN_SIDE

# Camera simulation precedes the reduction to the working size, so the copies are larger.
STORED_CROP_SIDE, STORED_MIN_SIDE = 2 * CROP_SIDE, 340
# The least peak of a heatmap that gives a model label.
MIN_PEAK = 0.3
# The fovea's distance from the disc, and from where the eye's other photograph has it; in radii.
FOVEA_DISTANCES, MAX_FOVEA_DISAGREEMENT = (4, 7), 0.8

app = typer.Typer()


class DatasetWriter:
    """Writes `directory`/manifest.json with its images and masks."""

    def __init__(self, source: LabelledDataset, directory: Path) -> None:
        self.directory = directory
        self.header = {"format": 2, "name": directory.name, "terms": source.manifest.terms}
        self.cases: list[dict[str, Any]] = []
        self.activations: dict[str, str] = {}

    def add_case(
        self,
        source: Sample,
        pixels: np.ndarray,
        masks: dict[str, np.ndarray],
        points: dict[str, Point],
    ) -> None:
        """`masks` and `points` are by output name."""
        paths = {name: f"{name}/{len(self.cases):05}.png" for name in ("image", *masks)}
        for name, array in ({"image": to_bytes(to_unit_range(pixels))} | masks).items():
            with replace_atomically(self.directory / paths[name]) as partial:
                Image.fromarray(array).save(partial, "PNG", compress_level=1)
        case = {"image": paths.pop("image"), "split": source.split, "person": source.person}
        self.cases.append(case | {"annotations": paths | {n: {n: xy} for n, xy in points.items()}})
        self.activations |= dict.fromkeys(masks, "sigmoid") | dict.fromkeys(points, "heatmap")

    def add_crop(
        self, source: Sample, pixels: np.ndarray, masks: dict[str, np.ndarray], disc: Disc
    ) -> None:
        crop = SquareCrop.from_disc(disc)
        cropped = {
            name: crop.apply(mask * np.uint8(255), STORED_CROP_SIDE) >= 0.5
            for name, mask in masks.items()
        }
        self.add_case(source, crop.apply(pixels, STORED_CROP_SIDE), cropped, {})

    def write_manifest(self) -> None:
        if not self.cases:
            raise VesselError(f"no image qualifies for {self.directory}")
        outputs = [{"name": n, "labels": [n], "activation": a} for n, a in self.activations.items()]
        content = self.header | {"outputs": outputs, "cases": self.cases}
        write_json(self.directory / "manifest.json", content)


class LabelledPhotograph(NamedTuple):
    """`outline` and `fovea` are on the grid of `pixels`. `peak` is the fovea's probability."""

    source: Sample
    pixels: np.ndarray
    outline: DiscOutline
    fovea: Point | None
    peak: float


@app.command("crop")
def crop_discs(manifest: str, data_dir: Path) -> None:
    """Write DATA_DIR/NAME_crops: the crop around each labelled disc, in all splits."""
    dataset = LabelledDataset(manifest, data_dir)
    dataset.require_target("disc")
    writer = DatasetWriter(dataset, data_dir / f"{dataset.manifest.name}_crops")
    for sample in dataset.samples():
        pixels = read_image(sample.image).pixels
        masks = {
            spec.name: read_annotation(sample.annotations[spec.name], spec, pixels.shape[:2])[0]
            for spec in dataset.outputs
            if spec.name in sample.annotations
        }
        if not (disc := Disc.from_mask(masks["disc"])):
            raise VesselError(f"the disc label of {sample.image} is empty or not round")
        writer.add_crop(sample, pixels, masks, disc)
    writer.write_manifest()


@app.command("label")
def label_landmarks(
    manifest: str,
    data_dir: Path,
    step: int = 1,
    eye: str = ".*",
    min_confidence: float = 0.94,
    fovea_model: str = "fovea",
    cup_model: str = "optic_cup",
) -> None:
    """Write DATA_DIR/NAME_model_fields and _model_crops from every `step`-th training image.

    `fovea_model` locates the fovea and the disc, and `cup_model` outlines the disc and the cup.
    A photograph whose outline is below `min_confidence` is omitted. Consecutive file names in
    which the regular expression `eye` finds the same text show one eye.
    """
    dataset = LabelledDataset(manifest, data_dir)
    predictors = [load_predictor(Bundle.find(name), "cpu", 1) for name in (fovea_model, cup_model)]
    fields, crops = (
        DatasetWriter(dataset, data_dir / f"{dataset.manifest.name}_{suffix}")
        for suffix in ("model_fields", "model_crops")
    )
    samples = dataset.samples(["train"])[::step]
    for _, group in itertools.groupby(samples, lambda s: re.findall(eye, s.image.name)):
        labelled = (_label_photograph(sample, *predictors) for sample in group)
        photographs = [p for p in labelled if p and p.outline.confidence >= min_confidence]
        for photograph in photographs:
            source, pixels, outline, *_ = photograph
            masks = {"disc": outline.disc_mask, "cup": outline.cup_mask}
            masks = {name: outline.restore_mask(m, pixels.shape) for name, m in masks.items()}
            crops.add_crop(source, pixels, masks, outline.disc)
            reduced = read_image(pixels, min_side=STORED_MIN_SIDE)
            points = {
                "disc_centre": outline.disc[:2],
                "fovea": _select_fovea(photograph, photographs),
            }
            fields.add_case(
                source,
                reduced.pixels,
                {"disc": downsample(masks["disc"] * np.uint8(255), reduced.reduction) > 127},
                {n: rescale_point(xy, 1 / reduced.reduction) for n, xy in points.items() if xy},
            )
    fields.write_manifest()
    crops.write_manifest()


def _label_photograph(
    sample: Sample, fovea_predictor: Predictor, cup_predictor: Predictor
) -> LabelledPhotograph | None:
    pixels = read_image(sample.image, min_side=COLOUR_MIN_SIDE).pixels
    reduced = read_image(pixels, min_side=fovea_predictor.min_side)
    heatmaps = predict_with_flips(fovea_predictor, reduced.pixels)
    centre, fovea = (locate_peak(heatmaps[name], MIN_PEAK) for name in ("disc_centre", "fovea"))
    if not centre:
        return None
    diameter = compute_field_diameter(compute_field_of_view_mask(to_unit_range(reduced.pixels)))
    estimate = Disc(*centre, TYPICAL_RADIUS * diameter).rescale(reduced.reduction)
    outline = outline_disc(cup_predictor, pixels, estimate, tolerance=0.06)
    if not outline:
        return None
    if fovea:
        fovea = rescale_point(fovea, reduced.reduction)
        distance = math.dist(fovea, outline.disc[:2]) / outline.disc.radius
        fovea = fovea if FOVEA_DISTANCES[0] <= distance <= FOVEA_DISTANCES[1] else None
    peak = float(heatmaps["fovea"].max()) if fovea else 0
    return LabelledPhotograph(sample, pixels, outline, fovea, peak)


def _select_fovea(own: LabelledPhotograph, same_eye: list[LabelledPhotograph]) -> Point | None:
    """A macula in shadow takes its offset from the disc from the eye's clearest photograph."""
    best = max(same_eye, key=lambda photograph: photograph.peak)
    if not best.fovea:
        return None
    rows, columns = own.pixels.shape[:2]
    offset = np.subtract(best.fovea, best.outline.disc[:2]) * columns / best.pixels.shape[1]
    x, y = (offset + own.outline.disc[:2]).tolist()
    tolerance = MAX_FOVEA_DISAGREEMENT * own.outline.disc.radius
    if own.fovea and math.dist(own.fovea, (x, y)) <= tolerance:
        return own.fovea
    return (x, y) if 0 <= x < columns and 0 <= y < rows else None


if __name__ == "__main__":
    app()
