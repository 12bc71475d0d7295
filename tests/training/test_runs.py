import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    build_bundle_command,
    compute_f1,
    read_mask_file,
    read_rows,
    run_cli,
    save_image,
    wait_until,
)

import vessel_monai
from vessel_monai.core.errors import describe_error
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.torch_predictor import TorchPredictor

FINE_TUNING = {"finetune": True, "learning_rate": 1e-4, "export": True}


def load_weights(directory):
    return torch.load(directory / "models/model.pt")


def segment_with_cli(retina, model, tmp_path):
    run_cli(
        "segment", save_image(tmp_path / "a.png", retina), "-o", tmp_path / "out", "--model", model
    )
    return read_mask_file(tmp_path / "out", read_rows(tmp_path / "out")[0])


def test_a_fine_tuned_run_is_a_model_with_its_own_gamma(
    train, find_mlflow_runs, retina, retina_mask, tmp_path
):
    shipped = Bundle.find("fundus").checksum()
    directory = train("fundus", gamma=0.4, steps_per_epoch=50, **FINE_TUNING)
    assert Bundle.find("fundus").checksum() == shipped
    assert ("gamma", {"gamma": 0.4}) in ExportRecord.read(Bundle(directory)).steps
    mask = segment_with_cli(retina, directory, tmp_path)
    assert compute_f1(mask, TorchPredictor(Bundle(directory), "cpu")([retina])[0].mask) > 0.999
    assert 0.8 < compute_f1(mask, retina_mask) < 0.999
    assert (
        str(Path(vessel_monai.__file__).parent).encode()
        not in (directory / "models/model.onnx").read_bytes()
    )

    client, (run,) = find_mlflow_runs(directory)
    assert run.info.status == "FINISHED"
    assert {"seed": "0", "gamma": "0.4"}.items() <= run.data.params.items()
    assert run.data.metrics["val_f1"] > 0.8 > run.data.metrics["loss"] > 0
    artifacts = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path)))
    assert list(artifacts.glob("overlays/*/*.png"))
    assert np.array_equal(vessel_monai.segment(retina, artifacts / "bundle").mask, mask)


def test_an_added_monai_transform_is_not_skipped(train, retina, retina_mask, tmp_path):
    preparation = Bundle.find("fundus").read_json("configs/train.json")["preparation"]
    preparation.insert(2, {"_target_": "GaussianSmoothd", "keys": "image", "sigma": 2})
    directory = train("fundus", preparation=preparation, **FINE_TUNING)
    mask = segment_with_cli(retina, directory, tmp_path)
    assert compute_f1(mask, TorchPredictor(Bundle(directory), "cpu")([retina])[0].mask) > 0.999
    assert 0.5 < compute_f1(mask, retina_mask) < 0.92


def test_training_from_scratch_learns(train, find_mlflow_runs):
    directory = train(
        "fundus", steps_per_epoch=150, batch_size=6, other_cameras="false", size=512, max_size=512
    )
    assert json.loads((directory / "configs/train.json").read_text())["other_cameras"] is False
    assert find_mlflow_runs(directory)[1][0].data.metrics["val_f1"] > 0.6


def test_a_killed_run_resumes_to_the_same_weights_in_one_mlflow_run(
    train, find_mlflow_runs, quick, tmp_path
):
    settings = {"epochs": 4, "steps_per_epoch": 15, "width": 2, "keep": 0.9, "max_size": 96}
    directory = Path(quick["output_dir"]) / "killed"
    command = build_bundle_command("frdnet", "train", **quick | settings, run_name="killed")
    # The thread count changes the rounding.
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        wait_until((directory / "checkpoint.pt").exists)
        process.kill()
    with pytest.raises(vessel_monai.VesselError, match="has its training finished"):
        Bundle.find(directory)
    with pytest.raises(RuntimeError) as raised:
        train("frdnet", **settings, run_name="killed", gamma=2)
    assert "another gamma" in describe_error(raised.value)
    train("frdnet", **settings, run_name="killed")
    expected = load_weights(train("frdnet", **settings))
    torch.testing.assert_close(load_weights(directory), expected, rtol=1e-3, atol=1e-4)
    client, (run,) = find_mlflow_runs(directory)
    assert run.info.status == "FINISHED"
    history = client.get_metric_history(run.info.run_id, "train_loss")
    assert [metric.step for metric in history].count(15) == 1
    assert not list(tmp_path.iterdir())


def test_two_processes_train_one_run(quick, find_mlflow_runs, tmp_path):
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    launcher = *torchrun, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m"
    settings = quick | {
        "output_dir": tmp_path,
        "finetune": True,
        "learning_rate": 1e-4,
        "epochs": 2,
    }
    subprocess.run(
        build_bundle_command("fundus", "train", launcher=launcher, **settings), check=True
    )
    (directory,) = tmp_path.glob("fundus-*")
    (run,) = find_mlflow_runs(directory)[1]
    assert (run.info.status, run.data.metrics["val_f1"] > 0.8) == ("FINISHED", True)


def test_a_finished_run_or_a_bundle_is_never_trained_into(train):
    finished, shipped = train("fundus"), Bundle.find("fundus").root
    for directory in (finished, shipped):
        with pytest.raises(RuntimeError) as raised:
            train("fundus", output_dir=str(directory.parent), run_name=directory.name)
        assert "choose another --run_name" in describe_error(raised.value)


def test_bad_data_and_mismatched_weights_stop_a_run_before_it_trains(train, tmp_path):
    settings_by_message = {
        "Image_01L.jpg: missing": {"manifest": "CHASE_DB1", "dataset_dir": str(tmp_path)},
        "do not fit": {"finetune": True, "widths": [8, 8, 8]},
    }
    for message, settings in settings_by_message.items():
        with pytest.raises(RuntimeError) as raised:
            train("fundus", **settings)
        assert message in describe_error(raised.value)


def test_a_misspelt_setting_is_refused_without_a_traceback():
    process = subprocess.run(
        build_bundle_command("fundus", "train", epohcs=2), capture_output=True, text=True
    )
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "did you mean epochs?" in process.stderr


def test_an_error_in_the_data_is_reported_without_a_traceback(tmp_path):
    command = build_bundle_command("fundus", "train")
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "--dataset_dir" in process.stderr
    assert not list(tmp_path.iterdir())
