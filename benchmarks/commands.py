"""Command lines that turn the directory {input} into masks in the directory {output}."""

import contextlib
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import psutil
from typer import Option

from vessel_monai.batch.worker import ENVIRONMENT
from vessel_monai.inference.bundle import INFERENCE, Bundle

Peers = Annotated[
    list[str] | None,
    Option(
        "--peer", metavar="NAME=COMMAND", help="A command with {input} and {output} directories."
    ),
]
DIRECTORIES = ["{input}", "{output}"]


def build_segment_command(model: str | Path | None) -> list[str]:
    named = ["--model", str(model)] if model else []
    return [sys.executable, "-m", "vessel_monai", "segment", "{input}", "-o", "{output}", *named]


def build_bundle_command(model: str) -> list[str]:
    config = str(Bundle.find(model).root / INFERENCE)
    directories = ["--dataset_dir", "{input}", "--output_dir", "{output}"]
    return [sys.executable, "-m", "monai.bundle", "run", "--config_file", config, *directories]


def build_script_command(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(name)), *DIRECTORIES, *arguments]


def parse_peers(peers: list[str] | None) -> dict[str, list[str]]:
    """A peer gets our workers' allocator settings, without which it is up to twice as slow."""
    allocator = [f"{name}={value}" for name, value in ENVIRONMENT.items() if "MALLOC" in name]
    return {
        name: ["env", *allocator, *shlex.split(command)]
        for name, _, command in (peer.partition("=") for peer in peers or [])
    }


def start_command(command: Sequence[str], source: Path, out: Path) -> subprocess.Popen[bytes]:
    out.mkdir(parents=True, exist_ok=True)
    filled = [
        part.replace("{input}", str(source)).replace("{output}", str(out)) for part in command
    ]
    return subprocess.Popen(filled, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def time_command(command: Sequence[str], source: Path, out: Path) -> float:
    """Seconds from start to exit."""
    began = time.perf_counter()
    if start_command(command, source, out).wait():
        raise SystemExit(f"this failed: {shlex.join(command)}")
    return time.perf_counter() - began


def measure_peak_megabytes(process: subprocess.Popen[bytes], timeout: float = 1e9) -> float:
    """The sum of each process's own peak, over the process and its children. Linux only."""
    peaks, deadline = {}, time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            for member in (process, *psutil.Process(process.pid).children(recursive=True)):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peaks[member.pid] = int(status.split("VmHWM:")[1].split()[0])
        time.sleep(0.05)
    if process.poll() is None:
        process.terminate()
        process.wait()
    return sum(peaks.values()) / 1024


def measure_seconds_per_image(
    command: Sequence[str], source: Path, out: Path, pattern: str = "*.png"
) -> float:
    """From the time stamps of the masks, so without the start of the process."""
    time_command(command, source, out)
    times = sorted(path.stat().st_mtime for path in out.rglob(pattern))
    # Two workers finish their first images together.
    times = times[1:] if len(times) > 10 else times
    return (times[-1] - times[0]) / (len(times) - 1)


def copy_images(images: Sequence[Path], count: int, directory: Path) -> Path:
    directory.mkdir(parents=True)
    for number in range(count):
        image = images[number % len(images)]
        shutil.copyfile(image, directory / f"{number:05}{''.join(image.suffixes)}")
    return directory


def print_table(heading: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
