import numpy as np
import pytest
from sklearn import metrics
from support import save_image

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import OutputSpec
from vessel_monai.datasets.annotations import LabelFiles, Points, Scores
from vessel_monai.evaluation.accumulator import FOREGROUND, ScoreAccumulator
from vessel_monai.inference.prediction import Prediction
from vessel_monai.inference.segmentation import Segmentation

SHAPE = (20, 30)
CLASSES = OutputSpec("classes", ("background", "artery", "vein"), "softmax")
FOVEA = OutputSpec("fovea", ("fovea",), "heatmap")
QUALITY = OutputSpec("quality", ("good",), "score")


def build_segmentation(spec, probabilities):
    planes = np.asarray(probabilities, np.float32)
    prediction = Prediction(
        spec, planes, planes.shape[1:], planes.__getitem__, lambda c: planes[c] >= 0.5
    )
    return Segmentation([prediction], "model")


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
def test_classes_are_matched_by_name_and_unlabelled_pixels_are_left_out(tmp_path, order):
    random = np.random.default_rng(0)
    expected = random.choice(np.array([0, 0, 1, 2, 9], np.uint8), SHAPE)
    predicted = np.where(random.random(SHAPE) < 0.7, expected % 3, random.integers(0, 3, SHAPE))
    files = LabelFiles((save_image(tmp_path / "a.png", expected),), unlabelled=(9,))
    own = OutputSpec("classes", tuple(CLASSES.labels[i] for i in order), "softmax")
    accumulator = ScoreAccumulator()
    segmentation = build_segmentation(own, [predicted == index for index in order])
    accumulator.add_segmentation(segmentation, {"classes": files}, [CLASSES, QUALITY], SHAPE)
    known = expected != 9
    by_class = metrics.f1_score(expected[known], predicted[known], labels=[1, 2], average=None)
    union = metrics.f1_score(expected[known] > 0, predicted[known] > 0)
    found = {key.label: scores["f1"] for key, scores in accumulator.compute_scores().items()}
    assert found == pytest.approx({"artery": by_class[0], "vein": by_class[1], FOREGROUND: union})
    assert accumulator.compute_output_scores()["classes"]["f1"] == pytest.approx(by_class.mean())


def test_points_are_scored_by_distance_and_a_missed_one_by_sensitivity():
    accumulator = ScoreAccumulator()
    for peak, point in ((1, (13, 9)), (1, (10, 6)), (0.1, (10, 5)), (0.1, None)):
        heatmap = np.zeros((1, *SHAPE))
        heatmap[0, 5, 10] = peak
        annotations = {"fovea": Points((point,))}
        accumulator.add_segmentation(
            build_segmentation(FOVEA, heatmap), annotations, [FOVEA], SHAPE
        )
    scores = accumulator.compute_output_scores()["fovea"]
    assert scores["distance_px"] == pytest.approx((5 + 1) / 2)
    assert (scores["sensitivity"], scores["specificity"]) == pytest.approx((2 / 3, 1))


def test_scores_are_ranked_by_auc():
    accumulator, grades, scores = ScoreAccumulator(), [0, 0, 1, 0, 1], [0.1, 0.4, 0.3, 0.6, 0.9]
    for grade, score in zip(grades, scores, strict=True):
        segmentation = build_segmentation(QUALITY, [[[score]]])
        accumulator.add_segmentation(segmentation, {"quality": Scores((grade,))}, [QUALITY], SHAPE)
    found = accumulator.compute_output_scores()["quality"]
    assert (found["auc"], found["accuracy"]) == pytest.approx((4 / 6, 3 / 5))


def test_an_output_with_other_labels_is_refused():
    own = OutputSpec("classes", ("background", "cup", "rim"), "softmax")
    segmentation = build_segmentation(own, np.ones((3, *SHAPE)))
    with pytest.raises(VesselError, match="cup, rim, but the set's is softmax of artery, vein"):
        ScoreAccumulator().add_segmentation(segmentation, {"classes": None}, [CLASSES], SHAPE)
