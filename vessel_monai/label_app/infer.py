"""Inference requests."""

import tempfile
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from vessel_monai.core.errors import VesselError
from vessel_monai.io.reader import open_image
from vessel_monai.label_app.label_map import NamedClassMap, number_names
from vessel_monai.label_app.served import ServedModels
from vessel_monai.label_app.viewer_files import VOLUME_SUFFIXES, convert_upload, write_volume
from vessel_monai.pipeline.segmenting import segment_frame


class Infer(InferTask):
    def __init__(self, name: str, served: ServedModels) -> None:
        self.output = served.outputs[name]
        self.served = served
        description = served.get_bundle(self.output.bundle_name).metadata.get("description", name)
        super().__init__(
            InferType.SEGMENTATION, number_names(self.output.label_names), 2, description
        )

    def is_valid(self) -> bool:
        return True

    def info(self) -> dict[str, Any]:
        bundle = self.served.get_bundle(self.output.bundle_name)
        return super().info() | {"version": bundle.metadata.get("version")}

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """`image` is the file that the viewer shows, and `original` the user's own."""
        suffix = "." + str(request.get("result_extension") or "png").lower().lstrip(".")
        if suffix not in (".png", *VOLUME_SUFFIXES):
            raise VesselError(f"result_extension must be one of .png, {', '.join(VOLUME_SUFFIXES)}")
        source = Path(request.get("original") or request["image"])
        with convert_upload(source) as readable, open_image(readable) as file:
            if file.frames > 1:
                raise VesselError(f"the file has {file.frames} frames; use vessel-monai segment")
            result = segment_frame(self.served.get_segmenter(self.output.bundle_name), file)
        if self.output.spec.name not in result.outputs:
            raise VesselError(f"{result.model} has no output {self.output.spec.name}; train again")
        label = NamedClassMap.from_prediction(result.outputs[self.output.spec.name])
        # MONAI Label removes the file once it is sent.
        with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as target:
            if suffix == ".png":
                target.write(label.encode_png())
            else:
                write_volume(label.classes, Path(target.name), Path(request["image"]))
        parameters: dict[str, Any] = {
            "label_names": number_names(label.names),
            "model": result.model,
            "uncertainty": result.uncertainty,
            "warnings": list(result.warnings),
        }
        for name, prediction in result.outputs.items():
            if prediction.spec.activation == "heatmap":
                parameters.setdefault("points", {})[name] = prediction.points
            elif prediction.spec.activation == "score":
                parameters.setdefault("scores", {})[name] = prediction.scores
        return target.name, parameters
