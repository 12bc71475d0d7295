import os
import sys
from pathlib import Path

import cv2
import hypothesis
import numpy as np
import pytest
import skimage.data
from support import run_cli, save_image

import vessel_monai

hypothesis.settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def limit_torch_threads():
    """A torch predictor takes all cores, where OpenMP would spin against the other test process."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("VESSEL_MONAI_DATA"):
        pytest.skip("set VESSEL_MONAI_DATA to the directory of labelled sets")
    return Path(os.environ["VESSEL_MONAI_DATA"]).resolve()


@pytest.fixture(scope="session")
def retina():
    """A real photograph that is neither square nor symmetric."""
    return cv2.resize(skimage.data.retina(), (701, 701), interpolation=cv2.INTER_AREA)[
        70:-24
    ].copy()


@pytest.fixture(scope="session")
def retina_mask(retina):
    return vessel_monai.segment(retina).mask


@pytest.fixture(scope="session")
def own_set(tmp_path_factory, retina, retina_mask):
    """The manifest of four model-labelled views of one photograph."""
    directory = tmp_path_factory.mktemp("own")
    for turns in range(4):
        save_image(directory / f"images/eye{turns}.png", np.rot90(retina, turns))
        save_image(directory / f"labels/eye{turns}_mask.png", np.rot90(retina_mask, turns))
    assert run_cli("data", "init", directory).returncode == 0
    return directory / "manifest.json"
