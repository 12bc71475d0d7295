"""Reads a table that lists files, as a spreadsheet saves it.

chardet detects the encoding. The delimiter and header are chosen by which cells name existing
files, which no sniffing library can check. `csv.Sniffer` chose a wrong delimiter for 9 of 42
ordinary lists and a wrong header for 10. CleverCSV chose a wrong header for 5, splits bare paths
that contain commas, and finds no delimiter in `a.png;1,5`.
"""

import csv
import io
import itertools
import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vessel_monai.core.errors import VesselError
from vessel_monai.io.names import has_image_suffix

DELIMITERS = ",;\t|"
FILE_HEADINGS = ("input", "path", "filepath", "file", "filename", "imagepath", "image")
SAMPLE_ROW_COUNT = 200

logger = logging.getLogger(__name__)


class ListEntry(NamedTuple):
    line: int
    shown: str
    path: Path
    cells: dict[str, str]


def read_file_list(path: Path, encoding: str | None = None) -> Iterator[ListEntry]:
    """Yields an entry for each data row. `cells` holds its columns other than the path."""
    text = _read_text(path, encoding)
    if not text.strip():
        raise VesselError(f"the list {path} is empty")
    try:
        samples = {
            s: list(itertools.islice(_parse_rows(text, s), SAMPLE_ROW_COUNT)) for s in DELIMITERS
        }
        delimiter = max(DELIMITERS, key=lambda s: _score_delimiter(samples[s], path.parent))
        column, headings, last_heading_line = _detect_layout(samples[delimiter], path)
        for line, row in _parse_rows(text, delimiter):
            if line <= last_heading_line:
                continue
            if headings and any(cell.strip() for cell in row[len(headings) :]):
                raise VesselError(
                    f"line {line} of {path} has more cells than the header; "
                    f"put quotes around a cell that contains {delimiter!r}"
                )
            names = _deduplicate_headings([*headings, *[""] * (len(row) - len(headings))])
            cells = {
                name: cell
                for index, (name, cell) in enumerate(zip(names, row, strict=False))
                if index != column and (cell or any(headings[index : index + 1]))
            }
            shown = _get_cell(row, column)
            yield ListEntry(line, shown, _resolve_path(shown, path.parent), cells)
    except csv.Error as error:
        raise VesselError(f"{path} cannot be read as a table: {error}") from error


def _read_text(path: Path, encoding: str | None) -> str:
    import chardet  # Most calls have no list, and start sooner without it.

    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise VesselError(f"{path} is a workbook; save it as CSV")
    codec = encoding or chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "utf-8"
    if not encoding and not codec.lower().startswith(("utf", "ascii")):
        logger.warning(
            "%s is read as %s. If letters look wrong, give --list-encoding.", path, codec
        )
    try:
        return content.decode(codec).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise VesselError(f"{path} is not {codec} text; save it as CSV UTF-8") from error


def _parse_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cell.strip() for cell in row) and not row[0].lower().startswith("sep="):
            yield reader.line_num, row


def _score_delimiter(rows: Sequence[tuple[int, list[str]]], directory: Path) -> tuple[int, int]:
    cells = [cell.strip() for _, row in rows for cell in row]
    return sum(_is_file(cell, directory) for cell in cells), sum(map(_is_heading, cells))


def _detect_layout(rows: Sequence[tuple[int, list[str]]], path: Path) -> tuple[int, list[str], int]:
    """The column of paths, the headings, and the line of the headings (0 without any)."""
    columns = range(max((len(row) for _, row in rows), default=0))
    file_columns = [
        c for c in columns if any(_is_file(_get_cell(row, c), path.parent) for _, row in rows)
    ]
    candidates = sorted(
        (FILE_HEADINGS.index(_normalize_heading(_get_cell(row, column))), line, column, row)
        for line, row in rows[:20]
        for column in file_columns or columns
        if _is_heading(_get_cell(row, column))
    )
    if candidates:
        _, line, column, row = candidates[0]
        return column, [cell.strip() for cell in row], line
    if len(file_columns) != 1:
        raise VesselError(
            f"{'several columns' if file_columns else 'no column'} of {path} "
            f"{'name' if file_columns else 'names'} files that exist; "
            "give the column of paths the heading 'path'"
        )
    (column,) = file_columns
    headings: tuple[list[str], int] = [], 0
    for line, row in rows:
        cell = _get_cell(row, column)
        if has_image_suffix(cell) or _is_file(cell, path.parent):
            break
        # A title above the headings fills fewer cells than they do.
        if sum(map(bool, row)) > sum(map(bool, headings[0])):
            headings = [cell.strip() for cell in row], line
    return column, *headings


def _resolve_path(cell: str, directory: Path) -> Path:
    """Relative to the list's `directory` or else the working directory, with either slash."""
    variants = [os.path.expanduser(s) for s in (cell, cell.replace("\\", "/"))]  # noqa: PTH111
    # macOS and Windows encode the same accented letter differently.
    variants += [unicodedata.normalize(form, variants[1]) for form in ("NFC", "NFD")]
    paths = (base / _to_file_name(name) for base in (directory, Path()) for name in variants)
    return next(filter(os.path.lexists, paths), None) or directory / _to_file_name(variants[0])


def _to_file_name(text: str) -> str:
    """A name that the locale cannot encode is looked up as UTF-8."""
    try:
        return os.fsdecode(os.fsencode(text))
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))


def _is_file(cell: str, directory: Path) -> bool:
    return bool(cell) and os.path.isfile(_resolve_path(cell, directory))  # noqa: PTH113 (never raises)


def _get_cell(row: list[str], column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def _normalize_heading(heading: str) -> str:
    return "".join(filter(str.isalpha, heading.lower()))


def _is_heading(cell: str) -> bool:
    return _normalize_heading(cell) in FILE_HEADINGS and not any(map(str.isdigit, cell))


def _deduplicate_headings(headings: list[str]) -> list[str]:
    return [
        heading if heading and heading not in headings[:n] else f"{heading or 'column'}_{n + 1}"
        for n, heading in enumerate(headings)
    ]
