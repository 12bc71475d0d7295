"""A class map with the names of its classes, and the PNG that stores both."""

import io
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, PngImagePlugin

from vessel_monai.core.outputs import OutputSpec
from vessel_monai.datasets.classes import ARTERY_VEIN_NAMES, generate_class_names
from vessel_monai.inference.prediction import Prediction
from vessel_monai.io.labels import Label
from vessel_monai.io.png import encode_mask

VESSEL = "vessel"
VESSEL_NAMES = {VESSEL, *ARTERY_VEIN_NAMES.values()}
NAMES_KEY = "label_names"


class NamedClassMap(NamedTuple):
    """`classes` is uint8 of (rows, columns): 0 for the background and `i + 1` for `names[i]`."""

    classes: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def from_prediction(cls, prediction: Prediction) -> Self:
        """Where the masks of a `sigmoid` output overlap, the later label is kept."""
        spec = prediction.spec
        if spec.activation == "softmax":
            return cls(prediction.class_map, spec.labels[1:])
        classes = prediction.masks[0].astype(np.uint8)
        for channel in range(1, spec.channels):
            classes[prediction.masks[channel]] = channel + 1
        return cls(classes, spec.labels)

    @classmethod
    def from_label(cls, label: Label, names: Sequence[str]) -> Self:
        """`names` are those of the values from 1, if the label's values fit them."""
        # An output such as the disc may fill most of an image, but not its corners.
        corners = label.foreground[[0, 0, -1, -1], [0, -1, 0, -1]]
        label.require_mask(allow_majority=VESSEL not in names and not corners.all())
        values = label.class_values
        if len(names) > 1 and all(isinstance(v, int) and v <= len(names) for v in values):
            return cls(label.map_classes(range(1, len(names) + 1)), tuple(names))
        if len(values) < 2:
            return cls(
                label.foreground.astype(np.uint8), (names[0] if len(names) == 1 else VESSEL,)
            )
        generated = generate_class_names(list(values))
        return cls(label.map_classes(list(generated)), tuple(generated.values()))

    def find_present_names(self) -> list[str]:
        counts = np.bincount(self.classes.ravel(), minlength=len(self.names) + 1)[1:]
        return list(dict.fromkeys(n for n, count in zip(self.names, counts, strict=True) if count))

    def renumber(self, names: Sequence[str]) -> Self:
        """The classes in the order of `names`. The others become background."""
        lookup = [0, *(names.index(name) + 1 if name in names else 0 for name in self.names)]
        return type(self)(np.array(lookup, np.uint8)[self.classes], tuple(names))

    def convert_to_output(self, spec: OutputSpec, served_names: Collection[str]) -> Self | None:
        """The label under the classes of `spec`, or None if it labels something else.

        Without a class of vessels, the classes that are not in `served_names` count as vessels.
        """
        labels = spec.labels[spec.activation == "softmax" :]
        if spec.name == "vessels" and len(labels) == 1:
            kept = [name for name in self.names if name in VESSEL_NAMES]
            kept = kept or [name for name in self.names if name not in served_names]
            mask = self.renumber(kept).classes > 0
            return type(self)(mask.astype(np.uint8), labels) if kept else None
        return self.renumber(labels) if set(labels) & set(self.names) else None

    def encode_png(self) -> bytes:
        """0 and 255 for one class, else the class numbers. A text chunk holds the names."""
        if self.names == (VESSEL,):
            return encode_mask(self.classes > 0)
        text, content = PngImagePlugin.PngInfo(), io.BytesIO()
        text.add_text(NAMES_KEY, json.dumps(self.names))
        pixels = self.classes * np.uint8(255 if len(self.names) == 1 else 1)
        Image.fromarray(pixels).save(content, "PNG", pnginfo=text, compress_level=1)
        return content.getvalue()


def read_png_names(path: Path) -> tuple[str, ...]:
    """The names that `encode_png` wrote; none for any other file."""
    with suppress(OSError, ValueError, TypeError), Image.open(path, formats=["PNG"]) as image:
        return tuple(map(str, json.loads(image.info.get(NAMES_KEY, "[]"))))
    return ()


def number_names(names: Sequence[str]) -> dict[str, int]:
    """As MONAI Label's `label_names`."""
    return {name: number for number, name in enumerate(names, 1)}
