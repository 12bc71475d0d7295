"""Upgrades a result store from format 1.

Format 1 has the rows, outputs and details of every file. The `input` cells and list cells are
only in `results.csv`, which lists the latest call, and the models are only in `run.json`.
"""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from vessel_monai.batch.entries import EntryIndex
from vessel_monai.batch.result_store import ResultStore, Rows, fold_name, get_model_title
from vessel_monai.batch.settings import ModelVersion, ResultSettings
from vessel_monai.batch.tasks import EXTRA_OUTPUTS
from vessel_monai.core.columns import VIEW
from vessel_monai.io.tables import COLUMNS, unescape_formula

NEW_FILE_COLUMNS = (
    "digest TEXT",
    "settings_id INT",
    "overrides TEXT",
    "model TEXT",
    "run_id INT",
    "failure TEXT",
)
PENDING_ROW = {"status": "failed", "reason": "the run was stopped before this file"}
MAX_COMPARED_FILES = 20


def migrate_format_1(store: ResultStore, table_path: Path, record_path: Path) -> None:
    """Call it inside a transaction, after `create_tables`."""
    for column in NEW_FILE_COLUMNS:
        store.execute(f"ALTER TABLE files ADD COLUMN {column}")
    record = json.loads(record_path.read_bytes()) if record_path.exists() else {}
    _migrate_files(store, record.get("models", {}))
    entries = EntryIndex(store)
    if table_path.exists():
        extras = record.get("settings", {}).get("outputs", EXTRA_OUTPUTS)
        _migrate_table(store, entries, table_path, extras)
    unlisted = "FROM files WHERE path NOT IN (SELECT path FROM entries WHERE path IS NOT NULL)"
    query = f"SELECT path {unlisted} AND rows IS NOT NULL ORDER BY rowid"
    for (key,) in store.execute(query).fetchall():
        entries.insert(key, os.fsdecode(key), {})
    entries.assign_positions()


def _migrate_files(store: ResultStore, model_files: dict[str, dict[str, str]]) -> None:
    """A stamp of format 1 is `SIZE MTIME CTIME EXTRA... KIND CHECKSUM... [OVERRIDES]`."""
    made_by = store.get_fact("made_by")
    if made_by is None:  # No run got as far as storing a file.
        return
    version, command, *checksums = made_by
    models = [
        ModelVersion(title, "".join(checksums[index : index + 1]), tuple(files.items()))
        for index, (title, files) in enumerate(model_files.items())
    ]
    for (key,) in store.execute("SELECT path FROM files").fetchall():
        stamp, rows = store.execute("SELECT stamp, rows FROM files WHERE path = ?", key).fetchone()
        description, bracket, overrides = stamp.partition("[")
        words = description.split()
        extras = tuple(sorted({*EXTRA_OUTPUTS} & {*words}))
        settings = ResultSettings(
            version,
            command,
            extras,
            "coronary" if "coronary" in words else "fundus",
            len(checksums) == 1,
            tuple(models[: len(checksums)]),
            tuple(models[len(checksums) :] if "av_mask" in extras else ()),
        )
        store.execute(
            "UPDATE files SET stamp = ?, settings_id = ?, overrides = ?, model = ? WHERE path = ?",
            None if words[0] == "absent" else " ".join(words[:3]),
            rows and store.add_settings(settings),
            bracket + overrides,
            get_model_title(json.loads(rows or "[]")),
            key,
        )


def _migrate_table(
    store: ResultStore, entries: EntryIndex, path: Path, extras: Iterable[str]
) -> None:
    matcher = FileMatcher(store)
    own_columns = {*COLUMNS, *extras, VIEW}
    listings = []
    for row in _read_first_frames(path):
        key, stored_rows = matcher.match_row(row)
        own_columns.update(*stored_rows)
        cells = {name: cell for name, cell in row.items() if name not in own_columns}
        listings.append((key, row["input"], None if key else row["reason"], cells))
    for key, shown, problem, cells in listings:
        list_cells = {
            _restore_heading(name, own_columns): cell
            for name, cell in cells.items()
            if name not in own_columns
        }
        entries.insert(key, shown, {"": list_cells}, problem)


def _read_first_frames(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["frame"] in ("", "0"):
                yield {unescape_formula(name): unescape_formula(cell) for name, cell in row.items()}


def _restore_heading(heading: str, own_columns: set[str]) -> str:
    name = heading.removeprefix("list_")
    return name if name in own_columns else heading


class FileMatcher:
    """Finds the file of a table row, whose `input` is relative to an unknown directory."""

    def __init__(self, store: ResultStore) -> None:
        self.store = store
        self.keys: dict[int, list[bytes]] = defaultdict(list)
        for key, rows in store.execute("SELECT path, rows FROM files ORDER BY rowid"):
            first_row = json.loads(rows)[0] if rows else PENDING_ROW
            for signature in _generate_signatures(os.fsdecode(key), first_row):
                self.keys[signature].append(key)

    def match_row(self, row: dict[str, str]) -> tuple[bytes | None, Rows]:
        """The file with the longest common path suffix, and among those the most equal cells."""
        for signature in _generate_signatures(row["input"], row):
            if keys := self.keys.get(signature):
                files = {key: self._get_rows(key) for key in keys[:MAX_COMPARED_FILES]}
                key = max(files, key=lambda key: _count_equal_cells(files[key], row))
                # Of equal candidates, the next row takes the next one.
                keys.remove(key)
                keys.append(key)
                return key, files[key]
        return None, []

    def _get_rows(self, key: bytes) -> Rows:
        return json.loads(
            self.store.get_value("SELECT rows FROM files WHERE path = ?", key) or "[]"
        )


def _generate_signatures(path: str, row: dict[str, str]) -> Iterator[int]:
    """A hash of the row's status and mask with each suffix of `path`, longest first."""
    written = path.encode(errors="backslashreplace").decode()
    parts = fold_name(written).replace("\\", "/").split("/")
    cells = tuple(row.get(name, "") for name in ("status", "reason", "mask"))
    for start in range(len(parts)):
        yield hash((*parts[start:], cells))


def _count_equal_cells(stored_rows: Rows, row: dict[str, str]) -> int:
    return len(stored_rows[0].items() & row.items()) if stored_rows else 0
