"""Selects the device and counts the usable cores, without importing torch."""

import ctypes
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from vessel_monai.core.errors import VesselError
from vessel_monai.inference.bundle import WEIGHTS, Bundle

type Device = Literal["auto", "cpu", "cuda"]

# Starting torch and CUDA takes as long as a small model needs for this many images on a CPU.
MIN_GPU_IMAGE_COUNT = 200
LARGE_WEIGHTS_BYTES = 10_000_000
CGROUP_V1_FILES = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
CGROUP_V2_FILES = ("cpu.max",)


def resolve_device(device: Device, bundles: Sequence[Bundle], images: int) -> str:
    if device not in ("auto", "cpu", "cuda"):
        raise VesselError(f"there is no device {device}: choose auto, cpu or cuda")
    if device == "cuda" and not _has_cuda():
        raise VesselError("there is no CUDA device on this machine")
    if device != "auto":
        return device
    is_large = any((b.root / WEIGHTS).stat().st_size > LARGE_WEIGHTS_BYTES for b in bundles)
    return "cuda" if (is_large or images >= MIN_GPU_IMAGE_COUNT) and _has_cuda() else "cpu"


def count_usable_cores() -> int:
    """The cores that the CPU affinity (SLURM, taskset) and a container's CPU quota allow.

    loky's `cpu_count` reads only the root cgroup, and importing loky slows every command's start.
    """
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *map(math.ceil, read_cpu_quotas())])


def read_cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """The quota, in cores, of each cgroup of this process and of its ancestors that has one."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # cgroup v2 names no controllers.
        mount, names = ("cpu", CGROUP_V1_FILES) if controllers else ("", CGROUP_V2_FILES)
        cgroup = Path(path.lstrip("/"))
        for level in (cgroup, *cgroup.parents):
            directory = root / "sys/fs/cgroup" / mount / level
            # Without a quota, a file is absent or holds "max" (v2) or -1 (v1).
            with suppress(OSError, ValueError):
                text = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def _has_cuda() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)
