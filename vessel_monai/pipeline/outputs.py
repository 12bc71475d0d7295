"""A model's outputs as a case's mask, label maps, landmarks and columns."""

from vessel_monai.core.case import Case
from vessel_monai.core.output_names import ARTERIES, is_artery_classifier, name_outputs
from vessel_monai.inference.prediction import Prediction


def collect_outputs(case: Case) -> Case:
    if case.error:
        return case
    predictions: dict[str, Prediction] = case.segmentation.outputs
    specs = tuple(prediction.spec for prediction in predictions.values())
    for prediction, names in zip(predictions.values(), name_outputs(specs), strict=True):
        spec = prediction.spec
        is_primary = spec.is_segmentation and case.mask is None
        if is_primary:
            case.mask = prediction.foreground_mask
        if spec.activation == "softmax":
            case.label_maps[names.output] = prediction.class_map
        elif spec.activation == "heatmap":
            for name, point in zip(names.channels, prediction.points.values(), strict=True):
                _add_landmark(case, name, point)
        elif spec.activation == "score":
            case.values |= zip(names.channels, prediction.scores.values(), strict=True)
        elif spec.name == ARTERIES and is_artery_classifier(specs):
            continue  # It is undefined outside vessels; `av_mask` presents it.
        elif spec.channels > 1 or not is_primary:
            case.label_maps |= zip(names.channels, prediction.masks, strict=True)
    return case


def _add_landmark(case: Case, name: str, point: tuple[float, float] | None) -> None:
    case.landmarks[name] = point
    columns = f"{name}_x_px", f"{name}_y_px"
    case.values |= zip(columns, point or (None, None), strict=True)
    if point is None:
        case.warnings.append(f"no {', '.join(columns)}: the point was not found")
