"""What the bundles' configs call, so that they hold settings and no programs."""

from vessel_monai.bundling.devices import choose_device
from vessel_monai.bundling.inference import (
    MaskSaver,
    WeightsLoader,
    evaluate,
    list_images,
    pictures_in,
    run_inference,
)
from vessel_monai.bundling.workflow import bundle_root, check_settings

__all__ = [
    "MaskSaver",
    "WeightsLoader",
    "bundle_root",
    "check_settings",
    "choose_device",
    "evaluate",
    "list_images",
    "pictures_in",
    "run_inference",
]
