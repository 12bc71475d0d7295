"""A bundle's ONNX export, run on a CPU without torch."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from vessel_monai.core.outputs import OutputSpec, slice_channels
from vessel_monai.imaging.activations import activate, interpolate_logit_offset
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.imaging.preparation import prepare
from vessel_monai.imaging.resampling import CropTransform, get_reduction_transform
from vessel_monai.inference.bundle import ONNX, Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.prediction import Prediction
from vessel_monai.inference.segmentation import Segmentation, check_channel_count
from vessel_monai.io.image import LoadedImage, Source
from vessel_monai.io.reader import read_image


class OnnxPredictor:
    def __init__(self, bundle: Bundle, record: ExportRecord, threads: int) -> None:
        self.bundle = bundle
        self.record = record
        self.threshold = record.threshold
        self.outputs = bundle.parse_outputs(record.threshold)
        self.grey = record.grey
        self.min_side = record.min_side
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Waiting threads would take the cores from decoding and preparation.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(
            (bundle.root / ONNX).read_bytes(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, sources: Sequence[Source]) -> list[Segmentation]:
        return [self._segment(source) for source in sources]

    def _segment(self, source: Source) -> Segmentation:
        loaded = read_image(source, self.record.grey, self.record.min_side)
        pixels, crops = prepare(
            to_unit_range(loaded.square_grid.apply(loaded.pixels)), self.record.steps
        )
        image = pixels[None] if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)
        logits = self.record.windows.slide(image, self._compute_logits)
        check_channel_count(self.bundle, self.outputs, len(logits))
        reduction = get_reduction_transform(loaded.shape, loaded.reduction)
        logits[0] += interpolate_logit_offset(self.record.logit_offsets, [reduction, *crops])
        predictions = (
            _build_prediction(spec, activate(logits[channels], spec), crops, reduction, loaded)
            for spec, channels in slice_channels(self.outputs)
        )
        return Segmentation(predictions, self.bundle.title)

    def _compute_logits(self, image: np.ndarray) -> np.ndarray:
        (logits,) = self.session.run(None, {"image": np.ascontiguousarray(image[None])})
        return np.asarray(logits[0])


def _build_prediction(
    spec: OutputSpec,
    output: np.ndarray,
    crops: Sequence[CropTransform],
    reduction: CropTransform,
    image: LoadedImage,
) -> Prediction:
    grid, shutter = image.square_grid, image.shutter

    def invert_crops(channel: int) -> np.ndarray:
        plane = output[channel]
        for crop in reversed(crops):
            plane = crop.invert(plane)
        return grid.invert(plane)

    def apply_shutter(plane: np.ndarray) -> np.ndarray:
        return plane if shutter is None else plane * shutter

    return Prediction(
        spec,
        output,
        image.shape,
        lambda channel: apply_shutter(reduction.invert(invert_crops(channel))),
        lambda channel: apply_shutter(
            reduction.invert_to_mask(invert_crops(channel), spec.threshold)
        ),
    )
