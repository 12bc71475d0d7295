"""A bundle's config files, built from the templates that all bundles share."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv

from vessel_monai.bundling.workflow import find_references
from vessel_monai.core.outputs import OutputSpec, parse_outputs
from vessel_monai.inference.bundle import INFERENCE, METADATA
from vessel_monai.io.atomic import write_bytes, write_json

TEMPLATES = Path(__file__).parent / "templates"
TRAIN = "configs/train.json"
CHANNEL_COUNT = "$@data.channel_count"
MODEL_PARTS = ("threshold", "network_def", "preparation", "inferer")


def apply_to_template(file_name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as `monai.bundle run` merges files: `a#b` sets a nested item and `+a` extends one."""
    parser = ConfigParser(json.loads((TEMPLATES / file_name).read_bytes()))
    for key, value in deepcopy(dict(overrides)).items():
        merge_kv(parser, key, value)
    return dict(parser.get())


def build_inference_config(
    training: Mapping[str, Any], outputs: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The model's parts from a training config, with the settings that they refer to."""
    template = apply_to_template("inference.json", {})
    config = resolve_outputs(training, outputs)
    required = {"imports", "outputs", *MODEL_PARTS}
    while missing := find_references([config[name] for name in required]) - {*required, *template}:
        required |= missing
    return {name: value for name, value in config.items() if name in required} | template


def resolve_outputs(
    training: Mapping[str, Any], outputs: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The config with `outputs` and the network's channel count as literals, not from the data."""
    channel_count = sum(spec.channels for spec in parse_outputs(outputs))
    network = {
        name: channel_count if value == CHANNEL_COUNT else value
        for name, value in training["network_def"].items()
    }
    return {**training, "outputs": list(outputs), "network_def": network}


def describe_outputs(specs: Sequence[OutputSpec]) -> dict[str, Any]:
    """The items of metadata.json's `pred` that follow from the outputs."""
    labels = [label for spec in specs for label in spec.labels]
    # MONAI Label reads `channel_def` as the values of a class map, where 0 is the background.
    background = [] if specs[0].activation == "softmax" else ["background"]
    return {
        "num_channels": len(labels),
        "channel_def": {str(index): label for index, label in enumerate(background + labels)},
    }


def write_configs(
    directory: Path,
    training: Mapping[str, Any],
    metadata: Mapping[str, Any],
    outputs: Sequence[Mapping[str, Any]],
) -> None:
    """`outputs` are the declarations that the trained network's channels follow."""
    described = deepcopy(dict(metadata))
    described["network_data_format"]["outputs"]["pred"] |= describe_outputs(parse_outputs(outputs))
    described["outputs"] = list(outputs)
    write_json(directory / TRAIN, training)
    write_json(directory / INFERENCE, build_inference_config(training, outputs))
    write_json(directory / METADATA, described)
    for name in ("evaluate.json", "logging.conf"):
        write_bytes(directory / "configs" / name, (TEMPLATES / name).read_bytes())
