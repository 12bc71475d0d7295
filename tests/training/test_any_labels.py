import csv

import monai.bundle
import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from support import compute_f1, read_rows, run_cli, save_image

from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.export_record import ExportRecord


def test_a_users_three_classes_train_segment_and_score(train, retina, retina_mask, tmp_path):
    window = np.s_[150:406, 100:420]
    image, vessels = retina[window], retina_mask[window]
    wide = ndimage.binary_opening(vessels, np.ones((4, 4)))
    classes = vessels.astype(np.uint8) + wide
    for turns in range(4):
        save_image(tmp_path / f"set/images/{turns}.png", np.rot90(image, turns))
        save_image(tmp_path / f"set/labels/{turns}.png", np.rot90(classes, turns))
    options = "--classes", "thin,wide", "--kind", "fundus"
    assert run_cli("data", "init", tmp_path / "set", *options).returncode == 0
    manifest, image_path = tmp_path / "set/manifest.json", tmp_path / "set/images/0.png"
    # This network learns and exports several times faster than the recipe's own.
    network = {
        "_target_": "vessel_monai.networks.HalfResUNet",
        "widths": [16, 16],
        "depths": [1, 1],
        "out_channels": "$@data.channel_count",
    }
    settings = {"steps_per_epoch": 300, "batch_size": 4, "network_def": network, "export": True}
    bundle = Bundle(train("frdnet", manifest=str(manifest), **settings))

    (spec,) = bundle.outputs
    assert (spec.labels, spec.activation) == (("background", "thin", "wide"), "softmax")
    described = bundle.metadata["network_data_format"]["outputs"]["pred"]
    assert described["num_channels"] == 3
    assert described["channel_def"] == {"0": "background", "1": "thin", "2": "wide"}
    assert ExportRecord.read(bundle)

    run_cli("segment", image_path, "-o", tmp_path / "out", "--model", bundle.root)
    (row,) = read_rows(tmp_path / "out")
    onnx_classes = np.asarray(Image.open(tmp_path / "out" / row[f"{spec.name}_mask"]))
    for index in (1, 2):
        assert compute_f1(onnx_classes == index, classes == index) > 0.5

    scores_path = tmp_path / "scores.csv"
    run_cli("evaluate", "--manifest", manifest, "--model", bundle.root, "-o", scores_path)
    with scores_path.open() as file:
        f1_by_label = {row["label"]: float(row["f1"]) for row in csv.DictReader(file)}
    assert min(f1_by_label["thin"], f1_by_label["wide"]) > 0.5

    # The run no longer needs its data.
    manifest.unlink()
    monai.bundle.load(bundle.root.name, bundle_dir=bundle.root.parent)
    monai.bundle.run(
        config_file=str(bundle.root / "configs/inference.json"),
        dataset_dir=str(image_path),
        output_dir=str(tmp_path / "masks"),
    )
    torch_classes = np.asarray(Image.open(tmp_path / "masks/0.png"))
    for index in (1, 2):
        assert compute_f1(torch_classes == index, onnx_classes == index) > 0.999


def test_fine_tuning_to_other_outputs_keeps_all_but_the_output_layers(train):
    outputs = [{"name": "vessels", "labels": ["vessel"]}, {"name": "disc", "labels": ["disc"]}]
    directory = train("frdnet", outputs=outputs, finetune=True, learning_rate=0, max_size=96)
    source, tuned = (
        torch.load(root / "models/model.pt") for root in (Bundle.find("frdnet").root, directory)
    )
    kernels = [name for name, weights in source.items() if weights.ndim == 4]
    assert [name for name in kernels if not torch.equal(source[name], tuned[name])] == [
        "head.0.weight"
    ]
    assert [spec.name for spec in Bundle(directory).outputs] == ["vessels", "disc"]
