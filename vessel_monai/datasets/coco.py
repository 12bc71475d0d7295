"""COCO files of polygons."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import OutputSpec
from vessel_monai.datasets.annotations import Polygons


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Record):
    id: str
    file_name: str


class _Category(_Record):
    id: str
    name: str


class _Annotation(_Record):
    image_id: str
    category_id: str
    segmentation: list[list[FiniteFloat]] | dict[str, Any] = []


class _Document(_Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path, specs: Sequence[OutputSpec]) -> dict[str, dict[str, Polygons]]:
    """By image file name, the polygons of each output that has a label among the categories.

    An image without polygons is all background. Categories that are no label are left out.
    """
    document = _read_document(path)
    file_names = {image.id: image.file_name for image in document.images}
    result: dict[str, dict[str, Polygons]] = {name: {} for name in file_names.values()}
    for spec in specs:
        channels = {
            category.id: spec.labels.index(category.name)
            for category in document.categories
            if category.name in spec.labels
        }
        if not (channels and spec.is_segmentation):
            continue
        polygons: dict[str, list[tuple[int, tuple[float, ...]]]] = {name: [] for name in result}
        for annotation in document.annotations:
            if annotation.category_id not in channels or annotation.image_id not in file_names:
                continue
            name, outlines = file_names[annotation.image_id], annotation.segmentation
            if isinstance(outlines, dict) or not outlines or any(len(xy) % 2 for xy in outlines):
                raise VesselError(
                    f"{path}: a segmentation of {name} is no list of polygons; "
                    "export run-length masks and boxes as label images"
                )
            channel = channels[annotation.category_id]
            polygons[name] += [(channel, tuple(xy)) for xy in outlines if xy]
        for name, found in polygons.items():
            result[name][spec.name] = Polygons(tuple(found))
    if not any(result.values()):
        names = [category.name for category in document.categories]
        raise VesselError(f"{path} has no image, or none of its categories {names} is a label")
    return result


def _read_document(path: Path) -> _Document:
    try:
        return _Document.model_validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise VesselError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise VesselError(f"{path} is not JSON in UTF-8") from error
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))
        raise VesselError(f"{path} is not a COCO file: {location} {problem['msg']}") from error
