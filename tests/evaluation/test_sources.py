import json

import cv2
import numpy as np
import pytest
from support import run_cli, save_image

from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.evaluation.accumulator import FOREGROUND
from vessel_monai.evaluation.scoring import POOLED, score_dataset
from vessel_monai.evaluation.sources import DirectoryMasks, ModelMasks
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.predictors import load_predictor

CLASSES = np.zeros((60, 80), np.uint8)
CLASSES[10:17, 5:70], CLASSES[30:37, 10:75] = 1, 2
WHITE = (CLASSES > 0) * np.uint8(255)
RED_BLUE = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)[CLASSES]
SOFTMAX = {"name": "classes", "labels": ["background", "a", "b"], "activation": "softmax"}


def write_dataset(directory, labels, splits=None, **content):
    cases = [
        {
            "image": str(save_image(directory / "images" / name, WHITE).relative_to(directory)),
            "labels": [str(save_image(directory / "labels" / name, label))],
            "split": (splits or {}).get(name, "test"),
        }
        for name, label in labels.items()
    ]
    (directory / "m.json").write_text(json.dumps({"name": "x", "cases": cases} | content))
    return LabelledDataset(directory / "m.json", None)


def score_files(dataset, masks, threshold=None):
    for name, pixels in masks.items():
        save_image(dataset.root / "masks" / name, pixels)
    return score_dataset(dataset, DirectoryMasks(dataset.root / "masks", threshold))


def get_pooled(report, metric="f1"):
    return {key.label: scores[metric] for key, scores in report.scores[POOLED].items()}


@pytest.mark.parametrize(
    "mask", [CLASSES, 12 * CLASSES, RED_BLUE, WHITE // 255, cv2.blur(WHITE // 3, (3, 1))]
)
def test_a_perfect_mask_scores_1_in_any_encoding(tmp_path, mask):
    report = score_files(write_dataset(tmp_path, {"1.png": WHITE}), {"1_pred.png": mask})
    assert get_pooled(report) == {"vessel": 1}
    assert report.protocol["threshold"].startswith("none")


def test_probability_maps_take_the_threshold_and_masks_refuse_it(tmp_path):
    dataset = write_dataset(tmp_path, {"1.png": WHITE, "2.png": WHITE})
    noise = np.random.default_rng(0).integers(0, 20, WHITE.shape, np.uint8)
    maps = {"1.png": CLASSES * 80 + noise, "2.png": 0 * WHITE}
    assert get_pooled(score_files(dataset, maps), "sensitivity") == {"vessel": 0.25}
    report = score_files(dataset, maps, 0.2)
    assert get_pooled(report, "sensitivity") == {"vessel": 0.5}
    # The empty map's vessels tie with its own background, and rank below that of the other.
    assert get_pooled(report, "auc")["vessel"] == pytest.approx(0.5 + 0.125, abs=0.01)
    with pytest.raises(VesselError, match="needs probability maps"):
        score_files(dataset, {"1.png": WHITE}, 0.2)


def test_an_inverted_mask_and_a_photograph_are_refused(tmp_path, retina):
    dataset = write_dataset(tmp_path, {"1.png": WHITE})
    for message, pixels in {"inverted": ~WHITE, "not a mask": cv2.resize(retina, (80, 60))}.items():
        with pytest.raises(VesselError, match=message):
            score_files(dataset, {"1.png": pixels})


def test_equal_names_are_matched_by_their_directories(tmp_path):
    names = ["1.png", "a/1.png", "b/1.png", "a/b/1.png", "c/1.png"]
    labels = {name: np.roll(WHITE, 3 * index, axis=0) for index, name in enumerate(names)}
    dataset = write_dataset(tmp_path, labels, {"c/1.png": "train"})
    assert get_pooled(score_files(dataset, labels)) == {"vessel": 1}
    (tmp_path / "masks/b/1.png").unlink()
    with pytest.raises(VesselError, match=r"images/b/1\.png, found none"):
        score_files(dataset, {})


def test_nnunet_predictions_are_found(tmp_path):
    dataset = write_dataset(tmp_path, {"case_1_0000.png": WHITE})
    assert get_pooled(score_files(dataset, {"case_1.png": WHITE})) == {"vessel": 1}


def test_each_class_is_scored(tmp_path):
    output = SOFTMAX | {"values": {"a": ["#ff0000"], "b": ["#0000ff"]}}
    labels = {"1.png": RED_BLUE, "2.png": RED_BLUE}
    dataset = write_dataset(tmp_path, labels, outputs=[output])
    report = score_files(dataset, {"1.png": RED_BLUE, "2.png": np.minimum(CLASSES, 1)})
    assert get_pooled(report) == pytest.approx({"a": 4 / 5, "b": 2 / 3, FOREGROUND: 1})
    assert report.columns[:3] == ["image", "output", "label"]
    assert str(report).splitlines()[-1].split()[:3] == [POOLED, "classes", FOREGROUND]
    report = score_files(dataset, {"1.png": WHITE, "2.png": 0 * WHITE})
    assert get_pooled(report) == pytest.approx({FOREGROUND: 2 / 3})


def test_a_threshold_on_an_output_directory_equals_that_on_the_model(own_set, tmp_path):
    dataset = LabelledDataset(own_set, None)
    run_cli("segment", dataset.samples(["test"])[0].image, "-o", tmp_path, "--probability")
    predictor = load_predictor(Bundle.find("fundus"), "cpu", 1)
    default, from_files, from_model = (
        get_pooled(score_dataset(dataset, source))
        for source in (
            DirectoryMasks(tmp_path),
            DirectoryMasks(tmp_path, 0.9),
            ModelMasks(predictor, 0.9),
        )
    )
    assert from_files == pytest.approx(from_model, abs=0.001)
    assert from_files["vessel"] < default["vessel"] - 0.05
