"""The layout that MONAI Label writes from."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from vessel_monai.core.outputs import OutputSpec, parse_outputs
from vessel_monai.transforms.base import Item
from vessel_monai.transforms.layout import to_planes


class ForMonaiLabeld(MapTransform):
    """In a MONAI Label request, turn masks into a (column, row) class map. Otherwise do nothing.

    The map is of the first of the bundle's `outputs`, or without them of the first channel.
    """

    def __init__(
        self, keys: KeysCollection, outputs: Iterable[Mapping[str, Any]] | None = None
    ) -> None:
        super().__init__(keys)
        self.spec = parse_outputs(outputs)[0] if outputs else OutputSpec.from_target("vessels")

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        if "result_extension" in item:
            indices = np.arange(self.spec.channels) + (self.spec.activation != "softmax")
            for key in self.key_iterator(item):
                masks = to_planes(item[key])[: self.spec.channels]
                item[key] = (masks * indices[:, None, None]).max(axis=0).T.astype(np.float32)
        return item
