"""The values that are measured in one image."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vessel_monai.core.columns import COLUMNS_BY_TABLE, RESULTS, sort_columns

type Value = float | int | str | None
type Table = dict[str, np.ndarray]


@dataclass
class Measurements:
    """
    Attributes:
        values: by column name. None is a value that cannot be computed; `warnings` says why.
        tables: `segments`, and for angiograms `lesions` and `profiles`, each by column name.
    """

    values: dict[str, Value] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_values(
        self, values: dict[str, float], prefix: str = "", nan_reason: str | None = None
    ) -> None:
        """NaN becomes None, with a warning if `nan_reason` is given."""
        self.values |= {prefix + k: None if math.isnan(v) else v for k, v in values.items()}
        missing = [prefix + name for name, value in values.items() if math.isnan(value)]
        if missing and nan_reason:
            self.warnings.append(f"no {', '.join(missing)}: {nan_reason}")

    def add_unit(self, unit: str, units_per_px: float) -> None:
        """Add the column in `unit` of each length and curvature in pixels."""
        for table, columns in self._get_columns_by_table().items():
            for name, measurement in COLUMNS_BY_TABLE[table].items():
                if name in columns and (exponent := measurement.scale_exponent):
                    value = columns[name]
                    converted = None if value is None else value * units_per_px**exponent
                    columns[measurement.convert_unit(unit).name] = converted

    def sort_columns(self) -> None:
        for table, columns in self._get_columns_by_table().items():
            for name in sort_columns(columns, table):
                columns[name] = columns.pop(name)

    def _get_columns_by_table(self) -> dict[str, dict[str, Any]]:
        return {RESULTS: self.values, **self.tables}
