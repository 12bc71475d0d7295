import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.transforms import RandGaussianNoised
from support import save_image

from vessel_monai import VesselError
from vessel_monai import transforms as t
from vessel_monai.training import RandomBatches, TrainingData, WindowBatches
from vessel_monai.training.losses import IGNORED
from vessel_monai.transforms.quantized import Quantized

LOADING = [t.LoadLabeld("label"), t.LoadPictured("image")]


def write_flat_item(directory, level, dataset="own"):
    image = save_image(directory / f"{level}.png", np.full((8, 8), level, np.uint8))
    label = save_image(directory / "label.png", np.eye(8, dtype=bool))
    return {"image": str(image), "label": str(label), "dataset": dataset}


def write_manifest(directory, name, outputs, annotations):
    save_image(directory / "image.png", np.arange(40 * 60, dtype=np.uint8).reshape(40, 60))
    case = {"image": "image.png", "annotations": annotations, "split": "train"}
    content = {"format": 2, "name": name, "outputs": outputs, "cases": [case]}
    (directory / f"{name}.json").write_text(json.dumps(content))
    return str(directory / f"{name}.json")


@given(st.integers(0, 1000), st.floats(0.1, 20))
def test_quantization_is_within_a_step_and_keeps_zero(seed, scale):
    values = np.random.default_rng(seed).normal(0, scale, (3, 6, 7)).astype(np.float32)
    values[1], values[2, 0] = 0, 0
    quantized = Quantized.from_planes(values)
    restored = quantized.to_tensor().numpy()
    assert len(quantized.planes) == 2
    assert np.abs(restored - values).max() <= quantized.scale
    assert not restored[values == 0].any()


def test_a_patch_from_the_cache_is_the_patch_from_the_tensor():
    rows, columns = np.mgrid[:80, :120]
    waves = (np.sin(rows / 7) * np.cos(columns / 5)).astype(np.float32)[None] * 0.8
    for seed in range(10):
        exact, cached = (
            t.RandTurnedPatchd("image", 64).set_random_state(seed)({"image": s, "label": s})
            for s in (torch.from_numpy(waves), Quantized.from_planes(waves))
        )
        assert (exact["label"] - cached["label"]).abs().max() < 0.02


def test_sets_are_drawn_by_their_weights_whatever_their_sizes(tmp_path):
    data = [write_flat_item(tmp_path, level, "large") for level in range(1, 10)]
    data.append(write_flat_item(tmp_path, 255, "small"))
    batches = RandomBatches(data, LOADING, [], 400, seed=0, dataset_weights={"small": 3})
    assert (batches[0]["image"][:, 0, 0, 0] == 1).float().mean() == pytest.approx(0.75, abs=0.07)


def test_the_cache_is_shared_and_follows_the_files(tmp_path):
    item, cache = write_flat_item(tmp_path, 51), tmp_path / "cache"

    def read_level(preparation):
        return RandomBatches([item], preparation, [], 1, 0, cache_dir=cache)[0]["image"].max()

    assert read_level(LOADING) == pytest.approx(0.2)
    stamps = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    assert read_level(LOADING) == pytest.approx(0.2)
    assert stamps == {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    assert read_level([*LOADING, t.Gammad("image", 0.5)]) == pytest.approx(0.04, abs=0.002)
    save_image(tmp_path / "51.png", np.full((8, 8), 102, np.uint8))
    assert read_level(LOADING) == pytest.approx(0.4)


@pytest.mark.parametrize("step_count", [1, 3, 40])
def test_images_prepared_in_parallel_are_those_that_the_steps_draw(tmp_path, step_count):
    data = [write_flat_item(tmp_path, level) for level in range(100, 110)]
    preparation = [*LOADING, RandGaussianNoised("image", prob=1)]
    eager, lazy = (
        RandomBatches(data, preparation, [], 2, 0, 1, 30, cache_dir=tmp_path / name)
        for name in ("eager", "lazy")
    )
    steps = range(5, 5 + step_count)
    eager.prepare_images(steps)
    prepared = {path.name: path.read_bytes() for path in (tmp_path / "eager").iterdir()}
    for step in steps:
        lazy[step]
    assert prepared == {path.name: path.read_bytes() for path in (tmp_path / "lazy").iterdir()}


def test_one_pass_of_sliding_windows_shows_each_once(tmp_path):
    image = save_image(tmp_path / "a.png", np.arange(20 * 12, dtype=np.uint8).reshape(12, 20))
    label = save_image(tmp_path / "label.png", np.eye(12, 20, dtype=bool))
    batches = WindowBatches(
        patch_size=8, stride=5, data=[{"image": image, "label": label}], batch_size=2, seed=0,
        preparation=LOADING, augmentation=[],
    )  # fmt: skip
    corners = torch.cat(
        [batches[n]["image"][:, 0, 0, 0] for n in range(batches.count_steps_per_pass())]
    )
    assert sorted((corners * 255).round().tolist()) == [0, 5, 10, 12, 80, 85, 90, 92]


def test_each_set_fills_only_the_outputs_that_it_labels(tmp_path):
    class_map = np.zeros((40, 60), np.uint8)
    class_map[5:15, 5:15], class_map[20:30, 30:50] = 1, 2
    save_image(tmp_path / "classes.png", class_map)
    classes = {"name": "classes", "labels": ["background", "a", "b"], "activation": "softmax"}
    others = [
        {"name": "landmarks", "labels": ["fovea", "disc"], "activation": "heatmap"},
        {"name": "grade", "labels": ["good"], "activation": "score"},
    ]
    annotations = {"landmarks": {"fovea": [44, 9], "disc": None}, "grade": {"good": 0.6}}
    manifests = [
        write_manifest(tmp_path, "first", [classes], {"classes": "classes.png"}),
        write_manifest(tmp_path, "second", others, annotations),
    ]
    data = TrainingData(manifests, None, hold_out=True)
    assert data.channel_count == 6
    first, second = (RandomBatches([i], LOADING, [], 1, 0)[0]["label"][0] for i in data.train)
    assert np.array_equal(first[:3].argmax(0), class_map)
    assert (first[3:] == IGNORED).all() and (second[:3] == IGNORED).all()
    assert divmod(int(second[3].argmax()), 60) == (9, 44)
    assert not second[4].any()
    assert second[5].mean() == pytest.approx(0.6)
    with pytest.raises(VesselError, match="show landmarks, grade, not classes"):
        _ = TrainingData(manifests, None, True, outputs=[classes]).train
