"""Runs a batch from the command line: progress, summary and exit status."""

import signal
import sys

from typer import Exit

from vessel_monai.batch.output_directory import REPORT, RESULTS
from vessel_monai.batch.request import RunRequest
from vessel_monai.batch.run import run_batch
from vessel_monai.cli.progress import show_progress_bar


def run_command(request: RunRequest) -> None:
    # SLURM ends a job with SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with show_progress_bar() as report_progress:
            counts = run_batch(request, report_progress)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes the run.", file=sys.stderr)
        raise Exit(130) from None
    is_all_skipped = not counts["ok"] and not counts["failed"]
    if is_all_skipped:
        print("No image for this command was found; the table has the reasons.", file=sys.stderr)
    elif request.command != "segment":
        print(f"The report is {request.output_directory / REPORT}", file=sys.stderr)
    summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "failed", "skipped"))
    print(f"{request.output_directory / RESULTS}: {summary}", file=sys.stderr)
    raise Exit(2 if is_all_skipped else int(counts["failed"] > 0))


def select_extras(**options: bool) -> tuple[str, ...]:
    return tuple(name for name, is_requested in options.items() if is_requested)
