import numpy as np
import torch

from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.inference.bundle import WEIGHTS, Bundle
from vessel_monai.io.labels import read_artery_vein
from vessel_monai.training import model_labels
from vessel_monai.training.model_labels import classify_vessels, extend_label


def test_a_label_gains_connected_vessels_but_no_separate_wire():
    label, predicted = np.zeros((2, 20, 20), bool)
    label[5, :10], predicted[5, 8:], predicted[15] = True, True, True
    assert np.array_equal(np.flatnonzero(extend_label(label, predicted).all(axis=1)), [5])
    assert extend_label(label, predicted).sum() == 20


def test_the_graph_corrects_a_short_error_and_an_uncertain_vessel_is_white():
    mask, probability = np.zeros((480, 480), bool), np.full((480, 480), 0.5, np.float32)
    for row, level in ((80, 0.95), (240, 0.05), (400, 0.55)):
        mask[row - 3 : row + 4, 20:460], probability[row - 9 : row + 9] = True, level
    probability[70:90, 238:243] = 0.1
    label = classify_vessels(mask, probability)
    assert label[[80, 240, 400], 240].tolist() == [[1, 0, 0], [0, 0, 1], [1, 1, 1]]
    assert np.array_equal(label.any(axis=2), mask)


def test_model_labels_train_fundus_accurate_from_the_weights_of_artery_vein(
    own_set, train, retina_mask, tmp_path
):
    model_labels.fundus("artery_vein", str(own_set), own_set.parent, tmp_path)
    manifest = str(tmp_path / "manifest.json")
    for sample in LabelledDataset(manifest, None).samples(["train"]):
        arteries, veins, _ = read_artery_vein(sample.labels[0])
        assert 0.05 < min(arteries.sum(), veins.sum()) / retina_mask.sum() < 0.5

    run = train(
        "fundus_accurate",
        manifest=manifest,
        learning_rate=1e-6,
        variants_per_set=1,
        size=256,
        hold_out=False,
    )
    initial = torch.load(Bundle.find("artery_vein").root / WEIGHTS)["head.weight"]
    trained = torch.load(run / WEIGHTS)["arteries.head.weight"]
    torch.testing.assert_close(trained, initial, atol=1e-4, rtol=0)
