"""Output directories that commit 3084fc4 wrote; `generate.py` beside the archive has the calls."""

import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from support import read_rows

from vessel_monai.batch import output_directory
from vessel_monai.batch.fingerprints import get_stamp
from vessel_monai.batch.stored_results import DATABASE, find_stored_result

ARCHIVE = Path(__file__).parents[1] / "fixtures/output_directories/format_1.tar.xz"
ORIGINAL_DIRECTORY = "/tmp/study"
TABLES = ("results.csv", "segments.csv", "lesions.csv", "profiles.csv")
PENDING = "the run was stopped before this file"


@pytest.fixture(autouse=True)
def extract_archive(tmp_path, small_photographs):
    """Restores what extraction changes: the inputs' paths and stamps, and the outputs' mtimes."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "new.png").write_bytes(small_photographs[0])
    for out in tmp_path.glob(f"*/{DATABASE}"):
        with closing(sqlite3.connect(out)) as database, database:
            for key, stamp in database.execute("SELECT path, stamp FROM files").fetchall():
                path = tmp_path / Path(os.fsdecode(key)).relative_to(ORIGINAL_DIRECTORY)
                if path.exists():
                    stamp = f"{get_stamp(path)} {stamp.split(maxsplit=3)[3]}"
                query = "UPDATE files SET path = ?, stamp = ? WHERE path = ?"
                database.execute(query, [bytes(path), stamp, key])
                for table in ("outputs", "details"):
                    query = f"UPDATE {table} SET source = ? WHERE source = ?"
                    database.execute(query, [bytes(path), key])
            for path, mtime in database.execute("SELECT path, time FROM outputs"):
                os.utime(out.parents[1] / path, ns=(mtime, mtime))


def read_tables(out):
    """Without empty cells, because other inputs add columns."""
    return {
        table: [{k: cell for k, cell in row.items() if cell} for row in read_rows(out, table)]
        for table in TABLES
        if Path(out, table).exists()
    }


def read_outputs(out):
    return {path: path.read_bytes() for path in Path(out).glob("[!.]*/**/*") if path.is_file()}


@pytest.mark.parametrize("out", ["segment", "analyze", "measure", "interrupted"])
@pytest.mark.parametrize("options", [[], ["--redo", "--model", "bpenet"]])
def test_a_call_on_other_inputs_keeps_everything(call, out, options):
    tables, outputs = read_tables(out), read_outputs(out)
    assert call("segment", "new.png", *options, out=out) == 0
    for row in tables["results.csv"]:
        if row.get("reason") == PENDING:
            row["reason"] = "not processed yet: the run is in progress or was stopped"
    new_tables = read_tables(out)
    assert {table: new_tables[table][: len(rows)] for table, rows in tables.items()} == tables
    assert new_tables["results.csv"][-1]["input"] == "new.png"
    assert read_outputs(out).items() >= outputs.items()
    views = [path.relative_to(out) for path in outputs if path.suffix == ".js"]
    assert bool(views) == (out != "segment")
    assert all(f'"{view}"' in Path(out, "report.html").read_text() for view in views)


def test_a_result_that_the_table_had_dropped_returns(call, tmp_path):
    call("segment", "new.png", out="analyze")
    for table in TABLES[:2]:
        assert str(tmp_path / "photos/earlier.jpg") in {
            row["input"] for row in read_rows("analyze", table)
        }


@pytest.mark.parametrize(
    ("out", "arguments", "status"),
    [
        ("segment", "segment list.csv --overlay --nifti --artery-vein", 1),
        ("analyze", "analyze list.csv", 1),
        ("measure", "measure run.tif --kind coronary --mm-per-px 0.25", 0),
    ],
)
def test_the_same_call_redoes_nothing(call, out, arguments, status):
    tables, outputs = read_tables(out), read_outputs(out)
    assert call(*arguments.split(), out=out) == status
    new_tables = read_tables(out)
    assert {table: new_tables[table][: len(rows)] for table, rows in tables.items()} == tables
    assert len(new_tables["results.csv"]) == len(tables["results.csv"]) + (out == "analyze")
    assert read_outputs(out) == outputs


@pytest.mark.parametrize(
    ("out", "arguments"),
    [("interrupted", "analyze list.csv"), ("killed", "segment list.csv --nifti")],
)
def test_a_stopped_run_resumes(call, out, arguments):
    first_mask = Path(out, "masks/photos/a.png")
    mtime = first_mask.stat().st_mtime_ns
    assert call(*arguments.split(), out=out) == 1
    columns = ("input", "status", "list_status")
    assert [[row[name] for name in columns] for row in read_rows(out)] == [
        [row[name] for name in columns] for row in read_rows("segment")
    ]
    assert first_mask.stat().st_mtime_ns == mtime


def test_a_redo_replaces_the_outputs_under_their_names(call):
    before = read_rows("segment")[-1]
    assert call("segment", "photos/b.jpg", "--model", "bpenet", "--redo", out="segment") == 0
    after = read_rows("segment")[-1]
    assert after["model"].startswith("bpenet")
    for column in ("mask", "av_mask", "nifti", "overlay", "list_status"):
        assert after[column] == before[column]


def test_a_failed_migration_changes_nothing(call, monkeypatch):
    def migrate_and_fail(*arguments):
        migrate(*arguments)
        raise KeyboardInterrupt

    migrate, before = output_directory.migrate_format_1, Path("analyze", DATABASE).read_bytes()
    monkeypatch.setattr(output_directory, "migrate_format_1", migrate_and_fail)
    assert call("segment", "new.png", out="analyze") == 130
    assert Path("analyze", DATABASE).read_bytes() == before


def test_a_mask_leads_to_its_source_in_both_formats(call, tmp_path):
    before = find_stored_result(Path("analyze/masks/visit2/a.png"))
    assert before.source == tmp_path / "photos/visit2/a.jpg"
    assert before.rows[0]["quality"] == read_rows("analyze")[1]["quality"]
    call("segment", "new.png", out="analyze")
    assert find_stored_result(Path("analyze/masks/visit2/a.png")) == before
    assert find_stored_result(Path("analyze/results.csv")) is None
