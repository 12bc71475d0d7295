"""A trained bundle to ONNX, with the record that lets it run without torch."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from vessel_monai.core.errors import describe_error
from vessel_monai.inference.bundle import ONNX, Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.inferer import WindowInferer
from vessel_monai.inference.torch_predictor import TorchPredictor
from vessel_monai.io.atomic import replace_atomically
from vessel_monai.transforms import LoadPictured
from vessel_monai.transforms.grid import GridTransform
from vessel_monai.transforms.intensity import IntensityTransform

logger = logging.getLogger(__name__)


def export_bundle(bundle: Bundle) -> None:
    """Export a bundle with the standard postprocessing, unless only MONAI can run it."""
    predictor = TorchPredictor(bundle, "cpu")
    record = build_record(predictor)
    if record is None:
        logger.info("No ONNX export: this preparation or inferer needs MONAI.")
        return
    channels = len(predictor.prepare(np.full((64, 64, 3), 128, np.uint8))["image"])
    try:
        export_network(predictor.network, channels, bundle.root / ONNX)
    except Exception as error:  # The exporter and ONNX Runtime raise many error types.
        logger.warning(
            "No ONNX export, so this model runs through MONAI: %s", describe_error(error)
        )
        return
    record.write(bundle)


def export_network(network: torch.nn.Module, channels: int, path: Path) -> None:
    """For one image of any size. The result is checked against torch at another size."""
    network = network.eval().to(memory_format=torch.contiguous_format)
    any_size = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    for name in ("onnxscript", "torch.onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(1, channels, 150, 203),),
            input_names=["image"],
            output_names=["logits"],
            dynamic_shapes=(any_size,),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter notes this machine's paths in stack traces.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    probe = torch.rand(1, channels, 97, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = network(probe).numpy()
    np.testing.assert_allclose(session.run(None, {"image": probe.numpy()})[0], expected, 1e-3, 5e-3)
    with replace_atomically(path) as partial:
        onnx.save(model, partial, format="protobuf")


def build_record(predictor: TorchPredictor) -> ExportRecord | None:
    load, *rest = predictor.preprocessing.flatten().transforms
    if type(load) is not LoadPictured or type(predictor.inferer) is not WindowInferer:
        return None
    for transform in rest:
        # A user's subclass may do more than its step says.
        is_builtin = type(transform).__module__.startswith("vessel_monai.")
        if not (is_builtin and isinstance(transform, GridTransform | IntensityTransform)):
            return None
    steps = [transform.step for transform in rest if "image" in transform.keys]
    windows = predictor.inferer.windows
    offsets = getattr(predictor.postprocessing.transforms[0], "logit_offsets", None)
    return ExportRecord(load.grey, load.min_side, steps, windows, predictor.threshold, offsets)
