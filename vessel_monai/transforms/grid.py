"""Crops and scalings that `Invertd` can undo."""

from collections.abc import Hashable
from typing import Any, ClassVar

import torch

from vessel_monai.imaging.preparation import Step
from vessel_monai.transforms.base import Item, RegridTransform
from vessel_monai.transforms.layout import map_planes, to_pixels


class GridTransform(RegridTransform):
    """Brings one image to a working size.

    Args:
        size: the result has the area of `size` x `size` pixels and keeps its proportions.
        max_zoom: a small image is enlarged by no more than this.
        max_size: an image larger than `size` keeps its own size up to this.
        label_key: a loaded label under this key follows the image, and gets soft edges.
    """

    step_name: ClassVar[str]

    def __init__(
        self,
        keys: str,
        size: int,
        max_zoom: float = 1.5,
        max_size: int | None = None,
        label_key: str = "label",
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise ValueError("expected the image's key alone; name the label in label_key")
        self.step = Step(self.step_name, {"size": size, "max_zoom": max_zoom, "max_size": max_size})
        self.label_key = label_key

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        (key,) = self.keys
        pixels, crop = self.step.apply(to_pixels(item[key]))
        assert crop is not None
        item[key] = self.record_crop(pixels, crop, item[key])
        if isinstance(label := item.get(self.label_key), torch.Tensor):
            shape = pixels.shape[0], pixels.shape[1]
            item[self.label_key] = map_planes(lambda p: crop.apply(p, shape).clip(0, 1), label)
        return item


class CropToFieldOfViewd(GridTransform):
    """Crop a fundus photograph to its field of view, scale it and blacken the surround."""

    step_name = "crop_to_field_of_view"


class ScaleToSized(GridTransform):
    """Scale the whole image."""

    step_name = "scale_to_size"
