"""The attributes that apply to one frame of a DICOM file. A malformed one counts as absent."""

import math
import warnings
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue

# The functional group macros (PS3.3 C.7.6.16 and C.8.19.6) that hold attributes we read.
MACROS = (
    "PixelMeasuresSequence", "PlanePositionSequence", "PlaneOrientationSequence",
    "FrameAnatomySequence", "PixelValueTransformationSequence", "FrameVOILUTSequence",
    "FrameDisplayShutterSequence", "FramePixelDataPropertiesSequence",
    "ProjectionPixelCalibrationSequence", "PositionerPositionSequence", "XRayGeometrySequence",
)  # fmt: skip


class FrameHeader:
    """Searches the functional groups of the frame, then the shared ones, then the data set."""

    def __init__(self, *datasets: Dataset) -> None:
        self._datasets = datasets

    @classmethod
    def from_dataset(cls, dataset: Dataset, frame: int) -> "FrameHeader":
        top = cls(dataset)
        groups = [
            *top.get_values("PerFrameFunctionalGroupsSequence")[frame : frame + 1],
            *top.get_values("SharedFunctionalGroupsSequence")[:1],
        ]
        macros = [item for g in groups for name in MACROS for item in cls(g).get_values(name)[:1]]
        return cls(*(item for item in macros if isinstance(item, Dataset)), dataset)

    def get_values(self, keyword: str) -> list[Any]:
        """The attribute's values or a sequence's items; empty where it is absent."""
        for dataset in self._datasets:
            if not isinstance(dataset, Dataset) or keyword not in dataset:
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    element = dataset[keyword]
            except Exception:  # pydicom parses a value on first use, and raises many types.
                continue
            if not element.is_empty:
                is_multiple = element.VR == "SQ" or isinstance(element.value, MultiValue | list)
                return list(element.value) if is_multiple else [element.value]
        return []

    def get_items(self, keyword: str) -> list["FrameHeader"]:
        return [FrameHeader(item) for item in self.get_values(keyword)]

    def get_strings(self, keyword: str) -> list[str]:
        """In upper case."""
        return [str(value).strip().upper() for value in self.get_values(keyword)]

    def get_string(self, keyword: str) -> str:
        return next(iter(self.get_strings(keyword)), "")

    def get_numbers(self, keyword: str, count: int | None = None) -> list[float]:
        """Empty unless all values are finite and, if `count` is given, there are that many."""
        try:
            # Some writers use a decimal comma.
            numbers = [float(text.replace(",", ".")) for text in self.get_strings(keyword)]
        except ValueError:
            return []
        return numbers if count in (None, len(numbers)) and all(map(math.isfinite, numbers)) else []

    def get_number(self, keyword: str) -> float | None:
        return next(iter(self.get_numbers(keyword, 1)), None)
