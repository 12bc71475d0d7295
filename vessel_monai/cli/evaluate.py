"""`vessel-monai evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vessel_monai.cli.options import DataDir, Device, Manifest, Model
from vessel_monai.core.errors import VesselError


def evaluate(
    manifest: Manifest,
    data_dir: DataDir = None,
    model: Model = None,
    masks: Annotated[Path | None, Option(help="Score these masks instead of a model.")] = None,
    split: Literal["train", "validation", "test"] = "test",
    observer: Annotated[int, Option(min=1, help="Whose labels, from 1.")] = 1,
    threshold: Annotated[float | None, Option(min=0, max=1, help="Default: the model's.")] = None,
    region: Annotated[Literal["whole", "fov"], Option(help="fov: the field of view.")] = "whole",
    out: Annotated[Path | None, Option("--out", "-o", help="Also write a new CSV file.")] = None,
    device: Device = "auto",
) -> None:
    """Score a model, or masks made elsewhere, against a labelled set."""
    from vessel_monai.datasets.labelled_set import LabelledDataset
    from vessel_monai.evaluation.scoring import score_dataset
    from vessel_monai.evaluation.sources import (
        DirectoryMasks,
        ModelMasks,
        PredictionSource,
        choose_default_bundle,
    )
    from vessel_monai.inference.bundle import Bundle
    from vessel_monai.inference.devices import count_usable_cores, resolve_device
    from vessel_monai.inference.predictors import load_predictor

    if model and masks:
        raise VesselError("give either --model or --masks")
    if out and out.exists():
        raise VesselError(f"{out} exists already")
    dataset = LabelledDataset(manifest, data_dir)
    source: PredictionSource
    if masks:
        source = DirectoryMasks(masks, threshold)
    else:
        bundle = Bundle.find(model) if model else choose_default_bundle(dataset)
        predictor = load_predictor(
            bundle, resolve_device(device, [bundle], 1), count_usable_cores()
        )
        source = ModelMasks(predictor, threshold)
    report = score_dataset(dataset, source, split, observer, inside_field_of_view=region == "fov")
    print(report)
    if out:
        report.write(out)
