"""Blood vessel segmentation and measurement for retinal photographs and coronary angiograms."""

import os
from typing import TYPE_CHECKING, Any

from vessel_monai.core.errors import VesselError

if TYPE_CHECKING:
    from vessel_monai.api import analyze, measure, segment, segment_many

__all__ = ["VesselError", "analyze", "measure", "segment", "segment_many"]
__version__ = "0.1.0"

# These libraries report usage to their makers unless told not to.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """Commands start sooner without NumPy and ONNX Runtime, which only their workers need."""
    if name in ("analyze", "measure", "segment", "segment_many"):
        from vessel_monai import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
