"""The JSON file of completed experiments."""

from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from vessel_monai.core.errors import VesselError
from vessel_monai.io.atomic import write_json
from vessel_monai.reproduction.experiments import Recipe


class Result(BaseModel):
    """`settings` override the recipe, and `scores` are pooled over each test split."""

    experiment: str
    recipe: Recipe
    settings: dict[str, Any]
    commit: str | None
    device: str
    scores: dict[str, dict[str, float]] = {}


class Results(BaseModel):
    format: Literal[1] = 1
    results: list[Result]


type ResultIndex = dict[tuple[Recipe, str], Result]


def read_results(path: Path) -> ResultIndex:
    if not path.exists():
        return {}
    try:
        stored = Results.model_validate_json(path.read_bytes())
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise VesselError(f"{path} is not a valid results file: {reason}") from error
    return {(result.recipe, result.experiment): result for result in stored.results}


def add_result(path: Path, result: Result) -> None:
    with FileLock(path.with_name(f".{path.name}.lock")):
        results = read_results(path) | {(result.recipe, result.experiment): result}
        write_json(path, Results(results=[results[key] for key in sorted(results)]).model_dump())
