import numpy as np
import pytest

from vessel_monai.core.outputs import OutputSpec
from vessel_monai.io.labels import decode_label
from vessel_monai.label_app.label_map import NamedClassMap, read_png_names

CLASSES = np.zeros((12, 12), np.uint8)
CLASSES[2:4, 2:9], CLASSES[6:8, 2:9] = 1, 2
VESSELS, DISC = map(OutputSpec.from_target, ("vessels", "disc"))
ARTERY_VEIN = OutputSpec("classes", ("background", "artery", "vein"), "softmax")


@pytest.mark.parametrize(
    ("names", "spec", "expected"),
    [
        (("vein", "artery"), ARTERY_VEIN, (0, 2, 1)),
        (("vein", "artery"), VESSELS, (0, 1, 1)),
        (("disc", "vessel"), VESSELS, (0, 0, 1)),
        (("disc", "vessel"), DISC, (0, 1, 0)),
        (("disc", "Segment_1"), VESSELS, (0, 0, 1)),
        (("disc", "cup"), VESSELS, None),
        (("disc", "vessel"), ARTERY_VEIN, None),
    ],
)
def test_a_label_trains_only_the_outputs_whose_classes_it_has(names, spec, expected):
    converted = NamedClassMap(CLASSES, names).convert_to_output(spec, {"vessel", "disc", "cup"})
    if expected is None:
        assert converted is None
    else:
        assert np.array_equal(converted.classes, np.array(expected)[CLASSES])


@pytest.mark.parametrize(
    ("values", "names"),
    [((0, 1, 2), ("a", "\u0153il")), ((0, 0, 2), ("a", "b")), ((0, 1, 0), ("disc",))],
)
def test_a_png_keeps_classes_and_names(tmp_path, values, names):
    classes, path = np.array(values, np.uint8)[CLASSES], tmp_path / "a.png"
    path.write_bytes(NamedClassMap(classes, names).encode_png())
    stored = NamedClassMap.from_label(decode_label(path), read_png_names(path))
    assert stored.names == names
    assert np.array_equal(stored.classes, classes)
