"""Image files to tensors. Unlike MONAI's `LoadImaged`, this keeps rows first."""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor

from vessel_monai.core.errors import VesselError
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.imaging.resampling import get_reduction_transform
from vessel_monai.io.image import LoadedImage, downsample
from vessel_monai.io.reader import read_image
from vessel_monai.transforms.base import Item, RegridTransform
from vessel_monai.transforms.layout import map_planes


class LoadPictured(RegridTransform):
    """Load a path, a cine's `Frame` or a (row, column[, RGB]) array as an upright 0..1 tensor.

    Args:
        grey: one channel, the luma. Otherwise a colour image has three.
        min_side: halve a large image while its shorter side stays this long.
        label_key: a loaded label under this key is reduced with the image.
    """

    def __init__(
        self,
        keys: KeysCollection,
        grey: bool = False,
        min_side: int | None = None,
        label_key: str = "label",
    ) -> None:
        super().__init__(keys)
        self.grey = grey
        self.min_side = min_side
        self.label_key = label_key

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            source = item[key]
            image = self._read(source)
            pixels = to_unit_range(image.square_grid.apply(image.pixels))
            crop = get_reduction_transform(image.shape, image.reduction)
            item[key] = self.record_crop(pixels, crop, None, image.shutter)
            if isinstance(item[key], MetaTensor) and isinstance(source, str | os.PathLike):
                item[key].meta["filename_or_obj"] = os.fspath(source)
        label = item.get(self.label_key)
        if isinstance(label, np.ndarray | torch.Tensor):
            if tuple(label.shape[1:]) != image.shape:
                raise VesselError(
                    f"the label has {tuple(label.shape[1:])} rows and columns, "
                    f"its image {image.shape}"
                )
            item[self.label_key] = map_planes(
                lambda plane: image.square_grid.apply(downsample(plane, image.reduction)), label
            )
        return item

    def _read(self, source: Any) -> LoadedImage:
        try:
            return read_image(source, self.grey, self.min_side)
        except VesselError as error:
            if not isinstance(source, np.ndarray | LoadedImage):
                error.add_note(f"in {source}")
            raise
