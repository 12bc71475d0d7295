import os
import subprocess
import sys
from pathlib import Path

import uv
from support import compute_f1, read_mask_file, read_rows, save_image


def test_an_installed_wheel_has_its_models_and_manifests(tmp_path, retina, retina_mask):
    checkout, site = Path(__file__).parents[1], tmp_path / "site"
    subprocess.run(
        [uv.find_uv_bin(), "build", "--quiet", "--out-dir", tmp_path, checkout], check=True
    )
    install_command = [
        uv.find_uv_bin(),
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--python",
        sys.executable,
    ]
    subprocess.run([*install_command, "--target", site, *tmp_path.glob("*.whl")], check=True)

    def run_installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [site / "bin/vessel-monai", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert str(site / "vessel_monai/bundles/fundus") in run_installed("models").stdout
    assert (
        "01_h.jpg: missing"
        in run_installed("data", "check", "--manifest", "HRF", "--data-dir", ".").stdout
    )
    assert (
        run_installed("segment", save_image(tmp_path / "eye.png", retina), "-o", "out").returncode
        == 0
    )
    assert (
        compute_f1(read_mask_file(tmp_path / "out", read_rows(tmp_path / "out")[0]), retina_mask)
        > 0.999
    )
    for file in ("metadata_schema.json", "templates/inference.json"):
        assert (site / "vessel_monai/bundling" / file).is_file()
