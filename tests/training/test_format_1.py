"""Runs that release 0.1.0 wrote, with a tiny network, on four views of the `retina` fixture."""

import json
import shutil
from pathlib import Path

import monai.bundle
import numpy as np
import pytest
import torch
from PIL import Image
from support import compute_f1, read_mask_file, read_rows, run_cli, save_image

from vessel_monai.core.errors import describe_error
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.export_record import ExportRecord

FIXTURES = Path(__file__).parents[1] / "fixtures/format_1_runs"
# The overrides that started the run `unfinished`, which stopped after its second epoch.
ORIGINAL_OVERRIDES = {
    "manifest": "set/manifest.json", "widths": [6, 6], "depths": [1, 1], "size": 400,
    "max_size": 400, "other_cameras": False, "batch_size": 4, "patch_size": 48, "epochs": 3,
    "steps_per_epoch": 40, "export": False,
}  # fmt: skip


@pytest.fixture
def runs(tmp_path, own_set, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").symlink_to(own_set.parent)
    return shutil.copytree(FIXTURES, tmp_path / "runs")


def run_config(path, **overrides):
    monai.bundle.run(config_file=str(path), **overrides)


def count_steps(directory):
    weights = torch.load(directory / "models/model.pt")
    (count,) = {int(v) for name, v in weights.items() if name.endswith("num_batches_tracked")}
    return count


@pytest.mark.parametrize("on_own_config", [False, True])
def test_an_unfinished_run_resumes(runs, find_mlflow_runs, on_own_config):
    directory = runs / "unfinished"
    root = directory if on_own_config else Bundle.find("fundus").root
    overrides = {"run_name": "unfinished"} | ({} if on_own_config else ORIGINAL_OVERRIDES)
    with pytest.raises(RuntimeError) as raised:
        run_config(root / "configs/train.json", **overrides, gamma=2)
    assert "another gamma" in describe_error(raised.value)

    run_config(root / "configs/train.json", **overrides)
    assert json.loads((directory / "run.json").read_text())["finished"]
    assert count_steps(directory) == 120
    client, (run,) = find_mlflow_runs(directory)
    assert [m.step for m in client.get_metric_history(run.info.run_id, "train_loss")] == [120]
    # The trapezoid at the 100th step of 120, whose index is 99, from a rate of 0.01.
    assert run.data.metrics["lr"] == pytest.approx(0.01 * (1 - 99 / 120) / 0.7)
    # Its first epoch had a loss of 0.67 and its second 0.49.
    assert run.data.metrics["train_loss"] < 0.55


def test_a_fine_tuned_bundle_gives_its_masks(runs, retina, capsys):
    directory, image_path = runs / "fine_tuned", save_image(Path("eye.png"), retina)
    expected = np.asarray(Image.open(FIXTURES / "fine_tuned_mask.png"))
    assert ExportRecord.read(Bundle(directory))
    run_cli("segment", image_path, "-o", "out", "--model", directory)
    assert compute_f1(read_mask_file("out", read_rows("out")[0]), expected) > 0.999

    run_config(directory / "configs/inference.json", dataset_dir=str(image_path))
    assert compute_f1(np.asarray(Image.open("masks/eye.png")) == 255, expected) > 0.999
    run_config(directory / "configs/evaluate.json")
    assert "pooled" in capsys.readouterr().out


def test_a_fine_tuned_bundle_trains_further_on_its_own_config(runs):
    config_file = runs / "fine_tuned/configs/train.json"
    run_config(config_file, finetune=True, steps_per_epoch=2, export=False, run_name="next")
    assert count_steps(runs / "next") == count_steps(runs / "fine_tuned") + 2
    assert [spec.name for spec in Bundle.find(runs / "next").outputs] == ["vessels"]
