"""Pooled F1 on the test splits, from the masks that `segment` and any peers write."""

import shutil
import tempfile
from pathlib import Path

import commands
import typer

from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.evaluation.metrics import Counts, count_matches
from vessel_monai.evaluation.sources import DirectoryMasks
from vessel_monai.io.labels import read_label

SETS = {"fundus": ("CHASE_DB1", "STARE", "HRF", "DRIVE"), "coronary": ("DCA1", "ICA_NJ")}


def compute_pooled_f1(command: list[str], dataset: LabelledDataset) -> float:
    samples, pooled = dataset.samples(["test"]), Counts()
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as out:
        for sample in samples:
            shutil.copy(sample.image, source)
        commands.time_command(command, Path(source), Path(out))
        masks = DirectoryMasks(Path(out))
        masks.prepare(dataset, samples)
        for sample in samples:
            label = read_label(sample.labels[0])
            mask = masks.predict(sample, label.shape)["vessels"]["vessel"]().value
            pooled += count_matches(mask, label, shapes=False)
    return pooled.scores()["f1"]


def main(data_dir: Path, models: list[str], peers: commands.Peers = None) -> None:
    names = SETS["coronary" if "coronary" in models else "fundus"]
    candidates = {
        f"`{model}`": commands.build_segment_command(model) for model in models
    } | commands.parse_peers(peers)
    rows = (
        [
            title,
            *(
                f"{compute_pooled_f1(command, LabelledDataset(name, data_dir)):.3f}"
                for name in names
            ),
        ]
        for title, command in candidates.items()
    )
    commands.print_table(["", *names], rows)


if __name__ == "__main__":
    typer.run(main)
