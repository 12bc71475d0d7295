"""Our MONAI Label app: fine-tuning on five DRIVE images, and a warm request."""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import commands
import typer
from accuracy import compute_pooled_f1

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from label_servers import Client, start_our_server, start_stock_server

from vessel_monai.datasets.labelled_set import LabelledDataset


def time_warm_request(client: Client, image_id: str) -> float:
    times = []
    for _ in range(12):
        start = time.perf_counter()
        client.infer("fundus", image_id).raise_for_status()
        times.append(time.perf_counter() - start)
    return median(times[2:])


def main(data_dir: Path) -> None:
    drive = LabelledDataset("DRIVE", data_dir)
    samples, large = (
        drive.samples(["train"])[:5],
        LabelledDataset("HRF", data_dir).samples(["test"])[0],
    )
    with tempfile.TemporaryDirectory() as scratch:
        studies, stock = Path(scratch, "studies"), Path(scratch, "stock")
        for directory in (studies, stock):
            directory.mkdir()
            shutil.copy(samples[0].image, directory / "small.tif")
            shutil.copy(large.image, directory / "large.jpg")
        with start_stock_server(stock, Path(scratch, "apps")) as client:
            stock_times = {name: time_warm_request(client, name) for name in ("small", "large")}
        with start_our_server(studies) as client:
            our_times = {name: time_warm_request(client, name) for name in stock_times}
            for sample in samples:
                shutil.copy(sample.image, studies)
                client.submit(sample.image.stem, sample.labels[0]).raise_for_status()
            start = time.perf_counter()
            client.train("fundus")
            elapsed = time.perf_counter() - start
            result = client.get("/info/").json()["train_stats"]["fundus"]
        before, after = (
            compute_pooled_f1(commands.build_segment_command(m), drive)
            for m in ("fundus", result["bundle"])
        )
    print(f"DRIVE test F1 {before:.3f} -> {after:.3f} in {elapsed:.0f} s")
    print(f"Served: {result['served']}\n")
    rows = [
        [n, f"{1000 * t:.0f} ms", f"{1000 * stock_times[n]:.0f} ms ({stock_times[n] / t:.1f})"]
        for n, t in our_times.items()
    ]
    commands.print_table(["", "Our app", "Stock app"], rows)


typer.run(main)
