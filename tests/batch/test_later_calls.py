"""What a call does to the results of earlier calls in its output directory."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import read_rows, read_rows_by_name

import vessel_monai
from vessel_monai.batch import settings, worker
from vessel_monai.batch.publishing import ResultPublisher
from vessel_monai.inference.bundle import Bundle


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, small_photographs):
    (tmp_path / "in").mkdir()
    for index, content in enumerate(small_photographs):
        (tmp_path / f"in/{index}.png").write_bytes(content)


@pytest.fixture
def processed_names(call, monkeypatch):
    """The file names that reach a worker."""
    names, submit_tasks = [], worker.WorkerPool._submit_tasks

    def record_tasks(pool, config, tasks):
        names.extend(Path(task.path).name for task in tasks)
        return submit_tasks(pool, config, tasks)

    monkeypatch.setattr(worker.WorkerPool, "_submit_tasks", record_tasks)
    return names


def read_files():
    paths = (path for path in Path("out").glob("[!.]*/**/*") if path.is_file())
    return {path: path.read_bytes() for path in (*paths, *Path("out").glob("*.csv"))}


def read_column(name):
    return [row[name] for row in read_rows("out")]


def test_an_unmounted_drive_keeps_its_results(call, caplog):
    # These paths resolve from the working directory only while the files exist.
    Path("lists").mkdir()
    Path("lists/list.csv").write_text("path,age\nin/0.png,61\nin\\1.png,47\n")
    call("analyze", "lists/list.csv")
    before = read_files()
    Path("in").rename("unmounted")
    assert call("analyze", "lists/list.csv") == 0
    assert read_files() == before
    assert "2 input(s) cannot be opened" in caplog.text

    assert call("analyze", "lists/list.csv", "--redo") == 1
    assert all("earlier result" in warnings for warnings in read_column("warnings"))
    Path("unmounted").rename("in")
    assert call("analyze", "lists/list.csv") == 0
    assert read_files() == before


@pytest.mark.parametrize("options", [[], ["--redo"], ["--model", "fundus"]])
def test_segment_after_analyze_loses_nothing(call, options):
    Path("list.csv").write_text("path,age\nin/0.png,61\n")
    model = options if "--model" in options else []
    call("analyze", "list.csv", "--overlay", "--probability", "--um-per-px", 80, *model)
    before = read_files()
    assert call("segment", "in/0.png", *options) == 0
    assert read_files() == before


def test_a_damaged_input_keeps_its_result_in_a_failed_row(call):
    call("segment", "in")
    mask, content = Path("out/masks/1.png").read_bytes(), Path("in/1.png").read_bytes()
    os.truncate("in/1.png", 999)
    assert call("segment", "in") == 1
    row = read_rows_by_name("out")["1.png"]
    assert row["status"] == "failed" and "from before the file changed" in row["reason"]
    assert Path("out", row["mask"]).read_bytes() == mask
    assert call("segment", "in/0.png") == 0
    Path("in/1.png").write_bytes(content)
    assert call("segment", "in") == 0
    assert read_column("reason") == ["", "", ""]


def test_only_redo_replaces_the_results_of_another_model(call, capsys):
    call("segment", "in", "--overlay")
    before = read_files()
    assert call("segment", "in", "--model", "bpenet") == 2
    assert "--redo" in capsys.readouterr().err and read_files() == before

    assert call("segment", "in/1.png", "--model", "bpenet", "--redo") == 0
    after = read_files()
    assert after.keys() == before.keys()
    assert {path.as_posix() for path in after if after[path] != before[path]} == {
        "out/results.csv",
        "out/masks/1.png",
        "out/overlays/1.png",
    }
    assert [title.split()[0] for title in read_column("model")] == ["fundus", "bpenet", "fundus"]
    assert json.loads(Path("out/run.json").read_text())["models"].keys() == {*read_column("model")}


def test_commands_may_have_different_default_bundles(call, monkeypatch, processed_names):
    def select_bundles(model, command, extras):
        return [
            Bundle.find("bpenet" if command == "analyze" else "fundus"),
            Bundle.find("coronary"),
        ]

    for module in ("settings", "planning", "run"):
        monkeypatch.setattr(f"vessel_monai.batch.{module}.select_bundles", select_bundles)
    assert [call(command, "in/0.png") for command in ("segment", "analyze", "segment")] == [0] * 3
    assert len(processed_names) == 2
    assert call("segment", "in/0.png", "--overlay") == 0
    (row,) = read_rows("out")
    assert row["model"].startswith("bpenet") and row["overlay"] and row["vessel_density_pct"]


def test_other_weights_under_the_same_title_get_another_label(call, monkeypatch):
    def with_other_weights(bundle):
        return describe(bundle)._replace(files=(("models/model.pt", "0123456789"),))

    call("segment", "in/0.png")
    describe = settings.ModelVersion.from_bundle
    monkeypatch.setattr(settings.ModelVersion, "from_bundle", with_other_weights)
    call("segment", "in/1.png")
    title = Bundle.find("fundus").title
    assert read_column("model") == [title, f"{title} (01234567)"]


def test_results_of_an_earlier_version_stay_until_redo(call, monkeypatch, caplog, processed_names):
    call("segment", "in/0.png")
    monkeypatch.setattr(vessel_monai, "__version__", "99")
    assert call("segment", "in") == 0
    assert processed_names == ["0.png", "1.png", "2.png"]
    assert "1 input(s) keep results of another version" in caplog.text


@pytest.mark.parametrize("masks", ["out/masks/1.png", "out/masks", "link.png"])
def test_measuring_our_own_masks_changes_none(call, masks):
    call("segment", "in")
    Path("link.png").symlink_to("out/masks/1.png")
    rows, files = read_rows("out"), read_files()
    assert call("measure", masks, "--redo") == 0
    del files[Path("out/results.csv")]
    assert read_files().items() >= files.items()
    new_rows = read_rows("out")
    assert all(new.items() >= old.items() for old, new in zip(rows, new_rows, strict=False))
    assert len(new_rows) == (6 if masks == "out/masks" else 4)


@pytest.mark.parametrize("overlay", ["out/overlays/0.png", "link.png"])
def test_an_output_that_is_also_an_input_is_not_replaced(call, overlay):
    call("segment", "in/0.png", "--overlay")
    Path("link.png").symlink_to("out/overlays/0.png")
    before = Path(overlay).read_bytes()
    call("segment", "in/0.png", overlay, "--model", "bpenet", "--redo")
    assert Path(overlay).read_bytes() == before
    assert read_rows("out")[0]["overlay"] == "overlays/0~2.png"


def test_a_stopped_redo_resumes(call, monkeypatch, processed_names):
    def interrupt_at_second_file(publisher, task, result):
        if task.name == "1":
            raise KeyboardInterrupt
        add_result(publisher, task, result)

    call("segment", "in")
    add_result, redo = ResultPublisher.add_result, ("segment", "in", "--model", "bpenet", "--redo")
    with monkeypatch.context() as patch:
        patch.setattr(ResultPublisher, "add_result", interrupt_at_second_file)
        patch.setattr("vessel_monai.batch.executors.BATCHES_IN_FLIGHT_PER_WORKER", 1)
        assert call(*redo) == 130
    assert [title.split()[0] for title in read_column("model")] == ["bpenet", "fundus", "fundus"]
    processed_names.clear()
    assert call(*redo) == call(*redo) == 0
    assert processed_names == ["1.png", "2.png", "0.png", "1.png", "2.png"]


def test_a_scale_applies_until_it_is_replaced_or_withdrawn(call):
    def analyze(*arguments):
        assert call("analyze", *arguments) == 0
        return read_rows("out")[0].get("um_per_px")

    Path("list.csv").write_text("path,um_per_px\nin/0.png,80\n")
    assert analyze("list.csv") == analyze("in/0.png") == "80"
    Path("list.csv").write_text("path\nin/0.png\n")
    assert not analyze("list.csv")
    assert analyze("in/0.png", "--um-per-px", 80) == analyze("list.csv") == "80"
    assert not analyze("list.csv", "--redo")


def test_a_corrected_list_replaces_its_rows_and_cells(call):
    Path("list.csv").write_text("path,name\nin/2.png,x\nin/2.png,y\nin/typo.png,z\n,w\nin/1.png,v")
    assert call("segment", "list.csv") == 1
    assert call("segment", "in/0.png") == 0
    assert read_column("status") == ["ok", "ok", "failed", "failed", "ok", "ok"]
    Path("list.csv").write_text("path,id\nin/1.png,7\nin/2.png,8\n")
    assert call("segment", "list.csv") == 0
    assert read_column("input") == ["in/1.png", "in/2.png", "in/0.png"]
    assert read_column("id") == ["7", "8", ""] and "name" not in read_rows("out")[0]


def test_a_moved_study_is_neither_repeated_nor_counted_twice(call, monkeypatch, processed_names):
    call("segment", "in")
    rows = read_rows("out")
    for name in ("in", "out"):
        shutil.copytree(name, f"moved/{name}", copy_function=shutil.copyfile)
        shutil.rmtree(name)
    monkeypatch.chdir("moved")
    assert call("segment", "in") == 0
    assert (read_rows("out"), len(processed_names)) == (rows, 3)


def test_different_files_never_share_an_input_cell(call, monkeypatch, tmp_path):
    call("segment", "in/0.png")
    Path("other/in").mkdir(parents=True)
    Path("in/1.png").rename("other/in/0.png")
    Path("in/0.png").unlink()
    monkeypatch.chdir("other")
    call("segment", "in/0.png", out="../out")
    rows = read_rows("../out")
    assert [row["input"] for row in rows] == [str(tmp_path / "in/0.png"), "in/0.png"]
    assert len({Path("../out", row["mask"]).read_bytes() for row in rows}) == 2
