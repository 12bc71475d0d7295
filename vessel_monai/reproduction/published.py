"""Published scores by experiment and test set. FRD-Net's come from the paper's text only."""

COLUMNS = ("accuracy", "f1", "auc", "sensitivity", "specificity")

_UNET_PP = "baseline-monai-unet++"
_ROWS: dict[tuple[str, str], tuple[float | None, ...]] = {
    ("bpenet-DRIVE", "DRIVE"): (0.9715, 0.8378, 0.9886, 0.8522, 0.9878),
    ("bpenet-CHASE_DB1", "CHASE_DB1"): (0.9764, 0.8265, 0.9898, 0.8818, 0.9883),
    ("bpenet-STARE", "STARE"): (0.9742, 0.8091, 0.9876, 0.8161, 0.9884),
    ("bpenet-DCA1", "DCA1"): (0.9788, 0.8119, 0.9930, 0.8564, 0.9885),
    ("bpenet-XCAD", "XCAD"): (0.9758, 0.7787, 0.9869, 0.8518, 0.9830),
    ("bpenet-DRIVE", "CHASE_DB1"): (0.9497, None, 0.9211, None, 0.9879),
    ("bpenet-DRIVE", "STARE"): (0.9669, None, 0.9483, None, 0.9861),
    ("bpenet-DCA1", "XCAD"): (0.9650, None, 0.9705, None, 0.9822),
    (f"bpenet-DRIVE-{_UNET_PP}", "DRIVE"): (0.9698, 0.8242, 0.9842, 0.8192, 0.9842),
    (f"bpenet-CHASE_DB1-{_UNET_PP}", "CHASE_DB1"): (0.9745, 0.8057, 0.9885, 0.8392, 0.9838),
    (f"bpenet-STARE-{_UNET_PP}", "STARE"): (0.9719, 0.7664, 0.9588, 0.7632, 0.9862),
    (f"bpenet-DCA1-{_UNET_PP}", "DCA1"): (0.9771, 0.7866, 0.9876, 0.8142, 0.9863),
    (f"bpenet-XCAD-{_UNET_PP}", "XCAD"): (0.9723, 0.7637, 0.9829, 0.8230, 0.9812),
    (f"bpenet-DRIVE-{_UNET_PP}", "CHASE_DB1"): (0.9451, None, 0.8254, None, 0.9811),
    (f"bpenet-DRIVE-{_UNET_PP}", "STARE"): (0.9655, None, 0.9003, None, 0.9859),
    (f"bpenet-DCA1-{_UNET_PP}", "XCAD"): (0.9618, None, 0.9564, None, 0.9801),
    ("bpenet-DRIVE-ablation-unet", "DRIVE"): (0.9689, 0.8110, 0.9727, 0.8001, 0.9828),
    ("bpenet-DRIVE-ablation-fe2", "DRIVE"): (0.9696, 0.8260, 0.9828, 0.8283, 0.9834),
    ("bpenet-DRIVE-ablation-bdab", "DRIVE"): (0.9693, 0.8212, 0.9817, 0.8189, 0.9829),
    ("bpenet-DRIVE-ablation-bdab+be", "DRIVE"): (0.9701, 0.8265, 0.9839, 0.8307, 0.9840),
    ("bpenet-DRIVE-ablation-dfa", "DRIVE"): (0.9695, 0.8234, 0.9826, 0.8216, 0.9831),
    ("bpenet-DRIVE-ablation-fe2+bdab", "DRIVE"): (0.9698, 0.8259, 0.9833, 0.8302, 0.9841),
    ("bpenet-DRIVE-ablation-fe2+bdab+be", "DRIVE"): (0.9704, 0.8381, 0.9869, 0.8356, 0.9847),
    ("bpenet-DRIVE-ablation-fe2+bdab+be+dfa", "DRIVE"): (0.9715, 0.8378, 0.9886, 0.8522, 0.9878),
    ("bpenet-DCA1-ablation-unet", "DCA1"): (0.9770, 0.7823, 0.9860, 0.8291, 0.9854),
    ("bpenet-DCA1-ablation-fe2", "DCA1"): (0.9772, 0.7865, 0.9905, 0.8331, 0.9862),
    ("bpenet-DCA1-ablation-bdab", "DCA1"): (0.9773, 0.7883, 0.9892, 0.8323, 0.9867),
    ("bpenet-DCA1-ablation-bdab+be", "DCA1"): (0.9777, 0.8008, 0.9906, 0.8352, 0.9877),
    ("bpenet-DCA1-ablation-dfa", "DCA1"): (0.9772, 0.7949, 0.9894, 0.8317, 0.9870),
    ("bpenet-DCA1-ablation-fe2+bdab", "DCA1"): (0.9775, 0.7988, 0.9913, 0.8346, 0.9867),
    ("bpenet-DCA1-ablation-fe2+bdab+be", "DCA1"): (0.9780, 0.8032, 0.9916, 0.8357, 0.9889),
    ("bpenet-DCA1-ablation-fe2+bdab+be+dfa", "DCA1"): (0.9788, 0.8119, 0.9930, 0.8564, 0.9885),
    ("frdnet-DRIVE", "DRIVE"): (None, 0.8296, None, 0.8311, None),
    ("frdnet-DRIVE", "STARE"): (0.9731, None, None, 0.8238, None),
    ("frdnet-STARE", "DRIVE"): (0.9663, 0.8068, 0.9807, 0.8079, None),
}  # fmt: skip


def get_published_scores(experiment: str, test_set: str) -> dict[str, float]:
    row = _ROWS.get((experiment, test_set), ())
    return {name: value for name, value in zip(COLUMNS, row, strict=False) if value is not None}
