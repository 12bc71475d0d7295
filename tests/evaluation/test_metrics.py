import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from vessel_monai.evaluation.metrics import count_matches


@given(st.integers(0, 10_000), st.floats(0.5, 8), st.booleans())
def test_pooled_scores_are_scikit_learns(seed, sharpness, has_region):
    random = np.random.default_rng(seed)
    label = random.random((2, 40, 50)) < 0.1
    logits = sharpness * (random.normal(size=label.shape) + 2 * label - 1.5)
    probability = (1 / (1 + np.exp(-logits))).astype(np.float32)
    mask, region = probability >= 0.5, random.random(label.shape) < (0.7 if has_region else 1)
    first, second = (
        count_matches(mask[n], label[n], probability[n], region[n] if has_region else None)
        for n in (0, 1)
    )
    scores, truth, found = (first + second).scores(), label[region], mask[region]
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, found))
    assert scores["sensitivity"] == pytest.approx(metrics.recall_score(truth, found))
    assert scores["specificity"] == pytest.approx(metrics.recall_score(~truth, ~found))
    assert scores["f1"] == pytest.approx(metrics.f1_score(truth, found))
    assert scores["auc"] == pytest.approx(
        metrics.roc_auc_score(truth, probability[region]), abs=1e-4
    )


def test_cldice_depends_on_length_and_not_on_width():
    label = np.zeros((30, 200), bool)
    label[14:17] = True
    wide, half = np.roll(label, 1, 0) | np.roll(label, -1, 0), label & (np.arange(200) < 100)
    assert count_matches(wide, label).scores()["cldice"] == pytest.approx(1, abs=0.01)
    assert count_matches(half, label).scores()["cldice"] == pytest.approx(2 / 3, abs=0.01)


def test_boundaries_match_within_two_pixels():
    label = np.zeros((60, 400), bool)
    label[20:40] = True
    assert count_matches(np.roll(label, 2, 0), label).scores()["boundary_f"] == 1
    assert count_matches(np.roll(label, 3, 0), label).scores()["boundary_f"] < 0.1


def test_undefined_scores_are_not_zero():
    nothing = np.zeros((5, 5), bool)
    scores = count_matches(nothing, nothing).scores()
    assert scores["accuracy"] == 1
    assert all(math.isnan(scores[name]) for name in ("sensitivity", "f1", "auc", "cldice"))


@pytest.mark.parametrize("margin", [0, 3])
def test_a_filled_mask_has_the_cldice_of_its_precision(margin):
    """The label is a grid, so its density is the same in the mask's interior."""
    on_line = np.abs((np.arange(201) + 10) % 20 - 10) <= 1
    label, mask = on_line | on_line[:, None], np.zeros((201, 201), bool)
    mask[margin : 201 - margin, margin : 201 - margin] = True
    density = label.mean()
    expected = 2 * density / (density + 1)
    assert count_matches(mask, label).scores()["cldice"] == pytest.approx(expected, abs=0.03)
