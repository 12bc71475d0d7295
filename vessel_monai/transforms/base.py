"""What the package's dictionary transforms share."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from vessel_monai.imaging.resampling import CropTransform
from vessel_monai.transforms.layout import map_planes, to_tensor

type Item = Mapping[Hashable, Any]


def list_crops(image: MetaTensor) -> list[CropTransform]:
    """Those that `RegridTransform` has applied to `image`, in order."""
    records = (entry.get(TraceKeys.EXTRA_INFO, {}) for entry in image.applied_operations)
    return [CropTransform(*map(int, record["crop"])) for record in records if "crop" in record]


class RegridTransform(MapTransform, InvertibleTransform):
    """Moves an image to another pixel grid. Its inverse brings a prediction back."""

    def record_crop(
        self, pixels: np.ndarray, crop: CropTransform, like: Any, shutter: np.ndarray | None = None
    ) -> torch.Tensor:
        """`pixels` as a tensor whose inverse is 0 outside `crop` and `shutter`."""
        tensor = to_tensor(pixels, like)
        if isinstance(tensor, MetaTensor):
            extra_info = {"crop": list(crop)} | ({} if shutter is None else {"shutter": shutter})
            self.push_transform(tensor, extra_info=extra_info)
        return tensor

    def inverse(self, data: Item) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.key_iterator(item):
            extra_info = self.pop_transform(item[key])[TraceKeys.EXTRA_INFO]
            item[key] = map_planes(CropTransform(*map(int, extra_info["crop"])).invert, item[key])
            if "shutter" in extra_info:
                item[key] *= torch.as_tensor(extra_info["shutter"])
        return item
