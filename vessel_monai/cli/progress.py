"""Progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

LOG_INTERVAL_SECONDS = 10


@contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that takes the counts of finished files and of all files."""
    bar: Any = None

    def update_bar(finished_count: int, total_count: int) -> None:
        nonlocal bar
        if total_count < 2:
            return
        if bar is None:
            from tqdm import tqdm

            interval = 0.2 if sys.stderr.isatty() else LOG_INTERVAL_SECONDS
            bar = stack.enter_context(tqdm(total=total_count, unit=" files", mininterval=interval))
        bar.update(finished_count - bar.n)

    with ExitStack() as stack:
        yield update_bar
