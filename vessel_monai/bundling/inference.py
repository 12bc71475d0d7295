"""The parts of `inference.json` and `evaluate.json` that MONAI does not have."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import SupervisedEvaluator

from vessel_monai.bundling.configs import TRAIN
from vessel_monai.bundling.workflow import (
    find_overrides,
    get_running_workflow,
    is_command_line,
    parse_path,
)
from vessel_monai.core.errors import NotAnImageError, VesselError
from vessel_monai.core.outputs import OutputSpec, parse_outputs, slice_channels
from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.evaluation.scoring import score_dataset
from vessel_monai.evaluation.sources import ModelMasks
from vessel_monai.inference.bundle import INFERENCE, WEIGHTS, Bundle
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.torch_predictor import TorchPredictor
from vessel_monai.inference.weights import load_weights
from vessel_monai.io.discovery import check_inputs, find_inputs
from vessel_monai.io.image import Frame, LoadedImage
from vessel_monai.io.output_files import OutputFiles, generate_output_names, get_frame_path
from vessel_monai.io.png import encode_image, encode_mask
from vessel_monai.io.reader import open_image
from vessel_monai.pipeline.routing import Choice, Segmenter
from vessel_monai.transforms.layout import to_planes

# Overrides that leave the masks as the bundle's ONNX export gives them.
LOCATION_SETTINGS = {"bundle_root", "dataset_dir", "device", "output_dir"}
# Each thread holds one decoded image.
MAX_THREAD_COUNT = 8

logger = logging.getLogger(__name__)


def list_images(dataset_dir: str | None, output_dir: str) -> list[dict[str, Any]]:
    """As `pictures_in`, but empty without `dataset_dir`, so that `check_properties` passes."""
    return [] if dataset_dir is None else pictures_in(dataset_dir, output_dir)


def pictures_in(dataset_dir: str | None, output_dir: str) -> list[dict[str, Any]]:
    """An item for each image and frame in a file, directory or list, with its mask's path."""
    if dataset_dir is None:
        raise VesselError("name the images with --dataset_dir")
    input_path, output_directory = parse_path(dataset_dir), parse_path(output_dir).resolve()
    check_inputs([str(input_path)])
    reads_outputs = input_path.resolve().is_relative_to(output_directory)
    items, used_names = [], set()
    for entry in find_inputs([str(input_path)]):
        if entry.path.resolve().is_relative_to(output_directory) and not reads_outputs:
            continue
        try:
            with open_image(entry.path) as file:
                frame_count = file.frames
        except NotAnImageError as error:
            logger.info("Skipped %s: %s", entry.shown, error)
            continue
        except VesselError as error:
            raise VesselError(f"{entry.shown}: {error}") from error
        names = generate_output_names(entry.relative)
        name = next(name for name in names if name.casefold() not in used_names)
        used_names.add(name.casefold())
        for frame in range(frame_count) if frame_count > 1 else [None]:
            image = str(entry.path) if frame is None else Frame(entry.path, frame)
            mask_path = get_frame_path(str(output_directory), name, frame)
            items.append({"image": image, "mask": mask_path})
    if not items:
        raise VesselError(f"no image was found in {dataset_dir}")
    return items


def run_inference(evaluator: SupervisedEvaluator, bundle_root: str) -> None:
    """Run `evaluator`, or on a CPU the bundle's ONNX export, which takes half the time."""
    items = evaluator.data_loader.dataset.data  # type: ignore[union-attr]
    if not items:
        raise VesselError("name the images with --dataset_dir")
    bundle = Bundle(Path(bundle_root))
    is_on_cpu = evaluator.state.device.type == "cpu"
    if is_on_cpu and _is_unmodified(bundle) and ExportRecord.read(bundle):
        _run_onnx_export(bundle, items)
        return
    read_source = _build_source_reader(Segmenter([bundle], "cpu", 1))
    for item in items:
        if (image := read_source(item["image"])).inverted:
            item["image"] = image
    evaluator.run()


class WeightsLoader:
    """Like MONAI's `CheckpointLoader`, with the checks and errors of `load_weights`."""

    def __init__(self, bundle_root: str) -> None:
        self.path = Path(bundle_root) / WEIGHTS

    def attach(self, engine: SupervisedEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, lambda: load_weights(engine.network, self.path))


