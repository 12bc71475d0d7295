"""Measurements as the text of CSV cells."""

from typing import NamedTuple

import numpy as np

from vessel_monai.core.measurements import Table, Value


class TablePart(NamedTuple):
    """One frame's rows of `table`, as comma-separated lines. No cell needs quoting."""

    table: str
    frame: str
    heading: str
    body: str


def format_cell(value: Value) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def format_table(name: str, frame: int | None, table: Table) -> TablePart:
    columns = [map(format_cell, np.asarray(column).tolist()) for column in table.values()]
    body = "\n".join(map(",".join, zip(*columns, strict=True)))
    return TablePart(name, format_cell(frame), ",".join(table), body)
