"""The studies directory: the user's images, which are only read, and the server's own files."""

import json
import re
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from vessel_monai.core.errors import VesselError
from vessel_monai.core.resources import STATE_DIRECTORY
from vessel_monai.io.atomic import write_bytes, write_json
from vessel_monai.io.discovery import find_inputs
from vessel_monai.io.names import strip_image_suffix
from vessel_monai.io.output_files import generate_output_names
from vessel_monai.io.reader import open_image

RESERVED_DIRECTORIES = ("labels", "models")
TAGS = ("final", "original")
MAX_ID_BYTES = 200
LABEL_SUFFIXES = (".png", ".nii.gz", ".nii")


class UnknownImageError(VesselError):
    pass


class IdConflictError(VesselError):
    pass


class Studies:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / STATE_DIRECTORY
        self.models = root / "models"
        self._images: dict[str, Path] = {}
        self._is_image: dict[tuple[Path, int], bool] = {}
        self._fresh_until = 0.0
        self._lock = threading.RLock()

    def list_images(self) -> dict[str, Path]:
        """By id. A large directory is not searched again for every request."""
        if time.monotonic() > self._fresh_until:
            self.refresh()
        return self._images

    def get_image_path(self, image_id: str) -> Path:
        if image_id not in self._images or not self._images[image_id].exists():
            self.refresh()
        if image_id not in self._images:
            raise UnknownImageError(f"there is no image {image_id}")
        return self._images[image_id]

    def refresh(self) -> None:
        with self._lock:
            start = time.monotonic()
            names = [
                found.relative.as_posix()
                for found in find_inputs([str(self.root)])
                if found.relative.parts[:1] not in [(name,) for name in RESERVED_DIRECTORIES]
                and self._is_single_image(found.path)
            ]
            ids = self._assign_ids(names)
            self._images = {ids[name]: self.root / name for name in names}
            self._fresh_until = start + 20 * (time.monotonic() - start)

    def add_upload(self, image_id: str, upload: Path) -> None:
        """Copy a file into `uploads/` under an unused id, which the viewer goes on using."""
        is_path_like = {"", ".", ".."} & set(image_id.split("/")) or "\0" in image_id
        if is_path_like or len(image_id.encode(errors="replace")) > MAX_ID_BYTES:
            raise VesselError(f"{image_id!r} is no valid image id; rename the volume")
        suffix = upload.name.removeprefix(strip_image_suffix(upload.name))
        with self._lock:
            self.refresh()
            ids = self.read_state("ids")
            for name, known in list(ids.items()):
                if known.casefold() != image_id.casefold():
                    continue
                has_labels = any(self.get_label_path(known, tag).is_file() for tag in TAGS)
                if has_labels or (self.root / name).exists():
                    raise IdConflictError(
                        f"another image has the id {known}; rename the volume and upload it again"
                    )
                del ids[name]
            stems = generate_output_names(Path(Path(image_id).name.lstrip(".") or "image"))
            names = (f"uploads/{stem}{suffix}" for stem in stems)
            name = next(n for n in names if n not in ids and not (self.root / n).exists())
            self.write_state("ids", ids | {name: image_id})
            write_bytes(self.root / name, upload.read_bytes())
            self.refresh()

    def get_label_path(self, image_id: str, tag: str) -> Path:
        """Where the label is, or would be saved."""
        if not re.fullmatch(r"\w{1,64}", tag):
            raise VesselError("a label's tag is made of letters and digits")
        paths = [self.root / "labels" / tag / f"{image_id}{suffix}" for suffix in LABEL_SUFFIXES]
        return next((path for path in paths if path.is_file()), paths[0])

    def list_labelled(self, tag: str = "final") -> list[str]:
        return [name for name in self.list_images() if self.get_label_path(name, tag).is_file()]

    def read_state(self, name: str) -> dict[str, Any]:
        path = self.state / f"{name}.json"
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    def write_state(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.state / f"{name}.json", content)

    def _assign_ids(self, names: list[str]) -> dict[str, str]:
        """An image keeps its id, and so its label, when a file of the same stem is added."""
        ids = self.read_state("ids")
        new = [name for name in names if name not in ids]
        claims = Counter(
            n.casefold()
            for n in [
                *ids.values(),
                *map(strip_image_suffix, new),
                *set(new) - set(map(strip_image_suffix, new)),
            ]
        )
        taken = {image_id.casefold() for image_id in ids.values()}
        for name in new:
            image_id = (
                strip_image_suffix(name)
                if claims[strip_image_suffix(name).casefold()] == 1
                else name
            )
            while image_id.casefold() in taken:
                image_id += "_"
            taken.add(image_id.casefold())
            ids[name] = image_id
        if new:
            self.write_state("ids", ids)
        return ids

    def _is_single_image(self, path: Path) -> bool:
        try:
            key = path, path.stat().st_ctime_ns
            if key not in self._is_image:
                self._is_image[key] = False
                with open_image(path) as file:
                    self._is_image[key] = file.frames == 1
        except (OSError, VesselError):
            return False
        return self._is_image[key]
