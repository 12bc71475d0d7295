import copy
import dataclasses
import shutil
import signal
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from vessel_monai import cli
from vessel_monai.batch import worker
from vessel_monai.batch.fingerprints import compute_digest
from vessel_monai.batch.tasks import TaskResult
from vessel_monai.io.output_files import OutputFiles

PLACEHOLDER = "NAME"


class MemoizedWorker:
    """Runs the real processor in this process, once for each input content and configuration."""

    def __init__(self, directory):
        self.directory = directory
        self.results = {}

    def compute_result(self, config, task):
        """The result for a task named `PLACEHOLDER`, and the content of each of its outputs."""
        config = dataclasses.replace(config, out=self.directory, scratch=self.directory, threads=1)
        key = config, compute_digest(Path(task.path)), task.overrides
        if key not in self.results:
            self.directory.mkdir(exist_ok=True)
            (result,) = worker.run_tasks(config, [task._replace(name=PLACEHOLDER)])
            outputs = {path: (self.directory / path).read_bytes() for path in result.written}
            shutil.rmtree(self.directory)
            self.results[key] = result, outputs
        return copy.deepcopy(self.results[key])

    def process_task(self, config, task):
        result, outputs = self.compute_result(config, task)
        files, paths = OutputFiles(config.out, config.scratch), {}
        for path, content in outputs.items():
            name, dot, suffix = path.partition(".")
            paths[path] = files.write(name.replace(PLACEHOLDER, task.name), dot + suffix, content)
        rows = [{name: paths.get(cell, cell) for name, cell in row.items()} for row in result.rows]
        return TaskResult(rows, files.written, result.details, result.input_digest)


@pytest.fixture(scope="session")
def memoized_worker(tmp_path_factory):
    return MemoizedWorker(tmp_path_factory.mktemp("worker"))


@pytest.fixture
def call(memoized_worker, monkeypatch, tmp_path):
    """Runs a command in this process, from `tmp_path`, and returns its exit status."""

    def submit_tasks(pool, config, tasks):
        return [memoized_worker.process_task(config, task) for task in tasks]

    def call(*arguments, out="out"):
        options = ["-o", str(out), "--workers", "1"]
        monkeypatch.setattr(sys, "argv", ["vessel-monai", *map(str, arguments), *options])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code

    monkeypatch.setattr(worker.WorkerPool, "_submit_tasks", submit_tasks)
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    yield call
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="session")
def small_photographs():
    """Three different PNG files."""
    retina = cv2.resize(skimage.data.retina(), (160, 160), interpolation=cv2.INTER_AREA)
    views = (np.rot90(retina[..., ::-1], turns) for turns in range(3))
    return [cv2.imencode(".png", view)[1].tobytes() for view in views]
