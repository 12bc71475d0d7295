"""Batches of training patches, from images that are prepared once."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ignite import distributed
from monai.data import get_track_meta, set_track_meta
from monai.data.utils import dense_patch_slices
from monai.transforms import Compose, Transform
from torch.utils.data import DataLoader, Dataset, Sampler

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import slice_channels
from vessel_monai.training.cache import KEYS, PreparedCache
from vessel_monai.training.losses import IGNORED
from vessel_monai.transforms.patches import RandTurnedPatchd

type Tensors = dict[str, torch.Tensor]

logger = logging.getLogger(__name__)


class RandomBatches(Dataset[Tensors]):
    """Item n is the batch of training step n, and depends on nothing but n, the seed and the rank.

    So a resumed training sees the batches that an uninterrupted one would have.

    Args:
        data: each item's `image` and `label`, and the `dataset` that it belongs to.
        preparation: applied to a whole image, whose result is cached.
        augmentation: applied for each patch.
        batch_size: patches in one step, over all processes.
        refresh_steps: for a random preparation, go on to each image's next variant this often.
        variants_per_set: a set's images get as many variants each as it takes to reach this.
        dataset_weights: a set's relative part of the patches, by name. The default is 1.
        cache_dir: for the prepared images. By default, a temporary directory.
    """

    def __init__(
        self,
        data: Sequence[dict[str, Any]],
        preparation: Sequence[Transform],
        augmentation: Sequence[Transform],
        batch_size: int,
        seed: int,
        refresh_steps: int | None = None,
        variants_per_set: int = 500,
        dataset_weights: Mapping[str, float] | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        if not data:
            raise VesselError("there is no image to train on")
        self.data = data
        self.cache = PreparedCache(preparation, cache_dir)
        self.augmentation = Compose(augmentation)
        # That transform reads only its patch from the cache; any other needs a whole tensor.
        self.reads_cache = bool(augmentation) and isinstance(augmentation[0], RandTurnedPatchd)
        self.batch_size = batch_size
        self.seed = seed
        self.refresh_steps = refresh_steps
        self.rank, self.process_count = distributed.get_rank(), distributed.get_world_size()
        if batch_size < self.process_count:
            raise VesselError(
                f"batch_size {batch_size} is too small for {self.process_count} processes"
            )
        names = [item.get("dataset", "") for item in data]
        sizes = np.array(list(map(Counter(names).get, names)))
        weights = np.array([(dataset_weights or {}).get(name, 1) for name in names]) / sizes
        if weights.min() < 0 or not weights.any():
            raise VesselError(f"dataset_weights {dataset_weights} must be 0 or more, and not all 0")
        self.probabilities = weights / weights.sum()
        self.variant_counts = -(-variants_per_set // sizes)

    def __getitem__(self, step: int) -> Tensors:
        augmentation_seed, indices = self._draw_step(step)
        with _disable_metadata():
            self.augmentation.set_random_state(augmentation_seed)
            patches = [self._augment(item) for item in self._load_items(step, indices)]
        batch = {key: torch.stack([patch[key] for patch in patches]) for key in KEYS}
        for label, patch in zip(batch["label"], patches, strict=True):
            for spec, channels in slice_channels(patch.get("outputs", ())):
                if spec.name not in patch["annotations"]:
                    label[channels] = IGNORED
        return batch

    def prepare_images(self, steps: range) -> None:
        """Cache every image variant that `steps` draw, so that no step waits for one."""
        counts = self.variant_counts if self.refresh_steps else np.ones(len(self.data))
        max_count = counts[self.probabilities > 0].sum()
        variants: set[tuple[int, int]] = set()
        for step in steps:
            variants.update((i, self._derive_seed(i, step)) for i in self._draw_step(step)[1])
            if len(variants) == max_count:
                break
        logger.info("Preparing %d images in %s", len(variants), self.cache.directory)
        with _disable_metadata():
            self.cache.fill((index, self.data[index], seed) for index, seed in variants)

    def derive_epoch_seed(self, epoch: int) -> int:
        return int(np.random.default_rng([self.seed, epoch, self.rank, 2]).integers(2**31))

    def count_steps_per_pass(self) -> int:
        """The steps that show every image about once."""
        return max(len(self.data) // self.batch_size, 1)

    def _augment(self, item: dict[str, Any]) -> Any:
        if not self.reads_cache:
            item = item | {key: item[key].to_tensor() for key in KEYS}
        return self.augmentation(item)

    def _draw_step(self, step: int) -> tuple[int, list[int]]:
        """The augmentation's seed, and the index of each patch's image."""
        random = np.random.default_rng([self.seed, step, self.rank])
        seed = int(random.integers(2**31))
        count = len(range(self.rank, self.batch_size, self.process_count))
        return seed, random.choice(len(self.data), count, p=self.probabilities).tolist()

    def _load_items(self, step: int, indices: list[int]) -> list[dict[str, Any]]:
        return [self._load_item(index, step) for index in indices]

    def _load_item(self, index: int, step: int) -> dict[str, Any]:
        item = self.data[index]
        with _disable_metadata():
            return item | self.cache.load(index, item, self._derive_seed(index, step))

    def _derive_seed(self, index: int, step: int) -> int:
        """The seed of the image's variant at `step`."""
        variant = 0
        if self.refresh_steps:
            variant = int(step // self.refresh_steps % self.variant_counts[index])
        return hash((self.seed, index, variant)) % 2**31


class WindowBatches(RandomBatches):
    """Passes over the sliding windows of all images, each pass in a new order.

    A last window in each row and column lies against the image's edge. `GridPatchd` would hold
    a copy of every window; this holds their slices.
    """

    def __init__(self, patch_size: int, stride: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.windows = []
        for index, item in enumerate(self.data):
            shape = self._load_item(index, 0)["image"].planes.shape[1:]
            if min(shape) < patch_size:
                raise VesselError(f"{item['image']} is smaller than patch_size {patch_size}")
            windows = dense_patch_slices(shape, (patch_size,) * 2, (stride,) * 2)
            self.windows += [(index, window) for window in windows]
        self._order = (-1, np.empty(0, int))

    def count_steps_per_pass(self) -> int:
        return -(-len(self.windows) // self.batch_size)

    def _load_items(self, step: int, indices: list[int]) -> list[dict[str, Any]]:
        pass_index, position = divmod(step, self.count_steps_per_pass())
        if self._order[0] != pass_index:
            order = np.random.default_rng([self.seed, pass_index]).permutation(len(self.windows))
            self._order = (
                pass_index,
                np.resize(order, (self.count_steps_per_pass(), self.batch_size)),
            )
        items = []
        for window_index in self._order[1][position, self.rank :: self.process_count]:
            index, window = self.windows[window_index]
            item = self._load_item(index, step)
            items.append(item | {key: item[key].crop(*window) for key in KEYS})
        return items


class Steps(Sampler[int]):
    """Counts on from `first` without end, so a loader's workers start only once."""

    first = 0

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self.first)


def build_step_loader(batches: RandomBatches, steps: Steps, workers: int) -> DataLoader[Tensors]:
    return DataLoader(
        batches,
        None,
        sampler=steps,
        num_workers=workers,
        worker_init_fn=_limit_threads,
        pin_memory=workers > 0 and torch.cuda.is_available(),
        # Its own generator: the loader would otherwise draw from the one that dropout uses.
        generator=torch.Generator(),
    )


def _limit_threads(worker_index: int) -> None:
    cv2.setNumThreads(0)


@contextmanager
def _disable_metadata() -> Iterator[None]:
    """MONAI's metadata for each tensor costs more time than cutting a patch does."""
    previous = get_track_meta()
    set_track_meta(False)
    try:
        yield
    finally:
        set_track_meta(previous)
