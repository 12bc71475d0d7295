"""Tables that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

COLUMNS = ("input", "frame", "status", "reason", "warnings", "model", "mask")
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?%?")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, columns))
        for row in rows:
            writer.writerow(
                escape_formula(row.get(name, ""), is_path=name == "input") for name in columns
            )


def format_line_start(shown: str, frame: str) -> str:
    """The cells `input` and `frame`, and the comma after them."""
    line = io.StringIO()
    csv.writer(line).writerow([escape_formula(shown, is_path=True), frame, ""])
    return line.getvalue().removesuffix("\r\n")


def unescape_formula(cell: str) -> str:
    """The inverse of `escape_formula` for a cell that is not a path."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def escape_formula(cell: str, is_path: bool = False) -> str:
    """Prefixes a cell that would be a formula with `'`, or a path with `./` to keep it valid."""
    if not FORMULA.match(cell) or (NUMBER.fullmatch(cell) and not is_path):
        return cell
    return f"./{cell}" if is_path else f"'{cell}"
