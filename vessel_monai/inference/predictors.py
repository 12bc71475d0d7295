"""The fastest predictor that gives a bundle's results."""

from vessel_monai.core.errors import ModelError
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.onnx_predictor import OnnxPredictor
from vessel_monai.inference.segmentation import Predictor


def load_predictor(bundle: Bundle, device: str, threads: int) -> Predictor:
    if device == "cpu" and (record := ExportRecord.read(bundle)):
        return OnnxPredictor(bundle, record, threads)

    import torch

    from vessel_monai.inference.torch_predictor import TorchPredictor

    if device == "cuda" and not torch.cuda.is_available():
        raise ModelError("this torch cannot use the GPU; install its CUDA build or use the CPU")
    torch.set_num_threads(threads)
    return TorchPredictor(bundle, device)
