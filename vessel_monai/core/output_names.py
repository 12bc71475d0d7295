"""The names that a model's outputs and labels get in columns and directories."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from vessel_monai.core.columns import COLUMNS_BY_TABLE, RESULTS, is_path_column
from vessel_monai.core.outputs import OutputSpec

ARTERIES = "arteries"
MAX_LABEL_LENGTH = 40
# `av` and `disc` would give `av_mask` and `disc_x_px`, which are ours.
_RESERVED = {"input", "frame", "status", "reason", "warnings", "model", *COLUMNS_BY_TABLE[RESULTS]}
_RESERVED_BY_ACTIVATION = {
    "sigmoid": {"av"},
    "softmax": {"av"},
    "heatmap": {"av", *(n.removesuffix("_x_px") for n in _RESERVED if n.endswith("_x_px"))},
    "score": _RESERVED,
}


class OutputNames(NamedTuple):
    output: str
    channels: tuple[str, ...]


def is_artery_classifier(specs: Sequence[OutputSpec]) -> bool:
    """Whether a `vessels` output is followed by `arteries`, which is below 1/2 on veins."""
    segmentations = [spec for spec in specs if spec.is_segmentation]
    return any(s.name == ARTERIES and s.channels == 1 for s in segmentations[1:]) and (
        segmentations[0].name == "vessels"
    )


@lru_cache
def name_outputs(specs: tuple[OutputSpec, ...]) -> tuple[OutputNames, ...]:
    """A channel is `OUTPUT_LABEL`, an only channel `OUTPUT`, and a landmark `LABEL`.

    A name that is one of our own columns gets `model_` in front, and a repeated one a number.
    """
    used: set[str] = set()

    def reserve_name(name: str, spec: OutputSpec) -> str:
        if name.lower() in _RESERVED_BY_ACTIVATION[spec.activation]:
            name = f"model_{name}"
        if spec.activation == "score" and is_path_column(name):
            name = f"{name}_score"
        unique, number = name, 1
        while unique.lower() in used:
            number += 1
            unique = f"{name}_{number}"
        used.add(unique.lower())
        return unique

    def name_output(spec: OutputSpec) -> OutputNames:
        labels = [
            "_".join(re.findall(r"[^\W_]+", label))[:MAX_LABEL_LENGTH] or f"label_{index}"
            for index, label in enumerate(spec.labels)
        ]
        if spec.activation == "heatmap":
            return OutputNames(spec.name, tuple(reserve_name(label, spec) for label in labels))
        output = reserve_name(spec.name, spec)
        if spec.channels == 1:
            return OutputNames(output, (output,))
        return OutputNames(output, tuple(reserve_name(f"{spec.name}_{n}", spec) for n in labels))

    return tuple(map(name_output, specs))
