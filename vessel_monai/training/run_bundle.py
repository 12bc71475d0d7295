"""The files that make a training run's directory a bundle of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch

from vessel_monai.bundling.configs import write_configs
from vessel_monai.inference.bundle import Bundle
from vessel_monai.io.atomic import write_bytes


def write_run_bundle(
    directory: Path,
    source: Bundle,
    training: Mapping[str, Any],
    data: Sequence[Mapping[str, Any]],
    outputs: Sequence[Mapping[str, Any]],
) -> None:
    metadata = _build_metadata(source, directory.name, data)
    if outputs[0]["name"] != source.target:
        metadata["target"] = outputs[0]["name"]
    write_configs(directory, training, metadata, outputs)
    if (source.root / "LICENSE").is_file():
        write_bytes(directory / "LICENSE", (source.root / "LICENSE").read_bytes())
    card = f"# {directory.name}\n\nTrained from the recipe in `configs/train.json`.\n"
    write_bytes(directory / "docs/README.md", card.encode())


def _build_metadata(
    source: Bundle, run_name: str, data: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The source's metadata, without what holds only for its own weights."""
    modalities = {item.get("kind", source.modality) for item in data}
    dataset_names = sorted({item.get("dataset", "own labels") for item in data})
    return {key: value for key, value in source.metadata.items() if key != "eval_metrics"} | {
        "version": f"{source.metadata['version'].partition('+')[0]}+{run_name}",
        "monai_version": monai.__version__,
        "pytorch_version": str(torch.__version__),
        "numpy_version": np.__version__,
        "picture_kind": modalities.pop() if len(modalities) == 1 else None,
        "data_source": ", ".join(dataset_names),
        "terms": "those of its training data, and of any weights it started from",
    }
