"""The shipped bundles' configs, generated from each bundle's `recipe.json` and the templates.

MONAI resolves a `%file` macro against the working directory, so a config cannot include a shared
one. `python -m vessel_monai.bundling.recipes` writes each bundle a complete copy instead.
"""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from vessel_monai.bundling.configs import apply_to_template, write_configs
from vessel_monai.core.resources import BUNDLES
from vessel_monai.inference.bundle import EXPORT, INFERENCE, ONNX, WEIGHTS, Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.onnx_export import build_record, export_bundle
from vessel_monai.inference.torch_predictor import TorchPredictor
from vessel_monai.io.atomic import write_json

RECIPE = "recipe.json"


def generate_configs(source: Bundle, output_directory: Path) -> None:
    recipe, name = source.read_json(RECIPE), source.root.name
    metadata = {"name": name} | apply_to_template("metadata.json", recipe["metadata"])
    training = apply_to_template("train.json", {"experiment_name": name} | recipe["train"])
    training = dict(sorted(training.items(), key=_rank_item))
    data = ConfigParser(deepcopy(training)).get_parsed_content("data")
    write_configs(output_directory, training, metadata, data.declarations)
    # A calibration holds for the shipped weights alone, so a training run must not inherit it.
    if calibration := recipe.get("inference"):
        inference = Bundle(output_directory).read_json(INFERENCE)
        write_json(output_directory / INFERENCE, inference | calibration)


def refresh_export_record(bundle: Bundle) -> None:
    """Rewrite `export.json` for a changed `inference.json`, if the ONNX file is the weights'."""
    if not (bundle.root / EXPORT).is_file() or ExportRecord.read(bundle):
        return
    if bundle.checksums(WEIGHTS, ONNX).items() <= bundle.read_json(EXPORT)["sha256"].items():
        if record := build_record(TorchPredictor(bundle, "cpu")):
            record.write(bundle)
    else:
        export_bundle(bundle)


def _rank_item(item: tuple[str, Any]) -> int:
    """Imports, then plain settings, then components."""
    key, value = item
    return 0 if key == "imports" else 2 if any(sign in str(value) for sign in "${@") else 1


if __name__ == "__main__":
    for root in [BUNDLES / name for name in sys.argv[1:]] or sorted(
        path.parent for path in BUNDLES.glob(f"*/{RECIPE}")
    ):
        generate_configs(Bundle(root), root)
        refresh_export_record(Bundle(root))
