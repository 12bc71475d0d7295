import os

import pytest

from vessel_monai.inference import devices

V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n"
V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pod/app\n", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", **V1_PERIOD}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, 64),
        (None, {}, 64),
    ],
)
def test_the_core_count_respects_a_quota(tmp_path, monkeypatch, membership, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    read_cpu_quotas = devices.read_cpu_quotas
    monkeypatch.setattr(devices, "read_cpu_quotas", lambda: read_cpu_quotas(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert devices.count_usable_cores() == expected
