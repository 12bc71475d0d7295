import csv
import shutil

import pytest
from support import run_cli


def read_pooled_row(*arguments, out):
    result = run_cli("evaluate", *arguments, "-o", out)
    assert result.returncode == 0, result.stderr
    with out.open() as file:
        return list(csv.DictReader(file))[-1]


def test_a_model_and_its_saved_masks_score_alike(data, tmp_path):
    stare = "--manifest", "STARE", "--data-dir", data
    run_cli("segment", data / "STARE/stare-images", "-o", tmp_path / "out")
    from_masks = read_pooled_row(*stare, "--masks", tmp_path / "out", out=tmp_path / "a.csv")
    from_model = read_pooled_row(*stare, "--model", "fundus", out=tmp_path / "b.csv")
    assert (from_masks["f1"], from_masks["auc"]) == (from_model["f1"], "")
    assert float(from_model["auc"]) > 0.98
    in_view = read_pooled_row(*stare, "--region", "fov", "--observer", 2, out=tmp_path / "c.csv")
    assert (in_view["observer"], in_view["region"][:13]) == ("vk", "field of view")
    assert in_view["f1"] != from_model["f1"]


def test_the_second_observer_scores_as_published(data, tmp_path):
    for path in (data / "CHASE_DB1").glob("*2ndHO*"):
        shutil.copyfile(path, tmp_path / path.name)
    chase = "--manifest", "CHASE_DB1", "--data-dir", data, "--masks", tmp_path
    assert float(read_pooled_row(*chase, out=tmp_path / "a.csv")["f1"]) == pytest.approx(
        0.79, abs=0.02
    )
    (tmp_path / "Image_14R_2ndHO.png").unlink()
    result = run_cli("evaluate", *chase)
    assert (result.returncode, "Image_14R.jpg" in result.stderr) == (2, True)


def test_the_protocol_is_printed(own_set):
    printed = run_cli("evaluate", "--manifest", own_set).stdout
    for line in (
        "split: test",
        "observer: first",
        "threshold: 0.",
        "region: whole image",
        "pooled",
    ):
        assert line in printed
