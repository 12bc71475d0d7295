"""A data list that a config can refer to before the data is there."""

from collections.abc import Sequence
from typing import Any

from vessel_monai.training.data import TrainingData


class LazySplit(Sequence[dict[str, Any]]):
    """The items of `data.train` or `data.validation`, listed and checked on first use.

    MONAI's `check_properties` builds the trainer, and must pass without `dataset_dir`.
    """

    def __init__(self, data: TrainingData, name: str) -> None:
        self.data = data
        self.name = name

    def __getitem__(self, index: Any) -> Any:
        return getattr(self.data, self.name)[index]

    def __len__(self) -> int:
        return len(getattr(self.data, self.name))
