"""File to mask file for the default models, through each interface and beside their peers."""

import tempfile
from pathlib import Path
from statistics import median

import commands
import typer

from vessel_monai.datasets.labelled_set import LabelledDataset

SETS = {"fundus": ("DRIVE", "CHASE_DB1", "HRF"), "coronary": ("DCA1", "ICA_NJ")}


def main(
    data_dir: Path,
    model: str = "fundus",
    also: list[str] | None = None,
    stock: bool = True,
    peers: commands.Peers = None,
) -> None:
    """`--also` adds a row for another model, and `--no-stock` omits the slowest row."""
    contenders = {
        "`segment`": (commands.build_segment_command(model), 80),
        "`segment`, choosing the model": (commands.build_segment_command(None), 80),
        "`vessel_monai.segment()`": (commands.build_script_command("python_call.py", model), 40),
        "`vessel_monai.segment_many()`": (
            commands.build_script_command("python_call.py", model, "many"),
            80,
        ),
        "`monai.bundle run`": (commands.build_bundle_command(model), 40),
        **{
            f"`segment --model {name}`": (commands.build_segment_command(name), 24)
            for name in also or []
        },
        **{name: (command, 6) for name, command in commands.parse_peers(peers).items()},
    }
    if stock:
        contenders["stock MONAI"] = commands.build_script_command("stock_monai.py"), 2
    images = {
        name: [sample.image for sample in LabelledDataset(name, data_dir).samples(["test"])]
        for name in SETS[model]
    }
    rows, ours = [], None
    for name, (command, count) in contenders.items():
        with tempfile.TemporaryDirectory() as scratch:
            directory = Path(scratch)
            times = [
                commands.measure_seconds_per_image(
                    command,
                    commands.copy_images(files, count, directory / key),
                    directory / f"{key}-out",
                )
                for key, files in images.items()
            ]
            one = commands.copy_images(images[SETS[model][1]], 1, directory / "one")
            repeats = 3 if name.startswith(("`segment", "`vessel")) else 1
            times.append(
                median(
                    commands.time_command(command, one, directory / f"{n}") for n in range(repeats)
                )
            )
            memory = commands.measure_peak_megabytes(
                commands.start_command(command, one, directory / "memory")
            )
        ours = ours or times
        cells = [f"{1000 * t:.0f} ms ({t / base:.1f})" for t, base in zip(times, ours, strict=True)]
        rows.append([name, *cells, f"{memory:.0f} MB"])
    commands.print_table(["", *images, "First mask", "Memory"], rows)


typer.run(main)