class MaskSaver:
    """Writes each segmentation among `outputs` as PNG files. It overwrites no other file."""

    def __init__(self, outputs: Sequence[Mapping[str, Any]] | None = None) -> None:
        self.specs = parse_outputs(outputs) if outputs else (OutputSpec.from_target("vessels"),)

    def attach(self, engine: SupervisedEvaluator) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: SupervisedEvaluator) -> None:
        for item, output in zip(engine.state.batch, engine.state.output, strict=True):
            planes = to_planes(output["pred"]) > 0
            masks = {
                spec: planes[channels]
                for spec, channels in slice_channels(self.specs)
                if spec.is_segmentation
            }
            _write_masks(Path(item["mask"]), masks)


def evaluate(
    bundle_root: str,
    device: str | torch.device,
    manifest: str | list[str] | None,
    dataset_dir: str | None,
    split: str,
    scores_file: str | None,
) -> None:
    """Print the scores of the bundle's weights on a set; by default on each one it trains on."""
    bundle = Bundle.find(Path(bundle_root))
    source = ModelMasks(TorchPredictor(bundle, device))
    names = manifest or bundle.read_json(TRAIN)["manifest"]
    names = [names] if isinstance(names, str) else names
    if scores_file and len(names) > 1:
        raise VesselError("--scores_file needs one --manifest")
    for name in names:
        report = score_dataset(LabelledDataset(name, dataset_dir), source, split)
        print(report, end="\n\n")
        if scores_file:
            report.write(Path(scores_file))


def _is_unmodified(bundle: Bundle) -> bool:
    """A program that hosts the workflow may have changed the evaluator, unknown to the config."""
    overrides = find_overrides(get_running_workflow(), bundle.root / INFERENCE)
    return is_command_line() and overrides.keys() <= LOCATION_SETTINGS


def _build_source_reader(segmenter: Segmenter) -> Callable[[str | Frame], LoadedImage]:
    """A reader that corrects the polarity as `segment` does, deciding once for each file."""
    choices: dict[Path, Choice] = {}

    def read_source(source: str | Frame) -> LoadedImage:
        path, frame = source if isinstance(source, Frame) else (Path(source), 0)
        try:
            with open_image(path) as file:
                image = segmenter.read(file, frame)
                if file.frames == 1:
                    return segmenter.choose([image], file).prepare(image)
                if path not in choices:
                    choices[path] = segmenter.choose_for_file(file)
                return choices[path].prepare(image)
        except VesselError as error:
            error.add_note(f"in {source}")
            raise

    return read_source


def _run_onnx_export(bundle: Bundle, items: list[dict[str, Any]]) -> None:
    core_count = count_usable_cores()
    thread_count = min(core_count, len(items), MAX_THREAD_COUNT)
    segmenter = Segmenter([bundle], "cpu", core_count if thread_count == 1 else 1)
    predictor, read_source = segmenter.predictor(bundle), _build_source_reader(segmenter)

    def segment_item(item: dict[str, Any]) -> None:
        predictions = predictor([read_source(item["image"])])[0].outputs.values()
        masks = {p.spec: p.masks for p in predictions if p.spec.is_segmentation}
        _write_masks(Path(item["mask"]), masks)

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(segment_item, items))


def _write_masks(path: Path, masks: Mapping[OutputSpec, np.ndarray]) -> None:
    if not masks:
        raise VesselError("this bundle has no segmentation output, so there is no mask to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    for suffix, content in _encode_masks(masks):
        name = OutputFiles(path.parent, path.parent).write(path.name, f"{suffix}.png", content)
        logger.info("Wrote %s", path.parent / name)


def _encode_masks(masks: Mapping[OutputSpec, np.ndarray]) -> Iterator[tuple[str, bytes]]:
    """Each file's name suffix and PNG: a class map for softmax, else 0 and 255 for each label."""
    for index, (spec, planes) in enumerate(masks.items()):
        suffix = f".{spec.name}" if index else ""
        if spec.activation == "softmax":
            yield suffix, encode_image(planes.argmax(axis=0).astype(np.uint8))
        elif spec.channels == 1:
            yield suffix, encode_mask(planes[0])
        else:
            for label, plane in zip(spec.labels, planes, strict=True):
                file_label = re.sub(r"\W", "_", label)
                yield f".{spec.name}.{file_label}", encode_mask(plane)
