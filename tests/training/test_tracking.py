import json
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np

import vessel_monai
from vessel_monai.training.tracking_store import open_store

TINY = {"width": 2, "max_size": 96}


def get_run_id(directory):
    return json.loads((directory / "run.json").read_text())["mlflow_run_id"]


def test_a_run_records_its_data_sets_and_a_model_that_can_be_registered(
    train, find_mlflow_runs, own_set, retina, monkeypatch
):
    directory = train("frdnet", finetune=True, learning_rate=1e-5, max_size=320)
    client, (run,) = find_mlflow_runs(directory)
    run = client.get_run(run.info.run_id)
    inputs = {entry.tags[0].value: entry.dataset for entry in run.inputs.dataset_inputs}
    assert {dataset.name for dataset in inputs.values()} == {
        json.loads(own_set.read_text())["name"]
    }
    counts = [json.loads(inputs[name].profile)["num_rows"] for name in ("training", "validation")]
    cases = json.loads(own_set.read_text())["cases"]
    assert counts == [sum(c["split"] == split for c in cases) for split in ("train", "validation")]

    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.setenv(variable, client.tracking_uri)
    (output,) = run.outputs.model_outputs
    mlflow.register_model(f"models:/{output.model_id}", "vessels")
    (mask,) = mlflow.pyfunc.load_model("models:/vessels/1").predict(retina)["vessels"]
    assert mask.any()
    assert np.array_equal(mask, vessel_monai.segment(retina, directory).mask)


def test_a_store_survives_a_deleted_experiment_a_move_and_special_characters(train, tmp_path):
    first, second = tmp_path / "a?b %41 é#", tmp_path / "100% moved?"
    deleted_id = get_run_id(train("frdnet", output_dir=str(first), **TINY))
    client = open_store(None, first)
    client.delete_experiment(client.get_experiment_by_name("frdnet").experiment_id)
    earlier_id = get_run_id(train("frdnet", output_dir=str(first), **TINY))
    assert list(tmp_path.iterdir()) == [first]

    shutil.move(first, second)
    later_id = get_run_id(train("frdnet", output_dir=str(second), **TINY))
    assert list(tmp_path.iterdir()) == [second]
    assert (second / "mlflow.db").is_file()
    client = open_store(None, second)
    assert client.get_run(deleted_id).info.lifecycle_stage == "deleted"
    runs = client.search_runs([client.get_experiment_by_name("frdnet").experiment_id])
    assert {run.info.run_id for run in runs} == {earlier_id, later_id}
    for run_id in (earlier_id, later_id):
        assert (second / "mlartifacts" / run_id / "artifacts/bundle/models/model.pt").is_file()
        assert "bundle" in [entry.path for entry in client.list_artifacts(run_id)]
        (output,) = client.get_run(run_id).outputs.model_outputs
        location = client.get_logged_model(output.model_id).artifact_location
        assert (Path.from_uri(location) / "MLmodel").is_file()


def test_a_failure_to_log_the_model_loses_no_run(train, find_mlflow_runs, monkeypatch):
    monkeypatch.delattr(mlflow, "pyfunc")
    monkeypatch.setitem(sys.modules, "mlflow.pyfunc", None)
    directory = train("frdnet", **TINY)
    assert json.loads((directory / "run.json").read_text())["finished"]
    client, (run,) = find_mlflow_runs(directory)
    assert run.info.status == "FINISHED"
    assert not client.get_run(run.info.run_id).outputs.model_outputs
