"""Model-labelled copies of a data set's training and validation parts, for self-training.

python -m vessel_monai.training.model_labels fundus|coronary MODEL MANIFEST DATA_DIR OUT
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import typer

from vessel_monai.core.outputs import OutputSpec
from vessel_monai.datasets.annotations import read_annotation
from vessel_monai.datasets.labelled_set import LabelledDataset, Sample
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.inference.flips import HALF_TURN_AXES, predict_with_flips
from vessel_monai.inference.predictors import load_predictor
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.io.atomic import write_bytes, write_json
from vessel_monai.io.labels import read_label
from vessel_monai.io.png import encode_mask
from vessel_monai.io.reader import read_image
from vessel_monai.morphometry import artery_vein
from vessel_monai.morphometry.graph import VesselGraph

# A class is kept where the model's mean evidence for it, from -1 to 1, reaches this nearby.
MIN_EVIDENCE = 0.4
EVIDENCE_CELLS = 48

app = typer.Typer()


@app.command()
def fundus(model: str, manifest: str, data_dir: Path, out: Path) -> None:
    """Arteries and veins, on the set's own vessel labels or else on the model's vessels."""
    dataset = LabelledDataset(manifest, data_dir)
    write_dataset(dataset, partial(label_photograph, Bundle.find(model)), "arteries", out)


@app.command()
def coronary(model: str, manifest: str, data_dir: Path, out: Path) -> None:
    """Vessels, from labelled segments that omit some."""
    dataset = LabelledDataset(manifest, data_dir)
    label_sample = partial(label_angiogram, Bundle.find(model), dataset.outputs[0])
    write_dataset(dataset, label_sample, "vessels", out)


@cache
def get_predictor(bundle: Bundle) -> Predictor:
    cv2.setNumThreads(1)
    return load_predictor(bundle, "cpu", threads=1)


def label_photograph(bundle: Bundle, sample: Sample) -> bytes:
    pixels = read_image(sample.image).pixels
    probabilities = predict_with_flips(get_predictor(bundle), pixels, HALF_TURN_AXES)
    mask = read_label(sample.labels[0]) if sample.labels else probabilities["vessels"] >= 0.5
    return encode_mask(classify_vessels(mask, probabilities["arteries"]))


def label_angiogram(bundle: Bundle, spec: OutputSpec, sample: Sample) -> bytes:
    predicted = get_predictor(bundle)([sample.image])[0].mask
    classes = read_annotation(sample.annotations[spec.name], spec, predicted.shape)
    return encode_mask(extend_label((classes > 0) & (classes < spec.channels), predicted))


def classify_vessels(mask: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Boolean RGB: red and blue as agreed along the vessel graph, white where that is uncertain."""
    classes = artery_vein.classify_from_probability(VesselGraph.from_mask(mask), mask, probability)
    label = np.dstack([mask] * 3)
    for pixels, sign, colour in ((classes.arteries, 1, (1, 0, 0)), (classes.veins, -1, (0, 0, 1))):
        margin = pixels * (sign * (2 * probability - 1) - MIN_EVIDENCE)
        cells = cv2.resize(margin, (EVIDENCE_CELLS,) * 2, interpolation=cv2.INTER_AREA)
        is_certain = cv2.resize(cv2.blur(cells, (3, 3)), mask.shape[::-1]) > 0
        label[pixels & is_certain & (classes.arteries != classes.veins)] = colour
    return label


def extend_label(label: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """`label` with the predicted pixels connected to it. Separate ones, such as wires, are not."""
    _, regions = cv2.connectedComponents((label | predicted).view(np.uint8))
    return np.isin(regions, np.unique(regions[label]))


def write_dataset(
    dataset: LabelledDataset, label_sample: Callable[[Sample], bytes], target: str, out: Path
) -> None:
    samples = dataset.samples(["train", "validation"])
    cases: list[dict[str, object]] = []
    dataset.require(samples)
    # A forked worker deadlocks in OpenCV, whose threads the check above has started.
    with ProcessPoolExecutor(count_usable_cores(), get_context("spawn")) as pool:
        for sample, content in zip(samples, pool.map(label_sample, samples), strict=True):
            path = out.absolute() / f"labels/{len(cases):05}.png"
            write_bytes(path, content)
            cases.append({"image": str(sample.image), "labels": [str(path)], "split": sample.split})
    source = dataset.manifest
    header = {"name": source.name, "kind": source.kind, "target": target}
    write_json(out / "manifest.json", header | {"observers": ["model"], "cases": cases})


if __name__ == "__main__":
    app()
