"""One MLflow run for each training."""

import hashlib
import json
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from ignite.engine import Events
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from vessel_monai.core.errors import VesselError, describe_error
from vessel_monai.training.mlflow_model import BUNDLE_DIRECTORIES, log_model
from vessel_monai.training.run_directory import is_leader
from vessel_monai.training.tracking_store import get_or_create_experiment, open_store
from vessel_monai.training.trainer import Trainer

LOSS_INTERVAL = 50

logger = logging.getLogger(__name__)


class MlflowLogger:
    """An Ignite handler that logs settings, data sets, losses, scores, overlays and the model.

    MONAI's `MLFlowHandler` finds a run by its name, and so merges unrelated runs. This one keeps
    the run's id in the run's directory, where a resumed training finds it. Once the training has
    started, a failure to log is a warning.

    Args:
        tracking_uri: by default MLFLOW_TRACKING_URI, or else `mlflow.db` in the output directory.
    """

    def __init__(self, tracking_uri: str | None, experiment_name: str) -> None:
        self.tracking_uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.experiment_name = str(experiment_name)
        self.run_id = ""

    def attach(self, trainer: Trainer) -> None:
        if not is_leader():
            return
        self.trainer, self.run_directory = trainer, trainer.run_directory
        trainer.add_event_handler(Events.STARTED, self._start_run)
        trainer.add_event_handler(Events.ITERATION_COMPLETED(every=LOSS_INTERVAL), self._log_loss)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
        trainer.add_event_handler(Events.COMPLETED, self._finish_run)
        trainer.add_event_handler(Events.EXCEPTION_RAISED, self._fail_run)

    def _start_run(self) -> None:
        self.trainer.validator.add_event_handler(Events.COMPLETED, self._log_overlays)
        output_directory = self.run_directory.output_dir
        try:
            # Two trainings that create the database or the experiment at once would both fail.
            with FileLock(output_directory / ".mlflow.lock"):
                self.client = open_store(self.tracking_uri, output_directory)
                self.run_id = self._reopen_run() or self._create_run()
        except MlflowException as error:
            raise VesselError(f"MLflow cannot be used: {error.message}") from error

    def _reopen_run(self) -> str | None:
        run_id = self.run_directory.state.get("mlflow_run_id")
        if run_id is None:
            return None
        try:
            if not self.run_directory.checkpoint.is_file():
                # The training restarts from step 0, perhaps with other settings.
                self.client.set_terminated(run_id, "KILLED")
                return None
            self.client.update_run(run_id, status="RUNNING")
        except MlflowException:
            logger.warning("MLflow no longer has run %s; logging to a new run.", run_id)
            return None
        return str(run_id)

    def _create_run(self) -> str:
        experiment_id = get_or_create_experiment(
            self.client, self.experiment_name, self.run_directory.output_dir
        )
        run = self.client.create_run(experiment_id, run_name=self.run_directory.path.name)
        run_id = str(run.info.run_id)
        self.run_directory.update_state(mlflow_run_id=run_id)
        settings = self.run_directory.settings | {
            "epochs": self.trainer.state.max_epochs,
            "steps_per_epoch": self.trainer.state.epoch_length,
            "device": self.trainer.state.device,
            "parameters": sum(weights.numel() for weights in self.trainer.model.parameters()),
        }
        self.client.log_batch(run_id, params=[Param(k, str(v)) for k, v in settings.items()])
        with _warn_on_failure("the data sets"):
            inputs = [
                *_describe_datasets(self.run_directory.data, "training"),
                *_describe_datasets(self.trainer.validator.data_loader, "validation"),
            ]
            self.client.log_inputs(run_id, inputs)
        return run_id

    def _log_metrics(self, metrics: Mapping[str, float]) -> None:
        timestamp, step = int(time.time() * 1000), self.trainer.state.iteration
        entries = [Metric(name, value, timestamp, step) for name, value in metrics.items()]
        with _warn_on_failure(f"the metrics of step {step}"):
            self.client.log_batch(self.run_id, entries)

    def _log_loss(self) -> None:
        loss = torch.stack(self.trainer.losses[-LOSS_INTERVAL:]).mean().item()
        self._log_metrics({"loss": loss, "lr": self.trainer.optimizer.param_groups[0]["lr"]})

    def _log_epoch(self) -> None:
        self._log_metrics(self.trainer.state.metrics)

    def _log_overlays(self) -> None:
        for name, image in self.trainer.validator.overlays.items():
            path = f"overlays/{name}/epoch_{self.trainer.state.epoch:04}.png"
            with _warn_on_failure(path):
                self.client.log_image(self.run_id, image, path)

    def _finish_run(self) -> None:
        directory = self.run_directory.path
        with _warn_on_failure("the bundle"):
            for name in BUNDLE_DIRECTORIES:
                self.client.log_artifacts(self.run_id, str(directory / name), f"bundle/{name}")
        with _warn_on_failure("the model"):
            log_model(self.client, self.run_id, directory, self.trainer.state.iteration)
        self._set_status("FINISHED")

    def _fail_run(self, trainer: Trainer, error: BaseException) -> None:
        if self.run_id:
            self._set_status("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise error

    def _set_status(self, status: str) -> None:
        with _warn_on_failure(f"the status {status}"):
            self.client.set_terminated(self.run_id, status)


def _describe_datasets(items: Iterable[Mapping[str, Any]], context: str) -> Iterator[DatasetInput]:
    """One input for each set among `items`. Its digest is of the files' names and sizes."""
    items_by_dataset = defaultdict(list)
    for item in items:
        items_by_dataset[item.get("dataset", "own labels")].append(item)
    for name, members in items_by_dataset.items():
        paths = [Path(item[key]) for item in members for key in ("image", "label") if key in item]
        listing = json.dumps([(path.name, path.stat().st_size) for path in paths])
        dataset = Dataset(
            name,
            digest=hashlib.sha256(listing.encode()).hexdigest()[:8],
            source_type="local",
            source=json.dumps({"uri": os.path.commonpath([p.absolute() for p in paths])}),
            profile=json.dumps({"num_rows": len(members)}),
        )
        yield DatasetInput(dataset, [InputTag("mlflow.data.context", context)])


@contextmanager
def _warn_on_failure(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each store and artifact repository raises its own types.
        logger.warning("MLflow did not log %s: %s", subject, describe_error(error))
