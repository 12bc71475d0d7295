"""The studies directory as MONAI Label's datastore."""

import io
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from vessel_monai.core.errors import VesselError
from vessel_monai.io.atomic import write_bytes
from vessel_monai.io.names import strip_image_suffix
from vessel_monai.io.reader import open_image, read_image
from vessel_monai.label_app.label_map import NamedClassMap, number_names, read_png_names
from vessel_monai.label_app.served import ServedModels
from vessel_monai.label_app.studies import TAGS
from vessel_monai.label_app.submitted_labels import read_submitted_label
from vessel_monai.label_app.viewer_files import (
    convert_upload,
    get_viewable_path,
    hash_file_versions,
    is_same_image,
    write_volume,
)

# 3D Slicer loads an `original` label as it is, so that needs class numbers and a geometry.
SUFFIX_BY_TAG = {"final": ".png", "original": ".nrrd"}


def _parse_tag(tag: Any) -> str:
    return str(getattr(tag, "value", tag) or "final")


class StudiesDatastore(Datastore):
    """No image is ever changed or removed. A replaced label moves to `labels/replaced`."""

    def __init__(self, served: ServedModels) -> None:
        self.served = served
        self.studies = served.studies
        self._cache_directory = self.studies.state / "views"

    def name(self) -> str:
        return self.studies.root.name

    def description(self) -> str:
        return "The images in the studies directory"

    def refresh(self) -> None:
        self.studies.refresh()

    def list_images(self) -> list[str]:
        return list(self.studies.list_images())

    def get_labeled_images(self, label_tag: Any = None, labels: Any = None) -> list[str]:
        return self.studies.list_labelled(_parse_tag(label_tag))

    def get_unlabeled_images(self, label_tag: Any = None, labels: Any = None) -> list[str]:
        labelled = set(self.get_labeled_images(label_tag))
        return [image_id for image_id in self.list_images() if image_id not in labelled]

    def datalist(self) -> list[dict[str, str]]:
        return [
            {
                "image": str(self.studies.get_image_path(name)),
                "label": str(self.studies.get_label_path(name, "final")),
            }
            for name in self.get_labeled_images()
        ]

    def status(self) -> dict[str, Any]:
        completed = len(self.get_labeled_images())
        return {
            "total": len(self.list_images()),
            "completed": completed,
            "label_tags": {"final": completed},
        }

    def json(self) -> dict[str, Any]:
        objects = {
            name: {
                "image": {"ext": path.suffix, "info": {"name": path.name}},
                "labels": {
                    tag: {"ext": SUFFIX_BY_TAG[tag], "info": self.get_label_info(name, tag)}
                    for tag in self.get_labels_by_image_id(name)
                },
            }
            for name, path in self.studies.list_images().items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def get_image_uri(self, image_id: str) -> str:
        return str(get_viewable_path(self.studies.get_image_path(image_id), self._cache_directory))

    def get_image(self, image_id: str, params: Any = None) -> io.BytesIO:
        return io.BytesIO(Path(self.get_image_uri(image_id)).read_bytes())

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Slicer saves a download under `name`, so that has the viewable file's extension."""
        source, shown = self.studies.get_image_path(image_id), Path(self.get_image_uri(image_id))
        return {
            "name": source.name if source == shown else f"{strip_image_suffix(source.name)}.png",
            "path": str(shown),
        }

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return {tag: image_id for tag in TAGS if self._find_label(image_id, tag)}

    def get_label_by_image_id(self, image_id: str, tag: Any) -> str:
        return image_id if self._find_label(image_id, tag) else ""

    def get_label_uri(self, label_id: str, label_tag: Any) -> str:
        path = self._find_label(label_id, label_tag)
        if path is None or _parse_tag(label_tag) != "original":
            return str(path or "")
        viewable = Path(self.get_image_uri(label_id))
        volume = self._cache_directory / f"{hash_file_versions(path, viewable)}.nrrd"
        if not volume.is_file():
            with TemporaryDirectory() as directory:
                draft = Path(directory, volume.name)
                write_volume(self.read_label(label_id, "original").classes, draft, viewable)
                write_bytes(volume, draft.read_bytes())
        return str(volume)

    def get_label(self, label_id: str, label_tag: Any, params: Any = None) -> io.BytesIO | None:
        path = self.get_label_uri(label_id, label_tag)
        return io.BytesIO(Path(path).read_bytes()) if path else None

    def get_label_info(self, label_id: str, label_tag: Any) -> dict[str, Any]:
        path = self._find_label(label_id, label_tag)
        if path is None:
            return {}
        names = read_png_names(path) or self.served.get_label_names()
        return {
            "name": path.name,
            "ts": int(path.stat().st_mtime),
            "params": {"label_names": number_names(names)},
        }

    def read_label(self, image_id: str, tag: str) -> NamedClassMap:
        """A stored label, which may also be a file that the user put there."""
        path = self.studies.get_label_path(image_id, tag)
        try:
            return self._read_label_file(image_id, path, {})
        except VesselError as error:
            raise VesselError(f"{path}: {error}") from error

    def save_label(
        self, image_id: str, label_filename: str, label_tag: Any, label_info: Any
    ) -> str:
        parameters = label_info if isinstance(label_info, dict) else {}
        label = self._read_label_file(image_id, Path(label_filename), parameters)
        # Slicer numbers the segments of all models, in an order that the user can change.
        present = label.find_present_names()
        names = self.served.find_label_names(present, parameters.get("model")) or present
        content = label.renumber(names).encode_png()
        self._archive_label(image_id, _parse_tag(label_tag))
        previous = self.studies.get_label_path(image_id, _parse_tag(label_tag))
        path = previous.with_name(f"{Path(image_id).name}.png")
        write_bytes(path, content)
        if previous != path:
            previous.unlink()
        return image_id

    def remove_label(self, label_id: str, label_tag: Any) -> None:
        if path := self._archive_label(label_id, _parse_tag(label_tag)):
            path.unlink()

    def add_image(self, image_id: str, image_filename: str, image_info: Any) -> str:
        """3D Slicer ignores the returned id, so an upload gets the requested id or is refused."""
        with convert_upload(Path(image_filename)) as upload:
            with open_image(upload) as file:
                if file.frames > 1:
                    raise VesselError(f"the file has {file.frames} frames, expected one image")
                file.read(0, True, 1)
            self.refresh()
            is_known = image_id in self.studies.list_images() and is_same_image(
                get_viewable_path(upload, self._cache_directory), Path(self.get_image_uri(image_id))
            )
            if not is_known:
                self.studies.add_upload(image_id, upload)
        return image_id

    def _read_label_file(
        self, image_id: str, path: Path, parameters: dict[str, Any]
    ) -> NamedClassMap:
        shape = read_image(self.studies.get_image_path(image_id), grey=True, min_side=1).shape
        default_names = self.served.get_label_names(parameters.get("model"))
        viewable = Path(self.get_image_uri(image_id))
        return read_submitted_label(path, viewable, shape, default_names, parameters)

    def _find_label(self, image_id: str, tag: Any) -> Path | None:
        self.studies.get_image_path(image_id)
        path = self.studies.get_label_path(image_id, _parse_tag(tag))
        return path if path.is_file() else None

    def _archive_label(self, image_id: str, tag: str) -> Path | None:
        if path := self._find_label(image_id, tag):
            directory = self.studies.root / "labels/replaced" / tag / image_id
            write_bytes(directory / f"{time.time_ns()}-{path.name}", path.read_bytes())
        return path

    def _refuse_request(self, *arguments: Any) -> NoReturn:
        raise VesselError("this server does not do that; the files are in the studies directory")

    remove_image = get_dataset_archive = set_name = set_description = _refuse_request

    def update_image_info(self, image_id: str, info: Any) -> None:
        """MONAI Label notes here when an image was offered; the strategy keeps its own count."""

    update_label_info = _refuse_request
