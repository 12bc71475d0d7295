"""Prepared images on disk, so that memory does not grow with the data set."""

import hashlib
import json
import pickle
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose, Transform

import vessel_monai
from vessel_monai.datasets.annotations import get_annotation_paths
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.io.atomic import write_bytes, write_json
from vessel_monai.transforms.layout import to_planes
from vessel_monai.transforms.quantized import Quantized

KEYS = ("image", "label")
# Each thread holds a whole photograph as float32 several times over.
MAX_THREAD_COUNT = 6


class PreparedCache:
    """Prepares an item once, and maps its 8-bit copy into memory on every use.

    MONAI's `PersistentDataset` loads a whole image for each patch, where this reads the patch's
    rows alone. Processes may share a directory. Without one, a temporary directory is used.
    """

    def __init__(self, preparation: Sequence[Transform], directory: str | Path | None) -> None:
        self.preparation = Compose(preparation).set_random_state(0)
        if directory is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="vessel-monai-")
            directory = self._temporary.name
        self.directory = Path(directory).expanduser()
        self._recipe = pickle.dumps((vessel_monai.__version__, self.preparation))
        self._entries: dict[tuple[int, int], tuple[Path, dict[str, Any]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker's copy must not delete the temporary directory."""
        return {name: value for name, value in vars(self).items() if name != "_temporary"}

    def load(self, index: int, item: Mapping[str, Any], seed: int) -> dict[str, Quantized]:
        """`index` identifies `item` within this process. `seed` is for a random preparation."""
        path, headers = self._get_entry(index, item, seed)
        content = np.memmap(path, np.uint8, "r").view(np.ndarray)
        return {
            key: Quantized(content[start:end].reshape(shape), *parameters)
            for key, (start, end, shape, parameters) in headers.items()
        }

    def fill(self, requests: Iterable[tuple[int, Mapping[str, Any], int]]) -> None:
        """Prepare the items of these arguments to `load`, in parallel."""
        with ThreadPoolExecutor(min(count_usable_cores(), MAX_THREAD_COUNT)) as pool:
            list(pool.map(lambda request: self._get_entry(*request), requests))

    def _get_entry(
        self, index: int, item: Mapping[str, Any], seed: int
    ) -> tuple[Path, dict[str, Any]]:
        if (index, seed) not in self._entries:
            path = self.directory / self._compute_digest(item, seed)
            if not path.with_suffix(".json").is_file():
                self._write(path, item, seed)
            self._entries[index, seed] = path, json.loads(path.with_suffix(".json").read_bytes())
        return self._entries[index, seed]

    def _compute_digest(self, item: Mapping[str, Any], seed: int) -> str:
        paths = [Path(item[key]) for key in KEYS if isinstance(item.get(key), str | Path)]
        for annotation in item.get("annotations", {}).values():
            paths += get_annotation_paths(annotation)
        stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        return hashlib.sha256(self._recipe + repr((item, stamps, seed)).encode()).hexdigest()[:32]

    def _write(self, path: Path, item: Mapping[str, Any], seed: int) -> None:
        # A copy, since threads must not share its random state.
        prepared: Any = deepcopy(self.preparation).set_random_state(seed)(dict(item))
        content, headers = bytearray(), {}
        for key in KEYS:
            planes, *parameters = Quantized.from_planes(to_planes(prepared[key]))
            assert isinstance(planes, np.ndarray)
            headers[key] = len(content), len(content) + planes.size, planes.shape, parameters
            content += planes.tobytes()
        write_bytes(path, content)
        write_json(path.with_suffix(".json"), headers)
