"""Time and memory for 1,000 and 10,000 files, and for a second run over each."""

import tempfile
import time
from pathlib import Path

import commands
import typer

from vessel_monai.datasets.labelled_set import LabelledDataset


def main(data_dir: Path) -> None:
    images = [sample.image for sample in LabelledDataset("DCA1", data_dir).samples(["test"])]
    command, rows = commands.build_segment_command(None), []
    for file_count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            source, output_directory = (
                commands.copy_images(images, file_count, Path(scratch, "in")),
                Path(scratch, "out"),
            )
            start_time = time.perf_counter()
            memory = commands.measure_peak_megabytes(
                commands.start_command(command, source, output_directory)
            )
            first_seconds = time.perf_counter() - start_time
            assert len(list(output_directory.glob("masks/*.png"))) == file_count
            second_seconds = commands.time_command(command, source, output_directory)
        per_file, rerun = (
            f"{1000 * first_seconds / file_count:.1f} ms",
            f"{second_seconds:.2f} s (1/{first_seconds / second_seconds:.0f})",
        )
        rows.append(
            [f"{file_count:,}", f"{first_seconds:.1f} s", per_file, f"{memory:.0f} MB", rerun]
        )
    commands.print_table(["Files", "First run", "For each file", "Memory", "Second run"], rows)


typer.run(main)
