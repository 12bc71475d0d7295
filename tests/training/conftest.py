import monai.bundle
import pytest
from mlflow import MlflowClient

from vessel_monai.core.resources import BUNDLES


@pytest.fixture(scope="session")
def quick(own_set, tmp_path_factory):
    """Settings for a run of a few steps."""
    return {
        "manifest": str(own_set), "output_dir": str(tmp_path_factory.mktemp("runs")),
        "epochs": 1, "steps_per_epoch": 3, "batch_size": 2, "patch_size": 48, "export": False,
    }  # fmt: skip


@pytest.fixture(scope="session")
def train(quick):
    """Runs a bundle in this process, and returns the run's directory."""

    def run_training(bundle, *overlays, **settings):
        files = [str(BUNDLES / bundle / f"configs/{name}.json") for name in ("train", *overlays)]
        workflow = monai.bundle.ConfigWorkflow(files, **quick | settings)
        workflow.initialize()
        workflow.run()
        return workflow.parser.get_parsed_content("folder").path

    return run_training


@pytest.fixture(scope="session")
def find_mlflow_runs():
    """The client of a run directory's default store, and the MLflow runs of that name."""

    def search_runs(directory):
        client = MlflowClient(f"sqlite:///{directory.parent}/mlflow.db")
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client, client.search_runs(experiments, f"run_name = '{directory.name}'")

    return search_runs
