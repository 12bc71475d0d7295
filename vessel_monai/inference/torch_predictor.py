"""A bundle's inference config, run through MONAI."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor
from monai.networks import eval_mode

from vessel_monai.core.errors import ModelError, VesselError, describe_error
from vessel_monai.core.outputs import slice_channels
from vessel_monai.imaging.activations import activate
from vessel_monai.inference.bundle import INFERENCE, WEIGHTS, Bundle
from vessel_monai.inference.prediction import Prediction
from vessel_monai.inference.segmentation import Segmentation, check_channel_count
from vessel_monai.inference.weights import load_weights
from vessel_monai.io.image import LoadedImage, Source
from vessel_monai.transforms import LoadPictured
from vessel_monai.transforms.layout import to_planes


class TorchPredictor:
    """Runs `network` if one is given, and otherwise the bundle's own with its weights."""

    def __init__(
        self, bundle: Bundle, device: str | torch.device, network: torch.nn.Module | None = None
    ) -> None:
        self.bundle = bundle
        self.device = torch.device(device)
        if (bundle.root / "scripts").is_dir():
            sys.path.insert(1, str(bundle.root))  # As monai.bundle does, for a bundle's own code.
        parser = ConfigParser(bundle.read_json(INFERENCE))
        parser.update({"bundle_root": str(bundle.root), "device": str(self.device)})
        try:
            self.preprocessing = parser.get_parsed_content("preprocessing")
            self.inferer = parser.get_parsed_content("inferer")
            self.postprocessing = parser.get_parsed_content("postprocessing")
            self.threshold = float(parser.get_parsed_content("threshold"))
            self.network = parser.get_parsed_content("network_def") if network is None else network
        except (RuntimeError, KeyError, ValueError, ImportError) as error:
            raise ModelError(
                f"{bundle.root / INFERENCE} cannot be used: {describe_error(error)}"
            ) from error
        first = self.preprocessing.flatten().transforms[0]
        self.reads_images = isinstance(first, LoadPictured)
        self.outputs = bundle.parse_outputs(self.threshold)
        self.grey = self.reads_images and first.grey
        self.min_side = first.min_side if self.reads_images else None
        if network is None:
            load_weights(self.network, bundle.root / WEIGHTS)
            self.network.to(self.device).to(memory_format=torch.channels_last)

    def __call__(self, sources: Sequence[Source]) -> list[Segmentation]:
        """Images of one prepared shape go through the network as one batch."""
        items = [self.prepare(source) for source in sources]
        results: dict[int, Segmentation] = {}
        for shape in {item["image"].shape for item in items}:
            batch = {n: item for n, item in enumerate(items) if item["image"].shape == shape}
            results.update(zip(batch, self._segment(list(batch.values())), strict=True))
        return [results[index] for index in range(len(items))]

    def prepare(self, source: Source) -> dict[str, Any]:
        if isinstance(source, LoadedImage) and not self.reads_images:
            source = source.origin
        try:
            return dict(self.preprocessing({"image": source}))
        except RuntimeError as error:
            raise VesselError(describe_error(error)) from error

    def _segment(self, items: list[dict[str, Any]]) -> list[Segmentation]:
        batch = torch.stack([item["image"].as_tensor() for item in items]).to(self.device)
        with eval_mode(self.network):
            logits = self.inferer(batch, self.network).cpu()
        check_channel_count(self.bundle, self.outputs, logits.shape[1])
        return [self._postprocess(item, pred) for item, pred in zip(items, logits, strict=True)]

    def _postprocess(self, item: dict[str, Any], logits: torch.Tensor) -> Segmentation:
        restored = self.postprocessing(item | {"pred": MetaTensor(logits.clone())})
        masks, probabilities = to_planes(restored["pred"]) > 0, to_planes(restored["probability"])
        predictions = (
            Prediction(
                spec,
                activate(to_planes(logits[channels]), spec),
                probabilities.shape[1:],
                probabilities[channels].__getitem__,
                masks[channels].__getitem__,
            )
            for spec, channels in slice_channels(self.outputs)
        )
        return Segmentation(predictions, self.bundle.title)
