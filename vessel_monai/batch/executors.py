"""Submits tasks to local worker processes or to a Dask cluster."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing, contextmanager

from vessel_monai.batch import worker
from vessel_monai.batch.tasks import RunConfig, Task, TaskResult
from vessel_monai.core.errors import StoppedError, VesselError

GPU_BATCH_SIZE = 16
# Enough to hide the scheduler's latency for each submission.
CLUSTER_BATCH_SIZE = 4
CLUSTER_TIMEOUT_SECONDS = 600
BATCHES_IN_FLIGHT_PER_WORKER = 3

type Group = tuple[RunConfig, Iterable[Task]]
type Results = Generator[tuple[Task, TaskResult], None, None]


def execute_locally(groups: Iterable[Group], worker_count: int) -> Results:
    threads = ThreadPoolExecutor(worker_count)
    try:
        with closing(worker.WorkerPool()) as pool:
            batches = _split_into_batches(groups, cpu_batch_size=1)
            yield from _stream_results(threads, pool.process_tasks, batches, lambda: worker_count)
    finally:
        threads.shutdown(cancel_futures=True)


def execute_on_cluster(groups: Iterable[Group], address: str) -> Results:
    with _connect_to_cluster(address) as (executor, count_workers):
        batches = _split_into_batches(groups, CLUSTER_BATCH_SIZE)
        yield from _stream_results(executor, worker.process_cluster_tasks, batches, count_workers)


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    import distributed

    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VesselError(f"no Dask scheduler responds at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, CLUSTER_TIMEOUT_SECONDS)
            yield client.get_executor(pure=False), lambda: max(sum(client.nthreads().values()), 1)
        except (TimeoutError, ConnectionError, distributed.KilledWorker, CancelledError) as error:
            raise StoppedError(
                f"the cluster at {address} has no workers left, or is unreachable; "
                "the same command resumes the run"
            ) from error


def _split_into_batches(
    groups: Iterable[Group], cpu_batch_size: int
) -> Iterator[tuple[RunConfig, Sequence[Task]]]:
    for config, tasks in groups:
        size = GPU_BATCH_SIZE if config.device == "cuda" else cpu_batch_size
        for batch in itertools.batched(tasks, size):
            yield config, batch


def _stream_results(
    executor: Executor,
    process_tasks: Callable[[RunConfig, Sequence[Task]], list[TaskResult]],
    batches: Iterator[tuple[RunConfig, Sequence[Task]]],
    count_workers: Callable[[], int],
) -> Results:
    """Only a few batches are in flight, so memory does not grow with the count of files."""
    running: dict[Future[list[TaskResult]], Sequence[Task]] = {}
    for iteration in itertools.count():
        # On a cluster, each count is a request to the scheduler.
        if iteration % 50 == 0:
            limit = BATCHES_IN_FLIGHT_PER_WORKER * count_workers()
        for config, batch in itertools.islice(batches, max(limit - len(running), 0)):
            running[executor.submit(process_tasks, config, batch)] = batch
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield from zip(running.pop(future), future.result(), strict=True)
