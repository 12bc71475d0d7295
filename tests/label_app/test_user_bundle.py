import subprocess

import cv2
import numpy as np
import pytest
import SimpleITK
from label_servers import read_volume, start_our_server
from PIL import Image
from support import build_bundle_command, run_cli, save_image

import vessel_monai

pytestmark = pytest.mark.label


def test_a_users_three_class_bundle_is_served_with_its_label_names(tmp_path, retina, retina_mask):
    wide = cv2.morphologyEx(retina_mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4)))
    for turns in range(2):
        save_image(tmp_path / f"set/images/{turns}.png", np.rot90(retina, turns))
        save_image(tmp_path / f"set/labels/{turns}.png", np.rot90(retina_mask + wide, turns))
    assert run_cli("data", "init", tmp_path / "set", "--classes", "thin,wide").returncode == 0
    settings = {"manifest": tmp_path / "set/manifest.json", "run_name": "mine", "workers": 0}
    command = build_bundle_command("fundus", "train", epochs=1, steps_per_epoch=20, **settings)
    subprocess.run(command, cwd=tmp_path, check=True)
    bundle, studies = tmp_path / "runs/mine", tmp_path / "set/images"
    expected = vessel_monai.segment(retina, bundle).outputs["classes"].class_map
    assert expected.any()

    with start_our_server(studies, "--model", bundle) as server:
        info = server.get("/info/").json()
        assert (list(info["models"]), info["labels"]) == (["mine"], ["thin", "wide"])
        volume = read_volume(server.infer("mine", "0", result_extension=".nrrd"), tmp_path)
        assert (SimpleITK.GetArrayFromImage(volume)[0] == expected).mean() > 0.999

        swapped = np.array([0, 2, 1], np.uint8)[retina_mask + wide]
        label_info = [{"name": "wide", "idx": 1}, {"name": "thin", "idx": 2}]
        assert server.submit("0", save_image(tmp_path / "a.png", swapped), label_info=label_info).ok
        assert server.submit("1", tmp_path / "set/labels/1.png").ok
        for name in ("0.png", "1.png"):
            stored, label = (
                Image.open(d / name) for d in (studies / "labels/final", tmp_path / "set/labels")
            )
            assert np.array_equal(stored, label)
