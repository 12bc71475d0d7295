"""MONAI Label's environment: its own packages, on top of those of the host environment."""

import hashlib
import os
import site
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path

import uv
from filelock import FileLock

from vessel_monai.core.errors import VesselError

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
WITHOUT_DEPENDENCIES = ("monailabel==0.8.5", "pydicom-seg==0.4.1")
# pydicom-seg imports its UIDs from a module that pydicom 3 merged into `uid`.
PYDICOM_ALIAS = (
    "import sys, pydicom.uid; sys.modules['pydicom._storage_sopclass_uids'] = pydicom.uid"
)


def prepare_environment() -> Path:
    """The environment's interpreter. It is built on first use and when the host's changes."""
    host_pins = sorted({f"{d.name}=={d.version.partition('+')[0]}" for d in distributions()})
    recipe = repr([sys.version, host_pins, REQUIREMENTS.read_text(), WITHOUT_DEPENDENCIES])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vessel-monai"
    directory = cache / f"label-{hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:12]}"
    paths = sysconfig.get_paths("venv", {"base": str(directory), "platbase": str(directory)})
    python = Path(paths["scripts"]) / "python"
    link = Path(paths["purelib"]) / "vessel_monai_host.pth"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        stamp = directory / "made-for.txt"
        if not stamp.is_file() or stamp.read_text() != recipe:
            print(f"Installing MONAI Label into {directory}. This happens once.", file=sys.stderr)
            venv.create(directory, clear=True, symlinks=True)
            _install_packages(python, host_pins, directory)
            # The wheel's directory of sample apps is misnamed, so it lands among the packages.
            for data in link.parent.glob("monailabel-*.data/data/monailabel"):
                data.rename(directory / "monailabel")
            hosts = [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
            link.write_text("\n".join([*hosts, PYDICOM_ALIAS, ""]), encoding="utf-8")
            stamp.write_text(recipe)
    return python


def _install_packages(python: Path, host_pins: list[str], directory: Path) -> None:
    constraints, missing = directory / "host.txt", directory / "missing.txt"
    constraints.write_text("\n".join(host_pins))
    present = [f"--no-emit-package={pin.partition('==')[0]}" for pin in host_pins]
    for arguments in (
        [
            "compile",
            "-",
            "--constraints",
            constraints.name,
            "--output-file",
            missing.name,
            *present,
        ],
        ["install", "--no-deps", "--requirements", missing.name, *WITHOUT_DEPENDENCIES],
    ):
        command = [uv.find_uv_bin(), "pip", *arguments, "--quiet", "--python", str(python)]
        if subprocess.run(
            command, input=REQUIREMENTS.read_bytes(), cwd=directory, stdout=2
        ).returncode:
            raise VesselError("MONAI Label could not be installed; is the package index reachable?")
