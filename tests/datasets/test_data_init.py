import shutil

import numpy as np
import pytest
from support import save_image
from typer.testing import CliRunner

from vessel_monai.cli import app
from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.annotations import read_annotation
from vessel_monai.datasets.labelled_set import LabelledDataset

CLASSES = np.zeros((20, 30), np.uint8)
CLASSES[2:6, 1:20], CLASSES[9:13, 4:25], CLASSES[15:19, 3:9] = 1, 2, 3
BLACK, RED, BLUE = (0, 0, 0), (255, 0, 0), (0, 0, 255)


def invoke_init(directory, *options):
    return CliRunner().invoke(
        app, ["data", "init", str(directory), *options], catch_exceptions=False
    )


def write_labels(directory, *palettes):
    for index, palette in enumerate(palettes):
        save_image(directory / f"images/{index}.png", CLASSES)
        save_image(directory / f"labels/{index}.png", np.array(palette, np.uint8)[CLASSES])


@pytest.mark.parametrize(
    ("palettes", "options", "labels", "expected"),
    [
        ([(0, 1, 2, 2), (0, 2, 0, 0)], [], "background class_1 class_2", (0, 1, 2, 2)),
        ([(0, 2, 0, 0), (0, 1, 0, 0)], [], "background class_1 class_2", (0, 2, 0, 0)),
        ([(0, 1, 2, 255)], [], "background class_1 class_2", (0, 1, 2, 255)),
        ([(BLACK, BLUE, RED, RED)], [], "background artery vein", (0, 2, 1, 1)),
        ([(0, 128, 255, 0)], ["--classes", "cup, rim"], "background cup rim", (0, 1, 2, 0)),
        ([(0, 1, 2, 3)], ["--classes", "3=a,1=b,2=a"], "background a b", (0, 2, 1, 1)),
        ([(0, 1, 2, 3)], ["--merge-classes"], "vessel", (0, 1, 1, 1)),
        ([(0, 1, 1, 0), (0, 255, 254, 0), (BLACK, RED, RED, RED)], [], "vessel", (0, 1, 1, 0)),
    ],
)
def test_class_maps_become_classes(tmp_path, palettes, options, labels, expected):
    write_labels(tmp_path, *palettes)
    assert invoke_init(tmp_path, *options).exit_code == 0
    dataset = LabelledDataset(tmp_path / "manifest.json", None)
    (spec,) = dataset.outputs
    assert spec.labels == tuple(labels.split())
    array = read_annotation(dataset.samples()[0].annotations[spec.name], spec, CLASSES.shape)
    assert np.array_equal(array.squeeze(), np.array(expected)[CLASSES])


@pytest.mark.parametrize("names", ["a,b", "1=a,2=b", "1=a,x=b", "a,background,b", "1=a,1=b"])
def test_class_names_must_fit_the_values(tmp_path, names):
    write_labels(tmp_path, (0, 1, 2, 3))
    with pytest.raises(VesselError):
        invoke_init(tmp_path, "--classes", names)
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize("first", [(0, 255, 255, 0), (0, 1, 2, 0)])
def test_an_inverted_label_is_named(tmp_path, first):
    write_labels(tmp_path, first, (255, 0, 0, 0))
    result = invoke_init(tmp_path)
    assert (result.exit_code, "1.png: the label is inverted" in result.stdout) == (1, True)
    dataset = LabelledDataset(tmp_path / "manifest.json", None)
    with pytest.raises(VesselError, match="inverted"):
        dataset.require(dataset.samples())


def test_nnunet_names_pair_and_the_modality_is_detected(data, tmp_path):
    for directory in ("imagesTr", "labelsTr"):
        (tmp_path / directory).mkdir()
    for index, sample in enumerate(LabelledDataset("ICA_NJ", data).samples(["test"])[:3]):
        shutil.copyfile(sample.image, tmp_path / f"imagesTr/case_00{index}_0000.png")
        shutil.copyfile(sample.labels[0], tmp_path / f"labelsTr/case_00{index}.png")
    assert invoke_init(tmp_path).exit_code == 0
    manifest = LabelledDataset(tmp_path / "manifest.json", None).manifest
    assert (manifest.kind, manifest.cases[2].labels) == ("coronary", ["labelsTr/case_002.png"])
    result = invoke_init(tmp_path, "--kind", "fundus", "-o", str(tmp_path / "other.json"))
    assert result.exit_code == 1
    assert "its kind is fundus, but the images are coronary" in result.stdout
