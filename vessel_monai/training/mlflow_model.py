"""A trained bundle as an MLflow model, which the model registry accepts."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput

from vessel_monai import __version__
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.inference.predictors import load_predictor
from vessel_monai.io.image import Source

BUNDLE_DIRECTORIES = ("configs", "models")


class BundleModel:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, bundle: Bundle) -> None:
        self.predictor = load_predictor(bundle, "cpu", count_usable_cores())

    def predict(self, image: Source) -> dict[str, np.ndarray]:
        """By name, each output's (channels, rows, columns): masks, or else probabilities."""
        return {
            name: output.masks if output.spec.is_segmentation else output.probabilities
            for name, output in self.predictor([image])[0].outputs.items()
        }


def log_model(client: MlflowClient, run_id: str, bundle_directory: Path, step: int) -> None:
    # It needs pandas, which a host with mlflow-skinny may lack.
    from mlflow import pyfunc

    with tempfile.TemporaryDirectory() as scratch:
        bundle_copy, model_directory = Path(scratch, "bundle"), Path(scratch, "model")
        for name in BUNDLE_DIRECTORIES:
            shutil.copytree(bundle_directory / name, bundle_copy / name)
        pyfunc.save_model(
            model_directory,
            loader_module=__name__,
            data_path=str(bundle_copy),
            pip_requirements=[f"vessel-monai=={__version__}"],
        )
        experiment_id = client.get_run(run_id).info.experiment_id
        model_id = client.create_logged_model(experiment_id, "model", run_id).model_id
        client.log_model_artifacts(model_id, str(model_directory))
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, step)])


def _load_pyfunc(data_path: str) -> BundleModel:
    """MLflow calls a loader module's function of this name."""
    return BundleModel(Bundle.find(Path(data_path)))
