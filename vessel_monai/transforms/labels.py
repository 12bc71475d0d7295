"""Training targets derived from a loaded label."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from vessel_monai.core.outputs import merge_foreground
from vessel_monai.imaging.outlines import extract_centre_lines, scale_width, trace_boundary
from vessel_monai.transforms.base import Item
from vessel_monai.transforms.layout import to_planes, wrap_planes


class AddTargetTransform(MapTransform):
    derive: ClassVar[Callable[[np.ndarray], np.ndarray]]

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            label = to_planes(item[key])
            foreground = label[0]
            if "outputs" in item:
                spec = item["outputs"][0]
                foreground = merge_foreground(label[: spec.channels], spec)
            target = type(self).derive(foreground >= 0.5)
            item[key] = wrap_planes(np.concatenate([label, target[None]]), item[key])
        return item


class AddBoundaryd(AddTargetTransform):
    """Add the vessels' contours."""

    derive = trace_boundary


class AddCentreLinesd(AddTargetTransform):
    """Add the vessels' skeleton."""

    derive = extract_centre_lines


class ScaleLabelWidthd(MapTransform):
    """Narrow the vessels of the data sets in `factors`, whose annotators drew them wide.

    Args:
        factors: by data set name, the new mean width over the old one, at most 1.
    """

    def __init__(self, keys: KeysCollection, factors: Mapping[str, float]) -> None:
        super().__init__(keys)
        if not all(0 < factor <= 1 for factor in factors.values()):
            raise ValueError(f"factors must be above 0 and at most 1, got {factors}")
        self.factors = factors

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        if factor := self.factors.get(item.get("dataset", "")):
            for key in self.key_iterator(item):
                label = to_planes(item[key])
                item[key] = wrap_planes(label * scale_width(label[0] >= 0.5, factor), item[key])
        return item
