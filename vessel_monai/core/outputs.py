"""What a bundle declares for each of its outputs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from vessel_monai.core.errors import VesselError

type Activation = Literal["sigmoid", "softmax", "heatmap", "score"]

ACTIVATIONS = ("sigmoid", "softmax", "heatmap", "score")
# In a class map, a pixel whose class is unknown.
UNLABELLED = 255
# The label of the one output of a bundle or manifest that declares only a `target`.
LABEL_BY_TARGET = {"vessels": "vessel", "arteries": "artery", "disc": "disc"}


@dataclass(frozen=True)
class OutputSpec:
    """Consecutive channels of a network, one for each label.

    Attributes:
        name: letters, digits and underscores, since it names a column and a directory.
        labels: the name of each channel. The first label of a `softmax` output is the background.
        activation: `sigmoid` for independent masks, `softmax` for exclusive classes, `heatmap`
            for one point per label, `score` for one image-level probability per label.
        threshold: the probability from which a mask pixel or a heatmap's peak counts.
    """

    name: str
    labels: tuple[str, ...]
    activation: Activation = "sigmoid"
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,63}", self.name, re.ASCII):
            raise VesselError(f"output name {self.name!r}: expected letters, digits and _")
        if self.activation not in ACTIVATIONS:
            raise VesselError(
                f"output {self.name} has activation {self.activation!r}: "
                f"expected one of {', '.join(ACTIVATIONS)}"
            )
        minimum = 2 if self.activation == "softmax" else 1
        if not minimum <= len(set(self.labels)) == len(self.labels) <= UNLABELLED:
            raise VesselError(
                f"output {self.name} has labels {list(self.labels)}: "
                f"expected {minimum} to {UNLABELLED} distinct names"
            )
        if not 0 <= self.threshold <= 1:
            raise VesselError(f"output {self.name} has threshold {self.threshold}: expected 0 to 1")

    @classmethod
    def from_target(cls, target: str, threshold: float = 0.5) -> OutputSpec:
        return cls(target, (LABEL_BY_TARGET.get(target, target),), "sigmoid", threshold)

    @property
    def channels(self) -> int:
        return len(self.labels)

    @property
    def is_segmentation(self) -> bool:
        return self.activation in ("sigmoid", "softmax")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"labels": list(self.labels)}


def parse_outputs(
    declarations: Iterable[Mapping[str, Any] | OutputSpec], threshold: float = 0.5
) -> tuple[OutputSpec, ...]:
    """`threshold` applies to the declarations that state none."""
    specs = []
    for declaration in declarations:
        if isinstance(declaration, OutputSpec):
            specs.append(declaration)
            continue
        try:
            labels = tuple(map(str, declaration["labels"]))
            specs.append(OutputSpec(**{"threshold": threshold, **declaration, "labels": labels}))
        except (KeyError, TypeError) as error:
            raise VesselError(
                f"output {declaration!r}: expected name, labels, and optionally activation "
                "and threshold"
            ) from error
    names = [spec.name for spec in specs]
    if not names or len(set(names)) < len(names):
        raise VesselError(f"outputs are named {names}: expected one or more distinct names")
    return tuple(specs)


def slice_channels(specs: Sequence[OutputSpec]) -> Iterator[tuple[OutputSpec, slice]]:
    """Each output with its range of the network's channels."""
    start = 0
    for spec in specs:
        yield spec, slice(start, start + spec.channels)
        start += spec.channels


def merge_foreground(channels: Any, spec: OutputSpec) -> Any:
    """An array of (channels, rows, columns) to the probability of any label but the background."""
    if spec.activation == "softmax":
        return channels[1:].sum(0)
    return channels[0] if spec.channels == 1 else channels.max(0)
