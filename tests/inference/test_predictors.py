import json
import pickle
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import compute_f1, run_cli, save_image

import vessel_monai
from vessel_monai.inference.bundle import Bundle, list_shipped_bundles
from vessel_monai.inference.inferer import WindowInferer
from vessel_monai.inference.onnx_predictor import OnnxPredictor
from vessel_monai.inference.predictors import load_predictor
from vessel_monai.inference.torch_predictor import TorchPredictor


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(Bundle.find("fundus").root, tmp_path / "copy")


@pytest.mark.parametrize("bundle", list_shipped_bundles(), ids=lambda bundle: bundle.root.name)
def test_the_export_gives_the_bundles_mask(tmp_path, retina, bundle):
    large = save_image(tmp_path / "large.jpg", cv2.resize(retina, (2301, 1999)))
    onnx_predictor = load_predictor(bundle, "cpu", threads=1)
    assert isinstance(onnx_predictor, OnnxPredictor)
    images = [retina[::-1], large]
    for ours, monais in zip(
        onnx_predictor(images), TorchPredictor(bundle, "cpu")(images), strict=True
    ):
        for output, expected in zip(ours.outputs.values(), monais.outputs.values(), strict=True):
            assert np.abs(output.probabilities - expected.probabilities).max() < 0.01
            if output.spec.activation == "sigmoid":
                assert np.array_equal(output.masks, output.probabilities >= output.spec.threshold)
        # The coronary detectors and the models without a mask mark little or nothing here.
        if bundle.target in ("vessels", "arteries", "disc"):
            assert compute_f1(ours.mask, monais.mask) > 0.999


@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([None, 8]), st.sampled_from([0, 50]))
def test_windows_blend_as_monais_do(rows, columns, multiple, whole_up_to):
    inferer = WindowInferer(24, 0.25, whole_up_to, multiple)
    image = np.random.default_rng(0).random((2, rows, columns), np.float32)
    expected = inferer(
        torch.from_numpy(image)[None], lambda batch: batch - batch.mean((1, 2, 3), keepdim=True)
    )
    found = inferer.windows.slide(image, lambda window: window - window.mean())
    assert np.allclose(found, expected[0], atol=1e-4)


def test_tiles_leave_no_seams(retina):
    predictor = TorchPredictor(Bundle.find("fundus"), "cpu")
    # A side of 640 starts every window on the grid of the network's strides, so that only the
    # windows' borders can make a difference.
    image = predictor.prepare(retina)["image"].as_tensor()[None, :, :640, :640]
    with torch.no_grad():
        whole, tiled = (WindowInferer(side)(image, predictor.network.eval()) for side in (640, 256))
    assert compute_f1(whole.numpy() > 0, tiled.numpy() > 0) > 0.99


def test_segmenting_imports_neither_torch_nor_scipy(tmp_path, retina):
    path = save_image(tmp_path / "a.png", retina)
    program = (
        "import sys, vessel_monai.batch.processing;"
        f"vessel_monai.segment({str(path)!r}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "onnxruntime" in modules
    assert not {"torch", "scipy"} & set(modules)


def test_an_edited_config_outranks_the_export(copy, retina):
    before = vessel_monai.segment(retina, copy).mask
    config = json.loads((copy / "configs/inference.json").read_text())
    (copy / "configs/inference.json").write_text(json.dumps(config | {"threshold": 0.9}))
    assert vessel_monai.segment(retina, copy).mask.sum() < 0.8 * before.sum()


class FileCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_weights_are_an_error_and_run_no_code(copy, retina, tmp_path):
    weights = copy / "models/model.pt"
    state = torch.load(weights)
    damages = {
        "do not fit": lambda: torch.save({"model": state}, weights),
        "fit the network": lambda: torch.save(dict(list(state.items())[1:]), weights),
        "plain tensors": lambda: weights.write_bytes(
            pickle.dumps(FileCreator(tmp_path / "ran"), 2)
        ),
        "damaged": lambda: weights.write_bytes(b""),
        "has no models/model.pt": weights.unlink,
    }
    for message, damage in damages.items():
        damage()
        with pytest.raises(vessel_monai.VesselError, match=message):
            vessel_monai.segment(retina, copy)
    assert not (tmp_path / "ran").exists()


def test_misfitting_weights_stop_the_command(copy, retina, tmp_path):
    shutil.copy(Bundle.find("coronary").root / "models/model.pt", copy / "models")
    done = run_cli(
        "segment", save_image(tmp_path / "a.png", retina), "-o", tmp_path / "out", "--model", copy
    )
    assert (done.returncode, "do not fit" in done.stderr) == (2, True)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((3, 70, 70)), np.full((70, 70), np.nan)])
def test_a_wrong_array_is_explained(array):
    with pytest.raises(vessel_monai.VesselError, match=r"shape|finite"):
        vessel_monai.segment(array)


def test_many_images_come_back_in_order_as_single_calls_give_them(retina):
    images = [np.rot90(retina, turns) for turns in range(4)]
    for image, result in zip(images, vessel_monai.segment_many(iter(images)), strict=True):
        assert np.array_equal(result.mask, vessel_monai.segment(image).mask)
    with pytest.raises(vessel_monai.VesselError, match="cannot be opened"):
        list(vessel_monai.segment_many([retina, "absent.png"]))
