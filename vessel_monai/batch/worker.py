"""One child process for each calling thread, so that a decoder's crash fails only one file.

The threads belong to a local thread pool or to a Dask worker. Messages are pickles on the child's
standard input and output.

loky and pebble are not used. A pool of one worker adds about 400 ms (loky) or 230 ms (pebble) of
CPU time to every command, and their resource trackers print warnings after SIGKILL. loky's workers
also outlive a killed parent, and pebble cannot set the environment that a worker starts with.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from vessel_monai.batch.fingerprints import compute_digest, get_stamp
from vessel_monai.batch.tasks import RunConfig, Task, TaskResult
from vessel_monai.core.errors import ModelError, describe_error

ENVIRONMENT = {
    # Otherwise glibc unmaps each image's arrays, and the next image faults the pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "OPENBLAS_NUM_THREADS": "1",
}


class WorkerCrashError(Exception):
    """The message says how the process exited."""


class WorkerPool:
    def __init__(self) -> None:
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def process_tasks(self, config: RunConfig, tasks: Sequence[Task]) -> list[TaskResult]:
        """After a crash, each task is retried on its own."""
        try:
            return self._submit_tasks(config, tasks)
        except WorkerCrashError:
            return [self._retry_task(config, task) for task in tasks]

    def close(self) -> None:
        """Kills the children, also those that are busy."""
        with self._lock:
            self._is_closed = True
        for child in self._children.values():
            child.kill()
            child.wait()

    def _retry_task(self, config: RunConfig, task: Task) -> TaskResult:
        try:
            return self._submit_tasks(config, [task])[0]
        except WorkerCrashError as error:
            reason = f"the worker crashed twice ({error}): the file is damaged, or memory ran out"
            return TaskResult.without_mask("failed", reason)

    def _submit_tasks(self, config: RunConfig, tasks: Sequence[Task]) -> list[TaskResult]:
        child = self._get_child()
        assert child.stdin and child.stdout
        try:
            pickle.dump((config, tasks), child.stdin)
            child.stdin.flush()
            response = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)
            child.kill()
            code = child.wait()
            cause = f"signal {-code}" if code < 0 else f"exit status {code}"
            raise WorkerCrashError(cause) from error
        if isinstance(response, Exception):
            raise response
        return list(response)

    def _get_child(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            child = self._children.get(threading.get_ident())
            if child is None or child.poll() is not None:
                child = self._children[threading.get_ident()] = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    # Decoders print header fields, which may identify a patient.
                    stderr=subprocess.DEVNULL,
                    env=ENVIRONMENT | os.environ,
                    # Ctrl-C reaches only the parent, which then kills its children.
                    start_new_session=True,
                )
            return child


_cluster_pool = WorkerPool()


def process_cluster_tasks(config: RunConfig, tasks: Sequence[Task]) -> list[TaskResult]:
    """Runs in a Dask worker's thread. The children exit when that worker closes their pipes."""
    return _cluster_pool.process_tasks(config, tasks)


def run_tasks(config: RunConfig, tasks: Sequence[Task]) -> list[TaskResult]:
    """Processes `tasks` in this process, and adds the digest of each input that has a result."""
    paths = [Path(task.path) for task in tasks]
    stamps = [get_stamp(path) for path in paths]
    results = _load_processor(config)(tasks)
    for path, stamp, result in zip(paths, stamps, results, strict=True):
        digest = compute_digest(path) if result.written else None
        result.input_digest = digest if get_stamp(path) == stamp else None
    return results


@lru_cache(maxsize=1)
def _load_processor(config: RunConfig) -> Callable[[Sequence[Task]], list[TaskResult]]:
    from vessel_monai.batch.processing import Processor

    return Processor(config)


def run_worker_loop() -> None:
    # Libraries may print to standard output, so the responses get a descriptor of their own.
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        config, tasks = pickle.load(requests)
        response: list[TaskResult] | Exception
        try:
            response = run_tasks(config, tasks)
        except (ModelError, OSError) as error:
            response = error
        except Exception as error:
            response = ModelError(f"a worker cannot start: {describe_error(error)}")
        pickle.dump(response, responses)
        responses.flush()


if __name__ == "__main__":
    run_worker_loop()
