import csv
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid

from vessel_monai.core.resources import BUNDLES

COMMAND = [sys.executable, "-m", "vessel_monai"]
PRIVATE = {"PatientName": "Zzyzx^Quill", "PatientID": "ID-77031", "StudyDate": "19810203"}


def run_cli(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr
    return done


def build_bundle_command(bundle, *configs, launcher=("-m",), **settings):
    files = [str(BUNDLES / bundle / "configs" / f"{name}.json") for name in configs]
    options = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
    return [
        sys.executable,
        *launcher,
        "monai.bundle",
        "run",
        "--config_file",
        repr(files),
        *options,
    ]


def read_rows(out, table="results.csv"):
    with (Path(out) / table).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_rows_by_name(out):
    return {Path(row["input"]).name: row for row in read_rows(out)}


def read_mask_file(out, row):
    pixels = np.asarray(Image.open(Path(out) / row["mask"]))
    assert set(np.unique(pixels)) <= {0, 255}
    return pixels > 0


def compute_f1(first, second):
    assert first.shape == second.shape
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_dicom(
    path, pixels, photometric="MONOCHROME2", modality="XA", bits=None, syntax=None, **fields
):
    data = pydicom.Dataset()
    data.update(
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": modality} | PRIVATE | fields
    )
    data.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    if syntax and syntax.is_compressed:
        data.compress(syntax)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)
    return result


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
