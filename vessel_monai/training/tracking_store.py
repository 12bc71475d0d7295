"""The MLflow store that a training logs to: by default a database in its output directory."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient
from sqlalchemy import URL

DATABASE_FILE = "mlflow.db"
ARTIFACT_DIRECTORY = "mlartifacts"
# The tables and columns in which MLflow stores absolute artifact URIs.
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


def open_store(tracking_uri: str | None, output_directory: Path) -> MlflowClient:
    if tracking_uri:
        return MlflowClient(tracking_uri)
    database = output_directory / DATABASE_FILE
    client = MlflowClient(URL.create("sqlite", database=str(database)).render_as_string())
    _relocate_artifacts(database, output_directory / ARTIFACT_DIRECTORY)
    return client


def get_or_create_experiment(client: MlflowClient, name: str, output_directory: Path) -> str:
    """The id of the active experiment called `name`."""
    if experiment := client.get_experiment_by_name(name):
        experiment_id = str(experiment.experiment_id)
        if experiment.lifecycle_stage == "active":
            return experiment_id
        # A deleted experiment keeps its name, and only an active one can be renamed.
        client.restore_experiment(experiment_id)
        client.rename_experiment(experiment_id, f"{name} (deleted, {experiment_id})")
        client.delete_experiment(experiment_id)
    # A database holds no artifacts, and MLflow's default for them is the working directory.
    is_server = client.tracking_uri.startswith(("http", "databricks"))
    location = None if is_server else (output_directory / ARTIFACT_DIRECTORY).as_uri()
    return str(client.create_experiment(name, artifact_location=location))


def _relocate_artifacts(database: Path, artifact_directory: Path) -> None:
    """Point the URIs of a moved or copied store at its own artifacts. MLflow has no API for it."""
    current = artifact_directory.as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        outdated = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE ? AND artifact_location != ?",
            (f"file:%/{ARTIFACT_DIRECTORY}", current),
        ).fetchall()
        for (previous,) in outdated:
            for table, column in ARTIFACT_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": previous, "new": current},
                )
