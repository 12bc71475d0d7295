import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import compute_f1, read_mask_file, read_rows, run_cli, save_image

from vessel_monai.inference.bundle import Bundle


def get_mask_mtimes(out):
    return {path: path.stat().st_mtime_ns for path in (out / "masks").rglob("*.png")}


@pytest.fixture
def directories(tmp_path, retina):
    for index in range(3):
        save_image(tmp_path / f"in/{index}.png", np.rot90(retina, index))
    return tmp_path / "in", tmp_path / "out"


def test_every_file_has_a_row_and_its_own_mask(tmp_path, retina, retina_mask):
    directory = tmp_path / "in"
    names = [
        "a/eye.png",
        "b/eye.png",
        "b/eye.tif",
        "b/EYE.png",
        "b/eye.png.bmp",
        "b/eye.png.d/x.png",
        'it\'s, "眼" ü.png',
        "two\nlines.png",
        "=1+1.png",
        "x" * 251 + ".png",
        os.fsdecode(b"\xe9.png"),
    ]
    for index, name in enumerate(names):
        save_image(directory / name, retina[:, index:], compress_level=1)
    (directory / "notes.txt").write_text("hello")
    (directory / "empty.jpg").touch()
    (directory / "page.jpg").write_text("<html>")
    (directory / "a/loop").symlink_to(directory)
    (directory / "gone.png").symlink_to("nowhere")
    os.mkfifo(directory / "pipe")
    for _ in range(2):
        process = run_cli("segment", ".", "-o", "out", cwd=directory)
        assert process.returncode == 1
        assert process.stderr.splitlines()[-1].endswith("11 ok, 3 failed, 2 skipped")
    table = {row["input"].removeprefix("./"): row for row in read_rows(directory / "out")}
    assert all(row["reason"] for row in table.values() if row["status"] != "ok")
    for index, name in enumerate(names):
        row = table[name.encode(errors="backslashreplace").decode()]
        assert compute_f1(read_mask_file(directory / "out", row), retina_mask[:, index:]) > 0.9


def test_optional_outputs_and_the_record(tmp_path, retina):
    path = save_image(tmp_path / "-eye.png", retina)
    run_cli("segment", "-o", "out", "--overlay", "--probability", "--", path.name, cwd=tmp_path)
    (row,) = read_rows(out := tmp_path / "out")
    assert row["input"] == "./-eye.png"
    mask = read_mask_file(out, row)
    probability, overlay = (
        np.asarray(Image.open(out / row[c])) for c in ("probability", "overlay")
    )
    assert probability[mask].min() >= probability[~mask].max() > 255
    assert np.array_equal((overlay != retina).any(axis=2), mask)
    record = json.loads((out / "run.json").read_text())
    assert record["finished"] and record["versions"]["onnxruntime"]
    assert (
        Bundle.find("fundus").checksums("models/model.pt").items()
        <= record["models"][row["model"]].items()
    )


def test_a_second_run_redoes_only_what_changed(directories, retina):
    directory, out = directories
    run_cli("segment", directory, "-o", out)
    before = get_mask_mtimes(out)
    save_image(directory / "1.png", retina)
    (out / "masks/2.png").unlink()
    assert run_cli("segment", directory, "-o", out).returncode == 0
    after = get_mask_mtimes(out)
    assert [path.name for path in sorted(after) if after[path] != before[path]] == [
        "1.png",
        "2.png",
    ]
    assert np.array_equal(*(read_mask_file(out, row) for row in read_rows(out)[:2]))


def test_the_users_files_in_the_output_directory_are_never_overwritten(directories, retina):
    directory, out = directories
    user_content = save_image(out / "masks/0.png", retina).read_bytes()
    run_cli("segment", directory, "-o", out)
    shutil.copy(out / "masks/0.png", out / "masks/1.png")
    run_cli("segment", directory, "-o", out, "--redo")
    assert [(out / f"masks/{n}.png").read_bytes() for n in (0, 1)] == [user_content, user_content]
    assert [row["mask"] for row in read_rows(out)] == [
        "masks/0~2.png",
        "masks/1~2.png",
        "masks/2.png",
    ]
    (out / "results.csv").write_text("my notes")
    assert run_cli("segment", directory, "-o", out).returncode == 2
    assert (out / "results.csv").read_text() == "my notes"


def test_wrong_calls_exit_with_2(directories):
    directory, out = directories
    (empty := directory.parent / "empty").mkdir()
    (text := directory.parent / "notes.txt").write_text("hello")
    calls = {
        "no file or directory": [directory / "absent", "-o", out],
        "no image was found": [empty, "-o", out],
        "No image for this command": [text, "-o", out],
        "there is no model": [directory, "-o", out, "--model", "fundis"],
        "cannot be the output directory": [directory, "-o", text],
    }
    for message, arguments in calls.items():
        process = run_cli("segment", *arguments)
        assert (process.returncode, message in process.stderr) == (2, True), process.stderr


def test_accented_names_are_printed_in_an_ascii_locale(tmp_path):
    (tmp_path / "list.csv").write_text("path,größe\nMüller.png,1\n", "utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = {"cwd": tmp_path, "env": os.environ | ascii_locale, "encoding": "utf-8"}
    assert "Müller.png" in run_cli("segment", "Müller.png", "-o", "out", **options).stderr
    (tmp_path / "Müller.png").write_text("")
    assert "größe/results.csv" in run_cli("segment", "list.csv", "-o", "größe", **options).stderr
    run_cli("segment", "Müller.png", "-o", "größe", **options)
    (row,) = read_rows(tmp_path / "größe")
    assert (row["input"], row["reason"], row["größe"]) == ("Müller.png", "the file is empty", "1")
