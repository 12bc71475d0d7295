import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from vessel_monai import VesselError
from vessel_monai import transforms as t
from vessel_monai.core.outputs import OutputSpec, parse_outputs
from vessel_monai.imaging.activations import activate, interpolate_logit_offset, locate_peak
from vessel_monai.imaging.resampling import CropTransform, get_reduction_transform
from vessel_monai.inference.prediction import Prediction
from vessel_monai.inference.segmentation import Segmentation

LOGITS = np.random.default_rng(0).normal(size=(3, 9, 11)).astype(np.float32)
LABELS = ("a", "b", "c")


def build_prediction(activation, threshold=0.5):
    spec = OutputSpec(activation, LABELS, activation, threshold)
    output = activate(LOGITS, spec)
    return Prediction(
        spec, output, output.shape[1:], output.__getitem__, lambda c: output[c] >= threshold
    )


def test_classes_masks_and_scores():
    predictions = map(build_prediction, ("score", "softmax", "sigmoid"))
    result = Segmentation(predictions, "model")
    scores, classes, masks = result.outputs.values()
    assert list(scores.scores.values()) == pytest.approx(expit(LOGITS.mean(axis=(1, 2))))
    assert np.array_equal(classes.class_map, LOGITS.argmax(axis=0))
    assert np.allclose(classes.probabilities, softmax(LOGITS, axis=0), atol=1e-6)
    assert np.array_equal(masks.masks, LOGITS >= 0)
    assert np.array_equal(result.mask, LOGITS.argmax(axis=0) > 0)
    assert np.allclose(result.probability, 1 - softmax(LOGITS, axis=0)[0], atol=1e-6)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_the_transforms_give_the_predictions_masks(activation):
    outputs = [{"name": "x", "labels": LABELS, "activation": activation}]
    item = t.ActivateOutputsd("pred", outputs)({"pred": torch.from_numpy(LOGITS)})
    masks = t.DiscretizeOutputsd("pred", outputs, threshold=0.7)(item)["pred"]
    assert np.array_equal(masks, build_prediction(activation, 0.7).masks)


def test_a_peak_is_located_between_pixels_and_a_low_one_is_absent():
    rows, columns = np.mgrid[:60, :80].astype(np.float32)
    heatmap = 0.8 * np.exp(-((columns - 50.3) ** 2 + (rows - 20.6) ** 2) / 32)
    heatmap[50:55, 5:10] = 0.7
    assert locate_peak(heatmap, 0.5) == pytest.approx((50.3, 20.6), abs=0.05)
    assert locate_peak(heatmap, 0.9) is None


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"name": "../x", "labels": ["a"]}, "expected letters"),
        ({"name": "x", "labels": ["a"], "activation": "softmax"}, "2 to 255 distinct"),
        ({"name": "x", "labels": ["a"], "activation": "relu"}, "expected one of sigmoid"),
        ({"name": "x", "label": ["a"]}, "expected name, labels"),
    ],
)
def test_a_wrong_declaration_is_named(declaration, message):
    with pytest.raises(VesselError, match=message):
        parse_outputs([declaration])


@pytest.mark.parametrize(
    ("side", "reduction", "expected"), [(400, 1, 1), (700, 1, 0.25), (350, 2, 0.25), (900, 2, -0.5)]
)
def test_the_logit_offset_follows_the_field_and_not_the_frame(side, reduction, expected):
    whole = get_reduction_transform((1000 * reduction, 1500 * reduction), reduction)
    field = CropTransform(1000, 1500, 20, 300, side, side)
    offset = interpolate_logit_offset([[500, 1], [900, -0.5]], [whole, field])
    assert offset == pytest.approx(expected)
