"""Fine-tuning on the submitted labels, through the bundle's own configs."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.train import TrainTask

from vessel_monai.core.errors import UnsuitableError, VesselError
from vessel_monai.datasets.labelled_set import LabelledDataset, read_shape
from vessel_monai.datasets.manifest import (
    Manifest,
    ManifestCase,
    ManifestOutput,
    Modality,
    Split,
    dump_manifest,
)
from vessel_monai.evaluation.accumulator import ScoreAccumulator
from vessel_monai.inference.bundle import Bundle, find_bundles, generate_run_name
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.io.atomic import write_bytes, write_json
from vessel_monai.io.reader import open_image
from vessel_monai.label_app.datastore import StudiesDatastore
from vessel_monai.label_app.served import ServedModels
from vessel_monai.pipeline.routing import Segmenter
from vessel_monai.pipeline.segmenting import segment_frame

HOLD_OUT_ONE_IN = 5
FINETUNE = "configs/finetune.json"
# The config's setting for each parameter that a request may have.
SETTING_BY_PARAMETER = {
    "max_epochs": "epochs",
    "steps_per_epoch": "steps_per_epoch",
    "learning_rate": "learning_rate",
}


class FineTuning(TrainTask):
    """Always starts from the base bundle, so no compared model is trained on a held-out label."""

    def __init__(self, name: str, served: ServedModels) -> None:
        super().__init__(f"Fine-tune {name} on the submitted labels")
        self.name = name
        self.served = served
        self.studies = served.studies
        self.base = served.base_bundles[name]
        self._configs, settings = ["configs/train.json"], self.base.read_json("configs/train.json")
        if (self.base.root / FINETUNE).is_file():
            self._configs.append(FINETUNE)
            settings |= self.base.read_json(FINETUNE)
        else:
            settings |= {"epochs": 4, "steps_per_epoch": 500}
            settings["learning_rate"] *= 0.3
        self.defaults = {key: settings[setting] for key, setting in SETTING_BY_PARAMETER.items()}

    def config(self) -> dict[str, Any]:
        return self.defaults

    def stats(self) -> dict[str, Any]:
        return self.studies.read_state(f"training-{self.name}")

    def __call__(self, request: dict[str, Any], datastore: StudiesDatastore) -> dict[str, Any]:
        overrides = self._parse_overrides(request)
        run_name = generate_run_name(self.base)
        manifest_path = self.studies.models / "manifests" / f"{run_name}.json"
        cases = self._write_cases(datastore, manifest_path.with_suffix(".labels"))
        write_json(manifest_path, dump_manifest(self._build_manifest(cases)))
        self._run_training(run_name, overrides)
        tuned, dataset = (
            Bundle(self.studies.models / run_name),
            LabelledDataset(manifest_path, None),
        )
        before, after = (
            _compute_f1(bundle, dataset) for bundle in (self.served.get_bundle(self.name), tuned)
        )
        if after >= before:
            self.served.serve_bundle(self.name, tuned)
        held_out_count = sum(case.split == "validation" for case in cases)
        result = {
            "bundle": str(tuned.root),
            "served": after >= before,
            "trained_on": len(cases) - held_out_count,
            "held_out": held_out_count,
            "left_out": len(self.studies.list_labelled()) - len(cases),
            "f1_before": before,
            "f1_after": after,
            # Slicer shows this one.
            "best_metric": max(before, after),
        }
        self.studies.write_state(f"training-{self.name}", result)
        return result

    def _parse_overrides(self, request: dict[str, Any]) -> list[str]:
        """Numbers only: a config would run any text that starts with `$`."""
        overrides = []
        for key, default in self.defaults.items():
            try:
                value = type(default)(request.get(key, default))
            except (TypeError, ValueError):
                value = 0
            if not 0 < value < 1e9:
                raise VesselError(f"{key} must be a number above 0")
            overrides += [f"--{SETTING_BY_PARAMETER[key]}", str(value)]
        return overrides

    def _write_cases(self, datastore: StudiesDatastore, directory: Path) -> list[ManifestCase]:
        """Write each label into `directory` under the classes of each output that it labels."""
        router = Segmenter(find_bundles(None), "cpu", 1)
        served_names = {n for output in self.served.outputs.values() for n in output.label_names}
        annotations: dict[str, dict[str, Any]] = {}
        for index, image_id in enumerate(self.studies.list_labelled()):
            if self._is_other_modality(self.studies.get_image_path(image_id), router):
                continue
            label = datastore.read_label(image_id, "final")
            for spec in self.base.outputs:
                converted = label.convert_to_output(spec, served_names)
                if spec.is_segmentation and converted:
                    path = directory / f"{index}_{spec.name}.png"
                    write_bytes(path, converted.encode_png())
                    annotations.setdefault(image_id, {})[spec.name] = str(path)
        splits = self._assign_splits(list(annotations))
        return [
            ManifestCase(
                image=str(self.studies.get_image_path(image_id)),
                annotations=paths,
                split=splits[image_id],
            )
            for image_id, paths in annotations.items()
        ]

    def _assign_splits(self, image_ids: list[str]) -> dict[str, Split]:
        """A label's split never changes. The 2nd, 7th, 12th and so on are held out."""
        if len(image_ids) < 2:
            raise VesselError(
                f"training needs 2 labels for {self.name}, and there are {len(image_ids)}"
            )
        splits = self.studies.read_state("roles")
        for image_id in sorted(
            set(image_ids) - splits.keys(),
            key=lambda name: self.studies.get_label_path(name, "final").stat().st_mtime_ns,
        ):
            present = [splits[known] for known in image_ids if known in splits]
            is_due = present.count("validation") * HOLD_OUT_ONE_IN < len(present)
            splits[image_id] = "validation" if is_due and "train" in present else "train"
        self.studies.write_state("roles", splits)
        if len({splits[image_id] for image_id in image_ids}) < 2:
            raise VesselError("training needs one more label, so that one can be held out")
        return splits

    def _is_other_modality(self, path: Path, router: Segmenter) -> bool:
        try:
            with open_image(path) as file:
                choice = router.choose_for_file(file)
        except UnsuitableError:
            return False
        return not choice.warnings and self.base.modality not in (None, choice.bundle.modality)

    def _build_manifest(self, cases: list[ManifestCase]) -> Manifest:
        outputs = [
            ManifestOutput(name=spec.name, labels=list(spec.labels), activation=spec.activation)
            for spec in self.base.outputs
        ]
        modality: Modality = "coronary" if self.base.modality == "coronary" else "fundus"
        return Manifest(format=2, name="own labels", kind=modality, outputs=outputs, cases=cases)

    def _run_training(self, run_name: str, overrides: list[str]) -> None:
        configs = [str(self.base.root / name) for name in self._configs]
        # Paths from the working directory, since a config takes "@" in a path for a reference.
        command = [
            sys.executable, "-P", "-m", "monai.bundle", "run", "--config_file", repr(configs),
            "--manifest", f"manifests/{run_name}.json", "--dataset_dir", ".", "--output_dir", ".",
            "--run_name", run_name, "--finetune", "True", "--hold_out", "True",
            "--validate_every", "1", *overrides,
        ]  # fmt: skip
        if subprocess.run(command, cwd=self.studies.models).returncode:
            raise VesselError("the training failed; its log says why")


def _compute_f1(bundle: Bundle, dataset: LabelledDataset) -> float:
    """The mean over the outputs and their classes, on the held-out labels."""
    segmenter, accumulator = Segmenter([bundle], "cpu", count_usable_cores()), ScoreAccumulator()
    for sample in dataset.samples(["validation"]):
        with open_image(sample.image) as file:
            result = segment_frame(segmenter, file)
        shape = read_shape(sample.image)
        accumulator.add_segmentation(result, sample.annotations, dataset.outputs, shape)
    # F1 is undefined where label and mask are both empty, which is full agreement.
    by_output = accumulator.compute_output_scores().values()
    return float(np.mean([scores.get("f1", 1.0) for scores in by_output]))
