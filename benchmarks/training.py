"""The trainer's memory and rate on a large set: copies of DRIVE's training images."""

import json
import os
import resource
import tempfile
from pathlib import Path

import commands
import typer
from papers import measure_seconds, train_bundle

from vessel_monai.datasets.labelled_set import LabelledDataset

STEP_COUNT = 300


def main(data_dir: Path, image_count: int = 5000) -> None:
    samples = LabelledDataset("DRIVE", data_dir).samples(["train"])
    with tempfile.TemporaryDirectory(dir=".") as name:
        directory, cases = Path(name).absolute(), []
        for index in range(image_count):
            sample = samples[index % len(samples)]
            (image := directory / f"{index}.tif").symlink_to(sample.image)
            cases.append({"image": image.name, "labels": [str(sample.labels[0])], "split": "train"})
        manifest = directory / "manifest.json"
        manifest.write_text(json.dumps({"name": "copies", "cases": cases}))
        settings = {"manifest": str(manifest), "output_dir": name, "cache_dir": f"{name}/cache"}
        # Enough patches to draw nearly every image, so that the cache has its full size.
        epochs = 2 + 4 * image_count // (8 * STEP_COUNT)
        trainer = train_bundle(
            "fundus", **settings, epochs=epochs, steps_per_epoch=STEP_COUNT, export=False
        )
        batch = trainer.batches[0]
        cache_bytes = sum(entry.stat().st_size for entry in os.scandir(directory / "cache"))

    def run_step() -> None:
        trainer.optimizer.zero_grad()
        logits = trainer.inferer(batch["image"], trainer.network)
        trainer.loss_function(logits, batch["label"]).backward()
        trainer.optimizer.step()

    ratio = trainer.state.metrics["steps_per_second"] * measure_seconds(run_step, STEP_COUNT)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    commands.print_table(
        ["Images", "Memory", "Cache", "Rate against one batch in memory"],
        [[image_count, f"{peak_megabytes:.0f} MB", f"{cache_bytes / 1e9:.1f} GB", f"{ratio:.0%}"]],
    )


typer.run(main)
